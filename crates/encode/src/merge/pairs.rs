//! The rank of each pair of ids that merges.
//!
//! Most pairs that are asked for do not merge, which a probing table pays for with mispredicted
//! branches. In this cuckoo table a pair has two possible slots, and both are always read.
//!
//! ```text
//! slot: | left id: 21 bits | right id: 21 bits | rank: 22 bits |
//! ```

use crate::cpu::prefetch;
use crate::table::Table;

const ID_BITS: u32 = 21;
const RANK_BITS: u32 = 22;
/// Ids must be below this, so that no pair looks like an empty slot.
pub(crate) const ID_LIMIT: u32 = (1 << ID_BITS) - 1;
/// The rank of a pair that does not merge; above every real one.
pub(crate) const NO_MERGE: u32 = (1 << RANK_BITS) - 1;
const EMPTY: u64 = u64::MAX;

pub(super) struct PairRanks {
    slots: Table<u64>,
    multiplier: u64,
    rebuilds: u32,
}

impl PairRanks {
    pub fn with_capacity(pairs: usize) -> Self {
        // Two choices fill up to half of the slots.
        let slots = empty_slots((pairs * 9 / 4).max(2));
        Self { slots, multiplier: 0x9e37_79b9_7f4a_7c15, rebuilds: 0 }
    }

    /// Of equal pairs the last counts.
    #[inline]
    pub fn insert(&mut self, left: u32, right: u32, rank: u32) {
        if let Err(homeless) = self.place(key(left, right) << RANK_BITS | u64::from(rank)) {
            self.rebuild(homeless);
        }
    }

    #[cold]
    fn rebuild(&mut self, homeless: u64) {
        let entries = self.slots.iter().copied().filter(|&entry| entry != EMPTY);
        let entries: Vec<_> = entries.chain([homeless]).collect();
        loop {
            self.rebuilds += 1;
            let size = self.slots.len() << u32::from(self.rebuilds.is_multiple_of(4));
            self.slots = empty_slots(size);
            self.multiplier = self.multiplier.wrapping_mul(0xd134_2543_de82_ef95);
            if entries.iter().all(|&entry| self.place(entry).is_ok()) {
                return;
            }
        }
    }

    #[inline(always)]
    pub fn view(&self) -> View<'_> {
        assert!(!self.slots.is_empty());
        View { slots: &self.slots, multiplier: self.multiplier }
    }

    fn places(&self, key: u64) -> [usize; 2] {
        let view = self.view();
        view.places(view.hash(key))
    }

    /// Fails with one that is left over, if the entries push each other around in a circle.
    #[inline]
    fn place(&mut self, mut entry: u64) -> Result<(), u64> {
        let key = entry >> RANK_BITS;
        let places = self.places(key);
        let same_pair = places.into_iter().find(|&at| self.slots[at] >> RANK_BITS == key);
        if let Some(at) = same_pair.or(places.into_iter().find(|&at| self.slots[at] == EMPTY)) {
            self.slots[at] = entry;
            return Ok(());
        }
        let mut at = places[0];
        for _ in 0..500 {
            entry = std::mem::replace(&mut self.slots[at], entry);
            if entry == EMPTY {
                return Ok(());
            }
            let [first, second] = self.places(entry >> RANK_BITS);
            at = if at == first { second } else { first };
        }
        Err(entry)
    }
}

#[inline(always)]
fn key(left: u32, right: u32) -> u64 {
    u64::from(left) << ID_BITS | u64::from(right)
}

fn empty_slots(count: usize) -> Table<u64> {
    let mut slots = Table::new(count);
    slots.fill(EMPTY);
    slots
}

#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    slots: &'a [u64],
    multiplier: u64,
}

/// A look-up whose slots are on their way.
#[derive(Clone, Copy, Default)]
pub(super) struct Probe {
    key: u64,
    hash: u64,
}

impl View<'_> {
    #[inline(always)]
    pub fn rank(self, left: u32, right: u32) -> u32 {
        let key = key(left, right);
        self.answer(Probe { key, hash: self.hash(key) })
    }

    #[inline(always)]
    pub fn probe(self, left: u32, right: u32) -> Probe {
        let key = key(left, right);
        let hash = self.hash(key);
        self.places(hash).into_iter().for_each(|at| prefetch(&self.slots[at]));
        Probe { key, hash }
    }

    #[inline(always)]
    pub fn answer(self, Probe { key, hash }: Probe) -> u32 {
        // The slot that holds the pair leaves its rank alone; any other leaves high bits.
        let [first, second] = self.places(hash).map(|at| self.slots[at] ^ key << RANK_BITS);
        first.min(second).min(NO_MERGE.into()) as u32
    }

    #[inline(always)]
    fn hash(self, key: u64) -> u64 {
        let product = u128::from(key ^ 0x243f_6a88_85a3_08d3) * u128::from(self.multiplier);
        product as u64 ^ (product >> 64) as u64
    }

    #[inline(always)]
    fn places(self, hash: u64) -> [usize; 2] {
        [hash as usize, (hash >> 32) as usize].map(|at| at & (self.slots.len() - 1))
    }
}
