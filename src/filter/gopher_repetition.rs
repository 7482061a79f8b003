//! `--filter gopher-repetition`: drops a text of which too much repeats, as lines or as runs of words.

use foldhash::{HashMap, HashMapExt};

use super::clean::is_space;
use super::lines::{Repeats, length, share};
use super::words::{self, words};
use super::{Filter, Verdict};

/// For runs of two to four words, the most of the text that the commonest may take.
const COMMONEST: [(f64, &str); 3] =
    [(0.20, "gopher_top_2_gram"), (0.18, "gopher_top_3_gram"), (0.16, "gopher_top_4_gram")];
/// For runs of five to ten words, the most that all repeats may take together.
const REPEATED: [(f64, &str); 6] = [
    (0.15, "gopher_repeated_5_grams"),
    (0.14, "gopher_repeated_6_grams"),
    (0.13, "gopher_repeated_7_grams"),
    (0.12, "gopher_repeated_8_grams"),
    (0.11, "gopher_repeated_9_grams"),
    (0.10, "gopher_repeated_10_grams"),
];

pub(super) struct GopherRepetition;

impl Filter for GopherRepetition {
    fn judge_text(&self, text: &str) -> Verdict {
        let text_length = length(text);
        let paragraphs = text.trim_matches(is_space).split("\n\n");
        let paragraphs = paragraphs.map(|paragraph| paragraph.trim_start_matches('\n'));
        let paragraphs = Repeats::among(paragraphs.filter(|paragraph| !paragraph.is_empty()));
        // A line break at either end of the text has an empty line beyond it.
        let ends =
            [text.starts_with('\n'), text.ends_with('\n')].map(|is_open| is_open.then_some(""));
        let lines = text.split('\n').filter(|line| !line.is_empty());
        let lines = Repeats::among(lines.chain(ends.into_iter().flatten()));
        let verdict = Verdict::by_first_of([
            (text.is_empty(), "empty"),
            (share(paragraphs.repeated, paragraphs.all) > 0.3, "gopher_repeated_paragraphs"),
            (
                share(paragraphs.repeated_length, text_length) > 0.2,
                "gopher_repeated_paragraph_text",
            ),
            (share(lines.repeated, lines.all) > 0.3, "gopher_repeated_lines"),
            (share(lines.repeated_length, text_length) > 0.2, "gopher_repeated_line_text"),
        ]);
        if verdict != Verdict::Keep {
            return verdict;
        }
        let mut runs = RepeatedRuns::of_single_words(text);
        for (most, key) in COMMONEST {
            runs.lengthen();
            if share(runs.commonest_length(), text_length) > most {
                return Verdict::Drop(key);
            }
        }
        for (most, key) in REPEATED {
            runs.lengthen();
            if share(runs.repeated_length(), text_length) > most {
                return Verdict::Drop(key);
            }
        }
        Verdict::Keep
    }

    /// Each word has a place in three lists and in a table, which grow by doubling.
    fn working_bytes(&self, text: &str) -> u64 {
        words::working_bytes(text) + Repeats::working_bytes(text).max(96 * words::most_words(text))
    }
}

/// A run of words, known by the numbers of words in the text. A document has under 2³² bytes.
#[derive(Clone, Copy)]
struct Run {
    start: u32,
    /// Where the same words first occur.
    first_start: u32,
}

/// All runs of a given number of words that occur more than once, in the order of the text.
///
/// A longer run can repeat only if the two shorter ones in it do. So few are left to compare after
/// the first rounds, and two numbers tell exactly which words each has.
struct RepeatedRuns {
    words_each: usize,
    runs: Vec<Run>,
    /// For each word, the length of all words before it; and then that of all.
    offsets: Vec<u32>,
    /// For each word, how often the run that first starts there occurs.
    counts: Vec<u32>,
}

impl RepeatedRuns {
    fn of_single_words(text: &str) -> Self {
        let usual_words = (text.len() / 4).min(1 << 16);
        let mut first_starts = HashMap::with_capacity(usual_words / 2);
        let (mut runs, mut offsets) =
            (Vec::with_capacity(usual_words), Vec::with_capacity(usual_words));
        let mut offset = 0;
        for (word, start) in words(text).zip(0..) {
            runs.push(Run { start, first_start: *first_starts.entry(word.text).or_insert(start) });
            offsets.push(offset);
            offset += word.length as u32;
        }
        offsets.push(offset);
        let mut all = Self { words_each: 1, counts: vec![0; runs.len()], runs, offsets };
        all.keep_repeated();
        all
    }

    fn keep_repeated(&mut self) {
        self.counts.fill(0);
        for run in &self.runs {
            self.counts[run.first_start as usize] += 1;
        }
        self.runs.retain(|run| self.counts[run.first_start as usize] > 1);
    }

    /// Goes on to the runs of one word more.
    fn lengthen(&mut self) {
        let mut first_starts = HashMap::with_capacity(self.runs.len());
        let overlapping =
            self.runs.array_windows().filter(|[run, next]| run.start + 1 == next.start);
        let longer = overlapping.map(|&[Run { start, first_start }, next]| {
            let words = u64::from(first_start) << 32 | u64::from(next.first_start);
            Run { start, first_start: *first_starts.entry(words).or_insert(start) }
        });
        self.runs = longer.collect();
        self.words_each += 1;
        self.keep_repeated();
    }

    /// The length of the words of a run, with nothing between them.
    fn length_from(&self, start: u32) -> Option<usize> {
        let end = self.offsets.get(start as usize + self.words_each)?;
        Some((end - self.offsets[start as usize]) as usize)
    }

    /// The length of all occurrences of the commonest run, with spaces between its words. Of equally
    /// common runs the first counts, even if none repeats.
    fn commonest_length(&self) -> usize {
        let count_of = |run: &&Run| self.counts[run.first_start as usize];
        let commonest = self.runs.iter().rev().max_by_key(count_of);
        let (start, count) = commonest.map_or((0, 1), |run| (run.start, count_of(&run)));
        self.length_from(start).map_or(0, |length| (length + self.words_each - 1) * count as usize)
    }

    /// The length of the runs that repeat an earlier one. No run that starts within a repeat counts,
    /// neither as a repeat nor as the earlier one.
    fn repeated_length(&self) -> usize {
        let (mut is_seen, mut end, mut total) = (vec![false; self.counts.len()], 0, 0);
        for run in &self.runs {
            if run.start >= end && std::mem::replace(&mut is_seen[run.first_start as usize], true) {
                total += self.length_from(run.start).expect("a run lies within the text");
                end = run.start + self.words_each as u32;
            }
        }
        total
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(17),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn runs_have_the_lengths_that_comparing_all_of_them_gives(text in "((a|bb|ééé) ){0,90}") {
        let (all, mut runs) = (Vec::from_iter(text.split_whitespace()), RepeatedRuns::of_single_words(&text));
        for size in 2..=10 {
            runs.lengthen();
            let count = |run: &&[&str]| all.windows(size).filter(|other| other == run).count();
            let commonest = all.windows(size).rev().max_by_key(count);
            assert_eq!(runs.commonest_length(), commonest.map_or(0, |run| length(&run.join(" ")) * count(&run)));
            let (mut seen, mut at, mut repeated) = (Vec::new(), 0, 0);
            while let Some(run) = all.get(at..at + size) {
                if seen.contains(&run) {
                    (at, repeated) = (at + size, repeated + length(&run.concat()));
                } else {
                    seen.push(run);
                    at += 1;
                }
            }
            assert_eq!(runs.repeated_length(), repeated);
        }
    }
}
