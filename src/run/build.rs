//! From text to a dataset.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::destination::Destination;
use super::encode::{SegmentEncoder, width_of};
use super::identity::Identity;
use super::ledger::Ledger;
use super::output::{self, Content};
use super::prefix::Collector;
use super::publish::Plan;
use super::{Job, Summary, Vocabulary, characters, schedule};
use crate::arrange::Arrangement;
use crate::config::{Cleaning, Config};
use crate::index::Origins;
use crate::manifest::TokenizerInfo;
use crate::memory::{Budget, Process};
use crate::progress::{Phase, Progress};
use crate::segment::{Amount, Extent, Unit};
use crate::source::{Input, Listing, Reader};
use crate::store::{Folder, Upload};
use crate::work::Log;
use crate::{Error, Manifest, Result, Tokenizer};

pub(super) fn build(config: &Config, progress: &Progress) -> Result<Summary> {
    let mut build = Build::new(config, progress)?;
    let mut destination = Destination::open(config)?;
    let inputs = build.list(
        destination.folder.root(),
        destination.unfinished(),
        destination.upload.as_ref(),
    )?;
    destination.folder.protect(inputs.all().filter_map(Input::path))?;
    let (settings, vocabulary) = (&config.settings, build.vocabulary());
    let used = vocabulary.filter(|_| settings.needs_tokens());
    let mut identity = Identity::new(settings, used, inputs.revisions.clone());
    inputs.all().for_each(|input| identity.add_input(input.name(), &input.stored));
    let target = vocabulary.map(|used| output::target(settings, used.info)).transpose()?.flatten();
    let (job, plan) = (build.job(), Plan { identity, target, unit: build.unit() });

    let checked_samples = AtomicU64::new(0);
    let summary = job.publish(destination, &plan, |log, forecast, folder| {
        let total_bytes = inputs.all().map(Input::size).sum();
        progress.begin(Phase::Encoding, total_bytes);
        let encoder = SegmentEncoder::new(&job, &build.reader, vocabulary, total_bytes);
        let mut parts = build.parts(inputs.train.len(), inputs.val.len());
        for (part, inputs) in parts.iter_mut().zip([&inputs.train, &inputs.val]) {
            let collector =
                Collector::new(log, &part.extent, part.limit, Some(forecast), progress)?;
            schedule::encode(
                &encoder,
                inputs,
                part.extent.positions.start[0] as usize,
                &collector,
                progress,
            );
            // Any of the work may have wrong ids then.
            let checked = encoder.finish_check().inspect_err(|_| log.folder.keep(false))?;
            checked_samples.store(checked, Relaxed);
            part.failure = collector.finish()?;
            // With no limit it is sure to count.
            if part.failure.is_some() && part.limit == Amount::UNLIMITED {
                break;
            }
        }
        drop(encoder);
        build.reader.report_passed_over();
        build.write(&job, log, parts, Some(folder))
    })?;
    let slow_engine_reason =
        used.and_then(|used| used.tokenizer.engine.slow_reason()).map(Into::into);
    Ok(Summary { slow_engine_reason, checked_samples: checked_samples.into_inner(), ..summary })
}

pub(super) struct Build<'a> {
    config: &'a Config,
    progress: &'a Progress,
    process: Process,
    pub reader: Reader<'a>,
    /// The characters of `-t char` are known only once all is read.
    tokenizer: Option<(Tokenizer, TokenizerInfo)>,
}

/// The training inputs, or those of `--val-input`.
pub(super) struct Part {
    pub extent: Extent,
    pub limit: Amount,
    pub failure: Option<Error>,
}

impl<'a> Build<'a> {
    /// Checks the settings, and loads the tokenizer.
    pub fn new(config: &'a Config, progress: &'a Progress) -> Result<Self> {
        let (settings, process) = (&config.settings, Process::now());
        settings.check()?;
        let mut reader = Reader::new(&settings.reading, progress)?;
        reader.feeds = &config.feeds;
        let load = || {
            let tokenizer = Tokenizer::load_with(
                &settings.tokenizer,
                settings.pattern.as_deref(),
                settings.special_text,
            )?;
            let info = tokenizer.info(settings, progress)?;
            output::target(settings, &info)?;
            Ok::<_, Error>((tokenizer, info))
        };
        let tokenizer = (!settings.has_char_tokenizer()).then(load).transpose()?;
        Ok(Self { config, progress, process, reader, tokenizer })
    }

    /// Finds the inputs, and divides the memory that is left then.
    pub fn list(&mut self, output: &Path, work: &Path, upload: Option<&Upload>) -> Result<Listing> {
        let inputs = self.reader.list(
            &self.config.settings,
            output,
            work,
            upload.map(Upload::urls).unwrap_or_default(),
        )?;
        self.reader.budget = Budget::new(self.config, &mut self.process)?;
        Ok(inputs)
    }

    pub fn vocabulary(&self) -> Option<Vocabulary<'_>> {
        self.tokenizer.as_ref().map(|(tokenizer, info)| Vocabulary { tokenizer, info })
    }

    pub fn unit(&self) -> Unit {
        Unit::new(width_of(self.vocabulary()), &self.config.settings)
    }

    pub fn job(&self) -> Job<'_> {
        let (config, settings, progress) = (self.config, &self.config.settings, self.progress);
        let budget = &self.reader.budget;
        Job { config, settings, has_val: settings.has_val(), keeps_rows: false, budget, progress }
    }

    /// For so many inputs of each kind.
    pub fn parts(&self, train: usize, val: usize) -> [Part; 2] {
        let Cleaning { max_documents, max_tokens, .. } = self.config.settings.cleaning;
        let [documents, tokens] =
            [max_documents, max_tokens].map(|limit| limit.unwrap_or(u64::MAX));
        [(0..train, Amount { documents, tokens }), (train..train + val, Amount::UNLIMITED)].map(
            |(numbers, limit)| Part { extent: Extent::of_inputs(numbers), limit, failure: None },
        )
    }

    /// Writes what the log has of these. Also returns how many documents an earlier run encoded.
    pub fn write(
        &self,
        job: &Job,
        log: &Log,
        parts: [Part; 2],
        folder: Option<&Folder>,
    ) -> Result<(Manifest, u64)> {
        let (settings, scratch) = (job.settings, log.scratch(job.progress));
        job.progress.begin(Phase::Arranging, None);
        let mut ledger = Ledger::new(settings, Origins::new(&scratch)?, scratch)?;
        let mut resolve =
            |Part { extent, limit, failure }| ledger.resolve(log, &extent, limit, failure);
        let [train, val] = parts;
        let documents = Arrangement { train: resolve(train)?, val: resolve(val)? };
        // They may have had one on what is not read again.
        if !log.is_resumed() && folder.is_some() {
            self.reader.report_idle_settings();
        }
        let resumed = ledger.resumed;
        let manifest = if let Some(vocabulary) = self.vocabulary() {
            job.write(Content { documents, ledger, vocabulary, alphabet: None }, log, folder)
        } else {
            ledger.refuse_no_documents()?;
            let alphabet = characters::alphabet(std::mem::take(&mut ledger.characters), settings);
            let tokenizer = &Tokenizer::of_characters(&alphabet)?;
            let vocabulary =
                Vocabulary { tokenizer, info: &tokenizer.info(settings, job.progress)? };
            job.write(
                Content { documents, ledger, vocabulary, alphabet: Some(&alphabet) },
                log,
                folder,
            )
        };
        Ok((manifest?, resumed))
    }
}
