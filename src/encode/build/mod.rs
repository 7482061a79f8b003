//! From text, and any tokenized sources, to a dataset.

mod fill;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::characters::Characters;
use super::idle::{self, PartRead};
use super::segments::width_of;
use super::source::{Part, PreparedSource, agree};
use crate::arrange::Arrangement;
use crate::arrange::ledger::{Ledger, ReadPosition};
use crate::base::progress::{Phase, Progress};
use crate::engine::destination::Destination;
use crate::engine::identity::Identity;
use crate::engine::publish::Goal;
use crate::engine::{Job, Summary, Vocabulary};
use crate::input::{Input, Listing};
use crate::io::memory::Process;
use crate::io::stored::Stored;
use crate::job::files::MANIFEST_PATH;
use crate::job::manifest::TokenizerInfo;
use crate::job::{Config, Reading, Settings, SpecialText};
use crate::output::finish::{self, Content};
use crate::output::folder::{Folder, Upload};
use crate::tokenizer::IDS_PREFIX;
use crate::work::Log;
use crate::work::index::Origins;
use crate::work::layout::Layout;
use crate::work::segment::{Amount, Extent, Unit};
use crate::{Dataset, Error, Manifest, Result, Split, Tokenizer};

pub(crate) fn build(config: &Config, progress: &Progress) -> Result<Summary> {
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

pub(crate) struct Build<'a> {
    config: &'a Config,
    /// The configuration's, with what follows from conversations and tokenized sources.
    settings: Settings,
    progress: &'a Progress,
    process: Process,
    /// That of the settings themselves, and then one for each source.
    prepared_sources: Vec<PreparedSource<'a>>,
    /// The characters of `-t char` are known only once all is read.
    tokenizer: Option<(Tokenizer, TokenizerInfo)>,
    /// The same for the special tokens that a chat template writes, unless it takes those already.
    for_chat: Option<Tokenizer>,
    /// How many processes share the job, of which this is one.
    pub tasks: usize,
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
        let mut settings = asked.clone();
        settings.fit_rows(asked.keeps_all_whole())?;
        settings.check()?;
        if asked.tokenizer.starts_with(IDS_PREFIX) && asked.sources.is_empty() {
            let message = format!(
                "-t {} stands for ids that are made already, and cannot encode text",
                asked.tokenizer
            );
            return Err(Error::usage(message, "give a real tokenizer, or use tokmill convert"));
        }
        let mut prepared_sources =
            vec![PreparedSource::new(&asked.reading, &asked.cleaning, progress)?];
        prepared_sources[0].reader.feeds = &config.feeds;
        for (source, resolved) in asked.sources.iter().zip(&mut settings.sources) {
            let prepared = PreparedSource::of_source(source, progress)
                .map_err(|error| source.locate(error))?;
            if prepared.datasets.iter().any(|dataset| dataset.manifest().masks_prompts()) {
                asked.check_mask_is_read(&source.reading).map_err(|error| source.locate(error))?;
            }
            prepared.describe(resolved);
            prepared_sources.push(prepared);
        }
        // The trainer's usual packing depends on the masks, which tokenized sources may have brought.
        settings.pack = asked.pack;
        settings.fit_rows(asked.keeps_all_whole())?;
        settings.check_fit_for_trainer(
            prepared_sources.iter().flat_map(|prepared| &prepared.datasets).map(Dataset::manifest),
        )?;
        if settings.readings().any(Reading::keeps_documents_whole)
            || prepared_sources.iter().any(PreparedSource::has_conversations)
        {
            settings.keep_conversations_whole()?;
        }
        let load = || {
            let tokenizer = load()?;
            let info = tokenizer.info(&settings, progress)?;
            finish::target(&settings, &info)?;
            Ok::<_, Error>((tokenizer, info))
        };
        let tokenizer = (!settings.has_char_tokenizer()).then(load).transpose()?;
        let loaded = tokenizer.as_ref().map(|(tokenizer, _)| tokenizer);
        if asked.sources.is_empty() || !asked.val_input.is_empty() {
            prepared_sources[0].prepare(loaded, &settings, progress)?;
        }
        for (source, prepared) in asked.sources.iter().zip(&mut prepared_sources[1..]) {
            prepared.prepare(loaded, &settings, progress).map_err(|error| source.locate(error))?;
        }
        if let Some(tokenizer) = loaded {
            agree(&mut prepared_sources, tokenizer, &settings)?;
        }
        let renders = prepared_sources.iter().any(|prepared| prepared.chat.is_some());
        let for_chat = loaded.filter(|_| renders && settings.special_text == SpecialText::Text);
        let for_chat = for_chat.map(|plain| plain.with(SpecialText::Token)).transpose()?;
        Ok(Self {
            config,
            settings,
            progress,
            process,
            prepared_sources,
            tokenizer,
            for_chat,
            tasks: 1,
        })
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
            (&self.settings, &self.prepared_sources[0]);
        let val = listing.find_val(&own.reader, val_input)?;
        let mut found = vec![(None, Split::Train, listing.find(&own.reader, inputs)?)];
        for (number, (source, prepared)) in
            sources.iter().zip(&self.prepared_sources[1..]).enumerate()
        {
            let typed = if prepared.datasets.is_empty() { &source.inputs[..] } else { &[] };
            found.push((Some(number), Split::Train, listing.find(&prepared.reader, typed)?));
        }
        found.extend((0..sources.len()).map(|number| (Some(number), Split::Val, Vec::new())));
        found.push((None, Split::Val, val));

        let mut next = 0;
        let parts = found.into_iter().filter_map(|(source, split, inputs)| {
            let prepared = self.prepared(source);
            let count = inputs.len() + prepared.datasets_with(split).count();
            let extent = Extent::of_inputs(next..next + count);
            next += count;
            let limit = if split == Split::Train { prepared.limit() } else { Amount::UNLIMITED };
            (count > 0).then_some(Part { source, split, inputs, extent, limit })
        });
        let (parts, mut revisions) = (Vec::from_iter(parts), listing.into_revisions());
        self.check_globs_used(&parts)?;
        revisions.extend(self.datasets().flat_map(|dataset| dataset.manifest().revisions.clone()));
        self.divide_memory().map(|()| (parts, revisions))
    }

    /// Comes before any reading.
    pub fn divide_memory(&mut self) -> Result<()> {
        let budget = self.config.budget(&mut self.process)?;
        self.prepared_sources
            .iter_mut()
            .for_each(|prepared| prepared.reader.budget = budget.clone());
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
        let target = self.vocabulary().map(|used| finish::target(&self.settings, used.info));
        let (identity, unit) = (self.identity(parts, revisions), self.unit());
        Ok(Goal { identity, target: target.transpose()?.flatten(), unit })
    }

    pub fn prepared(&self, source: Option<usize>) -> &PreparedSource<'a> {
        &self.prepared_sources[source.map_or(0, |number| number + 1)]
    }

    pub fn datasets(&self) -> impl Iterator<Item = &Dataset> {
        self.prepared_sources.iter().flat_map(|prepared| &prepared.datasets)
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
        let budget = &self.prepared_sources[0].reader.budget;
        let has_bare_ids = self.datasets().any(Dataset::has_bare_ids);
        Job { config, settings, has_val, keeps_rows: false, has_bare_ids, budget, progress }
    }

    fn identity(&self, parts: &[Part], revisions: BTreeMap<String, String>) -> Identity<'_> {
        let used = self.vocabulary().filter(|_| self.settings.needs_tokens());
        let mut identity = Identity::new(&self.settings, used, revisions);
        for chat in self.prepared_sources.iter().filter_map(|prepared| prepared.chat.as_ref()) {
            identity.add_template(chat.identity());
        }
        if self.job().has_bare_ids {
            // The segments of the texts have other hashes then.
            identity.add_template("bare ids");
        }
        for part in parts {
            part.inputs.iter().for_each(|input| identity.add_input(input.name(), &input.stored));
            for (_, dataset) in self.prepared(part.source).datasets_with(part.split) {
                let stored =
                    Stored::at(&dataset.root().join(MANIFEST_PATH)).unwrap_or(Stored::Stdin);
                identity.add_input(&format!("{}\0{}", dataset.name(), part.split), &stored);
            }
        }
        identity
    }

    /// Refuses a glob that has matched nothing, before hours go into reading.
    fn check_globs_used(&self, parts: &[Part]) -> Result<()> {
        let listed = parts.iter().filter(|part| !part.inputs.is_empty()).map(|part| {
            let PreparedSource { reading, reader, .. } = self.prepared(part.source);
            let may_match = part.inputs.iter().any(Input::may_be_archive);
            PartRead {
                reading,
                limit: part.limit,
                idle: if may_match { Vec::new() } else { reader.idle_globs() },
            }
        });
        idle::refuse(&Vec::from_iter(listed))
    }

    /// Comes once the parts have been read.
    pub fn check_settings_used(&self, parts: &[Part]) -> Result<()> {
        let read = parts.iter().filter(|part| !part.inputs.is_empty()).map(|part| {
            let PreparedSource { reading, reader, .. } = self.prepared(part.source);
            PartRead { reading, limit: part.limit, idle: reader.idle_settings() }
        });
        let read = Vec::from_iter(read);
        idle::refuse(&read)?;
        for words in read.into_iter().flat_map(|part| part.idle) {
            self.progress.notice(words);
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
            let (reach, failure) = (ReadPosition::to(part.limit), failures.next().flatten());
            ledger.with_origins(part, self.prepared(part.source), |ledger| {
                ledger.for_source(part, |ledger| {
                    ledger.replay(log, &part.extent, reach, failure, layout)
                })
            })?;
        }
        // A resumed run skips records, so it cannot tell that a setting had no effect.
        if !log.is_resumed() && folder.is_some() {
            // The next run must not take up the work, or it would pass.
            self.check_settings_used(parts).inspect_err(|_| log.folder.keep(false))?;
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
