//! Reads the list of dropped records, and puts names to what it refers to.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;

use super::{Dataset, ReadContext};
use crate::base::progress::Progress;
use crate::filter::{Match, Reason};
use crate::io::stored;
use crate::job::files::DROPPED_PATH;
use crate::work::dropped::{DroppedRecord, FileName, ListReader};
use crate::{Error, Result};

/// So many names of input files are kept at hand.
const KEPT_NAMES: usize = 100_000;

/// A dropped record as users see it. `inspect --dropped --json` prints these fields.
#[derive(Serialize)]
pub(crate) struct ShownRecord {
    pub reason: String,
    pub file: Arc<str>,
    /// `None` for a whole file.
    pub line: Option<u64>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub rule: String,
    pub matched: Vec<ShownMatch>,
    /// The beginning of its text, if it is a sample.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum ShownMatch {
    Error {
        error: String,
    },
    Character {
        character: u64,
    },
    Label {
        label: String,
        score: f64,
    },
    Document {
        file: Arc<str>,
        line: u64,
        similarity: f64,
        #[serde(skip_serializing_if = "Option::is_none")]
        text: Option<String>,
    },
    /// `item` counts the items of its file from 1.
    Item {
        benchmark: String,
        line: u64,
        item: u64,
        coverage: f64,
    },
}

impl Dataset {
    /// Whether the list has the records that the manifest counts. Older datasets have no list.
    pub(crate) fn lists_dropped(&self) -> bool {
        let mut reasons = self.manifest.documents.dropped.keys();
        self.manifest.side_files.iter().any(|file| file.path == DROPPED_PATH)
            || reasons.all(|reason| reason == Reason::Cut.key())
    }

    /// Calls `visit` with each record in the list.
    pub(crate) fn each_dropped(
        &self,
        progress: &Progress,
        mut visit: impl FnMut(&mut DroppedRecord) -> Result<()>,
    ) -> Result<()> {
        let Some(file) = self.manifest.side_files.iter().find(|file| file.path == DROPPED_PATH)
        else {
            return Ok(());
        };
        self.verify_checksum(file, progress)?;
        let (path, mut reader) = (self.root.join(DROPPED_PATH), ListReader::default());
        let read = |block: &[u8]| progress.interrupt.check().and(reader.read(block, &mut visit));
        stored::each_block(&path, read).reading(&path)?;
        if reader.is_whole() { Ok(()) } else { Err(Error::damaged(&path, "is no list of records")) }
    }
}

/// Looks up the files that dropped records name.
pub(crate) struct Namer<'a> {
    dataset: &'a Dataset,
    origins: HashMap<u64, Arc<str>>,
}

impl<'a> Namer<'a> {
    pub fn new(dataset: &'a Dataset) -> Self {
        Self { dataset, origins: HashMap::new() }
    }

    pub fn show(&mut self, record: DroppedRecord) -> Result<ShownRecord> {
        let DroppedRecord { cause, file, line, matches, excerpt } = record;
        Ok(ShownRecord {
            reason: cause.reason.clone(),
            file: match file {
                FileName::Name(name) => name,
                FileName::Origin(offset) => self.origin(offset)?,
            },
            line: (line > 0).then_some(line),
            rule: cause.rule.clone(),
            matched: matches.into_iter().map(|one| self.show_match(one)).collect::<Result<_>>()?,
            text: excerpt,
        })
    }

    fn show_match(&mut self, found: Match) -> Result<ShownMatch> {
        Ok(match found {
            Match::Error(error) => ShownMatch::Error { error },
            Match::Character(character) => ShownMatch::Character { character },
            Match::Label { label, score } => ShownMatch::Label { label, score: score.number() },
            Match::Document { origin, line, similarity, excerpt: text } => {
                let (file, similarity) = (self.origin(origin)?, similarity.number());
                ShownMatch::Document { file, line, similarity, text }
            }
            Match::Item { benchmark, item, line, coverage } => {
                let info = self.dataset.manifest.benchmarks.get(benchmark as usize);
                let unknown = || self.dataset.damaged(DROPPED_PATH, "names an unknown benchmark");
                let (benchmark, item) =
                    (info.ok_or_else(unknown)?.file.clone(), u64::from(item) + 1);
                ShownMatch::Item { benchmark, line, item, coverage: coverage.number() }
            }
        })
    }

    pub fn origin(&mut self, offset: u64) -> Result<Arc<str>> {
        if let Some(name) = self.origins.get(&offset) {
            return Ok(name.clone());
        } else if self.origins.len() == KEPT_NAMES {
            self.origins.clear();
        }
        let name = self.dataset.origin(offset)?.into();
        Ok(self.origins.entry(offset).or_insert(name).clone())
    }
}

impl ShownRecord {
    pub fn place(&self) -> String {
        self.line.map_or(self.file.to_string(), |line| format!("{}:{line}", self.file))
    }

    /// What the record matched, in words. They may hold control characters.
    pub fn explanation(&self) -> String {
        let explain = |found: &ShownMatch| match found {
            ShownMatch::Error { error } => error.clone(),
            ShownMatch::Character { character } => format!("at character {character}"),
            ShownMatch::Label { label, score } => format!("{label} {score:.4}"),
            ShownMatch::Document { file, line, similarity, .. } => {
                format!("copy of {file}:{line}, similarity {similarity:.2}")
            }
            ShownMatch::Item { benchmark, line, item, coverage } => {
                format!("{:.0}% of item {item} at {benchmark}:{line}", 100.0 * coverage)
            }
        };
        let matched = Vec::from_iter(self.matched.iter().map(explain)).join("; ");
        format!("{} {matched}", self.rule).trim().into()
    }
}
