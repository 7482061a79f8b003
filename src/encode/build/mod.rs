//! From text, and any tokenized sources, to a dataset.

mod fill;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::count::Counting;
use super::earlier::{self, Hashing};
use super::source::{Classifiers, PreparedSource, agree};
use super::supplier::{ByName, Supplier};
use super::{
    Collector, Identity, IdleSettings, Remarks, SegmentSource, Setup, Vocabulary, benchmarks, idle,
};
use crate::base::progress::Progress;
use crate::base::url::without_credentials;
use crate::filter::Model;
use crate::input::{Input, Listing, Reader};
use crate::io::stored::Stored;
use crate::job::files::MANIFEST_PATH;
use crate::job::manifest::TokenizerInfo;
use crate::job::{Config, InputGroup, Outline, Reading, Rewriting, Settings, SpecialText, SplitBy};
use crate::output::format::Target;
use crate::overlap::Benchmarks;
use crate::tokenizer::IDS_PREFIX;
use crate::work::Log;
use crate::{Dataset, Error, Result, Split, Tokenizer};

pub(crate) struct Build<'a> {
    pub setup: Setup<'a>,
    /// One for the inputs that belong to no source, and then one for each source.
    sources: Vec<PreparedSource<'a>>,
    /// `None` for `-t char`, whose characters are known only once all is read.
    tokenizer: Option<(Tokenizer, TokenizerInfo)>,
    /// A twin that takes the special tokens which a chat template writes, unless `tokenizer` does.
    for_chat: Option<Tokenizer>,
    pub classifiers: Classifiers,
    pub benchmarks: Option<Benchmarks>,
    /// The files of each input group. A group of tokenized inputs has none.
    pub inputs: Vec<Vec<Input>>,
    /// The commits that datasets on the hub are pinned to.
    revisions: BTreeMap<String, String>,
    /// How many processes share the job, of which this is one.
    pub tasks: usize,
    /// What takes the texts, if they are read to train a tokenizer.
    pub counting: Option<Counting<'a>>,
}

impl<'a> Build<'a> {
    /// Checks the settings, and loads the tokenizer and any classifiers and benchmarks.
    pub fn new(config: &'a Config, progress: &'a Progress) -> Result<Self> {
        Self::with_supplier(config, &ByName { config, progress }, progress)
    }

    pub fn with_supplier(
        config: &'a Config,
        supplier: &dyn Supplier,
        progress: &'a Progress,
    ) -> Result<Self> {
        let (asked, setup) = (&config.settings, Setup::new(config, progress));
        let mut settings = asked.clone();
        settings.fit_rows(asked.keeps_all_whole())?;
        settings.check()?;
        if asked.retokenize.is_some() {
            return Err(Error::usage(
                "retokenize is a setting of convert",
                "set the tokenizer instead",
            ));
        }
        if asked.tokenizer.starts_with(IDS_PREFIX) && asked.sources.is_empty() {
            let message = format!(
                "-t {} stands for ids that are made already, and cannot encode text",
                asked.tokenizer
            );
            return Err(Error::usage(message, "give a real tokenizer, or use tokmill convert"));
        }
        let classifiers = load_classifiers(asked, supplier)?;
        let mut sources =
            vec![PreparedSource::new(&asked.reading, &asked.cleaning, &classifiers, progress)?];
        sources[0].reader.feeds = &config.feeds;
        for (source, resolved) in asked.sources.iter().zip(&mut settings.sources) {
            let prepared = PreparedSource::of_source(source, &classifiers, progress)
                .map_err(|error| source.locate(error))?;
            if prepared.datasets.iter().any(|dataset| dataset.manifest().masks_prompts()) {
                asked.check_mask_is_read(&source.reading).map_err(|error| source.locate(error))?;
            }
            prepared.describe(resolved);
            sources.push(prepared);
        }
        // The trainer's usual packing depends on the masks, which tokenized sources may have brought.
        settings.pack = asked.pack;
        settings.fit_rows(asked.keeps_all_whole())?;
        settings.check_fit_for_trainer(
            sources.iter().flat_map(|source| &source.datasets).map(Dataset::manifest),
        )?;
        if settings.readings().any(Reading::keeps_documents_whole)
            || sources.iter().any(PreparedSource::has_conversations)
        {
            settings.keep_conversations_whole()?;
        }
        let load = || {
            let tokenizer = supplier.tokenizer()?;
            let info = tokenizer.info(&settings, progress)?;
            Target::new(&settings, &info)?;
            Ok::<_, Error>((tokenizer, info))
        };
        let tokenizer = (!settings.has_char_tokenizer()).then(load).transpose()?;
        let loaded = tokenizer.as_ref().map(|(tokenizer, _)| tokenizer);
        if asked.sources.is_empty() || !asked.val_input.is_empty() {
            sources[0].prepare(loaded, &settings, progress)?;
        }
        for (source, prepared) in asked.sources.iter().zip(&mut sources[1..]) {
            prepared.prepare(loaded, &settings, progress).map_err(|error| source.locate(error))?;
        }
        if let Some(tokenizer) = loaded {
            agree(&mut sources, tokenizer, &settings)?;
        }
        let renders = sources.iter().any(|source| source.chat.is_some());
        let for_chat = loaded.filter(|_| renders && settings.special_text == SpecialText::Text);
        let for_chat = for_chat.map(|plain| plain.with(SpecialText::Token)).transpose()?;
        let datasets = || sources.iter().flat_map(|source| &source.datasets);
        let with_val = datasets().find(|dataset| dataset.split(Split::Val).is_ok());
        let holds_out_rows = settings.holds_out() && settings.split_by == SplitBy::Sequence;
        if let Some(dataset) = with_val.filter(|_| holds_out_rows) {
            let message = format!(
                "{} has a validation split, to which --split-by sequence cannot add rows",
                dataset.name()
            );
            return Err(Error::usage(message, "split by document, or leave out --val"));
        }
        let files = (!asked.decontaminate.is_empty()).then(|| supplier.benchmarks()).transpose()?;
        let benchmarks = files.map(|files| benchmarks::index(files, config)).transpose()?;
        let infos =
            benchmarks.as_ref().map(|all| benchmarks::describe(all, progress)).transpose()?;
        let outline = Outline {
            benchmarks: infos.unwrap_or_default(),
            classifiers: classifiers
                .iter()
                .map(|(name, model)| (without_credentials(name), model.checksum()))
                .collect(),
            has_val: settings.has_val() || with_val.is_some(),
            may_leak: true,
            has_bare_ids: datasets().any(Dataset::has_bare_ids),
            has_code_points: tokenizer.is_none(),
            ..Outline::default()
        };
        let revisions = datasets().flat_map(|data| data.manifest().revisions.clone()).collect();
        let setup = Setup { settings, outline, ..setup };
        let reading = Self::reading(setup, sources, classifiers);
        Ok(Self { tokenizer, for_chat, benchmarks, revisions, ..reading })
    }

    /// One with no tokenizer and no benchmarks.
    fn reading(
        setup: Setup<'a>,
        sources: Vec<PreparedSource<'a>>,
        classifiers: Classifiers,
    ) -> Self {
        Self {
            setup,
            sources,
            tokenizer: None,
            for_chat: None,
            classifiers,
            benchmarks: None,
            inputs: Vec::new(),
            revisions: BTreeMap::new(),
            tasks: 1,
            counting: None,
        }
    }

    /// One that only reads, cleans and filters. It needs [`Self::counting`] once its inputs are listed.
    pub fn for_training(config: &'a Config, progress: &'a Progress) -> Result<Self> {
        let (settings, setup) = (&config.settings, Setup::new(config, progress));
        settings.check()?;
        let classifiers = load_classifiers(settings, &ByName { config, progress })?;
        let mut source =
            PreparedSource::new(&settings.reading, &settings.cleaning, &classifiers, progress)?;
        source.reader.feeds = &config.feeds;
        Ok(Self::reading(setup, vec![source], classifiers))
    }

    fn open_earlier(&mut self) -> Result<()> {
        let (settings, used) = (&self.setup.config.settings, self.vocabulary());
        let fingerprint = used.map(|used| used.info.fingerprint.as_str());
        let of_source = |source: Option<usize>| match &self.source(source).datasets[..] {
            [] => {
                let template = self.source(source).chat.as_ref().map(|chat| chat.identity());
                vec![Rewriting::of(settings, source, fingerprint).with_template(template)]
            }
            datasets => datasets.iter().flat_map(|one| one.manifest().all_rewritings()).collect(),
        };
        let rewritings: Vec<_> = match settings.sources.len() {
            0 => of_source(None),
            count => (0..count).map(Some).flat_map(of_source).collect(),
        };
        let decoder = used.map(|used| used.tokenizer).filter(|_| self.setup.outline.has_bare_ids);
        self.setup.outline.earlier =
            earlier::open(&settings.after, &Hashing { rewritings: &rewritings, decoder })?;
        let datasets = self.sources.iter().flat_map(|source| &source.datasets);
        earlier::inherit(&mut self.setup.outline, datasets, &rewritings);
        Ok(())
    }

    /// Divides the memory that is left. It comes before any reading.
    pub fn divide_memory(&mut self) -> Result<()> {
        let (budget, buffers) = (self.setup.divide_memory()?, Arc::default());
        for source in &mut self.sources {
            source.reader.join_run(&budget, &buffers);
        }
        Ok(())
    }

    /// With `None`, that for the inputs which belong to no source.
    pub fn source(&self, number: Option<usize>) -> &PreparedSource<'a> {
        &self.sources[number.map_or(0, |number| number + 1)]
    }

    pub fn datasets(&self) -> impl Iterator<Item = &Dataset> {
        self.sources.iter().flat_map(|source| &source.datasets)
    }

    /// What the documents that come for this split are searched for.
    pub fn benchmarks_for(&self, split: Split) -> Option<&Benchmarks> {
        self.benchmarks.as_ref().filter(|_| split == Split::Train)
    }

    /// Each input group, with its source and its files.
    pub fn groups(&self) -> impl Iterator<Item = (&InputGroup, &PreparedSource<'a>, &[Input])> {
        let groups = self.setup.outline.groups.iter().zip(&self.inputs);
        groups.map(|(group, inputs)| (group, self.source(group.source), &inputs[..]))
    }

    /// For each group of text, the settings that `find` says have had no effect on its reader.
    pub fn idle_settings(&self, find: impl Fn(&Reader, &[Input]) -> Vec<String>) -> IdleSettings {
        let of_text = self.groups().enumerate().filter(|(_, (.., inputs))| !inputs.is_empty());
        of_text
            .map(|(number, (_, source, inputs))| (number, find(&source.reader, inputs)))
            .collect()
    }

    fn add_group(&mut self, source_number: Option<usize>, split: Split, inputs: Vec<Input>) {
        let (source, groups) = (self.source(source_number), &self.setup.outline.groups);
        let first = groups.last().map_or(0, |last| last.inputs.end);
        let count = inputs.len() + source.datasets_with(split).count();
        let mut group = InputGroup {
            source: source_number,
            is_conversations: source.datasets.is_empty() && source.reading.keeps_documents_whole(),
            origins_group: groups.len(),
            ..InputGroup::new(split, first..first + count)
        };
        if split == Split::Train {
            group.limit = source.limit();
            group.copied_origins_bytes = source.datasets.iter().map(Dataset::origins_bytes).sum();
        } else if let Some(number) = source_number.filter(|&number| number < groups.len()) {
            // Each source has a group for training, and those come first.
            group.origins_group = number;
        }
        if count > 0 {
            self.setup.outline.groups.push(group);
            self.inputs.push(inputs);
        }
    }
}

fn load_classifiers(settings: &Settings, supplier: &dyn Supplier) -> Result<Classifiers> {
    let of_sources = settings.sources.iter().map(|source| &source.cleaning);
    let names = of_sources.chain([&settings.cleaning]).filter_map(|one| one.classifier.as_ref());
    let load =
        |name: &String| Ok((name.clone(), Model::new(name, supplier.classifier(name)?)?.into()));
    BTreeSet::from_iter(names).into_iter().map(load).collect()
}

impl SegmentSource for Build<'_> {
    fn list(&mut self, mut listing: Listing) -> Result<()> {
        self.open_earlier()?;
        let (settings, own_reader) = (&self.setup.config.settings, &self.sources[0].reader);
        let val = listing.find_val(own_reader, &settings.val_input)?;
        self.add_group(None, Split::Train, listing.find(own_reader, &settings.inputs)?);
        for (number, source) in settings.sources.iter().enumerate() {
            let PreparedSource { reader, datasets, .. } = self.source(Some(number));
            let typed = if datasets.is_empty() { &source.inputs[..] } else { &[] };
            self.add_group(Some(number), Split::Train, listing.find(reader, typed)?);
        }
        for number in 0..settings.sources.len() {
            self.add_group(Some(number), Split::Val, Vec::new());
        }
        self.add_group(None, Split::Val, val);
        for (dataset, commit) in listing.into_revisions() {
            self.revisions.entry(dataset).or_insert(commit);
        }

        // A glob that has matched nothing is refused before hours go into reading.
        let idle_globs =
            self.idle_settings(|reader, inputs| match inputs.iter().any(Input::may_be_archive) {
                true => Vec::new(),
                false => reader.idle_globs(),
            });
        idle::check(&self.job(), &idle_globs)?;
        self.divide_memory()
    }

    fn setup(&self) -> &Setup<'_> {
        &self.setup
    }

    fn vocabulary(&self) -> Option<Vocabulary<'_>> {
        self.tokenizer.as_ref().map(|(tokenizer, info)| Vocabulary { tokenizer, info })
    }

    fn identity(&self) -> Identity<'_> {
        let used = self.vocabulary().filter(|_| self.setup.settings.needs_tokens());
        let mut identity = Identity::new(&self.setup.settings, used, self.revisions.clone());
        identity.has_conversations = self
            .groups()
            .any(|(group, source, _)| group.is_conversations || source.has_conversations());
        for chat in self.sources.iter().filter_map(|source| source.chat.as_ref()) {
            identity.add_shared(chat.identity());
        }
        self.setup.outline.classifiers.values().for_each(|checksum| identity.add_shared(checksum));
        self.benchmarks.iter().for_each(|all| identity.add_shared(&all.checksum()));
        self.setup
            .outline
            .earlier
            .datasets
            .iter()
            .for_each(|info| identity.add_earlier(&info.index));
        if self.setup.outline.has_bare_ids {
            // The segments of the texts have other hashes then.
            identity.add_shared("bare ids");
        }
        for (group, source, inputs) in self.groups() {
            let is_searched = self.benchmarks_for(group.split).is_some();
            for input in inputs {
                identity.add_input(input.name(), &input.stored);
                identity.tie_last_input((group.source, is_searched));
            }
            for (dataset, first_origin) in source.datasets_with(group.split) {
                let manifest =
                    Stored::at(&dataset.root().join(MANIFEST_PATH)).unwrap_or(Stored::Stdin);
                identity.add_input(&format!("{}\0{}", dataset.name(), group.split), &manifest);
                identity.tie_last_input((group.source, first_origin));
            }
        }
        identity
    }

    fn paths(&self) -> Vec<PathBuf> {
        let texts = self.inputs.iter().flatten().filter_map(Input::path).map(PathBuf::from);
        let benchmarks = self.setup.outline.benchmarks.iter().map(|info| PathBuf::from(&info.file));
        let indexes = self.setup.outline.earlier.files.iter().map(|file| file.path.clone());
        texts
            .chain(benchmarks)
            .chain(indexes)
            .chain(self.datasets().flat_map(Dataset::paths))
            .collect()
    }

    fn datasets_of(&self, group: usize) -> &[Dataset] {
        match &self.setup.outline.groups[group] {
            InputGroup { source, split: Split::Train, .. } => &self.source(*source).datasets,
            _ => &[],
        }
    }

    fn check_put_off(&self, remarks: &Remarks, log: &Log) -> Result<()> {
        self.check_samples(remarks, log)
    }

    fn fill(&self, collector: &Collector) -> Result<Remarks> {
        self.encode_and_load(collector)
    }
}
