//! From tokenized datasets to another.

use std::path::PathBuf;
use std::sync::Arc;

use super::collector::Collector;
use super::inherit::{Framing, check_framings, common_tokenizer, inherited};
use super::load::{Source, load};
use crate::arrange::Arrangement;
use crate::arrange::ledger::Ledger;
use crate::base::progress::{Phase, Progress};
use crate::dataset::Unrecorded;
use crate::engine::destination::Destination;
use crate::engine::forecast::Forecast;
use crate::engine::identity::Identity;
use crate::engine::publish::Goal;
use crate::engine::{Job, Summary, Vocabulary};
use crate::io::memory::{Budget, Process};
use crate::io::stored::Stored;
use crate::job::manifest::TokenizerInfo;
use crate::job::{Config, Dedup, Settings, SplitBy, TrainOn};
use crate::output::finish::{self, Content};
use crate::output::folder::Folder;
use crate::work::Log;
use crate::work::index::Origins;
use crate::work::segment::{Amount, Extent, Unit};
use crate::{Dataset, Error, Manifest, Result, Split, Tokenizer};

pub(crate) fn convert(config: &Config, progress: &Progress) -> Result<Summary> {
    let mut process = Process::now();
    let convert = Convert::new(config, &mut process, progress)?;
    let (vocabulary, settings) = (convert.vocabulary()?, &convert.settings);
    let (target, unit) = (finish::target(settings, vocabulary.info)?, convert.unit()?);

    let mut destination = Destination::open(config)?;
    let paths: Vec<_> = convert.datasets.iter().flat_map(Dataset::paths).collect();
    destination.folder.protect(paths.iter().map(PathBuf::as_path))?;
    destination.protect_in_bucket(&paths)?;
    let revisions =
        convert.datasets.iter().flat_map(|dataset| dataset.manifest().revisions.clone());
    let mut identity = Identity::new(settings, target.map(|_| vocabulary), revisions.collect());
    for path in &paths {
        // One that is missing is named once it is read.
        identity.add_input(&path.to_string_lossy(), &Stored::at(path).unwrap_or(Stored::Stdin));
    }
    identity.join_inputs(convert.parts.len());

    let budget = config.budget(&mut process)?;
    let job = convert.job(&budget);
    job.publish(destination, &Goal { identity, target, unit }, |log, forecast, folder| {
        progress.begin(
            Phase::Loading,
            Some(
                convert.tokens().saturating_mul(vocabulary.tokenizer.engine.width().bytes() as u64),
            ),
        );
        if !log.is_complete() {
            convert.datasets.iter().try_for_each(|dataset| dataset.verify_checksums(progress))?;
        }
        convert.write(&job, log, Amount::UNLIMITED, Some(forecast), Some(folder))
    })
}

pub(crate) struct Convert<'a> {
    config: &'a Config,
    progress: &'a Progress,
    pub datasets: Vec<Dataset>,
    /// The number of a dataset, a split of it, and the split that this becomes. Train comes first.
    pub parts: Vec<(usize, Split, Split)>,
    given: Option<Tokenizer>,
    pub info: TokenizerInfo,
    settings: Settings,
    keeps_rows: bool,
}

impl<'a> Convert<'a> {
    /// Checks the settings, and opens the inputs.
    pub fn new(config: &'a Config, process: &mut Process, progress: &'a Progress) -> Result<Self> {
        let asked = &config.settings;
        asked.check_for_convert()?;
        let given = (!asked.tokenizer.is_empty())
            .then(|| {
                Tokenizer::for_dataset(
                    &asked.tokenizer,
                    asked.pattern.as_deref(),
                    asked.inputs[0].as_ref(),
                )
            })
            .transpose()?;
        let unrecorded = Unrecorded { tokenizer: given.as_ref(), dtype: asked.dtype };
        // Files with no manifest are read whole here, in the memory that is left by then.
        let mut budget_left = || config.budget(process);
        let mut datasets =
            Dataset::open_all(&asked.inputs, unrecorded, &mut budget_left, progress)?;
        let first_val_input = datasets.len();
        datasets.extend(Dataset::open_all(&asked.val_input, unrecorded, budget_left, progress)?);
        let all: Vec<_> = datasets.iter().collect();

        let mut info = common_tokenizer(&all, given.as_ref(), progress)?;
        let tokenizer = given.as_ref().map_or_else(|| all[0].tokenizer(), Ok)?;
        if let Some(pad) = &asked.pad {
            info.pad = Some(tokenizer.named_id("--pad", pad)?);
        }
        if all.iter().any(|input| input.manifest().masks_prompts()) {
            asked.check_mask_is_read(&asked.reading)?;
        }
        let (mut settings, keeps_rows) = inherited(asked, &all, &info)?;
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
        check_framings(datasets.iter().map(Framing::of), &settings)?;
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
        let parts = datasets.iter().enumerate().flat_map(|(number, dataset)| {
            dataset.splits().map(move |split| (number, split, becomes(number, split)))
        });
        let mut parts: Vec<_> = parts.collect();
        parts.sort_by_key(|&(.., to)| to);
        Ok(Self { config, progress, datasets, parts, given, info, settings, keeps_rows })
    }

    fn vocabulary(&self) -> Result<Vocabulary<'_>> {
        let tokenizer = self.given.as_ref().map_or_else(|| self.datasets[0].tokenizer(), Ok)?;
        Ok(Vocabulary { tokenizer, info: &self.info })
    }

    pub fn unit(&self) -> Result<Unit> {
        Ok(Unit::new(self.vocabulary()?.tokenizer.engine.width(), &self.settings))
    }

    /// In all inputs, with no padding.
    pub fn tokens(&self) -> u64 {
        let counts = self.datasets.iter().map(|dataset| &dataset.manifest().tokens);
        counts.fold(0, |sum, tokens| {
            sum.saturating_add(tokens.written.saturating_sub(tokens.padding))
        })
    }

    pub fn job<'j>(&'j self, budget: &'j Arc<Budget>) -> Job<'j> {
        let Self { config, progress, keeps_rows, ref settings, .. } = *self;
        let has_val = settings.has_val() || self.parts.iter().any(|&(.., to)| to == Split::Val);
        let has_bare_ids = self.datasets.iter().any(Dataset::has_bare_ids);
        Job { config, settings, has_val, keeps_rows, has_bare_ids, budget, progress }
    }

    /// Loads each split up to `limit`, and writes them. Also returns how many documents an earlier
    /// run loaded.
    pub fn write(
        &self,
        job: &Job,
        log: &Log,
        limit: Amount,
        forecast: Option<&Forecast>,
        folder: Option<&Folder>,
    ) -> Result<(Manifest, u64)> {
        let (vocabulary, progress) = (self.vocabulary()?, job.progress);
        let mut origins = Origins::new(&log.scratch(progress).with_memory(16 << 20))?;
        let first_origins = self.datasets.iter().map(|dataset| dataset.copy_origins(&mut origins));
        let first_origins = first_origins.collect::<Result<Vec<_>>>()?;
        let first_val = self.parts.partition_point(|&(.., to)| to == Split::Train);
        let splits =
            [0..first_val, first_val..if job.has_val { self.parts.len() } else { first_val }];
        for numbers in splits.clone() {
            let collector = Collector::new(
                log,
                &Extent::of_inputs(numbers.clone()),
                limit,
                forecast,
                progress,
            )?;
            let mut padding_owed = 0;
            for number in numbers {
                let ((at, split, _), extent) =
                    (self.parts[number], Extent::of_inputs(number..number + 1));
                let (dataset, first_origin) = (&self.datasets[at], first_origins[at]);
                if collector.wants(&extent) {
                    let keeps_mask = self.settings.reading.train_on != TrainOn::All;
                    let source = Source { dataset, split, first_origin, padding_owed, keeps_mask };
                    load(job, vocabulary.tokenizer, source, &extent, &collector)?;
                }
                padding_owed = self.padding_at_end(dataset, split)?;
            }
            collector.finish()?;
        }

        progress.begin(Phase::Arranging, None);
        let mut ledger = Ledger::new(job.settings, origins, log.scratch(progress))?;
        if job.has_val && self.datasets.len() > 1 {
            ledger.expect_leaks()?;
        }
        let [train, val] =
            splits.map(|numbers| ledger.resolve(log, &Extent::of_inputs(numbers), limit, None));
        if job.settings.format.is_tokenized() {
            let counts =
                self.datasets.iter().map(|dataset| dataset.manifest().documents.text_bytes);
            ledger.documents.text_bytes = counts.fold(0, u64::saturating_add);
        }
        let (documents, resumed) = (Arrangement { train: train?, val: val? }, ledger.resumed);
        Ok((
            job.write(Content { documents, ledger, vocabulary, alphabet: None }, log, folder)?,
            resumed,
        ))
    }

    fn padding_at_end(&self, dataset: &Dataset, split: Split) -> Result<u32> {
        let last = dataset.split(split)?.documents.checked_sub(1);
        let Some((row, last)) = self.settings.seq_len.filter(|_| self.keeps_rows).zip(last) else {
            return Ok(0);
        };
        let end = dataset.document(split, last)?.tokens.end;
        Ok((end.next_multiple_of(row) - end) as u32)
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
    let convert = Convert::new(&config, &mut Process::now(), &progress).unwrap();

    std::fs::write(&path, [3, 0, 4, 0]).unwrap();
    let (budget, unit) = (Budget::unlimited(), convert.unit().unwrap());
    let log = Log::temporary(&folder.path().join("log"), 1, unit, &budget, &progress).unwrap();
    let outcome = convert.write(&convert.job(&budget), &log, Amount::UNLIMITED, None, None);
    assert!(outcome.unwrap_err().to_string().contains("changed while it was being read"));
}
