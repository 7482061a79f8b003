//! From arrays of ids that the calling program [hands over](crate::io::feed) to a dataset.

use super::collector::Collector;
use super::decoded::DecodedHasher;
use crate::arrange::Arrangement;
use crate::arrange::ledger::Ledger;
use crate::base::progress::{Phase, Progress};
use crate::base::words::grouped;
use crate::engine::destination::Destination;
use crate::engine::identity::Identity;
use crate::engine::publish::Goal;
use crate::engine::{Job, Summary, Vocabulary};
use crate::input::DOCUMENT;
use crate::io::feed::{Fed, Feed, IdArray};
use crate::io::memory::Process;
use crate::io::stored::Stored;
use crate::job::{Config, Settings};
use crate::output::finish::{self, Content};
use crate::work::index::Origins;
use crate::work::segment::{Amount, Extent, Reason, Record, Segment, Unit};
use crate::{Error, Result, Tokenizer};

pub(crate) fn convert(config: &Config, progress: &Progress) -> Result<Summary> {
    let (mut config, mut process) = (config.clone(), Process::now());
    config.settings.fit_rows(false)?;
    let (config, settings) = (&config, &config.settings);
    check(config)?;
    let tokenizer = &Tokenizer::load_with(
        &settings.tokenizer,
        settings.pattern.as_deref(),
        Default::default(),
    )?;
    let pad = settings.pad.as_ref().map(|pad| tokenizer.named_id("--pad", pad));
    let info = &tokenizer.info_with_frame(&[], &[], pad.transpose()?.or(tokenizer.declared_pad()));
    let (vocabulary, target) = (Vocabulary { tokenizer, info }, finish::target(settings, info)?);

    let destination = Destination::open(config)?;
    let mut identity = Identity::new(settings, Some(vocabulary), Default::default());
    for feed in &config.feeds {
        identity.add_input(&feed.name, &Stored::Fed(feed.clone()));
    }
    let (budget, has_val) = (&config.budget(&mut process)?, settings.has_val());
    let job =
        Job { config, settings, has_val, keeps_rows: false, has_bare_ids: true, budget, progress };
    let unit = Unit::new(tokenizer.engine.width(), settings);
    job.publish(destination, &Goal { identity, target, unit }, |log, forecast, folder| {
        progress.begin(Phase::Loading, None);
        let extents = [0..1, 1..config.feeds.len()].map(Extent::of_inputs);
        for (feed, extent) in config.feeds.iter().zip(&extents) {
            let collector =
                Collector::new(log, extent, Amount::UNLIMITED, Some(forecast), progress)?;
            let hasher = DecodedHasher::new(tokenizer);
            Loader { job: &job, tokenizer, hasher, unit, feed }.load(extent, &collector)?;
            collector.finish()?;
        }
        progress.begin(Phase::Arranging, None);
        let scratch = log.scratch(progress);
        let mut ledger = Ledger::new(settings, Origins::new(&scratch)?, scratch)?;
        let [train, val] = extents.map(|all| ledger.resolve(log, &all, Amount::UNLIMITED, None));
        let documents = Arrangement { train: train?, val: val? };
        let content = Content { documents, ledger, vocabulary, alphabet: None };
        Ok((job.write(content, log, Some(folder))?, 0))
    })
}

fn check(Config { settings, feeds, .. }: &Config) -> Result<()> {
    let Settings { inputs, val_input, tokenizer, format, .. } = settings;
    let (message, hint) = if inputs.len() + val_input.len() > feeds.len() {
        ("arrays and datasets cannot be converted together", "convert the arrays first")
    } else if tokenizer.is_empty() {
        (
            "the arrays do not tell how large their vocabulary is",
            "give vocab_size, or name their tokenizer with --tokenizer",
        )
    } else if !format.is_tokenized() {
        ("arrays cannot be written as text", "give --format a format of tokens")
    } else {
        return settings.check();
    };
    Err(Error::usage(message, hint))
}

struct Loader<'a> {
    job: &'a Job<'a>,
    tokenizer: &'a Tokenizer,
    hasher: DecodedHasher,
    unit: Unit,
    feed: &'a Feed,
}

impl Loader<'_> {
    fn load(&self, extent: &Extent, collector: &Collector) -> Result<()> {
        let empty = || Segment { origins: vec![self.feed.name.clone()], ..Segment::default() };
        let (mut segment, mut segments, mut line) = (empty(), 0, 0);
        while collector.goes_on_to(&extent.part(segments, false).positions.start)
            && let Fed::Arrays(arrays) = self.feed.next()?
        {
            for array in arrays {
                line += 1;
                let mut claim = self.job.budget.claim(&self.feed.name, DOCUMENT);
                claim.set(2 * array.ids.len() as u64)?;
                self.add(&array, line, &mut segment)?;
                if segment.is_full() {
                    let full = std::mem::replace(&mut segment, empty());
                    collector.add(&extent.part(segments, false), full);
                    segments += 1;
                }
            }
        }
        collector.add(&extent.part(segments, true), segment);
        Ok(())
    }

    fn add(&self, IdArray { ids, mask }: &IdArray, line: u64, segment: &mut Segment) -> Result<()> {
        let (vocab_size, width) = (self.tokenizer.vocab_size(), self.tokenizer.engine.width());
        let ids = ids.as_chunks().0.iter().map(|&id| i64::from_le_bytes(id));
        if let Some(id) = ids.clone().find(|&id| id as u64 >= vocab_size) {
            return Err(Error::Input {
                path: self.feed.name.to_string(),
                line: Some(line),
                message: format!("id {id} is not in a vocabulary of {}", grouped(vocab_size)),
                hint: "check the item, and vocab_size or --tokenizer".into(),
            });
        }
        let (ids, mut narrow): (Vec<_>, _) = (ids.map(|id| id as u32).collect(), Vec::new());
        if ids.is_empty() {
            segment.drop_record(Reason::Empty, None);
            return Ok(());
        }
        width.extend(&ids, &mut narrow);
        self.unit.extend(&narrow, mask.as_deref(), &mut segment.payload);
        self.job.progress.advance(narrow.len() as u64);
        let (hash, length) = (self.hasher.hash(self.tokenizer, &narrow), ids.len() as u64);
        segment.records.push(Record { hash, line, length, tokens: length, ..Record::default() });
        Ok(())
    }
}
