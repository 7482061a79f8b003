//! Takes the text out of a JSON record, or explains why it cannot.

mod scanner;
#[cfg(test)]
mod tests;

use super::Text;
use crate::words::{quoted, shell_word, some_of};
use scanner::{Kind, MAX_DEPTH, Scanner, Syntax};

#[derive(Debug)]
pub(super) struct Problem {
    pub message: String,
    pub hint: String,
}

enum Found {
    Text { has_lone_surrogates: bool },
    Other(Kind),
}

/// The text under `field` in `record`. Of equal keys the last counts, as in Python.
pub(super) fn text_of<'a>(
    record: &str,
    field: &str,
    unescaped: &'a mut String,
) -> Result<Text<'a>, Problem> {
    let found = match find(record, field, unescaped)? {
        Some(found) => found,
        None => find_in_any_case(record, field, unescaped)?,
    };
    match found {
        Found::Text { has_lone_surrogates } => Ok(Text { text: unescaped, has_lone_surrogates }),
        Found::Other(Kind::Null) => Ok(Text::default()),
        Found::Other(kind) => Err(Problem {
            message: format!("field {} holds {}, not text", quoted(field), kind.noun()),
            hint: suggest_field(&fields(record)),
        }),
    }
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
            *found = Some(Found::Other(kind));
            scanner.skip()
        }
        (Some(rest), Kind::Object) if rest.starts_with('.') => {
            find_in_object(scanner, &rest[1..], unescaped, found)
        }
        _ => scanner.skip(),
    })
}

fn find_in_any_case(record: &str, field: &str, unescaped: &mut String) -> Result<Found, Problem> {
    let fields = fields(record);
    let mut alike = fields.iter().filter(|known| known.path.trim().eq_ignore_ascii_case(field));
    if let (Some(only), None) = (alike.next(), alike.next())
        && let Some(found) = find(record, &only.path, unescaped)?
    {
        return Ok(found);
    }
    let names: Vec<_> = fields.iter().map(|known| quoted(&known.path)).collect();
    let found = if names.is_empty() { "none".into() } else { some_of(&names, 12) };
    let message = format!("no field {} (found {found})", quoted(field));
    Err(Problem { message, hint: suggest_field(&fields) })
}

struct Field {
    path: String,
    /// `None` unless it holds a string.
    text_bytes: Option<usize>,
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
    let longest = fields
        .iter()
        .filter(|field| field.text_bytes.is_some())
        .max_by_key(|field| field.text_bytes);
    let example = longest.map(|field| format!(", as in --text-field {}", shell_word(&field.path)));
    let example = example.unwrap_or(" with --text-field".into());
    format!("name the field that holds the text{example}, or pass --on-error skip")
}

fn not_an_object(record: &str) -> Problem {
    let hint = match record.trim_start().as_bytes().first() {
        Some(b'[') => "JSON Lines has one object a line; an array converts with jq -c '.[]'",
        _ => {
            "for plain text pass --input-format text or lines; --on-error skip passes over bad lines"
        }
    };
    Problem {
        message: format!("the line is not a JSON object: {}", quoted(record)),
        hint: hint.into(),
    }
}

fn invalid(record: &str, syntax: Syntax) -> Problem {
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
    Problem { message, hint: hint.into() }
}
