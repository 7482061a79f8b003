//! A task's error, kept for whoever asks about the job.

use serde::{Deserialize, Serialize};

use super::plan::json;
use super::shared::SharedStore;
use crate::{Error, Result};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Failure {
    error: serde_json::Value,
    /// The outputs that must be made again before the task can succeed.
    pub blamed: Vec<String>,
}

impl Failure {
    pub fn of(error: &Error, blamed: Vec<String>) -> Self {
        // The system's own errors cannot be saved, so their words are.
        let error = serde_json::to_value(error).unwrap_or_else(|_| {
            let words = error.to_string();
            let (path, message) = words.split_once(": ").unwrap_or(("", &words));
            serde_json::json!(Error::output(path.as_ref(), message, error.hint()))
        });
        Self { error, blamed }
    }

    pub fn into_error(self) -> Error {
        serde_json::from_value(self.error).unwrap_or(Error::Interrupted)
    }

    pub fn save(&self, store: &SharedStore, name: &str) -> Result<()> {
        store.write(name, &json(self)?)
    }

    pub fn read(store: &SharedStore, name: &str) -> Result<Option<Self>> {
        Ok(store.read(name)?.and_then(|json| serde_json::from_slice(&json).ok()))
    }
}

/// Whether another attempt would only fail in the same way.
pub(super) fn is_lasting(error: &Error) -> bool {
    use Error::{Empty, Input, Tokenizer, Usage};
    matches!(error, Usage { .. } | Input { line: Some(_), .. } | Tokenizer { .. } | Empty { .. })
}
