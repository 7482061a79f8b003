//! Finds the records in an object that is a whole table.
//!
//! ```text
//! {"version": 1, "data": [{"text": "a"}]}       a wrapped list, as APIs and pandas' "table" give
//! {"text": ["a"], "id": [7]}                    columns as lists
//! {"text": {"0": "a"}, "id": {"0": 7}}          columns by row number, pandas' default
//! {"columns": ["text"], "data": [["a"]]}        pandas' "split"
//! {"x": {"text": "a"}, "y": {"text": "b"}}      records by key, pandas' "index"
//! ```

use std::borrow::Cow;

use super::record::JsonRecord;
use super::scanner::{Kind, Scanner};
use super::values::Placement;
use crate::input::fields::{FieldKind, position};
use crate::input::record::Mapping;
use crate::input::stream::line_breaks;

/// An element of an array, or a member of an object.
struct Child<'a> {
    key: String,
    json: &'a str,
    /// The line breaks that come before the child in the whole table.
    lines_before: u64,
}

impl AsRef<str> for Child<'_> {
    fn as_ref(&self) -> &str {
        &self.key
    }
}

type Row<'a> = (u64, Cow<'a, str>);

impl<'a> Child<'a> {
    /// The elements or members of this value, or `None` unless the value is of this kind.
    fn children(&self, kind: Kind) -> Option<Vec<Self>> {
        let (mut scanner, mut children) = (Scanner::new(self.json), Vec::new());
        let (mut counted_to, mut lines_before) = (0, self.lines_before);
        let mut add = |scanner: &mut Scanner, key: &str| {
            let span = scanner.span()?;
            lines_before += line_breaks(&self.json.as_bytes()[counted_to..span.start]);
            counted_to = span.start;
            children.push(Self { key: key.into(), json: &self.json[span], lines_before });
            Ok(())
        };
        match scanner.peek().ok().filter(|&found| found == kind)? {
            Kind::Object => scanner.object(add),
            _ => scanner.array(|scanner| add(scanner, "")),
        }
        .ok()?;
        Some(children)
    }

    fn is_record(&self, main_fields: &[&str]) -> bool {
        let record = JsonRecord::new(self.json, &[]);
        main_fields.iter().any(|name| record.kind_of(name).is_some())
    }

    fn into_row(self) -> Row<'a> {
        (self.lines_before, self.json.into())
    }
}

/// Whether `json` may be a table: it is an object with no string under any name of the text.
pub(super) fn may_be_one(json: &str, mapping: &Mapping) -> bool {
    let record = JsonRecord::new(json, &[]);
    let is_text = |name: &&str| record.kind_of(name) == Some(FieldKind::Text);
    json.starts_with('{') && !mapping.main_fields().iter().any(is_text)
}

/// Each record as JSON, with the line breaks before it; `None` if `json` is no such table.
pub(super) fn rows<'a>(
    json: &'a str,
    mapping: &Mapping,
    placement: Placement,
) -> Option<Vec<Row<'a>>> {
    let (whole, main_fields) =
        (Child { key: String::new(), json, lines_before: 0 }, mapping.main_fields());
    let members = whole.children(Kind::Object)?;
    if let Some((name, at)) =
        main_fields.iter().find_map(|name| Some((name, position(&members, name)?)))
    {
        // One of several values is a record, and its list is the lines of a text or a conversation.
        let first_cell = members[at].json.strip_prefix('[').map(str::trim_start);
        let is_one_record = first_cell.is_some_and(|cell| {
            placement != Placement::Alone
                || cell.starts_with('{')
                || (mapping.holds_messages(name) && !cell.starts_with('['))
        });
        return if is_one_record { None } else { from_columns(&members, at) };
    }
    if whole.is_record(&main_fields) {
        return None;
    }
    if let (Some(names), Some(data)) = (position(&members, "columns"), position(&members, "data")) {
        let names = members[names].children(Kind::Array)?;
        let row = |row: &Child| {
            let cells = row.children(Kind::Array).filter(|cells| cells.len() == names.len())?;
            Some((row.lines_before, object(names.iter().map(|name| name.json).zip(&cells))))
        };
        return members[data].children(Kind::Array)?.iter().map(row).collect();
    }
    let lists = members.iter().filter_map(|member| member.children(Kind::Array));
    let mut lists = lists.filter(|list| list.iter().any(|record| record.is_record(&main_fields)));
    let records = match (lists.next(), lists.next()) {
        (Some(only), None) => only,
        (None, _)
            if !members.is_empty()
                && members.iter().all(|member| member.is_record(&main_fields)) =>
        {
            members
        }
        _ => return None,
    };
    Some(records.into_iter().map(Child::into_row).collect())
}

/// The rows of `members`, if all are columns of one length. Else the object is one record.
fn from_columns<'a>(members: &[Child], text_column: usize) -> Option<Vec<Row<'a>>> {
    let is_number = |cell: &Child| cell.key.parse::<i64>().is_ok();
    let numbered = |member: &Child<'_>| member.json.starts_with('{');
    let kind = if numbered(&members[text_column]) { Kind::Object } else { Kind::Array };
    let columns: Vec<_> =
        members.iter().map(|member| member.children(kind)).collect::<Option<_>>()?;
    let texts = &columns[text_column];
    let has_same_rows =
        |column: &Vec<Child>| column.iter().map(Child::as_ref).eq(texts.iter().map(Child::as_ref));
    if !columns.iter().all(has_same_rows) || (kind == Kind::Object && !texts.iter().all(is_number))
    {
        return None;
    }
    let names: Vec<_> =
        members.iter().map(|member| serde_json::json!(member.key).to_string()).collect();
    let row = |(at, text): (usize, &Child)| {
        let cells = columns.iter().map(|column| &column[at]);
        (text.lines_before, object(names.iter().map(String::as_str).zip(cells)))
    };
    Some(texts.iter().enumerate().map(row).collect())
}

fn object<'a>(members: impl Iterator<Item = (&'a str, &'a Child<'a>)>) -> Cow<'static, str> {
    let members: Vec<_> = members.map(|(name, value)| format!("{name}:{}", value.json)).collect();
    format!("{{{}}}", members.join(",")).into()
}
