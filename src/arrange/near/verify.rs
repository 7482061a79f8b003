//! Compares the sketches of each pair, and drops the documents that match one which is sure to stay.

use bytemuck::{Pod, Zeroable};

use super::samples::SamplePair;
use super::{ReceivedSketches, chains, each_with_sketch, item_of};
use crate::Result;
use crate::arrange::dedup::{Duplicate, Original, drop_duplicates};
use crate::arrange::partition::Partition;
use crate::filter::{Reason, Score};
use crate::io::spill::{Sorter, SpillVec};
use crate::work::dropped::SAMPLES;

/// A pair at the partition that has its later document.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct Candidate {
    later: u64,
    earlier: u64,
    earlier_sketch: u64,
}

/// What has been found out about a document, for the partition that has it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct Finding {
    number: u64,
    /// How similar the `later` document is to it. 0 says instead that it matches an earlier one
    /// itself, and that finding sorts first.
    similarity: u64,
    later: u64,
}

/// Tells the partitions of both documents of each pair that matches.
pub(in crate::arrange) fn compare(partition: &mut Partition) -> Result<()> {
    let mut sketches = ReceivedSketches::new(partition)?;
    let most = partition.exchange.mail_bytes() / size_of::<u64>() as u64;
    let mut candidates = Sorter::new(partition.scratch, most)?;
    partition.each_message(|numbers, sketch| {
        let (earlier, earlier_sketch) = (numbers[0], sketches.push(sketch)?);
        let candidate = |&later: &u64| Candidate { later, earlier, earlier_sketch };
        numbers[1..].iter().map(candidate).try_for_each(|candidate| candidates.push(candidate))
    })?;

    let (candidates, least) = (candidates.into_list()?, partition.job.settings.least_similarity());
    let (mut outbox, mut last_matched) = (partition.outbox()?, None);
    each_with_sketch(
        partition,
        &candidates,
        |candidate| candidate.later,
        |Candidate { later, earlier, earlier_sketch }, _, sketch| {
            let Some(Score(similarity)) = sketch.similarity(sketches.get(earlier_sketch)?, least)
            else {
                return Ok(());
            };
            if last_matched.replace(later) != Some(later) {
                outbox.push(partition.number, Finding { number: later, ..Finding::zeroed() })?;
            }
            let finding = Finding { number: earlier, similarity: similarity.into(), later };
            outbox.push(partition.overview.home_of(earlier), finding)
        },
    )?;
    partition.send(outbox)
}

/// Confirms the matches with documents that have no earlier match, and are so kept. Each of the
/// others stays open, unless one of its own matches is confirmed.
pub(in crate::arrange) fn confirm(partition: &mut Partition) -> Result<()> {
    let (mut outbox, mut last_open, mut original) = (partition.outbox()?, None, None);
    partition.receive()?.each(|Finding { number, similarity, later }| {
        if similarity == 0 {
            last_open = Some(number);
            return outbox.push(partition.number, Duplicate::open(number));
        } else if last_open == Some(number) {
            return Ok(());
        }
        let known = original.filter(|&(known, _)| known == number);
        let item = known.map_or_else(|| item_of(partition, number), |(_, item)| Ok(item))?;
        original = Some((number, item));
        let duplicate = Duplicate::new(
            later,
            Score(similarity as u16),
            Original { number, origin: item.origin, line: item.line },
        );
        outbox.push(partition.overview.home_of(later), duplicate)
    })?;
    partition.send(outbox)
}

/// Drops each document that has a confirmed match, and passes on those that are open.
pub(in crate::arrange) fn drop_confirmed(partition: &mut Partition) -> Result<()> {
    let (mut confirmed, mut open) =
        (SpillVec::new(partition.scratch)?, SpillVec::new(partition.scratch)?);
    let (mut last_number, mut samples) = (None, Vec::new());
    partition.receive()?.each(|best: Duplicate| match best.original() {
        _ if last_number.replace(best.number) == Some(best.number) => Ok(()),
        None => open.push(best.number),
        Some(original) => {
            let sample = SamplePair { numbers: [best.number, original], excerpts: [None, None] };
            samples.extend((samples.len() < SAMPLES).then_some(sample));
            confirmed.push(best)
        }
    })?;
    partition.report.near_samples = samples;
    chains::send_open(partition, &open)?;
    drop_duplicates(partition, &confirmed, Reason::NearDuplicate)
}
