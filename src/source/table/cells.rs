//! The cells of one Arrow column, whatever its type.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, TimeUnit};

#[derive(Clone)]
pub(super) struct Column {
    values: ArrayRef,
    /// For a dictionary, each row's place in `values`.
    keys: Option<Arc<[usize]>>,
    /// Its own, and those of the structs around it.
    nulls: Option<NullBuffer>,
}

fn value_type(kind: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = kind { values } else { kind }
}

/// Old writers do not mark their strings, which then read as binary.
pub(super) fn holds_text(kind: &DataType) -> bool {
    use DataType::*;
    matches!(
        value_type(kind),
        Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView | Null
    )
}

pub(super) fn is_list(kind: &DataType) -> bool {
    matches!(kind, DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..))
}

pub(super) fn is_comparable(kind: &DataType) -> bool {
    use DataType::*;
    let values = value_type(kind);
    holds_text(kind)
        || values.is_numeric()
        || matches!(values, Boolean | Date32 | Date64 | Timestamp(..))
}

impl Column {
    pub fn new(array: &ArrayRef, nulls: Option<NullBuffer>) -> Self {
        match array.as_any_dictionary_opt().filter(|dictionary| !dictionary.values().is_empty()) {
            Some(dictionary) => Self {
                values: dictionary.values().clone(),
                keys: Some(dictionary.normalized_keys().into()),
                nulls,
            },
            None => Self { values: array.clone(), keys: None, nulls },
        }
    }

    fn place(&self, row: usize) -> Option<usize> {
        let is_null = self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        (!is_null).then(|| self.keys.as_ref().map_or(row, |keys| keys[row]))
    }

    /// A cell of a column that [holds text](holds_text); empty if null.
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

    /// On average; 0 unless it holds lists.
    pub fn bytes_per_list(&self) -> usize {
        let bytes = || self.values.get_buffer_memory_size() / self.values.len().max(1);
        if is_list(self.values.data_type()) { bytes() } else { 0 }
    }

    /// As [`Self::bytes`], but a list becomes JSON.
    pub fn text_or_json(&self, row: usize) -> Cow<'_, [u8]> {
        if !is_list(self.values.data_type()) || self.place(row).is_none() {
            return self.bytes(row).into();
        }
        let mut json = Vec::new();
        self.append_json(row, &mut json);
        json.into()
    }

    fn append_json(&self, row: usize, out: &mut Vec<u8>) {
        let (values, Some(at)) = (&self.values, self.place(row)) else {
            return out.extend(b"null");
        };
        if let Some(elements) = self.elements(at) {
            let column = Self::of(&elements);
            out.push(b'[');
            for at in 0..elements.len() {
                out.extend((at > 0).then_some(b','));
                column.append_json(at, out);
            }
            out.push(b']');
        } else if let Some(record) = values.as_struct_opt() {
            let members = record.fields().iter().zip(record.columns().iter().map(Self::of));
            // A struct has the keys of all rows. Only a message's content may really be null.
            let own = members
                .filter(|(key, column)| column.place(at).is_some() || key.name() == "content");
            out.push(b'{');
            for (number, (key, column)) in own.enumerate() {
                out.extend((number > 0).then_some(b','));
                append_string(key.name().as_bytes(), out);
                out.push(b':');
                column.append_json(at, out);
            }
            out.push(b'}');
        } else if holds_text(values.data_type()) {
            append_string(self.bytes(row), out);
        } else if values.data_type().is_numeric() || *values.data_type() == DataType::Boolean {
            let number = self.written(row);
            let is_whole_float = values.data_type().is_floating() && number.parse::<i128>().is_ok();
            out.extend(number.bytes().chain(if is_whole_float { ".0" } else { "" }.bytes()));
        } else {
            append_string(self.written(row).as_bytes(), out);
        }
    }

    fn of(array: &ArrayRef) -> Self {
        Self::new(array, array.logical_nulls())
    }

    fn elements(&self, at: usize) -> Option<ArrayRef> {
        Some(match self.values.data_type() {
            DataType::List(_) => self.values.as_list::<i32>().value(at),
            DataType::LargeList(_) => self.values.as_list::<i64>().value(at),
            _ => self.values.as_fixed_size_list_opt()?.value(at),
        })
    }

    /// A [comparable](is_comparable) cell as CSV would have it, or a list as JSON. Times are ISO 8601, in UTC.
    pub fn written(&self, row: usize) -> Cow<'_, str> {
        let (values, Some(at)) = (&self.values, self.place(row)) else {
            return "".into();
        };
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
        Cow::Owned(match values.data_type() {
            DataType::Boolean => values.as_boolean().value(at).to_string(),
            DataType::Int8 => write_as!(Int8Type),
            DataType::Int16 => write_as!(Int16Type),
            DataType::Int32 => write_as!(Int32Type),
            DataType::Int64 => write_as!(Int64Type),
            DataType::UInt8 => write_as!(UInt8Type),
            DataType::UInt16 => write_as!(UInt16Type),
            DataType::UInt32 => write_as!(UInt32Type),
            DataType::UInt64 => write_as!(UInt64Type),
            DataType::Float16 => write_as!(Float16Type),
            DataType::Float32 => write_as!(Float32Type),
            DataType::Float64 => write_as!(Float64Type),
            DataType::Decimal32(..) => write_as!(Decimal32Type, decimal),
            DataType::Decimal64(..) => write_as!(Decimal64Type, decimal),
            DataType::Decimal128(..) => write_as!(Decimal128Type, decimal),
            DataType::Decimal256(..) => write_as!(Decimal256Type, decimal),
            DataType::Date32 => write_as!(Date32Type, value_as_date),
            DataType::Date64 => write_as!(Date64Type, value_as_date),
            DataType::Timestamp(TimeUnit::Second, _) => {
                write_as!(TimestampSecondType, value_as_datetime)
            }
            DataType::Timestamp(TimeUnit::Millisecond, _) => {
                write_as!(TimestampMillisecondType, value_as_datetime)
            }
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                write_as!(TimestampMicrosecondType, value_as_datetime)
            }
            DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                write_as!(TimestampNanosecondType, value_as_datetime)
            }
            kind if is_list(kind) => {
                return String::from_utf8_lossy(&self.text_or_json(row)).into_owned().into();
            }
            kind if holds_text(kind) => return String::from_utf8_lossy(self.bytes(row)),
            other => other.to_string(),
        })
    }
}

/// Our reader of JSON takes control characters as they are, and checks the UTF-8.
fn append_string(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in text {
        out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
        out.push(byte);
    }
    out.push(b'"');
}
