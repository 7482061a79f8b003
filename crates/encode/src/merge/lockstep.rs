//! Merges many short runs side by side.
//!
//! Each merge needs the ranks that the last one looked up, and those are seldom in the nearest
//! cache. So one run at a time is mostly waiting. Here every run makes one merge in each round, the
//! look-ups of a round are all under way at once, and no branch depends on a single run.

use super::{Merges, NO_MERGE, pairs};
use crate::Width;
use crate::cpu::Search;
use crate::width::low_bytes;

/// A candidate is its rank above its position, so that one vector minimum finds the leftmost best.
const POSITION_BITS: u32 = 8;
const NONE: u32 = NO_MERGE << POSITION_BITS;
/// The id of a symbol that was merged into the one before, and of the edge.
const GONE: u32 = pairs::ID_LIMIT;

/// Fewer than `N` symbols in a ring, which is closed by an edge that merges with nothing. A token
/// stays at the position of its first symbol.
#[repr(C, align(64))]
struct Run<const N: usize> {
    candidates: [u32; N],
    ids: [u32; N],
    previous: [u8; N],
    next: [u8; N],
    len: usize,
}

const fn counting_from<const N: usize>(first: u8) -> [u8; N] {
    let (mut positions, mut at) = ([0; N], 0);
    while at < N {
        positions[at] = first.wrapping_add(at as u8);
        at += 1;
    }
    positions
}

/// A run that is still merging.
#[derive(Clone, Copy, Default)]
struct Step {
    run: u32,
    best: u32,
    /// The merged token with the one before it, and with the one after.
    probes: [pairs::Probe; 2],
    positions: [u8; 2],
}

#[derive(Default)]
pub(super) struct Runs<const N: usize> {
    /// Those past `count` are kept for their memory.
    runs: Vec<Run<N>>,
    count: usize,
    steps: Vec<Step>,
    /// The runs whose first ranks are on their way.
    unranked: Vec<usize>,
}

impl<const N: usize> Runs<N> {
    pub fn clear(&mut self) {
        self.count = 0;
    }

    /// `id_of` gives the id of a symbol, and `rank_of` the rank of two, or `None` if it has only
    /// asked for it. Returns the run's number.
    #[inline(always)]
    pub fn add<T: Copy>(
        &mut self,
        symbols: &[T],
        id_of: impl Fn(T) -> u32,
        rank_of: impl Fn(T, T) -> Option<u32>,
    ) -> usize {
        let len = symbols.len();
        assert!(len < N);
        if self.count == self.runs.len() {
            self.runs.push(Run {
                candidates: [0; N],
                ids: [0; N],
                previous: [0; N],
                next: [0; N],
                len,
            });
        }
        let run = &mut self.runs[self.count];
        (run.candidates, run.ids) = ([NONE; N], [GONE; N]);
        (run.previous, run.next) = const { (counting_from(u8::MAX), counting_from(1)) };
        (run.previous[0], run.len) = (len as u8, len);
        let mut is_ranked = true;
        for at in 1..len {
            run.ids[at] = id_of(symbols[at]);
            match rank_of(symbols[at - 1], symbols[at]) {
                Some(rank) => run.candidates[at - 1] = rank << POSITION_BITS | (at - 1) as u32,
                None => is_ranked = false,
            }
        }
        if !is_ranked {
            self.unranked.push(self.count);
        }
        symbols.first().inspect(|&&first| run.ids[0] = id_of(first));
        self.steps.push(Step { run: self.count as u32, ..Step::default() });
        self.count += 1;
        self.count - 1
    }

    /// Takes in the ranks that [`Self::add`] has asked for.
    #[inline(always)]
    pub fn start(&mut self, merges: &Merges, search: impl Search) {
        let ranks = merges.pairs.view();
        for number in self.unranked.drain(..) {
            let Run { candidates, ids, len, .. } = &mut self.runs[number];
            for (at, (candidate, pair)) in
                candidates.iter_mut().zip(ids[..*len].windows(2)).enumerate()
            {
                *candidate = ranks.answer(search, ranks.locate(pair[0], pair[1])) << POSITION_BITS
                    | at as u32;
            }
        }
    }

    /// Finds each run's best pair, and lets go of those that have none. True if any are left.
    #[inline(always)]
    pub fn choose(&mut self, merges: &Merges, search: impl Search) -> bool {
        let mut live = 0;
        for at in 0..self.steps.len() {
            let run = self.steps[at].run;
            let best = search.min(self.runs[run as usize].candidates.as_chunks().0);
            merges.results.prefetch(best >> POSITION_BITS);
            (self.steps[live].run, self.steps[live].best) = (run, best);
            live += usize::from(best < NONE);
        }
        self.steps.truncate(live);
        live > 0
    }

    /// Merges those pairs, and asks for the ranks of the pairs that this makes.
    #[inline(always)]
    pub fn join(&mut self, merges: &Merges) {
        let ranks = merges.pairs.view();
        for step in &mut self.steps {
            let (run, at) = (&mut self.runs[step.run as usize], step.best as usize % N);
            let (before, absorbed) = (run.previous[at], usize::from(run.next[at]) % N);
            let after = run.next[absorbed];
            let merged = merges
                .results
                .merged(step.best >> POSITION_BITS, || [run.ids[at], run.ids[absorbed]]);
            step.probes = [
                ranks.probe(run.ids[usize::from(before) % N], merged),
                ranks.probe(merged, run.ids[usize::from(after) % N]),
            ];
            step.positions = [before, at as u8];
            (run.ids[at], run.ids[absorbed], run.candidates[absorbed]) = (merged, GONE, NONE);
            (run.next[at], run.previous[usize::from(after) % N]) = (after, at as u8);
        }
    }

    /// Takes in those ranks.
    #[inline(always)]
    pub fn update(&mut self, merges: &Merges, search: impl Search) {
        let ranks = merges.pairs.view();
        for step in &self.steps {
            let candidates = &mut self.runs[step.run as usize].candidates;
            for (probe, at) in step.probes.into_iter().zip(step.positions) {
                candidates[usize::from(at) % N] =
                    ranks.answer(search, probe) << POSITION_BITS | u32::from(at);
            }
        }
    }

    /// Appends the ids of a run that is merged.
    #[inline(always)]
    pub fn append(&self, number: usize, width: Width, out: &mut Vec<u8>) {
        match width {
            Width::Two => self.append_as::<2>(number, out),
            Width::Three => self.append_as::<3>(number, out),
            Width::Four => self.append_as::<4>(number, out),
        }
    }

    #[inline(always)]
    fn append_as<const BYTES: usize>(&self, number: usize, out: &mut Vec<u8>) {
        let (run, start) = (&self.runs[number], out.len());
        // Whole blocks, since a loop or copy of the exact length mispredicts.
        let mut kept = [[0; BYTES]; N];
        let mut count = 0;
        for &id in &run.ids[..if N <= 16 { N } else { run.len }] {
            kept[count % N] = low_bytes(id);
            count += usize::from(id != GONE);
        }
        out.extend_from_slice(kept[..if N <= 64 { N } else { count }].as_flattened());
        out.truncate(start + count * BYTES);
    }
}
