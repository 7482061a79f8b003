//! `--min-words` and `--max-words`. Words are what Python's `str.split` makes of a text.

use super::clean::words;
use super::{Filter, Verdict};

pub(super) struct WordCount {
    pub least: u64,
    pub most: Option<u64>,
}

impl Filter for WordCount {
    fn judge_text(&self, text: &str) -> Verdict {
        let enough = self.most.map_or(self.least, |most| most.saturating_add(1));
        let count = words(text).take(enough.try_into().unwrap_or(usize::MAX)).count() as u64;
        Verdict::by_first_of([
            (count < self.least, "min_words"),
            (self.most.is_some_and(|most| count > most), "max_words"),
        ])
    }
}
