//! Byte-pair encoding of one pre-token: join the neighbours of lowest rank, leftmost first, until no
//! pair is left.
//!
//! Two bytes that stand side by side in no token can never be joined, so a long pre-token is first
//! cut there. Short parts merge in fixed arrays with no allocation; `long` takes the others.

mod long;
mod pairs;
#[cfg(test)]
mod tests;

use std::hint::select_unpredictable;

pub(crate) use pairs::{ID_LIMIT, NO_MERGE};

use crate::cpu::{Cpu, Job, Simd};
use crate::vocabulary::Vocabulary;
use crate::width::Width;
use pairs::PairRanks;

/// In `byte_pairs`: no token holds these two bytes side by side.
const NEVER_JOINED: u32 = NO_MERGE + 1;

/// `left` and `right` become `merged`.
#[derive(Clone, Copy)]
pub(crate) struct Merge {
    pub left: u32,
    pub right: u32,
    pub merged: u32,
}

pub(crate) struct Merges {
    byte_ids: [u32; 256],
    /// The rank of every two bytes: all of a pre-token's first look-ups, without hashing.
    byte_pairs: Box<[[u32; 256]]>,
    pairs: PairRanks,
    merged_by_rank: Box<[u32]>,
}

impl Merges {
    /// `merges` are in order of rank. Ids are below `ID_LIMIT`, and ranks below `NO_MERGE`.
    pub fn new(vocabulary: &Vocabulary, byte_ids: [u32; 256], merges: &[Merge]) -> Self {
        let mut byte_pairs = vec![[NEVER_JOINED; 256]; 256].into_boxed_slice();
        for (merge, rank) in merges.iter().zip(0..) {
            let (left, right) = (vocabulary.bytes(merge.left), vocabulary.bytes(merge.right));
            if let (Some(&last), Some(&first)) = (left.last(), right.first()) {
                let entry = &mut byte_pairs[usize::from(last)][usize::from(first)];
                let of_two_bytes = left.len() == 1 && right.len() == 1;
                *entry = if of_two_bytes { rank } else { NO_MERGE.min(*entry) };
            }
        }
        Self {
            byte_ids,
            byte_pairs,
            pairs: PairRanks::new(merges.iter().map(|merge| (merge.left, merge.right))),
            merged_by_rank: merges.iter().map(|merge| merge.merged).collect(),
        }
    }

    /// Appends the ids of `pretoken`, which is not empty.
    pub fn encode(&self, cpu: Cpu, pretoken: &[u8], width: Width, out: &mut Vec<u8>) {
        cpu.run(Merging { merges: self, pretoken, width, out });
    }

    #[inline(always)]
    fn byte_pair(&self, left: u8, right: u8) -> u32 {
        self.byte_pairs[usize::from(left)][usize::from(right)]
    }

    /// Merges up to `N` bytes, at most 64. A token stays at the position of its first byte.
    #[inline(always)]
    fn merge_short<const N: usize>(&self, bytes: &[u8], width: Width, out: &mut Vec<u8>) {
        // Rank above position, so that one vector minimum finds the leftmost best pair.
        let candidate = |rank: u32, at: usize| rank << 6 | at as u32;
        let none = candidate(NO_MERGE, 0);
        let mut ids = [0; N];
        let mut candidates = [none; N];
        for (id, &byte) in ids.iter_mut().zip(bytes) {
            *id = self.byte_ids[usize::from(byte)];
        }
        for (at, pair) in bytes.windows(2).enumerate() {
            candidates[at % N] = candidate(self.byte_pair(pair[0], pair[1]), at);
        }
        let mut tokens = u64::MAX >> (64 - bytes.len());
        loop {
            let best = candidates.iter().fold(none, |best, &next| best.min(next));
            if best == none {
                break;
            }
            let at = best as usize % N;
            let merged = self.merged_by_rank[best as usize >> 6];
            let later = tokens & !1 << at;
            let (absorbed, later) = (later.trailing_zeros() as usize % N, later & (later - 1));
            let earlier = tokens & !(!0 << at);
            tokens = earlier | 1 << at | later;
            ids[at] = merged;
            // Both neighbours are looked up even at an edge, which is cheaper than branching.
            let previous = earlier.checked_ilog2().map_or(absorbed, |at| at as usize % N);
            let before = self.pairs.rank(ids[previous], merged);
            let after = self.pairs.rank(merged, ids[later.trailing_zeros() as usize % N]);
            candidates[previous] = candidate(before, previous);
            candidates[absorbed] = none;
            candidates[at] = select_unpredictable(later == 0, none, candidate(after, at));
        }
        while tokens != 0 {
            width.push(ids[tokens.trailing_zeros() as usize % N], out);
            tokens &= tokens - 1;
        }
    }
}

struct Merging<'a> {
    merges: &'a Merges,
    pretoken: &'a [u8],
    width: Width,
    out: &'a mut Vec<u8>,
}

impl Job for Merging<'_> {
    type Output = ();

    /// The same code as `plain`; the compiler finds the best pair with this set's vectors.
    #[inline(always)]
    fn with_simd(self, _: impl Simd) {
        self.plain();
    }

    #[inline(always)]
    fn plain(self) {
        let Self { merges, pretoken, width, out } = self;
        for part in pretoken.chunk_by(|&left, &right| merges.byte_pair(left, right) != NEVER_JOINED)
        {
            match part.len() {
                1 => width.push(merges.byte_ids[usize::from(part[0])], out),
                ..=16 => merges.merge_short::<16>(part, width, out),
                17..=64 => merges.merge_short::<64>(part, width, out),
                _ => long::merge(merges, part, width, out),
            }
        }
    }
}
