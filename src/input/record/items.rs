//! Finds the questions in a benchmark's record, and the texts that go with each.

use std::collections::BTreeMap;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::message::{CONTENT_KEYS, ROLE_KEYS};
use crate::input::fields::is_alike;
use crate::input::jinja;
use crate::overlap::{BenchmarkItem, is_label};

/// With no field named, a record is known by any of these, and the first that it has is its question.
pub(super) const QUESTION_FIELDS: [&str; 20] = [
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
    "turns",
    "messages",
    "conversations",
    "text",
];

type NamedValues = Vec<(String, Value)>;

/// If the user has named these `values`, the question is the first of them that can be one.
pub(super) fn of_record(values: NamedValues, are_named: bool) -> Vec<BenchmarkItem> {
    let question = match are_named {
        true => values.iter().position(|(_, value)| split_questions(value).is_some()),
        false => usual_question(&values),
    };
    let mut items = Vec::new();
    append_items(values, question, &mut items);
    items
}

fn usual_question(values: &[(String, Value)]) -> Option<usize> {
    QUESTION_FIELDS.iter().find_map(|usual| {
        values
            .iter()
            .position(|(name, value)| is_alike(name, usual) && split_questions(value).is_some())
    })
}

/// The questions in `value`, and what else it has. A conversation's is the user's first turn.
fn split_questions(value: &Value) -> Option<(Vec<String>, Value)> {
    if !has_map(value) {
        return Some((strings(value), Value::UNDEFINED)).filter(|(texts, _)| !texts.is_empty());
    }
    let member =
        |turn: &Value, keys: [&str; 2]| keys.iter().find_map(|key| jinja::member(turn, key));
    let is_of_user = |turn: &Value| {
        member(turn, ROLE_KEYS).is_some_and(|role| matches!(role.as_str(), Some("user" | "human")))
    };
    let mut turns = Vec::from_iter(jinja::elements(value));
    let asked = turns.remove(turns.iter().position(is_of_user)?);
    let question = strings(&member(&asked, CONTENT_KEYS)?).join("\n");
    (!question.is_empty()).then(|| (vec![question], turns.into()))
}

/// Appends the items of an object whose `question` has this place among its `values`. Each question
/// of a list is an item, and so is each object within it that has a question.
fn append_items(mut values: NamedValues, question: Option<usize>, items: &mut Vec<BenchmarkItem>) {
    let (place, mut questions, mut others) = (items.len(), Vec::new(), Vec::new());
    if let Some((_, value)) = question.map(|at| &mut values[at]) {
        (questions, *value) = split_questions(value).unwrap_or_default();
    }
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
    if is_table_of_scores(value) {
        return others.push(jinja::members(value).map(|(choice, _)| choice.to_string()).collect());
    } else if !has_map(value) {
        return others.extend(Some(strings(value)).filter(|texts| !texts.is_empty()));
    }
    // The objects of one list, such as choices with their letters, give a list for each of their keys.
    let mut columns = BTreeMap::<String, Vec<String>>::new();
    for element in
        if is_list(value) { jinja::elements(value).collect() } else { vec![value.clone()] }
    {
        if element.kind() != ValueKind::Map || is_table_of_scores(&element) {
            append_others(&element, others, items);
            continue;
        }
        let values =
            Vec::from_iter(jinja::members(&element).map(|(name, one)| (name.to_string(), one)));
        // An answer or a choice often has its words under "text".
        if let Some(question) =
            usual_question(&values).filter(|&at| !is_alike(&values[at].0, "text"))
        {
            append_items(values, Some(question), items);
            continue;
        }
        for (name, member) in values {
            match member.as_str() {
                Some(_) => columns.entry(name).or_default().extend(strings(&member)),
                None => append_others(&member, others, items),
            }
        }
    }
    others.extend(columns.into_values().filter(|texts| !texts.is_empty()));
}

/// Whether `value` has choices for its keys and a number for each, as BIG-bench's `target_scores`.
pub(super) fn is_table_of_scores(value: &Value) -> bool {
    value.kind() == ValueKind::Map
        && value.len() > Some(1)
        && jinja::members(value).all(|(_, score)| score.is_number())
}

/// All texts within `value` that are not blank.
pub(super) fn strings(value: &Value) -> Vec<String> {
    match value.as_str() {
        Some(text) => Vec::from_iter((!text.trim().is_empty()).then(|| text.into())),
        None if is_list(value) => jinja::elements(value).flat_map(|one| strings(&one)).collect(),
        None if value.kind() == ValueKind::Map => {
            jinja::members(value).flat_map(|(_, one)| strings(&one)).collect()
        }
        None => Vec::new(),
    }
}

fn has_map(value: &Value) -> bool {
    value.kind() == ValueKind::Map
        || (is_list(value) && jinja::elements(value).any(|one| has_map(&one)))
}

fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}
