//! JSON Lines, and JSON in the other shapes that programs save records in.

mod record;
mod scanner;
mod tables;
#[cfg(test)]
mod tests;
mod tree;
mod values;

pub(super) use tree::tree;
pub(super) use values::has_a_record_a_line;

use super::batch::Visitor;
use super::fault::Problem;
use super::{Outcome, Reader, Text};
use crate::Result;
use crate::segment::Reason;
use scanner::Scanner;

impl Reader<'_> {
    pub(super) fn visit_json_line(
        &self,
        json: &str,
        line: u64,
        scratch: &mut String,
        visitor: &mut Visitor,
    ) -> Result<()> {
        // Files that were joined with `cat` have byte-order marks in the middle.
        let json = json.trim_start_matches('\u{feff}');
        if json.trim_start().is_empty() {
            return Ok(());
        }
        visitor.record(line, self.outcome_of_object(json, scratch))
    }

    pub(super) fn visit_json_value(
        &self,
        json: &str,
        line: u64,
        may_be_table: bool,
        scratch: &mut String,
        visitor: &mut Visitor,
    ) -> Result<()> {
        let field = &self.reading.text_field;
        if may_be_table
            && !self.reading.has_messages()
            && record::text_of(json, field, scratch).is_err()
            && let Some(rows) = tables::rows(json, field)
        {
            let mut visit = |(lines_before, row): (u64, std::borrow::Cow<str>)| {
                visitor.record(line + lines_before, self.outcome_of_value(&row, scratch))
            };
            return rows.into_iter().try_for_each(&mut visit);
        }
        visitor.record(line, self.outcome_of_value(json, scratch))
    }

    /// In a list, a bare string is a text too.
    fn outcome_of_value<'t>(
        &self,
        json: &str,
        scratch: &'t mut String,
    ) -> Result<Outcome<'t>, Problem> {
        let is_bare = json.starts_with('"') || json == "null";
        if !is_bare || self.reading.has_other_fields() {
            return self.outcome_of_object(json, scratch);
        }
        if !self.conditions.is_empty() {
            return Ok(Outcome::Dropped(Reason::WhereNull));
        }
        scratch.clear();
        let has_lone_surrogates = json != "null"
            && Scanner::new(json)
                .string(scratch)
                .map_err(|syntax| record::invalid(json, syntax))?;
        Ok(Outcome::Text(Text { text: scratch, has_lone_surrogates, ..Text::default() }))
    }

    pub(super) fn outcome_of_object<'t>(
        &self,
        json: &str,
        scratch: &'t mut String,
    ) -> Result<Outcome<'t>, Problem> {
        for condition in &self.conditions {
            if let Some(reason) = record::verdict(json, condition, scratch)? {
                return Ok(Outcome::Dropped(reason));
            }
        }
        let no_loss_ranges =
            if self.reading.loss_mask { record::ranges_of(json, scratch)? } else { Vec::new() };
        let reading = self.reading;
        if !reading.has_other_fields() {
            let text = record::text_of(json, &reading.text_field, scratch)?;
            return Ok(Outcome::Text(Text { no_loss_ranges, ..text }));
        }
        let others = record::others_of(json, reading)?;
        let text = match reading.has_messages() {
            true => record::messages_of(json, reading, scratch)?,
            false => record::text_of(json, &reading.text_field, scratch)?,
        };
        reading.complete(Text { no_loss_ranges, ..text }, others).map(Outcome::Text)
    }
}
