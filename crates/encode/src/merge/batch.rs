//! Sorts pre-tokens by their length for merging, and puts their ids back in order.

use super::lockstep::Runs;
use super::{Merges, long};
use crate::Width;
use crate::cpu::{Cpu, Job, Plain, Search, Simd};
use crate::model::Encoded;

impl Merges {
    /// Appends the ids of each pre-token that `fill` adds.
    pub fn merge(
        &self,
        cpu: Cpu,
        queue: &mut Queue,
        width: Width,
        out: &mut Encoded,
        fill: impl FnOnce(&mut Batch),
    ) {
        let mut batch = Batch { merges: self, cpu, queue, width, out };
        fill(&mut batch);
        cpu.run(&mut batch);
    }
}

/// The runs that wait to be merged, in three sizes.
#[derive(Default)]
pub(crate) struct Queue {
    small: Runs<16>,
    medium: Runs<64>,
    large: Runs<256>,
    order: Vec<Queued>,
}

#[derive(Clone, Copy)]
enum Queued {
    Small(usize),
    Medium(usize),
    Large(usize),
    PretokenEnd,
}

pub(crate) struct Batch<'a> {
    merges: &'a Merges,
    cpu: Cpu,
    queue: &'a mut Queue,
    width: Width,
    out: &'a mut Encoded,
}

impl Batch<'_> {
    /// Beyond so many, the runs no longer fit in the nearest caches.
    const MAX_QUEUED: usize = 256;
    pub const MAX_SYMBOLS: usize = 255;

    #[inline(always)]
    pub fn add_bytes(&mut self, mut bytes: &[u8], byte_ids: &[u32; 256]) {
        let merges = self.merges;
        while !bytes.is_empty() {
            // Two bytes that stand side by side in no token are never joined.
            let is_cut =
                |&at: &usize| at == bytes.len() || !merges.may_join(bytes[at - 1], bytes[at]);
            let early = (1..=bytes.len().min(Self::MAX_SYMBOLS)).rev();
            let run;
            (run, bytes) =
                bytes.split_at(early.chain(Self::MAX_SYMBOLS + 1..).find(is_cut).expect("it ends"));
            self.add(
                run,
                |byte| byte_ids[usize::from(byte)],
                |left, right| Some(merges.byte_pair(left, right)),
            );
        }
    }

    #[inline(always)]
    pub fn add_ids(&mut self, ids: &[u32]) {
        let ranks = self.merges.pairs.view();
        self.add(
            ids,
            |id| id,
            |left, right| {
                ranks.probe(left, right);
                None
            },
        );
    }

    #[inline(always)]
    pub fn end_pretoken(&mut self) {
        self.queue.order.push(Queued::PretokenEnd);
    }

    #[inline(always)]
    fn add<T: Copy>(
        &mut self,
        symbols: &[T],
        id_of: impl Fn(T) -> u32,
        rank_of: impl Fn(T, T) -> Option<u32>,
    ) {
        if self.queue.order.len() >= Self::MAX_QUEUED || symbols.len() > Self::MAX_SYMBOLS {
            self.cpu.run(&mut *self);
        }
        let Queue { small, medium, large, order } = &mut *self.queue;
        order.push(match symbols.len() {
            ..16 => Queued::Small(small.add(symbols, id_of, rank_of)),
            16..64 => Queued::Medium(medium.add(symbols, id_of, rank_of)),
            64..=Self::MAX_SYMBOLS => Queued::Large(large.add(symbols, id_of, rank_of)),
            _ => return long::merge(self.merges, symbols, id_of, self.width, &mut self.out.bytes),
        });
    }

    #[inline(always)]
    fn flush(&mut self, search: impl Search) {
        let Queue { small, medium, large, order } = &mut *self.queue;
        small.start(self.merges, search);
        medium.start(self.merges, search);
        large.start(self.merges, search);
        while small.choose(self.merges, search)
            | medium.choose(self.merges, search)
            | large.choose(self.merges, search)
        {
            small.join(self.merges);
            medium.join(self.merges);
            large.join(self.merges);
            small.update(self.merges, search);
            medium.update(self.merges, search);
            large.update(self.merges, search);
        }
        for queued in order.drain(..) {
            match queued {
                Queued::Small(run) => small.append(run, self.width, &mut self.out.bytes),
                Queued::Medium(run) => medium.append(run, self.width, &mut self.out.bytes),
                Queued::Large(run) => large.append(run, self.width, &mut self.out.bytes),
                Queued::PretokenEnd => self.out.end_pretoken(),
            }
        }
        small.clear();
        medium.clear();
        large.clear();
    }
}

impl Job for &mut Batch<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd(self, simd: impl Simd) {
        self.flush(simd);
    }

    #[inline(always)]
    fn plain(self) {
        self.flush(Plain);
    }
}
