//! From tokenized datasets to another.

use std::path::PathBuf;

use serde::Serialize;

use super::collector::Collector;
use super::compatible::{Framing, check_framings, common_tokenizer};
use super::inherit::{inherited, with_inherited_framing};
use super::load::TokenizedInput;
use super::retokenize::{NewTokenizer, Retokenizer};
use super::schedule::{self, Work};
use super::self_check::SelfCheck;
use super::source::with_first_origins;
use super::tokenize::Encoders;
use super::{Identity, Listing, Remarks, SegmentSource, Setup, Vocabulary};
use crate::base::progress::{Phase, Progress};
use crate::dataset::Unrecorded;
use crate::io::stored::Stored;
use crate::job::manifest::TokenizerInfo;
use crate::job::{Config, Dedup, InputGroup, Outline, RecordedText, Settings, SplitBy, TrainOn};
use crate::output::format::Target;
use crate::{Dataset, Error, Manifest, Result, Split, Tokenizer};

/// About the bytes of text for each token. It only sizes the encoder's cache.
const USUAL_TOKEN_BYTES: u64 = 4;

pub(crate) struct Convert<'a> {
    setup: Setup<'a>,
    datasets: Vec<Dataset>,
    /// The inputs of the job, those for training first.
    inputs: Vec<DatasetSplit>,
    /// The tokenizer that the user has named, for inputs that have no manifest.
    given: Option<Tokenizer>,
    /// That of the inputs.
    info: TokenizerInfo,
    /// For `--retokenize`.
    new: Option<NewTokenizer>,
}

/// A split of the dataset with this number, and the split that it becomes.
#[derive(Clone, Copy, Serialize)]
struct DatasetSplit {
    dataset: usize,
    split: Split,
    becomes: Split,
}

impl<'a> Convert<'a> {
    /// Checks the settings, and opens the inputs.
    pub fn new(config: &'a Config, progress: &'a Progress) -> Result<Self> {
        let (asked, mut setup) = (&config.settings, Setup::new(config, progress));
        asked.check_for_convert()?;
        let load_given = || {
            let path = asked.inputs[0].as_ref();
            if asked.retokenize.is_none() {
                let given =
                    Tokenizer::for_dataset(&asked.tokenizer, asked.pattern.as_deref(), path)?;
                return given.with_special_tokens(&asked.special_token);
            }
            Tokenizer::for_dataset(&asked.tokenizer, None, path).map_err(|error| match error {
                // Loading a tokenizer is wrong usage only if it lacks its pattern.
                Error::Usage { message, .. } => Error::usage(
                    message,
                    "--pattern is for the tokenizer of --retokenize; convert the files first, and retokenize that dataset",
                ),
                other => other,
            })
        };
        let given = (!asked.tokenizer.is_empty()).then(load_given).transpose()?;
        let unrecorded = Unrecorded { tokenizer: given.as_ref(), dtype: asked.dtype };
        // Files with no manifest are read whole here, in the memory that is left by then.
        let mut budget_left = || setup.divide_memory();
        let mut datasets =
            Dataset::open_all(&asked.inputs, unrecorded, &mut budget_left, progress)?;
        let first_val_input = datasets.len();
        datasets.extend(Dataset::open_all(&asked.val_input, unrecorded, budget_left, progress)?);
        let all: Vec<_> = datasets.iter().collect();

        let mut info = common_tokenizer(&all, given.as_ref(), progress)?;
        let tokenizer = given.as_ref().map_or_else(|| all[0].tokenizer(), Ok)?;
        let asked = &with_inherited_framing(asked, &all);
        let load_new = |name| NewTokenizer::load(name, asked, &datasets, tokenizer, progress);
        let new = asked.retokenize.as_deref().map(load_new).transpose()?;
        if let Some(pad) = asked.pad.as_ref().filter(|_| new.is_none()) {
            info.pad = Some(tokenizer.named_id("--pad", pad)?);
        }
        let written_info = new.as_ref().map_or(&info, |new| &new.info);
        if all.iter().any(|input| input.manifest().masks_prompts()) {
            asked.check_mask_is_read(&asked.reading)?;
        }
        let (mut settings, keeps_rows) = inherited(asked, &all, written_info)?;
        if all.iter().any(|input| !input.manifest().conversations.is_empty()) {
            settings.keep_conversations_whole()?;
        }
        settings.check_fit_for_trainer(all.iter().map(|input| input.manifest()))?;
        let has_copies = all.iter().any(|input| input.manifest().documents.repeated > 0);
        let parts_copies = settings.holds_out() && settings.split_by != SplitBy::Document;
        if has_copies && parts_copies && settings.dedup == Dedup::None {
            return Err(Error::usage(
                format!(
                    "an input repeats documents, and --split-by {} could put copies in both splits",
                    settings.split_by
                ),
                "use --split-by document, or pass --dedup exact",
            ));
        }
        check_framings(datasets.iter().map(Framing::of).filter(|_| new.is_none()), &settings)?;
        settings.check()?;

        let has_parts =
            |input: &&Dataset| input.manifest().tokens.cut + input.manifest().documents.divided > 0;
        let moves_parts = !keeps_rows && (all.len() > 1 || settings.shuffle.has_documents());
        if let Some(input) = datasets.iter().find(has_parts).filter(|_| moves_parts) {
            progress.notice(format!(
                "{} has documents that were cut; a part with no EOS runs into whatever now follows it",
                input.name()
            ));
        }
        let is_divided = |input: &&Dataset| input.manifest().documents.divided > 0;
        if let Some(input) =
            datasets.iter().find(is_divided).filter(|_| !settings.format.is_tokenized())
        {
            progress.notice(format!(
                "{} has documents in parts; each part becomes a text of its own, which a build from these files cannot match with the whole for --after or --dedup",
                input.name()
            ));
        }
        if let Some(input) = datasets.iter().find(|input| input.manifest().sources.len() > 1) {
            progress.notice(format!(
                "{} is a mix of sources, which convert joins into one; build from its recipe to keep their names and any validation files of their own",
                input.name()
            ));
        }
        let has_train = datasets[..first_val_input]
            .iter()
            .flat_map(Dataset::splits)
            .any(|split| split == Split::Train);
        if !has_train && !asked.holds_out() {
            progress.notice("all inputs are named for validation, and are written as train".into());
        }

        let becomes = |number, split| match number {
            _ if number >= first_val_input => Split::Val,
            // A new split is made from all the documents.
            _ if asked.holds_out() || !has_train => Split::Train,
            _ => split,
        };
        let inputs = datasets.iter().enumerate().flat_map(|(dataset, opened)| {
            opened.splits().map(move |split| DatasetSplit {
                dataset,
                split,
                becomes: becomes(dataset, split),
            })
        });
        let mut inputs = Vec::from_iter(inputs);
        inputs.sort_by_key(|input| input.becomes);
        Target::new(&settings, written_info)?;
        let normalizer = new.as_ref().filter(|new| new.gets_normalized_text).map(|_| &*info.name);
        setup.outline = outline(&settings, &datasets, &inputs, keeps_rows, normalizer);
        Ok(Self { setup: Setup { settings, ..setup }, datasets, inputs, given, info, new })
    }

    /// That of the inputs.
    fn tokenizer(&self) -> &Tokenizer {
        let own =
            || self.datasets[0].tokenizer().expect("it was loaded when the inputs were opened");
        self.given.as_ref().unwrap_or_else(own)
    }

    /// Each input, with its split and the split that this becomes.
    pub fn splits(&self) -> impl Iterator<Item = (&Dataset, Split, Split)> {
        self.inputs.iter().map(|input| (&self.datasets[input.dataset], input.split, input.becomes))
    }

    /// The tokens of all inputs, with no padding.
    pub fn tokens(&self) -> u64 {
        let counts = self.datasets.iter().map(|dataset| &dataset.manifest().tokens);
        counts.fold(0, |sum, tokens| {
            sum.saturating_add(tokens.written.saturating_sub(tokens.padding))
        })
    }

    /// About how many tokens are written for each that is read.
    pub fn growth(&self) -> Result<f64> {
        self.new.as_ref().map_or(Ok(1.0), |new| new.growth(&self.datasets[0], self.tokenizer()))
    }

    /// Gives `collector` the segments that it wants, with no look at the files' checksums.
    pub fn load(&self, collector: &Collector) -> Result<Remarks> {
        let Some(new) = &self.new else {
            return self.load_with(None, collector).map(|()| Remarks::default());
        };
        let Setup { budget, progress, .. } = &self.setup;
        let check = SelfCheck::new(&new.tokenizer, 1, budget, progress, None);
        let text_bytes = self.tokens().saturating_mul(USUAL_TOKEN_BYTES);
        let encoders = Encoders::new(Some(text_bytes), budget, check);
        let retokenizer =
            Retokenizer::new(new, self.tokenizer(), self.setup.settings.special_text, encoders);
        let loaded = self.load_with(Some(&retokenizer), collector);
        // After a failed self-check any segment may have wrong ids, so none is kept.
        let checked =
            retokenizer.encoders.finish().inspect_err(|_| collector.log.folder.spoil())?;
        loaded.map(|()| Remarks {
            checked_samples: checked.count,
            slow_engine_reason: new.tokenizer.engine.slow_reason().map(Into::into),
            ..Remarks::default()
        })
    }

    fn load_with(&self, retokenizer: Option<&Retokenizer>, collector: &Collector) -> Result<()> {
        let first_origins =
            Vec::from_iter(with_first_origins(&self.datasets).map(|(_, offset)| offset));
        let mut inputs = Vec::new();
        for group in &self.setup.outline.groups {
            let mut padding_owed = 0;
            for &DatasetSplit { dataset: number, split, .. } in &self.inputs[group.inputs.clone()] {
                let (dataset, first_origin) = (&self.datasets[number], first_origins[number]);
                let (tokenizer, keeps_mask) =
                    (self.tokenizer(), self.setup.settings.reading.train_on != TrainOn::All);
                inputs.push(TokenizedInput {
                    dataset,
                    split,
                    tokenizer,
                    benchmarks: None,
                    retokenizer,
                    first_origin,
                    padding_owed,
                    keeps_mask,
                });
                padding_owed = self.padding_at_end(dataset, split)?;
            }
        }
        schedule::run(&Vec::from_iter(inputs.iter().map(Work::Tokenized).enumerate()), collector);
        self.datasets.iter().try_for_each(Dataset::check_unchanged)
    }

    fn padding_at_end(&self, dataset: &Dataset, split: Split) -> Result<u32> {
        let last = dataset.split(split)?.documents.checked_sub(1);
        let Some((row, last)) =
            self.setup.settings.seq_len.filter(|_| self.setup.outline.keeps_rows).zip(last)
        else {
            return Ok(0);
        };
        let end = dataset.document(split, last)?.tokens.end;
        Ok((end.next_multiple_of(row) - end) as u32)
    }
}

/// `normalizer` names the old tokenizer, if that may have changed texts with no record of it.
fn outline(
    settings: &Settings,
    datasets: &[Dataset],
    inputs: &[DatasetSplit],
    keeps_rows: bool,
    normalizer: Option<&str>,
) -> Outline {
    let first_val = inputs.partition_point(|input| input.becomes == Split::Train);
    let copied_origins_bytes = datasets.iter().map(Dataset::origins_bytes).sum();
    let mut groups =
        vec![InputGroup { copied_origins_bytes, ..InputGroup::new(Split::Train, 0..first_val) }];
    if first_val < inputs.len() {
        groups.push(InputGroup::new(Split::Val, first_val..inputs.len()));
    }
    let sum = |count: fn(&Manifest) -> u64| {
        datasets.iter().map(|dataset| count(dataset.manifest())).fold(0, u64::saturating_add)
    };
    let recorded =
        RecordedText { bytes: sum(|of| of.documents.text_bytes), tokens: sum(|of| of.tokens.text) };
    let keeps_ids = settings.retokenize.is_none();
    let mut outline = Outline {
        has_val: settings.has_val() || groups.len() > 1,
        groups,
        may_leak: datasets.len() > 1,
        keeps_rows,
        has_bare_ids: keeps_ids && datasets.iter().any(Dataset::has_bare_ids),
        recorded_text: keeps_ids.then_some(recorded),
        ..Outline::default()
    };
    let rewritings = datasets.iter().flat_map(|one| one.manifest().all_rewritings());
    let rewritings = Vec::from_iter(rewritings.map(|one| one.with_normalizer(normalizer)));
    super::earlier::inherit(&mut outline, datasets.iter(), &rewritings);
    outline
}

impl SegmentSource for Convert<'_> {
    fn list(&mut self, _: Listing) -> Result<()> {
        self.setup.divide_memory().map(drop)
    }

    fn setup(&self) -> &Setup<'_> {
        &self.setup
    }

    fn vocabulary(&self) -> Option<Vocabulary<'_>> {
        Some(match &self.new {
            Some(NewTokenizer { tokenizer, info, .. }) => Vocabulary { tokenizer, info },
            None => Vocabulary { tokenizer: self.tokenizer(), info: &self.info },
        })
    }

    fn identity(&self) -> Identity<'_> {
        let manifests = || self.datasets.iter().map(Dataset::manifest);
        let revisions = manifests().flat_map(|manifest| manifest.revisions.clone()).collect();
        let used = self.vocabulary().filter(|_| self.setup.settings.format.is_tokenized());
        let mut identity = Identity::new(&self.setup.settings, used, revisions);
        identity.has_conversations = manifests().any(|manifest| !manifest.conversations.is_empty());
        if self.new.is_some() {
            identity.add_shared(&self.info.fingerprint);
        }
        for path in self.paths() {
            // A file that is missing is named once it is read.
            identity
                .add_input(&path.to_string_lossy(), &Stored::at(&path).unwrap_or(Stored::Stdin));
        }
        // Rows that are kept take padding from the input before them, so they depend on all inputs.
        let kept_rows =
            self.setup.outline.keeps_rows.then_some((self.setup.settings.seq_len, &self.inputs));
        identity.restamp_inputs(
            self.inputs.iter().map(|input| (input.dataset, input.split)),
            // `--dtype` decides how a file with no header is read.
            (kept_rows, Vec::from_iter(manifests().map(|manifest| manifest.dtype))),
        );
        identity
    }

    fn paths(&self) -> Vec<PathBuf> {
        self.datasets.iter().flat_map(Dataset::paths).collect()
    }

    fn datasets_of(&self, group: usize) -> &[Dataset] {
        if group == 0 { &self.datasets } else { &[] }
    }

    fn fill(&self, collector: &Collector) -> Result<Remarks> {
        if !collector.log.is_complete() {
            self.datasets
                .iter()
                .try_for_each(|dataset| dataset.verify_checksums(self.setup.progress))?;
        }
        let id_bytes = self.tokenizer().engine.width().bytes() as u64;
        self.setup.progress.begin(Phase::Loading, Some(self.tokens().saturating_mul(id_bytes)));
        self.load(collector)
    }
}

#[test]
fn bare_files_that_are_edited_after_their_survey_stop_the_run() {
    let (folder, progress) = (tempfile::tempdir().unwrap(), Progress::default());
    let path = folder.path().join("train.bin");
    std::fs::write(&path, [1, 0, 2, 0]).unwrap();
    // The clock for files may be too coarse to tell two writes apart.
    let file = std::fs::File::options().write(true).open(&path).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    let mut config = Config::new([path.to_str().unwrap()], folder.path().join("out"));
    config.settings.dtype = Some(crate::job::Dtype::Uint16);
    let convert = Convert::new(&config, &progress).unwrap();

    std::fs::write(&path, [3, 0, 4, 0]).unwrap();
    let job = convert.job();
    let log =
        crate::work::Log::temporary(&folder.path().join("log"), convert.unit(), &job).unwrap();
    let collector = Collector::new(&log, &job, &|_, _| ()).unwrap();
    let failure = convert.load(&collector).err().unwrap();
    assert!(failure.to_string().contains("changed while it was being read"));
}
