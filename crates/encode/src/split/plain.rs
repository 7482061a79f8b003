//! The split patterns, followed one character at a time. Linear in the text, whatever it holds.

use super::class::{
    self, CASELESS, LETTER, LOWER, MARK, NEWLINE, NUMBER, OTHER, SYMBOL, UPPER, WHITESPACE,
};
use super::rules::{Rules, Tail, Words};
use super::{Pattern, deepseek};

/// Where the pre-token that starts at `start` ends.
pub(super) fn pretoken_end(pattern: Pattern, text: &[u8], start: usize) -> usize {
    match pattern {
        Pattern::Gpt2 => gpt2(text, start, |at| class::at(text, at)),
        Pattern::Gpt2Digits => gpt2_between_digits(text, start),
        Pattern::DeepSeek => deepseek::pretoken_end(text, start),
        Pattern::Gpt4(rules) => {
            word(rules, text, start).unwrap_or_else(|| not_a_word(rules, text, start))
        }
    }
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
fn skip(text: &[u8], at: usize, classes: u8) -> usize {
    skip_by(|at| class::at(text, at), at, classes)
}

#[inline(always)]
pub(super) fn skip_by(
    class_at: impl Fn(usize) -> (u8, usize),
    mut at: usize,
    classes: u8,
) -> usize {
    loop {
        let (class, bytes) = class_at(at);
        if class & classes == 0 {
            return at;
        }
        at += bytes;
    }
}

/// The text ends where `class_at` gives zeros.
#[inline(always)]
fn gpt2(text: &[u8], start: usize, class_at: impl Fn(usize) -> (u8, usize) + Copy) -> usize {
    if let bytes @ 1.. = contraction(&text[start..], false) {
        return start + bytes;
    }
    let body = start + usize::from(text[start] == b' ');
    let (class, _) = class_at(body);
    if let Some(run) = [LETTER, NUMBER, SYMBOL].into_iter().find(|run| class & run != 0) {
        return skip_by(class_at, body, run);
    }
    let end = skip(text, start, WHITESPACE);
    if class_at(end).0 == 0 { end } else { leave_last_character(text, start, end) }
}

fn gpt2_between_digits(text: &[u8], start: usize) -> usize {
    // The reference finds these digits with Rust's tables, which are those of Unicode 17.
    let is_digit = |at| {
        class::at(text, at).0 == NUMBER
            || matches!(class::code_at(text, at).0, 0x1_1de0..=0x1_1de9 | 0x1_6ff4..=0x1_6ff6)
    };
    if is_digit(start) {
        return start + class::at(text, start).1;
    }
    gpt2(text, start, |at| if is_digit(at) { (0, 0) } else { class::at(text, at) })
}

/// `\s+(?!\S)|\s+`: the last character of a run of whitespace goes with what follows it.
fn leave_last_character(text: &[u8], start: usize, run_end: usize) -> usize {
    (start + 1..run_end).rfind(|&at| text[at] & 0xc0 != 0x80).unwrap_or(run_end)
}

/// `[^\r\n\p{L}\p{N}]?`: where a word's letters start.
fn after_prefix(text: &[u8], start: usize) -> usize {
    let (class, bytes) = class::at(text, start);
    if class & (NEWLINE | LETTER | NUMBER) == 0 { start + bytes } else { start }
}

fn word(rules: Rules, text: &[u8], start: usize) -> Option<usize> {
    let contraction_at =
        |at: usize| if rules.has_contractions { contraction(&text[at..], true) } else { 0 };
    let classes = match rules.words {
        Words::Cased => return cased_word(text, start).map(|end| end + contraction_at(end)),
        Words::Letters => LETTER,
        Words::LettersAndMarks => LETTER | MARK,
    };
    if let bytes @ 1.. = contraction_at(start) {
        return Some(start + bytes);
    }
    let letters =
        if class::at(text, start).0 & classes == 0 { after_prefix(text, start) } else { start };
    Some(skip(text, letters, classes)).filter(|&end| end > letters)
}

/// o200k's word: upper case, then lower case.
fn cased_word(text: &[u8], start: usize) -> Option<usize> {
    let letters = after_prefix(text, start);
    // A mark is tried as the prefix first, and then as a letter.
    let mark_as_letter = || (class::at(text, start).0 == MARK).then_some(letters);
    let upper_only = || Some(skip(text, letters, UPPER)).filter(|&end| end > letters);
    ending_in_lower(text, letters).or_else(mark_as_letter).or_else(upper_only)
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

/// Digits, symbols and whitespace, for GPT-4's pattern and its relatives.
fn not_a_word(rules: Rules, text: &[u8], start: usize) -> usize {
    if class::at(text, start).0 == NUMBER {
        return digits_end(text, start, rules.max_digits);
    }
    let symbols = start + usize::from(text[start] == b' ');
    let end =
        skip(text, symbols, if rules.words == Words::LettersAndMarks { OTHER } else { SYMBOL });
    if end > symbols {
        let tail: &[u8] = match rules.tail {
            Tail::None => b"",
            Tail::Newlines => b"\r\n",
            Tail::NewlinesAndSlashes => b"\r\n/",
        };
        return end + text[end..].iter().take_while(|byte| tail.contains(byte)).count();
    }
    let end = skip(text, start, WHITESPACE);
    if rules.joins_last_whitespace && end == text.len() {
        return end;
    }
    whitespace_end(text, start, end, end == text.len())
}

pub(super) fn digits_end(text: &[u8], mut end: usize, max_digits: usize) -> usize {
    for _ in 0..max_digits {
        let (NUMBER, bytes) = class::at(text, end) else { break };
        end += bytes;
    }
    end
}

/// `\s*[\r\n]+|\s+(?!\S)|\s+` on a run of whitespace.
pub(super) fn whitespace_end(text: &[u8], start: usize, run_end: usize, ends_text: bool) -> usize {
    match memchr::memrchr2(b'\r', b'\n', &text[start..run_end]) {
        Some(last_newline) => start + last_newline + 1,
        None if ends_text => run_end,
        None => leave_last_character(text, start, run_end),
    }
}
