//! Makes items of a benchmark's record: from the named fields, or else from all that it has.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use minijinja::Value;
use minijinja::value::ValueKind;

use super::row::Row;
use crate::input::fault::Problem;
use crate::input::fields::{Field, FieldKind, FieldList, MAX_FIELDS, is_alike, locate};
use crate::input::jinja;
use crate::overlap::{BenchmarkItem, is_label};

/// With no field named, a record is known by any of these, and the first that it has is its question.
const QUESTION_FIELDS: [&str; 18] = [
    "question",
    "questions",
    "problem",
    "query",
    "input",
    "prompt",
    "instruction",
    "sentence",
    "premise",
    "goal",
    "ctx",
    "context",
    "passage",
    "story",
    "article",
    "question.stem",
    "messages",
    "text",
];
const HINT: &str = "name one of them with --benchmark-field, or leave that out to take all";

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
        let mut items = Vec::new();
        let question = match self.takes_all() {
            true => usual_question(&values),
            false => values.iter().position(|(_, value)| holds_questions(value)),
        };
        append_items(values, question, &mut items);
        Ok(items)
    }
}

type NamedValues = Vec<(String, Value)>;

/// Whether `value` is a text, or has nothing but texts in its lists.
fn holds_questions(value: &Value) -> bool {
    fn has_map(value: &Value) -> bool {
        value.kind() == ValueKind::Map
            || (is_list(value) && jinja::elements(value).any(|one| has_map(&one)))
    }
    !has_map(value) && !strings(value).is_empty()
}

fn usual_question(values: &[(String, Value)]) -> Option<usize> {
    QUESTION_FIELDS.iter().find_map(|usual| {
        values.iter().position(|(name, value)| is_alike(name, usual) && holds_questions(value))
    })
}

/// Appends the items of an object whose `question` has this place among its `values`. Each question
/// of a list is an item, and so is each object within it that has a question.
fn append_items(mut values: NamedValues, question: Option<usize>, items: &mut Vec<BenchmarkItem>) {
    let (place, mut others) = (items.len(), Vec::new());
    let mut questions = question.map(|at| strings(&values.remove(at).1)).unwrap_or_default();
    values.iter().for_each(|(_, value)| append_others(value, &mut others, items));
    if questions.is_empty() {
        // What stands before the question in a table is its number or the like.
        let first_text = others.iter().position(|texts| texts.len() == 1 && !is_label(&texts[0]));
        others.rotate_left(first_text.unwrap_or(0));
        questions.extend((!others.is_empty()).then(|| others.remove(0).join("\n")));
    }
    let item = |question| BenchmarkItem { line: 0, question, others: std::mem::take(&mut others) };
    items.splice(place..place, questions.into_iter().map(item));
}

fn append_others(value: &Value, others: &mut Vec<Vec<String>>, items: &mut Vec<BenchmarkItem>) {
    if value.kind() == ValueKind::Map {
        let values = jinja::members(value).map(|(name, member)| (name.to_string(), member));
        let values = Vec::from_iter(values);
        // An answer or a choice often has its words under "text".
        match usual_question(&values).filter(|&at| !is_alike(&values[at].0, "text")) {
            Some(question) => append_items(values, Some(question), items),
            None => values.iter().for_each(|(_, member)| append_others(member, others, items)),
        }
    } else if is_list(value)
        && jinja::elements(value).any(|one| is_list(&one) || one.kind() == ValueKind::Map)
    {
        jinja::elements(value).for_each(|element| append_others(&element, others, items));
    } else {
        others.extend(Some(strings(value)).filter(|texts| !texts.is_empty()));
    }
}

/// All texts within `value` that are not blank.
fn strings(value: &Value) -> Vec<String> {
    match value.as_str() {
        Some(text) => Vec::from_iter((!text.trim().is_empty()).then(|| text.into())),
        None if is_list(value) => jinja::elements(value).flat_map(|one| strings(&one)).collect(),
        None if value.kind() == ValueKind::Map => {
            jinja::members(value).flat_map(|(_, one)| strings(&one)).collect()
        }
        None => Vec::new(),
    }
}

fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}
