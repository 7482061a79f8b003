//! Choices that go through all documents or rows in the order of a hash, until enough are taken.
//!
//! Each lane sorts one range of the hash, and reports its sum. From those sums every lane can tell
//! in which list the choice ends, and reads only that.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::lane::Lane;
use crate::Result;
use crate::io::spill::SpillVec;

/// A key, and what settles ties.
pub(super) type Rank = [u64; 2];
/// A group, which is ranked by itself; a rank; and a weight.
pub(super) type Ranked = [u64; 4];

/// Of one lane's list for a group.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Weight {
    total: u64,
    lightest: u64,
}

impl Weight {
    const NONE: Self = Self { total: 0, lightest: u64::MAX };
}

fn list_key(group: usize) -> String {
    format!("ranked {group}")
}

pub(super) fn rank(lane: &mut Lane) -> Result<()> {
    let (sorted, mut start) = (lane.receive::<Ranked>()?.into_list()?, 0);
    lane.report.ranked.clear();
    for group in 0..lane.job.settings.sources.len().max(1) {
        let end = sorted.partition_point(|entry| entry[0] <= group as u64)?;
        let (mut list, mut sum) = (SpillVec::new(lane.scratch)?, Weight::NONE);
        for entry in sorted.values(std::mem::replace(&mut start, end)..end) {
            let [_, key, tie, weight] = entry?;
            sum = Weight { total: sum.total + weight, lightest: sum.lightest.min(weight) };
            list.push([key, tie, weight])?;
        }
        lane.output_writer.keep_list(&list_key(group), &list)?;
        lane.report.ranked.push(sum);
    }
    Ok(())
}

fn each_in_list(
    lane: &Lane,
    owner: usize,
    group: usize,
    mut visit: impl FnMut(Rank, u64),
) -> Result<()> {
    let task_output = lane.task.task_output(lane.before.name, owner)?;
    task_output.kept(&list_key(group))?.each(|[key, tie, weight]: [u64; 3]| {
        visit([key, tie], weight);
        Ok(())
    })
}

fn weights<'a>(lane: &'a Lane, group: usize) -> impl Iterator<Item = (usize, Weight)> + 'a {
    lane.inbox.reports.iter().map(move |report| report.ranked[group]).enumerate()
}

/// In the first group: the rank at which the weights add up to at least so much.
pub(super) fn first_reaching(lane: &Lane, mut wanted: u64) -> Result<Option<Rank>> {
    let mut found = None;
    for (owner, Weight { total, .. }) in weights(lane, 0) {
        if total >= wanted {
            each_in_list(lane, owner, 0, |rank, weight| {
                wanted = wanted.saturating_sub(weight);
                found = found.or((wanted == 0).then_some(rank));
            })?;
            break;
        }
        wanted -= total;
    }
    Ok(found)
}

/// What is taken of a group, if each entry is that still fits.
pub(super) struct Sample {
    /// All before it are taken, and then a few.
    first_left: Option<Rank>,
    later: HashSet<Rank>,
    pub is_empty: bool,
}

impl Sample {
    pub fn new(lane: &Lane, group: usize, mut room: u64) -> Result<Self> {
        let (mut first_left, mut later) = (None, HashSet::new());
        if room == 0 {
            return Ok(Self { first_left: Some([0; 2]), later, is_empty: true });
        }
        let is_empty = weights(lane, group).all(|(_, sum)| sum.lightest > room);
        for (owner, Weight { total, lightest }) in weights(lane, group) {
            match first_left {
                None if total <= room => room -= total,
                Some(_) if lightest > room => {}
                _ => each_in_list(lane, owner, group, |rank, weight| {
                    match room.checked_sub(weight) {
                        Some(left) => {
                            room = left;
                            later.extend(first_left.map(|_| rank));
                        }
                        None => first_left = first_left.or(Some(rank)),
                    }
                })?,
            }
        }
        Ok(Self { first_left, later, is_empty })
    }

    pub fn has(&self, rank: Rank) -> bool {
        self.first_left.is_none_or(|first| rank < first) || self.later.contains(&rank)
    }
}
