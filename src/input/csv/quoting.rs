//! `--quoting auto` with tabs and bars. Many such files have no quoting, and their texts may begin
//! or end with a quote. So quotes are taken away only from a file that shows that it has quoting.

use memchr::{memchr, memchr_iter};

use super::Header;
use super::row::{Cell, Row};
use crate::input::fault::Problem;

const JOINS_ROWS: &str = "a quote here would join lines that each look like a row";

/// What the rows so far have shown.
#[derive(Default)]
pub(super) struct Evidence {
    /// A row could only be read with quoting.
    has_quoting: bool,
    has_quoted_cell: bool,
    /// A quote stood where quoting allows none.
    has_plain_quote: bool,
}

/// What one row's quotes say.
#[derive(PartialEq)]
enum RowQuotes {
    Either(&'static str),
    /// A quote would join rows. Even in a file that has quoting, it may be a lone quote.
    JoinsRows,
    OnlyQuoted,
    NoQuotedCell,
}

impl Evidence {
    /// Looks ahead through the first rows, since a later one may explain an earlier.
    pub fn of_head(mut rows: &[u8], is_whole: bool, header: &Header) -> Self {
        let (mut evidence, mut cells) = (Self::default(), Vec::new());
        while !rows.is_empty()
            && let Ok(row) = header.row(rows, is_whole, &mut cells)
        {
            evidence.has_quoting |=
                quotes_of(&rows[..row.length], &cells, header) == RowQuotes::OnlyQuoted;
            rows = &rows[row.length..];
        }
        evidence
    }

    /// Takes the next row, and fails if it is not clear how to read it.
    pub fn add(
        &mut self,
        bytes: &[u8],
        row: &Row,
        cells: &[Cell],
        header: &Header,
    ) -> Result<(), Problem> {
        let bytes = &bytes[..row.length];
        if memchr(b'"', bytes).is_none() {
            return Ok(());
        }
        let has_plain_quote =
            |cell: &Cell| !cell.is_quoted && memchr(b'"', &bytes[cell.bytes.clone()]).is_some();
        let quotes = quotes_of(bytes, cells, header);
        self.has_plain_quote |= cells.iter().any(has_plain_quote);
        self.has_quoted_cell |= quotes != RowQuotes::NoQuotedCell;
        self.has_quoting |= quotes == RowQuotes::OnlyQuoted;
        let doubt = match quotes {
            RowQuotes::JoinsRows => JOINS_ROWS,
            RowQuotes::Either(doubt) if !self.has_quoting => doubt,
            _ if self.has_plain_quote && self.has_quoted_cell => {
                "up to here, some cells are enclosed in quotes, and others have quotes in their text"
            }
            _ => return Ok(()),
        };
        let hint = "pass --quoting none if quotes are part of the texts, or --quoting csv if they \
                    enclose cells";
        Err(Problem::new(doubt, hint).of_settings())
    }
}

fn quotes_of(bytes: &[u8], cells: &[Cell], header: &Header) -> RowQuotes {
    let quoted =
        || cells.iter().enumerate().filter(|(_, cell)| cell.is_quoted && !cell.bytes.is_empty());
    let holds = |byte| quoted().any(|(_, cell)| memchr(byte, &bytes[cell.bytes.clone()]).is_some());
    let delimiter = header.dialect.delimiter;
    let mut lines = bytes.strip_suffix(b"\n").unwrap_or(bytes).split(|&byte| byte == b'\n');
    let is_row = |line: &[u8]| memchr_iter(delimiter, line).count() + 1 == header.fields.len();
    let begins_as_row = lines.next().is_some_and(is_row);
    // With one column every line looks like a row, so that says less.
    let joins_rows = begins_as_row && holds(b'\n') && lines.any(is_row);
    if joins_rows && header.fields.len() > 1 {
        return RowQuotes::JoinsRows;
    }
    if holds(b'"') || (holds(b'\r') && !holds(b'\n')) {
        return RowQuotes::OnlyQuoted;
    }
    match (holds(b'\n'), holds(delimiter)) {
        (true, _) if joins_rows => return RowQuotes::Either(JOINS_ROWS),
        (false, true) if begins_as_row => {
            return RowQuotes::Either("quotes here would join what looks like several cells");
        }
        (true, _) | (_, true) => return RowQuotes::OnlyQuoted,
        _ => {}
    }
    match quoted().any(|(column, _)| header.columns.iter().any(|(_, read)| *read == column)) {
        true => RowQuotes::Either(
            "a cell here is in quotes that it does not need, which may be part of it",
        ),
        false => RowQuotes::NoQuotedCell,
    }
}
