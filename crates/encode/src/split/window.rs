//! The split patterns as arithmetic on masks of 64 bytes, one bit a byte.
//!
//! ```text
//! text          He said, it's 2026
//! letter        11.1111..11.1.....
//! run starts    1.11...111.1111...     a class begins
//! after space   ...1.....1....1...     these join the space before them
//! starts        1.1....11..1.1....     and the contraction keeps its letter
//! ```

use super::class::{self, BLANK, CASELESS, LOWER, MARK, NUMBER, UPPER};
use super::rules::{Rules, Tail, Words};
use super::{CharacterCuts, Pattern, plain};
use crate::cpu::Simd;

/// As [`Split::starts`](super::Split::starts).
#[inline(always)]
pub(super) fn starts(
    simd: impl Simd,
    pattern: Pattern,
    cuts: Option<&CharacterCuts>,
    block: &[u8; 64],
    text: &[u8],
) -> Option<u64> {
    let masks = Masks::new(simd, cuts, block, text);
    let starts = match pattern {
        Pattern::Gpt2 => gpt2(&masks, text, 0),
        // The reference knows a few more digits there than our classes do.
        Pattern::Gpt2Digits if simd.equal(block, 0xf0) != 0 => return None,
        Pattern::Gpt2Digits => gpt2(&masks, text, masks.number & !masks.continuation),
        Pattern::Gpt4(rules) => {
            let tail_bytes = match rules.tail {
                Tail::None => 0,
                Tail::Newlines => masks.newline,
                Tail::NewlinesAndSlashes => masks.newline | simd.equal(block, b'/'),
            };
            match rules.words {
                Words::Cased => o200k(&masks, rules, tail_bytes, text)?,
                _ => cl100k(&masks, rules, tail_bytes, text)?,
            }
        }
        Pattern::DeepSeek => deepseek(simd, block, &masks, text)?,
    };
    Some(starts & !1 | masks.cuts)
}

/// Every byte of a character has the bit of its class.
struct Masks {
    upper: u64,
    lower: u64,
    caseless: u64,
    mark: u64,
    number: u64,
    blank: u64,
    newline: u64,
    space: u64,
    apostrophe: u64,
    /// Bytes that continue a character.
    continuation: u64,
    /// Letters that may be cut off from the letter before.
    cuts: u64,
}

impl Masks {
    #[inline(always)]
    fn new(simd: impl Simd, cuts: Option<&CharacterCuts>, block: &[u8; 64], text: &[u8]) -> Self {
        let newline = simd.equal(block, b'\n') | simd.equal(block, b'\r');
        let space = simd.equal(block, b' ');
        let mut masks = Self {
            upper: simd.between(block, b'A', b'Z'),
            lower: simd.between(block, b'a', b'z'),
            caseless: 0,
            mark: 0,
            number: simd.between(block, b'0', b'9'),
            blank: (simd.between(block, b'\t', b'\r') | space) & !newline,
            newline,
            space,
            apostrophe: simd.equal(block, b'\''),
            continuation: 0,
            cuts: 0,
        };
        let leads = simd.between(block, 0xc0, 0xff);
        if leads != 0 {
            masks.continuation = simd.between(block, 0x80, 0xbf);
            masks.add_non_ascii(simd, leads, text);
            if let Some(cuts) = cuts {
                let letter = masks.letter();
                for at in bits(leads & letter & (letter & masks.continuation) << 1) {
                    masks.cuts |=
                        cuts.between(block[at.wrapping_sub(1) % 64], block[at % 64]) << at;
                }
            }
        }
        masks
    }

    #[inline(always)]
    fn add_non_ascii(&mut self, simd: impl Simd, leads: u64, text: &[u8]) {
        // Each class is written four times. What spills over is written over, or is ASCII.
        let mut classes = [0; 64 + 4];
        for at in bits(leads) {
            classes[at % 64..][..4].fill(class::at(text, at).0);
        }
        let (classes, own) = (classes.first_chunk().expect("64 bytes"), leads | self.continuation);
        let [upper, lower, caseless, mark, number, blank] = [
            simd.equal(classes, UPPER),
            simd.equal(classes, LOWER),
            simd.equal(classes, CASELESS),
            simd.equal(classes, MARK),
            simd.equal(classes, NUMBER),
            simd.equal(classes, BLANK),
        ];
        self.upper |= upper & own;
        self.lower |= lower & own;
        self.caseless |= caseless & own;
        self.mark |= mark & own;
        self.number |= number & own;
        self.blank |= blank & own;
    }

    #[inline(always)]
    fn letter(&self) -> u64 {
        self.upper | self.lower | self.caseless
    }

    #[inline(always)]
    fn whitespace(&self) -> u64 {
        self.blank | self.newline
    }

    /// The last character of each run of whitespace that is seen to end, if it is in `candidates`.
    #[inline(always)]
    fn last_whitespace(&self, candidates: u64) -> u64 {
        let mut last = candidates & (!self.whitespace() >> 1);
        // Whitespace is at most three bytes long.
        for _ in 0..2 {
            last = (last & !self.continuation) | (last & self.continuation) >> 1;
        }
        last
    }
}

#[inline(always)]
fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        at
    })
}

/// Bit `at`, or nothing past the window.
#[inline(always)]
pub(super) fn bit(at: usize) -> u64 {
    1u64.unbounded_shl(at as u32)
}

#[inline(always)]
fn run_starts(mask: u64) -> u64 {
    mask & !(mask << 1)
}

/// Makes a pre-token of each contraction whose apostrophe starts one.
#[inline(always)]
fn split_off_contractions(mut starts: u64, masks: &Masks, text: &[u8], any_case: bool) -> u64 {
    for at in bits(starts & masks.apostrophe) {
        if let bytes @ 1.. = plain::contraction(&text[at..], any_case) {
            starts = starts & !bit(at + 1) | bit(at + bytes);
        }
    }
    starts
}

/// Each character that begins at `lone` is set apart, so the text ends before it.
#[inline(always)]
fn gpt2(masks: &Masks, text: &[u8], lone: u64) -> u64 {
    let (letter, whitespace) = (masks.letter(), masks.whitespace());
    let symbol = !(letter | masks.number | whitespace);
    let runs = run_starts(letter) | run_starts(masks.number) | run_starts(symbol);
    let starts = runs & !(masks.space << 1)
        | lone
        | run_starts(whitespace)
        | masks.last_whitespace(whitespace & !(lone >> 1));
    split_off_contractions(starts, masks, text, false)
}

#[inline(always)]
fn cl100k(masks: &Masks, rules: Rules, tail_bytes: u64, text: &[u8]) -> Option<u64> {
    let letter = masks.letter() | if rules.words == Words::Letters { 0 } else { masks.mark };
    let starts = Runs::new(masks, letter, tail_bytes, rules.max_digits)?.with_any_prefix(masks);
    Some(match rules.has_contractions {
        true => split_off_contractions(starts, masks, text, true),
        false => starts,
    })
}

#[inline(always)]
fn o200k(masks: &Masks, rules: Rules, tail_bytes: u64, text: &[u8]) -> Option<u64> {
    let letter = masks.letter() | masks.mark;
    let symbol = !(letter | masks.number | masks.whitespace());
    // A mark after a symbol may belong to either; a capital after a caseless letter needs
    // backtracking.
    if masks.mark & symbol << 1 | masks.upper & (masks.caseless | masks.mark) << 1 != 0 {
        return None;
    }
    let runs = Runs::new(masks, letter, tail_bytes, rules.max_digits)?;
    let mut starts = runs.with_any_prefix(masks) | masks.upper & masks.lower << 1;
    if !rules.has_contractions {
        return Some(starts);
    }
    // A word takes one contraction; a second begins the next word.
    let mut word_end = 0;
    for at in bits(masks.apostrophe & letter << 1) {
        let bytes = plain::contraction(&text[at..], true);
        if bytes > 0 && at != word_end {
            word_end = at + bytes;
            starts = starts & !(((1 << bytes) - 1) << at) | bit(word_end);
        }
    }
    Some(starts)
}

#[inline(always)]
fn deepseek(simd: impl Simd, block: &[u8; 64], masks: &Masks, text: &[u8]) -> Option<u64> {
    let letter = masks.letter() | masks.mark;
    let symbol = !(letter | masks.number | masks.whitespace());
    let punctuation = symbol & simd.between(block, b'!', b'~');
    let may_be_set_apart = simd.between(block, 0xe3, 0xe9) != 0;
    let mut other_symbols = bits(symbol & !punctuation & !masks.continuation);
    if may_be_set_apart || other_symbols.any(|at| !class::is_sign_at(text, at)) {
        return None;
    }
    let runs = Runs::new(masks, letter, masks.newline, 3)?;
    // Lone punctuation takes the ASCII letters after it, and no others.
    let ascii_letter = letter & simd.between(block, b'A', b'z');
    let joined = (runs.symbols & punctuation) << 1 & ascii_letter;
    let after_joined = ascii_letter.wrapping_add(joined) & !ascii_letter & letter;
    let last_blanks = masks.last_whitespace(masks.blank & !(masks.number >> 1));
    Some(runs.symbols | runs.words & !joined | after_joined | runs.others | last_blanks)
}

/// The starts that cl100k, o200k and DeepSeek share.
struct Runs {
    symbols: u64,
    /// Unless a blank is their prefix.
    words: u64,
    /// Of digits and of whitespace, but for the last blank of a run.
    others: u64,
}

impl Runs {
    /// A run of symbols swallows the `tail_bytes` from its first newline.
    #[inline(always)]
    fn new(masks: &Masks, letter: u64, tail_bytes: u64, max_digits: usize) -> Option<Self> {
        if masks.number & masks.continuation != 0 {
            return None;
        }
        let symbol = !(letter | masks.number | masks.whitespace());
        let tail_starts = symbol << 1 & masks.newline;
        // The carry of the addition ripples to the end of each run.
        let tail = (tail_bytes.wrapping_add(tail_starts) ^ tail_bytes | tail_starts) & tail_bytes;
        let mut others =
            digit_groups(masks.number, max_digits) | run_starts(masks.whitespace() & !tail);
        // Blanks after the last newline of their run start a pre-token.
        for at in bits(masks.blank & masks.newline << 1) {
            let blanks_end = at + (masks.blank >> at).trailing_ones() as usize;
            if bit(blanks_end) & !masks.newline != 0 {
                others |= bit(at);
            }
        }
        Some(Self {
            symbols: run_starts(symbol & !tail) & !(masks.space << 1),
            words: run_starts(letter) & !(masks.blank << 1),
            others,
        })
    }

    /// All starts, where any lone symbol is the prefix of the word after it.
    #[inline(always)]
    fn with_any_prefix(&self, masks: &Masks) -> u64 {
        let after_symbol = masks.continuation.wrapping_add(self.symbols << 1) & !masks.continuation;
        self.symbols | self.words & !after_symbol | self.others | masks.last_whitespace(masks.blank)
    }
}

#[inline(always)]
fn digit_groups(number: u64, max_digits: usize) -> u64 {
    let first = run_starts(number);
    let (second, third) = (number & number << 1, number & number << 1 & number << 2);
    // These digits have a whole group before them.
    let beyond_a_group = match max_digits {
        1 => return number,
        2 => third,
        3 => second & second << 2,
        4 => third & third << 2,
        _ => return first,
    };
    // Years are common, so the second group is found without a branch.
    let mut group = first << max_digits & beyond_a_group;
    let mut starts = first | group;
    loop {
        group = group << max_digits & beyond_a_group;
        if group == 0 {
            return starts;
        }
        starts |= group;
    }
}
