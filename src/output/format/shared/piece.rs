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
        if self.unit.is_array_of(dtype) {
            return out.extend_from_slice(units);
        }
        let start = out.len();
        out.resize(start + units.len() / self.unit.bytes() * dtype.width().bytes(), 0);
        convert(self.unit, units, dtype, &mut out[start..]);
    }

    /// Appends a byte for each of these tokens: 1 to train on it, and 0 not to.
    pub fn append_mask(&self, tokens: Range<u64>, out: &mut Vec<u8>) {
        out.extend(self.unit.mask(self.units_of(tokens)));
    }
}

/// Fills `out` with the ids of `units`, as little-endian `dtype`.
pub(super) fn convert(unit: Unit, units: &[u8], dtype: Dtype, out: &mut [u8]) {
    match (unit.width, unit.has_mask) {
        _ if unit.is_array_of(dtype) => out.copy_from_slice(units),
        (Some(Width::Two), false) => convert_from::<2, 2>(units, dtype, out),
        (Some(Width::Two), true) => convert_from::<3, 2>(units, dtype, out),
        (Some(Width::Three), false) if dtype.width() == Width::Four => widen(units, out),
        (Some(Width::Three), false) => convert_from::<3, 3>(units, dtype, out),
        (Some(Width::Three), true) => convert_from::<4, 3>(units, dtype, out),
        (Some(Width::Four), false) => convert_from::<4, 4>(units, dtype, out),
        (Some(Width::Four), true) => convert_from::<5, 4>(units, dtype, out),
        (None, _) => unreachable!("text has no mask, so it is an array of any type"),
    }
}

/// Makes ids of four bytes from ids of three, four at a time. Most large vocabularies come this way.
fn widen(ids: &[u8], out: &mut [u8]) {
    let widened = |pair: u64| (pair & 0xff_ffff | (pair >> 24 & 0xff_ffff) << 32).to_le_bytes();
    let ((fours, rest), (out_fours, out_rest)) = (ids.as_chunks::<12>(), out.as_chunks_mut::<16>());
    for (four, out) in fours.iter().zip(out_fours) {
        let [first, last] = [0, 4]
            .map(|at| u64::from_le_bytes(*four[at..].first_chunk().expect("of twelve bytes")));
        out[..8].copy_from_slice(&widened(first));
        out[8..].copy_from_slice(&widened(last >> 16));
    }
    convert_from::<3, 3>(rest, Dtype::Uint32, out_rest);
}

/// For units of `UNIT` bytes, of which the first `ID` are the id.
fn convert_from<const UNIT: usize, const ID: usize>(units: &[u8], dtype: Dtype, out: &mut [u8]) {
    let ids = units.as_chunks::<UNIT>().0.iter().map(|unit| {
        let mut id = [0; 4];
        id[..ID].copy_from_slice(&unit[..ID]);
        id
    });
    match dtype.width() {
        Width::Two => {
            out.as_chunks_mut().0.iter_mut().zip(ids).for_each(|(out, [a, b, ..])| *out = [a, b])
        }
        _ => out.as_chunks_mut().0.iter_mut().zip(ids).for_each(|(out, id)| *out = id),
    }
}
