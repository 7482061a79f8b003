//! The columns of an Arrow schema, under their dotted names.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::extension::EXTENSION_TYPE_NAME_KEY;
use arrow_schema::{DataType, Field as ArrowField, FieldRef, Fields};

use crate::input::fields::{Field, FieldKind};

const JSON_EXTENSION: &str = "arrow.json";

/// Where a column is.
#[derive(Clone)]
pub(super) struct Place {
    /// The column's number in the schema, and then in each struct on the way to it.
    pub path: Vec<usize>,
    /// The numbers of its leaves, each of which Parquet stores as a column.
    pub leaves: Range<usize>,
    pub field: FieldRef,
}

/// Every column, and every field of a struct among them.
pub(super) fn columns(fields: &Fields) -> (Vec<Field>, Vec<Place>) {
    let mut all = Vec::new();
    collect(fields, "", &[], &mut 0, &mut all);
    all.into_iter().unzip()
}

fn collect(
    fields: &Fields,
    prefix: &str,
    path: &[usize],
    leaves: &mut usize,
    all: &mut Vec<(Field, Place)>,
) {
    for (at, field) in fields.iter().enumerate() {
        let (name, path, first_leaf) =
            ([prefix, field.name()].concat(), [path, &[at]].concat(), *leaves);
        let kind = match field.data_type() {
            DataType::Struct(_) => FieldKind::Record,
            kind if kind.is_nested() || is_json(field) => FieldKind::Open,
            kind if holds_text(kind) => FieldKind::Text,
            _ => FieldKind::Other,
        };
        match field.data_type() {
            DataType::Struct(inner) => collect(inner, &format!("{name}."), &path, leaves, all),
            _ => drop(with_leaves_changed(&vec![field.clone()].into(), &mut |leaf| {
                *leaves += 1;
                leaf
            })),
        }
        all.push((
            Field { name, kind },
            Place { path, leaves: first_leaf..*leaves, field: field.clone() },
        ));
    }
}

/// Calls `change` with each field that has no others within it, in the order of Parquet's columns.
pub(super) fn with_leaves_changed(
    fields: &Fields,
    change: &mut dyn FnMut(ArrowField) -> ArrowField,
) -> Fields {
    fn changed(field: &FieldRef, change: &mut dyn FnMut(ArrowField) -> ArrowField) -> FieldRef {
        let kind = match field.data_type() {
            DataType::Struct(fields) => DataType::Struct(with_leaves_changed(fields, change)),
            DataType::List(item) => DataType::List(changed(item, change)),
            DataType::Map(entry, is_sorted) => DataType::Map(changed(entry, change), *is_sorted),
            _ => return Arc::new(change(field.as_ref().clone())),
        };
        Arc::new(field.as_ref().clone().with_data_type(kind))
    }

    fields.iter().map(|field| changed(field, change)).collect()
}

pub(super) fn as_view(field: ArrowField) -> ArrowField {
    match field.data_type() {
        DataType::Binary => field.with_data_type(DataType::BinaryView),
        DataType::Utf8 => field.with_data_type(DataType::Utf8View),
        _ => field,
    }
}

pub(super) fn as_json(field: ArrowField) -> ArrowField {
    let extension = (EXTENSION_TYPE_NAME_KEY.to_owned(), JSON_EXTENSION.to_owned());
    field.with_metadata(HashMap::from([extension]))
}

/// `datasets` stores a field as JSON if its keys or types differ between rows.
pub(super) fn is_json(field: &ArrowField) -> bool {
    field.extension_type_name() == Some(JSON_EXTENSION)
}

/// Old writers do not mark their strings, which then read as binary.
pub(super) fn holds_text(kind: &DataType) -> bool {
    use DataType::*;
    match kind {
        Dictionary(_, values) => holds_text(values),
        _ => matches!(kind, Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView | Null),
    }
}
