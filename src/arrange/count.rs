//! The actions that keep a partition's ledger: they enter its documents, and count what becomes of
//! them.

use super::ledger::Ledger;
use super::partition::{Partition, SideLists};
use super::report::Overview;
use super::survey::ShareStart;
use crate::Result;
use crate::io::spill::SpillVec;
use crate::work::LoggedSegment;
use crate::work::dropped::{DroppedList, ListReader};
use crate::work::layout::{Item, Layout, Placed};
use crate::work::segment::{Record, Segment};

/// Makes an item of each document in the partition's shares, and accounts for every record.
pub(super) fn enter_documents(partition: &mut Partition) -> Result<()> {
    let Partition { job, scratch, overview, exchange, number, .. } = *partition;
    let mut lists =
        SideLists { origins: SpillVec::new(scratch)?, skipped: SpillVec::new(scratch)? };
    let mut dropped = DroppedList::new(scratch)?;
    let keeps_facts = job.outline.compares_texts(job.settings)
        || !job.settings.after.is_empty()
        || job.settings.has_amounts();
    let (state, ledger) = (&mut partition.state, &mut partition.report.ledger);
    let shares = overview.reports[number].surveys.iter().zip(&overview.starts[number]);
    for (share, (survey, start)) in shares.enumerate() {
        let ShareStart { mut number, mut position, mut origins, copied_origins } = start.clone();
        if position.is_at_limit() {
            continue;
        }
        let (group, mut counts) = (&job.outline.groups[survey.group], Ledger::default());
        exchange.each_segment(share, &mut |logged| {
            let LoggedSegment { mut segment, input, mut address, is_from_earlier_run, .. } = logged;
            let lines_before = position.advance(input, &mut segment);
            let offsets = segment
                .origins
                .iter()
                .map(|name| origins.offset_of(name, |line| lists.origins.extend(line)));
            let offsets = offsets.collect::<Result<Vec<_>>>()?;
            for record in &segment.records {
                let Record { hash, origin, line, length, offset, padding_before, .. } = *record;
                let origin = if offsets.is_empty() {
                    copied_origins + origin
                } else {
                    offsets[origin as usize]
                };
                let line = line + lines_before;
                let item =
                    Item { number, address, length, origin, line, hash, offset, padding_before };
                state.splits[group.split as usize].push(item)?;
                if keeps_facts {
                    state.facts.push(record.into())?;
                }
                (number, address) = (number + 1, address + length);
            }
            list_drops(&segment, lines_before, &mut dropped)?;
            counts.enter(segment, lines_before, is_from_earlier_run, &mut lists.skipped)?;
            Ok(!position.is_at_limit())
        })?;
        ledger.add_share(&counts, group);
    }
    partition.outgoing.side_lists = Some(lists);
    partition.outgoing.dropped = Some(dropped.into_bytes()?);
    Ok(())
}

/// Appends the dropped records of a segment, as far as a limit has left them in it.
fn list_drops(segment: &Segment, lines_before: u64, list: &mut DroppedList) -> Result<()> {
    let mut left: u64 = segment.drops.iter().map(|run| run.count).sum();
    ListReader::default().read(&segment.dropped_list, |record| {
        if left == 0 {
            return Ok(());
        }
        left -= 1;
        record.line += if record.line > 0 { lines_before } else { 0 };
        list.push(record)
    })
}

/// Calls `add` with the source and the tokens of each item in `layout` that has a source.
pub(super) fn each_source(
    overview: &Overview,
    layout: &Layout,
    mut add: impl FnMut(usize, u64),
) -> Result<()> {
    if overview.ledger.sources.is_empty() {
        return Ok(());
    }
    layout.each(|Placed { item, .. }| {
        if let Some(source) = overview.numbering.source_of(&item).filter(|_| !item.is_padding()) {
            add(source, item.length);
        }
        Ok(())
    })
}

/// Notes the size of each split before packing. No document is recounted from here on.
pub(super) fn note_arranged(partition: &mut Partition) -> Result<()> {
    partition.state.facts = SpillVec::new(partition.scratch)?;
    partition.state.known = SpillVec::new(partition.scratch)?;
    partition.report.ledger.arranged = partition.state.splits.each_ref().map(|split| split.size);
    Ok(())
}

pub(super) fn check_arranged(partition: &mut Partition) -> Result<()> {
    partition.overview.ledger.check_arranged(partition.job)
}

/// Sends the number of each item to one partition, so that a document's parts are counted once.
pub(super) fn send_numbers(partition: &mut Partition) -> Result<()> {
    let mut outbox = partition.outbox()?;
    for layout in &partition.state.splits {
        layout.each(|Placed { item, .. }| match item.is_padding() {
            true => Ok(()),
            false => outbox.push((item.number % partition.count() as u64) as usize, item.number),
        })?;
    }
    partition.send(outbox)
}

pub(super) fn count_distinct(partition: &mut Partition) -> Result<()> {
    partition.report.ledger.distinct_documents = partition.receive::<u64>()?.count_distinct()?;
    Ok(())
}

/// Notes what each split holds as it is written.
pub(super) fn note_placed(partition: &mut Partition) -> Result<()> {
    let ledger = &mut partition.report.ledger;
    for (split, layout) in partition.state.splits.iter().enumerate() {
        ledger.placed[split] = layout.size;
        each_source(partition.overview, layout, |source, tokens| {
            ledger.source(source).written_tokens[split] += tokens;
        })?;
    }
    Ok(())
}
