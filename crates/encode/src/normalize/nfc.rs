//! Unicode's composed form.

use std::ops::Range;
use std::sync::LazyLock;

use unicode_normalization_alignments::char::canonical_combining_class;
use unicode_normalization_alignments::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use super::stretches;

/// In place of a combining class: the character may change, or join the one before.
const UNSURE: u8 = u8::MAX;

/// The class of each character of up to three bytes. The library's two searches for it take as long
/// as all the rest of encoding.
static CLASSES: LazyLock<Vec<u8>> =
    LazyLock::new(|| (0..0x1_0000).map(|code| char::from_u32(code).map_or(0, class)).collect());

fn class(character: char) -> u8 {
    match is_nfc_quick([character].into_iter()) {
        IsNormalized::Yes => canonical_combining_class(character),
        _ => UNSURE,
    }
}

/// Unicode's quick check: no character may change, and the marks are in order.
fn is_surely_composed(text: &str) -> bool {
    let (classes, mut last) = (&CLASSES[..], 0);
    text.chars().all(|character| {
        let own = classes.get(character as usize).copied().unwrap_or_else(|| class(character));
        let before = std::mem::replace(&mut last, own);
        (own != UNSURE) & ((own == 0) | (before <= own))
    })
}

/// False if `text` is composed already.
pub(super) fn rewrite(text: &str, out: &mut String) -> bool {
    let mut done = 0;
    for range in stretches(text, |byte| !byte.is_ascii()) {
        let stretch = &text[range.clone()];
        if !is_surely_composed(stretch) {
            out.push_str(&text[done..range.start]);
            out.extend(stretch.nfc().map(|(character, _)| character));
            done = range.end;
        }
    }
    if done > 0 {
        out.push_str(&text[done..]);
    }
    done > 0
}

/// Appends the composed form of `text` to `out`. Calls `note` with the length of `out` and a range
/// of `text` each time that it has appended what comes from that range.
pub(crate) fn trace(text: &str, out: &mut String, mut note: impl FnMut(usize, Range<usize>)) {
    let joins_nothing_before = |character| class(character) == 0;
    let mut start = 0;
    for end in text.match_indices(joins_nothing_before).map(|(at, _)| at).chain([text.len()]) {
        out.extend(text[start..end].nfc().map(|(character, _)| character));
        note(out.len(), start..end);
        start = end;
    }
}

#[test]
fn the_quick_check_is_that_of_the_library() {
    for character in '\0'..=char::MAX {
        // The marks on either side are of the classes 220 and 230.
        for text in [format!("{character}"), format!("\u{316}{character}\u{305}")] {
            let expected = is_nfc_quick(text.chars()) == IsNormalized::Yes;
            assert_eq!(is_surely_composed(&text), expected, "{text:?}");
        }
    }
}
