//! Leaves out all but the first of the documents that have the same hash.

use super::{Arrangement, Recount};
use crate::Result;
use crate::layout::{Item, Layout};
use crate::segment::Reason;
use crate::spill::{Scratch, Sorter, Tape};

/// A document's hash, 1 unless it came as validation, its file, line and offset, and its number.
/// So validation sorts first, and training has none of it.
pub(crate) type Hashed = [u64; 7];

pub(crate) fn each_hashed(
    all: &Arrangement,
    mut visit: impl FnMut(Hashed) -> Result<()>,
) -> Result<()> {
    [(&all.val, 0), (&all.train, 1)].into_iter().try_for_each(|(layout, is_train)| {
        layout.each(|placed| {
            let Item { hash: [low, high], origin, line, offset, number, .. } = placed.item;
            visit([low, high, is_train, origin, line, offset.into(), number])
        })
    })
}

/// Is shown documents in sorted order.
#[derive(Default)]
pub(crate) struct Duplicates {
    last_kept: Option<[u64; 6]>,
    /// The training documents so far that have the text of a validation document.
    pub shared: u64,
}

impl Duplicates {
    /// The document's number, if it is a copy.
    pub fn copy(&mut self, [part @ .., number]: Hashed) -> Option<u64> {
        // The parts of a document that was cut have its hash, file and line, and stay or go together.
        let is_copy =
            |kept: &[u64; 6]| kept[..2] == part[..2] && (kept[2..5] != part[2..5] || *kept == part);
        let Some(kept) = self.last_kept.filter(is_copy) else {
            self.last_kept = Some(part);
            return None;
        };
        self.shared += part[2] - kept[2];
        Some(number)
    }
}

pub(crate) fn dedup(all: Arrangement, scratch: &Scratch, recount: Recount) -> Result<Arrangement> {
    let (half, count) = (&scratch.with_room(scratch.room / 2), all.train.parts + all.val.parts);
    let (mut by_hash, mut copies) = (Sorter::new(half, count)?, Sorter::new(half, count)?);
    each_hashed(&all, |hashed| by_hash.push(hashed))?;
    let mut duplicates = Duplicates::default();
    by_hash.each(|hashed| duplicates.copy(hashed).map_or(Ok(()), |number| copies.push(number)))?;
    without_copies(all, &copies.into_tape()?, scratch, recount)
}

/// `copies` are numbers, in order.
pub(crate) fn without_copies(
    all: Arrangement,
    copies: &Tape<u64>,
    scratch: &Scratch,
    recount: Recount,
) -> Result<Arrangement> {
    if copies.len() == 0 {
        return Ok(all);
    }
    let mut copies = copies.all();
    let mut next = copies.next().transpose()?;
    let mut without = |layout: Layout| {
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
    let train: Result<_> = without(all.train);
    Ok(Arrangement { train: train?, val: without(all.val)? })
}
