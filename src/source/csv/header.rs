//! Finds the row that names the columns, and with it the delimiter: it is the first row in which
//! some delimiter gives a cell that is the text column's name.

use super::Header;
use super::row::{Cell, Dialect};
use crate::config::{InputFormat, Reading};
use crate::source::condition::Condition;
use crate::source::fault::Problem;
use crate::source::fields::{
    absence, compared_column, is_alike, position, ranges_column, text_field_hint,
};

/// A line feed stands for a file of one column.
const DELIMITERS: [u8; 5] = [b'\n', b'|', b'\t', b';', b','];
/// Further down, a cell that has the column's name is more likely data than a header.
const MAX_TITLE_ROWS: usize = 10;

pub(super) struct Found {
    pub header: Header,
    /// The bytes up to the first record.
    pub end: usize,
    /// The first row above the header that holds anything.
    pub title: Option<String>,
}

struct Candidate {
    dialect: Dialect,
    names: Vec<String>,
    /// Rows above it that hold anything.
    rows_above: usize,
    /// Whether the row right above it fills as many cells. Then it is data, and that is no title.
    is_like_row_above: bool,
    end: usize,
}

/// `None` if `head` is the whole file and holds nothing.
pub(super) fn find(
    head: &[u8],
    is_whole: bool,
    format: InputFormat,
    reading: &Reading,
    conditions: &[Condition],
) -> Result<Option<Found>, Problem> {
    // Excel reads and writes such a first line.
    let (start, delimiters) = match head {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, rest @ ..]
            if rest.trim_ascii_start().len() < rest.len() =>
        {
            (5, std::slice::from_ref(delimiter))
        }
        _ => (0, &DELIMITERS[..]),
    };
    let dialects =
        delimiters.iter().filter(|delimiter| delimiter.is_ascii()).map(|&delimiter| Dialect {
            delimiter,
            is_padded: false,
            has_plain_quotes: delimiter == b'\t'
                || (delimiter == b'\n' && format == InputFormat::Tsv),
        });
    let candidates: Vec<_> =
        dialects.flat_map(|dialect| first_rows(head, start, is_whole, dialect)).collect();
    let has = |field: &str| {
        candidates.iter().flat_map(|row| &row.names).any(|name| is_alike(name, field))
    };
    let field = reading.main_field(has);
    let names_text = |row: &&Candidate| row.names.iter().any(|name| is_alike(name, field));
    let chosen = candidates
        .iter()
        .filter(names_text)
        .min_by_key(|row| (row.end, usize::MAX - row.names.len()))
        .filter(|row| !row.is_like_row_above);
    let Some(Candidate { dialect, names, rows_above, end, .. }) = chosen else {
        let is_blank =
            head[start..].iter().all(|byte| b" \r\"".contains(byte) || DELIMITERS.contains(byte));
        return if is_blank && is_whole {
            Ok(None)
        } else {
            Err(no_header(&candidates, field, format))
        };
    };
    let mut names = names.clone();
    if has_row_names(&head[*end..], is_whole, *dialect, &names) && head[start..].starts_with(b"\"")
    {
        names.insert(0, String::new());
    }
    let names = &names;
    let text = position(names, field).ok_or_else(|| {
        Problem::new(absence("column", names, field), "rename all but one of them")
    })?;
    let compared = conditions.iter().map(|condition| compared_column(names, &condition.field));
    let header = Header {
        dialect: Dialect {
            delimiter: if names.len() == 1 { b'\n' } else { dialect.delimiter },
            ..*dialect
        },
        text,
        compared: compared.collect::<Result<_, _>>()?,
        ranges: ranges_column(names, reading.loss_mask),
        others: reading.other_columns(names)?,
        names: names.clone(),
    };
    let title =
        candidates.iter().find(|row| *rows_above > 0 && row.dialect.delimiter == dialect.delimiter);
    Ok(Some(Found { header, end: *end, title: title.map(|row| row.names.join(" ").trim().into()) }))
}

fn first_rows(head: &[u8], mut at: usize, is_whole: bool, dialect: Dialect) -> Vec<Candidate> {
    let (mut rows, mut cells, mut filled_above) = (Vec::new(), Vec::new(), 0);
    while at < head.len() && rows.len() <= MAX_TITLE_ROWS {
        let bytes = &head[at..];
        let Ok(row) = dialect.row(bytes, is_whole, &mut cells) else { break };
        let is_padded = cells.len() > 1
            && cells[1..].iter().all(|cell| bytes[cell.bytes.clone()].starts_with(b" "));
        let dialect = Dialect { is_padded, ..dialect };
        let names =
            dialect.row(&bytes[..row.length], true, &mut cells).map(|_| names(bytes, &cells));
        at += row.length;
        let names = names.unwrap_or_default();
        let filled = filled(&names);
        let is_like_row_above = std::mem::replace(&mut filled_above, filled) >= filled.max(2);
        if filled > 0 {
            rows.push(Candidate {
                dialect,
                names,
                rows_above: rows.len(),
                is_like_row_above,
                end: at,
            });
        }
    }
    rows
}

fn filled(names: &[String]) -> usize {
    names.iter().filter(|name| !name.trim().is_empty()).count()
}

/// R's `write.table` begins each row with its quoted number, and gives that no name in the header.
fn has_row_names(rows: &[u8], is_whole: bool, dialect: Dialect, names: &[String]) -> bool {
    let mut cells = Vec::new();
    dialect.row(rows, is_whole, &mut cells).is_ok()
        && cells.len() == names.len() + 1
        && rows.starts_with(b"\"")
        && matches!(&rows[cells[0].bytes.clone()], number @ [_, ..] if number.iter().all(u8::is_ascii_digit))
}

fn names(row: &[u8], cells: &[Cell]) -> Vec<String> {
    cells.iter().map(|cell| String::from_utf8_lossy(&row[cell.bytes.clone()]).into()).collect()
}

/// Shows the row that most looks like a header: the first, by the delimiter that divides it most.
fn no_header(candidates: &[Candidate], field: &str, format: InputFormat) -> Problem {
    let likeliest = candidates.iter().min_by_key(|row| {
        let is_prose = row.names.iter().any(|name| name.split_whitespace().count() > 3);
        (is_prose, filled(&row.names) < 2, row.end, usize::MAX - filled(&row.names))
    });
    let names = likeliest.map_or(&[][..], |row| &row.names);
    let hint = format!(
        "{}; a {format} file needs a header row, and one of texts alone reads with --input-format lines",
        text_field_hint("column", None)
    );
    Problem::new(absence("column", names, field), hint)
}
