//! `--filter gopher-quality`: drops what does not look like running English.

use memchr::memmem;

use super::characters::{is_letter, is_symbol};
use super::clean::is_space;
use super::lines::{lines, share};
use super::words::{self, Word, words};
use super::{Filter, Verdict};

pub(super) struct GopherQuality;

#[derive(Default)]
struct WordCounts {
    all: usize,
    with_letter: usize,
    /// The words that are more than punctuation, and their lengths together.
    real: usize,
    real_length: usize,
    first_stop_word: Option<&'static str>,
    has_two_stop_words: bool,
}

const STOP_WORDS: [&str; 8] = ["the", "be", "to", "of", "and", "that", "have", "with"];

impl WordCounts {
    #[inline(always)]
    fn add(&mut self, Word { text, length }: Word) {
        let has_letter = text.as_bytes()[0].is_ascii_alphabetic() || text.contains(is_letter);
        self.all += 1;
        self.with_letter += usize::from(has_letter);
        if has_letter || !text.chars().all(is_symbol) {
            self.real += 1;
            self.real_length += length;
        }
        if !self.has_two_stop_words
            && let Some(found) = STOP_WORDS.into_iter().find(|&stop_word| stop_word == text)
        {
            self.has_two_stop_words = *self.first_stop_word.get_or_insert(found) != found;
        }
    }
}

impl Filter for GopherQuality {
    fn judge_text(&self, text: &str) -> Verdict {
        let mut counts = WordCounts::default();
        words(text).for_each(|word| counts.add(word));
        let mean_length = share(counts.real_length, counts.real);
        let count = |mark: &str| memmem::find_iter(text.as_bytes(), mark).count();
        let (mut all_lines, mut bullets, mut cut_off) = (0, 0, 0);
        for line in lines(text).map(|line| line.trim_matches(is_space)) {
            all_lines += 1;
            bullets += usize::from(line.starts_with(['•', '-']));
            cut_off += usize::from(line.ends_with("...") || line.ends_with('…'));
        }
        Verdict::by_first_of([
            (counts.real < 50, "gopher_few_words"),
            (counts.real > 100_000, "gopher_many_words"),
            (mean_length < 3.0, "gopher_short_words"),
            (mean_length > 10.0, "gopher_long_words"),
            (share(count("#"), counts.all) > 0.1, "gopher_hashes"),
            (share(count("...") + count("…"), counts.all) > 0.1, "gopher_ellipses"),
            (share(bullets, all_lines) > 0.9, "gopher_bullet_lines"),
            (share(cut_off, all_lines) > 0.3, "gopher_ellipsis_lines"),
            (share(counts.with_letter, counts.all) < 0.8, "gopher_few_letters"),
            (!counts.has_two_stop_words, "gopher_few_stop_words"),
        ])
    }

    fn working_bytes(&self, text: &str) -> u64 {
        words::working_bytes(text)
    }
}
