//! A tokenizer as a plan keeps it, so that no task has to find or fetch it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokmill_encode::Source;

use super::Tokenizer;
use super::files::{Configuration, Files, source_of};
use crate::job::Settings;
use crate::{Error, Result};

/// All that a plan keeps of a tokenizer, apart from its [file](Tokenizer::copy).
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedTokenizer {
    revision: Option<String>,
    config: Vec<Value>,
}

impl Tokenizer {
    pub(crate) fn save(&self) -> Result<SavedTokenizer> {
        // Plain text needs the template too, since it tells whether the EOS ends a turn.
        let template = self.chat_template()?;
        let config = [json!({"chat_template": template})].into_iter().chain(self.config.0.clone());
        Ok(SavedTokenizer { revision: self.revision.clone(), config: config.collect() })
    }
}

impl SavedTokenizer {
    /// Loads the tokenizer from its `file`, which is empty if the tokenizer is built in.
    pub fn load(self, file: Vec<u8>, settings: &Settings) -> Result<Tokenizer> {
        let name = &settings.tokenizer;
        let source = match file.is_empty() {
            true => Some(Source::BuiltIn(name.to_ascii_lowercase())),
            false => source_of(file, settings.pattern.as_deref()),
        };
        let damaged =
            || Error::tokenizer(name, "the plan's copy of it is damaged", "make the plan anew");
        let (source, config) = (source.ok_or_else(damaged)?, Configuration(self.config));
        let files = Files { source, revision: self.revision, config, folder: None };
        Tokenizer::from_files(name, files, settings.special_text)
    }
}
