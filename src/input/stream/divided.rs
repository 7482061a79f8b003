//! Text whose records are found by searching for what stands between them.

use std::sync::atomic::Ordering::Relaxed;

use memchr::memmem;

use super::{BATCH_BYTES, Buffer, COMPRESSED, DOCUMENT, Stream, UnifiedNewlines, line_breaks};
use crate::Result;
use crate::input::batch::{Records, Visitor};
use crate::input::{Fault, FileReader, Reader, Stop, json};
use crate::job::{InputFormat, Reading};

/// A batch of JSON Lines or of plain text.
struct Divided {
    buffer: Buffer,
    format: InputFormat,
    /// Lines count from 1 at the start of the task.
    first_line: u64,
}

/// What stands between the records of a file.
#[derive(Clone, Copy, PartialEq)]
enum Divider<'a> {
    Newline,
    Separator(&'a str),
    /// The file is one record.
    None,
}

impl<'a> Divider<'a> {
    fn of(format: InputFormat, reading: &'a Reading) -> Self {
        match (format, &reading.separator) {
            (InputFormat::Text, Some(separator)) => Self::Separator(separator),
            (InputFormat::Text, None) => Self::None,
            _ => Self::Newline,
        }
    }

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
            // The search runs forwards, because a separator such as `\n\n` can overlap itself.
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

impl Records for Divided {
    fn bytes(&self) -> usize {
        self.buffer.filled().len()
    }

    fn visit(self: Box<Self>, visitor: &mut Visitor) -> Result<()> {
        let Self { buffer, format, first_line } = *self;
        let divider = Divider::of(format, visitor.reader.reading);
        let result = divider.split(buffer.filled(), first_line, |bytes, line| {
            match visitor.checked_text(bytes, line) {
                Ok(text) if format.is_plain_text() => visitor.sink.record(line, Ok(text.into())),
                Ok(json) => json::visit_line(json, line, visitor),
                Err(fault) => visitor.sink.fault(line, fault),
            }
        });
        visitor.reader.buffers.give_back(buffer);
        result
    }
}

/// Cuts `text` into batches of whole records. Returns the line breaks read.
pub fn read(file: &mut FileReader, mut text: Stream, format: InputFormat) -> Result<u64, Stop> {
    let (name, Reader { reading, buffers, separator_seen, .. }) = (file.name(), file.reader);
    if !reading.keep_cr || !format.is_plain_text() {
        text = Box::new(UnifiedNewlines::new(text));
    }
    let (divider, limit) = (Divider::of(format, reading), reading.max_document_bytes);
    let mut buffer = buffers.take();
    let (mut line, mut claim) = (1, file.claim(DOCUMENT));
    loop {
        buffer.claim(BATCH_BYTES, &mut claim)?;
        let searched = buffer.filled().len();
        let outcome = buffer.read_from(&mut text, BATCH_BYTES);
        let at_end = matches!(outcome, Ok(read) if read < BATCH_BYTES);
        let last_divider = divider.last_end(buffer.filled(), searched);
        if last_divider.is_some() && format == InputFormat::Text {
            separator_seen.store(true, Relaxed);
        }
        if let Some(cut) = if at_end { Some(buffer.filled().len()) } else { last_divider } {
            let (whole, first_line) = (buffers.split_front(&mut buffer, cut), line);
            line += line_breaks(whole.filled());
            let records = Box::new(Divided { buffer: whole, format, first_line });
            file.emit_batch(records, outcome.is_err())?;
        }
        if at_end {
            buffers.give_back(buffer);
            return Ok(line - 1);
        }
        outcome.map_err(|error| Fault::from_io(name, COMPRESSED, error).on_line(line))?;
        if buffer.filled().len() as u64 > limit + divider.bytes().len() as u64 {
            return Err(Fault::too_long(name, limit).on_line(line).into());
        }
    }
}
