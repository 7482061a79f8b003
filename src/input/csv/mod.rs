//! CSV and TSV, as spreadsheets and scripts save them.

mod header;
mod quoting;
mod row;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::sync::Arc;

use super::batch::{Records, Visitor};
use super::fault::Problem;
use super::fields::{Field, FieldList};
use super::record::{FieldValue, Lookup, Record};
use super::stream::framed::{self, Frame, Framed, Framing};
use super::stream::{self, Peeked, UnifiedNewlines, line_breaks};
use super::{FileReader, Stop};
use crate::Result;
use crate::base::words::{counted, quoted};
use crate::job::{InputFormat, Quoting};
use header::LocatedHeader;
use quoting::Evidence;
use row::{Cell, Dialect, NeedsMore, Row};

/// The header lies within this much of the start.
const HEAD_BYTES: u64 = 256 << 10;

struct Header {
    dialect: Dialect,
    fields: Vec<Field>,
    /// Each name that is read, and its column.
    columns: Vec<(String, usize)>,
    /// A row with fewer cells is bad.
    min_cells: usize,
}

struct CsvRecord<'a> {
    header: &'a Header,
    row: &'a str,
    cells: &'a [Cell],
}

pub(super) fn read(
    file: &mut FileReader,
    content: Peeked,
    format: InputFormat,
) -> Result<(), Stop> {
    let (name, reader) = (file.name(), file.reader);
    let mut text = stream::peek(name, file.decoded(content)?, HEAD_BYTES)?;
    // Where rows end in LF, a CR in a cell is part of its text. Elsewhere it is how lines end.
    let first_break = text.head.iter().find(|byte| b"\r\n".contains(byte));
    if first_break == Some(&b'\r') && !reader.reading.keep_cr {
        text = stream::peek(name, Box::new(UnifiedNewlines::new(text.all)), HEAD_BYTES)?;
    }
    let is_whole = (text.head.len() as u64) < HEAD_BYTES;
    let found = header::find(&text.head, is_whole, format, reader);
    let found = found.map_err(|problem| problem.in_file(name))?;
    let Some(LocatedHeader { header, end, title }) = found else { return Ok(()) };
    if let Some(title) = title {
        let place = format!("{name} ({})", quoted(&title));
        reader.selection.note("passed over the title above the header of", &place);
    }
    let line = 1 + line_breaks(&text.head[..end]);
    let evidence = (header.dialect.quoting == Quoting::Auto)
        .then(|| Evidence::of_head(&text.head[end..], is_whole, &header));
    text.all.read_exact(&mut text.head[..end]).expect("the head is in memory");
    let mut framing = RowFraming { header: header.into(), cells: Vec::new(), evidence };
    framed::read(file, text.all, &mut framing, line).map(drop)
}

struct RowFraming {
    header: Arc<Header>,
    cells: Vec<Cell>,
    /// What the rows show of the file's quoting; `None` if that is settled already.
    evidence: Option<Evidence>,
}

impl Framing for RowFraming {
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

    fn records(&self, framed: Framed) -> Box<dyn Records> {
        Box::new(CsvRows { framed, header: self.header.clone() })
    }
}

struct CsvRows {
    framed: Framed,
    header: Arc<Header>,
}

impl Records for CsvRows {
    fn bytes(&self) -> usize {
        self.framed.bytes()
    }

    fn visit(self: Box<Self>, visitor: &mut Visitor) -> Result<()> {
        let (Self { framed, header }, mut cells) = (*self, Vec::new());
        framed.visit_each(visitor, |row, line, visitor| match header.record(row, &mut cells) {
            Ok(record) => visitor.visit_record(&record, line),
            Err(problem) => visitor.sink.record(line, Err(problem)),
        })
    }
}

fn without_mark(cell: &[u8]) -> &[u8] {
    cell.strip_prefix("\u{feff}".as_bytes()).unwrap_or(cell)
}

impl Header {
    fn row(&self, bytes: &[u8], at_end: bool, cells: &mut Vec<Cell>) -> Result<Row, NeedsMore> {
        self.dialect.row(bytes, at_end, self.fields.len(), cells)
    }

    fn record<'a>(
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
    fn get<'t>(&'t self, lookup: Lookup<'_, 't>) -> Result<FieldValue<'t>, Problem> {
        let column = self.header.columns.iter().find(|(known, _)| known == lookup.name);
        Ok(match column.map(|&(_, at)| self.cells.get(at)) {
            Some(Some(cell)) => FieldValue::Text(cell.text(self.row, lookup.buffer)),
            Some(None) => FieldValue::Null,
            None => FieldValue::Absent,
        })
    }

    fn fields(&self) -> FieldList {
        FieldList::of_table(&self.header.fields)
    }

    /// Semicolons are the delimiter where the comma is the decimal mark.
    fn has_decimal_comma(&self) -> bool {
        self.header.dialect.delimiter == b';'
    }
}
