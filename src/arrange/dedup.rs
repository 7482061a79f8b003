//! Leaves out documents that have the hash of another: all but the first for `--dedup`, and in any
//! case the training copies of a text that came as validation.

use bytemuck::{Pod, Zeroable};

use super::partition::Partition;
use crate::Result;
use crate::base::hash;
use crate::base::ranges::HASH_END;
use crate::filter::{Match, Reason, Score};
use crate::io::spill::SpillVec;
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
            Dedup::Exact | Dedup::Near => is_across_splits || !is_other_part,
        }
    }
}

/// A document, and the kept one that it is a copy of. Of several for one document, the most similar
/// sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Duplicate {
    pub number: u64,
    /// What the similarity lacks of 1, as a [`Score`] counts.
    difference: u64,
    original: Original,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Original {
    pub number: u64,
    pub origin: u64,
    pub line: u64,
}

impl Duplicate {
    pub fn new(number: u64, similarity: Score, original: Original) -> Self {
        Self { number, difference: (Score::ONE.0 - similarity.0).into(), original }
    }

    /// Stands for a document of which no original is known yet. It sorts last.
    pub fn open(number: u64) -> Self {
        Self { number, difference: u64::MAX, original: Original::zeroed() }
    }

    /// The original's number, unless this is [open](Self::open).
    pub fn original(&self) -> Option<u64> {
        (self.difference != u64::MAX).then_some(self.original.number)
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

/// Tells the partition that has each copy.
pub(super) fn find_copies(partition: &mut Partition) -> Result<()> {
    let (dedup, mut outbox) = (partition.job.settings.dedup, partition.outbox()?);
    let mut last_kept = None::<HashedItem>;
    partition.receive()?.each(|next: HashedItem| {
        match last_kept.filter(|kept| kept.hash == next.hash) {
            Some(kept) if next.is_copy_of(&kept, dedup) => {
                let original =
                    Original { number: kept.number, origin: kept.origin, line: kept.line };
                let duplicate = Duplicate::new(next.number, Score::ONE, original);
                return outbox.push(partition.overview.home_of(next.number), duplicate);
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
    let reason = match partition.job.settings.dedup {
        Dedup::None => Reason::InValidation,
        Dedup::Exact | Dedup::Near => Reason::Duplicate,
    };
    let duplicates = partition.receive()?.into_list()?;
    drop_duplicates(partition, &duplicates, reason)
}

/// `duplicates` are of the partition's own documents, in the order of those.
pub(super) fn drop_duplicates(
    partition: &mut Partition,
    duplicates: &SpillVec<Duplicate>,
    reason: Reason,
) -> Result<()> {
    if duplicates.len() == 0 {
        return Ok(());
    }
    let (all, mut duplicates) = (partition.take_splits()?, duplicates.all());
    let mut next = duplicates.next().transpose()?;
    partition.recount(|recounter, splits, _| {
        for (layout, kept) in all.iter().zip(splits) {
            layout.each(|Placed { item, .. }| {
                let Some(Duplicate { difference, original: Original { origin, line, .. }, .. }) =
                    next.filter(|next| next.number == item.number)
                else {
                    return kept.push(item);
                };
                next = duplicates.next().transpose()?;
                let similarity = Score(Score::ONE.0 - difference as u16);
                let original = Match::Document { origin, line, similarity, excerpt: None };
                recounter.leave_out(&item, reason, vec![original])
            })?;
        }
        Ok(())
    })
}
