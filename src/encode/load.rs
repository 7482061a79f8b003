//! Turns a split of a tokenized dataset back into segments.

use std::ops::Range;

use tokmill_encode::Width;

use super::Job;
use super::collector::Collector;
use super::decoded::DecodedHasher;
use crate::filter::Reason;
use crate::input::DOCUMENT;
use crate::io::memory::Claim;
use crate::job::LongChats;
use crate::output::format::Kind;
use crate::work::index::Entry;
use crate::work::segment::{Extent, Record, Segment, Unit};
use crate::{Dataset, Result, Split, Tokenizer};

/// One split of a tokenized dataset.
#[derive(Clone, Copy)]
pub(super) struct TokenizedInput<'a> {
    pub dataset: &'a Dataset,
    pub split: Split,
    pub tokenizer: &'a Tokenizer,
    /// Where the dataset's origins begin among those that are copied with them.
    pub first_origin: u64,
    /// The padding that the last row of the input before it lacks.
    pub padding_owed: u32,
    /// False under `--train-on all`.
    pub keeps_mask: bool,
}

impl TokenizedInput<'_> {
    pub fn load(&self, extent: &Extent, collector: &Collector) {
        let mut segments = 0;
        if collector.wants(extent)
            && let Err(error) = self.read(extent, collector, &mut segments)
        {
            collector.fail(&extent.part(segments, true), error);
        }
    }

    /// Counts the segments that it has given to `collector` in `segments`.
    fn read(&self, extent: &Extent, collector: &Collector, segments: &mut u32) -> Result<()> {
        let (Self { dataset, split, tokenizer, padding_owed, .. }, job) = (*self, collector.job);
        let (info, width) = (dataset.tokenizer_info()?, tokenizer.engine.width());
        let frame = [&info.before, &info.after].map(|tokens| {
            let mut bytes = Vec::new();
            tokens.iter().for_each(|token| width.push(token.id, &mut bytes));
            bytes
        });
        let mut loader = Loader {
            job,
            tokenizer,
            width,
            unit: collector.log.unit,
            frame,
            hasher: (job.outline.has_bare_ids && !dataset.manifest().has_bare_ids)
                .then(|| DecodedHasher::new(tokenizer)),
            claim: job.budget.claim(&dataset.name().into(), DOCUMENT),
            entries: Box::new(dataset.entries(split)?),
            source: self,
            padding_owed,
            extent,
            collector,
            segment: Segment::default(),
            segments,
            open: None,
            ids: Vec::new(),
            mask: Vec::new(),
            place: 0..0,
            position: 0,
        };
        let mut outcome = loader.take(&[], None);
        let scanned = dataset.scan_all(split, job.budget, &mut |ids, mask| {
            job.progress.advance((ids.len() * width.bytes()) as u64);
            if matches!(outcome, Ok(true)) {
                outcome = loader.take(ids, mask);
            }
            matches!(outcome, Ok(true))
        });
        dataset.check_unchanged()?;
        // A scan that is broken off finds its file short, so its error counts only otherwise.
        if outcome? {
            scanned.and_then(|()| loader.close())?;
            collector.add(&extent.part(*loader.segments, true), loader.segment);
        }
        Ok(())
    }
}

struct Loader<'a> {
    job: &'a Job<'a>,
    tokenizer: &'a Tokenizer,
    width: Width,
    unit: Unit,
    /// The ids before each document, and those after.
    frame: [Vec<u8>; 2],
    /// If the hashes in the dataset's index are not of the kind that the job compares.
    hasher: Option<DecodedHasher>,
    claim: Claim,
    entries: Box<dyn Iterator<Item = Result<(Range<u64>, Entry)>> + 'a>,
    source: &'a TokenizedInput<'a>,
    padding_owed: u32,
    extent: &'a Extent,
    collector: &'a Collector<'a>,
    segment: Segment,
    /// How many segments came before that one.
    segments: &'a mut u32,
    /// The document that is being read, with its ids and mask so far. The next entry may add to it.
    open: Option<Record>,
    ids: Vec<u8>,
    mask: Vec<u8>,
    /// The tokens of the last entry that was read, and the token of the split that comes next.
    place: Range<u64>,
    position: u64,
}

impl Loader<'_> {
    /// Takes the next tokens of the split, and returns whether more are wanted.
    fn take(&mut self, mut ids: &[u32], mut mask: Option<&[u8]>) -> Result<bool> {
        loop {
            while self.position == self.place.end {
                self.place = match self.entries.next().transpose()? {
                    Some((place, entry)) => self.begin(entry).map(|()| place)?,
                    None => u64::MAX..u64::MAX,
                };
            }
            if ids.is_empty() {
                return Ok(self
                    .collector
                    .goes_on_to(&self.extent.part(*self.segments, false).positions.start));
            }
            let [start, end] = [self.place.start, self.place.end]
                .map(|bound| bound.saturating_sub(self.position).min(ids.len() as u64) as usize);
            // The ids, and then the units or the text that they become.
            let copies = if self.unit.width.is_some() { 3 } else { 12 };
            let bytes = |tokens: u64| tokens.saturating_mul(copies * self.width.bytes() as u64);
            let held = (self.ids.len() / self.width.bytes()) as u64;
            let left = self.place.end - self.place.start.max(self.position);
            self.claim.set(bytes(held + left))?;
            self.width.extend(&ids[start..end], &mut self.ids);
            match mask {
                _ if !self.unit.has_mask
                    && self.job.settings.long_chats != Some(LongChats::Trim) => {}
                Some(mask) => self.mask.extend(&mask[start..end]),
                None => self.mask.resize(self.mask.len() + end - start, 1),
            }
            (ids, mask) = (&ids[end..], mask.map(|mask| &mask[end..]));
            self.position += end as u64;
        }
    }

    fn begin(&mut self, entry: Entry) -> Result<()> {
        let Entry { padding_before, offset, origin, line, hash, .. } = entry;
        let (origin, keeps_rows) =
            (origin.saturating_add(self.source.first_origin), self.job.outline.keeps_rows);
        let held = (self.ids.len() / self.width.bytes()) as u64;
        let goes_on = |last: &Record| {
            (last.hash, last.origin, last.line, u64::from(last.offset) + held)
                == (hash, origin, line, offset.into())
        };
        if offset > 0 && !keeps_rows && self.open.as_ref().is_some_and(goes_on) {
            return Ok(());
        }
        self.close()?;
        let padding_before = padding_before.saturating_add(std::mem::take(&mut self.padding_owed));
        let padding_before = if keeps_rows { padding_before } else { 0 };
        self.open =
            Some(Record { hash, origin, line, offset, padding_before, ..Record::default() });
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let Some(mut record) = self.open.take() else {
            return Ok(());
        };
        let (origin, tokens) =
            (record.origin - self.source.first_origin, self.ids.len() / self.width.bytes());
        record.is_conversation = self.source.dataset.manifest().is_conversation(origin);
        let limit = self.job.settings.conversation_limit().filter(|_| record.is_conversation);
        let passed = limit.filter(|&limit| tokens as u64 > limit);
        record.is_trimmed = passed.is_some_and(|limit| self.trim(limit as usize));
        if passed.is_some() && !record.is_trimmed {
            self.segment.drop_record(Reason::LongerThanRow, None);
        } else {
            self.add(record)?;
        }
        for held in [&mut self.ids, &mut self.mask] {
            held.clear();
            held.shrink_to(Claim::FREE_BYTES as usize);
        }
        if self.segment.is_full() {
            self.collector
                .add(&self.extent.part(*self.segments, false), std::mem::take(&mut self.segment));
            *self.segments += 1;
        }
        Ok(())
    }

    /// Under `--long-chats trim`, ends the conversation with the last reply that ends within `limit`.
    /// Returns whether there is one.
    fn trim(&mut self, limit: usize) -> bool {
        if self.job.settings.long_chats != Some(LongChats::Trim) {
            return false;
        }
        let end = self.mask[..=limit].windows(2).rposition(|pair| pair == [1, 0]);
        let Some(tokens) = end.map(|last| last + 1) else { return false };
        self.ids.truncate(tokens * self.width.bytes());
        self.mask.truncate(tokens);
        true
    }

    /// Counts the document's frame. For an untokenized format, also decodes it.
    fn add(&mut self, mut record: Record) -> Result<()> {
        let (whole, [before, after]) = (&self.ids[..], &self.frame);
        let text = whole.strip_prefix(&before[..]).filter(|_| record.offset == 0).unwrap_or(whole);
        let text = text.strip_suffix(&after[..]).unwrap_or(text);
        record.tokens = (whole.len() / self.width.bytes()) as u64;
        record.frame_tokens = ((whole.len() - text.len()) / self.width.bytes()) as u32;
        // The parts of a document that was cut keep the hash that they share.
        let is_whole = record.offset == 0
            && (self.source.dataset.manifest().documents.divided == 0
                || (!after.is_empty() && whole.ends_with(after)));
        if let Some(hasher) = self.hasher.as_ref().filter(|_| is_whole) {
            record.hash = hasher.hash(self.tokenizer, text);
        }
        let (start, payload) = (self.segment.payload.len(), &mut self.segment.payload);
        match self.job.settings.format.kind() {
            Kind::Tokens(_) => {
                self.unit.extend(whole, self.source.keeps_mask.then_some(&self.mask), payload)
            }
            Kind::Text(format) => {
                let text = self.tokenizer.decode(&Vec::from_iter(self.width.ids(text)))?;
                record.has_line_breaks_replaced = format.append(&text, payload);
                (record.text_bytes, record.offset) = (text.len() as u64, 0);
            }
        }
        record.length = ((payload.len() - start) / self.unit.bytes()) as u64;
        self.segment.records.push(record);
        Ok(())
    }
}
