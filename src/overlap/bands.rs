//! Keys that similar sketches are likely to share, so that only those need comparing.
//!
//! Each key stands for a *band* of slots, and each slot holds one shingle. Two texts have the same
//! shingle in a slot about as often as their similarity says. The slots are filled as in "Fast
//! Similarity Sketching" (Dahlgaard, Knudsen and Thorup, 2017): in each round every shingle draws a
//! slot, and an empty slot takes the lowest shingle that has drawn it.

use std::hint::select_unpredictable;

use super::Sketch;
use crate::base::hash::mixed;

pub(crate) const BANDS: usize = 16;
/// With so many, one byte tells any slot.
const MAX_BAND_SLOTS: usize = 10;
/// Two texts that are just similar enough share each key with at least this chance, and so some key
/// with a chance of 99%.
const KEY_CHANCE: f64 = 0.25;

#[derive(Clone, Copy)]
pub(crate) struct Banding {
    band_slots: usize,
}

impl Banding {
    /// For pairs that have at least this similarity.
    pub fn new(similarity: f64) -> Self {
        let chances = std::iter::successors(Some(similarity), |chance| Some(chance * similarity));
        let likely = chances.take(MAX_BAND_SLOTS).take_while(|&chance| chance >= KEY_CHANCE);
        Self { band_slots: likely.count().max(1) }
    }

    /// A sketch with fewer than two shingles has no keys, since only its letters can match.
    pub fn keys(self, sketch: Sketch) -> Option<[u64; BANDS]> {
        let shingles = Some(sketch.shingles()).filter(|all| all.len() > 1)?;
        let (count, mut slots) = ((BANDS * self.band_slots) as u64, [0; 256]);
        let (mut filled, mut round) = (0, 0);
        // Shingles are in ascending order, so the first to draw a slot is the lowest.
        'rounds: loop {
            round += 1;
            let factor = mixed(round, round) | 1;
            for &shingle in shingles {
                let drawn = round << 32 | u64::from(u32::from_le_bytes(shingle));
                let slot = &mut slots
                    [usize::from((((drawn.wrapping_mul(factor) >> 32) * count) >> 32) as u8)];
                let is_empty = *slot == 0;
                *slot = select_unpredictable(is_empty, drawn, *slot);
                filled += u64::from(is_empty);
                if filled == count {
                    break 'rounds;
                }
            }
        }
        Some(std::array::from_fn(|band| {
            let own = &slots[band * self.band_slots..][..self.band_slots];
            own.iter().copied().fold(band as u64, mixed)
        }))
    }
}
