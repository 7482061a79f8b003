//! The tokens in the order of the output, wherever they are kept.

use std::ops::Range;

use super::buckets::Buckets;
use super::chunk::OFFSET_BITS;
use super::layout::{Item, Layout};
use super::segment::Unit;
use super::spread::{BUCKETS_NAME, spread};
use super::windows::Windows;
use super::{Log, WorkFolder};
use crate::Result;
use crate::base::failpoint::or_tiny;
use crate::base::progress::Progress;
use crate::io::memory::Slab;
use crate::io::spill::Scratch;

/// More would make each write too small. Buckets that outgrow memory are divided again later.
const MAX_BUCKETS: u64 = 1024;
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
    pub fn place_of(&self, layout: usize, token: u64) -> u64 {
        let before: u64 = self.layouts[..layout].iter().map(|layout| layout.size().tokens).sum();
        before + token - self.layouts[layout].start
    }

    pub fn units(&self) -> u64 {
        self.layouts.iter().map(|layout| layout.size().tokens).sum()
    }

    /// Of each bucket.
    pub(super) fn bucket_units(&self, unit: Unit) -> u64 {
        let least = self.units().div_ceil(or_tiny(MAX_BUCKETS, 5)).max(1);
        least.next_multiple_of(self.window_units(unit))
    }

    /// Fills `units` with padding, if there is any.
    pub(super) fn pad(&self, units: &mut [u8]) {
        if self.layouts.iter().any(|layout| layout.padding > 0) {
            let padding = self.padding.repeat(4096);
            units
                .chunks_mut(padding.len())
                .for_each(|run| run.copy_from_slice(&padding[..run.len()]));
        }
    }

    /// Three windows take a quarter of the room.
    pub(super) fn window_units(&self, unit: Unit) -> u64 {
        or_tiny((self.scratch.room / 12).min(MAX_WINDOW_BYTES), 4000) / unit.bytes() as u64
    }

    /// Calls `visit` with each item that has tokens in the log, and its place.
    pub(super) fn each_part(&self, mut visit: impl FnMut(u64, Item) -> Result<()>) -> Result<()> {
        for (number, layout) in self.layouts.iter().enumerate() {
            let start = self.place_of(number, layout.start);
            for placed in layout.items.all() {
                let placed = placed?;
                if !placed.item.is_padding() && placed.item.length > 0 {
                    visit(start + placed.place().start - layout.start, placed.item)?;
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
    /// In memory, in the order of the output.
    Placed(Slab<u8>),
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

/// Takes the units that go to a place and on.
pub(crate) type Deliver<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Result<()>;

impl<'a> Tokens<'a> {
    /// Those that `receive` delivers, in any order.
    pub fn received(
        placing: &'a Placing,
        unit: Unit,
        work: &'a WorkFolder,
        receive: impl FnOnce(Deliver) -> Result<()>,
    ) -> Result<Self> {
        let (units, room, mut masked) = (placing.units(), placing.scratch.room, 0);
        let kept = if units * unit.bytes() as u64 <= or_tiny(room / 2, 2000) {
            let mut all = Slab::new(units.max(1) as usize * unit.bytes())?;
            all.set_len(all.capacity());
            placing.pad(&mut all);
            receive(&mut |place, run| {
                masked += unit.masked(run);
                all[place as usize * unit.bytes()..][..run.len()].copy_from_slice(run);
                Ok(())
            })?;
            Kept::Placed(all)
        } else {
            let (folder, each) = (work.path().join(BUCKETS_NAME), placing.bucket_units(unit));
            let lengths = vec![0; units.div_ceil(each) as usize];
            let buckets = Buckets::new(folder, each, unit.bytes(), &lengths)?;
            let mut writer = buckets.writer(room / 2)?;
            receive(&mut |place, run| {
                masked += unit.masked(run);
                writer.write(place, run)
            })?;
            writer.finish()?;
            Kept::InBuckets(Windows::new(work, placing, buckets, unit)?.into())
        };
        Ok(Self { placing, unit, masked, kept })
    }

    /// Whether they must be read from first to last, to be read fast.
    pub fn are_on_disk(&self) -> bool {
        matches!(self.kept, Kept::InBuckets(_))
    }

    /// The units of these tokens of a layout.
    pub fn gather(&self, layout: usize, tokens: Range<u64>) -> Result<Vec<u8>> {
        self.placing.progress.interrupt.check()?;
        let mut units =
            Vec::with_capacity((tokens.end - tokens.start) as usize * self.unit.bytes());
        let [start, end] = [tokens.start, tokens.end].map(|at| self.placing.place_of(layout, at));
        match &self.kept {
            Kept::InBuckets(windows) => windows.gather(start..end, &mut units)?,
            Kept::Placed(all) => units.extend_from_slice(
                &all[start as usize * self.unit.bytes()..end as usize * self.unit.bytes()],
            ),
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
            Kept::InBuckets(windows) => windows.release(self.placing.place_of(layout, before)),
            Kept::InMemory(_) | Kept::Placed(_) => Ok(()),
        }
    }
}
