//! Opens a file, and hands it to the reader of its format.

use std::io::Read;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::sniff::{Container, JSON_HEAD_BYTES};
use super::stream::ahead::{Allowance, DecodedAhead};
use super::stream::{self, Compression, Peeked, Stream, divided, foreign};
use super::{
    Emit, Expected, Fault, Label, Part, Piece, Reader, Stop, Task, archive, csv, json, list, table,
    wet,
};
use crate::Error;
use crate::base::failpoint::has_tiny_ranges;
use crate::base::progress::Counting;
use crate::base::words::counted;
use crate::io::memory::{Claim, Claiming};
use crate::io::stored::Stored;
use crate::job::InputFormat;

/// Zip, Parquet and Arrow files are read from the end. One that comes as a stream is held whole.
const MAX_HELD_BYTES: u64 = 1 << 30;
/// What is too large when a decoder needs too much memory.
const WINDOW: &str = "the window of its compression";

/// A plain file of lines is read in ranges of this size, so that no one thread reads all of it.
fn range_bytes() -> u64 {
    if has_tiny_ranges() { 20_000 } else { 16 << 20 }
}

/// What every format needs to read one file, or one part of it, and to hand out its pieces.
pub(super) struct FileReader<'a> {
    pub reader: &'a Reader<'a>,
    pub label: &'a Label,
    pub emit: Emit<'a>,
}

impl<'a> FileReader<'a> {
    pub fn name(&self) -> &'a str {
        &self.label.name
    }

    /// A reader that hands its pieces to the same place, under another label.
    pub fn with_label<'b>(&'b mut self, label: &'b Label) -> FileReader<'b> {
        FileReader { reader: self.reader, label, emit: self.emit }
    }

    pub fn claim(&self, what: &'static str) -> Claim {
        self.reader.budget.claim(&self.label.name, what)
    }

    /// Tells the progress bar of bytes of an input, but not of those that came out of one.
    pub fn advance(&self, bytes: u64) {
        if self.label.is_counted {
            self.reader.progress.advance(bytes);
        }
    }

    /// Wraps `bytes`, so that reading them [advances](Self::advance) the progress bar.
    pub fn counting<R>(&self, bytes: R) -> Counting<'a, R> {
        self.reader.progress.counting(bytes, self.label.is_counted)
    }

    pub fn emit_task(&mut self, part: Part) -> Result<(), Stop> {
        (self.emit)(Piece::Task(Task { label: self.label.clone(), part }))
    }

    fn open(&self, stored: &Stored, range: Range<u64>) -> Result<Stream<'static>, Fault> {
        Ok(stored.open(range).map_err(|error| Fault::from_io(self.name(), "it", error))?)
    }

    pub fn read_stored(&mut self, stored: &Stored) -> Result<(), Stop> {
        list::refuse_unread(self.name()).map_err(Fault::unreadable)?;
        if let Some(read) = self.read_by_ranges(stored) {
            return read;
        }
        if let Some(content) = self.decoded_ahead(stored)? {
            return self.read_content(content);
        }
        let bytes = self.open(stored, 0..u64::MAX)?;
        self.read_stream(Box::new(self.counting(bytes)))
    }

    /// Returns `None` unless the file is compressed, and so large a part of all inputs that other
    /// threads would wait for it.
    fn decoded_ahead(&self, stored: &Stored) -> Result<Option<Peeked<'a>>, Fault> {
        let Reader { budget, all_input_bytes, progress, .. } = self.reader;
        let (Some(size), Some(&all @ 1..)) = (stored.size(), all_input_bytes.get()) else {
            return Ok(None);
        };
        let threads = (budget.threads() as f64 * (size as f64 / all as f64).min(1.0)) as usize;
        let allowance = Allowance { threads, memory_bytes: budget.read_ahead_bytes(threads) };
        if self.label.depth > 0 || !stored.has_ranges() || !allowance.is_enough_for(size) {
            return Ok(None);
        }
        let head = self.open(stored, 0..stream::HEAD_BYTES)?;
        let head = stream::peek(self.name(), head, stream::HEAD_BYTES)?.head;
        let Ok(Some(compression)) = Compression::of(self.name(), &head) else { return Ok(None) };
        let text = DecodedAhead::new(stored, compression, allowance, self.claim(WINDOW), progress);
        stream::peek(self.name(), Box::new(text), stream::HEAD_BYTES).map(Some)
    }

    /// Returns `None` if the file can only be read from its start.
    pub fn read_by_ranges(&mut self, stored: &Stored) -> Option<Result<(), Stop>> {
        // A look at the start spares a download that would be broken off, or a long wait to refuse.
        let is_large =
            stored.size() > Some(range_bytes().min(self.reader.reading.max_document_bytes));
        let is_read_from_end = matches!(
            self.label.expected,
            Expected::Archive | Expected::Format(InputFormat::Parquet)
        );
        if !stored.has_ranges() || !(is_large || is_read_from_end) {
            return None;
        }
        let head_bytes = if is_read_from_end { stream::HEAD_BYTES } else { JSON_HEAD_BYTES };
        let head = self.open(stored, 0..head_bytes);
        match head.and_then(|head| stream::peek(self.name(), head, head_bytes)) {
            Ok(Peeked { head, .. }) => self.read_in_parts(stored, &head),
            Err(fault) => Some(Err(fault.into())),
        }
    }

    fn read_in_parts(&mut self, stored: &Stored, head: &[u8]) -> Option<Result<(), Stop>> {
        let (reader, label) = (self.reader, self.label);
        let format = match (Container::of(head, label.expected), label.expected) {
            (Some(Container::Tar | Container::ArrowStream), _) => return None,
            (Some(container), _) => return Some(self.read_from_end(container, stored)),
            (None, Expected::Format(format)) if reader.is_plain_utf8(label, head, format) => format,
            _ => return None,
        };
        let (size, limit) = (stored.size()?, reader.reading.max_document_bytes);
        match format {
            // Reading from the start tells what a misnamed file holds.
            InputFormat::Text if reader.may_be_misnamed(head) => return None,
            InputFormat::Text if reader.reading.separator.is_none() && size > limit => {
                return Some(Err(Fault::too_long(&label.name, limit).into()));
            }
            InputFormat::Text if reader.reading.separator.is_none() => {
                let fits = stream::claim_document(size, &mut self.claim(stream::DOCUMENT));
                return fits.err().map(|error| Err(error.into()));
            }
            InputFormat::Json | InputFormat::Jsonl if json::has_a_record_a_line(head, format) => {}
            InputFormat::Lines => {}
            _ => return None,
        }
        let label = reader.with_fields_in(head, label);
        Some((0..size).step_by(range_bytes() as usize).try_for_each(|start| {
            let part = Part::Lines(stored.clone(), format, start..size.min(start + range_bytes()));
            self.with_label(&label).emit_task(part)
        }))
    }

    pub fn read_lines(
        &mut self,
        stored: &Stored,
        format: InputFormat,
        range: Range<u64>,
    ) -> Result<(), Stop> {
        self.check_has_fields(format)?;
        let mut cursor = stored.cursor();
        cursor.plan(range.start.saturating_sub(1)..range.end);
        let lines = stream::lines_beginning_in(cursor, range.clone())
            .map_err(|error| Fault::from_io(self.name(), "it", error))?;
        let mut text: Stream = Box::new(self.counting(lines));
        if range.start == 0 {
            text = self.decoded(stream::peek(self.name(), text, stream::HEAD_BYTES)?)?;
        }
        let line_breaks = divided::read(self, text, format)?;
        (self.emit)(Piece::LineBreaks(line_breaks))
    }

    /// Reads bytes that come once, in order.
    pub fn read_stream(&mut self, bytes: Stream) -> Result<(), Stop> {
        self.read_content(stream::decompressed(self.name(), bytes, self.claim(WINDOW))?)
    }

    /// Reads what is in a file, once any compression is undone.
    fn read_content(&mut self, content: Peeked) -> Result<(), Stop> {
        let (name, expected) = (self.name(), self.label.expected);
        let format = match (Container::of(&content.head, expected), expected) {
            (Some(Container::Tar), _) => return archive::tar::read(self, content.all),
            (Some(Container::ArrowStream), _) => return table::ipc::read_stream(self, content.all),
            (Some(container), _) => {
                let label = Label { is_counted: false, ..self.label.clone() };
                let claiming = Claiming::new(self.claim("all of it, which is read from its end,"));
                let held = held(name, claiming.over(content.all, 1))?;
                return self.with_label(&label).read_from_end(container, &held);
            }
            (None, Expected::Format(InputFormat::Text) | Expected::Unknown)
                if self.reader.reading.input_format.is_none()
                    && list::is_of_unknown_kind(name)
                    && content.head.starts_with(wet::MAGIC) =>
            {
                InputFormat::Wet
            }
            (None, Expected::Format(format)) => format,
            (None, Expected::Archive) => {
                let error = foreign::not_a(name, &content.head, "tar or zip archive");
                return Err(Fault::unreadable(error).into());
            }
            (None, Expected::MaybeArchive) => {
                self.reader.selection.pass_over(list::UNKNOWN_KIND, name);
                return Ok(());
            }
            (None, Expected::Unknown) => {
                foreign::check(name, &content.head, InputFormat::Text)?;
                return Err(list::unknown_kind(name).into());
            }
        };
        foreign::check(name, &content.head, format).map_err(Fault::unreadable)?;
        let is_download =
            crate::base::url::scheme(name).is_some_and(|scheme| scheme.starts_with("http"));
        if self.label.depth == 0 && is_download && name.ends_with(".txt") {
            foreign::check_download(name, &content.head).map_err(Fault::unreadable)?;
        }
        self.check_has_fields(format)?;
        self.read_text(content, format)
    }

    /// Hands decompressed text to the reader of its format. A new format of text adds an arm here.
    fn read_text(&mut self, content: Peeked, format: InputFormat) -> Result<(), Stop> {
        match format {
            InputFormat::Json | InputFormat::Jsonl => json::read(self, content, format),
            InputFormat::Csv | InputFormat::Tsv => csv::read(self, content, format),
            InputFormat::Wet => wet::read(self, content),
            InputFormat::Text if self.reader.may_be_misnamed(&content.head) => {
                let text = stream::peek(self.name(), self.decoded(content)?, JSON_HEAD_BYTES)?;
                self.reader.refuse_json_lines(self.name(), &text.head)?;
                divided::read(self, text.all, format).map(drop)
            }
            _ => divided::read(self, self.decoded(content)?, format).map(drop),
        }
    }

    fn read_from_end(&mut self, container: Container, stored: &Stored) -> Result<(), Stop> {
        match container {
            Container::Zip => archive::zip::read(self, stored),
            Container::Parquet => table::parquet::read(self, stored),
            _ => table::ipc::read_file(self, stored),
        }
    }

    fn check_has_fields(&self, format: InputFormat) -> Result<(), Error> {
        self.reader.records_seen.fetch_or(!format.is_plain_text(), Relaxed);
        let Some(flag) = self.reader.flag_for_fields().filter(|_| format.is_plain_text()) else {
            return Ok(());
        };
        let message = format!("is plain text, which has no fields for {flag}");
        let hint = format!(
            "if it holds records, name their format with --input-format; else leave it out with --exclude, or drop {flag}"
        );
        Err(Error::input(self.name(), message, hint))
    }
}

fn held(name: &str, stream: impl Read) -> Result<Stored, Fault> {
    let mut bytes = Vec::new();
    let read = stream.take(MAX_HELD_BYTES + 1).read_to_end(&mut bytes);
    read.map_err(|error| Fault::from_io(name, stream::COMPRESSED, error))?;
    if bytes.len() as u64 > MAX_HELD_BYTES {
        let limit = counted(MAX_HELD_BYTES, "byte");
        let message = format!(
            "is read from its end, so it must be held in memory, but is over the limit of {limit}"
        );
        let hint = "save it as a file of its own, and give that";
        return Err(Error::input(name, message, hint).into());
    }
    Ok(Stored::Memory(bytes.into()))
}
