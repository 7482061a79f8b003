//! Takes a field out of one JSON record, or explains why it cannot.

use std::ops::Range;

use super::scanner::{Kind, MAX_DEPTH, Scanner, Syntax};
use crate::config::Reading;
use crate::segment::Reason;
use crate::source::Text;
use crate::source::condition::Condition;
use crate::source::dialogue::{MESSAGE_FIELDS, Others, no_prompt};
use crate::source::fault::Problem;
use crate::source::fields::{
    RANGE_FIELDS, absence, is_label, no_loss_ranges, position, text_field_hint,
};
use crate::words::quoted;

enum Found {
    Text { has_lone_surrogates: bool },
    Other(Kind, Range<usize>),
}

/// The text under `field` in `record`. Of equal keys the last counts, as in Python.
pub(super) fn text_of<'a>(
    record: &str,
    field: &str,
    unescaped: &'a mut String,
) -> Result<Text<'a>, Problem> {
    let message = match find_in_any_case(record, field, unescaped)? {
        Some(Found::Text { has_lone_surrogates }) => {
            return Ok(Text { text: unescaped, has_lone_surrogates, ..Text::default() });
        }
        Some(Found::Other(Kind::Null, _)) => return Ok(Text::default()),
        Some(Found::Other(kind, _)) => {
            format!("field {} holds {}, not text", quoted(field), kind.noun())
        }
        None => absence("field", &fields(record), field),
    };
    Err(Problem::new(message, suggest_field(&fields(record))))
}

/// Why `condition` drops `record`, if it does.
pub(super) fn verdict(
    record: &str,
    condition: &Condition,
    unescaped: &mut String,
) -> Result<Option<Reason>, Problem> {
    condition.verdict(match find_in_any_case(record, &condition.field, unescaped)? {
        Some(Found::Text { .. }) => unescaped,
        Some(Found::Other(Kind::Number | Kind::Boolean, written)) => &record[written],
        Some(Found::Other(Kind::Null, _)) | None => "",
        Some(Found::Other(kind, _)) => return Err(condition.incomparable(kind.noun())),
    })
}

pub(super) fn ranges_of(record: &str, unescaped: &mut String) -> Result<Vec<[i64; 2]>, Problem> {
    for field in RANGE_FIELDS {
        match find(record, field, unescaped)? {
            Some(Found::Text { .. }) => return no_loss_ranges(unescaped),
            Some(Found::Other(Kind::Null, _)) | None => {}
            Some(Found::Other(_, written)) => return no_loss_ranges(&record[written]),
        }
    }
    Ok(Vec::new())
}

/// The list of messages, as JSON.
pub(super) fn messages_of<'a>(
    record: &str,
    reading: &Reading,
    json: &'a mut String,
) -> Result<Text<'a>, Problem> {
    for finder in [find, find_in_any_case] {
        for field in reading.main_fields() {
            if let Some(found) = finder(record, field, json)? {
                written(record, found, json);
                return Ok(Text { text: json, ..Text::default() });
            }
        }
    }
    let hint = "name the field that holds the messages with --text-field; or a question's with \
                --prompt-field, and its answer's with --text-field";
    Err(Problem::new(absence("field", &fields(record), reading.main_field(|_| true)), hint))
}

pub(super) fn others_of(record: &str, reading: &Reading) -> Result<Others<String>, Problem> {
    let [prompt, system, tools] = reading.other_fields();
    let value = |field: &str| {
        let mut value = String::new();
        let found = find(record, field, &mut value)?;
        Ok(found.map(|found| written(record, found, &mut value)).map(|()| value))
    };
    let text = |field: &str| match text_of(record, field, &mut String::new()) {
        Ok(found) => Ok(found.text.to_owned()),
        Err(problem) => {
            find(record, field, &mut String::new()).and(Err(no_prompt(problem.message)))
        }
    };
    let [system, tools] = [system, tools].map(|field| field.map_or(Ok(None), value));
    Ok([prompt.map(text).transpose()?, system?, tools?])
}

/// Leaves in `value` the string that is there, nothing for a null, or else the JSON.
fn written(record: &str, found: Found, value: &mut String) {
    if let Found::Other(kind, span) = found {
        value.clear();
        value.push_str(if kind == Kind::Null { "" } else { &record[span] });
    }
}

fn find_in_any_case(
    record: &str,
    field: &str,
    unescaped: &mut String,
) -> Result<Option<Found>, Problem> {
    if let Some(found) = find(record, field, unescaped)? {
        return Ok(Some(found));
    }
    let fields = fields(record);
    position(&fields, field).map_or(Ok(None), |at| find(record, &fields[at].path, unescaped))
}

fn find(record: &str, field: &str, unescaped: &mut String) -> Result<Option<Found>, Problem> {
    let mut scanner = Scanner::new(record);
    let mut found = None;
    let scanned = match scanner.peek() {
        Ok(Kind::Object) => find_in_object(&mut scanner, field, unescaped, &mut found),
        _ => return Err(not_an_object(record)),
    };
    scanned.and_then(|()| scanner.end()).map_err(|syntax| invalid(record, syntax))?;
    Ok(found)
}

/// A dot in `path` either reaches into a nested object or is part of a key.
fn find_in_object(
    scanner: &mut Scanner,
    path: &str,
    unescaped: &mut String,
    found: &mut Option<Found>,
) -> Result<(), Syntax> {
    scanner.object(|scanner, key| match (path.strip_prefix(key), scanner.peek()?) {
        (Some(""), Kind::String) => {
            unescaped.clear();
            *found = Some(Found::Text { has_lone_surrogates: scanner.string(unescaped)? });
            Ok(())
        }
        (Some(""), kind) => {
            *found = Some(Found::Other(kind, scanner.span()?));
            Ok(())
        }
        (Some(rest), Kind::Object) if rest.starts_with('.') => {
            find_in_object(scanner, &rest[1..], unescaped, found)
        }
        _ => scanner.skip(),
    })
}

struct Field {
    path: String,
    /// `None` unless it holds a string.
    text_bytes: Option<usize>,
}

impl AsRef<str> for Field {
    fn as_ref(&self) -> &str {
        &self.path
    }
}

/// The fields of a valid record, nested ones included.
fn fields(record: &str) -> Vec<Field> {
    /// Keeps the list small whatever the record holds.
    const MAX_FIELDS: usize = 1000;
    const MAX_PATH_BYTES: usize = 1000;

    fn collect(scanner: &mut Scanner, prefix: &str, fields: &mut Vec<Field>) -> Result<(), Syntax> {
        scanner.object(|scanner, key| {
            if fields.len() == MAX_FIELDS || prefix.len() + key.len() > MAX_PATH_BYTES {
                return scanner.skip();
            }
            let (path, kind, start) = (format!("{prefix}{key}"), scanner.peek()?, scanner.at());
            if kind == Kind::Object {
                return collect(scanner, &format!("{path}."), fields);
            }
            scanner.skip()?;
            fields.push(Field {
                path,
                text_bytes: (kind == Kind::String).then(|| scanner.at() - start),
            });
            Ok(())
        })
    }

    let (mut scanner, mut fields) = (Scanner::new(record), Vec::new());
    scanner
        .peek()
        .and_then(|_| collect(&mut scanner, "", &mut fields))
        .expect("it was scanned before");
    fields
}

fn suggest_field(fields: &[Field]) -> String {
    if fields.iter().any(|field| MESSAGE_FIELDS.contains(&&*field.path)) {
        return "for conversations pass --chat; or name a text with --text-field".into();
    }
    let texts = fields.iter().filter(|field| field.text_bytes.is_some() && !is_label(&field.path));
    let longest = texts.max_by_key(|field| field.text_bytes).map(|field| field.path.as_str());
    format!("{}, or pass --on-error skip", text_field_hint("field", longest))
}

fn not_an_object(record: &str) -> Problem {
    Problem::new(
        format!("the record is not a JSON object: {}", quoted(record)),
        "for plain text pass --input-format text or lines; --on-error skip passes over bad records",
    )
}

pub(super) fn invalid(record: &str, syntax: Syntax) -> Problem {
    let skip = "mend the line, or pass --on-error skip";
    let (message, hint) = match syntax {
        Syntax::TooDeep => (format!("JSON is nested deeper than the limit of {MAX_DEPTH}"), skip),
        Syntax::Expected { what, at } if at >= record.len() => (
            format!("invalid JSON: the line ends where {what} should follow"),
            "each record must be whole and on one line (jq -c writes them so); or pass --on-error skip",
        ),
        Syntax::Expected { what, at } => {
            let column = record[..record.floor_char_boundary(at)].chars().count() + 1;
            (format!("invalid JSON: expected {what} at column {column}"), skip)
        }
    };
    Problem::new(message, hint)
}
