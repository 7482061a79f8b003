//! Unicode's composed form.

use unicode_normalization_alignments::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use super::stretches;

/// False if `text` is composed already.
pub(super) fn rewrite(text: &str, out: &mut String) -> bool {
    let mut done = 0;
    for range in stretches(text, |byte| !byte.is_ascii()) {
        let stretch = &text[range.clone()];
        if is_nfc_quick(stretch.chars()) != IsNormalized::Yes {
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
