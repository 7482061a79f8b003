//! Splits one row into cells.
//!
//! The `csv` crate never fails: a stray quote swallows the rows after it, and `"Hi," she said`
//! loses its quotes. Here a cell is quoted only if it also ends as a quoted cell must.

use std::ops::Range;

use memchr::{memchr, memchr2};

use crate::job::Quoting;

#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    /// The delimiter is a line feed where there is only one column.
    pub delimiter: u8,
    /// Whether spaces follow each delimiter, as people type them.
    pub is_padded: bool,
    /// With `Auto`, a quote that opens no proper cell is text.
    pub quoting: Quoting,
}

pub(super) struct Cell {
    /// Where the cell lies in its row, without the quotes around it.
    pub bytes: Range<usize>,
    pub is_quoted: bool,
}

impl Cell {
    pub fn text<'a>(&self, row: &'a str, unquoted: &'a mut String) -> &'a str {
        let written = &row[self.bytes.clone()];
        if !self.is_quoted || memchr(b'"', written.as_bytes()).is_none() {
            return written;
        }
        unquoted.clear();
        let mut start = 0;
        for second_quote in memchr::memchr_iter(b'"', written.as_bytes()).skip(1).step_by(2) {
            unquoted.push_str(&written[start..second_quote]);
            start = second_quote + 1;
        }
        unquoted.push_str(&written[start..]);
        unquoted
    }
}

pub(super) struct Row {
    /// The row's length in bytes, with its line break.
    pub length: usize,
    /// Whether a quote opens no proper cell. The row then ends with the line that the quote is on.
    pub has_stray_quote: bool,
    /// How many cells the row has, including those that were not kept.
    pub cell_count: usize,
    /// Whether a cell that was not kept holds anything.
    pub has_filled_extra: bool,
}

/// The bytes ended before the end of the row was clear.
pub(super) struct NeedsMore;

impl Dialect {
    /// The row at the start of `bytes`, whose first `max_cells` replace `cells`.
    pub fn row(
        self,
        bytes: &[u8],
        at_end: bool,
        max_cells: usize,
        cells: &mut Vec<Cell>,
    ) -> Result<Row, NeedsMore> {
        let or_end =
            |found: Option<usize>| found.or(at_end.then_some(bytes.len())).ok_or(NeedsMore);
        let through = |end: usize| bytes.len().min(end + 1);
        cells.clear();
        let mut at = 0;
        let mut row =
            Row { length: 0, has_stray_quote: false, cell_count: 0, has_filled_extra: false };
        loop {
            at = self.after_padding(bytes, at);
            let is_quote = bytes.get(at) == Some(&b'"') && self.quoting != Quoting::None;
            let quoted = if is_quote { self.quoted_cell(bytes, at, at_end)? } else { None };
            let (cell, end) = match quoted {
                Some(found) => found,
                None if is_quote && self.quoting == Quoting::Csv => {
                    let line_end = or_end(memchr(b'\n', &bytes[at..]).map(|found| at + found))?;
                    return Ok(Row { length: through(line_end), has_stray_quote: true, ..row });
                }
                None => {
                    let end = or_end(
                        memchr2(self.delimiter, b'\n', &bytes[at..]).map(|found| at + found),
                    )?;
                    let has_cr = bytes[at..through(end)].ends_with(b"\r\n");
                    (Cell { bytes: at..end - usize::from(has_cr), is_quoted: false }, end)
                }
            };
            row.cell_count += 1;
            match cells.len() < max_cells {
                true => cells.push(cell),
                false => row.has_filled_extra |= !cell.bytes.is_empty(),
            }
            if matches!(bytes.get(end), None | Some(b'\n')) {
                return Ok(Row { length: through(end), ..row });
            }
            at = end + 1;
        }
    }

    fn after_padding(self, bytes: &[u8], at: usize) -> usize {
        at + bytes[at..].iter().take_while(|&&byte| self.is_padded && byte == b' ').count()
    }

    /// The cell that opens at `open`, and the place of the delimiter or line feed after it.
    fn quoted_cell(
        self,
        bytes: &[u8],
        open: usize,
        at_end: bool,
    ) -> Result<Option<(Cell, usize)>, NeedsMore> {
        let mut from = open + 1;
        while let Some(close) = memchr(b'"', &bytes[from..]).map(|found| from + found) {
            if bytes.get(close + 1) == Some(&b'"') {
                from = close + 2;
                continue;
            }
            let after = self.after_padding(bytes, close + 1);
            let end = match &bytes[after..] {
                [] | [b'\r'] if !at_end => return Err(NeedsMore),
                [b'\r', b'\n', ..] => after + 1,
                [] | [b'\n', ..] => after,
                [next, ..] if *next == self.delimiter => after,
                _ => return Ok(None),
            };
            return Ok(Some((Cell { bytes: open + 1..close, is_quoted: true }, end)));
        }
        if at_end { Ok(None) } else { Err(NeedsMore) }
    }
}
