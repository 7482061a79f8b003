//! Parquet and Arrow. Both decode to Arrow's record batches, and from there they are one.

mod cells;
mod ipc;
mod parquet;

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, Fields};

pub(super) use self::parquet::RowGroup;

use super::batch::{Content, Visitor};
use super::condition::Condition;
use super::dialogue::{Others, no_prompt};
use super::fault::Problem;
use super::fields::{
    absence, compared_column, is_label, no_loss_ranges, position, ranges_column, text_field_hint,
};
use super::stream::BATCH_BYTES;
use super::{Emit, Fault, Label, Outcome, Reader, Stop, Text};
use crate::Result;
use crate::config::Reading;
use crate::words::quoted;
use cells::Column;

/// A column's place in the schema, and then in each struct around it.
type Path = Vec<usize>;

/// Rows of the columns that are needed.
pub(super) struct Columns {
    text: Column,
    /// One for each condition.
    compared: Vec<Column>,
    ranges: Option<Column>,
    others: Others<Column>,
    rows: Range<usize>,
    /// The rows of the file before row 0 of the columns.
    rows_before: u64,
    pub bytes: usize,
}

/// Where the needed columns are in a schema.
struct Needed {
    text: Path,
    compared: Vec<Path>,
    ranges: Option<Path>,
    others: Others<Path>,
}

/// A column that is no struct, under its dotted name.
struct Leaf<'a> {
    name: String,
    path: Path,
    kind: &'a DataType,
}

impl AsRef<str> for Leaf<'_> {
    fn as_ref(&self) -> &str {
        &self.name
    }
}

fn leaves(fields: &Fields) -> Vec<Leaf<'_>> {
    let mut all = Vec::new();
    for (at, field) in fields.iter().enumerate() {
        match field.data_type() {
            DataType::Struct(inner) => all.extend(leaves(inner).into_iter().map(|leaf| Leaf {
                name: format!("{}.{}", field.name(), leaf.name),
                path: [&[at], &leaf.path[..]].concat(),
                kind: leaf.kind,
            })),
            kind => all.push(Leaf { name: field.name().clone(), path: vec![at], kind }),
        }
    }
    all
}

impl Needed {
    fn find(fields: &Fields, reading: &Reading, conditions: &[Condition]) -> Result<Self, Problem> {
        let leaves = leaves(fields);
        let text_field = reading.main_field(|field| position(&leaves, field).is_some());
        let refuse = |message| {
            let texts: Vec<_> = leaves
                .iter()
                .filter(|leaf| cells::holds_text(leaf.kind) && !is_label(&leaf.name))
                .collect();
            let usual = texts
                .iter()
                .find(|leaf| ["content", "body", "document", "code"].contains(&leaf.as_ref()));
            let likeliest = usual.or(texts.first().filter(|_| texts.len() == 1));
            Problem::new(
                message,
                text_field_hint("column", likeliest.map(|leaf| leaf.name.as_str())),
            )
        };
        let text = position(&leaves, text_field)
            .ok_or_else(|| refuse(absence("column", &leaves, text_field)))?;
        let Leaf { path, kind, .. } = &leaves[text];
        if !(cells::holds_text(kind) || reading.has_messages() && cells::is_list(kind)) {
            return Err(refuse(format!("column {} holds {kind}, not text", quoted(text_field))));
        }
        let compared = conditions.iter().map(|condition| {
            let Leaf { path, kind, .. } = &leaves[compared_column(&leaves, &condition.field)?];
            cells::is_comparable(kind)
                .then(|| path.clone())
                .ok_or_else(|| condition.incomparable(&kind.to_string()))
        });
        let ranges = ranges_column(&leaves, reading.loss_mask).map(|at| leaves[at].path.clone());
        let others = reading.other_columns(&leaves)?.map(|at| Some(&leaves[at?]));
        if let Some(Leaf { name, kind, .. }) =
            others[0].filter(|leaf| !cells::holds_text(leaf.kind))
        {
            return Err(no_prompt(format!("column {} holds {kind}, not text", quoted(name))));
        }
        let others = others.map(|leaf| Some(leaf?.path.clone()));
        Ok(Self {
            text: path.clone(),
            ranges,
            others,
            compared: compared.collect::<Result<_, _>>()?,
        })
    }
}

fn column(batch: &RecordBatch, path: &[usize]) -> Column {
    let mut array = batch.column(path[0]);
    let mut nulls = array.logical_nulls();
    for &at in &path[1..] {
        array = array.as_struct().column(at);
        nulls = arrow_buffer::NullBuffer::union(nulls.as_ref(), array.logical_nulls().as_ref());
    }
    Column::new(array, nulls)
}

impl Reader<'_> {
    fn needed(&self, label: &Label, fields: &Fields) -> Result<Needed, Stop> {
        self.records_seen.store(true, Relaxed);
        Needed::find(fields, self.reading, &self.conditions)
            .map_err(|problem| problem.in_file(&label.name).into())
    }

    /// For a batch whose schema may be unlike the last one's.
    pub(super) fn emit_fed_rows(
        &self,
        label: &Label,
        batch: &RecordBatch,
        rows_before: u64,
        emit: Emit,
    ) -> Result<usize, Stop> {
        if batch.num_rows() == 0 {
            return Ok(0);
        }
        let needed = self.needed(label, batch.schema().fields());
        // Under `--on-error skip`, all later batches would be lost with this one.
        let needed = needed.map_err(|stop| match stop {
            Stop::Fault(fault) => Fault::from(fault.error).on_line(rows_before + 1).into(),
            other => other,
        })?;
        self.emit_rows(label, batch, &needed, rows_before, emit)
    }

    /// Hands out a record batch in parts of the usual size. Returns the bytes of its texts.
    fn emit_rows(
        &self,
        label: &Label,
        batch: &RecordBatch,
        needed: &Needed,
        rows_before: u64,
        emit: Emit,
    ) -> Result<usize, Stop> {
        let text = column(batch, &needed.text);
        let compared: Vec<_> = needed.compared.iter().map(|path| column(batch, path)).collect();
        let ranges = needed.ranges.as_ref().map(|path| column(batch, path));
        let others = needed.others.each_ref().map(|path| Some(column(batch, path.as_ref()?)));
        let listed_bytes = text.bytes_per_list();
        let (mut start, mut bytes, mut all_bytes) = (0, 0, 0);
        for row in 0..batch.num_rows() {
            bytes += text.bytes(row).len() + listed_bytes + 1;
            if bytes >= BATCH_BYTES || row + 1 == batch.num_rows() {
                let (text, compared, rows) = (text.clone(), compared.clone(), start..row + 1);
                emit(label.batch(
                    Content::Columns(Box::new(Columns {
                        text,
                        compared,
                        ranges: ranges.clone(),
                        others: others.clone(),
                        rows,
                        rows_before,
                        bytes,
                    })),
                    false,
                ))?;
                (start, bytes, all_bytes) = (row + 1, 0, all_bytes + bytes);
            }
        }
        Ok(all_bytes)
    }

    pub(super) fn visit_columns(&self, columns: &Columns, visitor: &mut Visitor) -> Result<()> {
        for row in columns.rows.clone() {
            let (line, bytes) =
                (columns.rows_before + row as u64 + 1, columns.text.text_or_json(row));
            match self.check_length(&bytes, visitor.origin, line) {
                Ok(()) => visitor.record(line, self.outcome_of_row(columns, row, &bytes))?,
                Err(fault) => visitor.fault(line, fault)?,
            }
        }
        Ok(())
    }

    fn outcome_of_row<'t>(
        &self,
        columns: &Columns,
        row: usize,
        bytes: &'t [u8],
    ) -> Result<Outcome<'t>, Problem> {
        for (condition, column) in self.conditions.iter().zip(&columns.compared) {
            if let Some(reason) = condition.verdict(&column.written(row))? {
                return Ok(Outcome::Dropped(reason));
            }
        }
        let text = checked(bytes)?;
        let no_loss_ranges = no_loss_ranges(
            &columns.ranges.as_ref().map_or("".into(), |column| column.written(row)),
        )?;
        let mut others = Others::default();
        for (value, column) in others.iter_mut().zip(&columns.others) {
            if let Some(column) = column {
                *value = Some(checked(&column.text_or_json(row))?.to_owned());
            }
        }
        let text = Text { text, no_loss_ranges, ..Text::default() };
        self.reading.complete(text, others).map(Outcome::Text)
    }
}

fn checked(bytes: &[u8]) -> Result<&str, Problem> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| {
        Problem::new("the text is not valid UTF-8", "mend the row, or pass --on-error skip")
    })
}
