//! Makes a plan of a build whose inputs are listed.

use std::collections::HashSet;
use std::path::PathBuf;

use super::plan::{self, GIVEN, Plan, PlannedPart, json, stands_for, template_key};
use super::planner::absolute;
use super::shared::{SharedStore, TaskOutputWriter};
use super::shares::{self, Share};
use crate::base::hash::Checksum;
use crate::encode::build::Build;
use crate::encode::chat::given_template;
use crate::encode::source::Part;
use crate::engine::destination::Destination;
use crate::engine::publish::Goal;
use crate::io::paths::shown;
use crate::job::OnError;
use crate::work::segment::Amount;
use crate::{Dataset, Result, Split};

pub(super) struct Draft<'a> {
    pub build: &'a Build<'a>,
    pub parts: &'a [Part],
    pub goal: &'a Goal<'a>,
    pub destination: &'a Destination,
}

impl Draft<'_> {
    pub fn shares(&self, lanes: usize) -> Result<Vec<Vec<Share>>> {
        let (stamps, progress) = (&self.goal.identity.input_stamps, self.build.job().progress);
        shares::divide(self.build, self.parts, stamps, lanes, progress)
    }

    /// What stands for a lane's work. A lane that has met no error under `--on-error fail` serves
    /// under `skip` too. `names` are those on the store.
    fn key(&self, lane: usize, shares: &[Share], names: &HashSet<String>) -> Result<String> {
        let key = |skips: &[bool]| {
            json(&(self.goal.identity.work_key(), lane, shares, skips))
                .map(|all| Checksum::of(&all).hex())
        };
        let readings = self.build.job().settings.readings();
        let skips = Vec::from_iter(readings.map(|reading| reading.on_error == OnError::Skip));
        let strict = key(&vec![false; skips.len()])?;
        // With a limit, a lane that is done may yet have stopped at an error.
        let has_limit =
            shares.iter().any(|share| self.parts[share.part].limit != Amount::UNLIMITED);
        if names.contains(&plan::encoded(&strict)) && !has_limit { Ok(strict) } else { key(&skips) }
    }

    pub fn plan(
        &self,
        output: PathBuf,
        shares: &[Vec<Share>],
        names: &HashSet<String>,
    ) -> Result<Plan> {
        let (build, identity, job) = (self.build, &self.goal.identity, self.build.job());
        let mut settings = job.settings.without_credentials();
        let part = |&Part { source, split, limit, .. }| {
            let datasets = build.prepared(source).datasets.iter().filter(|_| split == Split::Train);
            PlannedPart {
                source,
                split,
                limit,
                idle_settings: build.prepared(source).reader.idle_settings(),
                copied_origins: datasets.map(Dataset::origins_bytes).sum(),
            }
        };
        let datasets = |source| {
            let roots = build.prepared(Some(source)).datasets.iter().map(Dataset::root);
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
            has_bare_ids: job.has_bare_ids,
            output,
            overwrite: job.config.overwrite,
            old_manifest: self.destination.old_manifest().map(stands_for),
            datasets: (0..settings.sources.len()).map(datasets).collect::<Result<_>>()?,
            datasets_stamp: plan::stamp_of_datasets(build),
            parts: self.parts.iter().map(part).collect(),
            lanes: shares
                .iter()
                .enumerate()
                .map(|(lane, own)| self.key(lane, own, names))
                .collect::<Result<_>>()?,
            settings,
        })
    }

    /// Saves what only some tasks need.
    pub fn give(&self, plan: &Plan, shares: &[Vec<Share>], store: &SharedStore) -> Result<()> {
        let (mut output_writer, settings) = (TaskOutputWriter::new(store)?, &plan.settings);
        let mut keep =
            |key: &str, bytes: &[u8]| output_writer.keep(key, |out| out.write_all(bytes));
        if let Some(used) = self.build.vocabulary() {
            keep("tokenizer", &json(&used.tokenizer.save()?)?)?;
            keep("tokenizer file", used.tokenizer.copy().map_or(&[], |(_, file)| file))?;
        }
        keep("protected", &json(&self.destination.folder.inputs)?)?;
        for (lane, own) in shares.iter().enumerate() {
            keep(&format!("shares {lane}"), &json(own)?)?;
        }
        let readings =
            [&settings.reading].into_iter().chain(settings.sources.iter().map(|one| &one.reading));
        for (number, reading) in readings.enumerate() {
            let given = reading.chat_template.as_deref().zip(self.build.vocabulary());
            let template = given.map(|(path, used)| given_template(path, used.tokenizer));
            keep(&template_key(number), &template.transpose()?.unwrap_or_default())?;
        }
        output_writer.send::<()>(&plan.name(GIVEN), &[])
    }
}
