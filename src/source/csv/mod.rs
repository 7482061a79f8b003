//! CSV and TSV, as spreadsheets and scripts save them.

mod header;
mod row;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::sync::Arc;

use super::batch::Content;
use super::dialogue::Others;
use super::fault::Problem;
use super::fields::no_loss_ranges;
use super::stream::{self, Buffer, Frame, Framing, Span, Stream, UnifiedNewlines, line_breaks};
use super::{Emit, Label, Outcome, Reader, Stop, Text};
use crate::config::InputFormat;
use crate::words::{counted, quoted};
use row::{Cell, Dialect, Row};

/// The header lies within this much of the start.
const HEAD_BYTES: u64 = 256 << 10;

pub(super) struct Header {
    dialect: Dialect,
    names: Vec<String>,
    /// The column of the text, and of each condition.
    text: usize,
    compared: Vec<usize>,
    ranges: Option<usize>,
    others: Others<usize>,
}

impl Reader<'_> {
    pub(super) fn read_csv(
        &self,
        label: &Label,
        text: Stream,
        format: InputFormat,
        emit: Emit,
    ) -> Result<(), Stop> {
        let name = &*label.name;
        let mut text = stream::peek(name, text, HEAD_BYTES)?;
        let mut is_whole = (text.head.len() as u64) < HEAD_BYTES;
        // Where rows end in LF, a CR in a cell is part of its text. Elsewhere it is how lines end.
        let first_break = text.head.iter().find(|byte| b"\r\n".contains(byte));
        if first_break == Some(&b'\r') && !self.reading.keep_cr {
            text = stream::peek(name, Box::new(UnifiedNewlines::new(text.all)), HEAD_BYTES)?;
            is_whole = (text.head.len() as u64) < HEAD_BYTES;
        }
        let found = header::find(&text.head, is_whole, format, self.reading, &self.conditions);
        let Some(header::Found { header, end, title }) =
            found.map_err(|problem| problem.in_file(name))?
        else {
            return Ok(());
        };
        if let Some(title) = title {
            self.selection.note(
                "passed over the title above the header of",
                &format!("{name} ({})", quoted(&title)),
            );
        }
        let line = 1 + line_breaks(&text.head[..end]);
        text.all.read_exact(&mut text.head[..end]).expect("the head is in memory");
        let mut rows =
            Rows { header: header.into(), cells: Vec::new(), may_have_joined_rows: false };
        let read = self.read_framed(label, text.all, &mut rows, line, emit);
        if rows.may_have_joined_rows {
            self.selection.note("quotes joined lines that each look like a row, which is wrong if there is no quoting, in", name);
        }
        read.map(drop)
    }
}

struct Rows {
    header: Arc<Header>,
    cells: Vec<Cell>,
    may_have_joined_rows: bool,
}

impl Framing for Rows {
    fn next(&mut self, bytes: &[u8], at_end: bool) -> Frame {
        let Ok(Row { length, has_stray_quote }) =
            self.header.dialect.row(bytes, at_end, &mut self.cells)
        else {
            return Frame::NeedsMore;
        };
        if self.header.dialect.delimiter == b'\t' && !self.may_have_joined_rows {
            let lines = bytes[..length].trim_ascii_end().split(|&byte| byte == b'\n');
            let is_row = |line: &[u8]| {
                memchr::memchr_iter(b'\t', line).count() + 1 == self.header.names.len()
                    && line[0] != b'\t'
            };
            self.may_have_joined_rows =
                line_breaks(&bytes[..length - 1]) > 0 && lines.into_iter().all(is_row);
        }
        let cells = self.cells.iter().map(|cell| &bytes[cell.bytes.clone()]);
        // In a single column, `""` is how a writer tells an empty text from an empty row.
        let is_empty = bytes[..length]
            .iter()
            .all(|byte| byte.is_ascii_whitespace() || *byte == self.header.dialect.delimiter);
        // Files that were joined with `cat` repeat their header.
        let names = self.header.names.iter().map(String::as_bytes);
        let is_header = names.len() > 1 && cells.map(without_mark).eq(names);
        if !has_stray_quote && (is_empty || is_header) {
            Frame::Gap(length)
        } else {
            Frame::Record(length)
        }
    }

    fn content(&self, buffer: Buffer, spans: Vec<Span>) -> Content {
        Content::CsvRows { buffer, spans, header: self.header.clone() }
    }
}

fn without_mark(cell: &[u8]) -> &[u8] {
    cell.strip_prefix("\u{feff}".as_bytes()).unwrap_or(cell)
}

impl Header {
    pub fn outcome<'t>(
        &self,
        row: &'t str,
        Reader { conditions, reading, .. }: &Reader,
        cells: &mut Vec<Cell>,
        unquoted: &'t mut String,
    ) -> Result<Outcome<'t>, Problem> {
        let parsed = self.dialect.row(row.as_bytes(), true, cells);
        if !parsed.is_ok_and(|parsed| !parsed.has_stray_quote) {
            return Err(Problem::new(
                "a cell opens with a quote, but does not end with one",
                "put the whole cell in quotes and double those inside it, or pass --on-error skip",
            ));
        }
        // Spreadsheets add and leave out empty cells at the end of a row.
        let has_extra = cells.iter().skip(self.names.len()).any(|cell| !cell.bytes.is_empty());
        if has_extra || cells.len() <= self.text {
            return Err(Problem::new(
                format!(
                    "the row has {}, but the header has {}",
                    counted(cells.len() as u64, "cell"),
                    self.names.len()
                ),
                "put a cell that holds the delimiter or a line break in quotes, or pass --on-error skip",
            ));
        }
        for (condition, &column) in conditions.iter().zip(&self.compared) {
            let value = cells.get(column).map_or("", |cell| cell.text(row, unquoted));
            // Semicolons are the delimiter where the comma is the decimal mark.
            let verdict = match self.dialect.delimiter == b';' && condition.is_numeric() {
                true => condition.verdict(&value.replace(',', ".")),
                false => condition.verdict(value),
            };
            if let Some(reason) = verdict? {
                return Ok(Outcome::Dropped(reason));
            }
        }
        let ranges = self.ranges.and_then(|column| cells.get(column));
        let no_loss_ranges = no_loss_ranges(ranges.map_or("", |cell| cell.text(row, unquoted)))?;
        let others =
            self.others.map(|column| Some(cells.get(column?)?.text(row, unquoted).to_owned()));
        let text = cells[self.text].text(row, unquoted);
        reading
            .complete(Text { text, no_loss_ranges, ..Text::default() }, others)
            .map(Outcome::Text)
    }
}
