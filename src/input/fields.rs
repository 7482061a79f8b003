//! Finds a field or column by name, in the same way for every kind of record.

use super::fault::Problem;
use crate::base::words::{quoted, shell_word, some_of};

/// Where a record may have the ranges that `--loss-mask` leaves out, in order of precedence.
pub(super) const RANGE_FIELDS: [&str; 2] = ["no_loss_ranges", "metadata.no_loss_ranges"];

/// A record of JSON lists no more of its fields.
pub(super) const MAX_FIELDS: usize = 1000;

/// A field of a record, or a column of a table, under its dotted name.
#[derive(Clone)]
pub(super) struct Field {
    pub name: String,
    pub kind: FieldKind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FieldKind {
    Text,
    /// A nested record, whose own fields are listed too.
    Record,
    /// A list, a map or a null: a dotted name may go on past it.
    Open,
    Other,
}

impl AsRef<str> for Field {
    fn as_ref(&self) -> &str {
        &self.name
    }
}

impl Field {
    pub fn text(name: impl Into<String>) -> Self {
        Self { name: name.into(), kind: FieldKind::Text }
    }
}

/// Reads ranges that are written as `[[0, 5], [9, 12]]`, or as Python prints tuples.
pub(super) fn no_loss_ranges(written: &str) -> Result<Vec<[i64; 2]>, Problem> {
    if ["", "null"].contains(&written.trim()) {
        return Ok(Vec::new());
    }
    serde_json::from_str(&written.replace('(', "[").replace(')', "]")).map_err(|_| {
        let message = format!(
            "no_loss_ranges is {}, and not a list of pairs of whole numbers",
            quoted(written)
        );
        Problem::new(message, "write it as in [[0, 5], [9, 12]], or pass --on-error skip")
    })
}

/// Whether two names are the same but for letter case and spaces around them.
pub(super) fn is_alike(name: &str, wanted: &str) -> bool {
    let [name, wanted] =
        [name, wanted].map(|name| name.trim().chars().flat_map(char::to_lowercase));
    name.eq(wanted)
}

/// The place of the one name that is `wanted`, or else of the one that is [alike](is_alike).
pub(super) fn position(names: &[impl AsRef<str>], wanted: &str) -> Option<usize> {
    let only = |matches: &dyn Fn(&str) -> bool| {
        let mut found = (0..names.len()).filter(|&at| matches(names[at].as_ref()));
        found.next().filter(|_| found.next().is_none())
    };
    only(&|name| name == wanted).or_else(|| only(&|name| is_alike(name, wanted)))
}

/// The place of the field `wanted`, or else of the list that its dots lead into; and how many bytes
/// of `wanted` are that field's name.
pub(super) fn locate(fields: &[Field], wanted: &str) -> Option<(usize, usize)> {
    let open_field = |(end, _)| {
        let at = position(fields, &wanted[..end])?;
        (fields[at].kind == FieldKind::Open).then_some((at, end))
    };
    let whole = position(fields, wanted).map(|at| (at, wanted.len()));
    whole.or_else(|| wanted.rmatch_indices('.').find_map(open_field))
}

/// Whether a field's name shows that it is not the text, however long it is.
fn is_label(name: &str) -> bool {
    let last_word = name.rsplit(['.', '_', '-']).next().unwrap_or(name);
    ["id", "uuid", "name", "url", "source", "path", "date", "version"]
        .iter()
        .any(|label| is_alike(last_word, label))
}

/// All fields of a record, or all columns of a table, for a message to list.
pub(super) struct FieldList {
    /// What a message calls one of them: "field" or "column".
    pub noun: &'static str,
    pub fields: Vec<Field>,
}

impl FieldList {
    pub fn of_record(fields: Vec<Field>) -> Self {
        Self { noun: "field", fields }
    }

    pub fn of_table(columns: &[Field]) -> Self {
        Self { noun: "column", fields: columns.into() }
    }

    /// Says why [`locate`] did not find the field `wanted`.
    pub fn absence(&self, wanted: &str) -> String {
        let Self { noun, fields } = self;
        let leaves = fields.iter().filter(|field| field.kind != FieldKind::Record);
        let listed = Vec::from_iter(leaves.map(|field| quoted(&field.name)));
        let found = if listed.is_empty() { "none".into() } else { some_of(&listed, 12) };
        let is_repeated = fields.iter().any(|field| is_alike(&field.name, wanted));
        let count = if is_repeated { "more than one" } else { "no" };
        format!("{count} {noun} {} (found {found})", quoted(wanted))
    }

    /// Asks for `--text-field`. It names a field only if no other could hold a part of the text.
    pub fn text_field_hint(&self) -> String {
        let Self { noun, fields } = self;
        let is_candidate = |field: &&Field| field.kind == FieldKind::Text && !is_label(&field.name);
        let candidates = Vec::from_iter(fields.iter().filter(is_candidate));
        let is_usual = |field: &&&Field| ["content", "document", "code"].contains(&&*field.name);
        match candidates
            .iter()
            .find(is_usual)
            .or(candidates.first().filter(|_| candidates.len() == 1))
        {
            Some(field) => {
                let name = shell_word(&field.name);
                format!("name the {noun} that holds the text, as in --text-field {name}")
            }
            None => format!("name each {noun} that holds a part of the text with a --text-field"),
        }
    }
}
