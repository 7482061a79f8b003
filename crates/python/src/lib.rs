//! `tokmill._native`. It converts values and releases the GIL; python/tokmill is what users see.

mod calls;
mod codec;
mod errors;
mod gather;
mod items;
mod ray;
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
        codec::{Codec, HeldTokenizer},
        gather::gather,
        view::View,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        let python = module.py().import("sys")?.getattr("executable")?.extract();
        let program = vec![python.unwrap_or("python3".to_owned()), "-m".into(), "tokmill".into()];
        tokmill::bindings::prepare(tokmill::bindings::Host { program, ray: crate::ray::connect });
        Ok(())
    }

    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| tokmill::cli::main(arguments))
    }

    #[pyfunction]
    fn printable(text: &Bound<pyo3::types::PyString>) -> String {
        tokmill::bindings::printable(&text.to_string_lossy())
    }
}
