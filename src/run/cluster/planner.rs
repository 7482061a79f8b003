//! Lists the inputs and fetches the tokenizer, once, and saves a plan; or finds the one that it saved.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::plan::{self, PLAN_NAME, Plan, PlannedPart, json};
use super::shares::{self, Share};
use super::status::SavedPlan;
use crate::config::{OnError, Settings};
use crate::error::IoContext;
use crate::exchange::{Packer, Shelf};
use crate::hash::Checksum;
use crate::paths::shown;
use crate::progress::Progress;
use crate::remote::scheme;
use crate::run::build::Build;
use crate::run::destination::{Destination, own_folder};
use crate::run::publish::Goal;
use crate::run::supply::Part;
use crate::run::write::Writer;
use crate::store::{SIDE_FOLDER, disk, read_if_present};
use crate::{Config, Dataset, Error, Manifest, Result, Split, Summary};

pub(crate) const MAX_TASKS: usize = 10_000;
/// Unless more are asked for. A step of so many fits Slurm's usual limit for an array.
const MAX_USUAL_TASKS: u64 = 1000;
/// Of input. With less, a task spends too long on filling its cache.
const MIN_TASK_BYTES: u64 = 64 << 20;
/// With more, too much is lost when a task fails.
const MAX_TASK_BYTES: u64 = 8 << 30;

pub(crate) enum Planned {
    Built(Box<Summary>),
    Saved(Box<SavedPlan>),
}

/// `slots` tells how many tasks can run at once. It is asked only for a new plan with no `tasks`.
pub(crate) fn plan(
    config: &Config,
    tasks: Option<usize>,
    slots: impl FnOnce() -> Result<usize>,
    progress: &Progress,
) -> Result<Planned> {
    config.check()?;
    let mut build = Build::new(config, progress)?;
    check_sharded(&config.settings, &build)?;
    let (mut destination, _local) = open_destination(config)?;
    let output = absolute(&config.output)?;
    let shelf = Shelf::open(&match &config.work_dir {
        Some(folder) => own_folder(&absolute(folder)?, &format!("cluster {}", shown(&output))),
        None => output.join(SIDE_FOLDER).join("cluster"),
    })?;
    let (parts, revisions) =
        build.list(destination.folder.root(), shelf.root(), destination.upload.as_ref())?;
    let (job, goal) = (build.job(), build.goal(&parts, revisions, &mut destination)?);
    if let Some(name) = &goal.identity.unversioned {
        let message = format!(
            "{name} cannot be read on a cluster, since nothing tells whether it is the same each time"
        );
        return Err(Error::usage(message, "save it as a file that all workers can read"));
    }

    let (names, identity) = (shelf.names()?, goal.identity.of_job());
    let jobs = names.iter().filter_map(|name| name.strip_suffix(PLAN_NAME)?.strip_suffix('/'));
    let earlier = jobs.map(|job| Plan::read(&shelf, job)).collect::<Result<Vec<_>>>()?;
    let earlier =
        earlier.into_iter().flatten().next().filter(|plan| plan.version == plan::version());
    let same = earlier.clone().filter(|plan| {
        plan.identity == identity
            && plan.output == output
            && tasks.is_none_or(|asked| asked == plan.lanes.len())
    });
    if let Some(plan) = &same
        && let saved = SavedPlan::new(plan.clone(), Shelf::open(shelf.root())?)
        && saved.is_finished()?
        && destination.old_manifest().is_some()
    {
        drop(destination);
        return saved.close(progress).map(|summary| Planned::Built(summary.into()));
    }
    if let Some(manifest) = job.finished_dataset(&destination, &goal.identity)? {
        if same.is_some() {
            super::finish::clear(&shelf, &output)?;
        }
        return Ok(Planned::Built(Summary { already_built: true, ..Summary::of(manifest) }.into()));
    }

    let claims = Vec::from_iter(names.iter().filter(|name| name.starts_with("claims/")).cloned());
    if let Some(upload) = destination.upload.as_mut().filter(|_| !claims.is_empty()) {
        let lists = claims.iter().map(|name| shelf.read(name)).collect::<Result<Vec<_>>>()?;
        let lists =
            lists.iter().flatten().flat_map(|list| serde_json::from_slice::<Vec<String>>(list));
        upload.claim(lists.flatten())?;
    }
    destination
        .check_free(&Writer { job: &job, target: goal.target, folder: None }.first_paths())?;

    let planner = Planner { build: &build, parts: &parts, goal: &goal, shelf: &shelf, progress };
    let is_unfinished = |plan: &Plan| !names.contains(&plan.parcel(super::steps::FINISH, 0));
    let plan = match same.filter(is_unfinished) {
        Some(plan) => plan,
        None => {
            let bytes = shares::total_bytes(&build, &parts);
            let lanes = tasks.map_or_else(|| slots().map(|slots| usual_tasks(bytes, slots)), Ok)?;
            planner.replace(earlier, output, lanes, &destination)?
        }
    };
    let plan = Plan { overwrite: config.overwrite, ..plan };
    plan.save(&shelf)?;
    Ok(Planned::Saved(SavedPlan::new(plan, shelf).into()))
}

fn usual_tasks(bytes: u64, slots: usize) -> usize {
    let slots = slots.max(1) as u64;
    let tasks = bytes.div_ceil(MAX_TASK_BYTES).next_multiple_of(slots).min(bytes / MIN_TASK_BYTES);
    tasks.clamp(1, MAX_USUAL_TASKS) as usize
}

fn check_sharded(settings: &Settings, build: &Build) -> Result<()> {
    let format = settings.format;
    if !format.is_tokenized() {
        let message =
            format!("format {format} is one file for each split, which no cluster can write");
        return Err(Error::usage(message, "leave out --engine, or choose a format of tokens"));
    }
    let target = build.vocabulary().map(|used| crate::run::output::target(settings, used.info));
    let usual = target.transpose()?.flatten().and_then(|target| target.shard_tokens());
    let message = format!(
        "on a cluster each task writes whole files, but format {format} is one file for each split"
    );
    let one_file = || Error::usage(message, "give --shard-tokens, such as 100M");
    settings.shard_tokens.or(usual).map(drop).ok_or_else(one_file)
}

/// What a bucket's destination keeps on this machine goes in a temporary folder.
pub(super) fn open_destination(config: &Config) -> Result<(Destination, tempfile::TempDir)> {
    let local = super::task::temporary_folder()?;
    let config = Config { work_dir: Some(local.path().into()), ..config.clone() };
    Ok((Destination::open(&config)?, local))
}

fn absolute(path: &Path) -> Result<PathBuf> {
    match scheme(&shown(path)) {
        Some(_) => Ok(shown(path).trim_end_matches('/').into()),
        None => Ok(std::path::absolute(path).context("read it", path)?.components().collect()),
    }
}

pub(super) fn stands_for(manifest: &Manifest) -> String {
    Checksum::of(serde_json::json!(manifest).to_string().as_bytes()).hex()
}

struct Planner<'a> {
    build: &'a Build<'a>,
    parts: &'a [Part],
    goal: &'a Goal<'a>,
    shelf: &'a Shelf,
    progress: &'a Progress,
}

impl Planner<'_> {
    /// Saves all but the plan itself. Of an earlier one's work, only what is encoded can stay.
    fn replace(
        &self,
        earlier: Option<Plan>,
        output: PathBuf,
        lanes: usize,
        destination: &Destination,
    ) -> Result<Plan> {
        let Self { build, parts, goal, shelf, progress } = *self;
        let shares = shares::divide(build, parts, &goal.identity.input_stamps, lanes, progress)?;
        let plan = self.describe(output, &shares, destination.old_manifest())?;

        let skips = |plan: &Plan| {
            Vec::from_iter(plan.settings.readings().map(|one| one.on_error == OnError::Skip))
        };
        let may_keep = earlier
            .as_ref()
            .is_some_and(|old| skips(old).iter().zip(skips(&plan)).all(|(old, new)| *old <= new));
        let mut kept =
            HashSet::<&str>::from_iter(plan.lanes.iter().filter(|_| may_keep).map(|key| &**key));
        // These may have stopped at an error that is skipped now.
        if plan.parts.iter().any(|part| part.limit != crate::segment::Amount::UNLIMITED) {
            kept.clear();
        }
        let is_kept = |name: &str| {
            let key = name.strip_prefix("encoded/").map(|key| key.trim_end_matches(".data"));
            key.is_some_and(|key| kept.contains(key))
        };
        shelf.remove_all_but(is_kept)?;
        if earlier.is_some() {
            progress.notice("the job has changed, so it is planned anew; what still holds of the encoding is kept".into());
        }
        [&plan.job, "encoded", "claims"].iter().try_for_each(|folder| shelf.make_folder(folder))?;
        if destination.upload.is_none() {
            disk::remove_folder(&plan::written_root(&plan.output))?;
            disk::make_folder(&plan.written_folder())?;
        }
        self.give(&plan, &shares, destination).map(|()| plan)
    }

    fn describe(
        &self,
        output: PathBuf,
        shares: &[Vec<Share>],
        old: Option<&Manifest>,
    ) -> Result<Plan> {
        let (build, identity, job) = (self.build, &self.goal.identity, self.build.job());
        let (mut settings, work_key) = (job.settings.without_credentials(), identity.work_key());
        let key = |(shares, lane): (&Vec<Share>, usize)| {
            let described = json(&(&work_key, lane, shares))?;
            Ok(Checksum::of(&described).hex())
        };
        let part = |&Part { source, split, limit, .. }| {
            let datasets = build.supply(source).datasets.iter().filter(|_| split == Split::Train);
            PlannedPart {
                source,
                split,
                limit,
                copied_origins: datasets.map(Dataset::origins_bytes).sum(),
            }
        };
        let datasets = |source| {
            let roots = build.supply(Some(source)).datasets.iter().map(Dataset::root);
            roots.map(|root| absolute(root).map(|root| shown(&root))).collect()
        };
        Ok(Plan {
            version: plan::version(),
            job: format!("{}-{}", &identity.of_job()[..12], shares.len()),
            identity: identity.of_job(),
            stamp: identity.stamp(),
            revisions: identity.revisions.clone(),
            fractions: plan::fractions(&mut settings).map(|fraction| fraction.to_bits()).collect(),
            tokenizer: build.vocabulary().map(|used| used.info.clone()),
            has_wide_ids: self.goal.unit.width != Some(tokmill_encode::Width::Two),
            has_val: job.has_val,
            output,
            overwrite: job.config.overwrite,
            old_manifest: old.map(stands_for),
            datasets: (0..settings.sources.len()).map(datasets).collect::<Result<_>>()?,
            parts: self.parts.iter().map(part).collect(),
            lanes: shares.iter().zip(0..).map(key).collect::<Result<_>>()?,
            settings,
        })
    }

    /// Saves what only some tasks need.
    fn give(&self, plan: &Plan, shares: &[Vec<Share>], destination: &Destination) -> Result<()> {
        let (mut packer, settings) = (Packer::new(self.shelf)?, &plan.settings);
        let mut keep = |key: &str, bytes: &[u8]| packer.keep(key, |out| out.write_all(bytes));
        if let Some(used) = self.build.vocabulary() {
            keep("tokenizer", &json(&used.tokenizer.save(settings)?)?)?;
            keep("tokenizer file", used.tokenizer.copy().map_or(&[], |(_, file)| file))?;
        }
        keep("protected", &json(&destination.folder.inputs)?)?;
        for (lane, own) in shares.iter().enumerate() {
            keep(&format!("shares {lane}"), &json(own)?)?;
        }
        let readings =
            [&settings.reading].into_iter().chain(settings.sources.iter().map(|one| &one.reading));
        for (number, reading) in readings.enumerate() {
            if let Some(template) =
                reading.chat_template.as_deref().map(read_if_present).transpose()?.flatten()
            {
                self.shelf.write(&plan.template(number), &template)?;
            }
        }
        packer.send::<()>(&plan.name("given"), &[])
    }
}
