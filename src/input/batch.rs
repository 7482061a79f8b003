//! A run of whole records from one file, and how it becomes texts.

use std::sync::Arc;

use super::fault::Problem;
use super::json::Placement;
use super::record::{Scratch, Values};
use super::stream::{Buffer, Span, line_breaks};
use super::{DOCUMENT, Dialogue, Fault, Label, Piece, Reader, csv, table};
use crate::Result;
use crate::io::feed::Items;
use crate::job::InputFormat;
use crate::work::segment::Reason;

pub(crate) struct Batch {
    pub origin: Arc<str>,
    content: Content,
    fields_in_head: Vec<String>,
    /// Whether an error has ended it, which another run may not meet.
    pub is_cut_short: bool,
}

pub(super) enum Content {
    /// Lines count from 1 at the start of the task.
    Divided {
        buffer: Buffer,
        format: InputFormat,
        first_line: u64,
    },
    JsonValues {
        buffer: Buffer,
        spans: Vec<Span>,
        placement: Placement,
    },
    CsvRows {
        buffer: Buffer,
        spans: Vec<Span>,
        header: Arc<csv::Header>,
    },
    WetRecords {
        buffer: Buffer,
        spans: Vec<Span>,
    },
    Columns(table::Columns),
    Items {
        items: Items,
        items_before: u64,
    },
}

impl Label {
    pub(super) fn batch(&self, content: Content, is_cut_short: bool) -> Piece {
        let (origin, fields_in_head) = (self.name.clone(), self.fields_in_head.clone());
        Piece::Batch(Batch { origin, content, fields_in_head, is_cut_short })
    }
}

impl Batch {
    pub fn bytes(&self) -> usize {
        match &self.content {
            Content::Divided { buffer, .. }
            | Content::JsonValues { buffer, .. }
            | Content::WetRecords { buffer, .. }
            | Content::CsvRows { buffer, .. } => buffer.filled().len(),
            Content::Columns(columns) => columns.bytes,
            Content::Items { items, .. } => items.bytes.len() + items.count(),
        }
    }
}

pub(crate) struct RawRecord<'a> {
    pub origin: &'a Arc<str>,
    /// In a Parquet or Arrow file, the row. Both count from 1.
    pub line: u64,
    pub outcome: Result<Outcome<'a>, Fault>,
}

pub(crate) enum Outcome<'a> {
    Text(Text<'a>),
    /// By `--where`.
    Dropped(Reason),
}

/// A null is an empty text.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Text<'a> {
    pub text: &'a str,
    pub has_lone_surrogates: bool,
    /// In code points; read only for `--loss-mask`.
    pub no_loss_ranges: Vec<[i64; 2]>,
    /// For `--prompt-field`, unless it is in the dialogue.
    pub prompt: String,
    /// For `--chat`, unless the record is empty. `text` is then empty.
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

/// Where the records of one batch go.
pub(super) struct Visitor<'a> {
    pub origin: &'a Arc<str>,
    pub fields_in_head: &'a [String],
    visit: &'a mut dyn FnMut(RawRecord) -> Result<()>,
}

impl Visitor<'_> {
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
        let visitor =
            &mut Visitor { origin: &batch.origin, fields_in_head: &batch.fields_in_head, visit };
        let values = Values::new(self.budget.claim(&batch.origin, DOCUMENT));
        let mut scratch = Scratch { buffers: Default::default(), values };
        let (result, buffer) = match batch.content {
            Content::Divided { buffer, format, first_line } => {
                let result = self.divider(format).split(
                    buffer.filled(),
                    first_line,
                    |bytes, line| match self.checked_text(bytes, visitor.origin, line) {
                        Ok(text) if format.is_plain_text() => visitor.record(line, Ok(text.into())),
                        Ok(json) => self.visit_json_line(json, line, &mut scratch, visitor),
                        Err(fault) => visitor.fault(line, fault),
                    },
                );
                (result, buffer)
            }
            Content::JsonValues { buffer, spans, placement } => {
                let result = self.visit_spans(&buffer, &spans, visitor, |json, line, visitor| {
                    self.visit_json_value(json, line, placement, &mut scratch, visitor)
                });
                (result, buffer)
            }
            Content::CsvRows { buffer, spans, header } => {
                let mut cells = Vec::new();
                let result = self.visit_spans(&buffer, &spans, visitor, |row, line, visitor| {
                    match header.record(row, &mut cells) {
                        Ok(record) => self.visit_record(&record, line, &mut scratch, visitor),
                        Err(problem) => visitor.record(line, Err(problem)),
                    }
                });
                (result, buffer)
            }
            Content::WetRecords { buffer, spans } => {
                let result = self.visit_spans(&buffer, &spans, visitor, |record, line, visitor| {
                    self.visit_wet_record(record, line, &mut scratch, visitor)
                });
                (result, buffer)
            }
            Content::Columns(columns) => {
                return self.visit_columns(&columns, &mut scratch, visitor);
            }
            Content::Items { items, items_before } => {
                return self.visit_items(&items, items_before, &mut scratch, visitor);
            }
        };
        self.buffers.give_back(buffer);
        result
    }

    fn visit_spans(
        &self,
        buffer: &Buffer,
        spans: &[Span],
        visitor: &mut Visitor,
        mut visit: impl FnMut(&str, u64, &mut Visitor) -> Result<()>,
    ) -> Result<()> {
        spans.iter().try_for_each(|Span { bytes, line }| {
            match self.checked_text(&buffer.filled()[bytes.clone()], visitor.origin, *line) {
                Ok(record) => visit(record, *line, visitor),
                Err(fault) => visitor.fault(*line, fault),
            }
        })
    }

    fn checked_text<'b>(&self, bytes: &'b [u8], origin: &str, line: u64) -> Result<&'b str, Fault> {
        self.check_length(bytes, origin, line)?;
        simdutf8::compat::from_utf8(bytes).map_err(|error| {
            let valid = &bytes[..error.valid_up_to()];
            let line_start = memchr::memrchr(b'\n', valid).map_or(0, |at| at + 1);
            let column = String::from_utf8_lossy(&valid[line_start..]).chars().count() + 1;
            let message =
                format!("the text is not valid {} at column {column}", self.encoding.name());
            let hint =
                "if every input is in another encoding, name it, as in --encoding windows-1252; for a \
                 few bad records pass --on-error skip, and for a file that is no text, --exclude";
            Problem::new(message, hint).in_record(origin, line + line_breaks(valid))
        })
    }

    pub(super) fn check_length(&self, record: &[u8], origin: &str, line: u64) -> Result<(), Fault> {
        let limit = self.reading.max_document_bytes;
        if record.len() as u64 > limit {
            Err(Fault::too_long(origin, limit).on_line(line))
        } else {
            Ok(())
        }
    }
}
