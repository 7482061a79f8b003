//! Tells from a file's first bytes what it holds, whatever its name says.

use super::stream::{self, Compression, foreign};
use super::{Expected, Label, Reader, archive, json, list, wet};
use crate::Error;
use crate::job::InputFormat;

/// So many bytes are enough to tell JSON Lines from other JSON.
pub(super) const JSON_HEAD_BYTES: u64 = 64 << 10;

/// Content that is known by its first bytes, whatever its name.
#[derive(Clone, Copy)]
pub(super) enum Container {
    Tar,
    Zip,
    Parquet,
    ArrowFile,
    ArrowStream,
}

impl Container {
    pub fn of(head: &[u8], expected: Expected) -> Option<Self> {
        match head {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Self::Zip),
            [b'P', b'A', b'R', b'1', 0x15, ..] => Some(Self::Parquet),
            [b'P', b'A', b'R', b'1', ..] if expected == Expected::Format(InputFormat::Parquet) => {
                Some(Self::Parquet)
            }
            // An encrypted Parquet file begins with `PARE`.
            [b'P', b'A', b'R', b'E', _, _, _, 0, ..] => Some(Self::Parquet),
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] => Some(Self::ArrowFile),
            [0xff, 0xff, 0xff, 0xff, _, _, _, 0, ..] => Some(Self::ArrowStream),
            // Before Arrow 0.15, a stream began with the length of its schema and no mark.
            [_, _, _, 0, 1..=255, 0, 0, 0, ..]
                if expected == Expected::Format(InputFormat::Arrow) =>
            {
                Some(Self::ArrowStream)
            }
            _ => archive::tar::is_tar(head, expected == Expected::Archive).then_some(Self::Tar),
        }
    }
}

impl Reader<'_> {
    /// Whether the file's bytes are its text.
    pub(super) fn is_plain_utf8(&self, label: &Label, head: &[u8], format: InputFormat) -> bool {
        let head = &head[..head.len().min(stream::HEAD_BYTES as usize)];
        self.encoding_of(head).0 == encoding_rs::UTF_8
            && matches!(Compression::of(&label.name, head), Ok(None))
            && foreign::check(&label.name, head, format).is_ok()
            && !foreign::is_binary(head)
    }

    /// Whether a file that begins so may hold records, though only its name makes it plain text.
    pub(super) fn may_be_misnamed(&self, head: &[u8]) -> bool {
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
    pub(super) fn refuse_json_lines(&self, name: &str, head: &[u8]) -> Result<(), Error> {
        if head.starts_with(wet::MAGIC) {
            let message =
                "begins as a WET file does, but its name would have it read as plain text";
            let hint = "say which it is with --input-format wet or --input-format text";
            return Err(Error::input(name, message, hint));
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
}
