//! Rewrites a text so that only its words are left, in one case and one Unicode form.
//!
//! ```text
//! Don't  STOP, 水車!   →   don·t··stop···水··車··      where · is a gap
//! ```

use std::sync::OnceLock;

use icu_normalizer::DecomposingNormalizerBorrowed;
use icu_properties::props::{
    DefaultIgnorableCodePoint, EmojiPresentation, ExtendedPictographic, GeneralCategory,
    GeneralCategoryGroup, LineBreak,
};
use icu_properties::{CodePointMapData, CodePointSetData};
use tokmill_encode::vectorized;

/// Stands for all that divides words. It is the byte that the search for their bounds knows.
pub(super) const GAP: u8 = 0;
/// A folded text has at most so many bytes for each of the text's.
pub(super) const MAX_GROWTH: usize = 8;
/// [`fold`] may write so far past the end of its result.
pub(super) const OVERRUN_BYTES: usize = size_of::<Folded>();

const BLOCK_BYTES: usize = 32;
const PAGE_CHARACTERS: usize = 256;
/// Characters are folded once, a page at a time. All pages together take 18 MB.
static PAGES: [OnceLock<Box<[Folded; PAGE_CHARACTERS]>>; 0x1100] = [const { OnceLock::new() }; _];

/// What one character becomes: up to 15 bytes, and in the last byte their count.
type Folded = [u8; 16];

/// Writes the folded `text` at the start of `out`, and returns its length.
pub(super) fn fold(text: &str, out: &mut [u8]) -> usize {
    vectorized(
        #[inline(always)]
        || fold_blocks(text, out),
    )
}

#[inline(always)]
fn fold_blocks(mut rest: &str, out: &mut [u8]) -> usize {
    let mut end = 0;
    while !rest.is_empty() {
        if let Some(block) = rest.as_bytes().first_chunk::<BLOCK_BYTES>()
            && block.iter().fold(0, |bits, byte| bits | byte).is_ascii()
        {
            let folded = &mut out[end..][..BLOCK_BYTES];
            folded.iter_mut().zip(*block).for_each(|(folded, byte)| *folded = fold_ascii(byte));
            (rest, end) = (&rest[BLOCK_BYTES..], end + BLOCK_BYTES);
            continue;
        }
        let mixed;
        (mixed, rest) = rest.split_at(rest.ceil_char_boundary(BLOCK_BYTES.min(rest.len())));
        for character in mixed.chars() {
            let folded = looked_up(character);
            out[end..][..folded.len()].copy_from_slice(folded);
            end += usize::from(folded[folded.len() - 1]);
        }
    }
    end
}

/// This has no branch, so that the compiler folds a block at once.
#[inline(always)]
fn fold_ascii(byte: u8) -> u8 {
    let lower = byte | 0x20;
    let is_kept = (lower.wrapping_sub(b'a') < 26) | (byte.wrapping_sub(b'0') < 10);
    lower & u8::from(is_kept).wrapping_neg()
}

#[inline(always)]
fn looked_up(character: char) -> &'static Folded {
    let page = character as usize / PAGE_CHARACTERS;
    &PAGES[page].get_or_init(|| fold_page(page))[character as usize % PAGE_CHARACTERS]
}

fn fold_page(page: usize) -> Box<[Folded; PAGE_CHARACTERS]> {
    let character = |place| char::from_u32((page * PAGE_CHARACTERS + place) as u32);
    Box::new(std::array::from_fn(|place| character(place).map(fold_character).unwrap_or_default()))
}

fn fold_character(character: char) -> Folded {
    const ZERO_WIDTH_SPACE: char = '\u{200b}';
    let (gap, mut text) = (char::from(GAP), String::new());
    // The pictographs before the block of weather signs are such as © and ↔.
    let is_pictograph =
        character >= '☀' && CodePointSetData::new::<ExtendedPictographic>().contains(character);
    if is_pictograph || CodePointSetData::new::<EmojiPresentation>().contains(character) {
        text.extend([gap, character, gap]);
    } else if CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(character) {
        // Soft hyphens, joiners and the like stand within words.
        text.extend((character == ZERO_WIDTH_SPACE).then_some(gap));
    } else if !is_part_of_word(character) {
        text.push(gap);
    } else {
        let parts =
            DecomposingNormalizerBorrowed::new_nfkd().normalize_iter([character].into_iter());
        // The way through upper case joins the letters that share a capital, such as σ and ς.
        let upper = parts.flat_map(char::to_lowercase).flat_map(char::to_uppercase);
        for part in upper.flat_map(char::to_lowercase) {
            match (is_part_of_word(part), is_written_without_spaces(part)) {
                (false, _) => text.push(gap),
                (true, false) => text.push(part),
                (true, true) => text.extend([gap, part, gap]),
            }
        }
    }
    let mut folded = Folded::default();
    let length = text.floor_char_boundary(folded.len() - 1);
    folded[..length].copy_from_slice(&text.as_bytes()[..length]);
    folded[folded.len() - 1] = length as u8;
    folded
}

fn is_part_of_word(character: char) -> bool {
    let groups =
        [GeneralCategoryGroup::Letter, GeneralCategoryGroup::Mark, GeneralCategoryGroup::Number];
    let category = CodePointMapData::<GeneralCategory>::new().get(character);
    groups.iter().any(|group| group.contains(category))
}

/// Han, kana, Thai and the like. A line may break between any two of their characters, or only a
/// dictionary tells where.
fn is_written_without_spaces(character: char) -> bool {
    matches!(
        CodePointMapData::<LineBreak>::new().get(character),
        LineBreak::Ideographic | LineBreak::ConditionalJapaneseStarter | LineBreak::ComplexContext
    )
}
