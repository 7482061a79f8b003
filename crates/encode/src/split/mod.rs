//! Cuts text into pre-tokens exactly as a tokenizer's regular expression would.
//!
//! `plain` follows the expression a character at a time. `window` decides 64 bytes at once with bit
//! masks. No pattern looks behind, so each window begins at a known pre-token start and carries no
//! state: it reports the starts that it is sure of, and the next window begins at the last of them.
//! Whatever a window cannot decide falls to `plain`.

mod class;
mod class_bits;
mod plain;
#[cfg(test)]
mod tests;
mod window;

use crate::cpu::{Cpu, Job, Simd};

/// A batch ends once it has this many pre-tokens: enough for prefetches to land before their use,
/// and few enough for the batch to stay in the first-level cache.
const BATCH_TARGET: usize = 192;
/// The last window of a batch can add 63 pre-tokens.
pub(crate) const BATCH_CAPACITY: usize = BATCH_TARGET + 64;

/// The split patterns that we know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    Gpt2,
    /// As tiktoken has it: whitespace at the end of the text is one pre-token.
    Cl100k,
    /// cl100k as tokenizer.json files have it.
    Llama3,
    /// Llama 3, with each digit alone.
    Qwen,
    O200k,
}

impl Pattern {
    const ALL: [Self; 5] = [Self::Gpt2, Self::Cl100k, Self::Llama3, Self::Qwen, Self::O200k];

    /// The pattern that a tokenizer.json spells as `regex`.
    pub fn recognize(regex: &str) -> Option<Self> {
        // Oniguruma reads the possessive `{1,3}+` of tiktoken's spelling as a repeated group.
        Self::ALL.into_iter().find(|&known| known != Self::Cl100k && known.regex() == regex)
    }

    fn regex(self) -> &'static str {
        match self {
            Self::Gpt2 => {
                r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
            }
            Self::Cl100k => concat!(
                r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+",
                r"| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
            ),
            Self::Llama3 => concat!(
                r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}",
                r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
            ),
            Self::Qwen => concat!(
                r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}",
                r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
            ),
            Self::O200k => concat!(
                r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+",
                r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
                r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*",
                r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
                r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
            ),
        }
    }

    /// The longest run of digits in one pre-token, for all but GPT-2.
    fn max_digits(self) -> usize {
        if self == Self::Qwen { 1 } else { 3 }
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

/// Finds where the next pre-tokens end, from the pre-token that starts at `start`. Returns how many
/// it wrote to `ends`: at least one, unless `start` is the end of the text.
pub(crate) fn next_batch(
    cpu: Cpu,
    pattern: Pattern,
    text: &str,
    start: usize,
    ends: &mut [usize; BATCH_CAPACITY],
) -> usize {
    cpu.run(Batch { pattern, text: text.as_bytes(), start, ends, count: 0 })
}

struct Batch<'a> {
    pattern: Pattern,
    text: &'a [u8],
    start: usize,
    ends: &'a mut [usize; BATCH_CAPACITY],
    count: usize,
}

impl Batch<'_> {
    #[inline(always)]
    fn wants_more(&self) -> bool {
        self.count < BATCH_TARGET && self.start < self.text.len()
    }

    /// Adds the pre-tokens that start before `limit`.
    #[inline(always)]
    fn split_plainly(&mut self, limit: usize) {
        while self.start < limit && self.wants_more() {
            self.start = plain::pretoken_end(self.pattern, self.text, self.start);
            self.ends[self.count] = self.start;
            self.count += 1;
        }
    }

    #[inline(always)]
    fn add_window(&mut self, starts: u64) {
        let found = starts.count_ones() as usize;
        let mut rest = starts;
        // Whole groups are written, used or not: a loop of the exact length mispredicts its exit.
        for group in self.ends[self.count..self.count + 64].as_chunks_mut::<16>().0 {
            for end in group {
                *end = self.start + rest.trailing_zeros() as usize;
                rest &= rest.wrapping_sub(1);
            }
            if rest == 0 {
                break;
            }
        }
        self.count += found;
        self.start += starts.ilog2() as usize;
    }
}

impl Job for Batch<'_> {
    type Output = usize;

    #[inline(always)]
    fn with_simd(mut self, simd: impl Simd) -> usize {
        while self.wants_more() {
            match window::starts(simd, self.pattern, &self.text[self.start..]) {
                Some(0) => self.split_plainly(self.start + 1),
                Some(starts) => self.add_window(starts),
                None => self.split_plainly(self.start + 64),
            }
        }
        self.count
    }

    #[inline(always)]
    fn plain(mut self) -> usize {
        self.split_plainly(usize::MAX);
        self.count
    }
}
