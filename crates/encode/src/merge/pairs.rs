//! The rank of each pair of ids that merges.
//!
//! Most pairs that are asked for do not merge, which a probing table pays for with mispredicted
//! branches. In this cuckoo table a pair has two possible slots, and both are always read.
//!
//! ```text
//! slot: | left id: 21 bits | right id: 21 bits | rank: 22 bits |
//! ```

const ID_BITS: u32 = 21;
const RANK_BITS: u32 = 22;
/// Ids must be below this, so that no pair looks like an empty slot.
pub(crate) const ID_LIMIT: u32 = (1 << ID_BITS) - 1;
/// The rank of a pair that does not merge; above every real one.
pub(crate) const NO_MERGE: u32 = (1 << RANK_BITS) - 1;
const EMPTY: u64 = u64::MAX;

pub(super) struct PairRanks {
    slots: Box<[u64]>,
    multiplier: u64,
}

impl PairRanks {
    /// A pair's rank is its position in `pairs`; of equal pairs the last counts.
    pub fn new(pairs: impl ExactSizeIterator<Item = (u32, u32)> + Clone) -> Self {
        // Two choices fill up to half of the slots.
        let mut size = (pairs.len() * 9 / 4).next_power_of_two().max(2);
        let mut multiplier = 0x9e37_79b9_7f4a_7c15_u64;
        loop {
            for _ in 0..4 {
                let mut table = Self { slots: vec![EMPTY; size].into(), multiplier };
                if pairs.clone().zip(0..).all(|((left, right), rank)| table.add(left, right, rank))
                {
                    return table;
                }
                multiplier = multiplier.wrapping_mul(0xd134_2543_de82_ef95);
            }
            size *= 2;
        }
    }

    #[inline(always)]
    pub fn rank(&self, left: u32, right: u32) -> u32 {
        let key = key(left, right);
        // The slot that holds the pair leaves its rank alone; any other leaves high bits.
        let [first, second] = self.places(key).map(|at| self.slots[at] ^ key << RANK_BITS);
        first.min(second).min(NO_MERGE.into()) as u32
    }

    #[inline(always)]
    fn places(&self, key: u64) -> [usize; 2] {
        let product = u128::from(key ^ 0x243f_6a88_85a3_08d3) * u128::from(self.multiplier);
        let hash = product as u64 ^ (product >> 64) as u64;
        [hash as usize, (hash >> 32) as usize].map(|at| at & (self.slots.len() - 1))
    }

    /// False if the entries push each other around in a circle.
    fn add(&mut self, left: u32, right: u32, rank: u32) -> bool {
        let key = key(left, right);
        let mut entry = key << RANK_BITS | u64::from(rank);
        let places = self.places(key);
        let same_pair = places.into_iter().find(|&at| self.slots[at] >> RANK_BITS == key);
        if let Some(at) = same_pair.or(places.into_iter().find(|&at| self.slots[at] == EMPTY)) {
            self.slots[at] = entry;
            return true;
        }
        let mut at = places[0];
        for _ in 0..500 {
            entry = std::mem::replace(&mut self.slots[at], entry);
            if entry == EMPTY {
                return true;
            }
            let [first, second] = self.places(entry >> RANK_BITS);
            at = if at == first { second } else { first };
        }
        false
    }
}

#[inline(always)]
fn key(left: u32, right: u32) -> u64 {
    u64::from(left) << ID_BITS | u64::from(right)
}
