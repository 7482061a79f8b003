//! Text whose records are found by searching for what stands between them.

use std::sync::atomic::Ordering::Relaxed;

use memchr::memmem;

use super::{BATCH_BYTES, COMPRESSED, DOCUMENT, Stream, UnifiedNewlines, line_breaks};
use crate::Result;
use crate::input::batch::Content;
use crate::input::{Emit, Fault, Label, Reader, Stop};
use crate::job::InputFormat;

/// What stands between the records of a file.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::input) enum Divider<'a> {
    Newline,
    Separator(&'a str),
    /// The file is one record.
    None,
}

impl<'a> Divider<'a> {
    fn bytes(self) -> &'a [u8] {
        match self {
            Self::Newline => b"\n",
            Self::Separator(text) => text.as_bytes(),
            Self::None => b"",
        }
    }

    /// Where the last divider ends. There is none that ends in the first `searched` bytes.
    fn last_end(self, bytes: &[u8], searched: usize) -> Option<usize> {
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
    pub fn split(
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

impl Reader<'_> {
    pub(in crate::input) fn divider(&self, format: InputFormat) -> Divider<'_> {
        match (format, &self.reading.separator) {
            (InputFormat::Text, Some(separator)) => Divider::Separator(separator),
            (InputFormat::Text, None) => Divider::None,
            _ => Divider::Newline,
        }
    }

    /// Cuts `text` into batches of whole records. Returns the line breaks read.
    pub(in crate::input) fn read_divided(
        &self,
        label: &Label,
        mut text: Stream,
        format: InputFormat,
        emit: Emit,
    ) -> Result<u64, Stop> {
        if !self.reading.keep_cr || !format.is_plain_text() {
            text = Box::new(UnifiedNewlines::new(text));
        }
        let (divider, limit) = (self.divider(format), self.reading.max_document_bytes);
        let mut buffer = self.buffers.take();
        let (mut line, mut claim) = (1, self.claim(label, DOCUMENT));
        loop {
            buffer.claim(BATCH_BYTES, &mut claim)?;
            let searched = buffer.filled().len();
            let outcome = buffer.read_from(&mut text, BATCH_BYTES);
            let at_end = matches!(outcome, Ok(read) if read < BATCH_BYTES);
            let last_divider = divider.last_end(buffer.filled(), searched);
            if last_divider.is_some() && format == InputFormat::Text {
                self.separator_seen.store(true, Relaxed);
            }
            if let Some(cut) = if at_end { Some(buffer.filled().len()) } else { last_divider } {
                let (whole, first_line) = (self.buffers.split_front(&mut buffer, cut), line);
                line += line_breaks(whole.filled());
                emit(label.batch(
                    Content::Divided { buffer: whole, format, first_line },
                    outcome.is_err(),
                ))?;
            }
            if at_end {
                self.buffers.give_back(buffer);
                return Ok(line - 1);
            }
            outcome
                .map_err(|error| Fault::from_io(&label.name, COMPRESSED, error).on_line(line))?;
            if buffer.filled().len() as u64 > limit + divider.bytes().len() as u64 {
                return Err(Fault::too_long(&label.name, limit).on_line(line).into());
            }
        }
    }
}
