//! Corrects the counts for documents that dedup or a mix leaves out or repeats.

use bytemuck::{Pod, Zeroable};

use super::{Ledger, add_drop};
use crate::Result;
use crate::arrange::report::Overview;
use crate::filter::{Match, Reason};
use crate::io::spill::{Scratch, SpillVec, Values};
use crate::work::dropped::{DroppedList, DroppedRecord, FileName};
use crate::work::layout::Item;
use crate::work::segment::Record;

/// What one document adds to the counts. Each field of one byte is 0 or 1.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Facts {
    text_bytes: u64,
    dropped_bytes: u32,
    frame_tokens: u32,
    has_special_text: u8,
    has_lone_surrogates: u8,
    has_line_breaks_replaced: u8,
    is_trimmed: u8,
    lacks_reasoning: u8,
    _padding: [u8; 3],
}

impl From<&Record> for Facts {
    fn from(record: &Record) -> Self {
        Self {
            text_bytes: record.text_bytes,
            dropped_bytes: record.dropped_bytes,
            frame_tokens: record.frame_tokens,
            has_special_text: record.has_special_text.into(),
            has_lone_surrogates: record.has_lone_surrogates.into(),
            has_line_breaks_replaced: record.has_line_breaks_replaced.into(),
            is_trimmed: record.is_trimmed.into(),
            lacks_reasoning: record.lacks_reasoning.into(),
            _padding: [0; 3],
        }
    }
}

impl Ledger {
    /// Counts a document of this length so many more times.
    pub(super) fn count(&mut self, facts: Facts, length: u64, times: i64) {
        let documents = &mut self.documents;
        for (count, amount) in [
            (&mut documents.written, 1),
            (&mut documents.text_bytes, facts.text_bytes),
            (&mut documents.with_special_text, facts.has_special_text.into()),
            (&mut documents.with_lone_surrogates, facts.has_lone_surrogates.into()),
            (&mut documents.with_line_breaks_replaced, facts.has_line_breaks_replaced.into()),
            (&mut documents.with_reasoning_left_out, facts.lacks_reasoning.into()),
            (&mut documents.trimmed, facts.is_trimmed.into()),
            (&mut documents.with_dropped_bytes, (facts.dropped_bytes > 0).into()),
            (&mut documents.dropped_bytes, facts.dropped_bytes.into()),
            (&mut self.tokens.frame, facts.frame_tokens.into()),
            (&mut self.tokens.text, length.saturating_sub(facts.frame_tokens.into())),
        ] {
            *count = count.saturating_add_signed(amount as i64 * times);
        }
    }
}

/// Is told of a partition's own documents in input order, so that it reads their facts once.
pub(in crate::arrange) struct Recounter<'a> {
    pub ledger: &'a mut Ledger,
    pub dropped: DroppedList,
    overview: &'a Overview,
    facts: Values<'a, Facts>,
    /// The number of the document whose facts are next.
    next_number: u64,
}

impl<'a> Recounter<'a> {
    pub fn new(
        ledger: &'a mut Ledger,
        facts: &'a SpillVec<Facts>,
        overview: &'a Overview,
        partition: usize,
        scratch: &Scratch,
    ) -> Result<Self> {
        let next_number = overview.starts[partition].first().map_or(0, |start| start.number);
        let dropped = DroppedList::new(scratch)?;
        Ok(Self { ledger, dropped, overview, facts: facts.all(), next_number })
    }

    /// Says that a document is written so many more times than once.
    pub fn repeat(&mut self, item: &Item, further_copies: u64) -> Result<()> {
        self.ledger.documents.repeated += further_copies;
        if further_copies > 0 { self.count(item, further_copies as i64) } else { Ok(()) }
    }

    pub fn leave_out(&mut self, item: &Item, reason: Reason, matches: Vec<Match>) -> Result<()> {
        self.count(item, -1)?;
        add_drop(&mut self.ledger.documents.dropped, reason.key(), 1);
        if let Some(source) = self.overview.numbering.source_of(item) {
            add_drop(&mut self.ledger.source(source).dropped, reason.key(), 1);
        }
        let (cause, file) =
            (self.dropped.writer.cause(reason.key(), ""), FileName::Origin(item.origin));
        self.dropped.push(&mut DroppedRecord {
            cause,
            file,
            line: item.line,
            matches,
            excerpt: None,
        })
    }

    fn count(&mut self, item: &Item, times: i64) -> Result<()> {
        let passed = item.number - std::mem::replace(&mut self.next_number, item.number + 1);
        let mut facts = self.facts.by_ref().take(passed as usize + 1);
        let facts =
            facts.try_fold(None, |_, next| next.map(Some))?.expect("all documents have facts");
        self.ledger.count(facts, item.length, times);
        Ok(())
    }
}
