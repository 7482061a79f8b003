//! `--filter fineweb`: drops pages that are mostly menus and lists, by the shape of their lines.

use super::characters::is_terminator;
use super::clean::is_space;
use super::lines::{Repeats, length, share};
use super::words::{self, words};
use super::{Filter, Verdict};

const MAX_SHORT_LINE_LENGTH: usize = 30;

pub(super) struct FineWeb;

impl Filter for FineWeb {
    fn judge_text(&self, text: &str) -> Verdict {
        let lines = || text.split('\n').filter(|line| !line.chars().all(is_space));
        let (repeats, line_breaks) =
            (Repeats::among(lines()), bytecount::count(text.as_bytes(), b'\n'));
        let finished = lines().filter(|line| line.ends_with(is_terminator)).count();
        let short = lines().filter(|line| length(line) <= MAX_SHORT_LINE_LENGTH).count();
        // More words than these could not change the verdict.
        let word_count = words(text).take(4 * line_breaks + 1).count();
        Verdict::by_first_of([
            (repeats.all == 0, "empty"),
            (share(finished, repeats.all) < 0.12, "fineweb_unfinished_lines"),
            (share(short, repeats.all) > 0.67, "fineweb_short_lines"),
            (
                share(repeats.repeated_length, length(text) - line_breaks) > 0.01,
                "fineweb_repeated_lines",
            ),
            (share(line_breaks, word_count) > 0.3, "fineweb_list"),
        ])
    }

    fn working_bytes(&self, text: &str) -> u64 {
        words::working_bytes(text) + Repeats::working_bytes(text)
    }
}
