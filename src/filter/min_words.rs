//! `--min-words`. Words are what Python's `str.split` makes of a text.

use super::clean::words;
use super::{Filter, Verdict};

pub(super) struct MinWords(pub u64);

impl Filter for MinWords {
    fn judge_text(&self, text: &str) -> Verdict {
        let has_enough = words(text).nth(self.0 as usize - 1).is_some();
        if has_enough { Verdict::Keep } else { Verdict::Drop("min_words") }
    }
}
