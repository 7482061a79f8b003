//! The memory of the pre-tokens that have been encoded. Its size is fixed, and it never gives a
//! wrong answer: keys are compared in full.
//!
//! All threads share a `short` table. Each has a `wide` one of its own for what does not fit there.

mod batch;
mod gaps;
mod shared;
mod short;
mod wide;

use std::sync::Arc;

use crate::cpu::{Cpu, Job, Keys, Plain, Simd};
use crate::split::{self, Split};
use batch::{Batch, Filling};
use gaps::{Encode, Gaps, Output};
use shared::SECOND_SLOT_WEAR;
pub(crate) use shared::SharedCache;

/// One thread's part of the cache.
pub(crate) struct Cache {
    shared: Arc<SharedCache>,
    batches: [Batch; 2],
    gaps: Gaps,
}

impl Cache {
    pub fn new(shared: Arc<SharedCache>, wide_bytes: usize) -> Box<Self> {
        Box::new(Self {
            shared,
            batches: [Batch::new(), Batch::new()],
            gaps: Gaps::new(wide_bytes),
        })
    }

    /// Appends the ids of `text`. `encode` gets the pre-tokens that the cache lacks.
    pub fn encode(
        &mut self,
        cpu: Cpu,
        split: impl Split,
        text: &[u8],
        out: &mut Vec<u8>,
        encode: Encode,
    ) {
        let Self { shared, batches, gaps } = self;
        let generation = shared.table();
        let output = &mut Output { text, buckets: generation.table.buckets(), out, encode };
        cpu.run(Lookup { split, batches, gaps, output });
        gaps.fill(output);
        generation.take_wear(&mut gaps.wear);
    }
}

/// Splits one text, and looks up its pre-tokens a batch at a time.
struct Lookup<'a, 'o, S> {
    split: S,
    batches: &'a mut [Batch; 2],
    gaps: &'a mut Gaps,
    output: &'a mut Output<'o>,
}

impl<S: Split> Lookup<'_, '_, S> {
    /// `fill` splits from an offset on until the batch is full, and returns where that is.
    #[inline(always)]
    fn run<K: Keys>(self, instructions: K, fill: impl Fn(usize, &mut Filling<K>) -> usize) {
        let Self { batches: [batch, next], gaps, output, .. } = self;
        let (mut batch, mut next, text) = (batch, next, output.text);
        (batch.bytes, batch.count) = (0..0, 0);
        // One batch is looked up while the buckets of the next are on their way.
        loop {
            let start = batch.bytes.end;
            let mut filling = Filling { instructions, text, batch: next, count: 0 };
            let end = fill(start, &mut filling);
            (next.count, next.bytes) = (filling.finish(start), start..end);
            look_up(batch, next, gaps, output);
            if next.count == 0 {
                return;
            }
            (batch, next) = (next, batch);
        }
    }
}

/// Looks up all of `batch`, and prefetches all buckets of `next`.
fn look_up(batch: &Batch, next: &Batch, gaps: &mut Gaps, output: &mut Output) {
    let (buckets, mut number) = (output.buckets, 0);
    while number < batch.count {
        let hits = buckets.copy_hits(batch, number..batch.count, next, gaps.room(output));
        gaps.stage(hits.id_bytes);
        gaps.wear += hits.in_second_slots * SECOND_SLOT_WEAR;
        if hits.end < batch.count {
            gaps.leave(
                batch.pretoken(hits.end),
                batch.keys[hits.end],
                batch.hashes[hits.end],
                output,
            );
        }
        number = hits.end + 1;
    }
    for &hash in next.hashes.get(batch.count..next.count).unwrap_or_default() {
        buckets.prefetch(hash);
    }
}

impl<S: Split> Job for Lookup<'_, '_, S> {
    type Output = ();

    #[inline(always)]
    fn with_simd(self, simd: impl Simd) {
        let (split, text) = (self.split, self.output.text);
        self.run(
            simd,
            #[inline(always)]
            |start, filling| split::by_windows(simd, split, text, start, filling),
        );
    }

    #[inline(always)]
    fn plain(self) {
        let (split, text) = (self.split, self.output.text);
        self.run(Plain, |start, filling| split::plainly(split, text, start..usize::MAX, filling));
    }
}
