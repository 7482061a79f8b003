//! Cuts a word between two letters that no token joins, which changes no id.
//!
//! A vocabulary that was made for English spells most other scripts a character at a time. There
//! the cache misses many words and nearly all Chinese phrases, but it knows every character.

use super::rules::{Rules, Words};
use super::{Pattern, Split, window};
use crate::cpu::Simd;

/// A row for each first byte of a character, with a bit for each continuation byte that it may be cut
/// off from. Both are indexed by their low six bits.
pub(crate) struct CharacterCuts([u64; 64]);

impl CharacterCuts {
    /// `None` if the pattern could split the rest of a word in another way once it is cut.
    pub fn new(pattern: Pattern, is_safe: impl Fn(u8, u8) -> bool) -> Option<Self> {
        if matches!(pattern, Pattern::Gpt4(Rules { words: Words::Cased, .. }) | Pattern::DeepSeek) {
            return None;
        }
        Some(Self(std::array::from_fn(|first| {
            let safe = (0..64).filter(|last| is_safe(0x80 + last, 0xc0 + first as u8));
            safe.fold(0, |bits, last| bits | 1 << last)
        })))
    }

    /// 1 if they may be cut apart, and else 0.
    #[inline(always)]
    pub(super) fn between(&self, last: u8, first: u8) -> u64 {
        self.0[usize::from(first % 64)] >> (last % 64) & 1
    }
}

/// A pattern with any further cuts. Those only gain speed, so the plain splitter makes none.
#[derive(Clone, Copy)]
pub(crate) struct CutPattern<'a> {
    pub pattern: Pattern,
    pub cuts: Option<&'a CharacterCuts>,
}

impl Split for CutPattern<'_> {
    #[inline(always)]
    fn starts(self, simd: impl Simd, block: &[u8; 64], text: &[u8]) -> Option<u64> {
        window::starts(simd, self.pattern, self.cuts, block, text)
    }

    fn pretoken_end(self, text: &[u8], start: usize) -> usize {
        self.pattern.pretoken_end(text, start)
    }
}
