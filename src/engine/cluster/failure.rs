//! A task's error, kept for whoever asks about the job.

use serde::{Deserialize, Serialize};

use super::shared::SharedStore;
use crate::{Error, Result};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Failure {
    kind: Kind,
    message: String,
    hint: String,
    /// The task outputs that must be made again before the task can succeed.
    pub blamed: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Kind {
    Usage,
    Input(String, Option<u64>),
    Tokenizer(String),
    Empty,
    Output(String),
    Dataset(String),
    Memory,
}

impl Failure {
    pub fn of(error: &Error, blamed: Vec<String>) -> Self {
        let text = |path: &std::path::Path| path.to_string_lossy().into_owned();
        let (kind, message) = match error {
            Error::Usage { message, .. } => (Kind::Usage, message.clone()),
            Error::Input { path, line, message, .. } => {
                (Kind::Input(path.clone(), *line), message.clone())
            }
            Error::Tokenizer { name, message, .. } => {
                (Kind::Tokenizer(name.clone()), message.clone())
            }
            Error::Empty { message, .. } => (Kind::Empty, message.clone()),
            Error::Output { path, message, .. } => (Kind::Output(text(path)), message.clone()),
            Error::Dataset { path, message, .. } => (Kind::Dataset(text(path)), message.clone()),
            Error::Memory { message, .. } => (Kind::Memory, message.clone()),
            Error::Io { path, action, source } => {
                (Kind::Output(text(path)), format!("cannot {action}: {source}"))
            }
            Error::Interrupted => (Kind::Empty, error.to_string()),
        };
        Self { kind, message, hint: error.hint().into(), blamed }
    }

    /// Whether another attempt would only fail in the same way.
    pub fn is_lasting(&self) -> bool {
        matches!(
            self.kind,
            Kind::Usage | Kind::Input(_, Some(_)) | Kind::Tokenizer(_) | Kind::Empty
        )
    }

    pub fn into_error(self) -> Error {
        let Self { kind, message, hint, .. } = self;
        match kind {
            Kind::Usage => Error::Usage { message, hint },
            Kind::Input(path, line) => Error::Input { path, line, message, hint },
            Kind::Tokenizer(name) => Error::Tokenizer { name, message, hint },
            Kind::Empty => Error::Empty { message, hint },
            Kind::Output(path) => Error::Output { path: path.into(), message, hint },
            Kind::Dataset(path) => Error::Dataset { path: path.into(), message, hint },
            Kind::Memory => Error::Memory { message, hint },
        }
    }

    pub fn save(&self, store: &SharedStore, name: &str) -> Result<()> {
        store.write(name, &super::plan::json(self)?)
    }

    pub fn read(store: &SharedStore, name: &str) -> Result<Option<Self>> {
        Ok(store.read(name)?.and_then(|json| serde_json::from_slice(&json).ok()))
    }
}
