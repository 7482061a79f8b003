//! What `tokmill.Dataset` asks of a split.

use std::ffi::OsString;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use tokmill::bindings::Array;

use crate::errors::detached;

type Bytes<'py> = Bound<'py, PyByteArray>;
/// The fields of an [`Array`].
type ArrayFields = (OsString, u64, String, Option<OsString>);

#[pyclass(frozen, module = "tokmill._native")]
pub struct View(pub tokmill::bindings::View);

#[pymethods]
impl View {
    fn manifest(&self) -> String {
        serde_json::json!(self.0.dataset().manifest()).to_string()
    }

    fn split(&self) -> String {
        self.0.split().to_string()
    }

    fn array(&self, py: Python, number: usize) -> PyResult<Option<ArrayFields>> {
        let fields = |Array { path, offset, dtype, mask_path }| {
            (path.into(), offset, dtype, mask_path.map(Into::into))
        };
        Ok(detached(py, || self.0.array(number))?.map(fields))
    }

    /// Ids as little-endian `u32`, and any mask.
    fn read<'py>(
        &self,
        py: Python<'py>,
        start: u64,
        end: u64,
    ) -> PyResult<(Bytes<'py>, Option<Bytes<'py>>)> {
        let (ids, mask) = detached(py, || self.0.read(start..end))?;
        let ids = Vec::from_iter(ids.into_iter().map(u32::to_le_bytes));
        Ok((PyByteArray::new(py, ids.as_flattened()), mask.map(|mask| PyByteArray::new(py, &mask))))
    }

    fn place(&self, py: Python, document: u64) -> PyResult<(u64, u64)> {
        detached(py, || self.0.place(document)).map(|place| (place.start, place.end))
    }

    fn places_in(&self, py: Python, start: u64, end: u64) -> PyResult<Vec<(u64, u64, u64)>> {
        let places = detached(py, || self.0.places_in(start..end))?.into_iter();
        Ok(places.map(|(number, place)| (number, place.start, place.end)).collect())
    }

    /// For each document, its number and its first and last position, as little-endian `u64`.
    fn places_of_source<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bytes<'py>> {
        let places = detached(py, || self.0.places_of_source(name))?;
        let words = places.into_iter().flat_map(|(number, place)| [number, place.start, place.end]);
        Ok(PyByteArray::new(py, Vec::from_iter(words.map(u64::to_le_bytes)).as_flattened()))
    }

    fn source(&self, py: Python, document: u64) -> PyResult<(String, u64)> {
        detached(py, || self.0.document(document)).map(|found| (found.source, found.line))
    }

    fn text(&self, py: Python, document: u64) -> PyResult<String> {
        detached(py, || self.0.dataset().text(self.0.split(), document))
    }

    fn decode(&self, py: Python, ids: Vec<u32>) -> PyResult<String> {
        detached(py, || self.0.dataset().decode(&ids))
    }
}
