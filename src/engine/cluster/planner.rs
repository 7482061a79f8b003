//! Lists the inputs and fetches the tokenizer, once, and saves a plan; or finds the one that it saved.

use std::collections::HashSet;
use std::time::Duration;

use super::draft::Draft;
use super::plan::{self, GIVEN, PLAN_NAME, Plan, PlanFile, stands_for};
use super::shared::SharedStore;
use super::shares::total_bytes;
use super::status::SavedPlan;
use super::steps::{FINISH, WRITE};
use crate::base::progress::Progress;
use crate::encode::SegmentSource;
use crate::encode::build::Build;
use crate::encode::identity::differing_keys;
use crate::engine::destination::{Destination, own_folder};
use crate::io::disk;
use crate::io::paths::{absolute, shown};
use crate::job::Settings;
use crate::job::files::CLUSTER_FOLDER;
use crate::output::folder::{IN_USE, Upload};
use crate::output::format::Kind;
use crate::{Config, Error, Result, Summary};

pub(crate) const MAX_TASKS: usize = 10_000;
/// A step has no more tasks unless it is asked to. So many fit Slurm's usual limit for an array.
const MAX_USUAL_TASKS: u64 = 1000;
/// With less input than this, a task spends too long on filling its cache.
const MIN_TASK_BYTES: u64 = 64 << 20;
/// With more input than this, too much is lost when a task fails.
const MAX_TASK_BYTES: u64 = 8 << 30;

const LOCK_WAIT: Duration = Duration::from_millis(200);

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
    let (mut destination, _local) = open_destination(config, progress)?;
    let output = absolute(&config.output)?;
    let store = SharedStore::open(&match &config.work_dir {
        Some(folder) => own_folder(&absolute(folder)?, &format!("cluster {}", shown(&output))),
        None => output.join(CLUSTER_FOLDER),
    })?;
    build.list(destination.listing(store.root()))?;
    destination.protect(&build.paths())?;
    let (job, identity) = (build.job(), &build.identity());
    if let Some(name) = &identity.unversioned {
        let message = format!(
            "{name} cannot be read on a cluster, since nothing tells whether it is the same each time"
        );
        return Err(Error::usage(message, "save it as a file that all workers can read"));
    }

    let names = HashSet::from_iter(store.names()?);
    let (earlier, is_damaged) = match earlier_plan(&store, &names)? {
        Some(PlanFile::Sound(plan)) => (Some(*plan), false),
        other => (None, matches!(other, Some(PlanFile::Damaged))),
    };
    let is_same = |plan: &&Plan| {
        (&plan.job_key, &plan.output) == (&identity.job_key(), &output)
            && tasks.is_none_or(|asked| asked == plan.partitions.len())
    };
    let is_finished = |plan: &&Plan| names.contains(&plan.output_name(FINISH, 0));
    let saved =
        |plan: &Plan| SharedStore::open(store.root()).map(|own| SavedPlan::new(plan.clone(), own));
    if let Some(plan) = earlier.as_ref().filter(is_same).filter(is_finished) {
        let (saved, published) = (saved(plan)?, destination.old_manifest().map(stands_for));
        // If the last report is damaged, the dataset itself tells whether it is up to date.
        if saved.last_report().is_ok_and(|report| report.manifest == published) {
            destination.end_reservation(&plan.path(&store))?;
            drop(destination);
            return saved.close(progress).map(|summary| Planned::Built(summary.into()));
        }
    }
    if let Some(manifest) = destination.finished_dataset(identity, config.overwrite)? {
        if let Some(plan) = earlier.as_ref().filter(is_same) {
            destination.end_reservation(&plan.path(&store))?;
            super::finish::clear(&store, &output)?;
        }
        return Ok(Planned::Built(Summary { already_built: true, ..Summary::of(manifest) }.into()));
    }
    destination.evict_job(config.overwrite, Some(store.root()))?;
    destination.take_claims(&store)?;
    destination.check_free(&build)?;

    let draft = Draft { build: &build, identity, destination: &destination };
    let earlier = earlier.as_ref().filter(|plan| !is_finished(plan));
    let has_failed = earlier.map(saved).transpose()?.is_some_and(|job| job.has_failed(&names));
    let (plan, shares) = match earlier.filter(is_same) {
        Some(plan) => {
            // The given files are saved anew after a failure, since they may have been its cause.
            let gives = has_failed || !names.contains(&plan.name(GIVEN));
            (plan.clone(), gives.then(|| draft.shares(plan.partitions.len())).transpose()?)
        }
        None => {
            let has_work = names.iter().any(|name| name.starts_with(&plan::encoded("")));
            if let Some(old) = earlier.filter(|_| has_work) {
                let hint = "give its very flags to go on with it, or pass --overwrite to plan anew";
                let may = has_failed || config.overwrite;
                give_up(&change_from(old, job.settings), hint, may, config, progress)?;
            } else if is_damaged && has_work {
                let hint = "pass --overwrite to plan anew; with its very flags and count of tasks, what is encoded is kept";
                give_up("a damaged plan", hint, config.overwrite, config, progress)?;
            }
            // The same division keeps the most of what is encoded.
            let partitions =
                tasks.or(earlier.filter(|_| has_failed).map(|old| old.partitions.len()));
            let usual = || slots().map(|slots| usual_tasks(total_bytes(&build), slots));
            let shares = draft.shares(partitions.map_or_else(usual, Ok)?)?;
            let plan = draft.plan(output.clone(), &shares, &names)?;
            let kept =
                HashSet::<_>::from_iter(plan.partitions.iter().map(|key| plan::encoded(key)));
            store.remove_all_but(|name| kept.contains(name.trim_end_matches(".data")))?;
            super::finish::clear_written(&output)?;
            (plan, Some(shares))
        }
    };
    let mut plan = Plan { overwrite: config.overwrite, ..plan };
    [&plan.job, "encoded", "claims"].iter().try_for_each(|folder| store.make_folder(folder))?;
    if destination.upload.is_none() {
        disk::make_folder(&plan.written_folder())?;
    }
    shares.iter().try_for_each(|shares| draft.give(&plan, shares, &store))?;
    reserve_bucket(&mut plan, &destination, &store)?;
    plan.save(&store)?;
    Ok(Planned::Saved(SavedPlan::new(plan, store).into()))
}

fn earlier_plan(store: &SharedStore, names: &HashSet<String>) -> Result<Option<PlanFile>> {
    let job = names.iter().find_map(|name| name.strip_suffix(PLAN_NAME)?.strip_suffix('/'));
    job.map_or(Ok(None), |job| Plan::read(store, job))
}

fn change_from(old: &Plan, settings: &Settings) -> String {
    match differing_keys(&old.settings, &settings.without_credentials()) {
        keys if keys.is_empty() => "other --tasks, or inputs that have changed since".into(),
        keys => format!("other settings ({keys})"),
    }
}

/// Discards an unfinished job, or refuses to unless it `may`. People run the command again to see its
/// progress, and a mistyped flag must not cost the work.
fn give_up(
    change: &str,
    hint: &str,
    may: bool,
    config: &Config,
    progress: &Progress,
) -> Result<()> {
    if !may {
        return Err(Error::output(
            &config.output,
            format!("has an unfinished job with {change}"),
            hint,
        ));
    }
    progress.notice(format!("planning anew, since the unfinished job there has {change}"));
    Ok(())
}

/// Reserves a bucket's folder for the job. If another run has had the folder since `plan` was made,
/// it may have replaced the files that the tasks have sent, so those tasks must run again.
fn reserve_bucket(plan: &mut Plan, destination: &Destination, store: &SharedStore) -> Result<()> {
    let Some(reservation) = destination.upload.as_ref().map(Upload::reservation) else {
        return Ok(());
    };
    if reservation.plan()? == Some(plan.path(store)) {
        return Ok(());
    }
    store.remove(&Vec::from_iter(
        (0..plan.partitions.len()).map(|partition| plan.output_name(WRITE, partition)),
    ))?;
    plan.old_manifest = destination.old_manifest().map(stands_for);
    reservation.set(&plan.path(store))
}

fn usual_tasks(bytes: u64, slots: usize) -> usize {
    let slots = slots.max(1) as u64;
    let tasks = bytes.div_ceil(MAX_TASK_BYTES).next_multiple_of(slots).min(bytes / MIN_TASK_BYTES);
    tasks.clamp(1, MAX_USUAL_TASKS) as usize
}

fn check_sharded(settings: &Settings, build: &Build) -> Result<()> {
    let format = settings.format;
    if let Kind::Text(text) = format.kind() {
        if text.shard_bytes(settings, crate::Split::Train).is_some() {
            return Ok(());
        }
        let message =
            format!("format {format} is one file for each split, which no cluster can write");
        return Err(Error::usage(
            message,
            "build it on one machine, or choose text-parquet or a format of tokens",
        ));
    }
    let usual = build.target()?.and_then(|target| target.shard_tokens());
    let message = format!(
        "on a cluster each task writes whole files, but format {format} is one file for each split"
    );
    let one_file = || Error::usage(message, "give --shard-tokens, such as 100M");
    settings.shard_tokens.or(usual).map(drop).ok_or_else(one_file)
}

/// Waits while a planner or a last task has it. What it keeps on this machine for a bucket goes in a
/// temporary folder.
pub(super) fn open_destination(
    config: &Config,
    progress: &Progress,
) -> Result<(Destination, tempfile::TempDir)> {
    let local = super::task::temporary_folder()?;
    let config = Config { work_dir: Some(local.path().into()), ..config.clone() };
    let started = std::time::Instant::now();
    loop {
        let opened = Destination::open(&config).and_then(|mut destination| {
            destination.lock_bucket(progress)?;
            Ok(destination)
        });
        match opened {
            Err(Error::Output { message, .. }) if message == IN_USE => {
                progress.interrupt.check()?
            }
            opened => return opened.map(|destination| (destination, local)),
        }
        if started.elapsed() > 10 * LOCK_WAIT {
            progress.notice(format!("{IN_USE}; waiting for it"));
        }
        std::thread::sleep(LOCK_WAIT);
    }
}
