//! Finds which 8-grams of a text are among many. Nearly all that are asked for are not there.
//!
//! Three 8-grams in a row have six words in common, their *core*. A Bloom filter knows all runs of
//! six words in the index, so one look at it turns three 8-grams away.

use tokmill_encode::vectorized;

use super::words::ngram;

pub(crate) const NGRAM_WORDS: usize = 8;
const CORE_WORDS: usize = 6;
const STRIDE: usize = NGRAM_WORDS - CORE_WORDS + 1;
/// A slot has a range of hashes, and about so many postings or cores.
const SLOT_HASHES: usize = 3;

/// One place of an n-gram.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Posting {
    pub hash: u64,
    pub spelling: u32,
    /// The place of its first word among those of all spellings.
    pub word: u32,
}

pub(super) struct NgramIndex {
    /// These are sorted.
    postings: Vec<Posting>,
    /// For each slot, where its postings begin.
    starts: Vec<u32>,
    /// For each slot, a Bloom filter of its cores. It lets about one in 500 others pass.
    filters: Vec<u64>,
}

impl NgramIndex {
    /// `postings` must be sorted, and `words` must have the words of all of them.
    pub fn new(mut postings: Vec<Posting>, words: &[u64]) -> Self {
        postings.shrink_to_fit();
        let slots = words.len() / SLOT_HASHES + 1;
        let (mut starts, mut filters) = (vec![postings.len() as u32; slots], vec![0; slots]);
        for (place, Posting { hash, .. }) in postings.iter().enumerate().rev() {
            starts[slot_of(*hash, slots)] = place as u32;
        }
        for core in words.array_windows::<CORE_WORDS>().map(ngram) {
            filters[slot_of(core, slots)] |= filter_bits(core);
        }
        Self { postings, starts, filters }
    }

    /// For each 8-gram of `words` that is in the index, appends the place of its first posting.
    pub fn find_all(&self, words: &[u64], places: &mut Vec<u32>) {
        let ngrams = words.len().saturating_sub(NGRAM_WORDS - 1);
        let (mut passed, mut count) = (vec![0; ngrams / STRIDE + 1], 0);
        // With no branch in this loop, many slots are fetched from memory at once.
        vectorized(
            #[inline(always)]
            || {
                for first in (0..ngrams).step_by(STRIDE) {
                    let core = &words[first + STRIDE - 1..first + NGRAM_WORDS];
                    let core = ngram::<CORE_WORDS>(core.try_into().expect("it has that length"));
                    let filter = self.filters[slot_of(core, self.filters.len())];
                    passed[count] = first;
                    count += usize::from(filter_bits(core) & !filter == 0);
                }
            },
        );
        for &first in &passed[..count] {
            let around_core = words[first..].array_windows::<NGRAM_WORDS>().take(STRIDE);
            places.extend(around_core.filter_map(|words| self.find(ngram(words))));
        }
    }

    fn find(&self, hash: u64) -> Option<u32> {
        let start = self.starts[slot_of(hash, self.starts.len())];
        let rest = &self.postings[start as usize..];
        // A slot is crowded if many items have one 8-gram.
        let mut bound = 2 * SLOT_HASHES;
        while rest.get(bound).is_some_and(|posting| posting.hash < hash) {
            bound *= 2;
        }
        let lower = rest[..bound.min(rest.len())].partition_point(|posting| posting.hash < hash);
        (rest.get(lower)?.hash == hash).then_some(start + lower as u32)
    }

    /// All postings of the hash that was found at this place.
    pub fn postings(&self, place: u32) -> impl Iterator<Item = &Posting> {
        let rest = &self.postings[place as usize..];
        rest.iter().take_while(|posting| posting.hash == rest[0].hash)
    }
}

#[inline(always)]
fn slot_of(hash: u64, slots: usize) -> usize {
    ((u128::from(hash) * slots as u128) >> 64) as usize
}

#[inline(always)]
fn filter_bits(hash: u64) -> u64 {
    [0, 6, 12, 18].iter().fold(0, |bits, shift| bits | 1 << ((hash >> shift) % 64))
}
