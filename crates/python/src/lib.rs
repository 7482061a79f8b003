//! `tokmill._native`. It converts values and releases the GIL; python/tokmill is what users see.

mod calls;
mod codec;
mod errors;
mod items;
mod record;
mod view;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        calls::{open, read, write},
        codec::Codec,
        view::View,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(_: &Bound<PyModule>) -> PyResult<()> {
        tokmill::host::prepare();
        Ok(())
    }

    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| tokmill::cli::main(arguments))
    }

    #[pyfunction]
    fn printable(text: &Bound<pyo3::types::PyString>) -> String {
        tokmill::host::printable(&text.to_string_lossy())
    }
}
