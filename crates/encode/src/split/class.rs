//! Looks up the class of a character.

pub use super::class_bits::*;

/// `\p{L}`.
pub const LETTER: u8 = UPPER | LOWER | CASELESS;
/// `\s`.
pub const WHITESPACE: u8 = BLANK | NEWLINE;
/// `[^\s\p{L}\p{N}]`.
pub const SYMBOL: u8 = MARK | OTHER;

static CLASSES: &[u8; 0x11_0000] = include_bytes!(concat!(env!("OUT_DIR"), "/classes"));

pub fn of(character: char) -> u8 {
    CLASSES[character as usize]
}

/// A bit for each code point of `\p{P}` or `\p{S}`.
static SIGNS: &[u8; 0x11_0000 / 8] = include_bytes!(concat!(env!("OUT_DIR"), "/signs"));

/// The class and byte length of the character that starts at `at` in valid UTF-8; zeros at the end.
#[inline(always)]
pub fn at(text: &[u8], at: usize) -> (u8, usize) {
    match code_at(text, at) {
        (_, 0) => (0, 0),
        (code, bytes) => (CLASSES[code], bytes),
    }
}

#[inline(always)]
pub fn is_sign_at(text: &[u8], at: usize) -> bool {
    let (code, _) = code_at(text, at);
    SIGNS[code / 8] >> (code % 8) & 1 == 1
}

/// As [`at`], with the code point for the class.
#[inline(always)]
pub fn code_at(text: &[u8], at: usize) -> (usize, usize) {
    let Some(&lead) = text.get(at) else {
        return (0, 0);
    };
    let lead = usize::from(lead);
    let tail = |offset: usize| usize::from(text[at + offset] & 0x3f);
    match lead {
        ..0x80 => (lead, 1),
        0x80..0xe0 => ((lead & 0x1f) << 6 | tail(1), 2),
        0xe0..0xf0 => ((lead & 0x0f) << 12 | tail(1) << 6 | tail(2), 3),
        _ => ((lead & 0x07) << 18 | tail(1) << 12 | tail(2) << 6 | tail(3), 4),
    }
}
