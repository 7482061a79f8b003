//! The tokens in the order of the output, wherever they are kept.

use std::ops::Range;

use super::buckets::Buckets;
use super::chunk::split_address;
use super::layout::{Item, JoinedLayout, Placed};
use super::moves::Move;
use super::segment::Unit;
use super::spread::BUCKETS_NAME;
use super::windows::Windows;
use super::{SealedLog, WorkFolder};
use crate::base::failpoint::or_tiny;
use crate::base::parallel;
use crate::base::progress::Progress;
use crate::io::memory::Slab;
use crate::io::spill::Scratch;
use crate::{Error, Result};

/// More buckets would make each write too small. Those that outgrow memory are divided again.
const MAX_BUCKETS: u64 = 1024;
/// Larger windows miss the processor's cache more often, so only a large job has them.
const USUAL_WINDOW_BYTES: u64 = 16 << 20;

/// Where every token that one process writes goes. Places count through train, and then val.
pub(crate) struct Placement<'a> {
    pub layouts: &'a [JoinedLayout; 2],
    pub unit: Unit,
    /// The bytes of the unit that stands for padding.
    pub padding: &'a [u8],
    pub scratch: &'a Scratch,
    pub progress: &'a Progress,
}

impl Placement<'_> {
    pub fn place_of(&self, split: usize, token: u64) -> u64 {
        let before: u64 = self.layouts[..split].iter().map(JoinedLayout::token_count).sum();
        before + token - self.layouts[split].tokens.start
    }

    pub fn units(&self) -> u64 {
        self.layouts.iter().map(JoinedLayout::token_count).sum()
    }

    /// The memory for windows, in units.
    pub(super) fn cache_units(&self) -> u64 {
        or_tiny(self.scratch.budget_bytes / 8 * 3, 12_000) / self.unit.bytes() as u64
    }

    /// The units of the largest window, of which three fit in the cache.
    pub(super) fn max_window_units(&self) -> u64 {
        self.cache_units() / 3
    }

    /// The units in each bucket. Where memory allows, each thread can load one at a time.
    pub(super) fn bucket_units(&self) -> u64 {
        let for_each_thread = self.cache_units() / (rayon::current_num_threads() as u64 + 2);
        let usual = for_each_thread.min(USUAL_WINDOW_BYTES / self.unit.bytes() as u64);
        usual.max(self.units().div_ceil(or_tiny(MAX_BUCKETS, 5))).max(1)
    }

    /// Fills `units` with padding, if the output has any.
    pub(super) fn pad(&self, units: &mut [u8]) {
        let mut stretches = self.layouts.iter().flat_map(|layout| &layout.stretches);
        if stretches.any(|stretch| stretch.size.padding > 0) {
            let padding = self.padding.repeat(4096);
            for run in units.chunks_mut(padding.len()) {
                run.copy_from_slice(&padding[..run.len()]);
            }
        }
    }

    /// Calls `visit` for each item of a partition that has tokens in the log.
    pub(super) fn each_move(
        &self,
        partition: usize,
        mut visit: impl FnMut(Move) -> Result<()>,
    ) -> Result<()> {
        for (layout, split) in self.layouts.iter().zip(0..) {
            for placed in layout.stretches[partition].iter() {
                let placed @ Placed { item: Item { address, length, .. }, .. } = placed?;
                if !placed.item.is_padding() && length > 0 {
                    visit(Move { address, length, place: placed.place().start, split, writer: 0 })?;
                }
            }
        }
        Ok(())
    }
}

pub(crate) struct Tokens<'a> {
    pub placement: &'a Placement<'a>,
    /// How many tokens the loss mask leaves out, not counting padding.
    pub masked: u64,
    storage: Storage<'a>,
}

enum Storage<'a> {
    /// The ids of each chunk of a log that is in memory.
    Chunks(Vec<&'a [u8]>),
    /// In memory, in the order of the output.
    InOrder(Slab<u8>),
    Buckets(Box<Windows<'a>>),
}

fn units_in<'a>(chunks: &[&'a [u8]], address: u64, length: u64, unit: Unit) -> &'a [u8] {
    let (chunk, first) = split_address(address);
    &chunks[chunk as usize][first as usize * unit.bytes()..][..length as usize * unit.bytes()]
}

/// Takes the units that go to a place and on.
pub(crate) type Deliver<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Result<()>;

impl<'a> Tokens<'a> {
    /// The tokens of this process's own log. They stay where they are if that is in memory.
    pub fn of_log(log: &'a SealedLog, placement: &'a Placement) -> Result<Self> {
        let in_memory = log.chunks.iter().map(|chunk| chunk.ids.memory.as_deref()).collect();
        let Some::<Vec<_>>(chunks) = in_memory else {
            let (buckets, masked) = log.spread(placement)?;
            let windows = Windows::new(&log.log.folder, placement, buckets)?;
            return Ok(Self { placement, masked, storage: Storage::Buckets(windows.into()) });
        };
        let unit = placement.unit;
        let partitions = if unit.has_mask { placement.layouts[0].stretches.len() } else { 0 };
        let masked = parallel::map(0..partitions, |partition| {
            let mut masked = 0;
            placement.each_move(partition, |Move { address, length, .. }| {
                masked += unit.masked(units_in(&chunks, address, length, unit));
                Ok(())
            })?;
            Ok::<_, Error>(masked)
        })?;
        Ok(Self { placement, masked: masked.into_iter().sum(), storage: Storage::Chunks(chunks) })
    }

    /// The tokens that `receive` delivers, in any order.
    pub fn received(
        placement: &'a Placement,
        work: &'a WorkFolder,
        receive: impl FnOnce(Deliver) -> Result<()>,
    ) -> Result<Self> {
        let (units, unit, mut masked) = (placement.units(), placement.unit, 0);
        let memory = placement.scratch.budget_bytes / 2;
        let storage = if units * unit.bytes() as u64 <= or_tiny(memory, 2000) {
            let mut all = Slab::new(units.max(1) as usize * unit.bytes())?;
            all.set_len(all.capacity());
            placement.pad(&mut all);
            receive(&mut |place, run| {
                masked += unit.masked(run);
                all[place as usize * unit.bytes()..][..run.len()].copy_from_slice(run);
                Ok(())
            })?;
            Storage::InOrder(all)
        } else {
            let (folder, bucket_units) = (work.path().join(BUCKETS_NAME), placement.bucket_units());
            let lengths = vec![0; units.div_ceil(bucket_units) as usize];
            let buckets = Buckets::new(folder, bucket_units, unit.bytes(), &lengths)?;
            let mut writer = buckets.writer(memory)?;
            receive(&mut |place, run| {
                masked += unit.masked(run);
                writer.write(place, run)
            })?;
            writer.finish()?;
            Storage::Buckets(Windows::new(work, placement, buckets)?.into())
        };
        Ok(Self { placement, masked, storage })
    }

    /// Readers that work side by side must keep within so many tokens of each other to be fast.
    pub fn max_span(&self) -> u64 {
        if let Storage::Buckets(windows) = &self.storage { windows.max_span() } else { u64::MAX }
    }

    fn places(&self, split: usize, tokens: &Range<u64>) -> Range<u64> {
        self.placement.place_of(split, tokens.start)..self.placement.place_of(split, tokens.end)
    }

    /// Announces that these tokens of a split are read next, so that all threads can load them.
    pub fn prefetch(&self, split: usize, tokens: Range<u64>) -> Result<()> {
        match &self.storage {
            Storage::Buckets(windows) => windows.prefetch(self.places(split, &tokens)),
            Storage::Chunks(_) | Storage::InOrder(_) => Ok(()),
        }
    }

    /// Calls `append` with the units of these tokens of a split, a run at a time.
    pub fn gather(
        &self,
        split: usize,
        tokens: Range<u64>,
        mut append: impl FnMut(&[u8]),
    ) -> Result<()> {
        let Placement { layouts, unit, padding, progress, .. } = *self.placement;
        progress.interrupt.check()?;
        let places = self.places(split, &tokens);
        match &self.storage {
            Storage::Buckets(windows) => windows.gather(places, append)?,
            Storage::InOrder(all) => append(
                &all[places.start as usize * unit.bytes()..places.end as usize * unit.bytes()],
            ),
            Storage::Chunks(chunks) => {
                // A shuffled document is far from the last, so it is fetched while that is appended.
                let mut fetched: &[u8] = &[];
                for part in layouts[split].parts_of(tokens)? {
                    let item = part?.item;
                    if item.is_padding() {
                        append(std::mem::take(&mut fetched));
                        append(&padding.repeat(item.length as usize));
                    } else {
                        let units = units_in(chunks, item.address, item.length, unit);
                        tokmill_encode::prefetch_start(units);
                        append(std::mem::replace(&mut fetched, units));
                    }
                }
                append(fetched);
            }
        }
        Ok(())
    }

    /// Says that no token before this one of a split is needed again, by this run or a later one.
    pub fn release(&self, split: usize, before: u64) -> Result<()> {
        match &self.storage {
            Storage::Buckets(windows) => windows.release(self.placement.place_of(split, before)),
            Storage::Chunks(_) | Storage::InOrder(_) => Ok(()),
        }
    }
}
