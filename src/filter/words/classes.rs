//! The classes of characters that decide where a word ends.

use crate::filter::characters::{GeneralCategory, category};

/// The Latin, Greek and Cyrillic letters.
fn has_case(character: char) -> bool {
    matches!(
        character as u32,
        ..0x80 | 0xc0..=0x2af | 0x386..=0x3ce | 0x400..=0x4e9 | 0x1d00..=0x1eff | 0xff21..=0xff5a
    )
}

/// Each of these counts as both lower and upper case. They are whole blocks, with their punctuation.
fn is_caseless_letter(character: char) -> bool {
    let code = character as u32;
    let is_hebrew_or_arabic = matches!(code, 0x591..=0x5f4 | 0x620..=0x64a | 0x66e..=0x6d5 | 0x6e5..=0x6ff | 0xfb1d..=0xfdfb | 0xfe70..=0xfefc);
    let is_indic_or_ethiopic =
        matches!(code, 0x900..=0x9ff | 0xb80..=0xcff | 0xd80..=0xdff | 0x1200..=0x137f);
    let is_korean = matches!(code, 0x1100..=0x11ff | 0xac00..=0xd7af);
    let is_han_or_kana =
        matches!(code, 0x2e80..=0x30ff | 0x3200..=0x9fff | 0xf900..=0xfaff | 0x20000..=0x2fa1f);
    is_hebrew_or_arabic || is_indic_or_ethiopic || is_korean || is_han_or_kana
}

pub(super) fn is_lower_case(character: char) -> bool {
    if has_case(character) { character.is_lowercase() } else { is_caseless_letter(character) }
}

pub(super) fn is_upper_case(character: char) -> bool {
    if has_case(character) { character.is_uppercase() } else { is_caseless_letter(character) }
}

pub(super) fn is_letter(character: char) -> bool {
    is_lower_case(character) || is_upper_case(character)
}

pub(super) fn is_punctuation(character: char) -> bool {
    match character {
        ',' | ':' | ';' | '!' | '?' | '(' | ')' | '[' | ']' | '{' | '}' | '<' | '>' => true,
        '_' | '#' | '*' | '&' => true,
        _ => !character.is_ascii() && "…¿¡·。？！，、；：～।؟،۔؛٪".contains(character),
    }
}

/// The comma is among these, since it looks like a low quotation mark.
pub(super) fn is_quotation_mark(character: char) -> bool {
    match character {
        '\'' | '"' | '`' | ',' | '\u{2329}' | '\u{232a}' | '\u{3008}'..='\u{3011}' => true,
        _ => !character.is_ascii() && "‘’‚“”„´«»（）〔〕⟦⟧".contains(character),
    }
}

pub(super) fn is_currency(character: char) -> bool {
    matches!(character, '$' | '£' | '¥' | '฿' | '\u{fdfc}' | '₠'..='₿')
}

/// Emoji, arrows, dingbats and the like.
pub(super) fn is_icon(character: char) -> bool {
    !character.is_ascii() && category(character) == GeneralCategory::OtherSymbol
}
