//! A run of whole records from one file, and how it becomes texts.

use std::sync::Arc;

use super::fault::Problem;
use super::record::{TextBuffers, ValueTracker};
use super::stream::line_breaks;
use super::{DOCUMENT, Dialogue, Fault, FileReader, Piece, Reader, Stop};
use crate::Result;
use crate::filter::Reason;
use crate::overlap::BenchmarkItem;

/// Some whole records, as their format holds them. Each input format implements this.
pub(super) trait Records: Send {
    /// About how many bytes of text the records hold.
    fn bytes(&self) -> usize;

    /// Gives `visitor` each record in order, until it fails. This runs on any thread.
    fn visit(self: Box<Self>, visitor: &mut Visitor) -> Result<()>;
}

pub(crate) struct Batch {
    pub origin: Arc<str>,
    records: Box<dyn Records>,
    fields_in_head: Vec<String>,
    /// Whether an error has ended the batch, which another run may not meet.
    pub is_cut_short: bool,
}

impl FileReader<'_> {
    pub fn emit_batch(
        &mut self,
        records: Box<dyn Records>,
        is_cut_short: bool,
    ) -> Result<(), Stop> {
        let (origin, fields_in_head) = (self.label.name.clone(), self.label.fields_in_head.clone());
        (self.emit)(Piece::Batch(Batch { origin, records, fields_in_head, is_cut_short }))
    }
}

impl Batch {
    pub fn bytes(&self) -> usize {
        self.records.bytes()
    }
}

pub(crate) struct RawRecord<'a> {
    pub origin: &'a Arc<str>,
    /// The record's line, or its row in a Parquet or Arrow file. Both count from 1.
    pub line: u64,
    pub outcome: Result<Outcome<'a>, Fault>,
}

pub(crate) enum Outcome<'a> {
    Text(Text<'a>),
    /// What a record of a benchmark holds.
    Items(Vec<BenchmarkItem>),
    /// The condition of `--where` that has this number has dropped the record.
    Dropped(Reason, usize),
}

/// What a record gives to its document. A null gives an empty text.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Text<'a> {
    pub text: &'a str,
    pub has_lone_surrogates: bool,
    /// The ranges of code points that are not trained on. They are read only for `--loss-mask`.
    pub no_loss_ranges: Vec<[i64; 2]>,
    /// The prompt that `--prompt-field` names, unless it is in the dialogue.
    pub prompt: String,
    /// The conversation for `--chat`, unless the record is empty. With one, `text` is empty.
    pub dialogue: Option<Box<Dialogue>>,
}

impl Text<'_> {
    /// The length of all that the record gives to its document.
    pub fn bytes(&self) -> u64 {
        let dialogue_bytes = self.dialogue.as_ref().map_or(0, |dialogue| dialogue.bytes);
        (self.prompt.len() + self.text.len()) as u64 + dialogue_bytes
    }
}

impl<'a> From<&'a str> for Outcome<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Text { text, ..Text::default() })
    }
}

/// What every format needs to turn the records of one batch into texts.
pub(super) struct Visitor<'a> {
    pub reader: &'a Reader<'a>,
    pub fields_in_head: &'a [String],
    /// The buffers and the tracker are used again for each record.
    pub buffers: TextBuffers,
    pub tracker: ValueTracker,
    pub sink: Sink<'a>,
}

/// Where the records of one batch go.
pub(super) struct Sink<'a> {
    pub origin: &'a Arc<str>,
    visit: &'a mut dyn FnMut(RawRecord) -> Result<()>,
}

impl Sink<'_> {
    pub fn record(&mut self, line: u64, outcome: Result<Outcome, Problem>) -> Result<()> {
        let outcome = outcome.map_err(|problem| problem.in_record(self.origin, line));
        (self.visit)(RawRecord { origin: self.origin, line, outcome })
    }

    pub fn fault(&mut self, line: u64, fault: Fault) -> Result<()> {
        (self.visit)(RawRecord { origin: self.origin, line, outcome: Err(fault) })
    }
}

impl Reader<'_> {
    /// Calls `visit` with each record of `batch`, until it fails.
    pub fn records(
        &self,
        batch: Batch,
        visit: &mut dyn FnMut(RawRecord) -> Result<()>,
    ) -> Result<()> {
        let Batch { origin, records, fields_in_head, .. } = batch;
        records.visit(&mut Visitor {
            reader: self,
            fields_in_head: &fields_in_head,
            buffers: TextBuffers::default(),
            tracker: ValueTracker::new(self.budget.claim(&origin, DOCUMENT)),
            sink: Sink { origin: &origin, visit },
        })
    }
}

impl Visitor<'_> {
    /// The record's bytes as text, unless they are too many or are not UTF-8.
    pub fn checked_text<'b>(&self, bytes: &'b [u8], line: u64) -> Result<&'b str, Fault> {
        self.check_length(bytes, line)?;
        simdutf8::compat::from_utf8(bytes).map_err(|error| {
            let valid = &bytes[..error.valid_up_to()];
            let line_start = memchr::memrchr(b'\n', valid).map_or(0, |at| at + 1);
            let column = String::from_utf8_lossy(&valid[line_start..]).chars().count() + 1;
            let message =
                format!("the text is not valid {} at column {column}", self.reader.encoding.name());
            let hint =
                "if every input is in another encoding, name it, as in --encoding windows-1252; for a \
                 few bad records pass --on-error skip, and for a file that is no text, --exclude";
            Problem::new(message, hint).in_record(self.sink.origin, line + line_breaks(valid))
        })
    }

    pub fn check_length(&self, record: &[u8], line: u64) -> Result<(), Fault> {
        let limit = self.reader.reading.max_document_bytes;
        if record.len() as u64 > limit {
            Err(Fault::too_long(self.sink.origin, limit).on_line(line))
        } else {
            Ok(())
        }
    }
}
