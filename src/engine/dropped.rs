//! Joins the partitions' lists of dropped records into the dataset's, whose bytes do not depend on
//! how the work was divided.

use std::collections::HashSet;

use crate::Result;
use crate::arrange::near::samples;
use crate::arrange::report::Overview;
use crate::filter::{Match, Reason};
use crate::io::spill::{Scratch, SpillVec};
use crate::job::Job;
use crate::job::manifest::BenchmarkInfo;
use crate::work::dropped::{DroppedList, DroppedRecord, ListReader, SAMPLES};

pub(super) struct JoinedDrops {
    pub list: DroppedList,
    /// These count what the lists so far have found.
    pub benchmarks: Vec<BenchmarkInfo>,
    found_items: HashSet<[u32; 2]>,
    near_excerpts: std::array::IntoIter<[Option<String>; 2], SAMPLES>,
}

impl JoinedDrops {
    pub fn new(job: &Job, overview: &Overview, scratch: &Scratch) -> Result<Self> {
        Ok(Self {
            list: DroppedList::new(scratch)?,
            benchmarks: job.outline.benchmarks.clone(),
            found_items: HashSet::new(),
            near_excerpts: samples::excerpts(overview).into_iter(),
        })
    }

    /// Lists come in the order of the steps that left them, and within a step of the partitions.
    pub fn append(&mut self, list: &SpillVec<u8>) -> Result<()> {
        let mut reader = ListReader::default();
        list.each_block(|block| reader.read(block, |record| self.push(record)), |error| error)
    }

    fn push(&mut self, record: &mut DroppedRecord) -> Result<()> {
        let mut last_benchmark = None;
        for found in &mut record.matches {
            match found {
                Match::Item { benchmark, item, .. } => {
                    let info = &mut self.benchmarks[*benchmark as usize];
                    info.found += u64::from(self.found_items.insert([*benchmark, *item]));
                    info.documents +=
                        u64::from(last_benchmark.replace(*benchmark) != Some(*benchmark));
                }
                Match::Document { excerpt, .. }
                    if record.cause.reason == Reason::NearDuplicate.key() =>
                {
                    // The samples are the first that `near-drop` has listed, and those come first here.
                    [record.excerpt, *excerpt] = self.near_excerpts.next().unwrap_or_default();
                }
                _ => {}
            }
        }
        self.list.push(record)
    }
}
