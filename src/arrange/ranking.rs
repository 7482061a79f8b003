//! Choices that go through all documents or rows in the order of a hash, until enough are taken.
//!
//! Each partition sorts one range of the hash, and reports its sum. From those sums every partition
//! can tell in whose range the choice ends, and reads only that.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::partition::Partition;
use crate::Result;
use crate::io::spill::SpillVec;

/// A key, and a number that settles ties.
pub(super) type Rank = [u64; 2];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct RankedItem {
    /// Each list is ranked by itself. A mix has one for each source.
    pub(super) list: u64,
    pub(super) rank: Rank,
    pub(super) weight: u64,
}

/// What one partition has of one list.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ListSummary {
    /// Where that is among all the items that the partition has ranked.
    items: Range<u64>,
    first_rank: Rank,
    total_weight: u64,
    least_weight: u64,
}

/// Sorts the items in the mail, and leaves them for the next step to read.
pub(super) fn rank(partition: &mut Partition) -> Result<()> {
    let mut summaries = vec![ListSummary::default(); partition.job.settings.sources.len().max(1)];
    let mut sorted = SpillVec::new(partition.scratch)?;
    partition.receive()?.each(|item @ RankedItem { list, rank, weight }| {
        let (summary, at) = (&mut summaries[list as usize], sorted.len());
        if summary.items.is_empty() {
            *summary = ListSummary {
                items: at..at,
                first_rank: rank,
                total_weight: 0,
                least_weight: weight,
            };
        }
        summary.items.end += 1;
        summary.total_weight += weight;
        summary.least_weight = summary.least_weight.min(weight);
        sorted.push(item)
    })?;
    (partition.report.ranked, partition.outgoing.ranked) = (summaries, Some(sorted));
    Ok(())
}

/// Each partition that has some of a list, in the order of their ranks.
fn owners<'a>(
    partition: &Partition<'a>,
    list: usize,
) -> impl Iterator<Item = (usize, &'a ListSummary)> + use<'a> {
    let summaries = partition.overview.reports.iter().map(move |report| &report.ranked[list]);
    summaries.enumerate().filter(|(_, summary)| !summary.items.is_empty())
}

/// The rank in the first list at which the weights add up to at least `wanted`.
pub(super) fn first_reaching(partition: &Partition, mut wanted: u64) -> Result<Option<Rank>> {
    let mut found = None;
    for (owner, summary) in owners(partition, 0) {
        if summary.total_weight >= wanted {
            partition.exchange.each_ranked(owner, summary.items.clone(), &mut |item| {
                wanted = wanted.saturating_sub(item.weight);
                found = found.or((wanted == 0).then_some(item.rank));
            })?;
            break;
        }
        wanted -= summary.total_weight;
    }
    Ok(found)
}

/// The items of a list that are taken, if each is taken that still fits in a total weight.
pub(super) struct Selection {
    /// From each of these ranks on, no item is taken that weighs so much or more. The weights fall
    /// strictly, so there are few.
    bars: Vec<(Rank, u64)>,
    pub is_empty: bool,
}

impl Selection {
    pub fn new(partition: &Partition, list: usize, mut weight_left: u64) -> Result<Self> {
        if weight_left == 0 {
            return Ok(Self { bars: vec![([0; 2], 0)], is_empty: true });
        }
        let is_empty =
            owners(partition, list).all(|(_, summary)| summary.least_weight > weight_left);
        let mut bars = Vec::<(Rank, u64)>::new();
        let mut skip = |rank, weight, weight_left| {
            if bars.last().is_none_or(|&(_, bar)| weight < bar) {
                bars.push((rank, weight_left + 1));
            }
        };
        for (owner, summary) in owners(partition, list) {
            if summary.total_weight <= weight_left {
                weight_left -= summary.total_weight;
            } else if summary.least_weight > weight_left {
                skip(summary.first_rank, summary.least_weight, weight_left);
            } else {
                partition.exchange.each_ranked(owner, summary.items.clone(), &mut |item| {
                    match weight_left.checked_sub(item.weight) {
                        Some(left) => weight_left = left,
                        None => skip(item.rank, item.weight, weight_left),
                    }
                })?;
            }
        }
        Ok(Self { bars, is_empty })
    }

    pub fn has(&self, rank: Rank, weight: u64) -> bool {
        let passed = self.bars.partition_point(|&(start, _)| start <= rank);
        self.bars[..passed].last().is_none_or(|&(_, bar)| weight < bar)
    }
}
