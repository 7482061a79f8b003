//! Takes a field out of one JSON record, or explains why it cannot.

use std::cell::OnceCell;
use std::ops::Range;

use super::scanner::{Kind, MAX_DEPTH, Scanner, Syntax};
use super::tree;
use crate::base::words::quoted;
use crate::input::fault::Problem;
use crate::input::fields::{Field, FieldKind, FieldList, MAX_FIELDS, locate};
use crate::input::record::{FieldValue, Lookup, Record};

/// This and [`MAX_FIELDS`] keep an index small, whatever the record holds.
const MAX_NAME_BYTES: usize = 1000;

pub(super) struct JsonRecord<'a> {
    json: &'a str,
    /// The named fields that records near the start of its file have.
    fields_in_file: &'a [String],
    /// The index is made only once a field is not found under its exact name.
    index: OnceCell<Index>,
}

/// The fields of a record, nested ones included, and where the value of each is.
#[derive(Default)]
struct Index {
    fields: Vec<Field>,
    spans: Vec<Range<usize>>,
    lacks_some: bool,
}

/// What one pass over a record has found.
enum Scanned {
    /// The field is a string, which is now in the buffer with its escapes undone.
    Text {
        has_lone_surrogates: bool,
    },
    Other(Range<usize>),
}

impl Record for JsonRecord<'_> {
    /// If a key is repeated, its last value counts, as in Python.
    fn get<'t>(&'t self, lookup: Lookup<'_, 't>) -> Result<FieldValue<'t>, Problem> {
        let Lookup { name, buffer: unescaped, tracker } = lookup;
        let exact = match self.index.get().filter(|index| !index.lacks_some) {
            Some(Index { fields, spans, .. }) => {
                fields.iter().rposition(|field| field.name == name).map(|at| spans[at].clone())
            }
            None => match self.scan(name, unescaped)? {
                Some(Scanned::Text { has_lone_surrogates }) => {
                    tracker.has_lone_surrogates |= has_lone_surrogates;
                    return Ok(FieldValue::Text(unescaped));
                }
                Some(Scanned::Other(span)) => Some(span),
                None => None,
            },
        };
        let found = exact.map(|span| (span, name.len())).or_else(|| {
            let Index { fields, spans, .. } = self.index();
            locate(fields, name).map(|(at, name_bytes)| (spans[at].clone(), name_bytes))
        });
        let Some((span, name_bytes)) = found else { return Ok(FieldValue::Absent) };
        let written = &self.json[span];
        Ok(match written.as_bytes()[0] {
            b'"' => {
                unescaped.clear();
                let read = Scanner::new(written).string(unescaped);
                tracker.has_lone_surrogates |= read.expect("it was scanned before");
                FieldValue::Text(unescaped)
            }
            b'[' | b'{' => FieldValue::Nested { value: tree(written, tracker)?, name_bytes },
            b'n' => FieldValue::Null,
            _ => FieldValue::Scalar(written),
        })
    }

    fn fields(&self) -> FieldList {
        FieldList::of_record(self.index().fields.clone())
    }

    fn may_lack(&self, name: &str) -> bool {
        self.fields_in_file.iter().any(|field| field == name)
    }
}

impl<'a> JsonRecord<'a> {
    pub fn new(json: &'a str, fields_in_file: &'a [String]) -> Self {
        Self { json, fields_in_file, index: OnceCell::new() }
    }

    /// The kind of the field `name`, or of the list that its dots lead into.
    pub fn kind_of(&self, name: &str) -> Option<FieldKind> {
        let fields = &self.index().fields;
        locate(fields, name).map(|(at, _)| fields[at].kind)
    }

    /// Looks for the field `name` in one pass, and checks all of the record on the way.
    fn scan(&self, name: &str, unescaped: &mut String) -> Result<Option<Scanned>, Problem> {
        let (mut scanner, mut found) = (Scanner::new(self.json), None);
        let scanned = match scanner.peek() {
            Ok(Kind::Object) => scan_object(&mut scanner, name, unescaped, &mut found),
            _ => return Err(not_an_object(self.json)),
        };
        scanned.and_then(|()| scanner.end()).map_err(|syntax| invalid(self.json, syntax))?;
        Ok(found)
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let (mut scanner, mut index) = (Scanner::new(self.json), Index::default());
            let is_object = matches!(scanner.peek(), Ok(Kind::Object));
            // A scan then tells what is wrong with the record.
            index.lacks_some |=
                !is_object || index.collect(&mut scanner, "").and_then(|()| scanner.end()).is_err();
            index
        })
    }
}

/// A dot in `name` either reaches into a nested object or is part of a key.
fn scan_object(
    scanner: &mut Scanner,
    name: &str,
    unescaped: &mut String,
    found: &mut Option<Scanned>,
) -> Result<(), Syntax> {
    scanner.object(|scanner, key| match (name.strip_prefix(key), scanner.peek()?) {
        (Some(""), Kind::String) => {
            unescaped.clear();
            *found = Some(Scanned::Text { has_lone_surrogates: scanner.string(unescaped)? });
            Ok(())
        }
        (Some(""), _) => {
            *found = Some(Scanned::Other(scanner.span()?));
            Ok(())
        }
        (Some(rest), Kind::Object) if rest.starts_with('.') => {
            scan_object(scanner, &rest[1..], unescaped, found)
        }
        _ => scanner.skip(),
    })
}

impl Index {
    fn collect(&mut self, scanner: &mut Scanner, prefix: &str) -> Result<(), Syntax> {
        scanner.object(|scanner, key| {
            if self.fields.len() >= MAX_FIELDS || prefix.len() + key.len() > MAX_NAME_BYTES {
                self.lacks_some = true;
                return scanner.skip();
            }
            let kind = match scanner.peek()? {
                Kind::Object => FieldKind::Record,
                Kind::String => FieldKind::Text,
                Kind::Array | Kind::Null => FieldKind::Open,
                Kind::Number | Kind::Boolean => FieldKind::Other,
            };
            let (name, start) = ([prefix, key].concat(), scanner.at());
            match kind {
                FieldKind::Record => self.collect(scanner, &format!("{name}."))?,
                _ => scanner.skip()?,
            }
            self.fields.push(Field { name, kind });
            self.spans.push(start..scanner.at());
            Ok(())
        })
    }
}

fn not_an_object(record: &str) -> Problem {
    let mut scanner = Scanner::new(record);
    let is_json = scanner.skip().and_then(|()| scanner.end()).is_ok();
    let hint = match is_json && record.trim_start().starts_with(['"', '[']) {
        true => r#"make each line an object, as in {"text": "…"}"#,
        false => {
            "if the file is no JSON, say what it is with --input-format, such as csv, text or lines"
        }
    };
    Problem::new(
        format!("the record is not a JSON object: {}", quoted(record)),
        format!("{hint}; for a few bad records, pass --on-error skip"),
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
