//! JSON Lines, and JSON in the other shapes that programs save records in.

mod record;
mod scanner;
mod tables;
#[cfg(test)]
mod tests;
mod tree;
mod values;

pub(super) use tree::{scalar, tree};
pub(super) use values::{Placement, has_a_record_a_line};

use super::batch::Visitor;
use super::record::{Scratch, Values};
use super::{Label, Outcome, Reader, Text};
use crate::Result;
use crate::work::segment::Reason;
use record::JsonRecord;
use scanner::Scanner;

/// Whether any object in `json`, which may be cut short, has the last part of `name` as a key.
pub(super) fn has_key(json: &[u8], name: &str) -> bool {
    let key = name.rsplit('.').next().unwrap_or(name).trim().to_lowercase();
    let json = String::from_utf8_lossy(json).to_lowercase();
    let is_key =
        |(at, found): (usize, &str)| json[at + found.len()..].trim_start().starts_with(':');
    json.match_indices(&format!("\"{key}\"")).any(is_key)
}

impl Reader<'_> {
    /// `label`, for a file of JSON that begins with `head`. Some writers leave out a field that is
    /// null, so a record may lack one that others have; but a misspelled name must be an error.
    pub(super) fn with_fields_in(&self, head: &[u8], label: &Label) -> Label {
        let names = self.mapping.named_fields().filter(|_| self.mapping.lone_field().is_none());
        let fields_in_head = names.filter(|name| has_key(head, name)).map(String::from).collect();
        Label { fields_in_head, ..label.clone() }
    }

    pub(super) fn visit_json_line(
        &self,
        json: &str,
        line: u64,
        scratch: &mut Scratch,
        visitor: &mut Visitor,
    ) -> Result<()> {
        // Files that were joined with `cat` have byte-order marks in the middle.
        let json = json.trim_start_matches('\u{feff}');
        if json.trim_start().is_empty() {
            return Ok(());
        }
        self.visit_record(&JsonRecord::new(json, visitor.fields_in_head), line, scratch, visitor)
    }

    pub(super) fn visit_json_value(
        &self,
        json: &str,
        line: u64,
        placement: Placement,
        scratch: &mut Scratch,
        visitor: &mut Visitor,
    ) -> Result<()> {
        if placement == Placement::InArray || !tables::may_be_one(json, &self.mapping) {
            return self.visit_json_element(json, line, scratch, visitor);
        }
        let mut claim = self.budget.claim(visitor.origin, "a table of JSON");
        claim.set(json.len() as u64 + Values::ELEMENT_BYTES * tree::most_elements(json))?;
        let rows = tables::rows(json, &self.mapping, placement).unwrap_or(vec![(0, json.into())]);
        rows.into_iter().try_for_each(|(lines_before, row)| {
            self.visit_json_element(&row, line + lines_before, scratch, visitor)
        })
    }

    /// In a list, a bare string is a text too.
    fn visit_json_element(
        &self,
        json: &str,
        line: u64,
        scratch: &mut Scratch,
        visitor: &mut Visitor,
    ) -> Result<()> {
        let is_bare = json.starts_with('"') || json == "null";
        if !is_bare || self.mapping.lone_field().is_none() {
            return self.visit_json_line(json, line, scratch, visitor);
        }
        if !self.conditions.is_empty() {
            return visitor.record(line, Ok(Outcome::Dropped(Reason::WhereNull)));
        }
        let text = &mut scratch.buffers.unescaped;
        text.clear();
        let read = if json == "null" { Ok(false) } else { Scanner::new(json).string(text) };
        let outcome =
            read.map_err(|syntax| record::invalid(json, syntax)).map(|has_lone_surrogates| {
                Outcome::Text(Text { text, has_lone_surrogates, ..Text::default() })
            });
        visitor.record(line, outcome)
    }
}
