//! The split patterns, followed one character at a time. Linear in the text, whatever it holds.

use super::Pattern;
use super::class::{
    self, CASELESS, LETTER, LOWER, MARK, NEWLINE, NUMBER, SYMBOL, UPPER, WHITESPACE,
};

/// Where the pre-token that starts at `start` ends.
pub(super) fn pretoken_end(pattern: Pattern, text: &[u8], start: usize) -> usize {
    let word_end = match pattern {
        Pattern::Gpt2 => return gpt2(text, start),
        Pattern::O200k => cased_word(text, start),
        Pattern::Cl100k | Pattern::Llama3 | Pattern::Qwen => word(text, start),
    };
    word_end.unwrap_or_else(|| not_a_word(pattern, text, start))
}

/// The byte length of the contraction that `text` begins with, such as `'ll`, or zero.
#[inline]
pub(super) fn contraction(text: &[u8], any_case: bool) -> usize {
    let letter = |at: usize| match text.get(at) {
        Some(byte) if any_case => byte.to_ascii_lowercase(),
        other => other.copied().unwrap_or(0),
    };
    if text.first() != Some(&b'\'') {
        return 0;
    }
    match (letter(1), letter(2)) {
        (b's' | b't' | b'm' | b'd', _) => 2,
        (b'r' | b'v', b'e') | (b'l', b'l') => 3,
        // Unicode folds the long s, U+017F, to `s`.
        (0xc5, 0xbf) if any_case => 3,
        _ => 0,
    }
}

#[inline(always)]
fn skip(text: &[u8], mut at: usize, classes: u8) -> usize {
    loop {
        let (class, bytes) = class::at(text, at);
        if class & classes == 0 {
            return at;
        }
        at += bytes;
    }
}

fn gpt2(text: &[u8], start: usize) -> usize {
    if let bytes @ 1.. = contraction(&text[start..], false) {
        return start + bytes;
    }
    let body = start + usize::from(text[start] == b' ');
    let (class, _) = class::at(text, body);
    match [LETTER, NUMBER, SYMBOL].into_iter().find(|run| class & run != 0) {
        Some(run) => skip(text, body, run),
        None => leave_last_character(text, start, skip(text, start, WHITESPACE)),
    }
}

/// `\s+(?!\S)|\s+`: the last character of a run of whitespace goes with what follows it.
fn leave_last_character(text: &[u8], start: usize, run_end: usize) -> usize {
    let last = (start + 1..run_end).rfind(|&at| text[at] & 0xc0 != 0x80);
    last.filter(|_| run_end < text.len()).unwrap_or(run_end)
}

/// `[^\r\n\p{L}\p{N}]?`: where a word's letters start.
fn after_prefix(text: &[u8], start: usize) -> usize {
    let (class, bytes) = class::at(text, start);
    if class & (NEWLINE | LETTER | NUMBER) == 0 { start + bytes } else { start }
}

fn word(text: &[u8], start: usize) -> Option<usize> {
    if let bytes @ 1.. = contraction(&text[start..], true) {
        return Some(start + bytes);
    }
    let letters = after_prefix(text, start);
    Some(skip(text, letters, LETTER)).filter(|&end| end > letters)
}

/// o200k's word: upper case, then lower case, then a contraction.
fn cased_word(text: &[u8], start: usize) -> Option<usize> {
    let letters = after_prefix(text, start);
    // A mark is tried as the prefix first, and then as a letter.
    let mark_as_letter = || (class::at(text, start).0 == MARK).then_some(letters);
    let upper_only = || Some(skip(text, letters, UPPER)).filter(|&end| end > letters);
    let end = ending_in_lower(text, letters).or_else(mark_as_letter).or_else(upper_only)?;
    Some(end + contraction(&text[end..], true))
}

/// `[upper]*[lower]+`, where caseless letters and marks count as both.
fn ending_in_lower(text: &[u8], mut at: usize) -> Option<usize> {
    let mut after_last_caseless = None;
    loop {
        let (class, bytes) = class::at(text, at);
        match class {
            UPPER => {}
            CASELESS | MARK => after_last_caseless = Some(at + bytes),
            LOWER => return Some(skip(text, at, LOWER | CASELESS | MARK)),
            _ => return after_last_caseless,
        }
        at += bytes;
    }
}

/// Digits, symbols and whitespace, for all patterns but GPT-2's.
fn not_a_word(pattern: Pattern, text: &[u8], start: usize) -> usize {
    if class::at(text, start).0 == NUMBER {
        return (0..pattern.max_digits()).fold(start, |end, _| match class::at(text, end) {
            (NUMBER, bytes) => end + bytes,
            _ => end,
        });
    }
    let is_newline = |byte: &u8| matches!(byte, b'\r' | b'\n');
    let symbols = start + usize::from(text[start] == b' ');
    let end = skip(text, symbols, SYMBOL);
    if end > symbols {
        let in_tail =
            |byte: &&u8| is_newline(byte) || (**byte == b'/' && pattern == Pattern::O200k);
        return end + text[end..].iter().take_while(in_tail).count();
    }
    let end = skip(text, start, WHITESPACE);
    if pattern == Pattern::Cl100k && end == text.len() {
        return end;
    }
    match text[start..end].iter().rposition(is_newline) {
        Some(last_newline) => start + last_newline + 1,
        None => leave_last_character(text, start, end),
    }
}
