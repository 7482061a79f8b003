//! DeepSeek's three patterns, a character at a time. The first two set digits and Chinese and
//! Japanese text apart, and the third sees each of those parts as a whole text.

use super::class::{self, BLANK, LETTER, MARK, NUMBER, OTHER, WHITESPACE};
use super::plain::{digits_end, skip_by, whitespace_end};

pub(crate) const PATTERNS: [&str; 3] = [
    r"\p{N}{1,3}",
    "[\u{4e00}-\u{9fa5}\u{3040}-\u{309f}\u{30a0}-\u{30ff}]+",
    concat!(
        r##"[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"##,
        r"|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    ),
];

/// Controls and unassigned code points. They take the bit of digits, which these parts never hold.
const CONTROL: u8 = NUMBER;

fn is_set_apart(text: &[u8], at: usize) -> bool {
    matches!(class::code_at(text, at).0, 0x3040..=0x30ff | 0x4e00..=0x9fa5)
}

pub(super) fn pretoken_end(text: &[u8], start: usize) -> usize {
    if class::at(text, start).0 == NUMBER {
        return digits_end(text, start, 3);
    }
    let letters = text[start + 1..].iter().take_while(|byte| byte.is_ascii_alphabetic());
    if text[start].is_ascii_punctuation()
        && let bytes @ 1.. = letters.count()
    {
        return start + 1 + bytes;
    }
    let is_apart = is_set_apart(text, start);
    let class_at = |at| match class::at(text, at) {
        (0 | NUMBER, _) => (0, 0),
        _ if is_set_apart(text, at) != is_apart => (0, 0),
        (OTHER, bytes) if !class::is_sign_at(text, at) => (CONTROL, bytes),
        found => found,
    };
    let word_end = |at| {
        let (class, bytes) = class_at(at);
        let letters = if class & (BLANK | CONTROL) != 0 { at + bytes } else { at };
        Some(skip_by(class_at, letters, LETTER | MARK)).filter(|&end| end > letters)
    };
    if let Some(end) = word_end(start) {
        return end;
    }
    let signs = start + usize::from(text[start] == b' ');
    let end = skip_by(class_at, signs, OTHER);
    if end > signs {
        return end
            + text[end..].iter().take_while(|byte| !is_apart && b"\r\n".contains(byte)).count();
    }
    let mut end = skip_by(class_at, start, WHITESPACE);
    if end > start {
        return whitespace_end(text, start, end, class_at(end).0 == 0);
    }
    // No pattern matches controls, so they stay together.
    while let (CONTROL, bytes) = class_at(end)
        && class_at(end + bytes).0 & (LETTER | MARK) == 0
    {
        end += bytes;
    }
    end
}
