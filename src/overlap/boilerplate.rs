//! Finds the 8-grams of benchmarks that tell no item apart.

use std::ops::RangeInclusive;

use super::ngram_index::{NGRAM_WORDS, Posting};
use super::spellings::{BenchmarkFile, Spelling, Spellings};

/// An 8-gram is boilerplate if one in so many items of a file has it, but within the bounds below.
const SHARE: usize = 10;
const SHARING_ITEMS: RangeInclusive<usize> = 4..=20;
/// The same if those items have one and the same text, which may be a passage that they ask about.
const ITEMS_SHARING_A_TEXT: RangeInclusive<usize> = 4..=100;
/// With fewer different words, an 8-gram is a row of a grid or the like, which any page may have.
const LEAST_DIFFERENT_WORDS: usize = 4;

/// What the 8-gram that begins at a word is worth.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Worth {
    Telling,
    /// It repeats an earlier 8-gram of its text, or has too few different words.
    Repetitive,
    Boilerplate,
}

/// A value for each word. `postings` must have all 8-grams of the spellings, sorted.
pub(super) fn rate(
    files: &[BenchmarkFile],
    spellings: &Spellings,
    postings: &[Posting],
) -> Vec<Worth> {
    let mut worths =
        Vec::from_iter(spellings.words.array_windows().map(|words| {
            if has_few_different(words) { Worth::Repetitive } else { Worth::Telling }
        }));
    let (groups, mut items) = (groups(files), Vec::new());
    let spelling = |posting: &Posting| &spellings.all[posting.spelling as usize];
    let group = |posting: &Posting| groups[spelling(posting).file as usize];
    let is_alike =
        |one: &Posting, next: &Posting| one.hash == next.hash && group(one) == group(next);
    for same in postings.chunk_by(is_alike).filter(|same| same.len() > 1) {
        for [_, repeat] in same.array_windows().filter(|[one, next]| one.spelling == next.spelling)
        {
            worths[repeat.word as usize] = Worth::Repetitive;
        }
        let group_items = group(&same[0]).items;
        let least = |bounds: RangeInclusive<usize>| {
            (group_items / SHARE).clamp(*bounds.start(), *bounds.end()).min(group_items.max(2))
        };
        if same.len() < least(SHARING_ITEMS) {
            continue;
        }
        // An item that is given twice counts once.
        items.clear();
        items.extend(same.iter().map(|posting| spelling(posting).item_hash));
        items.sort_unstable();
        items.dedup();
        let Spelling { text_hash, .. } = *spelling(&same[0]);
        let is_one_text = same.iter().all(|posting| spelling(posting).text_hash == text_hash);
        if items.len() >= least(if is_one_text { ITEMS_SHARING_A_TEXT } else { SHARING_ITEMS }) {
            same.iter().for_each(|posting| worths[posting.word as usize] = Worth::Boilerplate);
        }
    }
    worths
}

fn has_few_different(words: &[u64; NGRAM_WORDS]) -> bool {
    // This settles nearly all, and takes no branch for each word.
    let [a, b, c, d, ..] = words;
    if (a != b) & (a != c) & (a != d) & (b != c) & (b != d) & (c != d) {
        return false;
    }
    let firsts = (0..NGRAM_WORDS).filter(|&at| !words[..at].contains(&words[at]));
    firsts.take(LEAST_DIFFERENT_WORDS).count() < LEAST_DIFFERENT_WORDS
}

/// The files whose items are counted together: one file, or several in a row that have one item each.
#[derive(Clone, Copy, PartialEq)]
struct Group {
    number: usize,
    items: usize,
}

/// The group of each file.
fn groups(files: &[BenchmarkFile]) -> Vec<Group> {
    let runs = files.chunk_by(|one, next| one.items.len() == 1 && next.items.len() == 1);
    Vec::from_iter(runs.enumerate().flat_map(|(number, run)| {
        let items = run.iter().map(|file| file.items.len()).sum();
        std::iter::repeat_n(Group { number, items }, run.len())
    }))
}
