//! The next pre-tokens of a text, with their keys.

use std::ops::Range;

use crate::cpu::{Cpu, Job, Key, Keys, Plain, Simd};
use crate::split::{self, Sink, Split};

/// A batch ends once it has this many pre-tokens: enough for prefetches to land before their use,
/// and few enough for the batch to stay in the first-level cache.
const TARGET: usize = 128;
/// The last window of a batch can add 63 pre-tokens.
pub(super) const CAPACITY: usize = TARGET + 64;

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
        number.checked_sub(1).map_or(self.bytes.start, |last| self.ends[last])..self.ends[number]
    }
}

/// Splits `text`, and calls `visit` with each batch and the one after it, so that it can prefetch for
/// that one. The first batch is empty. It stops early if `visit` returns false.
pub(crate) fn each_batch(
    cpu: Cpu,
    split: impl Split,
    text: &[u8],
    batches: &mut [Batch; 2],
    visit: impl FnMut(&Batch, &Batch) -> bool,
) {
    cpu.run(Batching { split, text, batches, visit });
}

struct Batching<'a, S, V> {
    split: S,
    text: &'a [u8],
    batches: &'a mut [Batch; 2],
    visit: V,
}

impl<S: Split, V: FnMut(&Batch, &Batch) -> bool> Batching<'_, S, V> {
    /// `fill` splits from an offset on until the batch is full, and returns where that is.
    #[inline(always)]
    fn run<K: Keys>(self, instructions: K, fill: impl Fn(usize, &mut Filling<K>) -> usize) {
        let Self { text, batches: [batch, next], mut visit, .. } = self;
        let (mut batch, mut next) = (batch, next);
        (batch.bytes, batch.count) = (0..0, 0);
        loop {
            let start = batch.bytes.end;
            let mut filling = Filling { instructions, text, batch: next, count: 0 };
            let end = fill(start, &mut filling);
            (next.count, next.bytes) = (filling.finish(start), start..end);
            if !visit(batch, next) || next.count == 0 {
                return;
            }
            (batch, next) = (next, batch);
        }
    }
}

impl<S: Split, V: FnMut(&Batch, &Batch) -> bool> Job for Batching<'_, S, V> {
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
struct Filling<'a, K> {
    instructions: K,
    text: &'a [u8],
    batch: &'a mut Batch,
    count: usize,
}

impl<K: Keys> Filling<'_, K> {
    /// Makes any keys that are still lacking, for a batch that begins at `start`.
    #[inline(always)]
    fn finish(mut self, mut start: usize) -> usize {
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
