//! Leaves out documents that have the hash of another: all but the first for `--dedup`, and in any
//! case the training copies of a text that came as validation.

use bytemuck::{Pod, Zeroable};

use super::ledger::Recounter;
use super::partition::Partition;
use crate::Result;
use crate::base::hash;
use crate::base::ranges::HASH_END;
use crate::filter::Reason;
use crate::job::Dedup;
use crate::work::layout::{Item, Placed};

/// A document or a part of one. Of those with one hash, any that came as validation sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct HashedItem {
    hash: [u64; 2],
    /// 0 or 1.
    is_train: u64,
    origin: u64,
    line: u64,
    offset: u64,
    number: u64,
}

impl HashedItem {
    /// The parts of a document that was cut have its hash, file and line.
    fn is_other_part_of(&self, other: &Self) -> bool {
        (self.origin, self.line) == (other.origin, other.line) && self.offset != other.offset
    }

    /// Whether this is left out, given the last item with its hash that was kept.
    fn is_copy_of(&self, kept: &Self, dedup: Dedup) -> bool {
        let (is_across_splits, is_other_part) =
            (kept.is_train != self.is_train, self.is_other_part_of(kept));
        match dedup {
            // A tail split or a split of rows may have put the parts of one document on both sides.
            // Another program's padding can stand as a document with no text, which leaks nothing.
            Dedup::None => is_across_splits && !is_other_part && self.hash != hash::of_text(""),
            Dedup::Exact => is_across_splits || !is_other_part,
        }
    }
}

/// Sends each document's hash to the partition that compares that range of hashes.
pub(super) fn send_hashes(partition: &mut Partition) -> Result<()> {
    let mut outbox = partition.outbox()?;
    for (layout, is_train) in partition.state.splits.iter().zip([1, 0]) {
        layout.each(|placed| {
            let Item { hash, origin, line, offset, number, .. } = placed.item;
            let hashed = HashedItem { hash, is_train, origin, line, offset: offset.into(), number };
            outbox.push(partition.owner_of(hash[0], HASH_END), hashed)
        })?;
    }
    partition.send(outbox)
}

/// Sends the number of each copy to the partition that has it.
pub(super) fn find_copies(partition: &mut Partition) -> Result<()> {
    let (dedup, mut outbox) = (partition.job.settings.dedup, partition.outbox()?);
    let mut last_kept = None::<HashedItem>;
    partition.receive()?.each(|next: HashedItem| {
        match last_kept.filter(|kept| kept.hash == next.hash) {
            Some(kept) if next.is_copy_of(&kept, dedup) => {
                return outbox.push(partition.overview.home_of(next.number), next.number);
            }
            // With no dedup, all that have one hash are compared with the first.
            Some(_) if dedup == Dedup::None => {}
            _ => last_kept = Some(next),
        }
        Ok(())
    })?;
    partition.send(outbox)
}

pub(super) fn drop_copies(partition: &mut Partition) -> Result<()> {
    let copies = partition.receive::<u64>()?.into_list()?;
    if copies.len() == 0 {
        return Ok(());
    }
    let is_dedup = partition.job.settings.dedup != Dedup::None;
    let reason = if is_dedup { Reason::Duplicate } else { Reason::InValidation };
    let (all, mut copies) = (partition.take_splits()?, copies.all());
    let mut next_copy = copies.next().transpose()?;
    let (state, ledger) = (&mut partition.state, &mut partition.report.ledger);
    let mut recounter = Recounter::new(ledger, &state.facts, partition.overview, partition.number);
    for (layout, kept) in all.iter().zip(&mut state.splits) {
        layout.each(|Placed { item, .. }| {
            if next_copy != Some(item.number) {
                return kept.push(item);
            }
            next_copy = copies.next().transpose()?;
            recounter.recount(&item, 0, reason)
        })?;
    }
    Ok(())
}
