//! Draws batches from a Python iterator.

use std::time::{Duration, Instant};

use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_pyarrow::FromPyArrow;
use pyo3::exceptions::{PyException, PyUnicodeEncodeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyIterator, PyMapping, PyString};
use tokmill::bindings::{Fed, IdArray, ItemKind, Items};

use crate::errors::unreadable_table;
use crate::record;

/// As a file's batches are, to stay in the processor's cache.
const BATCH_BYTES: usize = 256 << 10;
/// What an item costs besides its bytes.
const ITEM_BYTES: usize = 32;
/// A slow iterator's items go as they come, so that a limit or an error ends the job soon.
const BATCH_TIME: Duration = Duration::from_millis(100);

pub enum Reading<'py> {
    Documents {
        lone_field: Option<Bound<'py, PyAny>>,
    },
    /// Pairs of bytes, as [`IdArray`] has them.
    Arrays,
}

pub struct Source<'a, 'py> {
    /// `None` once it has ended or failed.
    iterator: Option<Bound<'py, PyIterator>>,
    reading: &'a Reading<'py>,
    /// The table whose rows come next.
    table: Option<RecordBatchStreamReader>,
    /// It counts only if the job gets so far.
    pub failure: Option<PyErr>,
}

impl<'a, 'py> Source<'a, 'py> {
    pub fn new(iterator: Bound<'py, PyIterator>, reading: &'a Reading<'py>) -> Self {
        Self { iterator: Some(iterator), reading, table: None, failure: None }
    }

    /// Its error is one that stops the program, such as `KeyboardInterrupt`.
    pub fn next_batch(&mut self) -> PyResult<Fed> {
        loop {
            if let Some(rows) = self.table.as_mut().map(Iterator::next) {
                match rows {
                    Some(Ok(rows)) => return Ok(Fed::Rows(rows)),
                    Some(Err(error)) => self.fail(unreadable_table(error)),
                    None => {}
                }
                self.table = None;
            }
            let Some(iterator) = self.iterator.clone() else {
                return Ok(if self.failure.is_some() { Fed::Failed } else { Fed::End });
            };
            let (py, mut items, mut arrays) = (iterator.py(), Items::default(), Vec::new());
            match self.draw(iterator, &mut items, &mut arrays) {
                Err(error) if !error.is_instance_of::<PyException>(py) => return Err(error),
                Err(error) => self.fail(error),
                Ok(()) => {}
            }
            if items.count() > 0 {
                return Ok(Fed::Items(items));
            } else if !arrays.is_empty() {
                return Ok(Fed::Arrays(arrays));
            }
            py.check_signals()?;
        }
    }

    fn fail(&mut self, error: PyErr) {
        (self.iterator, self.failure) = (None, Some(error));
    }

    /// Draws until a batch is full, or a table comes.
    fn draw(
        &mut self,
        iterator: Bound<'py, PyIterator>,
        items: &mut Items,
        arrays: &mut Vec<IdArray>,
    ) -> PyResult<()> {
        let (started, mut array_bytes) = (Instant::now(), 0);
        items.bytes.reserve(BATCH_BYTES + BATCH_BYTES / 4);
        for item in iterator {
            match self.reading {
                Reading::Documents { lone_field } => {
                    self.table = add(&item?, lone_field.as_ref(), items)?;
                }
                Reading::Arrays => {
                    let (ids, mask): (Bound<PyBytes>, Option<Bound<PyBytes>>) = item?.extract()?;
                    let (ids, mask) = (ids.as_bytes(), mask.map(|mask| mask.as_bytes().into()));
                    array_bytes += ids.len() + ITEM_BYTES;
                    arrays.push(IdArray { ids: ids.into(), mask });
                }
            }
            let bytes = array_bytes + items.bytes.len() + ITEM_BYTES * items.count();
            if self.table.is_some() || bytes >= BATCH_BYTES || started.elapsed() >= BATCH_TIME {
                return Ok(());
            }
        }
        self.iterator = None;
        Ok(())
    }
}

/// Adds an item, or returns the table that it is.
fn add(
    item: &Bound<PyAny>,
    lone_field: Option<&Bound<PyAny>>,
    items: &mut Items,
) -> PyResult<Option<RecordBatchStreamReader>> {
    let field = item.cast::<PyDict>().ok().zip(lone_field).map(|(dict, key)| dict.get_item(key));
    let field = field.transpose()?.flatten().filter(|value| value.is_instance_of::<PyString>());
    let kind = if let Ok(text) = field.as_ref().unwrap_or(item).cast::<PyString>() {
        append_text(text, &mut items.bytes)?
    } else if let Ok(bytes) = item.cast::<PyBytes>() {
        items.bytes.extend(bytes.as_bytes());
        ItemKind::Text
    } else if record::is_missing(item) {
        ItemKind::Text
    } else if item.cast::<PyMapping>().is_ok() {
        record::append(item, &mut items.bytes)?;
        ItemKind::Record
    } else if item.hasattr(intern!(item.py(), "__arrow_c_stream__"))? {
        return RecordBatchStreamReader::from_pyarrow_bound(item)
            .map(Some)
            .map_err(unreadable_table);
    } else {
        let kind = item.get_type().name()?;
        items.bytes.extend(format!("the item is of type {kind}, and no string or dict").bytes());
        ItemKind::Refused
    };
    items.close(kind);
    Ok(None)
}

/// `to_str` would have each string that is not ASCII keep a second copy of itself for good.
pub fn append_text(text: &Bound<PyString>, out: &mut Vec<u8>) -> PyResult<ItemKind> {
    match text.encode_utf8() {
        Ok(bytes) => {
            out.extend_from_slice(bytes.as_bytes());
            Ok(ItemKind::Text)
        }
        Err(error) if error.is_instance_of::<PyUnicodeEncodeError>(text.py()) => {
            let units = text.call_method1("encode", ("utf-16", "surrogatepass"))?;
            let mended = units.call_method1("decode", ("utf-16", "replace"))?;
            append_text(mended.cast()?, out).map(|_| ItemKind::MendedText)
        }
        Err(error) => Err(error),
    }
}
