//! Finds out what a file holds, and hands it to the reader for that.

use std::io::Read;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::stream::{self, Compression, Peeked, Stream, UnifiedNewlines, foreign};
use super::{
    Emit, Expected, Fault, Label, Part, Piece, Reader, Stop, Task, archive, json, list, wet,
};
use crate::Error;
use crate::base::failpoint::has_tiny_ranges;
use crate::base::words::counted;
use crate::io::memory::Claiming;
use crate::io::stored::Stored;
use crate::job::InputFormat;

/// Zip, Parquet and Arrow files are read from the end. One that comes as a stream is held whole.
const MAX_HELD_BYTES: u64 = 1 << 30;
/// Enough to tell JSON Lines from other JSON.
const JSON_HEAD_BYTES: u64 = 64 << 10;

/// A plain file of lines is read in ranges of this size, so that no one thread reads all of it.
fn range_bytes() -> u64 {
    if has_tiny_ranges() { 20_000 } else { 16 << 20 }
}

/// Content that is known by its first bytes, whatever its name.
#[derive(Clone, Copy)]
enum Container {
    Tar,
    Zip,
    Parquet,
    ArrowFile,
    ArrowStream,
}

impl Container {
    fn of(head: &[u8], expected: Expected) -> Option<Self> {
        match head {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Self::Zip),
            [b'P', b'A', b'R', b'1', 0x15, ..] => Some(Self::Parquet),
            [b'P', b'A', b'R', b'1', ..] if expected == Expected::Format(InputFormat::Parquet) => {
                Some(Self::Parquet)
            }
            // An encrypted file has this.
            [b'P', b'A', b'R', b'E', _, _, _, 0, ..] => Some(Self::Parquet),
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] => Some(Self::ArrowFile),
            [0xff, 0xff, 0xff, 0xff, _, _, _, 0, ..] => Some(Self::ArrowStream),
            // Before Arrow 0.15, a stream began with the length of its schema and no mark.
            [_, _, _, 0, 1..=255, 0, 0, 0, ..]
                if expected == Expected::Format(InputFormat::Arrow) =>
            {
                Some(Self::ArrowStream)
            }
            _ => archive::is_tar(head, expected == Expected::Archive).then_some(Self::Tar),
        }
    }
}

fn open(label: &Label, stored: &Stored, range: Range<u64>) -> Result<Stream<'static>, Fault> {
    Ok(stored.open(range).map_err(|error| Fault::from_io(&label.name, "it", error))?)
}

impl Reader<'_> {
    pub(super) fn read_stored(
        &self,
        label: &Label,
        stored: &Stored,
        emit: Emit,
    ) -> Result<(), Stop> {
        list::refuse_unread(&label.name).map_err(Fault::unreadable)?;
        if let Some(read) = self.read_by_ranges(label, stored, emit) {
            return read;
        }
        let bytes = open(label, stored, 0..u64::MAX)?;
        self.read_stream(label, Box::new(self.progress.counting(bytes, label.is_counted)), emit)
    }

    /// `None` if the file can only be read from its start.
    pub(super) fn read_by_ranges(
        &self,
        label: &Label,
        stored: &Stored,
        emit: Emit,
    ) -> Option<Result<(), Stop>> {
        // A look at the start spares a download that would be broken off, or a long wait to refuse.
        let is_large = stored.size() > Some(range_bytes().min(self.reading.max_document_bytes));
        let is_read_from_end =
            matches!(label.expected, Expected::Archive | Expected::Format(InputFormat::Parquet));
        if !stored.has_ranges() || !(is_large || is_read_from_end) {
            return None;
        }
        let head_bytes = if is_read_from_end { stream::HEAD_BYTES } else { JSON_HEAD_BYTES };
        match open(label, stored, 0..head_bytes)
            .and_then(|head| stream::peek(&label.name, head, head_bytes))
        {
            Ok(Peeked { head, .. }) => self.read_in_parts(label, stored, &head, emit),
            Err(fault) => Some(Err(fault.into())),
        }
    }

    fn read_in_parts(
        &self,
        label: &Label,
        stored: &Stored,
        head: &[u8],
        emit: Emit,
    ) -> Option<Result<(), Stop>> {
        let format = match (Container::of(head, label.expected), label.expected) {
            (Some(Container::Tar | Container::ArrowStream), _) => return None,
            (Some(container), _) => {
                return Some(self.read_from_end(container, label, stored, emit));
            }
            (None, Expected::Format(format)) if self.is_plain_utf8(label, head, format) => format,
            _ => return None,
        };
        let (size, limit) = (stored.size()?, self.reading.max_document_bytes);
        match format {
            // Reading from the start tells what these hold.
            InputFormat::Text if self.may_be_misnamed(head) => return None,
            InputFormat::Text if self.reading.separator.is_none() && size > limit => {
                return Some(Err(Fault::too_long(&label.name, limit).into()));
            }
            InputFormat::Text if self.reading.separator.is_none() => {
                let fits = stream::claim_document(size, &mut self.claim(label, stream::DOCUMENT));
                return fits.err().map(|error| Err(error.into()));
            }
            InputFormat::Json | InputFormat::Jsonl if json::has_a_record_a_line(head, format) => {}
            InputFormat::Lines => {}
            _ => return None,
        }
        let label = self.with_fields_in(head, label);
        Some((0..size).step_by(range_bytes() as usize).try_for_each(|start| {
            let part = Part::Lines(stored.clone(), format, start..size.min(start + range_bytes()));
            emit(Piece::Task(Task { label: label.clone(), part }))
        }))
    }

    /// Whether the file's bytes are its text.
    fn is_plain_utf8(&self, label: &Label, head: &[u8], format: InputFormat) -> bool {
        let head = &head[..head.len().min(stream::HEAD_BYTES as usize)];
        self.encoding_of(head).0 == encoding_rs::UTF_8
            && matches!(Compression::of(&label.name, head), Ok(None))
            && foreign::check(&label.name, head, format).is_ok()
            && !foreign::is_binary(head)
    }

    pub(super) fn read_lines(
        &self,
        label: &Label,
        stored: &Stored,
        format: InputFormat,
        range: Range<u64>,
        emit: Emit,
    ) -> Result<(), Stop> {
        self.check_has_fields(label, format)?;
        let mut cursor = stored.cursor();
        cursor.plan(range.start.saturating_sub(1)..range.end);
        let lines = stream::lines_beginning_in(cursor, range.clone())
            .map_err(|error| Fault::from_io(&label.name, "it", error))?;
        let mut text: Stream = Box::new(self.progress.counting(lines, label.is_counted));
        if range.start == 0 {
            text = self.decoded(label, stream::peek(&label.name, text, stream::HEAD_BYTES)?)?;
        }
        let line_breaks = self.read_divided(label, text, format, emit)?;
        emit(Piece::LineBreaks(line_breaks))
    }

    /// Reads bytes that come once, in order.
    pub(super) fn read_stream(&self, label: &Label, bytes: Stream, emit: Emit) -> Result<(), Stop> {
        let name = &*label.name;
        let content =
            stream::decompressed(name, bytes, self.claim(label, "the window of its compression"))?;
        let format = match (Container::of(&content.head, label.expected), label.expected) {
            (Some(Container::Tar), _) => return self.read_tar(label, content.all, emit),
            (Some(Container::ArrowStream), _) => {
                return self.read_arrow_stream(label, content.all, emit);
            }
            (Some(container), _) => {
                let label = Label { is_counted: false, ..label.clone() };
                let claiming =
                    Claiming::new(self.claim(&label, "all of it, which is read from its end,"));
                let held = held(name, claiming.over(content.all, 1))?;
                return self.read_from_end(container, &label, &held, emit);
            }
            (None, Expected::Format(InputFormat::Text) | Expected::Unknown)
                if self.reading.input_format.is_none()
                    && list::is_of_unknown_kind(name)
                    && content.head.starts_with(wet::MAGIC) =>
            {
                InputFormat::Wet
            }
            (None, Expected::Format(format)) => format,
            (None, Expected::Archive) => {
                return Err(Fault::unreadable(foreign::not_a(
                    name,
                    &content.head,
                    "tar or zip archive",
                ))
                .into());
            }
            (None, Expected::MaybeArchive) => {
                self.selection.pass_over(list::UNKNOWN_KIND, name);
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
        if label.depth == 0 && is_download && name.ends_with(".txt") {
            foreign::check_download(name, &content.head).map_err(Fault::unreadable)?;
        }
        self.check_has_fields(label, format)?;
        // A WET record's length counts its bytes as they are stored, which are always UTF-8.
        if format == InputFormat::Wet && content.head.starts_with(wet::MAGIC) {
            return self.read_wet(label, content.all, emit);
        }
        let may_be_misnamed = format == InputFormat::Text && self.may_be_misnamed(&content.head);
        let mut text = self.decoded(label, content)?;
        match format {
            InputFormat::Wet => return self.read_wet(label, text, emit),
            InputFormat::Text if may_be_misnamed => {
                let Peeked { head, all } = stream::peek(name, text, JSON_HEAD_BYTES)?;
                self.refuse_json_lines(name, &head)?;
                text = all;
            }
            InputFormat::Csv | InputFormat::Tsv => return self.read_csv(label, text, format, emit),
            InputFormat::Json | InputFormat::Jsonl => {
                let Peeked { head, all } = stream::peek(name, text, JSON_HEAD_BYTES)?;
                let label = &self.with_fields_in(&head, label);
                return match json::has_a_record_a_line(&head, format) {
                    true => self.read_divided(label, all, format, emit).map(drop),
                    false => self.read_json_values(
                        label,
                        Box::new(UnifiedNewlines::new(all)),
                        format,
                        emit,
                    ),
                };
            }
            _ => {}
        }
        self.read_divided(label, text, format, emit).map(drop)
    }

    /// Whether a file that begins so may hold records, though only its name makes it plain text.
    fn may_be_misnamed(&self, head: &[u8]) -> bool {
        let head = &head[self.encoding_of(head).1..];
        let mut visible = head
            .iter()
            .filter(|byte| !byte.is_ascii_whitespace())
            .skip_while(|&&byte| byte == b'[');
        let is_json =
            visible.next() == Some(&b'{') && visible.next().is_none_or(|&byte| byte == b'"');
        self.reading.input_format.is_none() && (is_json || head.starts_with(wet::MAGIC))
    }

    /// Keeps JSON Lines under another name, as WikiExtractor writes them, from being read as text.
    /// A `.txt` file may well begin with JSON, so it must also have the text's field.
    fn refuse_json_lines(&self, name: &str, head: &[u8]) -> Result<(), Error> {
        if head.starts_with(wet::MAGIC) {
            let message =
                "begins as a WET file does, but its name would have it read as plain text";
            return Err(Error::input(
                name,
                message,
                "say which it is with --input-format wet or --input-format text",
            ));
        }
        let start = head.trim_ascii_start();
        let first_line = start.split(|&byte| byte == b'\n').next().unwrap_or(start);
        let is_whole = first_line.len() < start.len() || head.len() < JSON_HEAD_BYTES as usize;
        let first_line = first_line
            .trim_ascii_end()
            .strip_prefix(b"[")
            .map_or(first_line, |list| list.strip_suffix(b"]").unwrap_or(list).trim_ascii());
        let is_object = first_line.starts_with(b"{")
            && (!is_whole || first_line.trim_ascii_end().ends_with(b"}"));
        let has_text =
            || self.mapping.main_fields().iter().any(|name| json::has_key(first_line, name));
        if !is_object || !(list::is_of_unknown_kind(name) || has_text()) {
            return Ok(());
        }
        let message = "begins as JSON records do, but its name would have it read as plain text";
        Err(Error::input(name, message, "say which it is with --input-format jsonl, json or text"))
    }

    fn read_from_end(
        &self,
        container: Container,
        label: &Label,
        stored: &Stored,
        emit: Emit,
    ) -> Result<(), Stop> {
        match container {
            Container::Zip => self.read_zip(label, stored, emit),
            Container::Parquet => self.read_parquet(label, stored, emit),
            _ => self.read_arrow_file(label, stored, emit),
        }
    }

    fn check_has_fields(&self, label: &Label, format: InputFormat) -> Result<(), Error> {
        self.records_seen.fetch_or(!format.is_plain_text(), Relaxed);
        let Some(flag) = self.flag_for_fields().filter(|_| format.is_plain_text()) else {
            return Ok(());
        };
        let message = format!("is plain text, which has no fields for {flag}");
        let hint = format!(
            "if it holds records, name their format with --input-format; else leave it out with --exclude, or drop {flag}"
        );
        Err(Error::input(&label.name, message, hint))
    }

    /// A flag that a bare text cannot serve.
    pub(super) fn flag_for_fields(&self) -> Option<&'static str> {
        let flags = [
            ("--where", !self.conditions.is_empty()),
            ("--text-template", self.reading.text_template.is_some()),
            ("--prompt-field", self.reading.prompt_field.is_some()),
            ("--prompt-template", self.reading.prompt_template.is_some()),
            ("--chat", self.reading.is_chat()),
        ];
        flags.into_iter().find_map(|(flag, is_set)| is_set.then_some(flag))
    }

    /// Tells the progress bar of bytes of an input, but not of those that came out of one.
    pub(super) fn advance(&self, label: &Label, bytes: u64) {
        if label.is_counted {
            self.progress.advance(bytes);
        }
    }
}

fn held(name: &str, stream: impl Read) -> Result<Stored, Fault> {
    let mut bytes = Vec::new();
    let read = stream.take(MAX_HELD_BYTES + 1).read_to_end(&mut bytes);
    if read.map_err(|error| Fault::from_io(name, stream::COMPRESSED, error))? as u64
        > MAX_HELD_BYTES
    {
        let limit = counted(MAX_HELD_BYTES, "byte");
        let message = format!(
            "is read from its end, so it must be held in memory, but is over the limit of {limit}"
        );
        return Err(
            Error::input(name, message, "save it as a file of its own, and give that").into()
        );
    }
    Ok(Stored::Memory(bytes.into()))
}
