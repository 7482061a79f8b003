//! A run of whole records from one file, and how it becomes texts.

use std::sync::Arc;

use memchr::{memchr_iter, memmem};

use super::stream::Buffer;
use super::{Fault, Reader, json};
use crate::config::InputFormat;
use crate::segment::Reason;
use crate::{Error, Result};

pub(crate) struct Batch {
    pub(super) origin: Arc<str>,
    pub(super) format: InputFormat,
    pub(super) buffer: Buffer,
    /// Counts from 1 at the start of the task.
    pub(super) first_line: u64,
}

impl Batch {
    pub fn bytes(&self) -> usize {
        self.buffer.filled().len()
    }
}

pub(crate) struct RawRecord<'a> {
    pub origin: &'a Arc<str>,
    pub line: u64,
    pub text: Result<Text<'a>, Fault>,
}

/// A null is an empty text.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Text<'a> {
    pub text: &'a str,
    pub has_lone_surrogates: bool,
}

/// What stands between the records of a file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Divider<'a> {
    Newline,
    Separator(&'a str),
    /// The file is one record.
    None,
}

impl<'a> Divider<'a> {
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Newline => b"\n",
            Self::Separator(text) => text.as_bytes(),
            Self::None => b"",
        }
    }

    /// Where the last divider ends. There is none that ends in the first `searched` bytes.
    pub fn last_end(self, bytes: &[u8], searched: usize) -> Option<usize> {
        let from = searched.saturating_sub(self.bytes().len());
        let found = match self {
            Self::Newline => memchr::memrchr(b'\n', &bytes[from..]),
            // Forwards, because a separator such as two line breaks can overlap itself.
            Self::Separator(text) => memmem::find_iter(&bytes[from..], text).last(),
            Self::None => None,
        };
        found.map(|at| from + at + self.bytes().len())
    }

    /// Calls `visit` with each record and the line that it begins on.
    fn split(
        self,
        bytes: &[u8],
        mut line: u64,
        mut visit: impl FnMut(&[u8], u64) -> Result<()>,
    ) -> Result<()> {
        if self == Self::None {
            return visit(bytes, line);
        }
        let mut start = 0;
        let finder = memmem::Finder::new(self.bytes());
        for end in finder.find_iter(bytes) {
            visit(&bytes[start..end], line)?;
            let next = end + self.bytes().len();
            line += if self == Self::Newline { 1 } else { line_breaks(&bytes[start..next]) };
            start = next;
        }
        // The line break that ends a file, after its last divider, is no record.
        let rest = &bytes[start..];
        if rest.iter().all(|&byte| byte == b'\n') { Ok(()) } else { visit(rest, line) }
    }
}

pub(super) fn line_breaks(bytes: &[u8]) -> u64 {
    memchr_iter(b'\n', bytes).count() as u64
}

impl Reader<'_> {
    /// Calls `visit` with each record of `batch`, until it fails.
    pub fn records(
        &self,
        batch: Batch,
        mut visit: impl FnMut(RawRecord) -> Result<()>,
    ) -> Result<()> {
        let Batch { origin, format, buffer, first_line } = batch;
        let mut unescaped = String::new();
        let result = self.divider(format).split(buffer.filled(), first_line, |bytes, line| {
            let text = match self.checked_text(bytes, &origin, line) {
                Ok(record) if format == InputFormat::Jsonl => {
                    // Files that were joined with `cat` have byte-order marks in the middle.
                    let record = record.trim_start_matches('\u{feff}');
                    if record.trim_start().is_empty() {
                        return Ok(());
                    }
                    let text = json::text_of(record, &self.reading.text_field, &mut unescaped);
                    text.map_err(|problem| {
                        bad_record(&origin, line, problem.message, &problem.hint)
                    })
                }
                other => other.map(|text| Text { text, has_lone_surrogates: false }),
            };
            visit(RawRecord { origin: &origin, line, text })
        });
        self.buffers.give_back(buffer);
        result
    }

    fn checked_text<'b>(&self, bytes: &'b [u8], origin: &str, line: u64) -> Result<&'b str, Fault> {
        if bytes.len() as u64 > self.reading.max_document_bytes {
            return Err(Fault::from(self.too_long(origin)).on_line(line));
        }
        simdutf8::compat::from_utf8(bytes).map_err(|error| {
            let valid = &bytes[..error.valid_up_to()];
            let line_start = memchr::memrchr(b'\n', valid).map_or(0, |at| at + 1);
            let column = String::from_utf8_lossy(&valid[line_start..]).chars().count() + 1;
            let message =
                format!("the text is not valid {} at column {column}", self.encoding.name());
            let hint =
                "name the file's encoding, as in --encoding windows-1252, or pass --on-error skip";
            bad_record(origin, line + line_breaks(valid), message, hint)
        })
    }
}

fn bad_record(origin: &str, line: u64, message: String, hint: &str) -> Fault {
    Fault { error: Error::input(origin, message, hint), reason: Some(Reason::BadRecord) }
        .on_line(line)
}
