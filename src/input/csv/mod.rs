//! CSV and TSV, as spreadsheets and scripts save them.

mod header;
mod quoting;
mod row;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::sync::Arc;

use super::batch::Content;
use super::fault::Problem;
use super::fields::Field;
use super::record::{Found, Record, Values};
use super::stream::{self, Buffer, Frame, Framing, Span, Stream, UnifiedNewlines, line_breaks};
use super::{Emit, Label, Reader, Stop};
use crate::base::words::{counted, quoted};
use crate::job::{InputFormat, Quoting};
use quoting::Evidence;
use row::{Cell, Dialect, NeedsMore, Row};

/// The header lies within this much of the start.
const HEAD_BYTES: u64 = 256 << 10;

pub(super) struct Header {
    dialect: Dialect,
    fields: Vec<Field>,
    /// Each name that is read, and its column.
    columns: Vec<(String, usize)>,
    /// A row with fewer cells is bad.
    min_cells: usize,
}

pub(super) struct CsvRecord<'a> {
    header: &'a Header,
    row: &'a str,
    cells: &'a [Cell],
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
        let found = header::find(&text.head, is_whole, format, self);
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
        let evidence = (header.dialect.quoting == Quoting::Auto)
            .then(|| Evidence::of_head(&text.head[end..], is_whole, &header));
        text.all.read_exact(&mut text.head[..end]).expect("the head is in memory");
        let mut rows = Rows { header: header.into(), cells: Vec::new(), evidence };
        self.read_framed(label, text.all, &mut rows, line, emit).map(drop)
    }
}

struct Rows {
    header: Arc<Header>,
    cells: Vec<Cell>,
    /// Unless it is settled whether the file has quoting.
    evidence: Option<Evidence>,
}

impl Framing for Rows {
    fn next(&mut self, bytes: &[u8], at_end: bool) -> Frame {
        let Ok(row) = self.header.row(bytes, at_end, &mut self.cells) else {
            return Frame::NeedsMore;
        };
        if let Some(evidence) = &mut self.evidence
            && let Err(problem) = evidence.add(bytes, &row, &self.cells, &self.header)
        {
            return Frame::Broken(0, problem);
        }
        let Row { length, has_stray_quote, has_filled_extra, .. } = row;
        let cells = self.cells.iter().map(|cell| &bytes[cell.bytes.clone()]);
        // In a single column, `""` is how a writer tells an empty text from an empty row.
        let is_empty = bytes[..length]
            .iter()
            .all(|byte| byte.is_ascii_whitespace() || *byte == self.header.dialect.delimiter);
        // Files that were joined with `cat` repeat their header.
        let names = self.header.fields.iter().map(|field| field.name.as_bytes());
        let is_header = names.len() > 1 && !has_filled_extra && cells.map(without_mark).eq(names);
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
    fn row(&self, bytes: &[u8], at_end: bool, cells: &mut Vec<Cell>) -> Result<Row, NeedsMore> {
        self.dialect.row(bytes, at_end, self.fields.len(), cells)
    }

    pub fn record<'a>(
        &'a self,
        row: &'a str,
        cells: &'a mut Vec<Cell>,
    ) -> Result<CsvRecord<'a>, Problem> {
        let Ok(parsed @ Row { has_stray_quote: false, .. }) = self.row(row.as_bytes(), true, cells)
        else {
            return Err(Problem::new(
                "a cell opens with a quote, but does not end with one",
                "put the whole cell in quotes and double those inside it; if the file has no quoting, \
                 pass --quoting none; or pass --on-error skip",
            ));
        };
        // Spreadsheets add and leave out empty cells at the end of a row.
        if parsed.has_filled_extra || parsed.cell_count < self.min_cells {
            let count = counted(parsed.cell_count as u64, "cell");
            return Err(Problem::new(
                format!("the row has {count}, but the header has {}", self.fields.len()),
                "put a cell that holds the delimiter or a line break in quotes, or pass --on-error skip",
            ));
        }
        Ok(CsvRecord { header: self, row, cells })
    }
}

impl Record for CsvRecord<'_> {
    fn noun(&self) -> &'static str {
        "column"
    }

    fn get<'t>(
        &'t self,
        name: &str,
        unquoted: &'t mut String,
        _: &mut Values,
    ) -> Result<Found<'t>, Problem> {
        Ok(match self.header.columns.iter().find(|(known, _)| known == name) {
            Some(&(_, at)) => self
                .cells
                .get(at)
                .map_or(Found::Null, |cell| Found::Text(cell.text(self.row, unquoted))),
            None => Found::Absent,
        })
    }

    fn fields(&self) -> Vec<Field> {
        self.header.fields.clone()
    }

    /// Semicolons are the delimiter where the comma is the decimal mark.
    fn has_decimal_comma(&self) -> bool {
        self.header.dialect.delimiter == b';'
    }
}
