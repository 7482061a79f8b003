//! Parquet and Arrow. Both decode to Arrow's record batches, and from there they are one.

mod cells;
pub(super) mod ipc;
mod pages;
pub(super) mod parquet;
mod schema;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_schema::Fields;

use super::batch::{Records, Visitor};
use super::fault::Problem;
use super::fields::{Field, FieldKind, FieldList, locate};
use super::record::{FieldValue, Lookup, Record};
use super::stream::BATCH_BYTES;
use super::{Fault, FileReader, Reader, Stop};
use crate::Result;
use cells::Column;
use schema::Place;

/// Some rows of a record batch.
struct TableRows {
    table: Arc<Table>,
    rows: Range<usize>,
    /// The rows of the file before row 0 of the columns.
    rows_before: u64,
    bytes: usize,
}

/// The columns of a record batch that are read.
struct Table {
    needed: Arc<Needed>,
    /// The column of each of `needed.names`, in that order.
    columns: Vec<Column>,
}

/// The columns of a schema that are read.
struct Needed {
    fields: Vec<Field>,
    names: Vec<Name>,
    /// Whether a struct's nulls are left out, as the keys that a message does not have.
    omits_nulls: bool,
}

/// A name that is read, whose first `column_bytes` are a column's.
struct Name {
    name: String,
    column_bytes: usize,
    place: Place,
}

struct TableRecord<'a> {
    table: &'a Table,
    row: usize,
}

impl Needed {
    fn of(file: &FileReader, fields: &Fields) -> Result<Arc<Self>, Fault> {
        let Reader { reading, mapping, records_seen, .. } = file.reader;
        records_seen.store(true, Relaxed);
        let (fields, places) = schema::columns(fields);
        let read =
            file.reader.columns_to_read(&fields).map_err(|problem| problem.in_file(file.name()))?;
        let mut names = Vec::new();
        for name in read.needed.into_iter().chain(read.others) {
            let (at, column_bytes) =
                locate(&fields, name).expect("only names that are found are read");
            let place = places[at].clone();
            if mapping.lone_field() == Some(name)
                && !matches!(fields[at].kind, FieldKind::Text | FieldKind::Open)
            {
                let holds = match fields[at].kind {
                    FieldKind::Record => "records".into(),
                    _ => place.field.data_type().to_string(),
                };
                return Err(mapping.no_text_column(&fields, name, &holds).in_file(file.name()));
            }
            names.push(Name { name: name.into(), column_bytes, place });
        }
        Ok(Self { fields, names, omits_nulls: reading.is_chat() }.into())
    }

    /// The numbers of the columns in which Parquet stores all that is read.
    fn stored_columns(&self) -> Vec<usize> {
        let leaves = self.names.iter().flat_map(|name| name.place.leaves.clone());
        BTreeSet::from_iter(leaves).into_iter().collect()
    }
}

fn column(batch: &RecordBatch, Place { path, field, .. }: &Place) -> Column {
    let mut array = batch.column(path[0]);
    let mut nulls = array.logical_nulls();
    for &at in &path[1..] {
        array = array.as_struct().column(at);
        nulls = NullBuffer::union(nulls.as_ref(), array.logical_nulls().as_ref());
    }
    Column::new(field, array, nulls)
}

/// Hands out a record batch from a feed, whose schema may be unlike the last one's.
pub(super) fn emit_fed_rows(
    file: &mut FileReader,
    batch: &RecordBatch,
    rows_before: u64,
) -> Result<usize, Stop> {
    if batch.num_rows() == 0 {
        return Ok(0);
    }
    let needed = Needed::of(file, batch.schema().fields());
    // Under `--on-error skip`, all later batches would be lost with this one.
    let needed = needed.map_err(|fault| Fault::from(fault.error).on_line(rows_before + 1))?;
    emit_rows(file, batch, &needed, rows_before)
}

/// Hands out a record batch in parts of the usual size. Returns the bytes of what is read.
fn emit_rows(
    file: &mut FileReader,
    batch: &RecordBatch,
    needed: &Arc<Needed>,
    rows_before: u64,
) -> Result<usize, Stop> {
    let columns = needed.names.iter().map(|name| column(batch, &name.place)).collect();
    let table = Arc::new(Table { needed: needed.clone(), columns });
    let (mut start, mut bytes, mut all_bytes) = (0, 0, 0);
    for row in 0..batch.num_rows() {
        // A weight only decides where a batch ends, so it is capped to keep the sum from overflowing.
        // The row's memory is claimed when it is read.
        let weight = table.columns.iter().map(|column| column.weight(row).min(u32::MAX.into()));
        bytes += weight.sum::<u64>() as usize + 1;
        if bytes >= BATCH_BYTES || row + 1 == batch.num_rows() {
            let rows = TableRows { table: table.clone(), rows: start..row + 1, rows_before, bytes };
            file.emit_batch(Box::new(rows), false)?;
            (start, bytes, all_bytes) = (row + 1, 0, all_bytes + bytes);
        }
    }
    Ok(all_bytes)
}

impl Records for TableRows {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn visit(self: Box<Self>, visitor: &mut Visitor) -> Result<()> {
        let Self { table, rows, rows_before, .. } = *self;
        for row in rows {
            let line = rows_before + row as u64 + 1;
            let check = |column: &Column| visitor.check_length(column.bytes(row), line);
            match table.columns.iter().try_for_each(check) {
                Ok(()) => visitor.visit_record(&TableRecord { table: &table, row }, line)?,
                Err(fault) => visitor.sink.fault(line, fault)?,
            }
        }
        Ok(())
    }
}

impl Record for TableRecord<'_> {
    fn get<'t>(&'t self, lookup: Lookup<'_, 't>) -> Result<FieldValue<'t>, Problem> {
        let Lookup { name, buffer: written, tracker } = lookup;
        let (Table { needed, columns }, row) = (self.table, self.row);
        let Some((found, column)) =
            needed.names.iter().zip(columns).find(|(one, _)| one.name == name)
        else {
            return Ok(FieldValue::Absent);
        };
        if column.is_null(row) {
            return Ok(FieldValue::Null);
        }
        if column.holds_text() {
            let text = simdutf8::basic::from_utf8(column.bytes(row));
            return text.map(FieldValue::Text).map_err(|_| cells::invalid_utf8());
        }
        if let Some(scalar) = column.written(row) {
            *written = scalar;
            return Ok(FieldValue::Scalar(written));
        }
        // Its strings are copied into the value, and from there into the document.
        tracker.claim(column.weight(row).saturating_mul(2))?;
        let value = column.value(row, needed.omits_nulls, tracker)?;
        Ok(FieldValue::Nested { value, name_bytes: found.column_bytes })
    }

    fn fields(&self) -> FieldList {
        FieldList::of_table(&self.table.needed.fields)
    }
}
