//! From arrays of ids that the calling program [hands over](crate::io::feed) to a dataset.

use super::collector::Collector;
use super::decoded::DecodedHasher;
use super::decoded_text::{DECODING_BYTES, TextComparer, is_conversation};
use super::{Identity, Job, Listing, Remarks, SegmentSource, Setup, Vocabulary};
use crate::base::progress::{Phase, Progress};
use crate::base::words::grouped;
use crate::filter::Reason;
use crate::input::DOCUMENT;
use crate::io::feed::{Fed, Feed, IdArray};
use crate::io::stored::Stored;
use crate::job::{Config, InputGroup, Outline, Settings};
use crate::manifest::TokenizerInfo;
use crate::output::format::Target;
use crate::work::segment::{Extent, Record, Segment, Unit};
use crate::{Error, Result, Split, Tokenizer};

pub(crate) struct Arrays<'a> {
    setup: Setup<'a>,
    tokenizer: Tokenizer,
    info: TokenizerInfo,
}

impl<'a> Arrays<'a> {
    pub fn new(config: &'a Config, progress: &'a Progress) -> Result<Self> {
        let (setup, mut settings) = (Setup::new(config, progress), config.settings.clone());
        settings.fit_rows(false)?;
        check(&settings, config.feeds.len())?;
        let tokenizer = Tokenizer::for_settings(&settings.tokenizer, &settings)?;
        let pad = settings.pad.as_ref().map(|pad| tokenizer.named_id("--pad", pad)).transpose()?;
        let info = tokenizer.info_with_frame(&[], &[], pad.or(tokenizer.declared_pad()));
        Target::new(&settings, &info)?;
        let groups =
            (0..config.feeds.len()).map(|feed| InputGroup::new(Split::ALL[feed], feed..feed + 1));
        let (has_val, groups) = (settings.has_val(), groups.collect());
        let outline =
            Outline { groups, has_val, may_leak: true, has_bare_ids: true, ..Outline::default() };
        Ok(Self { setup: Setup { settings, outline, ..setup }, tokenizer, info })
    }
}

impl SegmentSource for Arrays<'_> {
    fn list(&mut self, _: Listing) -> Result<()> {
        self.setup.divide_memory().map(drop)
    }

    fn setup(&self) -> &Setup<'_> {
        &self.setup
    }

    fn vocabulary(&self) -> Option<Vocabulary<'_>> {
        Some(Vocabulary { tokenizer: &self.tokenizer, info: &self.info })
    }

    fn identity(&self) -> Identity<'_> {
        let mut identity =
            Identity::new(&self.setup.settings, self.vocabulary(), Default::default());
        for feed in &self.setup.config.feeds {
            identity.add_input(&feed.name, &Stored::Fed(feed.clone()));
        }
        identity
    }

    fn fill(&self, collector: &Collector) -> Result<Remarks> {
        self.setup.progress.begin(Phase::Loading, None);
        let (job, tokenizer, unit) = (collector.job, &self.tokenizer, self.unit());
        for (number, feed) in self.setup.config.feeds.iter().enumerate() {
            let comparer = TextComparer::new(tokenizer, job.settings, None);
            let loader = Loader {
                job,
                tokenizer,
                hasher: DecodedHasher::new(tokenizer),
                comparer,
                unit,
                feed,
            };
            loader.load(&Extent::of_inputs(number..number + 1), collector)?;
        }
        Ok(Remarks::default())
    }
}

fn check(settings: &Settings, feeds: usize) -> Result<()> {
    let Settings { inputs, val_input, tokenizer, format, .. } = settings;
    let (message, hint) = if inputs.len() + val_input.len() > feeds {
        ("arrays and datasets cannot be converted together", "convert the arrays first")
    } else if settings.retokenize.is_some() {
        (
            "arrays cannot be retokenized as they come",
            "convert them first, and retokenize that dataset",
        )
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
    comparer: TextComparer<'a>,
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
                let decoded =
                    if self.comparer.is_needed() { array.ids.len() / size_of::<i64>() } else { 0 };
                claim.set(2 * array.ids.len() as u64 + DECODING_BYTES * decoded as u64)?;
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
            segment.drop_record(Reason::Empty.into(), (&self.feed.name, line), String::new());
            return Ok(());
        }
        width.extend(&ids, &mut narrow);
        self.unit.extend(&narrow, mask.as_deref(), &mut segment.payload);
        self.job.progress.advance(narrow.len() as u64);
        let (hash, length) = (self.hasher.hash(self.tokenizer, &narrow), ids.len() as u64);
        let mut record = Record { hash, line, length, tokens: length, ..Record::default() };
        let is_plain = !mask.as_deref().is_some_and(is_conversation);
        let _no_benchmark_drops_it = self.comparer.compare(&narrow, is_plain, &mut record)?;
        segment.records.push(record);
        Ok(())
    }
}
