//! From tokmill's errors to the exceptions of `tokmill._errors`.

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use tokmill::Error;

pub fn exception(error: Error) -> PyErr {
    let (mut line, mut errno) = (None, None);
    let shown = |path: &std::path::Path| Some(path.to_string_lossy().into_owned());
    let (class, path) = match &error {
        Error::Interrupted => return PyKeyboardInterrupt::new_err(()),
        Error::Usage { .. } => ("UsageError", None),
        Error::Input { path, line: at, .. } => {
            line = *at;
            ("InputError", Some(path.clone()))
        }
        Error::Tokenizer { .. } => ("TokenizerError", None),
        Error::Empty { .. } => ("EmptyError", None),
        Error::Output { path, .. } => ("OutputError", shown(path)),
        Error::Dataset { path, .. } => ("DatasetError", shown(path)),
        Error::Memory { .. } => ("MemoryLimitError", None),
        Error::Io { path, source, .. } => {
            // Windows has codes of its own.
            errno = source.raw_os_error().filter(|_| cfg!(unix));
            ("FileError", shown(path))
        }
        _ => ("Error", None),
    };
    Python::attach(|py| {
        let arguments = (error.to_string(), error.hint(), path, line);
        let value = py.import("tokmill._errors")?.getattr(class)?.call1(arguments)?;
        errno.map(|errno| value.setattr("errno", errno)).transpose()?;
        Ok(PyErr::from_value(value))
    })
    .unwrap_or_else(|failure| failure)
}

/// Does `work` with the GIL released.
pub fn detached<T: Send>(
    py: Python,
    work: impl FnOnce() -> tokmill::Result<T> + Send,
) -> PyResult<T> {
    py.detach(work).map_err(exception)
}

pub fn unreadable_table(cause: impl std::fmt::Display) -> PyErr {
    let message = format!("a table cannot be read as Arrow: {cause}");
    let hint = "give it with only the columns that are needed, or as dicts";
    Python::attach(|py| {
        py.import("tokmill._errors")?
            .call_method1("InputError", (message, hint))
            .map(PyErr::from_value)
    })
    .unwrap_or_else(|failure| failure)
}
