//! From stored bytes to batches: decompress, check the kind of content, decode to UTF-8, unify line
//! breaks, and cut between records.

mod buffer;
mod compression;
mod foreign;
mod newlines;
mod range;
#[cfg(test)]
mod tests;
mod transcode;

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::ops::ControlFlow;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};

pub(super) use buffer::{Buffer, Buffers};
pub(super) use compression::Compression;

use super::batch::{Divider, line_breaks};
use super::{Batch, Fault, Input, Reader, Task};
use crate::Error;
use crate::config::InputFormat;
use crate::error::IoContext;
use crate::progress::Progress;
use newlines::UnifiedNewlines;
use transcode::Transcoded;

/// Small enough to stay in the second-level cache from being read until it is encoded.
const BATCH_BYTES: usize = 256 << 10;
/// Enough to know any kind of file that we tell apart.
const HEAD_BYTES: u64 = 512;

pub(super) type Stream<'a> = Box<dyn Read + 'a>;

impl Reader<'_> {
    /// Whether the input's bytes are its text, so that reading can begin anywhere. A file that does
    /// not open is not, and its one task reports why.
    pub(super) fn is_plain_utf8(&self, input: &Input) -> bool {
        let file = input.path.as_ref().and_then(|path| File::open(path).ok());
        file.and_then(|file| peek(&input.name, Box::new(file)).ok()).is_some_and(|(head, _)| {
            Encoding::for_bom(&head).map_or(self.encoding, |(marked, _)| marked) == UTF_8
                && matches!(Compression::of(&input.name, &head), Ok(None))
                && foreign::check(&input.name, &head, input.format).is_ok()
                && !foreign::is_binary(&head)
        })
    }

    /// The task's text as UTF-8, which may still be invalid.
    pub(super) fn open(&self, task: &Task) -> Result<Stream<'_>, Fault> {
        let Input { name, path, size, format, .. } = task.input;
        let counted = |inner| Box::new(Counted { inner, progress: self.progress });
        let Some(path) = path else {
            return self.text_of(name, counted(Box::new(io::stdin())), *format);
        };
        let is_too_long = size.is_some_and(|size| size > self.reading.max_document_bytes);
        if is_too_long && self.divider(*format) == Divider::None && self.is_plain_utf8(task.input) {
            return Err(self.too_long(name).into());
        }
        let file = File::open(path).context("read it", path)?;
        let Some(range) = &task.range else {
            return self.text_of(name, counted(Box::new(file)), *format);
        };
        let lines =
            counted(range::lines_beginning_in(file, range.clone()).context("read it", path)?);
        if task.begins_input() {
            return self.text_of(name, lines, *format);
        }
        Ok(self.with_unified_newlines(lines, *format))
    }

    fn text_of<'s>(
        &self,
        name: &str,
        stored: Stream<'s>,
        format: InputFormat,
    ) -> Result<Stream<'s>, Fault> {
        let (mut head, mut stream) = peek(name, stored)?;
        if let Some(compression) = Compression::of(name, &head).map_err(Fault::unreadable)? {
            let decoded = compression.decoder(stream).context("decompress it", name)?;
            (head, stream) = peek(name, decoded)?;
        }
        foreign::check(name, &head, format).map_err(Fault::unreadable)?;

        let (encoding, mark_bytes) = Encoding::for_bom(&head).unwrap_or((self.encoding, 0));
        stream.read_exact(&mut head[..mark_bytes]).expect("the head is in memory");
        if encoding != UTF_8 {
            (head, stream) = peek(name, Box::new(Transcoded::new(stream, encoding)))?;
        }
        if foreign::is_binary(&head) {
            let hint =
                "if it is UTF-16 with no byte-order mark, pass --encoding utf-16le or utf-16be";
            return Err(Fault::unreadable(Error::input(
                name,
                "is full of NUL bytes, and is not text",
                hint,
            )));
        }
        Ok(self.with_unified_newlines(stream, format))
    }

    fn with_unified_newlines<'s>(&self, text: Stream<'s>, format: InputFormat) -> Stream<'s> {
        if self.reading.keep_cr && format != InputFormat::Jsonl {
            return text;
        }
        Box::new(UnifiedNewlines::new(text))
    }

    /// Cuts `text` between records. Returns the line breaks read.
    pub(super) fn read_batches(
        &self,
        mut text: Stream,
        origin: &Arc<str>,
        format: InputFormat,
        emit: &mut dyn FnMut(Batch) -> ControlFlow<()>,
    ) -> Result<u64, Fault> {
        let divider = self.divider(format);
        let longest = self.reading.max_document_bytes + divider.bytes().len() as u64;
        let mut buffer = self.buffers.take();
        let mut line = 1;
        loop {
            let searched = buffer.filled().len();
            let outcome = buffer.read_from(&mut text, BATCH_BYTES);
            let at_end = matches!(outcome, Ok(read) if read < BATCH_BYTES);
            let whole_records = match at_end {
                true => Some(buffer.filled().len()),
                false => divider.last_end(buffer.filled(), searched),
            };
            if let Some(cut) = whole_records {
                let mut rest = if at_end { Buffer::default() } else { self.buffers.take() };
                buffer.move_tail(cut, &mut rest);
                let first_line = line;
                line += line_breaks(buffer.filled());
                let buffer = std::mem::replace(&mut buffer, rest);
                let batch = Batch { origin: origin.clone(), format, buffer, first_line };
                if emit(batch).is_break() || at_end {
                    return Ok(line - 1);
                }
            }
            outcome.map_err(|error| read_fault(origin, error).on_line(line))?;
            if buffer.filled().len() as u64 > longest {
                return Err(Fault::from(self.too_long(origin)).on_line(line));
            }
        }
    }
}

/// The first bytes of `stream`, and the whole stream again. Damage that comes after some bytes is
/// met again by whoever reads on.
fn peek<'s>(name: &str, mut stream: Stream<'s>) -> Result<(Vec<u8>, Stream<'s>), Fault> {
    let mut head = Vec::with_capacity(HEAD_BYTES as usize);
    match stream.by_ref().take(HEAD_BYTES).read_to_end(&mut head) {
        Err(error) if head.is_empty() => return Err(read_fault(name, error)),
        Err(error) => stream = Box::new(Failing(Some(error))),
        // A terminal would wait for a second end of input.
        Ok(bytes) if (bytes as u64) < HEAD_BYTES => stream = Box::new(io::empty()),
        Ok(_) => {}
    }
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

/// Errors of the system may pass, so they are never skipped. All others come from a decompressor.
fn read_fault(name: &str, error: io::Error) -> Fault {
    if error.raw_os_error().is_some() {
        return Error::Io { path: name.into(), action: "read it", source: error }.into();
    }
    let message = match error.kind() {
        io::ErrorKind::UnexpectedEof => "the compressed data is cut short".into(),
        _ => format!("the compressed data is damaged: {error}"),
    };
    let hint = "download or copy the file again; --on-error skip keeps what came before this point";
    Fault::unreadable(Error::input(name, message, hint))
}

struct Failing(Option<io::Error>);

impl Read for Failing {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(self.0.take().unwrap_or(io::ErrorKind::InvalidData.into()))
    }
}

struct Counted<'a> {
    inner: Stream<'a>,
    progress: &'a Progress,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&bytes| self.progress.advance(bytes))
    }
}
