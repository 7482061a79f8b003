//! A part of a mix.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::check::MAX_NAME_BYTES;
use super::{Cleaning, Pack, Reading, Settings, SplitBy, Trainer};
use crate::base::words::quoted;
use crate::{Error, Result};

/// Inputs that are read in their own way, and have their own share of the output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Source {
    /// What summaries and reports call it.
    pub name: String,
    /// As [`Settings::inputs`]; or the folders of tokenized datasets.
    pub inputs: Vec<String>,
    /// How they are read.
    #[serde(flatten)]
    pub reading: Reading,
    /// How their texts are changed, and which are kept.
    #[serde(flatten)]
    pub cleaning: Cleaning,
    /// Its share of the training tokens, against the other weights.
    pub weight: Option<f64>,
    /// How often it is used, in place of a weight; once if there is neither.
    pub epochs: Option<f64>,
}

impl Source {
    /// With the default settings.
    pub fn new(
        name: impl Into<String>,
        inputs: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let inputs = inputs.into_iter().map(Into::into).collect();
        Self { name: name.into(), inputs, ..Self::default() }
    }

    /// Names this source in a usage error.
    pub(crate) fn locate(&self, mut error: Error) -> Error {
        if let Error::Usage { message, .. } = &mut error {
            *message = format!("source {}: {message}", quoted(&self.name));
        }
        error
    }

    /// The name as it stands in paths. `datasets` allows no other characters in the name of a split.
    pub(crate) fn word_in_paths(&self) -> String {
        self.name.replace(|character: char| !character.is_alphanumeric(), "_")
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        let is_usable = |amount: f64| amount > 0.0 && amount.is_finite();
        let has_weights = settings.sources.iter().any(|source| source.weight.is_some());
        let namesakes = settings.sources.iter().filter(|other| other.name == self.name);
        let (message, hint) = match (self.weight, self.epochs) {
            _ if self.name.is_empty() || namesakes.count() > 1 => {
                ("needs a name of its own", "give each source one")
            }
            _ if self.inputs.is_empty() => ("there are no inputs", "name a file, folder or glob"),
            (Some(_), Some(_)) => ("has both a weight and epochs", "give one of them"),
            (Some(amount), _) | (_, Some(amount)) if !is_usable(amount) => {
                ("its weight or epochs must be above 0", "to leave it out, remove it")
            }
            (None, None) if has_weights => {
                ("has no weight, but others have", "give it a weight, or epochs")
            }
            (Some(_), _) if !settings.format.is_tokenized() => {
                ("a weight is about tokens, but the format holds text", "give it epochs")
            }
            _ => {
                Settings::check_classifier(&self.cleaning)?;
                return settings.check_reading(&self.reading, &self.cleaning);
            }
        };
        Err(Error::usage(message, hint))
    }
}

impl Settings {
    /// Gives rows that have conversations the packing that cuts none.
    pub(crate) fn keep_conversations_whole(&mut self) -> Result<()> {
        // With no mask, conversations can be joined and cut like any other text.
        if self.pack == Some(Pack::Concat) && !self.has_mask() {
            return Ok(());
        }
        self.pack = self.pack.or(self.seq_len.map(|_| Pack::BestFit));
        if self.pack == Some(Pack::Concat) || self.split_by == SplitBy::Tail {
            let message = "--pack concat and --split-by tail would cut conversations apart";
            return Err(Error::usage(message, "leave them out; rows are then packed by best-fit"));
        }
        Ok(())
    }

    pub(super) fn check_val_per_source(&self) -> Result<()> {
        let (message, hint) = if !self.val_per_source {
            return Ok(());
        } else if self.sources.is_empty() {
            ("--val-per-source is for a mix, but there are no sources", "name them in a --recipe")
        } else if !self.val_input.is_empty() {
            ("--val-input is of no source, so --val-per-source has no file for it", "use --val")
        } else if self.split_by == SplitBy::Sequence {
            ("--split-by sequence holds out rows, which have several sources", "split by document")
        } else if self.trainer == Some(Trainer::Nanochat) {
            (
                "nanochat validates on one file, and would train on those of the other sources",
                "leave out --val-per-source",
            )
        } else {
            return self.check_names_for_paths();
        };
        Err(Error::usage(message, hint))
    }

    fn check_names_for_paths(&self) -> Result<()> {
        // Some file systems take no heed of letter case.
        let mut names = HashMap::new();
        for source in &self.sources {
            let word = source.word_in_paths().to_lowercase();
            let problem = if word.contains("train") {
                "loaders would take a validation file with \"train\" in its name for training"
                    .into()
            } else if word.len() > MAX_NAME_BYTES {
                format!("a name of over {MAX_NAME_BYTES} bytes does not fit in a file's name")
            } else if let Some(other) = names.insert(word, &source.name) {
                format!("its validation files would be named as those of {}", quoted(other))
            } else {
                continue;
            };
            return Err(source.locate(Error::usage(problem, "give the source another name")));
        }
        Ok(())
    }

    pub(super) fn check_sources(&self) -> Result<()> {
        let has_weights = self.sources.iter().any(|source| source.weight.is_some());
        let (message, hint) = if self.total_tokens.is_some() && !has_weights {
            (
                "--total-tokens is shared out by weights, but there are none",
                "give a recipe's sources weights; to stop reading early, use --max-tokens",
            )
        } else if self.sources.is_empty() {
            return Ok(());
        } else if !self.inputs.is_empty() {
            ("there are both sources and other inputs", "make those a source too")
        } else if matches!(self.split_by, SplitBy::Tail | SplitBy::Numpy) {
            ("--split-by tail and numpy are for a single corpus", "use --split-by document")
        } else if self.split_by == SplitBy::Sequence && self.has_amounts() {
            ("--split-by sequence could put copies of a text in both splits", "split by document")
        } else {
            let check = |source: &Source| source.check(self).map_err(|error| source.locate(error));
            return self.sources.iter().try_for_each(check);
        };
        Err(Error::usage(message, hint))
    }
}
