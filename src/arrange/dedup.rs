//! Leaves out all but the first of the documents that have the same hash.

use super::{Arrangement, Recount};
use crate::Result;
use crate::layout::Layout;
use crate::segment::Reason;
use crate::spill::{Scratch, Sorter};

/// What came as validation counts as first, so that training has none of it.
pub(crate) fn dedup(all: Arrangement, scratch: &Scratch, recount: Recount) -> Result<Arrangement> {
    const TRAIN: u64 = 1 << 63;
    let (half, count) = (&scratch.with_room(scratch.room / 2), all.train.parts + all.val.parts);
    let (mut by_hash, mut copies) = (Sorter::new(half, count)?, Sorter::new(half, count)?);
    for (layout, rank) in [(&all.val, 0), (&all.train, TRAIN)] {
        for placed in layout.items.all() {
            let item = placed?.item;
            // The parts of a document that was cut have its hash, each with another offset.
            by_hash.push([item.hash[0], item.hash[1], item.offset.into(), rank | item.number])?;
        }
    }
    let mut last = None;
    by_hash.each(|[text @ .., number]: [u64; 4]| match last.replace(text) == Some(text) {
        true => copies.push(number & !TRAIN),
        false => Ok(()),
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
