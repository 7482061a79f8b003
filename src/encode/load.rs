//! Turns a split of a tokenized dataset back into segments.

use std::ops::Range;

use tokmill_encode::Width;

use super::Job;
use super::collector::Collector;
use super::decoded::DecodedHasher;
use super::decoded_text::{DECODING_BYTES, TextComparer, is_conversation};
use super::retokenize::{OldDocument, Retokenizer};
use crate::base::failpoint::or_tiny;
use crate::base::ranges::ranges;
use crate::dataset::dropped::Namer;
use crate::filter::{Reason, Rejection};
use crate::input::DOCUMENT;
use crate::io::memory::Claim;
use crate::job::{Dedup, LongChats};
use crate::output::format::Kind;
use crate::overlap::Benchmarks;
use crate::work::index::Entry;
use crate::work::segment::{Extent, Record, Segment, Unit};
use crate::{Dataset, Result, Split, Tokenizer};

/// One thread loads about so many tokens at a time.
const PART_TOKENS: u64 = 1 << 25;
/// A file of records is read from its start, so a part spans several to keep that cost small.
const FILES_PER_PART: u64 = 4;
const MAX_PARTS: u64 = 1 << 14;

/// One split of a tokenized dataset.
#[derive(Clone, Copy)]
pub(super) struct TokenizedInput<'a> {
    pub dataset: &'a Dataset,
    pub split: Split,
    pub tokenizer: &'a Tokenizer,
    pub benchmarks: Option<&'a Benchmarks>,
    pub retokenizer: Option<&'a Retokenizer<'a>>,
    /// Where the dataset's origins begin among those that are copied with them.
    pub first_origin: u64,
    /// The padding that the last row of the input before it lacks.
    pub padding_owed: u32,
    /// False under `--train-on all`.
    pub keeps_mask: bool,
}

impl TokenizedInput<'_> {
    /// Divides the split's tokens into parts that can be loaded side by side.
    pub fn parts(&self) -> Result<Vec<Range<u64>>> {
        let info = self.dataset.split(self.split)?;
        let mut size = or_tiny(PART_TOKENS, 500);
        if let Some(largest) = info.files.iter().max_by_key(|file| file.tokens)
            && info.tokens > size
            && !self.dataset.is_array(largest)?
        {
            size = size.max(largest.tokens.unwrap_or(0).saturating_mul(FILES_PER_PART));
        }
        // A manifest's count of tokens is not checked yet, so the parts are limited in number.
        let size = size.max(info.tokens / MAX_PARTS);
        Ok(ranges(0..info.tokens.max(1), size).collect())
    }

    /// Gives `collector` the documents of a [part](Self::parts).
    pub fn load(&self, part: Range<u64>, extent: &Extent, collector: &Collector) {
        let mut segments = 0;
        if collector.wants(extent)
            && let Err(error) = self.read(part, extent, collector, &mut segments)
        {
            // A file that has changed explains whatever else is wrong with it.
            let error = self.dataset.check_unchanged().err().unwrap_or(error);
            collector.fail(&extent.part(segments, true), error);
        }
    }

    /// The number of the first entry of the part that begins at this token. No document that was cut
    /// reaches across it. `None` stands for the end of the split.
    fn first_entry(&self, token: u64) -> Result<Option<u64>> {
        if token == 0 {
            return Ok(Some(0));
        }
        let found = self.dataset.places_in(self.split, token..u64::MAX)?.next().transpose()?;
        let Some((first, _)) = found else { return Ok(None) };
        for (entry, number) in self.dataset.entries_from(self.split, first)?.zip(first..) {
            if entry?.1.offset == 0 {
                return Ok(Some(number));
            }
        }
        Ok(None)
    }

    /// Counts the segments that it has given to `collector` in `segments`.
    fn read(
        &self,
        part: Range<u64>,
        extent: &Extent,
        collector: &Collector,
        segments: &mut u32,
    ) -> Result<()> {
        let (Self { dataset, split, tokenizer, padding_owed, .. }, job) = (*self, collector.job);
        let Some(first) = self.first_entry(part.start)? else {
            collector.add(extent, Segment::default());
            return Ok(());
        };
        let (count, start) = (
            self.first_entry(part.end)?.map(|end| end.saturating_sub(first)),
            dataset.end_before(split, first)?,
        );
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
            encoding_claim: job.budget.claim(&dataset.name().into(), DOCUMENT),
            hasher: (job.outline.has_bare_ids && !dataset.manifest().has_bare_ids)
                .then(|| DecodedHasher::new(tokenizer)),
            comparer: TextComparer::new(tokenizer, job.settings, self.benchmarks),
            namer: Namer::new(dataset),
            has_told_of_copies: false,
            claim: job.budget.claim(&dataset.name().into(), DOCUMENT),
            entries: Box::new(
                dataset
                    .entries_from(split, first)?
                    .take(count.map_or(usize::MAX, |count| count as usize)),
            ),
            is_last_part: count.is_none(),
            source: self,
            padding_owed: if first == 0 { padding_owed } else { 0 },
            extent,
            collector,
            segment: Segment::default(),
            segments,
            open: None,
            ids: Vec::new(),
            mask: Vec::new(),
            place: start..start,
            position: start,
        };
        let mut outcome = loader.take(&[], None);
        let scanned = dataset.scan_from(split, start, job.budget, &mut |ids, mask| {
            job.progress.advance((ids.len() * width.bytes()) as u64);
            if matches!(outcome, Ok(true)) {
                outcome = loader.take(ids, mask);
            }
            matches!(outcome, Ok(true))
        });
        // A scan that is broken off finds its file short, so its error counts only otherwise.
        if outcome? {
            scanned?;
        } else if !loader.has_ended_part() {
            return Ok(());
        }
        let is_end_of_split = loader.is_last_part;
        loader.close(is_end_of_split)?;
        collector.add(&extent.part(*loader.segments, true), loader.segment);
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
    comparer: TextComparer<'a>,
    namer: Namer<'a>,
    has_told_of_copies: bool,
    claim: Claim,
    /// The memory for the new ids of `--retokenize`.
    encoding_claim: Claim,
    entries: Box<dyn Iterator<Item = Result<(Range<u64>, Entry)>> + 'a>,
    /// The last part reads on past its entries, so that the ends of the files are checked.
    is_last_part: bool,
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
    fn has_ended_part(&self) -> bool {
        self.place.start == u64::MAX && !self.is_last_part
    }

    /// Takes the next tokens of the split, and returns whether more are wanted.
    fn take(&mut self, mut ids: &[u32], mut mask: Option<&[u8]>) -> Result<bool> {
        loop {
            while self.position == self.place.end {
                self.place = match self.entries.next().transpose()? {
                    Some((place, entry)) => self.begin(entry).map(|()| place)?,
                    None => u64::MAX..u64::MAX,
                };
            }
            if ids.is_empty() || self.has_ended_part() {
                let next = self.extent.part(*self.segments, false).positions.start;
                return Ok(!self.has_ended_part() && self.collector.goes_on_to(&next));
            }
            let [start, end] = [self.place.start, self.place.end]
                .map(|bound| bound.saturating_sub(self.position).min(ids.len() as u64) as usize);
            // The ids, and then the units or the text that they become.
            let copies = if self.unit.width.is_some() { 3 } else { 12 };
            let decoding_bytes = if self.comparer.is_needed() || self.source.retokenizer.is_some() {
                DECODING_BYTES
            } else {
                0
            };
            let token_bytes = copies * self.width.bytes() as u64 + decoding_bytes;
            let bytes = |tokens: u64| tokens.saturating_mul(token_bytes);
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
        self.close(false)?;
        let padding_before = padding_before.saturating_add(std::mem::take(&mut self.padding_owed));
        let padding_before = match self.job.settings.seq_len.filter(|_| keeps_rows) {
            // A source's last chunk may end with whole rows of padding.
            Some(row) if self.source.dataset.manifest().settings.val_per_source => {
                padding_before % row as u32
            }
            Some(_) => padding_before,
            None => 0,
        };
        self.open =
            Some(Record { hash, origin, line, offset, padding_before, ..Record::default() });
        Ok(())
    }

    fn close(&mut self, is_last: bool) -> Result<()> {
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
            self.drop_record(&record, Reason::LongerThanRow.into(), String::new())?;
        } else {
            self.add(record, is_last)?;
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

    fn drop_record(
        &mut self,
        record: &Record,
        rejection: Rejection,
        excerpt: String,
    ) -> Result<()> {
        let name = self.namer.origin(record.origin - self.source.first_origin)?;
        self.segment.drop_record(rejection, (&name, record.line), excerpt);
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

    /// Counts the document's frame. For an untokenized format or another tokenizer, also decodes it.
    fn add(&mut self, mut record: Record, is_last: bool) -> Result<()> {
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
        let has_bare_ids = self.source.dataset.manifest().has_bare_ids;
        let is_plain =
            is_whole && !record.is_conversation && !(has_bare_ids && is_conversation(&self.mask));
        if !is_plain
            && self.job.settings.dedup == Dedup::Near
            && !std::mem::replace(&mut self.has_told_of_copies, true)
        {
            self.job.progress.notice(format!(
                "{} has conversations, or documents that may be cut apart; of those, --dedup near finds only exact copies",
                self.source.dataset.name(),
            ));
        }
        if let Some((rejection, excerpt)) = self.comparer.compare(text, is_plain, &mut record)? {
            return self.drop_record(&record, rejection, excerpt);
        }
        let (start, payload) = (self.segment.payload.len(), &mut self.segment.payload);
        match (self.job.settings.format.kind(), self.source.retokenizer) {
            (_, Some(retokenizer)) => {
                let (input, origin) =
                    (self.source.dataset, record.origin - self.source.first_origin);
                let document = OldDocument {
                    input,
                    ids: text,
                    origin,
                    lacks_eos: !whole.ends_with(after),
                    is_last,
                };
                retokenizer.encode(&document, &mut record, &mut self.encoding_claim, payload)?;
                if self.unit.has_mask {
                    let ids = payload.split_off(start);
                    self.unit.extend(&ids, None, payload);
                }
                self.encoding_claim.set(0)?;
            }
            (Kind::Tokens(_), None) => {
                self.unit.extend(whole, self.source.keeps_mask.then_some(&self.mask), payload)
            }
            (Kind::Text(format), None) => {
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
