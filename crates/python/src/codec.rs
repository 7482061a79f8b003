//! What `tokmill.Tokenizer` and the datatrove step ask of a tokenizer.

use std::num::NonZeroUsize;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyString};
use tokmill::bindings::Items;

use crate::errors::{detached, exception};
use crate::items::append_text;

#[pyclass(frozen, module = "tokmill._native")]
pub struct Codec(tokmill::bindings::Codec);

#[pyclass(frozen, module = "tokmill._native")]
pub struct HeldTokenizer(Arc<tokmill::bindings::HeldTokenizer>);

#[pymethods]
impl HeldTokenizer {
    #[new]
    fn new(label: &str, file: &[u8]) -> Self {
        Self(tokmill::bindings::HeldTokenizer::new(label, file.into()))
    }

    fn name(&self) -> &str {
        &self.0.name
    }
}

fn mended(text: &Bound<PyString>) -> PyResult<String> {
    let mut bytes = Vec::new();
    append_text(text, &mut bytes)?;
    Ok(String::from_utf8(bytes)?)
}

#[pymethods]
impl Codec {
    #[new]
    fn new(
        py: Python,
        name: &str,
        pattern: Option<&str>,
        special_tokens: Vec<String>,
        special_text: &str,
        file: Option<&[u8]>,
    ) -> PyResult<Self> {
        let file = file.map(Vec::from);
        let load = || {
            tokmill::bindings::Codec::load(
                name,
                pattern,
                &special_tokens,
                special_text.parse()?,
                file,
            )
        };
        detached(py, load).map(Self)
    }

    fn file(&self) -> Option<&[u8]> {
        self.0.file()
    }

    fn vocab_size(&self) -> u64 {
        self.0.0.vocab_size()
    }

    fn id_bytes(&self) -> usize {
        self.0.id_bytes()
    }

    fn frame(&self, eos: Option<&str>) -> PyResult<(Vec<u32>, Vec<u32>)> {
        self.0.frame(eos).map(Into::into).map_err(exception)
    }

    fn encode(&self, py: Python, text: &Bound<PyString>) -> PyResult<Vec<u32>> {
        let text = mended(text)?;
        detached(py, || self.0.0.encode(&text))
    }

    fn encode_batch<'py>(
        &self,
        py: Python<'py>,
        texts: Vec<Bound<'py, PyString>>,
        texts_before: usize,
        frame: [Vec<u32>; 2],
        threads: Option<NonZeroUsize>,
    ) -> PyResult<(Bound<'py, PyByteArray>, Vec<u64>)> {
        let mut items = Items::default();
        for text in &texts {
            let kind = append_text(text, &mut items.bytes)?;
            items.close(kind);
        }
        let (ids, counts) =
            detached(py, || self.0.encode_batch(&items, texts_before, &frame, threads))?;
        Ok((PyByteArray::new(py, &ids), counts))
    }

    fn tokens_at(
        &self,
        py: Python,
        text: &Bound<PyString>,
        characters: Vec<usize>,
    ) -> PyResult<Vec<Option<usize>>> {
        let text = mended(text)?;
        detached(py, || self.0.tokens_at(&text, &characters))
    }

    fn decode(&self, py: Python, ids: Vec<u32>) -> PyResult<String> {
        detached(py, || self.0.0.decode(&ids))
    }
}
