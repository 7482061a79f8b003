//! The tokens in the order of the output, wherever they are kept.

use std::ops::Range;

use super::Log;
use super::chunk::OFFSET_BITS;
use super::spread::spread;
use super::windows::Windows;
use crate::Result;
use crate::failpoint::or_tiny;
use crate::layout::{Item, Layout};
use crate::progress::Progress;
use crate::segment::Unit;
use crate::spill::Scratch;

/// Larger windows only miss the processor's cache more often.
const MAX_WINDOW_BYTES: u64 = 16 << 20;

/// Where every token goes. Places count through the layouts, one after the other.
pub(crate) struct Placing<'a> {
    pub layouts: &'a [&'a Layout],
    /// The unit that stands for padding.
    pub padding: &'a [u8],
    pub scratch: &'a Scratch,
    pub progress: &'a Progress,
}

impl Placing<'_> {
    pub fn start_of(&self, layout: usize) -> u64 {
        self.layouts[..layout].iter().map(|layout| layout.length).sum()
    }

    pub(super) fn units(&self) -> u64 {
        self.start_of(self.layouts.len())
    }

    /// Three windows take a quarter of the room.
    pub(super) fn window_units(&self, unit: Unit) -> u64 {
        or_tiny((self.scratch.room / 12).min(MAX_WINDOW_BYTES), 4000) / unit.bytes() as u64
    }

    /// Calls `visit` with each item that has tokens in the log, and its place.
    pub(super) fn each_part(&self, mut visit: impl FnMut(u64, Item) -> Result<()>) -> Result<()> {
        for (number, layout) in self.layouts.iter().enumerate() {
            let start = self.start_of(number);
            for placed in layout.items.all() {
                let placed = placed?;
                if !placed.item.is_padding() && placed.item.length > 0 {
                    visit(start + placed.place().start, placed.item)?;
                }
            }
        }
        Ok(())
    }
}

pub(crate) struct Tokens<'a> {
    pub placing: &'a Placing<'a>,
    pub unit: Unit,
    /// Not counting padding.
    pub masked: u64,
    kept: Kept<'a>,
}

enum Kept<'a> {
    /// The ids of each chunk.
    InMemory(Vec<&'a [u8]>),
    InBuckets(Box<Windows<'a>>),
}

impl Log {
    /// If the log is on disk alone, this uses it up.
    pub fn with_tokens<T>(
        &self,
        placing: &Placing,
        write: impl FnOnce(&Tokens) -> Result<T>,
    ) -> Result<T> {
        let unit = self.unit;
        self.with_chunks(|chunks| {
            let in_memory = chunks.iter().map(|chunk| chunk.ids.memory.as_deref()).collect();
            let Some::<Vec<_>>(ids) = in_memory else {
                let (buckets, masked) = spread(self, chunks, placing)?;
                let windows = Windows::new(&self.folder, placing, buckets, unit)?;
                return write(&Tokens {
                    placing,
                    unit,
                    masked,
                    kept: Kept::InBuckets(windows.into()),
                });
            };
            let mut masked = 0;
            if unit.has_mask {
                placing.each_part(|_, item| {
                    masked += unit.masked(units_of(&item, &ids, unit));
                    Ok(())
                })?;
            }
            write(&Tokens { placing, unit, masked, kept: Kept::InMemory(ids) })
        })
    }
}

fn units_of<'a>(item: &Item, chunks: &[&'a [u8]], unit: Unit) -> &'a [u8] {
    let (chunk, offset) = (item.address >> OFFSET_BITS, item.address % (1 << OFFSET_BITS));
    &chunks[chunk as usize][offset as usize * unit.bytes()..][..item.length as usize * unit.bytes()]
}

impl Tokens<'_> {
    /// Whether they must be read from first to last, to be read fast.
    pub fn are_on_disk(&self) -> bool {
        matches!(self.kept, Kept::InBuckets(_))
    }

    /// The units of these tokens of a layout.
    pub fn gather(&self, layout: usize, tokens: Range<u64>) -> Result<Vec<u8>> {
        self.placing.progress.interrupt.check()?;
        let mut units =
            Vec::with_capacity((tokens.end - tokens.start) as usize * self.unit.bytes());
        match &self.kept {
            Kept::InBuckets(windows) => {
                let start = self.placing.start_of(layout);
                windows.gather(start + tokens.start..start + tokens.end, &mut units)?
            }
            Kept::InMemory(chunks) => {
                for part in self.placing.layouts[layout].parts_of(tokens)? {
                    match part?.item {
                        item if item.is_padding() => {
                            units.extend(self.placing.padding.repeat(item.length as usize))
                        }
                        item => units.extend_from_slice(units_of(&item, chunks, self.unit)),
                    }
                }
            }
        }
        Ok(units)
    }

    /// Says that no token before this one of a layout is needed again, by this run or a later one.
    pub fn release(&self, layout: usize, before: u64) -> Result<()> {
        match &self.kept {
            Kept::InBuckets(windows) => windows.release(self.placing.start_of(layout) + before),
            Kept::InMemory(_) => Ok(()),
        }
    }
}
