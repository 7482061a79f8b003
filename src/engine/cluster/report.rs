//! What a lane tells all others after each step. It does not grow with the lane's documents.

use serde::{Deserialize, Serialize};

use super::ranking::Weight;
use super::survey::Survey;
use crate::Result;
use crate::arrange::ledger::Tally;
use crate::job::manifest::FileInfo;
use crate::work::layout::{Layout, Size};

/// Counts are the lane's own, so their sums are the job's.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Report {
    pub surveys: Vec<Survey>,
    pub tally: Tally,
    pub notices: Vec<String>,
    /// Those of settings that had no effect on a share, each with the share's source.
    pub idle_settings: Vec<(Option<usize>, Vec<String>)>,
    /// From the last task: what stands for the manifest that it has published.
    pub manifest: Option<String>,
    pub slow_engine_reason: Option<String>,
    pub checked_samples: u64,
    /// Of each split, as the step left it.
    pub stretches: [Stretch; 2],
    /// Of each group that was last ranked.
    pub ranked: Vec<Weight>,
    /// The tokens that each source has for training, and those that the mix takes.
    pub available: Vec<u64>,
    pub taken: Vec<u64>,
    /// Each split before packing, and as it is written.
    pub arranged: [Size; 2],
    pub placed: [Size; 2],
    /// The tokens of each source in each split, as it is written.
    pub by_source: [Vec<u64>; 2],
    pub distinct_documents: u64,
    /// How many it writes of each split.
    pub shards: [usize; 2],
    /// For each split: the files of each of those shards, and its files of the index.
    pub files: [Vec<Vec<FileInfo>>; 2],
    pub index_files: [Vec<FileInfo>; 2],
}

impl Report {
    pub fn written_files(&self) -> Vec<&FileInfo> {
        self.files.iter().flatten().chain(&self.index_files).flatten().collect()
    }
}

/// What a lane holds of a split; or several lanes, one after the other.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Stretch {
    pub size: Size,
    /// The items that have tokens.
    pub filled: u64,
    /// From its own start: where the last of those begins, and where the last document ends.
    pub last_start: u64,
    pub last_end: u64,
}

impl Stretch {
    pub fn of(layout: &Layout) -> Result<Self> {
        let mut stretch = Self { size: layout.size(), ..Self::default() };
        layout.each(|placed| {
            if placed.item.length > 0 {
                stretch.filled += 1;
                stretch.last_start = placed.place().start - layout.start;
            }
            if !placed.item.is_padding() {
                stretch.last_end = placed.end - layout.start;
            }
            Ok(())
        })?;
        Ok(stretch)
    }

    pub fn joined(reports: &[Report], split: usize) -> Self {
        reports.iter().map(|report| report.stretches[split]).fold(Self::default(), |all, next| {
            let start = all.size.tokens;
            Self {
                size: all.size.plus(next.size),
                filled: all.filled + next.filled,
                last_start: if next.filled > 0 { start + next.last_start } else { all.last_start },
                last_end: if next.size.parts > 0 { start + next.last_end } else { all.last_end },
            }
        })
    }
}

pub(super) fn sizes(reports: &[Report], of: fn(&Report) -> [Size; 2]) -> [Size; 2] {
    [0, 1].map(|split| {
        reports.iter().map(|report| of(report)[split]).fold(Size::default(), Size::plus)
    })
}

/// For each of so many sources.
pub(super) fn sums(
    reports: &[Report],
    sources: usize,
    of: impl Fn(&Report) -> &Vec<u64>,
) -> Vec<u64> {
    (0..sources)
        .map(|source| reports.iter().filter_map(|report| of(report).get(source)).sum())
        .collect()
}
