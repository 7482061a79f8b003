//! Cuts text into pre-tokens exactly as a tokenizer's regular expression would.
//!
//! `plain` follows the expression a character at a time. `window` decides 64 bytes at once with bit
//! masks. No pattern looks behind, so each window begins at a known pre-token start and carries no
//! state: it reports the starts that it is sure of, and the next window begins at the last of them.
//! Whatever a window cannot decide falls to `plain`. For encoding, `characters` adds cuts that change no id.

mod chain;
mod characters;
mod class;
mod class_bits;
mod cuts;
mod deepseek;
mod marks;
mod pattern;
mod plain;
mod regex;
mod rules;
#[cfg(test)]
mod tests;
mod window;

use std::ops::Range;

pub(crate) use chain::RegexChain;
pub(crate) use characters::{CharacterCuts, CutPattern};
pub(crate) use cuts::Cuts;
pub(crate) use marks::Marks;
pub use pattern::named_regex;
pub(crate) use pattern::{GPT2_REGEX, Pattern};
pub(crate) use regex::{MeterCache, RegexSplitter};

use crate::cpu::Simd;

/// A way to split, in its two forms.
pub(crate) trait Split: Copy {
    /// The pre-token starts in `block`, which is the first 64 bytes of `text`. The text begins at a
    /// start, but bit 0 stays clear.
    ///
    /// Every start up to the last reported one is reported. The end of the text counts as a start.
    /// `None` means that the window holds something rare, which is left to `pretoken_end`.
    fn starts(self, simd: impl Simd, block: &[u8; 64], text: &[u8]) -> Option<u64>;
    /// Where the pre-token that starts at `start` ends.
    fn pretoken_end(self, text: &[u8], start: usize) -> usize;
}

impl Split for Pattern {
    #[inline(always)]
    fn starts(self, simd: impl Simd, block: &[u8; 64], text: &[u8]) -> Option<u64> {
        window::starts(simd, self, None, block, text)
    }

    fn pretoken_end(self, text: &[u8], start: usize) -> usize {
        plain::pretoken_end(self, text, start)
    }
}

/// Whether every pattern starts a pre-token between these two characters, and splits the text on
/// each side the same way whatever is on the other.
pub(crate) fn always_splits(before: char, after: char) -> bool {
    use class::{LETTER, MARK, NUMBER};
    let (before_class, after_class) = (class::of(before), class::of(after));
    let word_ends = before_class & LETTER != 0 && after_class & (LETTER | MARK) == 0;
    let number_ends = before_class == NUMBER && after_class != NUMBER;
    (word_ends && after != '\'') || number_ends
}

/// Takes the pre-tokens of a text in order, until it has enough.
pub(crate) trait Sink {
    fn is_full(&self) -> bool;
    /// Takes the pre-token that runs over these bytes.
    fn add(&mut self, pretoken: Range<usize>);
    /// Takes the pre-tokens from `start` to each bit of `ends` in turn. `block` has their bytes.
    fn add_window(&mut self, simd: impl Simd, block: &[u8; 64], start: usize, ends: u64);
}

/// Fills `sink` with the pre-tokens from the one at `start` on. Returns where the last one ends.
#[inline(always)]
pub(crate) fn by_windows(
    simd: impl Simd,
    split: impl Split,
    text: &[u8],
    mut start: usize,
    sink: &mut impl Sink,
) -> usize {
    let mut padded;
    while start < text.len() && !sink.is_full() {
        let rest = &text[start..];
        let block = match rest.first_chunk() {
            Some(block) => block,
            None => {
                // Spaces fill a short window, since whitespace that reaches its end stays undecided.
                padded = [b' '; 64];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        start = match split.starts(simd, block, rest) {
            Some(0) => plainly(split, text, start..start + 1, sink),
            Some(ends) => {
                sink.add_window(simd, block, start, ends);
                start + ends.ilog2() as usize
            }
            None => plainly(split, text, start..start + 64, sink),
        };
    }
    start
}

/// Fills `sink` with the pre-tokens that start within `starts`. Returns where the last one ends.
#[inline(always)]
pub(crate) fn plainly(
    split: impl Split,
    text: &[u8],
    starts: Range<usize>,
    sink: &mut impl Sink,
) -> usize {
    let mut start = starts.start;
    while start < starts.end.min(text.len()) && !sink.is_full() {
        let end = split.pretoken_end(text, start);
        sink.add(start..end);
        start = end;
    }
    start
}
