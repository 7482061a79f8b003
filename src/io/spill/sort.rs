//! A merge sort. All sorted runs lie in one file, so it needs no more than two open at any size.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use bytemuck::Pod;
use rayon::slice::ParallelSliceMut;

use super::{Scratch, SpillVec};
use crate::Result;
use crate::base::ranges::ranges;
use crate::io::memory::Slab;

/// Each run is read at least so much at a time. More runs than that allows take another pass.
const MIN_READ_BYTES: usize = 64 << 10;
/// Sorting cannot be interrupted, and this many values take about a second.
const MAX_RUN_VALUES: usize = 1 << 24;

/// Equal values come out in any order.
pub(crate) struct Sorter<T> {
    scratch: Scratch,
    run: Slab<T>,
    /// The sorted runs so far, each as long as the capacity of `run`.
    runs: SpillVec<T>,
}

impl<T: Pod + Ord + Send> Sorter<T> {
    /// Reserves memory for `expected` values. More may be pushed.
    pub fn new(scratch: &Scratch, expected: u64) -> Result<Self> {
        let most = scratch.holds::<T>(2).min(MAX_RUN_VALUES);
        let run = Slab::for_list(expected.saturating_add(1024).min(most as u64) as usize)?;
        Ok(Self { scratch: scratch.clone(), run, runs: SpillVec::new(scratch)? })
    }

    #[inline]
    pub fn push(&mut self, value: T) -> Result<()> {
        if self.run.spare_capacity() == 0 {
            self.end_run()?;
        }
        self.run.extend(&[value]);
        Ok(())
    }

    fn end_run(&mut self) -> Result<()> {
        self.run.par_sort_unstable();
        self.runs.extend(&self.run)?;
        self.run.set_len(0);
        Ok(())
    }

    /// Calls `visit` with each value, from the least up.
    pub fn each(mut self, mut visit: impl FnMut(T) -> Result<()>) -> Result<()> {
        if self.runs.len() == 0 {
            self.run.par_sort_unstable();
            return self.run.iter().copied().try_for_each(visit);
        }
        self.end_run()?;
        let Self { scratch, run, mut runs } = self;
        let mut run_values = run.capacity() as u64;
        drop(run);
        // The merge takes only a quarter of the budget, since the allocator may keep these buffers once they are freed.
        let buffered = scratch.holds::<T>(4);
        let at_once = (buffered * size_of::<T>() / MIN_READ_BYTES).max(3) as u64;
        while runs.len().div_ceil(run_values) > at_once {
            let mut longer = SpillVec::new(&scratch)?;
            for group in ranges(0..runs.len(), at_once * run_values) {
                merge(&runs, group, run_values, buffered, &mut |value| longer.push(value))?;
            }
            (runs, run_values) = (longer, at_once * run_values);
        }
        merge(&runs, 0..runs.len(), run_values, buffered, &mut visit)
    }

    pub fn count_distinct(self) -> Result<u64> {
        let (mut last, mut count) = (None, 0);
        self.each(|value| {
            count += u64::from(last.replace(value) != Some(value));
            Ok(())
        })?;
        Ok(count)
    }

    /// The values in order, each of them once.
    pub fn into_distinct(self) -> Result<SpillVec<T>> {
        let (mut distinct, mut last) = (SpillVec::new(&self.scratch)?, None);
        self.each(|value| match last.replace(value) == Some(value) {
            true => Ok(()),
            false => distinct.push(value),
        })?;
        Ok(distinct)
    }

    pub fn into_list(self) -> Result<SpillVec<T>> {
        let mut sorted = SpillVec::new(&self.scratch)?;
        self.each(|value| sorted.push(value)).map(|()| sorted)
    }
}

fn merge<T: Pod + Ord>(
    list: &SpillVec<T>,
    places: Range<u64>,
    run_values: u64,
    buffered: usize,
    visit: &mut impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let runs = Vec::from_iter(ranges(places, run_values));
    let block = (buffered / runs.len()).clamp(1, 16 * MIN_READ_BYTES / size_of::<T>());
    let mut runs: Vec<_> = runs.into_iter().map(|run| list.in_blocks(run, block)).collect();
    let mut heads = BinaryHeap::new();
    for (number, run) in runs.iter_mut().enumerate() {
        heads.extend(run.next().transpose()?.map(|value| Reverse((value, number))));
    }
    while let Some(mut least) = heads.peek_mut() {
        let Reverse((value, number)) = *least;
        visit(value)?;
        match runs[number].next().transpose()? {
            Some(next) => least.0.0 = next,
            None => drop(PeekMut::pop(least)),
        }
    }
    Ok(())
}
