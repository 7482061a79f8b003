//! Byte-pair encoding of pre-tokens: join the neighbours of lowest rank, leftmost first, until no
//! pair is left.
//!
//! `lockstep` takes all pre-tokens of ordinary length, many at a time, and `long` the others.

mod batch;
mod head_start;
mod lockstep;
mod long;
mod pairs;
mod results;
#[cfg(test)]
mod tests;

pub(crate) use batch::{Batch, Queue};
pub(crate) use pairs::{ID_LIMIT, NO_MERGE};

use crate::vocabulary::Vocabulary;
use head_start::HeadStart;
use pairs::PairRanks;
use results::Results;

/// In `byte_pairs`: no token holds these two bytes side by side.
const NEVER_JOINED: u32 = NO_MERGE + 1;

/// How far ahead of the merge that is being added its memory is asked for.
pub(crate) const PREFETCHED_MERGES: usize = 16;

/// `left` and `right` become `merged`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Merge {
    pub left: u32,
    pub right: u32,
    pub merged: u32,
}

pub(crate) struct Merges {
    /// The rank of every two bytes: all of a pre-token's first look-ups, without hashing.
    byte_pairs: Box<[[u32; 256]; 256]>,
    pairs: PairRanks,
    results: Results,
    head_start: HeadStart,
}

impl Merges {
    /// `list` is in order of rank.
    pub fn from_list(
        list: impl ExactSizeIterator<Item = Merge> + Clone,
        tokens: &Vocabulary,
    ) -> Self {
        let ids_rise = list.clone().is_sorted_by(|first, second| first.merged < second.merged);
        let mut merges =
            if ids_rise { Self::ranked_by_id(list.len()) } else { Self::with_ranks(list.len()) };
        let mut ahead = list.clone().skip(PREFETCHED_MERGES);
        for (merge, place) in list.zip(0..) {
            if let Some(later) = ahead.next() {
                merges.prefetch_for(later, tokens);
            }
            merges.add(merge, if ids_rise { merge.merged } else { place }, tokens);
        }
        merges
    }

    /// With room for so many merges, each of which has the id that it makes for its rank.
    pub fn ranked_by_id(count: usize) -> Self {
        Self {
            byte_pairs: vec![[NEVER_JOINED; 256]; 256].try_into().expect("256 rows"),
            pairs: PairRanks::with_capacity(count),
            results: Results::RankIsId,
            head_start: HeadStart::new(),
        }
    }

    /// With room for so many merges, of any rank up to that.
    pub fn with_ranks(count: usize) -> Self {
        Self { results: Results::listed(count), ..Self::ranked_by_id(count) }
    }

    /// Starts loading what [`Self::add`] needs for this merge. Adding mostly waits for memory.
    #[inline]
    pub fn prefetch_for(&self, Merge { left, right, .. }: Merge, tokens: &Vocabulary) {
        self.pairs.view().probe(left, right);
        tokens.prefetch(left);
        tokens.prefetch(right);
    }

    /// Ids are below `ID_LIMIT`, and ranks below `NO_MERGE`.
    #[inline]
    pub fn add(
        &mut self,
        merge @ Merge { left, right, .. }: Merge,
        rank: u32,
        tokens: &Vocabulary,
    ) {
        let (left_bytes, right_bytes) = (tokens.bytes(left), tokens.bytes(right));
        if let (Some(&last), Some(&first)) = (left_bytes.last(), right_bytes.first()) {
            let entry = &mut self.byte_pairs[usize::from(last)][usize::from(first)];
            let of_two_bytes = left_bytes.len() == 1 && right_bytes.len() == 1;
            *entry = if of_two_bytes { rank } else { NO_MERGE.min(*entry) };
        }
        self.pairs.insert(left, right, rank);
        self.results.add(merge, rank);
        self.head_start.note(merge, rank, left_bytes, right_bytes);
    }

    /// Whether a merge has these two bytes on either side of its seam.
    #[inline(always)]
    pub fn may_join(&self, left: u8, right: u8) -> bool {
        self.byte_pair(left, right) != NEVER_JOINED
    }

    #[inline(always)]
    fn byte_pair(&self, left: u8, right: u8) -> u32 {
        self.byte_pairs[usize::from(left)][usize::from(right)]
    }
}
