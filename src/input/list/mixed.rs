//! Refuses a folder or archive whose files should not be read as one, unless `--include` shows that
//! the user means it.

use crate::input::Reader;
use crate::io::paths::{NamedSplit, SplitName};
use crate::{Error, Result};

pub(super) struct Mixed {
    pub kind: MixedKind,
    pub message: String,
    pub hint: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum MixedKind {
    /// Reading all would train on a test set.
    Splits,
    /// Reading all would mix languages or versions, or repeat a sample of the whole.
    Configurations,
    /// Files are missing, or hold the same documents.
    Files,
}

impl Mixed {
    /// `train` and `held_out` are inputs as a shell takes them.
    pub fn splits(message: String, train: &[String], held_out: &[String]) -> Self {
        let (train, held_out) = (train.join(" "), held_out.join(" --val-input "));
        let hint = format!("read them apart: tokmill build {train} --val-input {held_out}");
        Self { kind: MixedKind::Splits, message, hint }
    }

    pub fn configurations(message: String, hint: String) -> Self {
        Self { kind: MixedKind::Configurations, message, hint }
    }

    pub fn files([message, hint]: [String; 2]) -> Self {
        Self { kind: MixedKind::Files, message, hint }
    }

    /// Whether this `--include` glob shows that the user wants the mix. For splits it must name one that
    /// is held out. Otherwise any glob will do, except one for an extension, such as `*.jsonl`.
    fn is_asked_for_by(&self, glob: &str) -> bool {
        let is_for_extension = glob.trim_start_matches("**/").starts_with("*.");
        match self.kind {
            _ if glob == "*" => true,
            MixedKind::Splits => {
                SplitName::of(glob).is_some_and(|name| name.split != NamedSplit::Train)
            }
            MixedKind::Configurations | MixedKind::Files => !is_for_extension,
        }
    }
}

impl Reader<'_> {
    pub(super) fn refuse(&self, name: &str, mixed: Mixed) -> Result<()> {
        if !self.reading.include.iter().any(|glob| mixed.is_asked_for_by(glob)) {
            return Err(Error::input(name, mixed.message, mixed.hint));
        }
        let message = mixed.message;
        self.progress
            .notice(format!("what --include names in {name} {message}; all are read together"));
        Ok(())
    }
}
