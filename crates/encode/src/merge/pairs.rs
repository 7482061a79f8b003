//! The rank of each pair of ids that merges.
//!
//! Merging mostly waits for this table, so a look-up reads one cache line. Most pairs that are asked
//! for do not merge, so it compares all slots there with no branch. Only a full bucket, about one in
//! a hundred, sends it on to the next.
//!
//! ```text
//! slot: | left id: 21 bits | right id: 21 bits | rank, with its bits flipped: 22 bits |
//! ```

use crate::cpu::{Plain, Search, prefetch_at};
use crate::table::Table;

const ID_BITS: u32 = 21;
const RANK_BITS: u32 = 22;
/// Ids must be below this, which merging uses for a symbol that is gone.
pub(crate) const ID_LIMIT: u32 = (1 << ID_BITS) - 1;
/// The rank of a pair that does not merge; above every real one.
pub(crate) const NO_MERGE: u32 = (1 << RANK_BITS) - 1;
const EMPTY: u64 = 0;
const PAIRS_PER_BUCKET: usize = 3;

/// It fills from the front.
type Bucket = [u64; 8];

pub(super) struct PairRanks {
    table: Table<Bucket>,
    /// How many of the table's are in use.
    buckets: usize,
}

impl PairRanks {
    /// It takes no more than so many.
    pub fn with_capacity(pairs: usize) -> Self {
        let buckets = pairs / PAIRS_PER_BUCKET + 1;
        Self { table: Table::new(buckets), buckets }
    }

    /// Of equal pairs the last counts.
    #[inline]
    pub fn insert(&mut self, left: u32, right: u32, rank: u32) {
        let Probe { key, bucket } = self.view().locate(left, right);
        let slots = self.table[..self.buckets].as_flattened_mut();
        let mut places = (bucket * Bucket::default().len()..slots.len()).chain(0..slots.len());
        let at = places.find(|&at| slots[at] == EMPTY || slots[at] >> RANK_BITS == key);
        slots[at.expect("most slots are empty")] = key << RANK_BITS | u64::from(rank ^ NO_MERGE);
    }

    #[inline(always)]
    pub fn view(&self) -> View<'_> {
        View(&self.table[..self.buckets])
    }
}

#[derive(Clone, Copy)]
pub(super) struct View<'a>(&'a [Bucket]);

/// A look-up whose bucket is on its way.
#[derive(Clone, Copy, Default)]
pub(super) struct Probe {
    key: u64,
    bucket: usize,
}

impl View<'_> {
    #[inline(always)]
    pub fn rank(self, left: u32, right: u32) -> u32 {
        self.answer(Plain, self.locate(left, right))
    }

    #[inline(always)]
    pub fn probe(self, left: u32, right: u32) -> Probe {
        let probe = self.locate(left, right);
        prefetch_at(self.0, probe.bucket);
        probe
    }

    #[inline(always)]
    pub fn answer(self, search: impl Search, Probe { key, bucket }: Probe) -> u32 {
        let slots @ [.., last] = &self.0[bucket];
        let found = if *last == EMPTY {
            search.find(slots, key, RANK_BITS)
        } else {
            self.find_from(bucket, key)
        };
        !(found as u32) & NO_MERGE
    }

    #[cold]
    fn find_from(self, bucket: usize, key: u64) -> u64 {
        let mut slots = self.0[bucket..].iter().chain(self.0).flatten().copied();
        slots.find(|&slot| slot == EMPTY || slot >> RANK_BITS == key).unwrap_or(EMPTY)
    }

    #[inline(always)]
    pub fn locate(self, left: u32, right: u32) -> Probe {
        let key = u64::from(left) << ID_BITS | u64::from(right);
        let product = u128::from(key ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
        let hash = product as u32 ^ (product >> 64) as u32;
        Probe { key, bucket: ((u64::from(hash) * self.0.len() as u64) >> 32) as usize }
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::awkward::seeded(300))]

    #[test]
    fn it_equals_a_map_also_where_buckets_overflow(
        pairs in proptest::collection::vec((0..12_u32, 0..12_u32, 0..NO_MERGE), 0..100),
    ) {
        let (mut ranks, mut map) = (PairRanks::with_capacity(pairs.len() / 2), std::collections::HashMap::new());
        for (left, right, rank) in pairs {
            ranks.insert(left, right, rank);
            map.insert((left, right), rank);
        }
        for (left, right) in (0..12).flat_map(|left| (0..12).map(move |right| (left, right))) {
            let expected = map.get(&(left, right)).copied().unwrap_or(NO_MERGE);
            proptest::prop_assert_eq!(ranks.view().rank(left, right), expected);
        }
    }
}
