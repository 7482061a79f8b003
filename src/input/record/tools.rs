//! Brings a record's list of tools into the form that transformers documents.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::dialogue::json_field;
use super::message::parsed;
use super::row::Row;
use crate::input::fault::Problem;
use crate::input::jinja::{elements, member, members};

pub(super) const TOOLS: &str = "tools";
/// OpenAI's older name for the tools.
pub(super) const FUNCTIONS: &str = "functions";

/// The record's list of tools, or none.
pub(super) fn tools(row: &mut Row) -> Result<Value, Problem> {
    let mut list = json_field(row, TOOLS, ValueKind::Seq)?;
    if list.is_none() {
        list = json_field(row, FUNCTIONS, ValueKind::Seq)?;
    }
    let tool = |given: Value| {
        let tool =
            given.as_str().map_or(Ok(given.clone()), |json| parsed(json, TOOLS, row.tracker))?;
        let is_bare_function =
            member(&tool, "function").is_none() && member(&tool, "name").is_some();
        let wrapped =
            || Value::from_pairs([("type", "function".into()), ("function", tool.clone())]);
        Ok(without_nulls(&if is_bare_function { wrapped() } else { tool.clone() }))
    };
    if list.is_none() { Ok(list) } else { elements(&list).map(tool).collect() }
}

/// Data that has been through a table has a null for each key that only other records have.
pub(super) fn without_nulls(value: &Value) -> Value {
    if value.kind() != ValueKind::Map {
        return value.clone();
    }
    // In a tool's schema, a default of null is meant.
    let kept =
        members(value).filter(|(key, value)| !value.is_none() || key.as_str() == Some("default"));
    Value::from_pairs(kept.map(|(key, value)| (key, without_nulls(&value))))
}
