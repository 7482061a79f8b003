//! The table of short pre-tokens, which answers nearly all look-ups on English. All threads share it.
//!
//! ```text
//! bucket, one cache line:  | slot | slot |
//! slot, 32 bytes:          | key: 16 | ids: 15 | their bytes: 1 |
//! ```
//!
//! A slot is written once and never changes, so a hit takes no lock and writes nothing. Common
//! words come early, and so get the first slots.

use std::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

use super::batch::{Batch, CAPACITY};
use super::padded::{BLOCK_BYTES, PaddedIds};
use crate::cpu::{AtomicWords, Key, prefetch_at};

const INLINE_BYTES: usize = 15;
/// The hits of a batch have fewer bytes of ids than this, and need this room to be copied.
const MAX_ID_BYTES: usize = (CAPACITY * BLOCK_BYTES).next_power_of_two();
pub(super) const ROOM_BYTES: usize = MAX_ID_BYTES + BLOCK_BYTES;
/// The words of a slot: the key's halves, and then the value's.
type Slot = [AtomicU64; 4];
type Bucket = [Slot; 2];

pub(super) struct ShortTable(AtomicWords);

/// The table's buckets, whose count is a power of two.
#[derive(Clone, Copy)]
pub(super) struct Buckets<'a>(&'a [Bucket]);

impl ShortTable {
    pub fn new(bytes: usize) -> Self {
        Self(AtomicWords::new(bytes.max(size_of::<Bucket>()) / size_of::<u64>()))
    }

    #[inline(always)]
    pub fn buckets(&self) -> Buckets<'_> {
        let buckets = self.0.as_chunks().0.as_chunks().0;
        assert!(!buckets.is_empty());
        Buckets(buckets)
    }
}

/// Where a run of hits has ended.
pub(super) struct Hits {
    /// The number of the first pre-token that is not known, or else the count of all.
    pub end: usize,
    pub id_bytes: usize,
}

impl<'a> Buckets<'a> {
    pub fn slot_count(self) -> u64 {
        2 * self.0.len() as u64
    }

    #[inline(always)]
    fn place(self, hash: u32) -> usize {
        hash as usize & (self.0.len() - 1)
    }

    #[inline(always)]
    pub fn prefetch(self, hash: u32) {
        prefetch_at(self.0, self.place(hash));
    }

    /// Copies ids to `out` for the pre-tokens of `batch` from `first` on, each over the unused end of the
    /// last, until one is not known. It counts those that it finds `in_second_slots`.
    #[inline(never)]
    pub fn copy_hits(
        self,
        batch: &Batch,
        first: usize,
        out: &mut [u8; ROOM_BYTES],
        in_second_slots: &mut u64,
    ) -> Hits {
        assert!(batch.count <= CAPACITY);
        // Cutting the buckets to their own count spares a check for each pre-token.
        let mask = self.0.len().wrapping_sub(1) as u32;
        let (buckets, mut id_bytes) = (&self.0[..mask as usize + 1], 0);
        for number in first..batch.count {
            let (key, [slot, second]) =
                (&batch.keys[number], &buckets[(batch.hashes[number] & mask) as usize]);
            let mut slot = slot;
            if !holds(slot, key) {
                std::hint::cold_path();
                if !holds(second, key) {
                    return Hits { end: number, id_bytes };
                }
                slot = second;
                *in_second_slots += 1;
            }
            let (low, high) = (slot[2].load(Relaxed), slot[3].load(Relaxed));
            // The remainder changes nothing, but spares a check.
            let room = &mut out[id_bytes % MAX_ID_BYTES..][..BLOCK_BYTES];
            room[..8].copy_from_slice(&low.to_le_bytes());
            room[8..].copy_from_slice(&high.to_le_bytes());
            id_bytes += (high >> 56) as usize;
        }
        Hits { end: batch.count, id_bytes }
    }

    /// False if the bucket is full. The pre-token and its ids must [fit](fits).
    pub fn add(self, key: Key, hash: u32, ids: PaddedIds) -> bool {
        let block = u128::from_le_bytes(*ids.block().expect("ids that fit are padded to a block"));
        let value = block & u128::MAX >> 8 | (ids.id_bytes as u128) << (8 * INLINE_BYTES);
        self.0[self.place(hash)].iter().any(|slot| {
            let is_ours = slot[3].load(Relaxed) == 0
                && slot[3].compare_exchange(0, (value >> 64) as u64, Relaxed, Relaxed).is_ok();
            if is_ours {
                slot[2].store(value as u64, Relaxed);
                slot[1].store(key[1], Relaxed);
                // Whoever sees this word sees the others. It is never zero.
                slot[0].store(key[0], Release);
            }
            is_ours || holds(slot, &key)
        })
    }
}

/// Whether a slot can hold a pre-token of this length, with these ids. The key of a longer one has no
/// zero byte, so it equals none in the table. A slot with no ids would look free.
pub(super) fn fits(pretoken_bytes: usize, id_bytes: usize) -> bool {
    pretoken_bytes <= INLINE_BYTES && (1..=INLINE_BYTES).contains(&id_bytes)
}

#[inline(always)]
fn holds(slot: &Slot, key: &Key) -> bool {
    (slot[0].load(Acquire) ^ key[0]) | (slot[1].load(Relaxed) ^ key[1]) == 0
}
