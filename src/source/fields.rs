//! Finds a field or column by name, in the same way for every kind of record.

use super::fault::Problem;
use crate::words::{quoted, shell_word, some_of};

/// Where a record may have the ranges that `--loss-mask` leaves out, in order of precedence.
pub(super) const RANGE_FIELDS: [&str; 2] = ["no_loss_ranges", "metadata.no_loss_ranges"];

/// From `[[0, 5], [9, 12]]`, or from tuples as Python prints them.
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

/// The place of the column that has those, if they are wanted and there is one.
pub(super) fn ranges_column(names: &[impl AsRef<str>], is_wanted: bool) -> Option<usize> {
    RANGE_FIELDS.iter().filter(|_| is_wanted).find_map(|field| position(names, field))
}

pub(super) fn is_alike(name: &str, wanted: &str) -> bool {
    name.trim().to_lowercase() == wanted.trim().to_lowercase()
}

/// The place of the one name that is `wanted`, or else of the one that is so but for case and
/// spaces around it.
pub(super) fn position(names: &[impl AsRef<str>], wanted: &str) -> Option<usize> {
    let only = |matches: &dyn Fn(&str) -> bool| {
        let mut found = (0..names.len()).filter(|&at| matches(names[at].as_ref()));
        found.next().filter(|_| found.next().is_none())
    };
    only(&|name| name == wanted).or_else(|| only(&|name| is_alike(name, wanted)))
}

/// Why [`position`] found none. `noun` is "field" or "column".
pub(super) fn absence(noun: &str, names: &[impl AsRef<str>], wanted: &str) -> String {
    let listed: Vec<_> = names.iter().map(|name| quoted(name.as_ref())).collect();
    let found = if listed.is_empty() { "none".into() } else { some_of(&listed, 12) };
    let is_repeated = names.iter().any(|name| is_alike(name.as_ref(), wanted));
    let count = if is_repeated { "more than one" } else { "no" };
    format!("{count} {noun} {} (found {found})", quoted(wanted))
}

/// The place of a column that `--where` compares.
pub(super) fn compared_column(names: &[impl AsRef<str>], wanted: &str) -> Result<usize, Problem> {
    position(names, wanted).ok_or_else(|| {
        let partition = shell_word(&format!("{wanted}=VALUE"));
        let hint = format!(
            "name one of them in --where; a partition's folder is chosen with --include {partition}"
        );
        Problem::new(absence("column", names, wanted), hint)
    })
}

/// Whether a field's name shows that it is not the text, however long it is.
pub(super) fn is_label(name: &str) -> bool {
    let last_word = name.rsplit(['.', '_', '-']).next().unwrap_or(name);
    ["id", "uuid", "name", "url", "source", "path", "date", "version"]
        .iter()
        .any(|label| is_alike(last_word, label))
}

pub(super) fn text_field_hint(noun: &str, likeliest: Option<&str>) -> String {
    let example = likeliest.map(|name| format!(", as in --text-field {}", shell_word(name)));
    format!("name the {noun} that holds the text{}", example.unwrap_or(" with --text-field".into()))
}
