//! The cells of one Arrow column, whatever its type.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, downcast_integer_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, TimeUnit};
use minijinja::Value;

use super::schema::{holds_text, is_json};
use crate::base::words::quoted;
use crate::input::fault::Problem;
use crate::input::json;
use crate::input::record::ValueTracker;

pub(super) struct Column {
    name: Value,
    values: ArrayRef,
    /// If the column is a dictionary, each row's place in `values`.
    keys: Option<Vec<usize>>,
    /// The column's own nulls, and the nulls of the structs around it.
    nulls: Option<NullBuffer>,
    /// Whether its strings are values that are written as JSON.
    is_json: bool,
    /// A struct's fields, a list's elements, or a map's keys and values.
    children: Vec<Column>,
}

impl Column {
    /// `field` describes `array`, and marks what is JSON.
    pub fn new(field: &Field, array: &ArrayRef, nulls: Option<NullBuffer>) -> Self {
        let dictionary = array.as_any_dictionary_opt().filter(|one| !one.values().is_empty());
        let values = dictionary.map_or(array, |dictionary| dictionary.values()).clone();
        let kind = match field.data_type() {
            DataType::Dictionary(_, kind) if dictionary.is_some() => kind,
            kind => kind,
        };
        let child =
            |field: &Field, array: &ArrayRef| Self::new(field, array, array.logical_nulls());
        let children = match kind {
            DataType::List(item) => vec![child(item, values.as_list::<i32>().values())],
            DataType::LargeList(item) => vec![child(item, values.as_list::<i64>().values())],
            DataType::FixedSizeList(item, _) => {
                vec![child(item, values.as_fixed_size_list().values())]
            }
            DataType::Struct(fields) => {
                fields.iter().zip(values.as_struct().columns()).map(|(f, a)| child(f, a)).collect()
            }
            DataType::Map(entry, _) if let DataType::Struct(fields) = entry.data_type() => {
                let entries = values.as_map().entries().columns();
                fields.iter().zip(entries).map(|(f, a)| child(f, a)).collect()
            }
            _ => Vec::new(),
        };
        let keys = dictionary.map(|dictionary| dictionary.normalized_keys());
        Self {
            name: field.name().as_str().into(),
            values,
            keys,
            nulls,
            is_json: is_json(field),
            children,
        }
    }

    fn place(&self, row: usize) -> Option<usize> {
        let is_null = self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        (!is_null).then(|| self.keys.as_ref().map_or(row, |keys| keys[row]))
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.place(row).is_none()
    }

    /// Whether its cells are plain strings.
    pub fn holds_text(&self) -> bool {
        holds_text(self.values.data_type()) && !self.is_json
    }

    /// The bytes of a cell that is a string. Any other cell has none.
    pub fn bytes(&self, row: usize) -> &[u8] {
        let (values, Some(at)) = (&self.values, self.place(row)) else {
            return &[];
        };
        match values.data_type() {
            DataType::Utf8 => values.as_string::<i32>().value(at).as_bytes(),
            DataType::LargeUtf8 => values.as_string::<i64>().value(at).as_bytes(),
            DataType::Utf8View => values.as_string_view().value(at).as_bytes(),
            DataType::Binary => values.as_binary::<i32>().value(at),
            DataType::LargeBinary => values.as_binary::<i64>().value(at),
            DataType::BinaryView => values.as_binary_view().value(at),
            _ => &[],
        }
    }

    /// The rows of its children that make up the value at `at`.
    fn child_rows(&self, at: usize) -> Range<usize> {
        let between = |offsets: &[i32]| offsets[at] as usize..offsets[at + 1] as usize;
        match self.values.data_type() {
            DataType::List(_) => between(self.values.as_list::<i32>().value_offsets()),
            DataType::Map(..) => between(self.values.as_map().value_offsets()),
            DataType::LargeList(_) => {
                let offsets = self.values.as_list::<i64>().value_offsets();
                offsets[at] as usize..offsets[at + 1] as usize
            }
            &DataType::FixedSizeList(_, length) => at * length as usize..(at + 1) * length as usize,
            _ => at..at + 1,
        }
    }

    /// The memory that a cell takes as a value. A few stored bytes can stand for any amount.
    pub fn weight(&self, row: usize) -> u64 {
        /// More elements than this fit in no memory, and are not counted one by one.
        const MAX_ELEMENTS: usize = 1 << 30;

        let Some(at) = self.place(row).filter(|_| !self.children.is_empty()) else {
            return self.bytes(row).len() as u64;
        };
        let rows = self.child_rows(at);
        let own = (rows.len() as u64)
            .saturating_mul(self.children.len() as u64 * ValueTracker::ELEMENT_BYTES);
        let counted = if rows.len() > MAX_ELEMENTS { 0..0 } else { rows };
        let weights =
            self.children.iter().flat_map(|child| counted.clone().map(|row| child.weight(row)));
        weights.fold(own, u64::saturating_add)
    }

    /// A cell as a template takes it. A struct has the fields of all rows, so with `omits_nulls` a
    /// record is given only those that it has filled.
    pub fn value(
        &self,
        row: usize,
        omits_nulls: bool,
        tracker: &mut ValueTracker,
    ) -> Result<Value, Problem> {
        let Some(at) = self.place(row) else { return Ok(().into()) };
        let mut child_value = |child: &Self, row| child.value(row, omits_nulls, tracker);
        match (self.values.data_type(), &self.children[..]) {
            (DataType::Struct(_), children) => {
                let filled = children.iter().filter(|child| !(omits_nulls && child.is_null(at)));
                let members = filled.map(|child| Ok((child.name.clone(), child_value(child, at)?)));
                members.collect::<Result<Vec<_>, _>>().map(Value::from_pairs)
            }
            (_, [keys, members]) => {
                let entry = |row| Ok((child_value(keys, row)?, child_value(members, row)?));
                self.child_rows(at).map(entry).collect::<Result<Vec<_>, _>>().map(Value::from_pairs)
            }
            (_, [elements]) => self.child_rows(at).map(|row| child_value(elements, row)).collect(),
            (kind, _) if holds_text(kind) => match simdutf8::basic::from_utf8(self.bytes(row)) {
                Ok(json) if self.is_json => json::tree(json, tracker),
                Ok(text) => Ok(text.into()),
                // A conversation is written whole. Elsewhere these may be an image that nothing uses.
                Err(_) if omits_nulls || self.is_json => Err(invalid_utf8()),
                Err(_) => Ok(Value::from_bytes(self.bytes(row).into())),
            },
            (kind, _) => self.written(row).map(|written| json::scalar(&written)).ok_or_else(|| {
                let name = quoted(self.name.as_str().unwrap_or_default());
                let message = format!("column {name} holds {kind}, which tokmill does not read");
                Problem::new(message, "name other columns, or save it as a string").of_settings()
            }),
        }
    }

    /// A number, a truth value or a time as CSV would have it. Times are ISO 8601, in UTC.
    pub fn written(&self, row: usize) -> Option<String> {
        let (values, at) = (&self.values, self.place(row)?);
        macro_rules! write_as {
            ($kind:ty) => {
                values.as_primitive::<$kind>().value(at).to_string()
            };
            ($kind:ty, decimal) => {
                values.as_primitive::<$kind>().value_as_string(at)
            };
            ($kind:ty, $convert:ident) => {
                values
                    .as_primitive::<$kind>()
                    .$convert(at)
                    .map(|time| format!("{time:?}"))
                    .unwrap_or_default()
            };
        }
        let written = match values.data_type() {
            DataType::Boolean => values.as_boolean().value(at).to_string(),
            kind if kind.is_integer() => downcast_integer_array!(
                values => values.value(at).to_string(),
                _ => unreachable!("the column holds integers"),
            ),
            DataType::Float16 => write_as!(Float16Type),
            DataType::Float32 => write_as!(Float32Type),
            DataType::Float64 => write_as!(Float64Type),
            DataType::Decimal32(..) => write_as!(Decimal32Type, decimal),
            DataType::Decimal64(..) => write_as!(Decimal64Type, decimal),
            DataType::Decimal128(..) => write_as!(Decimal128Type, decimal),
            DataType::Decimal256(..) => write_as!(Decimal256Type, decimal),
            DataType::Date32 => write_as!(Date32Type, value_as_date),
            DataType::Date64 => write_as!(Date64Type, value_as_date),
            DataType::Timestamp(unit, _) => match unit {
                TimeUnit::Second => write_as!(TimestampSecondType, value_as_datetime),
                TimeUnit::Millisecond => write_as!(TimestampMillisecondType, value_as_datetime),
                TimeUnit::Microsecond => write_as!(TimestampMicrosecondType, value_as_datetime),
                TimeUnit::Nanosecond => write_as!(TimestampNanosecondType, value_as_datetime),
            },
            _ => return None,
        };
        let is_whole_float = values.data_type().is_floating() && written.parse::<i128>().is_ok();
        Some(written + if is_whole_float { ".0" } else { "" })
    }
}

pub(super) fn invalid_utf8() -> Problem {
    Problem::new("the text is not valid UTF-8", "mend the row, or pass --on-error skip")
}
