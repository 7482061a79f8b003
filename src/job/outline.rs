//! What every step knows of a job before any document is read.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::manifest::{BenchmarkInfo, EarlierInfo};
use super::{Config, Dedup, Reading, Rewriting, Settings, Tail};
use crate::base::parallel;
use crate::base::progress::Progress;
use crate::base::words::counted;
use crate::io::memory::Budget;
use crate::{Result, Split};

#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub config: &'a Config,
    /// The configuration's settings, completed by what follows from the trainer and the inputs.
    pub settings: &'a Settings,
    pub outline: &'a Outline,
    pub budget: &'a Arc<Budget>,
    pub progress: &'a Progress,
}

/// The facts about a job's inputs that decide how their documents are arranged and counted.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Outline {
    /// In input order. The groups for training come first.
    pub groups: Vec<InputGroup>,
    pub has_val: bool,
    /// Whether a text may come both as validation and as training, from different inputs.
    pub may_leak: bool,
    /// Whether the documents bring their rows and padding along, and are not packed again.
    pub keeps_rows: bool,
    /// Whether some documents come as ids with no text, so that all are identified by their ids.
    pub has_bare_ids: bool,
    pub earlier: Earlier,
    /// As the manifest has them.
    pub rewritings: Vec<Rewriting>,
    /// The checksum of each classifier, by its name.
    pub classifiers: BTreeMap<String, String>,
    /// The files of `--decontaminate`, with nothing found yet.
    pub benchmarks: Vec<BenchmarkInfo>,
    /// For `-t char`: texts are encoded as code points, which become ids once all are known.
    pub has_code_points: bool,
    /// For `convert`, which sees no text.
    pub recorded_text: Option<RecordedText>,
}

/// The text of all inputs, as their manifests record it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RecordedText {
    pub bytes: u64,
    pub tokens: u64,
}

/// The earlier datasets that the manifest lists, and all files of the indexes that are compared.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Earlier {
    pub datasets: Vec<EarlierInfo>,
    pub files: Vec<IndexFile>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct IndexFile {
    /// It is absolute, or a URL.
    pub path: PathBuf,
    pub split: Split,
    pub xxh128: String,
}

impl Outline {
    /// Whether documents are compared by their hashes, for dedup or to keep validation unseen.
    pub fn compares_texts(&self, settings: &Settings) -> bool {
        let has_val_input = self.groups.iter().any(|group| group.split == Split::Val);
        // A sketch can miss an exact copy, such as a document that has none or a text that lost its end.
        settings.dedup != Dedup::None || (self.may_leak && has_val_input)
    }
}

/// The inputs that one source gives to one split. Those of `train` may yet be split.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct InputGroup {
    /// The place of its source in the recipe, if it has one.
    pub source: Option<usize>,
    pub split: Split,
    /// The numbers of its inputs, among those of all groups.
    pub inputs: Range<usize>,
    /// Reading stops once the group has given this much.
    pub limit: Amount,
    /// Whether its inputs are text that is read as conversations.
    pub is_conversations: bool,
    /// The bytes of origins that tokenized inputs bring along, which are copied before its own.
    pub copied_origins_bytes: u64,
    /// The group whose copied origins its tokenized documents point into.
    pub origins_group: usize,
}

impl InputGroup {
    /// A group with no source, no limit and no copied origins.
    pub fn new(split: Split, inputs: Range<usize>) -> Self {
        Self {
            source: None,
            split,
            inputs,
            limit: Amount::UNLIMITED,
            is_conversations: false,
            copied_origins_bytes: 0,
            origins_group: 0,
        }
    }

    pub fn has_limit(&self) -> bool {
        self.limit != Amount::UNLIMITED
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Amount {
    pub documents: u64,
    pub tokens: u64,
}

impl Amount {
    pub const UNLIMITED: Self = Self { documents: u64::MAX, tokens: u64::MAX };

    pub fn meets(self, limit: Self) -> bool {
        self.documents >= limit.documents || self.tokens >= limit.tokens
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            documents: self.documents.saturating_add(other.documents),
            tokens: self.tokens.saturating_add(other.tokens),
        }
    }

    pub fn minus(self, other: Self) -> Self {
        Self { documents: self.documents - other.documents, tokens: self.tokens - other.tokens }
    }
}

impl<'a> Job<'a> {
    /// Runs `work` on as many threads as the budget allows.
    pub fn in_pool<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let threads = self.budget.threads();
        if self.config.threads.is_some_and(|asked| asked.get() > threads) {
            let threads = counted(threads as u64, "thread");
            self.progress.notice(format!(
                "using {threads}, since --memory or the limit on open files allows no more"
            ));
        }
        parallel::in_pool(threads, work)
    }

    /// How the inputs of a source are read; or with `None`, those that belong to no source.
    pub fn reading_of(&self, source: Option<usize>) -> &'a Reading {
        source.map_or(&self.settings.reading, |number| &self.settings.sources[number].reading)
    }

    /// What becomes of a split's last, short row. Rows that are kept had their padding already.
    pub fn row_tail(&self) -> Tail {
        if self.outline.keeps_rows { Tail::Pad } else { self.settings.tail }
    }
}
