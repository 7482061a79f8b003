//! Makes a plan of a build whose inputs are listed.

use std::collections::HashSet;
use std::path::PathBuf;

use super::plan::{
    self, BENCHMARKS_KEY, GIVEN, Plan, classifier_key, json, stands_for, template_key,
};
use super::shared::{SharedStore, TaskOutputWriter};
use super::shares::{self, Share};
use crate::base::hash::Checksum;
use crate::encode::SegmentSource;
use crate::encode::build::Build;
use crate::encode::chat::given_template;
use crate::encode::identity::Identity;
use crate::engine::destination::Destination;
use crate::io::paths::{absolute, shown};
use crate::job::OnError;
use crate::{Dataset, Result};

pub(super) struct Draft<'a> {
    pub build: &'a Build<'a>,
    pub identity: &'a Identity<'a>,
    pub destination: &'a Destination,
}

impl Draft<'_> {
    pub fn shares(&self, partitions: usize) -> Result<Vec<Vec<Share>>> {
        let (stamps, progress) = (&self.identity.input_stamps, self.build.job().progress);
        shares::divide(self.build, stamps, partitions, progress)
    }

    /// The key under which a partition's encoded output is stored. Output that was made under
    /// `--on-error fail` had no errors, so a run under `skip` takes it up. `names` lists the store's files.
    fn key(&self, partition: usize, shares: &[Share], names: &HashSet<String>) -> Result<String> {
        let key = |skips: &[bool]| {
            json(&(self.identity.encoding_key(), partition, shares, skips))
                .map(|all| Checksum::of(&all).hex())
        };
        let readings = self.build.job().settings.readings();
        let skips = Vec::from_iter(readings.map(|reading| reading.on_error == OnError::Skip));
        let strict = key(&vec![false; skips.len()])?;
        // With a limit, a partition that is done may yet have stopped at an error.
        let has_limit =
            shares.iter().any(|share| self.build.setup.outline.groups[share.group].has_limit());
        if names.contains(&plan::encoded(&strict)) && !has_limit { Ok(strict) } else { key(&skips) }
    }

    pub fn plan(
        &self,
        output: PathBuf,
        shares: &[Vec<Share>],
        names: &HashSet<String>,
    ) -> Result<Plan> {
        let (build, identity, job) = (self.build, self.identity, self.build.job());
        let mut settings = job.settings.without_credentials();
        let datasets = |source| {
            let roots = build.source(Some(source)).datasets.iter().map(Dataset::root);
            roots.map(|root| absolute(root).map(|root| shown(&root))).collect()
        };
        Ok(Plan {
            version: plan::version(),
            job: format!("{}-{}", &identity.job_key()[..12], shares.len()),
            job_key: identity.job_key(),
            stamp: identity.stamp(),
            revisions: identity.revisions.clone(),
            fractions: plan::fractions(&mut settings).map(|fraction| fraction.to_bits()).collect(),
            tokenizer: build.vocabulary().map(|used| used.info.clone()),
            width: build.unit().width.unwrap_or(tokmill_encode::Width::Four),
            outline: job.outline.clone(),
            output,
            overwrite: job.config.overwrite,
            old_manifest: self.destination.old_manifest().map(stands_for),
            datasets: (0..settings.sources.len()).map(datasets).collect::<Result<_>>()?,
            datasets_stamp: plan::stamp_of_datasets(build),
            idle_settings: build.idle_settings(|reader, _| reader.idle_settings()),
            partitions: shares
                .iter()
                .enumerate()
                .map(|(partition, own)| self.key(partition, own, names))
                .collect::<Result<_>>()?,
            settings,
        })
    }

    /// Saves what only some tasks need.
    pub fn give(&self, plan: &Plan, shares: &[Vec<Share>], store: &SharedStore) -> Result<()> {
        let (mut output, settings) = (TaskOutputWriter::new(store)?, &plan.settings);
        let mut keep = |key: &str, bytes: &[u8]| output.keep(key, |out| out.write_all(bytes));
        if let Some(used) = self.build.vocabulary() {
            keep("tokenizer", &json(&used.tokenizer.save()?)?)?;
            keep("tokenizer file", used.tokenizer.copy().map_or(&[], |(_, file)| file))?;
        }
        for (name, model) in &self.build.classifiers {
            keep(&classifier_key(name), model.file())?;
        }
        if let Some(benchmarks) = &self.build.benchmarks {
            keep(BENCHMARKS_KEY, &json(&benchmarks.files)?)?;
        }
        keep("protected", &json(&self.destination.folder.inputs)?)?;
        for (partition, own) in shares.iter().enumerate() {
            keep(&format!("shares {partition}"), &json(own)?)?;
        }
        for (number, reading) in settings.all_readings().enumerate() {
            let given = reading.chat_template.as_deref().zip(self.build.vocabulary());
            let template = given.map(|(path, used)| given_template(path, used.tokenizer));
            keep(&template_key(number), &template.transpose()?.unwrap_or_default())?;
        }
        output.send::<()>(&plan.name(GIVEN), &[])
    }
}
