//! The memory of the pre-tokens that have been encoded. Its size is fixed, and it never gives a
//! wrong answer: keys are compared in full.
//!
//! All threads share a `short` table. Each has a `wide` one of its own for what does not fit there.

mod batch;
mod gaps;
mod padded;
mod shared;
mod short;
mod wide;

use std::sync::Arc;

use crate::cpu::Cpu;
use crate::split::Split;
pub(crate) use batch::{Batch, each_batch};
use gaps::{Encode, Gaps, Output};
use shared::SECOND_SLOT_WEAR;
pub(crate) use shared::SharedCache;
use short::Hits;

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
        let buckets = generation.table.buckets();
        let output = &mut Output { text, buckets, out, encode };
        let prefetch = move |hash| buckets.prefetch(hash);
        each_batch(cpu, split, text, batches, prefetch, |batch| {
            look_up(batch, gaps, output);
            true
        });
        gaps.fill(output);
        generation.take_wear(&mut gaps.wear);
    }
}

fn look_up(batch: &Batch, gaps: &mut Gaps, output: &mut Output) {
    let (buckets, mut number, mut in_second_slots) = (output.buckets, 0, 0);
    while number < batch.count {
        let Hits { end, id_bytes } =
            buckets.copy_hits(batch, number, gaps.room(output), &mut in_second_slots);
        gaps.stage(id_bytes);
        if end < batch.count {
            gaps.leave(batch.pretoken(end), batch.keys[end], batch.hashes[end], output);
        }
        number = end + 1;
    }
    gaps.wear += in_second_slots * SECOND_SLOT_WEAR;
}
