//! Reads the tokens of items in the order in which they are stored, so that they can be sent to
//! their places in the output. One machine sends them to buckets, and a cluster to other tasks.

use bytemuck::{Pod, Zeroable};

use crate::Result;
use crate::base::failpoint::or_tiny;
use crate::base::ranges::ranges;

/// Stored tokens are read in blocks of so many.
const BLOCK_UNITS: u64 = 1 << 17;

/// A run of stored tokens, and where it goes. Moves sort by address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Move {
    pub address: u64,
    pub length: u64,
    /// The place of its first token in the split.
    pub place: u64,
    pub split: u32,
    /// On a cluster, the task that writes that place.
    pub writer: u32,
}

/// Holds a block of stored tokens. It reads straight through, except that it goes back for each
/// further copy of a document that is longer than a block.
pub(crate) struct MoveReader {
    unit_bytes: usize,
    /// The address of the first unit in `block`.
    start: u64,
    block: Vec<u8>,
}

impl MoveReader {
    pub fn new(unit_bytes: usize) -> Self {
        Self { unit_bytes, start: 0, block: Vec::new() }
    }

    /// Calls `deliver` with the units of `next`, a run at a time, and the place of each run.
    /// `read` fills a buffer with the units from an address on, of which none lies past `end`.
    pub fn read(
        &mut self,
        next: &Move,
        end: u64,
        read: &mut impl FnMut(u64, &mut [u8]) -> Result<()>,
        mut deliver: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (block_units, unit_bytes) = (or_tiny(BLOCK_UNITS, 300), self.unit_bytes);
        let bytes = |units: u64| units as usize * unit_bytes;
        for run in ranges(next.address..next.address + next.length, block_units) {
            let held = self.start..self.start + (self.block.len() / unit_bytes) as u64;
            if run.start < held.start || run.end > held.end {
                let kept = if held.contains(&run.start) { held.end - run.start } else { 0 };
                let held_bytes = self.block.len();
                self.block.copy_within(held_bytes - bytes(kept).., 0);
                self.block.resize(bytes(block_units.min(end.max(run.end) - run.start)), 0);
                self.start = run.start;
                read(run.start + kept, &mut self.block[bytes(kept)..])?;
            }
            let units = &self.block[bytes(run.start - self.start)..bytes(run.end - self.start)];
            deliver(next.place + (run.start - next.address), units)?;
        }
        Ok(())
    }
}
