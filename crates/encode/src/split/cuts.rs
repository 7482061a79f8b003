//! For tokenizers with no split pattern: cuts between kinds of bytes that never share a token, which
//! gives the cache words to work with and changes no id.

use super::{Split, window};
use crate::cpu::Simd;

const KINDS: usize = 7;
const NOT_ASCII: usize = 0;

fn kind(byte: u8) -> usize {
    match byte {
        0x80.. => NOT_ASCII,
        b'a'..=b'z' | b'A'..=b'Z' => 1,
        b'0'..=b'9' => 2,
        b' ' => 3,
        b',' | b'.' => 4,
        ..b' ' | 0x7f => 5,
        _ => 6,
    }
}

/// By the kind before and the kind after: all ones for a cut, or else zero.
pub(crate) struct Cuts([[u64; KINDS]; KINDS]);

impl Cuts {
    /// Cuts between two kinds if `is_safe` holds for all their bytes, and never inside a character.
    pub fn between(is_safe: impl Fn(u8, u8) -> bool) -> Self {
        let mut cuts = [[u64::MAX; KINDS]; KINDS];
        cuts[NOT_ASCII][NOT_ASCII] = 0;
        for (before, after) in
            (0..=255).flat_map(|before| (0..=255).map(move |after| (before, after)))
        {
            if !is_safe(before, after) {
                cuts[kind(before)][kind(after)] = 0;
            }
        }
        Self(cuts)
    }

    /// These, and one before each space.
    pub fn and_before_spaces(mut self) -> Self {
        self.0.iter_mut().for_each(|after| after[kind(b' ')] = u64::MAX);
        self
    }

    pub fn divides(&self, before: u8, after: u8) -> bool {
        self.0[kind(before)][kind(after)] != 0
    }
}

impl Split for &Cuts {
    #[inline(always)]
    fn starts(self, simd: impl Simd, block: &[u8; 64], text: &[u8]) -> Option<u64> {
        let mut masks = [
            simd.between(block, 0x80, 0xff),
            simd.between(block, b'a', b'z') | simd.between(block, b'A', b'Z'),
            simd.between(block, b'0', b'9'),
            simd.equal(block, b' '),
            simd.equal(block, b',') | simd.equal(block, b'.'),
            simd.between(block, 0, 0x1f) | simd.equal(block, 0x7f),
            0,
        ];
        masks[KINDS - 1] = !masks.iter().fold(0, |all, mask| all | mask);
        let mut starts = 0;
        for (before, cuts) in masks.iter().zip(&self.0) {
            starts |=
                before << 1 & masks.iter().zip(cuts).fold(0, |all, (mask, cut)| all | mask & cut);
        }
        let end = window::bit(text.len().min(64));
        Some(starts & end.wrapping_sub(1) | end)
    }

    fn pretoken_end(self, text: &[u8], start: usize) -> usize {
        let cut = text[start..].windows(2).position(|pair| self.divides(pair[0], pair[1]));
        cut.map_or(text.len(), |at| start + at + 1)
    }
}
