//! JSON Lines, and JSON in the other shapes that programs save records in.

mod record;
mod scanner;
mod tables;
#[cfg(test)]
mod tests;
mod tree;
mod values;

pub(super) use tree::{scalar, tree};
pub(super) use values::has_a_record_a_line;

use super::batch::Visitor;
use super::sniff::JSON_HEAD_BYTES;
use super::stream::{self, Peeked, divided};
use super::{FileReader, Label, Reader, Stop};
use crate::Result;
use crate::job::InputFormat;
use record::JsonRecord;

pub(super) fn read(
    file: &mut FileReader,
    content: Peeked,
    format: InputFormat,
) -> Result<(), Stop> {
    let Peeked { head, all } = stream::peek(file.name(), file.decoded(content)?, JSON_HEAD_BYTES)?;
    let label = file.reader.with_fields_in(&head, file.label);
    match has_a_record_a_line(&head, format) {
        true => divided::read(&mut file.with_label(&label), all, format).map(drop),
        false => values::read(&mut file.with_label(&label), all, format),
    }
}

/// Whether any object in `json`, which may be cut short, has the last part of `name` as a key.
pub(super) fn has_key(json: &[u8], name: &str) -> bool {
    let key = name.rsplit('.').next().unwrap_or(name).trim().to_lowercase();
    let json = String::from_utf8_lossy(json).to_lowercase();
    let is_key =
        |(at, found): (usize, &str)| json[at + found.len()..].trim_start().starts_with(':');
    json.match_indices(&format!("\"{key}\"")).any(is_key)
}

impl Reader<'_> {
    /// Adds the named fields in a file's `head` to its label. Some writers omit a field that is
    /// null, so a record may lack one that others have; but a misspelled name must be an error.
    pub(super) fn with_fields_in(&self, head: &[u8], label: &Label) -> Label {
        let names = self.mapping.named_fields().filter(|_| self.mapping.lone_field().is_none());
        let fields_in_head = names.filter(|name| has_key(head, name)).map(String::from).collect();
        Label { fields_in_head, ..label.clone() }
    }
}

pub(super) fn visit_line(json: &str, line: u64, visitor: &mut Visitor) -> Result<()> {
    // Files that were joined with `cat` have byte-order marks in the middle.
    let json = json.trim_start_matches('\u{feff}');
    if json.trim_start().is_empty() {
        return Ok(());
    }
    visitor.visit_record(&JsonRecord::new(json, visitor.fields_in_head), line)
}
