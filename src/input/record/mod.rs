//! From a record's fields to its documents, in the same way for every format.
//!
//! A format implements [`Record`], which finds one field. The usual job asks for one string, and
//! that passes through with no allocation. Lists and nested records become template values.

mod benchmark;
mod dialogue;
mod items;
mod mapping;
mod message;
mod row;
mod template;
#[cfg(test)]
mod tests;
mod tools;

use minijinja::Value;

pub(crate) use dialogue::Dialogue;
pub(super) use mapping::Mapping;
pub(crate) use message::{Message, Role, ToolCall};

use super::batch::{Sink, Visitor};
use super::condition::Condition;
use super::fault::Problem;
use super::fields::{Field, FieldList, RANGE_FIELDS, locate, no_loss_ranges};
use super::{Outcome, Reader, Text, jinja};
use crate::Result;
use crate::base::words::shell_word;
use crate::filter::Reason;
use crate::io::memory::Claim;
use row::Row;

pub(super) trait Record {
    /// Finds the field of that name, or the list or map that the dots in the name lead into.
    fn get<'t>(&'t self, lookup: Lookup<'_, 't>) -> Result<FieldValue<'t>, Problem>;

    /// All the record's fields, for a message to list.
    fn fields(&self) -> FieldList;

    /// Whether other records of its file have the field `name`, so that a missing one is empty.
    fn may_lack(&self, _name: &str) -> bool {
        false
    }

    /// Whether its numbers may have a comma as their decimal mark.
    fn has_decimal_comma(&self) -> bool {
        false
    }
}

/// A request for one field of a record.
pub(super) struct Lookup<'a, 't> {
    pub name: &'a str,
    /// Holds the field's text, if that cannot be borrowed from the record.
    pub buffer: &'t mut String,
    pub tracker: &'a mut ValueTracker,
}

#[derive(Clone)]
pub(super) enum FieldValue<'t> {
    Absent,
    Null,
    Text(&'t str),
    /// A number, a truth value or a time, as a CSV file would hold it.
    Scalar(&'t str),
    /// `value` is what the first `name_bytes` of the name stand for.
    Nested {
        value: Value,
        name_bytes: usize,
    },
}

/// Accounts for the values that are made from one record.
pub(super) struct ValueTracker {
    claim: Claim,
    claimed_bytes: u64,
    pub has_lone_surrogates: bool,
}

impl ValueTracker {
    /// The memory for each element of a list or map, besides its text.
    pub const ELEMENT_BYTES: u64 = 100;

    pub fn new(claim: Claim) -> Self {
        Self { claim, claimed_bytes: 0, has_lone_surrogates: false }
    }

    /// Claims memory until the next record.
    pub fn claim(&mut self, bytes: u64) -> Result<(), Problem> {
        self.claimed_bytes = self.claimed_bytes.saturating_add(bytes);
        Ok(self.claim.grow_to(self.claimed_bytes)?)
    }
}

/// Where a document's text is, unless it can be borrowed from its record.
#[derive(Default)]
pub(super) struct TextBuffers {
    pub unescaped: String,
    joined: String,
}

/// The columns that are read from a table.
pub(super) struct ColumnNames<'a> {
    /// The columns that make the document.
    pub needed: Vec<&'a str>,
    pub others: Vec<&'a str>,
}

impl Visitor<'_> {
    /// Passes on each document of `record`. There are several if a text's name leads through a list
    /// of records.
    pub fn visit_record(&mut self, record: &dyn Record, line: u64) -> Result<()> {
        let Self { reader, buffers, tracker, sink, .. } = self;
        (tracker.claimed_bytes, tracker.has_lone_surrogates) = (0, false);
        reader.visit_row(&mut Row::new(record, tracker), line, buffers, sink)
    }
}

impl Reader<'_> {
    /// The names of the columns that are read from a table that has these `columns`.
    pub(super) fn columns_to_read<'a>(
        &'a self,
        columns: &'a [Field],
    ) -> Result<ColumnNames<'a>, Problem> {
        let [needed, mut others] = self.mapping.columns_to_read(columns)?;
        for Condition { field, .. } in &self.conditions {
            if locate(columns, field).is_none() {
                let partition = shell_word(&format!("{field}=VALUE"));
                let hint = format!(
                    "name one of them in --where; a partition's folder is chosen with --include {partition}"
                );
                return Err(Problem::new(FieldList::of_table(columns).absence(field), hint));
            }
            others.push(field);
        }
        others.extend(RANGE_FIELDS.into_iter().filter(|_| self.reading.loss_mask));
        others.retain(|name| !needed.contains(name) && locate(columns, name).is_some());
        Ok(ColumnNames { needed, others })
    }

    fn visit_row(
        &self,
        row: &mut Row,
        line: u64,
        buffers: &mut TextBuffers,
        sink: &mut Sink,
    ) -> Result<()> {
        let (name, list) = match row.list_to_go_through(&self.mapping.dotted_names) {
            Ok(None) => return sink.record(line, self.outcome(row, buffers)),
            Ok(Some((_, list))) if !list.is_true() => return sink.record(line, Ok("".into())),
            Ok(Some(found)) => found,
            Err(problem) => return sink.record(line, Err(problem)),
        };
        for element in jinja::elements(&list) {
            row.enter(name, element);
            self.visit_row(row, line, buffers, sink)?;
            row.leave();
        }
        Ok(())
    }

    fn outcome<'r: 't, 't>(
        &self,
        row: &mut Row<'r>,
        buffers: &'t mut TextBuffers,
    ) -> Result<Outcome<'t>, Problem> {
        for (number, condition) in self.conditions.iter().enumerate() {
            let is_shared = row.is_shared(&condition.field);
            let known = row.shared_verdicts.iter().find(|(known, _)| is_shared && *known == number);
            let found = match known {
                Some(&(_, found)) => found,
                None => {
                    let found = verdict(row, condition, &mut buffers.unescaped)?;
                    row.shared_verdicts.extend(is_shared.then_some((number, found)));
                    found
                }
            };
            if let Some(reason) = found {
                return Ok(Outcome::Dropped(reason, number));
            }
        }
        if let Some(fields) = &self.mapping.benchmark_fields {
            return fields.items(row).map(Outcome::Items);
        }
        let no_loss_ranges = if self.reading.loss_mask { ranges(row)? } else { Vec::new() };
        let mut text = self.mapping.document(row, buffers)?;
        // The half of a surrogate pair may have been in a field that is no part of this document.
        text.has_lone_surrogates = row.tracker.has_lone_surrogates
            && (text.dialogue.is_some()
                || [text.text, &text.prompt].iter().any(|part| part.contains('\u{fffd}')));
        Ok(Outcome::Text(Text { no_loss_ranges, ..text }))
    }
}

/// Why `condition` drops the row, if it does.
fn verdict(
    row: &mut Row,
    condition: &Condition,
    buffer: &mut String,
) -> Result<Option<Reason>, Problem> {
    match row.get(&condition.field, buffer)? {
        FieldValue::Absent | FieldValue::Null => condition.verdict(""),
        FieldValue::Text(text) if row.record.has_decimal_comma() && condition.is_numeric() => {
            condition.verdict(&text.replace(',', "."))
        }
        FieldValue::Text(written) | FieldValue::Scalar(written) => condition.verdict(written),
        FieldValue::Nested { value, name_bytes } => {
            condition.verdict_of_value(&row::gathered(value, &condition.field, name_bytes))
        }
    }
}

fn ranges(row: &mut Row) -> Result<Vec<[i64; 2]>, Problem> {
    for name in RANGE_FIELDS {
        if let Some(value) = row.optional(name)? {
            let json = value.as_str().map_or_else(|| jinja::json_text(&value), Into::into);
            return no_loss_ranges(&json);
        }
    }
    Ok(Vec::new())
}
