//! One thread's memory of the pre-tokens that it has encoded. Its size is fixed, and it never gives
//! a wrong answer: keys are compared in full.
//!
//! ```text
//! bucket, one cache line:  | slot of the latest hit | slot before that |
//! slot, 32 bytes:          | pre-token: 15 | length: 1 | ids: 15 | their bytes: 1 |
//! spilled slot:            | hash: 8 | length: 7 | SPILLED | position in the log: 8 | id bytes: 8 |
//! ```
//!
//! A hit in the first slot is one comparison and one 16-byte copy. A pre-token or ids too long for a
//! slot go into a log, which is emptied when it is full. All buckets of a batch are prefetched
//! before the first is read, so their trips to memory overlap.

use std::hash::BuildHasher;

use bytemuck::{Pod, Zeroable};
use foldhash::fast::FixedState;
use memmap2::MmapMut;

use crate::cpu::prefetch;
use crate::split::BATCH_CAPACITY;

const INLINE_BYTES: usize = 15;
/// Longer pre-tokens hardly ever come again.
const MAX_SPILLED_BYTES: usize = 64;
const SPILLED: u128 = 0xfe << 120;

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
    value: [u8; 16],
}

type Bucket = [Slot; 2];

pub(crate) struct Cache {
    table: MmapMut,
    log: Log,
    keys: [u128; BATCH_CAPACITY],
    places: [u32; BATCH_CAPACITY],
    /// Hits are copied here 16 bytes at a time, each over the unused end of the last.
    staged: [u8; BATCH_CAPACITY * 16],
}

impl Cache {
    /// Takes about `bytes` for the table and a quarter as much for the log.
    pub fn new(bytes: usize) -> std::io::Result<Box<Self>> {
        let bytes = bytes.max(size_of::<Bucket>()).next_power_of_two();
        let table = MmapMut::map_anon(bytes)?;
        // Only a hint: with small pages, most look-ups also miss the TLB.
        #[cfg(target_os = "linux")]
        let _ = table.advise(memmap2::Advice::HugePage);
        Ok(Box::new(Self {
            table,
            log: Log { bytes: Vec::with_capacity(bytes / 4), discarded: 0 },
            keys: [0; BATCH_CAPACITY],
            places: [0; BATCH_CAPACITY],
            staged: [0; BATCH_CAPACITY * 16],
        }))
    }

    /// Appends the ids of the pre-tokens that run from `start` to each of `ends` in turn. `encode`
    /// appends the ids of one that is not known.
    pub fn encode_batch(
        &mut self,
        text: &[u8],
        start: usize,
        ends: &[usize],
        out: &mut Vec<u8>,
        mut encode: impl FnMut(&[u8], &mut Vec<u8>),
    ) {
        let buckets: &mut [Bucket] = bytemuck::cast_slice_mut(&mut self.table);
        let (keys, places) = (&mut self.keys[..ends.len()], &mut self.places[..ends.len()]);
        prepare(buckets, text, start, ends, keys, places);

        let mut next = 0;
        loop {
            let (hits, bytes) =
                copy_hits(buckets, &keys[next..], &places[next..], &mut self.staged);
            out.extend_from_slice(&self.staged[..bytes]);
            next += hits;
            let Some(&end) = ends.get(next) else {
                return;
            };
            let pretoken = &text[next.checked_sub(1).map_or(start, |last| ends[last])..end];
            let mut lookup = SlowLookup { buckets, log: &mut self.log, pretoken };
            lookup.append_ids(keys[next], places[next] as usize, out, &mut encode);
            next += 1;
        }
    }
}

#[inline(always)]
fn place_of(key: u128, buckets: &[Bucket]) -> usize {
    let low = key as u64 ^ 0x243f_6a88_85a3_08d3;
    let high = (key >> 64) as u64 ^ 0x9e37_79b9_7f4a_7c15;
    let product = u128::from(low) * u128::from(high);
    (product as u64 ^ (product >> 64) as u64) as usize & (buckets.len() - 1)
}

/// Works out each pre-token's key and bucket, and starts fetching the bucket.
#[inline(never)]
fn prepare(
    buckets: &[Bucket],
    text: &[u8],
    mut start: usize,
    ends: &[usize],
    keys: &mut [u128],
    places: &mut [u32],
) {
    assert!(!buckets.is_empty());
    for ((&end, key), place) in ends.iter().zip(keys).zip(places) {
        let bytes = match text.get(start..start + 16) {
            Some(bytes) => u128::from_le_bytes(bytes.try_into().expect("16 bytes")),
            None => padded(&text[start..]),
        };
        let [mask, tag] = KEY_PARTS[(end - start).min(INLINE_BYTES + 1)];
        *key = bytes & mask | tag;
        let at = place_of(*key, buckets);
        prefetch(&buckets[at]);
        *place = at as u32;
        start = end;
    }
}

#[cold]
fn padded(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |key, &byte| key << 8 | u128::from(byte))
}

/// Copies ids while keys are in their bucket's first slot. Returns how many were, and the bytes.
#[inline(never)]
fn copy_hits(
    buckets: &[Bucket],
    keys: &[u128],
    places: &[u32],
    staged: &mut [u8; BATCH_CAPACITY * 16],
) -> (usize, usize) {
    let mut bytes = 0;
    for (hits, (&key, &place)) in keys.iter().zip(places).enumerate() {
        let slot = &buckets[place as usize][0];
        if slot.key != key {
            return (hits, bytes);
        }
        staged[bytes..bytes + 16].copy_from_slice(&slot.value);
        bytes += usize::from(slot.value[INLINE_BYTES]);
    }
    (keys.len(), bytes)
}

/// Everything but a hit in the first slot.
struct SlowLookup<'a> {
    buckets: &'a mut [Bucket],
    log: &'a mut Log,
    pretoken: &'a [u8],
}

impl SlowLookup<'_> {
    fn append_ids(
        &mut self,
        key: u128,
        place: usize,
        out: &mut Vec<u8>,
        encode: &mut impl FnMut(&[u8], &mut Vec<u8>),
    ) {
        let length = self.pretoken.len();
        if length > MAX_SPILLED_BYTES {
            return encode(self.pretoken, out);
        }
        let hash = FixedState::default().hash_one(self.pretoken);
        let spilled_key = SPILLED | (length as u128) << 64 | u128::from(hash);
        let is_short = length <= INLINE_BYTES;
        let place = if is_short { place } else { place_of(spilled_key, self.buckets) };
        let bucket = &mut self.buckets[place];

        if bucket[1].key == key || bucket[1].key == spilled_key {
            bucket.swap(0, 1);
        }
        let Slot { key: found, value } = bucket[0];
        if found == key {
            return out.extend_from_slice(&value[..usize::from(value[INLINE_BYTES])]);
        }
        if found == spilled_key
            && let Some(ids) = self.log.ids(value, self.pretoken)
        {
            return out.extend_from_slice(ids);
        }

        let first_id = out.len();
        encode(self.pretoken, out);
        let ids = &out[first_id..];
        let slot = if is_short && ids.len() <= INLINE_BYTES {
            let mut value = [ids.len() as u8; 16];
            value[..ids.len()].copy_from_slice(ids);
            Slot { key, value }
        } else {
            Slot { key: spilled_key, value: self.log.add(self.pretoken, ids) }
        };
        // A newcomer takes the second slot, so that words seen once never push out a common one.
        bucket[usize::from(found != 0 && found != spilled_key)] = slot;
    }
}

/// Spilled pre-tokens, each followed by its ids.
struct Log {
    bytes: Vec<u8>,
    /// How much was emptied out so far. Positions count from the very first entry, so old ones show.
    discarded: u64,
}

impl Log {
    fn add(&mut self, pretoken: &[u8], ids: &[u8]) -> [u8; 16] {
        if self.bytes.len() + pretoken.len() + ids.len() > self.bytes.capacity() {
            self.discarded += self.bytes.len() as u64;
            self.bytes.clear();
        }
        let position = self.discarded + self.bytes.len() as u64;
        self.bytes.extend_from_slice(pretoken);
        self.bytes.extend_from_slice(ids);
        bytemuck::cast([position, ids.len() as u64])
    }

    fn ids(&self, value: [u8; 16], pretoken: &[u8]) -> Option<&[u8]> {
        let [position, id_bytes]: [u64; 2] = bytemuck::cast(value);
        let entry = &self.bytes[position.checked_sub(self.discarded)? as usize..];
        Some(&entry.strip_prefix(pretoken)?[..id_bytes as usize])
    }
}
