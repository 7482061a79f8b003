//! Reads JSON whole, as the values that a template takes. Keys keep their order.

use minijinja::Value;

use super::record::invalid;
use super::scanner::{Kind, Scanner, Syntax};
use crate::input::fault::Problem;
use crate::input::record::ValueTracker;

pub(in crate::input) fn tree(json: &str, tracker: &mut ValueTracker) -> Result<Value, Problem> {
    tracker.claim(2 * json.len() as u64 + ValueTracker::ELEMENT_BYTES * most_elements(json))?;
    let mut scanner = Scanner::new(json);
    let value = read(json, &mut scanner, &mut tracker.has_lone_surrogates);
    value.and_then(|value| scanner.end().map(|()| value)).map_err(|syntax| invalid(json, syntax))
}

/// An upper bound on the number of elements of all lists and objects in `json`.
pub(super) fn most_elements(json: &str) -> u64 {
    memchr::memchr3_iter(b',', b'[', b'{', json.as_bytes()).count() as u64
}

/// A number, a truth value or a null as JSON writes it. Anything else is a string.
pub(in crate::input) fn scalar(written: &str) -> Value {
    match written {
        "null" => ().into(),
        "true" | "false" => (written == "true").into(),
        _ if let Ok(whole) = written.parse::<i64>() => whole.into(),
        _ if let Ok(whole) = written.parse::<i128>() => whole.into(),
        _ => written.parse::<f64>().map_or(written.into(), Value::from),
    }
}

fn read(json: &str, scanner: &mut Scanner, is_mended: &mut bool) -> Result<Value, Syntax> {
    Ok(match scanner.peek()? {
        Kind::Object => {
            let mut members = Vec::new();
            scanner.object(|scanner, key| {
                read(json, scanner, is_mended).map(|value| members.push((Value::from(key), value)))
            })?;
            crate::input::jinja::map(members)
        }
        Kind::Array => {
            let mut elements = Vec::new();
            scanner
                .array(|scanner| read(json, scanner, is_mended).map(|one| elements.push(one)))?;
            elements.into()
        }
        Kind::String => {
            let mut text = String::new();
            *is_mended |= scanner.string(&mut text)?;
            text.into()
        }
        Kind::Null | Kind::Boolean | Kind::Number => scalar(&json[scanner.span()?]),
    })
}
