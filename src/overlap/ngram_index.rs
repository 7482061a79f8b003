//! Finds which 8-grams of a text are among many. Nearly all that are asked for are not there.
//!
//! Three 8-grams in a row have six words in common, their *core*. A Bloom filter knows all runs of
//! six words in the index, so one look at it turns three 8-grams away.

use bytemuck::{Pod, Zeroable};
use tokmill_encode::vectorized;

use super::words::ngram;
use crate::Result;
use crate::io::memory::Slab;

pub(crate) const NGRAM_WORDS: usize = 8;
const CORE_WORDS: usize = 6;
const STRIDE: usize = NGRAM_WORDS - CORE_WORDS + 1;
/// A slot has a range of hashes, and about so many postings or cores.
const SLOT_HASHES: usize = 6;
/// So many cores are looked up together.
const BATCH: usize = 64;
const HUGE_PAGE_SLOTS: usize = (2 << 20) / size_of::<u64>();

/// One place of an n-gram.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Posting {
    pub hash: u64,
    pub spelling: u32,
    /// The place of its first word among those of all spellings.
    pub word: u32,
}

/// Its lists are read at random, which is quicker with the huge pages of a slab.
pub(super) struct NgramIndex {
    /// These are sorted.
    postings: Slab<Posting>,
    /// For each slot, where its postings begin.
    starts: Slab<u32>,
    /// For each slot, a Bloom filter of its cores. It lets about one in fifty others pass.
    filters: Slab<u64>,
}

impl NgramIndex {
    /// `postings` must be sorted, and `words` must have the words of all of them.
    pub fn new(postings: Slab<Posting>, words: &[u64]) -> Result<Self> {
        // Spellings have most of their cores in common, and a small filter stays in the processor's cache.
        let distinct = postings.array_windows().filter(|[one, next]| one.hash != next.hash).count();
        let slots = distinct.max(words.len() / 4) / SLOT_HASHES + 1;
        let room = if slots < HUGE_PAGE_SLOTS / 2 {
            slots
        } else {
            slots.next_multiple_of(HUGE_PAGE_SLOTS)
        };
        let (mut starts, mut filters) = (Slab::for_list(slots)?, Slab::for_list(room)?);
        starts.set_len(slots);
        filters.set_len(slots);
        let (all_starts, all_filters) = (&mut starts[..], &mut filters[..]);
        all_starts.fill(postings.len() as u32);
        let find_starts = || {
            for (place, Posting { hash, .. }) in postings.iter().enumerate().rev() {
                all_starts[slot_of(*hash, slots)] = place as u32;
            }
        };
        let fill_filters = || {
            for core in words.array_windows::<CORE_WORDS>().map(ngram) {
                all_filters[slot_of(core, slots)] |= filter_bits(core);
            }
        };
        rayon::join(find_starts, fill_filters);
        Ok(Self { postings, starts, filters })
    }

    /// For each 8-gram of `words` that is in the index, appends the place of its first posting.
    pub fn find_all(&self, words: &[u64], places: &mut Vec<u32>) {
        let (filters, mut cores, mut slots) = (&self.filters[..], [0; BATCH], [0; BATCH]);
        let ngrams = words.len().saturating_sub(NGRAM_WORDS - 1);
        for first in (0..ngrams).step_by(BATCH * STRIDE) {
            let (words, count) = (&words[first..], (ngrams - first).div_ceil(STRIDE).min(BATCH));
            // Fetching has a loop of its own, so that many slots are on their way from memory at once.
            let passed = vectorized(
                #[inline(always)]
                || {
                    for (at, core) in cores[..count].iter_mut().enumerate() {
                        let own = &words[at * STRIDE + STRIDE - 1..at * STRIDE + NGRAM_WORDS];
                        *core = ngram::<CORE_WORDS>(own.try_into().expect("it has that length"));
                    }
                    for (slot, &core) in slots.iter_mut().zip(&cores[..count]) {
                        *slot = filters[slot_of(core, filters.len())];
                    }
                    let lacking =
                        cores.iter().zip(&slots).map(|(&core, slot)| filter_bits(core) & !slot);
                    lacking.take(count).fold(false, |passed, bits| passed | (bits == 0))
                },
            );
            for at in (0..if passed { count } else { 0 })
                .filter(|&at| filter_bits(cores[at]) & !slots[at] == 0)
            {
                let around_core = words[at * STRIDE..].array_windows::<NGRAM_WORDS>().take(STRIDE);
                let likely = around_core
                    .filter(|words| words.array_windows().all(|core| self.may_have(core)));
                places.extend(likely.filter_map(|words| self.find(ngram(words))));
            }
        }
    }

    fn may_have(&self, core: &[u64; CORE_WORDS]) -> bool {
        let core = ngram(core);
        filter_bits(core) & !self.filters[slot_of(core, self.filters.len())] == 0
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
