//! Consecutive tokens of a split, in memory.

use std::ops::Range;

use tokmill_encode::Width;

use crate::job::Dtype;
use crate::work::segment::Unit;

pub(in crate::output) struct Piece {
    pub start: u64,
    pub unit: Unit,
    pub units: Vec<u8>,
}

impl Piece {
    pub fn units_of(&self, tokens: Range<u64>) -> &[u8] {
        let [start, end] =
            [tokens.start, tokens.end].map(|at| (at - self.start) as usize * self.unit.bytes());
        &self.units[start..end]
    }

    /// Appends these tokens as little-endian `dtype`.
    pub fn append(&self, tokens: Range<u64>, dtype: Dtype, out: &mut Vec<u8>) {
        let units = self.units_of(tokens);
        match (self.unit.bytes(), dtype.width()) {
            _ if self.unit.is_array_of(dtype) => out.extend_from_slice(units),
            (2, _) => out.extend(units.as_chunks().0.iter().flat_map(|&[a, b]| [a, b, 0, 0])),
            (3, Width::Two) => out.extend(units.as_chunks().0.iter().flat_map(|&[a, b, _]| [a, b])),
            (3, _) => out.extend(units.as_chunks().0.iter().flat_map(|&[a, b, _]| [a, b, 0, 0])),
            (4, _) => out.extend(units.as_chunks().0.iter().flat_map(|&[a, b, _, _]| [a, b])),
            (bytes, width) => {
                units.chunks_exact(bytes).for_each(|unit| out.extend(&unit[..width.bytes()]))
            }
        }
    }

    /// Appends a byte for each of these tokens: 1 to train on it, and 0 not to.
    pub fn append_mask(&self, tokens: Range<u64>, out: &mut Vec<u8>) {
        out.extend(self.unit.mask(self.units_of(tokens)));
    }
}
