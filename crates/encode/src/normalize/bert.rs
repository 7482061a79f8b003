//! BERT's cleaning, spacing of ideographs, accent stripping and lower-casing, in that order.

use serde::Deserialize;
use unicode_categories::UnicodeCategories;
use unicode_normalization_alignments::UnicodeNormalization;

use super::unusual_stretches;

#[derive(Deserialize)]
pub(crate) struct Bert {
    clean_text: bool,
    handle_chinese_chars: bool,
    strip_accents: Option<bool>,
    lowercase: bool,
}

impl Bert {
    pub(super) fn rewrite(&self, text: &str, out: &mut String) {
        let mut done = 0;
        for range in unusual_stretches(text) {
            out.push_str(&text[done..range.start]);
            done = range.end;
            let cleaned = text[range].chars().filter_map(|character| self.cleaned(character));
            let spaced = cleaned.flat_map(|character| {
                let space = (self.handle_chinese_chars && is_ideograph(character)).then_some(' ');
                [space, Some(character), space].into_iter().flatten()
            });
            let push = |character: char| match self.lowercase {
                true => out.extend(character.to_lowercase()),
                false => out.push(character),
            };
            if self.strip_accents.unwrap_or(self.lowercase) {
                let decomposed = spaced.nfd().map(|(character, _)| character);
                decomposed.filter(|c| c.is_ascii() || !c.is_mark_nonspacing()).for_each(push);
            } else {
                spaced.for_each(push);
            }
        }
        out.push_str(&text[done..]);
        if self.lowercase {
            out.make_ascii_lowercase();
        }
    }

    fn cleaned(&self, character: char) -> Option<char> {
        match character {
            ' '..='~' => Some(character),
            _ if !self.clean_text => Some(character),
            '\t' | '\n' | '\r' => Some(' '),
            _ if character == char::REPLACEMENT_CHARACTER || character.is_other() => None,
            _ => Some(if character.is_whitespace() { ' ' } else { character }),
        }
    }
}

/// The reference's ranges, which leave out U+2B820 to U+2B91F.
fn is_ideograph(character: char) -> bool {
    matches!(
        u32::from(character),
        0x3400..=0x4dbf
            | 0x4e00..=0x9fff
            | 0xf900..=0xfaff
            | 0x2_0000..=0x2_a6df
            | 0x2_a700..=0x2_b81f
            | 0x2_b920..=0x2_ceaf
            | 0x2_f800..=0x2_fa1f
    )
}
