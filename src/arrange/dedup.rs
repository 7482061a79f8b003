//! Leaves out documents that have the hash of another: all but the first for `--dedup`, and in any
//! case the training copies of a text that came as validation.

use bytemuck::{Pod, Zeroable};

use super::{Arrangement, Recount};
use crate::Result;
use crate::base::hash;
use crate::io::spill::{Scratch, Sorter, SpillVec};
use crate::job::Dedup;
use crate::work::layout::{Item, Layout};
use crate::work::segment::Reason;

/// A document or a part of one. Of those with one hash, any that came as validation sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Hashed {
    pub hash: [u64; 2],
    /// 0 or 1.
    is_train: u64,
    origin: u64,
    line: u64,
    offset: u64,
    number: u64,
}

impl Hashed {
    /// The parts of a document that was cut have its hash, file and line.
    fn is_other_part_of(&self, other: &Self) -> bool {
        (self.origin, self.line) == (other.origin, other.line) && self.offset != other.offset
    }
}

pub(crate) fn each_hashed(
    all: &Arrangement,
    mut visit: impl FnMut(Hashed) -> Result<()>,
) -> Result<()> {
    [(&all.val, 0), (&all.train, 1)].into_iter().try_for_each(|(layout, is_train)| {
        layout.each(|placed| {
            let Item { hash, origin, line, offset, number, .. } = placed.item;
            visit(Hashed { hash, is_train, origin, line, offset: offset.into(), number })
        })
    })
}

/// Is shown documents in sorted order, and finds the copies.
pub(crate) struct Duplicates {
    dedup: Dedup,
    last_kept: Option<Hashed>,
}

impl Duplicates {
    pub fn new(dedup: Dedup) -> Self {
        Self { dedup, last_kept: None }
    }

    /// The document's number, if it is to be left out.
    pub fn copy(&mut self, next: Hashed) -> Option<u64> {
        let Some(kept) = self.last_kept.filter(|kept| kept.hash == next.hash) else {
            self.last_kept = Some(next);
            return None;
        };
        let is_across_splits = kept.is_train != next.is_train;
        if self.dedup == Dedup::None {
            // A tail split or a split of rows has put the parts of one document on both sides.
            let is_leak = is_across_splits && !next.is_other_part_of(&kept);
            // Another program's padding can stand as a document with no text, and gives nothing away.
            return (is_leak && next.hash != hash::of_text("")).then_some(next.number);
        }
        if is_across_splits || !next.is_other_part_of(&kept) {
            return Some(next.number);
        }
        self.last_kept = Some(next);
        None
    }
}

pub(crate) fn dedup(
    all: Arrangement,
    how: Dedup,
    scratch: &Scratch,
    recount: Recount,
) -> Result<Arrangement> {
    let (half, count) = (&scratch.with_memory(scratch.room / 2), all.train.parts + all.val.parts);
    let (mut by_hash, mut copies) = (Sorter::new(half, count)?, Sorter::new(half, count)?);
    each_hashed(&all, |hashed| by_hash.push(hashed))?;
    let mut duplicates = Duplicates::new(how);
    by_hash.each(|hashed| duplicates.copy(hashed).map_or(Ok(()), |number| copies.push(number)))?;
    without_copies(all, &copies.into_list()?, how, scratch, recount)
}

/// `copies` are numbers, in order.
pub(crate) fn without_copies(
    all: Arrangement,
    copies: &SpillVec<u64>,
    how: Dedup,
    scratch: &Scratch,
    recount: Recount,
) -> Result<Arrangement> {
    if copies.len() == 0 {
        return Ok(all);
    }
    let reason = if how == Dedup::None { Reason::InValidation } else { Reason::Duplicate };
    let mut copies = copies.all();
    let mut next = copies.next().transpose()?;
    let mut without = |layout: Layout| {
        let mut kept = Layout::new(scratch)?;
        for placed in layout.items.all() {
            let item = placed?.item;
            if next == Some(item.number) {
                next = copies.next().transpose()?;
                recount(&item, 0, reason)?;
            } else {
                kept.push(item)?;
            }
        }
        Ok(kept)
    };
    let train: Result<_> = without(all.train);
    Ok(Arrangement { train: train?, val: without(all.val)? })
}
