//! Finds the row that names the columns, and with it the delimiter: it is the first row in which
//! some delimiter gives a cell that is the text column's name.

use std::cmp::Reverse;

use super::row::{Cell, Dialect};
use super::{HEAD_BYTES, Header};
use crate::base::words::counted;
use crate::input::Reader;
use crate::input::fault::Problem;
use crate::input::fields::{Field, FieldList, is_alike, position};
use crate::job::{InputFormat, Quoting};

/// A line feed stands for a file of one column.
const DELIMITERS: [u8; 5] = [b'\n', b'|', b'\t', b';', b','];
/// Further down, a cell that has the column's name is more likely data than a header.
const MAX_TITLE_ROWS: usize = 10;

pub(super) struct LocatedHeader {
    pub header: Header,
    /// The bytes up to the first record.
    pub end: usize,
    /// The first row above the header that holds anything.
    pub title: Option<String>,
}

struct Candidate {
    dialect: Dialect,
    names: Vec<String>,
    /// Whether any of its cells is in quotes.
    is_quoted: bool,
    /// How many rows above this one hold anything.
    rows_above: usize,
    /// Whether the row right above fills as many cells. If so, both rows are data.
    is_like_row_above: bool,
    end: usize,
}

impl Candidate {
    fn has_prose(&self) -> bool {
        self.names.iter().any(|name| name.split_whitespace().count() > 3)
    }

    /// Whether any cell could hardly be the name of a column, also in a script with no spaces.
    fn has_data(&self) -> bool {
        let is_data = |cell: &String| {
            cell.ends_with(['?', '.', '？', '。'])
                || cell.chars().filter(|c| !c.is_ascii()).count() > 6
        };
        self.has_prose() || self.names.iter().any(is_data)
    }
}

/// Finds the header in `head`. Returns `None` if `head` is the whole file and holds nothing.
pub(super) fn find(
    head: &[u8],
    is_whole: bool,
    format: InputFormat,
    reader: &Reader,
) -> Result<Option<LocatedHeader>, Problem> {
    // Excel reads and writes a first line such as `sep=;`, which names the delimiter.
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
            quoting: match (reader.reading.quoting, delimiter, format) {
                (Quoting::Auto, b'\t' | b'|', _) | (Quoting::Auto, b'\n', InputFormat::Tsv) => {
                    Quoting::Auto
                }
                (Quoting::Auto, ..) => Quoting::Csv,
                (given, ..) => given,
            },
        });
    let candidates: Vec<_> =
        dialects.flat_map(|dialect| first_rows(head, start, is_whole, dialect)).collect();
    let has = |field: &str| {
        candidates.iter().flat_map(|row| &row.names).any(|name| is_alike(name, field))
    };
    let main_fields = reader.mapping.main_fields();
    let field = *main_fields.iter().find(|field| has(field)).unwrap_or(&main_fields[0]);
    let names_text = |row: &&Candidate| row.names.iter().any(|name| is_alike(name, field));
    let chosen = candidates
        .iter()
        .filter(names_text)
        .min_by_key(|row| (row.end, usize::MAX - row.names.len()))
        .filter(|row| !row.is_like_row_above);
    let takes_all = chosen.is_none() && reader.mapping.takes_all_fields();
    let made_up = takes_all.then(|| for_all_columns(&candidates, start)).flatten();
    let Some(Candidate { dialect, names, is_quoted, rows_above, end, .. }) =
        chosen.or(made_up.as_ref())
    else {
        let is_blank =
            head[start..].iter().all(|byte| b" \r\"".contains(byte) || DELIMITERS.contains(byte));
        return if is_blank && is_whole {
            Ok(None)
        } else if !is_whole && is_cut_in_header(head, &candidates) {
            let limit = counted(HEAD_BYTES, "byte");
            let message = format!("its header does not end within the limit of {limit}");
            Err(Problem::new(
                message,
                "save only the columns that are needed, or save it as Parquet",
            ))
        } else {
            Err(no_header(&candidates, field, format, reader))
        };
    };
    let found_delimiter = dialect.delimiter;
    let dialect = Dialect {
        delimiter: if names.len() == 1 { b'\n' } else { dialect.delimiter },
        // A program that quotes the header quotes all that needs it.
        quoting: if *is_quoted { Quoting::Csv } else { dialect.quoting },
        ..*dialect
    };
    let mut fields = Vec::from_iter(names.iter().map(Field::text));
    let as_found = Dialect { delimiter: found_delimiter, ..dialect };
    let has_row_names =
        *is_quoted && has_row_names(&head[*end..], is_whole, as_found, names.len())?;
    if has_row_names {
        fields.insert(0, Field::text(""));
    }
    let read = reader.columns_to_read(&fields)?;
    let column = |name: &&str| Some((name.to_string(), position(&fields, name)?));
    let last_needed = read.needed.iter().filter_map(|name| position(&fields, name)).max();
    let header = Header {
        dialect: if has_row_names { as_found } else { dialect },
        columns: read.needed.iter().chain(&read.others).filter_map(column).collect(),
        min_cells: if has_row_names { fields.len() } else { last_needed.map_or(0, |at| at + 1) },
        fields,
    };
    let title =
        candidates.iter().find(|row| *rows_above > 0 && row.dialect.delimiter == found_delimiter);
    Ok(Some(LocatedHeader {
        header,
        end: *end,
        title: title.map(|row| row.names.join(" ").trim().into()),
    }))
}

/// The header of a table whose columns are all read, and have no known names. Its delimiter is one
/// that gives most of the rows as many cells. If the first such row has data, it is a record itself.
fn for_all_columns(candidates: &[Candidate], start: usize) -> Option<Candidate> {
    let first = candidates.iter().max_by_key(|row| {
        let rows =
            candidates.iter().filter(|other| other.dialect.delimiter == row.dialect.delimiter);
        let rows_alike = rows.clone().filter(|other| other.names.len() == row.names.len()).count();
        let is_divided = row.names.len() > 1 && 2 * rows_alike > rows.count();
        let is_one_column = row.dialect.delimiter == b'\n';
        (is_divided, is_one_column, rows_alike, row.names.len(), Reverse(row.end))
    })?;
    let names = (1..=first.names.len()).map(|number| number.to_string()).collect();
    let (rows_above, end) =
        if first.has_data() { (0, start) } else { (first.rows_above, first.end) };
    Some(Candidate { names, rows_above, end, ..*first })
}

fn first_rows(head: &[u8], mut at: usize, is_whole: bool, dialect: Dialect) -> Vec<Candidate> {
    let (mut rows, mut cells, mut filled_above) = (Vec::new(), Vec::new(), 0);
    while at < head.len() && rows.len() <= MAX_TITLE_ROWS {
        let bytes = &head[at..];
        let Ok(row) = dialect.row(bytes, is_whole, usize::MAX, &mut cells) else { break };
        let is_padded = cells.len() > 1
            && cells[1..].iter().all(|cell| bytes[cell.bytes.clone()].starts_with(b" "));
        let dialect = Dialect { is_padded, ..dialect };
        let names = dialect
            .row(&bytes[..row.length], true, usize::MAX, &mut cells)
            .map(|_| names(bytes, &cells));
        at += row.length;
        let names = names.unwrap_or_default();
        let filled = filled(&names);
        let is_like_row_above = std::mem::replace(&mut filled_above, filled) >= filled.max(2);
        if filled > 0 {
            rows.push(Candidate {
                dialect,
                names,
                is_quoted: cells.iter().any(|cell| cell.is_quoted),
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

/// Whether `head` ends within a long line, and has nothing like a header before that.
fn is_cut_in_header(head: &[u8], candidates: &[Candidate]) -> bool {
    let last_line_start = memchr::memrchr(b'\n', head).unwrap_or(0);
    last_line_start < head.len() / 2 && candidates.iter().all(|row| filled(&row.names) < 2)
}

/// R's `write.table` begins each row with its quoted number or name, and gives that no name in the header.
/// Rows that end in a delimiter have a cell too many as well, but that one is empty.
fn has_row_names(
    mut rows: &[u8],
    is_whole: bool,
    dialect: Dialect,
    name_count: usize,
) -> Result<bool, Problem> {
    let (mut cells, mut count, mut filled, mut numbered) = (Vec::new(), 0, 0, 0);
    while !rows.is_empty()
        && let Ok(row) = dialect.row(rows, is_whole, name_count + 2, &mut cells)
    {
        let (bytes, rest) = rows.split_at(row.length);
        rows = rest;
        if row.has_stray_quote || bytes.trim_ascii().is_empty() {
            continue;
        }
        let (first, last) = (&cells[0], &cells[cells.len() - 1]);
        let is_number = !first.bytes.is_empty()
            && bytes[first.bytes.clone()].iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
        if row.cell_count != name_count + 1 || !first.is_quoted {
            return Ok(false);
        }
        count += 1;
        numbered += usize::from(is_number);
        filled += usize::from(!last.bytes.is_empty());
    }
    match filled {
        1.. if numbered == count || filled == count => Ok(true),
        _ if numbered < count || count == 0 => Ok(false),
        _ => {
            let message = "its rows have one cell more than its header, which may be their first or their last";
            Err(Problem::new(message, "add a name for that column to the header").of_settings())
        }
    }
}

fn names(row: &[u8], cells: &[Cell]) -> Vec<String> {
    cells.iter().map(|cell| String::from_utf8_lossy(&row[cell.bytes.clone()]).into()).collect()
}

/// Shows the row that most looks like a header: the first, by the delimiter that divides it most.
fn no_header(
    candidates: &[Candidate],
    field: &str,
    format: InputFormat,
    reader: &Reader,
) -> Problem {
    let likeliest = candidates.iter().min_by_key(|row| {
        (row.has_prose(), filled(&row.names) < 2, row.end, usize::MAX - filled(&row.names))
    });
    let fields = Vec::from_iter(likeliest.into_iter().flat_map(|row| &row.names).map(Field::text));
    let hint = reader
        .columns_to_read(&fields)
        .err()
        .map_or("name a column".into(), |problem| problem.hint);
    if reader.mapping.benchmark_fields.is_some() {
        return Problem::new(FieldList::of_table(&fields).absence(field), hint);
    }
    let hint = format!(
        "{hint}; a {format} file needs a header row, and one with nothing but a text on each line reads with --input-format lines"
    );
    Problem::new(FieldList::of_table(&fields).absence(field), hint)
}
