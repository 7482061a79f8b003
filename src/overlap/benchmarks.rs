//! Finds the items of benchmarks in a document.
//!
//! Each text of an item has some [spellings](super::spellings). The *own words* of a spelling are
//! those that no [boilerplate](super::boilerplate) has. A document has an item if the 8-grams that
//! it shares with one spelling cover enough of its own words. docs/decontamination.md states the
//! rules for users.

use rayon::slice::ParallelSliceMut;

use super::boilerplate::{self, Worth};
use super::ngram_index::{NGRAM_WORDS, NgramIndex, Posting};
use super::spellings::{BenchmarkFile, Role, Spelling, Spellings, TELLING_WORDS};
use super::words::{each_piece, ngram};
use crate::Result;
use crate::base::hash::Checksum;
use crate::filter::{Match, Score};
use crate::io::memory::Slab;

/// So many covered words are enough, however long the text is.
const MAX_NEEDED_WORDS: usize = 100;
/// The memory for each word of each spelling, while the index is made.
const WORD_BYTES: u64 = 32;

pub(crate) struct Benchmarks {
    pub files: Vec<BenchmarkFile>,
    /// For each file, how many of its items have nothing that a document could be matched by.
    pub unsearchable: Vec<u64>,
    spellings: Vec<Spelling>,
    /// The count of each spelling's own words, or 0 if it is not searched for.
    own_words: Vec<usize>,
    /// Whether each word of the spellings is an own word.
    is_own: Vec<bool>,
    index: NgramIndex,
}

impl Benchmarks {
    /// It works on the threads of the current pool. `claim` is first told the memory that it needs.
    pub fn new(files: Vec<BenchmarkFile>, claim: impl FnOnce(u64) -> Result<()>) -> Result<Self> {
        let spellings = Spellings::of(&files);
        claim(spellings.words.len() as u64 * WORD_BYTES)?;
        let mut postings = Slab::for_list(spellings.words.len())?;
        for (Spelling { words, .. }, spelling) in spellings.all.iter().zip(0..) {
            let hashes = spellings.words[words.clone()].array_windows::<NGRAM_WORDS>().map(ngram);
            let posting = |(hash, word)| Posting { hash, spelling, word };
            postings.extend(&Vec::from_iter(hashes.zip(words.start as u32..).map(posting)));
        }
        postings.par_sort_unstable_by_key(|one| u128::from(one.hash) << 32 | u128::from(one.word));
        let worths = boilerplate::rate(&files, &spellings, &postings);

        let Spellings { all: spellings, words } = spellings;
        let (mut is_own, mut own_words) = (vec![false; words.len()], Vec::new());
        let mut unsearchable = Vec::from_iter(files.iter().map(|file| file.items.len() as u64));
        for of_item in
            spellings.chunk_by(|one, next| (one.file, one.item) == (next.file, next.item))
        {
            let mut counts = Vec::from_iter(of_item.iter().map(|Spelling { words, .. }| {
                let worths = &worths[words.start..=words.end - NGRAM_WORDS];
                mark_own_words(worths, &mut is_own[words.clone()])
            }));
            leave_out_short_texts(of_item, &mut counts);
            unsearchable[of_item[0].file as usize] -= u64::from(counts.iter().any(|&own| own > 0));
            own_words.extend(counts);
        }
        let (all, mut kept) = (&mut postings[..], 0);
        for at in 0..all.len() {
            all[kept] = all[at];
            let Posting { word, spelling, .. } = all[at];
            kept += usize::from(
                worths[word as usize] == Worth::Telling && own_words[spelling as usize] > 0,
            );
        }
        postings.set_len(kept);
        let index = NgramIndex::new(postings, &words)?;
        Ok(Self { files, unsearchable, spellings, own_words, is_own, index })
    }

    /// Stands for all that was read.
    pub fn checksum(&self) -> String {
        Checksum::of(&postcard::to_stdvec(&self.files).expect("they have only plain values")).hex()
    }

    /// The items that `document` has, in the order of their files.
    pub fn find(&self, document: &str) -> Vec<Match> {
        let (mut hits, mut distinct_hits) = (Vec::new(), 0);
        let mut keep_distinct = |hits: &mut Vec<u32>, is_last: bool| {
            if is_last || hits.len() > 2 * distinct_hits + 1024 {
                hits.sort_unstable();
                hits.dedup();
                distinct_hits = hits.len();
            }
        };
        each_piece::<false>(document, NGRAM_WORDS, |piece| {
            self.index.find_all(piece.words, &mut hits);
            keep_distinct(&mut hits, false);
        });
        keep_distinct(&mut hits, true);
        let mut shared = Vec::from_iter(hits.iter().flat_map(|&place| self.index.postings(place)));
        shared.sort_unstable_by_key(|posting| posting.word);

        let by_spelling = shared.chunk_by(|one, next| one.spelling == next.spelling);
        let found = Vec::from_iter(by_spelling.filter_map(|shared| {
            let Spelling { file, item, .. } = self.spellings[shared[0].spelling as usize];
            Some(((file, item), self.coverage(shared)?))
        }));
        let by_item = found.chunk_by(|one, next| one.0 == next.0);
        let best = by_item.filter_map(|spellings| spellings.iter().max());
        Vec::from_iter(best.map(|&((benchmark, item), coverage)| {
            let line = self.files[benchmark as usize].items[item as usize].line;
            Match::Item { benchmark, item, line, coverage }
        }))
    }

    /// The share of one spelling's own words that these of its 8-grams cover, if that is enough.
    fn coverage(&self, shared: &[&Posting]) -> Option<Score> {
        let (own_words, mut covered, mut end) = (self.own_words[shared[0].spelling as usize], 0, 0);
        for first in shared.iter().map(|posting| posting.word as usize) {
            let new_words = first.max(end)..first + NGRAM_WORDS;
            end = new_words.end;
            covered += self.is_own[new_words].iter().filter(|&&is_own| is_own).count();
        }
        let needed = (own_words / 2 + 1).clamp(TELLING_WORDS, MAX_NEEDED_WORDS).min(own_words);
        (covered >= needed).then(|| Score::of(covered as f64 / own_words as f64))
    }
}

/// Marks the own words of a spelling whose 8-grams have these `worths`, and returns their count.
fn mark_own_words(worths: &[Worth], is_own: &mut [bool]) -> usize {
    if worths.iter().all(|&worth| worth == Worth::Telling) {
        is_own.fill(true);
        return is_own.len();
    }
    let mark = |is_own: &mut [bool], wanted: Worth| {
        for first in (0..worths.len()).filter(|&first| worths[first] == wanted) {
            is_own[first..first + NGRAM_WORDS].fill(wanted == Worth::Telling);
        }
    };
    mark(is_own, Worth::Telling);
    mark(is_own, Worth::Boilerplate);
    // A generated item can be put together from parts that are all boilerplate.
    if !is_own.contains(&true) {
        mark(is_own, Worth::Telling);
    }
    is_own.iter().filter(|&&is_own| is_own).count()
}

/// Of an item's other texts than the question, only the long ones are searched for. But where the
/// question is an instruction, the one other text that has own words stands in for it.
fn leave_out_short_texts(spellings: &[Spelling], own_words: &mut [usize]) {
    let mut left = spellings.iter().zip(&*own_words).filter(|(_, own)| **own > 0);
    let first_left = left.next().map(|(spelling, _)| spelling.text_hash);
    let is_one_left = left.all(|(spelling, _)| Some(spelling.text_hash) == first_left);
    if is_one_left && spellings[0].role == Role::Question {
        return;
    }
    for (spelling, own) in spellings.iter().zip(own_words) {
        if spelling.role == Role::Other && *own < TELLING_WORDS {
            *own = 0;
        }
    }
}
