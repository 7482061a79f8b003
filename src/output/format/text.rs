//! Untokenized UTF-8, a document a line. A line break within a document becomes a space.

use std::io;
use std::ops::Range;
use std::path::Path;

use super::{Place, TextFormat};
use crate::io::stored;
use crate::job::Settings;

pub(super) struct Text;

impl TextFormat for Text {
    fn path(&self, settings: &Settings, place: Place) -> String {
        format!("{}.txt", settings.prefixed(place.word("val")))
    }

    fn append(&self, text: &str, out: &mut Vec<u8>) -> bool {
        let has_line_breaks = memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some();
        match has_line_breaks {
            true => out.extend(text.replace("\r\n", " ").replace(['\n', '\r'], " ").as_bytes()),
            false => out.extend(text.as_bytes()),
        }
        out.push(b'\n');
        has_line_breaks
    }

    fn read(&self, path: &Path, _: u64, bytes: Range<u64>) -> io::Result<Option<String>> {
        let line = stored::read_range(path, bytes)?;
        Ok(line.strip_suffix(b"\n").and_then(|text| String::from_utf8(text.into()).ok()))
    }
}
