//! The table of short pre-tokens, which answers nearly all look-ups on English.
//!
//! ```text
//! bucket, one cache line:  | slot of the latest hit | slot before that |
//! slot, 32 bytes:          | pre-token: 15 | length: 1 | ids: 15 | their bytes: 1 |
//! ```
//!
//! A hit in the first slot is one comparison and one 16-byte copy. All buckets of a batch are
//! prefetched before the first is read, so their trips to memory overlap.

use bytemuck::{Pod, Zeroable};

use crate::cpu::prefetch;
use crate::split::BATCH_CAPACITY;
use crate::table::Table;

const INLINE_BYTES: usize = 15;
/// What a hit writes, of which only the ids count.
pub(super) const COPIED_BYTES: usize = 16;

/// For each length, the mask that keeps so many bytes and the tag that records it. Pre-tokens that
/// are too long share the last entry, whose key is never stored.
static KEY_PARTS: [[u128; 2]; INLINE_BYTES + 2] = {
    let mut parts = [[0, 0xff << 120]; INLINE_BYTES + 2];
    let mut length = 0;
    while length <= INLINE_BYTES {
        parts[length] = [(1 << (8 * length)) - 1, (length as u128) << 120];
        length += 1;
    }
    parts
};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slot {
    key: u128,
    value: [u8; COPIED_BYTES],
}

type Bucket = [Slot; 2];

pub(super) struct ShortTable {
    buckets: Table<Bucket>,
    /// Of each pre-token of the batch.
    keys: [u128; BATCH_CAPACITY],
    places: [u32; BATCH_CAPACITY],
}

impl ShortTable {
    pub fn new(bytes: usize) -> Self {
        let buckets = Table::new(bytes / size_of::<Bucket>());
        Self { buckets, keys: [0; BATCH_CAPACITY], places: [0; BATCH_CAPACITY] }
    }

    /// Works out the key and bucket of each pre-token of a batch, and starts fetching the bucket.
    #[inline(never)]
    pub fn prepare(&mut self, text: &[u8], mut start: usize, ends: &[usize]) {
        let buckets = &*self.buckets;
        assert!(!buckets.is_empty());
        for ((&end, key), place) in ends.iter().zip(&mut self.keys).zip(&mut self.places) {
            *key = key_of(text, start, end);
            let at = place_of(*key, buckets);
            prefetch(&buckets[at]);
            *place = at as u32;
            start = end;
        }
    }

    /// Copies ids to `out` for these pre-tokens of the batch, each over the unused end of the last,
    /// up to the first that is not known. Returns its number, and the bytes of ids.
    #[inline(never)]
    pub fn copy_hits(
        &mut self,
        first: usize,
        count: usize,
        out: &mut [u8; BATCH_CAPACITY * COPIED_BYTES],
    ) -> (usize, usize) {
        let (buckets, mut bytes) = (&mut *self.buckets, 0);
        for number in first..count.min(BATCH_CAPACITY) {
            let (key, bucket) = (self.keys[number], &mut buckets[self.places[number] as usize]);
            if bucket[0].key != key {
                std::hint::cold_path();
                if bucket[1].key != key {
                    return (number, bytes);
                }
                bucket.swap(0, 1);
            }
            let value = &bucket[0].value;
            out[bytes..bytes + COPIED_BYTES].copy_from_slice(value);
            bytes += usize::from(value[INLINE_BYTES]);
        }
        (count, bytes)
    }

    /// False if they do not fit in a slot.
    pub fn add(&mut self, text: &[u8], start: usize, end: usize, ids: &[u8]) -> bool {
        if end - start > INLINE_BYTES || ids.len() > INLINE_BYTES {
            return false;
        }
        let (key, mut value) = (key_of(text, start, end), [ids.len() as u8; COPIED_BYTES]);
        value[..ids.len()].copy_from_slice(ids);
        let place = place_of(key, &self.buckets);
        let bucket = &mut self.buckets[place];
        // A newcomer takes the second slot, so that words seen once never push out a common one.
        bucket[usize::from(bucket[0].key != 0)] = Slot { key, value };
        true
    }
}

#[inline(always)]
fn key_of(text: &[u8], start: usize, end: usize) -> u128 {
    let bytes = match text.get(start..start + 16) {
        Some(bytes) => u128::from_le_bytes(bytes.try_into().expect("16 bytes")),
        None => padded(&text[start..]),
    };
    let [mask, tag] = KEY_PARTS[(end - start).min(INLINE_BYTES + 1)];
    bytes & mask | tag
}

#[cold]
fn padded(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |key, &byte| key << 8 | u128::from(byte))
}

#[inline(always)]
fn place_of(key: u128, buckets: &[Bucket]) -> usize {
    let low = key as u64 ^ 0x243f_6a88_85a3_08d3;
    let high = (key >> 64) as u64 ^ 0x9e37_79b9_7f4a_7c15;
    let product = u128::from(low) * u128::from(high);
    (product as u64 ^ (product >> 64) as u64) as usize & (buckets.len() - 1)
}
