//! What a partition tells all others after each step, and what they conclude from that.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use super::near::samples::SamplePair;
use super::numbering::Numbering;
use super::ranking::ListSummary;
use super::survey::{self, ShareStart, Survey};
use crate::Result;
use crate::io::spill::SpillVec;
use crate::job::Job;
use crate::work::layout::{Layout, Size};

/// A report does not grow with the partition's documents.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Report {
    /// One for each input group of which the partition has a share, in order.
    pub surveys: Vec<Survey>,
    pub ledger: Ledger,
    /// What the partition holds of each split.
    pub stretches: [Stretch; 2],
    /// One for each list that the partition has last ranked.
    pub ranked: Vec<ListSummary>,
    /// The first few near-duplicates.
    pub near_samples: Vec<SamplePair>,
}

/// What one partition holds of a split; or several partitions, one after the other.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Stretch {
    pub size: Size,
    /// Where the last item that has tokens begins, counted from the start of the stretch.
    pub last_item_start: u64,
    /// Where the last item that is not padding ends, counted in the same way.
    pub last_document_end: u64,
}

impl Stretch {
    pub fn of(layout: &Layout) -> Result<Self> {
        let last_item = layout.find_last(|item| item.length > 0)?;
        let last_document = layout.find_last(|item| !item.is_padding())?;
        Ok(Self {
            size: layout.size,
            last_item_start: last_item.map_or(0, |last| last.place().start - layout.start),
            last_document_end: last_document.map_or(0, |last| last.end - layout.start),
        })
    }

    pub fn followed_by(self, next: Self) -> Self {
        let mut joined = Self { size: self.size.plus(next.size), ..self };
        if next.size.filled_items > 0 {
            joined.last_item_start = self.size.tokens + next.last_item_start;
        }
        if next.size.parts > 0 {
            joined.last_document_end = self.size.tokens + next.last_document_end;
        }
        joined
    }
}

/// The whole job as a step begins.
#[derive(Default)]
pub(crate) struct Overview {
    /// The report of each partition.
    pub reports: Vec<Report>,
    /// The sum of their ledgers.
    pub ledger: Ledger,
    pub numbering: Numbering,
    /// For each partition, what lies before each of its shares.
    pub starts: Vec<Vec<ShareStart>>,
    /// For each partition that has a share, the number of its first document, and its own number.
    first_documents: Vec<(u64, usize)>,
    /// For `--split-by numpy`: each split's ranks, which one process works out only once.
    pub(super) numpy_ranks: Mutex<[Option<Arc<SpillVec<u64>>>; 2]>,
}

impl Overview {
    /// Takes the reports of the step that has just ended.
    pub fn update(&mut self, job: &Job, reports: Vec<Report>) {
        (self.starts, self.numbering) = survey::share_starts(&job.outline.groups, &reports);
        let firsts = self.starts.iter().enumerate();
        let firsts = firsts.filter_map(|(partition, own)| Some((own.first()?.number, partition)));
        self.first_documents = firsts.collect();
        self.ledger = Ledger::sum(job, reports.iter().map(|report| &report.ledger));
        self.reports = reports;
    }

    /// What the first `partitions` hold of each split.
    pub fn stretches_of(&self, partitions: usize) -> [Stretch; 2] {
        [0, 1].map(|split| {
            let stretches = self.reports[..partitions].iter().map(|report| report.stretches[split]);
            stretches.fold(Stretch::default(), Stretch::followed_by)
        })
    }

    /// The partition that began with the document of this number.
    pub fn home_of(&self, document: u64) -> usize {
        let after = self.first_documents.partition_point(|&(first, _)| first <= document);
        self.first_documents[after - 1].1
    }
}
