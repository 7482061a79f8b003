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

    fn read(&self, path: &Path, _: u64, places: &[Range<u64>]) -> io::Result<Option<Vec<String>>> {
        read_lines(path, places, |line| String::from_utf8(line.strip_suffix(b"\n")?.into()).ok())
    }
}

/// Reads lines that follow each other, and has `parse` make a text of each.
pub(super) fn read_lines(
    path: &Path,
    places: &[Range<u64>],
    parse: impl Fn(&[u8]) -> Option<String>,
) -> io::Result<Option<Vec<String>>> {
    let (Some(first), Some(last)) = (places.first(), places.last()) else {
        return Ok(Some(Vec::new()));
    };
    let bytes = stored::read_range(path, first.start..last.end)?;
    let within = |at: u64| (at - first.start) as usize;
    let text = |place: &Range<u64>| parse(bytes.get(within(place.start)..within(place.end))?);
    Ok(places.iter().map(text).collect())
}
