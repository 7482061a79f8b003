//! The ends of pre-tokens that a regular expression has found, as a bit for each byte of the text.
//! In this form they reach the cache as those of a known pattern do.

use super::Split;
use crate::cpu::Simd;

pub(crate) struct Marks {
    words: Vec<u64>,
    text_bytes: usize,
}

impl Marks {
    /// For a text of this length, whose own end is marked.
    pub fn new(text_bytes: usize) -> Self {
        let mut marks = Self { words: vec![0; text_bytes / 64 + 2], text_bytes };
        marks.add(text_bytes);
        marks
    }

    pub fn add(&mut self, end: usize) {
        self.words[end / 64] |= 1 << (end % 64);
    }

    /// The marks of the 64 bytes from `start` on.
    #[inline(always)]
    fn window(&self, start: usize) -> u64 {
        let [low, high] = [0, 1].map(|next| u128::from(self.words[start / 64 + next]));
        ((high << 64 | low) >> (start % 64)) as u64
    }
}

impl Split for &Marks {
    #[inline(always)]
    fn starts(self, _: impl Simd, _: &[u8; 64], text: &[u8]) -> Option<u64> {
        Some(self.window(self.text_bytes - text.len()) & !1)
    }

    fn pretoken_end(self, _: &[u8], start: usize) -> usize {
        let mut at = start + 1;
        while self.window(at) == 0 {
            at += 64;
        }
        at + self.window(at).trailing_zeros() as usize
    }
}
