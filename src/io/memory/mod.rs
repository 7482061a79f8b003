//! Divides `--memory` among all that a run holds.
//!
//! ```text
//! | program, tokenizer, list of inputs | each thread's buffers | caches | reading ahead | pool | slack |
//! ```
//!
//! The pool holds encoded documents for as long as they fit, and whatever an input [claims](Claim)
//! beyond a thread's own buffers. Once all is encoded, the rest of it and the two shares before
//! it are free for sorting and writing.
//!
//! A run that trains a tokenizer first sets a third aside for the counts of its pre-tokens.

mod allocator;
mod claim;
mod slab;
mod system;

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::sync::Arc;

pub(crate) use claim::{Claim, Claiming, Evict};
pub(crate) use slab::Slab;
pub(crate) use system::{Process, open_files_limit};

use crate::base::failpoint::or_tiny;
use crate::base::words::{counted, sized};
use crate::{Error, Result};

const MIB: u64 = 1 << 20;
/// Code that is yet to be loaded, and the network's buffers.
const PROGRAM_BYTES: u64 = 20 * MIB;
/// Read buffers, the segment that is being made, and claims too small to count.
const THREAD_BYTES: u64 = 10 * MIB;
/// The cache that all threads share takes an eighth of the cap, within these bounds. The largest has
/// four million pre-tokens.
const SHARED_CACHE_BYTES: RangeInclusive<u64> = 16 * MIB..=128 * MIB;
/// The cache that each thread has for itself.
const MAX_OWN_CACHE_BYTES: u64 = 4 * MIB;
/// With less for the caches, one more thread gains too little.
const MIN_THREAD_BYTES: u64 = THREAD_BYTES + 5 * MIB / 2;
/// A twelfth of the cap beyond this is for decompressing ahead, up to so much for each thread.
const READ_AHEAD_FROM_BYTES: u64 = 256 * MIB;
const MAX_READ_AHEAD_BYTES: u64 = 256 * MIB;
const MIN_POOL_BYTES: u64 = 16 * MIB;
/// Once the pool has this much, further memory goes to threads and caches until those have theirs.
const AMPLE_POOL_BYTES: u64 = 768 * MIB;

pub(crate) struct Budget {
    plan: Plan,
    claims: claim::Claims,
}

#[derive(Clone, Copy)]
struct Plan {
    cap: u64,
    /// What was taken before any work.
    fixed_bytes: u64,
    asked_threads: usize,
    counts_words: bool,
    words_bytes: u64,
    threads: usize,
    caches_bytes: u64,
    read_ahead_bytes: u64,
    pool_bytes: u64,
}

impl Plan {
    fn new(cap: u64, fixed_bytes: u64, asked_threads: usize) -> Self {
        Self::with_words(cap, fixed_bytes, asked_threads, false)
    }

    fn with_words(cap: u64, fixed_bytes: u64, asked_threads: usize, counts_words: bool) -> Self {
        let words_bytes = if counts_words { cap / 3 } else { 0 };
        // The allocator keeps some of what is freed.
        let free = (cap - cap / 16 - words_bytes).saturating_sub(fixed_bytes + PROGRAM_BYTES);
        let read_ahead_bytes = (free.saturating_sub(READ_AHEAD_FROM_BYTES) / 12)
            .min(asked_threads as u64 * MAX_READ_AHEAD_BYTES);
        let free = free - read_ahead_bytes;
        let for_all_threads = asked_threads as u64 * (THREAD_BYTES + MAX_OWN_CACHE_BYTES)
            + (cap / 8).clamp(*SHARED_CACHE_BYTES.start(), *SHARED_CACHE_BYTES.end());
        // So that more memory never gives a smaller pool.
        let pool_bytes = (free / 2).min(AMPLE_POOL_BYTES).max(free.saturating_sub(for_all_threads));
        let pool_bytes = pool_bytes.min(free.saturating_sub(MIN_THREAD_BYTES));
        let threads = ((free - pool_bytes) / MIN_THREAD_BYTES).clamp(1, asked_threads as u64);
        let caches_bytes = (free - pool_bytes).saturating_sub(threads * THREAD_BYTES);
        let threads = threads as usize;
        Self {
            cap,
            fixed_bytes,
            asked_threads,
            counts_words,
            words_bytes,
            threads,
            caches_bytes,
            read_ahead_bytes,
            pool_bytes,
        }
    }

    /// What is free once all is encoded, if no document is in memory.
    fn free_bytes(self) -> u64 {
        self.pool_bytes + self.caches_bytes / 5 * 4 + self.read_ahead_bytes
    }

    fn has_room_to_train(self, [counting_bytes, merging_bytes]: [u64; 2]) -> bool {
        counting_bytes <= self.words_bytes && merging_bytes <= self.words_bytes + self.free_bytes()
    }

    /// The most that one thread can claim. The rest of the pool is for the others.
    fn largest_claim(self) -> u64 {
        self.pool_bytes - self.pool_bytes / 8
    }

    /// A cap that is enough, with a margin since `fixed_bytes` is measured anew by each run.
    fn enough(self, is_enough: impl Fn(Self) -> bool) -> String {
        let mut cap = self.cap.next_multiple_of(MIB);
        let fixed = [self.fixed_bytes.saturating_sub(2 * MIB), self.fixed_bytes + 2 * MIB];
        let plan = |cap, fixed| Self::with_words(cap, fixed, self.asked_threads, self.counts_words);
        let holds = |cap| fixed.iter().all(|&fixed| is_enough(plan(cap, fixed)));
        while !holds(cap) && cap < 1 << 60 {
            cap += (cap / 32).next_multiple_of(MIB).max(MIB);
        }
        sized(cap)
    }
}

impl Budget {
    /// Counts all that `process` has taken so far as gone.
    pub fn new(
        cap: Option<u64>,
        threads: Option<NonZeroUsize>,
        process: &mut Process,
    ) -> Result<Arc<Self>> {
        Self::with_words(cap, threads, process, false)
    }

    /// The same for a run that trains a tokenizer.
    pub fn for_training(
        cap: Option<u64>,
        threads: Option<NonZeroUsize>,
        process: &mut Process,
    ) -> Result<Arc<Self>> {
        Self::with_words(cap, threads, process, true)
    }

    fn with_words(
        cap: Option<u64>,
        threads: Option<NonZeroUsize>,
        process: &mut Process,
        counts_words: bool,
    ) -> Result<Arc<Self>> {
        let cap = cap.or_else(|| process.memory_limit().map(|limit| limit / 2));
        let cap = cap.ok_or_else(|| {
            Error::usage("cannot tell how much memory there is", "give it, as in --memory 8G")
        })?;
        // Buffers are reserved before they are used, and no system reserves more than it has.
        let cap = cap.min(process.memory_limit().unwrap_or(u64::MAX));
        let threads = threads.or(std::thread::available_parallelism().ok());
        // Each thread has an input open, and may be writing to the log.
        let most_threads = (system::open_files_limit() / 4).max(1);
        let threads = threads.map_or(1, NonZeroUsize::get).min(most_threads);
        let plan = Plan::with_words(cap, process.growth(), threads, counts_words);
        if plan.pool_bytes < MIN_POOL_BYTES {
            let enough = plan.enough(|plan| plan.pool_bytes >= MIN_POOL_BYTES);
            return Err(Error::usage(
                format!(
                    "--memory {} is too little for this job",
                    if cap < MIB { format!("of {}", counted(cap, "byte")) } else { sized(cap) }
                ),
                format!("pass --memory {enough} or more"),
            ));
        }
        if cap / 16 < plan.threads as u64 * allocator::HOARD_BYTES {
            allocator::stop_hoarding();
        }
        Ok(Self::of(plan))
    }

    /// For reading that is no part of a run.
    pub fn unlimited() -> Arc<Self> {
        Self::of(Plan::new(1 << 50, 0, 1))
    }

    fn of(plan: Plan) -> Arc<Self> {
        Arc::new(Self { plan, claims: Default::default() })
    }

    pub fn threads(&self) -> usize {
        self.plan.threads
    }

    /// The size of the cache that all threads share, and that of each one's own, for so much input.
    pub fn cache_bytes(&self, input_bytes: Option<u64>) -> [usize; 2] {
        let (Plan { caches_bytes, .. }, threads) = (self.plan, self.plan.threads as u64);
        let power_of_two = |bytes: u64| 1 << bytes.max(1).ilog2();
        let most_own: u64 = power_of_two((caches_bytes / 5 / threads).min(MAX_OWN_CACHE_BYTES));
        let most_shared = (caches_bytes - threads * most_own).min(*SHARED_CACHE_BYTES.end());
        // Clearing a large cache would take a small job longer than all its work. The distinct words
        // of a text grow about as the root of its length.
        let input_bytes = input_bytes.unwrap_or(u64::MAX);
        let shared = power_of_two(most_shared.min(4096 * input_bytes.isqrt()));
        let own = most_own.min((shared / threads.max(4)).max(input_bytes / threads / 64));
        [shared as usize, power_of_two(own) as usize]
    }

    /// The memory for decompressing one file ahead of its reader, on so many threads.
    pub fn read_ahead_bytes(&self, threads: usize) -> u64 {
        self.plan.read_ahead_bytes / self.plan.threads as u64 * threads as u64
    }

    /// What may be held for good with no claim: half of the slack.
    pub fn spare_bytes(&self) -> u64 {
        self.plan.cap / 32
    }

    /// How much of the encoded documents stays in memory.
    pub fn kept_bytes(&self) -> u64 {
        or_tiny(self.plan.pool_bytes / 3 * 2, 2000)
    }

    /// The most that may be handed to another thread, unclaimed. A few such wait for each.
    pub fn handover_bytes(&self) -> u64 {
        (self.plan.pool_bytes / 64 / self.plan.threads as u64).max(MIB)
    }

    /// The memory for arranging and writing, if `kept_bytes` of encoded documents are in memory.
    pub fn free_bytes(&self, kept_bytes: u64) -> u64 {
        self.plan.free_bytes() - kept_bytes.min(self.kept_bytes())
    }

    /// Refuses `what`, unless it fits in half of the [free memory](Self::free_bytes).
    pub fn check_fits(&self, free_bytes: u64, what: &str, bytes: u64) -> Result<()> {
        if bytes <= free_bytes / 2 {
            return Ok(());
        }
        let kept_bytes = self.free_bytes(0) - free_bytes;
        Err(self.shortage(what, |plan| {
            // Documents that are on disk now stay there, or else a larger pool may take them in.
            let kept_bytes = if kept_bytes > 0 { kept_bytes } else { plan.pool_bytes / 3 * 2 };
            plan.free_bytes().saturating_sub(kept_bytes) / 2 >= bytes
        }))
    }

    /// `needs` has the memory for counting pre-tokens while texts are read, and that for merging them
    /// once all else is freed.
    pub fn has_room_to_train(&self, needs: [u64; 2]) -> bool {
        self.plan.has_room_to_train(needs)
    }

    /// The error for `what`, which names a cap that [has room](Self::has_room_to_train) for `needs`.
    pub fn training_shortage(&self, what: &str, needs: [u64; 2]) -> Error {
        self.shortage(what, |plan| plan.has_room_to_train(needs))
    }

    fn shortage(&self, what: &str, is_enough: impl Fn(Plan) -> bool) -> Error {
        Error::Memory {
            message: format!("{what} does not fit in --memory {}", sized(self.plan.cap)),
            hint: format!("pass --memory {} or more", self.plan.enough(is_enough)),
        }
    }
}

#[test]
fn no_plan_gives_out_more_than_its_cap() {
    for cap in (6..40).flat_map(|power| [1 << power, 3 << power]).map(|cap: u64| cap * 1024) {
        for threads in [1, 2, 7, 64, 4096] {
            let plan = Plan::new(cap, 9 * MIB, threads);
            assert!(Plan::new(cap + MIB, 9 * MIB, threads).pool_bytes >= plan.pool_bytes);
            if plan.pool_bytes > 0 {
                let [shared, own] = Budget::of(plan).cache_bytes(None).map(|bytes| bytes as u64);
                let threads = plan.threads as u64 * (THREAD_BYTES + own) + shared;
                assert!(9 * MIB + threads + plan.read_ahead_bytes + plan.pool_bytes < cap);
            }
        }
    }
    let budget = Budget::of(Plan::new(256 * MIB, 9 * MIB, 2));
    assert_eq!(budget.cache_bytes(None), [32 << 20, 4 << 20]);
    assert_eq!(budget.cache_bytes(Some(4096)), [256 << 10, 64 << 10]);
    assert_eq!(Plan::new(256 * MIB, 9 * MIB, 64).threads, 8);
}
