//! The marks that become words of their own: at the start of a chunk, at its end, and within it.

use std::ops::Range;

use super::classes::{
    is_currency, is_icon, is_letter, is_lower_case, is_punctuation, is_quotation_mark,
    is_upper_case,
};

const DOLLARS: [&str; 3] = ["US$", "C$", "A$"];
/// These come off a number. Those of length come off with a power too.
const LENGTHS: &[&str] = &["km", "m", "dm", "cm", "mm", "км", "м", "дм", "см", "мм", "م"];
const OTHER_UNITS: &[&str] = &[
    "µm", "nm", "ha", "yd", "in", "ft", "t", "kg", "g", "mg", "µg", "lb", "oz", "m/s", "km/h",
    "kmh", "mph", "Pa", "hPa", "mbar", "kb", "KB", "mb", "MB", "gb", "GB", "tb", "TB", "K", "M",
    "G", "T", "%", "+", "нм", "кг", "г", "мг", "м/с", "км/ч",
];
const MAX_UNIT_BYTES: usize = 7;
/// Between two letters, the first of these that fits is a word.
const JOINERS: [&str; 12] = ["-", "–", "—", "--", "---", "——", "~", ":", "<", ">", "=", "/"];

/// A mark that comes off either end.
fn stands_alone(character: char) -> bool {
    !character.is_ascii_alphanumeric()
        && (is_punctuation(character)
            || is_quotation_mark(character)
            || is_icon(character)
            || matches!(character, '–' | '—'))
}

/// The length of the two or more full stops that `bytes` begin with, or else 0.
fn ellipsis_bytes(bytes: impl Iterator<Item = u8>) -> usize {
    Some(bytes.take_while(|&byte| byte == b'.').count()).filter(|&stops| stops > 1).unwrap_or(0)
}

/// The length of the mark that `chunk` begins with, or 0.
pub(super) fn prefix_bytes(chunk: &str) -> usize {
    match chunk.chars().next() {
        None => 0,
        Some('.') => ellipsis_bytes(chunk.bytes()),
        Some('+') => usize::from(!chunk.as_bytes().get(1).is_some_and(u8::is_ascii_digit)),
        Some(first @ ('§' | '%' | '=')) => first.len_utf8(),
        Some(first) if stands_alone(first) || is_currency(first) => first.len_utf8(),
        Some(_) => {
            DOLLARS.iter().find(|sign| chunk.starts_with(**sign)).map_or(0, |sign| sign.len())
        }
    }
}

/// The length of the mark that `chunk` ends with, or 0.
pub(super) fn suffix_bytes(chunk: &str) -> usize {
    let mut characters = chunk.chars();
    match (characters.next_back(), characters.next_back()) {
        (None, _) | (Some('.'), None) => 0,
        (Some('.'), Some('.')) => ellipsis_bytes(chunk.bytes().rev()),
        (Some('.'), Some(before)) => usize::from(is_full_stop(characters.next_back(), before)),
        (Some('…'), Some('…')) => "……".len(),
        (Some('s' | 'S'), Some(apostrophe @ ('\'' | '’'))) => apostrophe.len_utf8() + 1,
        (Some(last), _) if stands_alone(last) => last.len_utf8(),
        _ => unit_bytes(chunk),
    }
}

/// Whether a point after these two characters ends a sentence. After one capital it is an initial's.
fn is_full_stop(earlier: Option<char>, before: char) -> bool {
    is_lower_case(before)
        || before.is_ascii_digit()
        || is_punctuation(before)
        || is_quotation_mark(before)
        || "%²-+|".contains(before)
        || earlier.is_some_and(is_upper_case) && is_upper_case(before)
        || earlier == Some('°') && matches!(before, 'C' | 'F' | 'K')
}

/// The length of the unit or currency after a number that `chunk` ends with, or 0.
fn unit_bytes(chunk: &str) -> usize {
    let mut last_bytes = chunk.bytes().rev().take(MAX_UNIT_BYTES + 1);
    let Some(bytes @ 1..) = last_bytes.position(|byte| byte.is_ascii_digit()) else { return 0 };
    let unit = &chunk[chunk.len() - bytes..];
    let is_unit = LENGTHS.contains(&unit.strip_suffix(['²', '³']).unwrap_or(unit))
        || OTHER_UNITS.contains(&unit)
        || DOLLARS.contains(&unit)
        || unit.strip_prefix(is_currency) == Some("");
    if is_unit { bytes } else { 0 }
}

/// The marks within a chunk. One at its very start is none.
pub(super) fn infixes(chunk: &str) -> impl Iterator<Item = Range<usize>> {
    let mut done = 0;
    let candidates = chunk.char_indices().filter(|(_, mark)| !mark.is_ascii_alphanumeric());
    candidates.filter_map(move |(at, _)| {
        let before = chunk[..at].chars().next_back().filter(|_| at >= done)?;
        done = at + infix_bytes(before, &chunk[at..]);
        (done > at).then_some(at..done)
    })
}

/// The length of the mark that `rest` begins with, or 0.
fn infix_bytes(before: char, rest: &str) -> usize {
    let mut characters = rest.chars();
    let (mark, after) = (characters.next().unwrap_or(' '), characters.next().unwrap_or(' '));
    let is_in_number = before.is_ascii_digit() && (after.is_ascii_digit() || after == '-');
    match mark {
        '.' if after == '.' => ellipsis_bytes(rest.bytes()),
        '.' => usize::from(
            (is_lower_case(before) || is_quotation_mark(before))
                && (is_upper_case(after) || is_quotation_mark(after)),
        ),
        ',' => usize::from(is_letter(before) && is_letter(after)),
        '+' | '-' | '*' | '^' if is_in_number => 1,
        _ if mark == '…' || is_icon(mark) => mark.len_utf8(),
        '-' | '–' | '—' | '~' | ':' | '<' | '>' | '=' | '/'
            if is_letter(before) || before.is_ascii_digit() =>
        {
            let fits = |joiner: &&&str| {
                rest.strip_prefix(**joiner).is_some_and(|after| after.starts_with(is_letter))
            };
            JOINERS.iter().find(fits).map_or(0, |joiner| joiner.len())
        }
        _ => 0,
    }
}
