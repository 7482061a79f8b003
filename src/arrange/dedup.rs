//! Leaves out all but the first of the documents that have the same hash.

use super::{Arrangement, Recount};
use crate::Result;
use crate::layout::{Item, Layout};
use crate::segment::Reason;
use crate::spill::{Scratch, Sorter};

/// What came as validation counts as first, so that training has none of it.
pub(crate) fn dedup(all: Arrangement, scratch: &Scratch, recount: Recount) -> Result<Arrangement> {
    let (half, count) = (&scratch.with_room(scratch.room / 2), all.train.parts + all.val.parts);
    let (mut by_hash, mut copies) = (Sorter::new(half, count)?, Sorter::new(half, count)?);
    for (layout, rank) in [(&all.val, 0), (&all.train, 1)] {
        for placed in layout.items.all() {
            let Item { hash: [low, high], origin, line, offset, number, .. } = placed?.item;
            by_hash.push([low, high, rank, origin, line, offset.into(), number])?;
        }
    }
    // The parts of a document that was cut have its hash, file and line, and stay or go together.
    let mut last_kept: Option<[u64; 6]> = None;
    by_hash.each(|[part @ .., number]: [u64; 7]| {
        let is_copy =
            |kept: [u64; 6]| kept[..2] == part[..2] && (kept[2..5] != part[2..5] || kept == part);
        if last_kept.is_some_and(is_copy) {
            return copies.push(number);
        }
        last_kept = Some(part);
        Ok(())
    })?;
    let copies = copies.into_tape()?;
    if copies.len() == 0 {
        return Ok(all);
    }
    let mut copies = copies.all();
    let mut next = copies.next().transpose()?;
    let mut without_copies = |layout: Layout| {
        let mut kept = Layout::new(scratch)?;
        for placed in layout.items.all() {
            let item = placed?.item;
            if next == Some(item.number) {
                next = copies.next().transpose()?;
                recount(&item, 0, Reason::Duplicate)?;
            } else {
                kept.push(item)?;
            }
        }
        Ok(kept)
    };
    let train: Result<_> = without_copies(all.train);
    Ok(Arrangement { train: train?, val: without_copies(all.val)? })
}
