//! The classes of characters that the quality filters count.

pub(super) use icu_properties::props::GeneralCategory;
use icu_properties::props::{GeneralCategoryGroup, SentenceTerminal};
use icu_properties::{CodePointMapData, CodePointSetData};

pub(super) fn category(character: char) -> GeneralCategory {
    CodePointMapData::<GeneralCategory>::new().get(character)
}

/// As Python's `str.isalpha`. Rust's own test also takes vowel signs and Roman numerals.
pub(super) fn is_letter(character: char) -> bool {
    match character.is_ascii() {
        true => character.is_ascii_alphabetic(),
        false => GeneralCategoryGroup::Letter.contains(category(character)),
    }
}

pub(super) fn is_punctuation(character: char) -> bool {
    GeneralCategoryGroup::Punctuation.contains(category(character))
}

/// What datatrove takes for the end of a sentence: nearly Unicode's `Sentence_Terminal`.
pub(super) fn is_terminator(character: char) -> bool {
    match character as u32 {
        ..0x80 => matches!(character, '.' | '?' | '!'),
        0x17d6 | 0x17d9 | 0x17da => true,
        0x1b4e | 0x1b4f | 0x1b7f | 0x2024 | 0x2cf9..=0x2cfb | 0xfe12..=0xfe16 => false,
        _ => CodePointSetData::new::<SentenceTerminal>().contains(character),
    }
}

/// What datatrove takes for no part of a real word.
pub(super) fn is_symbol(character: char) -> bool {
    match character.is_ascii() {
        true => !character.is_ascii_alphanumeric(),
        false => {
            character.is_control()
                || is_terminator(character)
                || "«´»–—’“”„…∶━►、〈〉《》「」【】％（），１：；～".contains(character)
        }
    }
}
