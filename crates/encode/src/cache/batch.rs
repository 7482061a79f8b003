//! The next pre-tokens of a text, with their keys.

use std::ops::Range;

use crate::cpu::{Cpu, Job, Key, Keys, Plain, Simd};
use crate::split::{self, Sink, Split};

/// A batch ends once it has this many pre-tokens: enough for prefetches to land before their use,
/// and few enough for the batch to stay in the first-level cache.
const TARGET: usize = 128;
/// The last window of a batch can add 63 pre-tokens.
pub(super) const CAPACITY: usize = TARGET + 64;
/// A window of English has about 12 pre-tokens. A loop of the exact length would mispredict its exit.
const WINDOW_PREFETCHES: usize = 10;

#[repr(C, align(64))]
pub(crate) struct Batch {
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
        self.start_of(number)..self.ends[number]
    }

    #[inline(always)]
    fn start_of(&self, number: usize) -> usize {
        number.checked_sub(1).map_or(self.bytes.start, |last| self.ends[last])
    }
}

/// Splits `text`, and calls `visit` with each batch until it returns false. The first is empty.
/// `prefetch` gets each hash a batch ahead, so the trips to memory run while the text is being split.
pub(crate) fn each_batch(
    cpu: Cpu,
    split: impl Split,
    text: &[u8],
    batches: &mut [Batch; 2],
    prefetch: impl Fn(u32) + Copy,
    visit: impl FnMut(&Batch) -> bool,
) {
    cpu.run(Batching { split, text, batches, prefetch, visit });
}

struct Batching<'a, S, P, V> {
    split: S,
    text: &'a [u8],
    batches: &'a mut [Batch; 2],
    prefetch: P,
    visit: V,
}

impl<S: Split, P: Fn(u32) + Copy, V: FnMut(&Batch) -> bool> Batching<'_, S, P, V> {
    /// `fill` splits from an offset on until the batch is full, and returns where that is.
    #[inline(always)]
    fn run<K: Keys>(self, instructions: K, fill: impl Fn(usize, &mut Filling<K, P>) -> usize) {
        let Self { text, batches: [batch, next], prefetch, mut visit, .. } = self;
        let (mut batch, mut next) = (batch, next);
        (batch.bytes, batch.count) = (0..0, 0);
        loop {
            let start = batch.bytes.end;
            let mut filling =
                Filling { instructions, prefetch, text, batch: next, count: 0, prefetched: 0 };
            filling.batch.bytes.start = start;
            let end = fill(start, &mut filling);
            filling.prefetch_up_to(filling.count);
            (next.count, next.bytes.end) = (filling.count, end);
            if !visit(batch) || next.count == 0 {
                return;
            }
            (batch, next) = (next, batch);
        }
    }
}

impl<S: Split, P: Fn(u32) + Copy, V: FnMut(&Batch) -> bool> Job for Batching<'_, S, P, V> {
    type Output = ();

    #[inline(always)]
    fn with_simd(self, simd: impl Simd) {
        let (split, text) = (self.split, self.text);
        self.run(
            simd,
            #[inline(always)]
            |start, filling| split::by_windows(simd, split, text, start, filling),
        );
    }

    #[inline(always)]
    fn plain(self) {
        let (split, text) = (self.split, self.text);
        self.run(Plain, |start, filling| split::plainly(split, text, start..usize::MAX, filling));
    }
}

/// Fills a batch, with the keys that `K` makes.
struct Filling<'a, K, P> {
    instructions: K,
    prefetch: P,
    text: &'a [u8],
    batch: &'a mut Batch,
    count: usize,
    /// So many of the first hashes have been given to `prefetch`.
    prefetched: usize,
}

impl<K: Keys, P: Fn(u32)> Filling<'_, K, P> {
    /// Prefetches for the pre-tokens before this number. It makes their keys too, unless `add_window` has.
    #[inline(always)]
    fn prefetch_up_to(&mut self, count: usize) {
        let mut start = self.batch.start_of(self.prefetched);
        for number in self.prefetched..count.min(CAPACITY) {
            if !K::HAS_WINDOW_KEYS {
                let end = self.batch.ends[number];
                self.write_key(number, start..end);
                start = end;
            }
            (self.prefetch)(self.batch.hashes[number]);
        }
        self.prefetched = count;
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

impl<K: Keys, P: Fn(u32)> Sink for Filling<'_, K, P> {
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
        // The hashes of this window take long to come, so the prefetches are for earlier ones.
        if first >= self.prefetched + WINDOW_PREFETCHES {
            self.prefetch_up_to(self.prefetched + WINDOW_PREFETCHES);
        }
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
