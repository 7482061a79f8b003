//! Chooses the fields of a benchmark's record: the named ones, or else all that may hold text.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::items::{self, QUESTION_FIELDS, strings};
use super::row::Row;
use crate::input::fault::Problem;
use crate::input::fields::{Field, FieldKind, FieldList, MAX_FIELDS, locate};
use crate::overlap::BenchmarkItem;

const HINT: &str = "name one of them with --benchmark-field, with dots for what is inside it; or leave that out to take all";

pub(in crate::input) struct BenchmarkFields {
    /// Each name, and whether any record has had text there. Benchmarks differ in their fields, so
    /// a record needs only one of them.
    named: Vec<(String, AtomicBool)>,
}

impl BenchmarkFields {
    pub fn new(names: &[String]) -> Self {
        Self { named: names.iter().map(|name| (name.clone(), false.into())).collect() }
    }

    pub fn takes_all(&self) -> bool {
        self.named.is_empty()
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.named.iter().map(|(name, _)| name.as_str())
    }

    pub fn main_fields(&self) -> Vec<&str> {
        if self.takes_all() { QUESTION_FIELDS.into() } else { self.names().collect() }
    }

    pub fn first_unseen(&self) -> Option<&str> {
        self.named.iter().find(|(_, is_seen)| !is_seen.load(Relaxed)).map(|(name, _)| &**name)
    }

    /// The names that are read from a record which has these fields.
    pub fn names_in<'a>(
        &'a self,
        noun: &'static str,
        fields: &'a [Field],
    ) -> Result<Vec<&'a str>, Problem> {
        if self.takes_all() {
            let may_hold_text =
                |field: &&Field| matches!(field.kind, FieldKind::Text | FieldKind::Open);
            let names = fields.iter().filter(may_hold_text).map(|field| field.name.as_str());
            return Ok(names.filter(|name| locate(fields, name).is_some()).collect());
        }
        let present = Vec::from_iter(self.names().filter(|name| locate(fields, name).is_some()));
        if present.is_empty() {
            let absence = FieldList { noun, fields: fields.into() }.absence(&self.named[0].0);
            return Err(Problem::new(absence, HINT));
        }
        Ok(present)
    }

    /// The items of a record, which have no line yet.
    pub(super) fn items(&self, row: &mut Row) -> Result<Vec<BenchmarkItem>, Problem> {
        let (FieldList { noun, fields }, mut values) = (row.record.fields(), Vec::new());
        // A record that cannot be read shows no fields, and asking for one says what is wrong with it.
        row.value(self.main_fields()[0])?;
        if self.takes_all() && fields.len() >= MAX_FIELDS {
            let message =
                format!("a record has {MAX_FIELDS} {noun}s or more, so it is no one item");
            return Err(Problem::new(message, "save each item as a line of JSON Lines"));
        }
        for name in self.names_in(noun, &fields)? {
            let value = row.value(name)?.unwrap_or_default();
            for (_, is_seen) in self.named.iter().filter(|(named, _)| named == name) {
                is_seen.fetch_or(!strings(&value).is_empty(), Relaxed);
            }
            values.push((name.into(), value));
        }
        // A table of scores is listed as the numbers in it, so it has not been read yet.
        for Field { name, .. } in
            fields.iter().filter(|field| self.takes_all() && field.kind == FieldKind::Record)
        {
            values.extend(
                row.value(name)?
                    .filter(items::is_table_of_scores)
                    .map(|table| (name.clone(), table)),
            );
        }
        Ok(items::of_record(values, !self.takes_all()))
    }
}
