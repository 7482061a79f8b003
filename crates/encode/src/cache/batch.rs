//! The next pre-tokens of a text, with their keys.

use std::ops::Range;

use crate::cpu::{Key, Keys, Simd};
use crate::split::Sink;

/// A batch ends once it has this many pre-tokens: enough for prefetches to land before their use,
/// and few enough for the batch to stay in the first-level cache.
const TARGET: usize = 128;
/// The last window of a batch can add 63 pre-tokens.
pub(super) const CAPACITY: usize = TARGET + 64;

#[repr(C, align(64))]
pub(super) struct Batch {
    pub keys: [Key; CAPACITY],
    pub hashes: [u32; CAPACITY],
    ends: [usize; CAPACITY],
    pub count: usize,
    /// Where all of them are in the text.
    pub bytes: Range<usize>,
}

impl Batch {
    pub fn new() -> Self {
        Self { keys: [Key::default(); _], hashes: [0; _], ends: [0; _], count: 0, bytes: 0..0 }
    }

    pub fn pretoken(&self, number: usize) -> Range<usize> {
        number.checked_sub(1).map_or(self.bytes.start, |last| self.ends[last])..self.ends[number]
    }
}

/// Fills a batch, with the keys that `K` makes.
pub(super) struct Filling<'a, K> {
    pub instructions: K,
    pub text: &'a [u8],
    pub batch: &'a mut Batch,
    pub count: usize,
}

impl<K: Keys> Filling<'_, K> {
    /// Makes any keys that are still lacking, for a batch that begins at `start`.
    #[inline(always)]
    pub fn finish(mut self, mut start: usize) -> usize {
        if !K::HAS_WINDOW_KEYS {
            for number in 0..self.count.min(CAPACITY) {
                let end = self.batch.ends[number];
                self.write_key(number, start..end);
                start = end;
            }
        }
        self.count
    }

    #[inline(always)]
    fn write_key(&mut self, number: usize, pretoken: Range<usize>) {
        let padded;
        let bytes = match self.text.get(pretoken.start..pretoken.start + 16) {
            Some(bytes) => bytes.try_into().expect("16 bytes"),
            None => {
                padded = pad(&self.text[pretoken.start..]);
                &padded
            }
        };
        let length = pretoken.end - pretoken.start;
        let hash = self.instructions.write_key(bytes, length, &mut self.batch.keys[number]);
        self.batch.hashes[number] = hash;
    }
}

#[cold]
fn pad(bytes: &[u8]) -> [u8; 16] {
    let mut padded = [0; 16];
    padded[..bytes.len()].copy_from_slice(bytes);
    padded
}

impl<K: Keys> Sink for Filling<'_, K> {
    #[inline(always)]
    fn is_full(&self) -> bool {
        self.count >= TARGET
    }

    #[inline(always)]
    fn add(&mut self, pretoken: Range<usize>) {
        self.batch.ends[self.count] = pretoken.end;
        if K::HAS_WINDOW_KEYS {
            self.write_key(self.count, pretoken);
        }
        self.count += 1;
    }

    #[inline(always)]
    fn add_window(&mut self, simd: impl Simd, block: &[u8; 64], start: usize, ends: u64) {
        let (first, count) = (self.count, ends.count_ones() as usize);
        let Batch { keys, hashes, ends: all_ends, .. } = self.batch;
        simd.write_positions(ends, start, window_of(all_ends, first));
        if K::HAS_WINDOW_KEYS {
            let (keys, hashes) = (window_of(keys, first), window_of(hashes, first));
            let groups = keys.as_chunks_mut().0.iter_mut().zip(hashes.as_chunks_mut().0);
            // Whole groups are made, used or not: a loop of the exact length mispredicts its exit.
            for (group, (keys, hashes)) in groups.enumerate() {
                self.instructions.write_window_keys(block, ends, group, keys, hashes);
                if count <= 16 * (group + 1) {
                    break;
                }
            }
        }
        self.count += count;
    }
}

#[inline(always)]
fn window_of<T>(all: &mut [T; CAPACITY], first: usize) -> &mut [T; 64] {
    all[first..].first_chunk_mut().expect("a batch has room for a window")
}
