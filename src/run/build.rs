//! From text, and any tokenized sources, to a dataset.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::characters::Characters;
use super::destination::Destination;
use super::encode::{SegmentEncoder, width_of};
use super::forecast::Forecast;
use super::identity::Identity;
use super::ledger::{Ledger, Reach};
use super::load::{self, load};
use super::output::{self, Content};
use super::prefix::Collector;
use super::publish::Goal;
use super::supply::{Part, Supply};
use super::tokenize::Encoders;
use super::{Job, Summary, Vocabulary, schedule};
use crate::arrange::Arrangement;
use crate::config::{Config, Settings, SpecialText};
use crate::index::Origins;
use crate::layout::Layout;
use crate::manifest::TokenizerInfo;
use crate::memory::{Budget, Process};
use crate::progress::{Phase, Progress};
use crate::segment::{Amount, Extent, Unit};
use crate::source::{Input, Listing};
use crate::store::{Folder, MANIFEST_PATH, Upload};
use crate::stored::Stored;
use crate::tokenizer::IDS_PREFIX;
use crate::work::Log;
use crate::{Dataset, Error, Manifest, Result, Split, Tokenizer};

pub(super) fn build(config: &Config, progress: &Progress) -> Result<Summary> {
    let mut build = Build::new(config, progress)?;
    let mut destination = Destination::open(config)?;
    let (parts, revisions) = build.list(
        destination.folder.root(),
        destination.unfinished(),
        destination.upload.as_ref(),
    )?;
    let (job, goal) = (build.job(), build.goal(&parts, revisions, &mut destination)?);

    let checked_samples = AtomicU64::new(0);
    let summary = job.publish(destination, &goal, |log, forecast, folder| {
        let (failures, checked) = build.fill(&job, log, &parts, Some(forecast))?;
        checked_samples.store(checked, Relaxed);
        build.write(&job, log, &parts, failures, Some(folder))
    })?;
    let used = goal.identity.vocabulary;
    let slow_engine_reason =
        used.and_then(|used| used.tokenizer.engine.slow_reason()).map(Into::into);
    Ok(Summary { slow_engine_reason, checked_samples: checked_samples.into_inner(), ..summary })
}

pub(super) struct Build<'a> {
    config: &'a Config,
    /// The configuration's, with what follows from conversations and tokenized sources.
    settings: Settings,
    progress: &'a Progress,
    process: Process,
    /// That of the settings themselves, and then one for each source.
    supplies: Vec<Supply<'a>>,
    /// The characters of `-t char` are known only once all is read.
    tokenizer: Option<(Tokenizer, TokenizerInfo)>,
    /// The same for the special tokens that a chat template writes, unless it takes those already.
    for_chat: Option<Tokenizer>,
}

impl<'a> Build<'a> {
    /// Checks the settings, and loads the tokenizer.
    pub fn new(config: &'a Config, progress: &'a Progress) -> Result<Self> {
        let Settings { tokenizer, pattern, special_text, .. } = &config.settings;
        let load = || Tokenizer::load_with(tokenizer, pattern.as_deref(), *special_text);
        Self::with_tokenizer(config, load, progress)
    }

    pub fn with_tokenizer(
        config: &'a Config,
        load: impl FnOnce() -> Result<Tokenizer>,
        progress: &'a Progress,
    ) -> Result<Self> {
        let (asked, process) = (&config.settings, Process::now());
        asked.check()?;
        if asked.tokenizer.starts_with(IDS_PREFIX) && asked.sources.is_empty() {
            let message = format!(
                "-t {} stands for ids that are made already, and cannot encode text",
                asked.tokenizer
            );
            return Err(Error::usage(message, "give a real tokenizer, or use tokmill convert"));
        }
        let mut supplies = vec![Supply::new(&asked.reading, &asked.cleaning, progress)?];
        supplies[0].reader.feeds = &config.feeds;
        let mut settings = asked.clone();
        for (source, resolved) in asked.sources.iter().zip(&mut settings.sources) {
            let supply =
                Supply::of_source(source, progress).map_err(|error| source.locate(error))?;
            supply.describe(resolved);
            supplies.push(supply);
        }
        if settings.has_chat() || supplies.iter().any(Supply::has_conversations) {
            settings.keep_conversations_whole()?;
        }
        let load = || {
            let tokenizer = load()?;
            let info = tokenizer.info(&settings, progress)?;
            output::target(&settings, &info)?;
            Ok::<_, Error>((tokenizer, info))
        };
        let tokenizer = (!settings.has_char_tokenizer()).then(load).transpose()?;
        let loaded = tokenizer.as_ref().map(|(tokenizer, _)| tokenizer);
        if asked.sources.is_empty() || !asked.val_input.is_empty() {
            supplies[0].prepare(loaded, &settings, progress)?;
        }
        for (source, supply) in asked.sources.iter().zip(&mut supplies[1..]) {
            supply.prepare(loaded, &settings, progress).map_err(|error| source.locate(error))?;
        }
        let renders = supplies.iter().any(|supply| supply.chat.is_some());
        let for_chat = loaded.filter(|_| renders && settings.special_text == SpecialText::Text);
        let for_chat = for_chat.map(|plain| plain.with(SpecialText::Token)).transpose()?;
        Ok(Self { config, settings, progress, process, supplies, tokenizer, for_chat })
    }

    /// Finds the inputs, and divides the memory that is left then. Those for training come first.
    /// Also returns the commits that hub datasets are pinned to.
    pub fn list(
        &mut self,
        output: &Path,
        work: &Path,
        upload: Option<&Upload>,
    ) -> Result<(Vec<Part>, BTreeMap<String, String>)> {
        let mut listing = Listing::new(output, work, upload.map(Upload::urls).unwrap_or_default());
        let (Settings { inputs, val_input, sources, .. }, own) =
            (&self.settings, &self.supplies[0]);
        let val = listing.find_val(&own.reader, val_input)?;
        let mut found = vec![(None, Split::Train, listing.find(&own.reader, inputs)?)];
        for (number, (source, supply)) in sources.iter().zip(&self.supplies[1..]).enumerate() {
            let typed = if supply.datasets.is_empty() { &source.inputs[..] } else { &[] };
            found.push((Some(number), Split::Train, listing.find(&supply.reader, typed)?));
        }
        found.extend((0..sources.len()).map(|number| (Some(number), Split::Val, Vec::new())));
        found.push((None, Split::Val, val));

        let mut next = 0;
        let parts = found.into_iter().filter_map(|(source, split, inputs)| {
            let supply = self.supply(source);
            let count = inputs.len() + supply.datasets_with(split).count();
            let extent = Extent::of_inputs(next..next + count);
            next += count;
            let limit = if split == Split::Train { supply.limit() } else { Amount::UNLIMITED };
            (count > 0).then_some(Part { source, split, inputs, extent, limit })
        });
        let (parts, mut revisions) = (parts.collect(), listing.into_revisions());
        revisions.extend(self.datasets().flat_map(|dataset| dataset.manifest().revisions.clone()));
        self.divide_memory().map(|()| (parts, revisions))
    }

    /// Comes before any reading.
    pub fn divide_memory(&mut self) -> Result<()> {
        let budget = Budget::new(self.config, &mut self.process)?;
        self.supplies.iter_mut().for_each(|supply| supply.reader.budget = budget.clone());
        Ok(())
    }

    /// Has the destination keep the inputs safe, and says what is to be made there.
    pub fn goal(
        &self,
        parts: &[Part],
        revisions: BTreeMap<String, String>,
        destination: &mut Destination,
    ) -> Result<Goal<'_>> {
        let tokenized: Vec<_> = self.datasets().flat_map(Dataset::paths).collect();
        let texts = parts.iter().flat_map(|part| &part.inputs).filter_map(Input::path);
        destination.folder.protect(texts.chain(tokenized.iter().map(PathBuf::as_path)))?;
        destination.protect_in_bucket(&tokenized)?;
        let target = self.vocabulary().map(|used| output::target(&self.settings, used.info));
        let (identity, unit) = (self.identity(parts, revisions), self.unit());
        Ok(Goal { identity, target: target.transpose()?.flatten(), unit })
    }

    pub fn supply(&self, source: Option<usize>) -> &Supply<'a> {
        &self.supplies[source.map_or(0, |number| number + 1)]
    }

    pub fn datasets(&self) -> impl Iterator<Item = &Dataset> {
        self.supplies.iter().flat_map(|supply| &supply.datasets)
    }

    pub fn vocabulary(&self) -> Option<Vocabulary<'_>> {
        self.tokenizer.as_ref().map(|(tokenizer, info)| Vocabulary { tokenizer, info })
    }

    pub fn unit(&self) -> Unit {
        Unit::new(width_of(self.vocabulary()), &self.settings)
    }

    pub fn job(&self) -> Job<'_> {
        let Self { config, ref settings, progress, .. } = *self;
        let has_val =
            settings.has_val() || self.datasets().any(|data| data.split(Split::Val).is_ok());
        let budget = &self.supplies[0].reader.budget;
        Job { config, settings, has_val, keeps_rows: false, budget, progress }
    }

    fn identity(&self, parts: &[Part], revisions: BTreeMap<String, String>) -> Identity<'_> {
        let used = self.vocabulary().filter(|_| self.settings.needs_tokens());
        let mut identity = Identity::new(&self.settings, used, revisions);
        for chat in self.supplies.iter().filter_map(|supply| supply.chat.as_ref()) {
            identity.add_template(chat.identity());
        }
        for part in parts {
            part.inputs.iter().for_each(|input| identity.add_input(input.name(), &input.stored));
            for (_, dataset) in self.supply(part.source).datasets_with(part.split) {
                let stored =
                    Stored::at(&dataset.root().join(MANIFEST_PATH)).unwrap_or(Stored::Stdin);
                identity.add_input(&format!("{}\0{}", dataset.name(), part.split), &stored);
            }
        }
        identity
    }

    /// For the supply of this part; `None` for `-t char`.
    pub fn encoders(&self, part: &Part, bytes: Option<u64>) -> Option<Encoders<'_>> {
        let for_chat = self.for_chat.as_ref().filter(|_| self.supply(part.source).chat.is_some());
        let tokenizer = for_chat.or(self.vocabulary().map(|used| used.tokenizer))?;
        Some(Encoders::new(tokenizer, bytes, &self.supplies[0].reader.budget, self.progress))
    }

    /// Puts all parts in the log. Returns the failure of each, which counts unless its limit is met
    /// before it; and how many samples the self-check has compared.
    pub fn fill(
        &self,
        job: &Job,
        log: &Log,
        parts: &[Part],
        forecast: Option<&Forecast>,
    ) -> Result<(Vec<Option<Error>>, u64)> {
        let sizes = parts.iter().flat_map(|part| &part.inputs).map(Input::size);
        let tokens = parts.iter().flat_map(|part| {
            let datasets = self.supply(part.source).datasets.iter();
            datasets.filter_map(|dataset| Some(dataset.split(part.split).ok()?.tokens))
        });
        let id_bytes = width_of(self.vocabulary()).bytes() as u64;
        let total_bytes = sizes.chain(tokens.map(|tokens| tokens.checked_mul(id_bytes))).sum();
        self.progress.begin(Phase::Encoding, total_bytes);
        let (mut failures, mut checked) = (Vec::new(), 0);
        let is_chat = |part: &Part| self.supply(part.source).chat.is_some();
        // Caches stay warm from one source to the next.
        for alike in parts.chunk_by(|one, other| is_chat(one) == is_chat(other)) {
            let (encoders, mut checked_here) = (self.encoders(&alike[0], total_bytes), 0);
            for part in alike {
                let collector =
                    Collector::new(log, &part.extent, part.limit, forecast, self.progress)?;
                let supply = self.supply(part.source);
                let encoder =
                    SegmentEncoder::new(job, supply, self.vocabulary(), encoders.as_ref());
                let first = part.extent.positions.start[0] as usize;
                schedule::encode(&encoder, &part.inputs, first, &collector, self.progress);
                if part.split == Split::Train && collector.wants(&part.extent) {
                    supply
                        .datasets
                        .iter()
                        .try_for_each(|data| data.verify_checksums(self.progress))?;
                }
                self.load(job, part, &collector)?;
                if let Some(encoders) = &encoders {
                    // Any of the work may have wrong ids then.
                    checked_here =
                        encoders.check.finish().inspect_err(|_| log.folder.keep(false))?;
                }
                supply.reader.report_passed_over();
                failures.push(collector.finish()?);
                // With no limit it is sure to count.
                if failures.last().is_some_and(Option::is_some) && part.limit == Amount::UNLIMITED {
                    return Ok((failures, checked));
                }
            }
            checked += checked_here;
        }
        Ok((failures, checked))
    }

    /// Those of a part's datasets that are wanted.
    pub fn load(&self, job: &Job, part: &Part, collector: &Collector) -> Result<()> {
        let (supply, first) = (self.supply(part.source), part.extent.positions.start[0] as usize);
        for ((at, dataset), number) in supply.datasets_with(part.split).zip(first..) {
            let (extent, split) = (Extent::of_inputs(number..number + 1), part.split);
            if let Some(used) = self.vocabulary().filter(|_| collector.wants(&extent)) {
                let first_origin = supply.datasets[..at].iter().map(Dataset::origins_bytes).sum();
                let source = load::Source { dataset, split, first_origin, padding_owed: 0 };
                load(job, used.tokenizer, source, &extent, collector)?;
            }
        }
        Ok(())
    }

    /// Writes what the log has of these. Also returns how many documents an earlier run encoded.
    pub fn write(
        &self,
        job: &Job,
        log: &Log,
        parts: &[Part],
        failures: Vec<Option<Error>>,
        folder: Option<&Folder>,
    ) -> Result<(Manifest, u64)> {
        let (settings, scratch) = (job.settings, log.scratch(job.progress));
        job.progress.begin(Phase::Arranging, None);
        let mut documents =
            Arrangement { train: Layout::new(&scratch)?, val: Layout::new(&scratch)? };
        let mut ledger = Ledger::new(settings, Origins::new(&scratch)?, scratch)?;
        let mut failures = failures.into_iter();
        for part in parts {
            let layout =
                if part.split == Split::Val { &mut documents.val } else { &mut documents.train };
            let (reach, failure) = (Reach::to(part.limit), failures.next().flatten());
            ledger.with_origins(part, self.supply(part.source), |ledger| {
                ledger.for_source(part, |ledger| {
                    ledger.replay(log, &part.extent, reach, failure, layout)
                })
            })?;
        }
        // They may have had one on what is not read again.
        if !log.is_resumed() && folder.is_some() {
            let read = parts.iter().filter(|part| !part.inputs.is_empty());
            let idle = read.flat_map(|part| self.supply(part.source).reader.idle_settings());
            idle.for_each(|words| job.progress.notice(words));
        }
        let resumed = ledger.resumed;
        let characters =
            self.tokenizer.is_none().then(|| Characters::of(&ledger, job)).transpose()?;
        let vocabulary = characters.as_ref().map(Characters::vocabulary).or(self.vocabulary());
        let vocabulary = vocabulary.expect("it is one or the other");
        let alphabet = characters.as_ref().map(|found| &found.alphabet[..]);
        Ok((job.write(Content { documents, ledger, vocabulary, alphabet }, log, folder)?, resumed))
    }
}
