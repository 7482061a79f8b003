//! Memory that an input needs beyond a thread's own buffers: a long document, a decoder's window.
//!
//! Claims grow, so threads that wait for each other could all be stuck. The rule against that: all
//! threads but the one that holds most must fit in a small part of the pool. That one can then
//! always grow to the largest claim, and whether an input fits does not depend on timing.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::thread::{self, ThreadId};

use super::{Budget, MIB};
use crate::Result;

/// Can move what it keeps in the pool to disk.
pub(crate) trait Evict: Send + Sync {
    fn evict(&self) -> Result<()>;
}

#[derive(Default)]
pub(super) struct Claims {
    held: Mutex<HashMap<ThreadId, u64>>,
    released: Condvar,
    keeper: Mutex<Option<Weak<dyn Evict>>>,
}

/// It stays with the thread that made it, and ends when it is dropped.
pub(crate) struct Claim {
    budget: Arc<Budget>,
    thread: ThreadId,
    bytes: u64,
    input: Arc<str>,
    what: &'static str,
}

impl Budget {
    /// An empty claim for `what` of an input, such as "a document".
    pub fn claim(self: &Arc<Self>, input: &Arc<str>, what: &'static str) -> Claim {
        let (budget, thread) = (self.clone(), thread::current().id());
        Claim { budget, thread, bytes: 0, input: input.clone(), what }
    }

    /// `keeper` has to make way when claims need its part of the pool.
    pub fn lend_to(&self, keeper: Weak<dyn Evict>) {
        *self.claims.keeper.lock().unwrap() = Some(keeper);
    }
}

impl Claim {
    /// So much is part of each thread's own buffers.
    pub const FREE_BYTES: u64 = MIB;

    /// Waits until there is room for so much in all.
    pub fn set(&mut self, bytes: u64) -> Result<()> {
        self.set_toward(bytes, bytes)
    }

    pub fn grow_to(&mut self, bytes: u64) -> Result<()> {
        self.set(bytes.max(self.bytes))
    }

    /// As `set`, but an error names the memory for `final_bytes`.
    pub fn set_toward(&mut self, bytes: u64, final_bytes: u64) -> Result<()> {
        let bytes = bytes - bytes % Self::FREE_BYTES;
        if bytes == self.bytes {
            return Ok(());
        }
        let Budget { plan, claims } = &*self.budget;
        let mut held = claims.held.lock().unwrap();
        let other_claims = held.get(&self.thread).unwrap_or(&0) - self.bytes;
        let own = other_claims.saturating_add(bytes);
        if own > plan.largest_claim() {
            let needed = other_claims.saturating_add(final_bytes);
            let what = format!("{}: {}", self.input, self.what);
            return Err(self.budget.shortage(&what, |plan| plan.largest_claim() >= needed));
        }
        let total = loop {
            let others = held.iter().filter(|(thread, _)| **thread != self.thread);
            let (total, most) =
                others.fold((own, own), |(sum, most), (_, &bytes)| (sum + bytes, most.max(bytes)));
            if bytes < self.bytes || total - most <= plan.pool_bytes - plan.largest_claim() {
                break total;
            }
            held = claims.released.wait(held).unwrap();
        };
        held.insert(self.thread, own);
        drop(held);
        if bytes < std::mem::replace(&mut self.bytes, bytes) {
            claims.released.notify_all();
        } else if total > plan.pool_bytes - self.budget.kept_bytes() {
            let keeper = claims.keeper.lock().unwrap().as_ref().and_then(Weak::upgrade);
            keeper.map_or(Ok(()), |keeper| keeper.evict())?;
        }
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _giving_back_cannot_fail = self.set(0);
    }
}

/// For a decoder that holds what it reads: claims `factor` times the bytes read so far, or since
/// [`Self::restart`]. Clones share the count. Its errors hold an [`Error`](crate::Error).
#[derive(Clone)]
pub(crate) struct Claiming(Arc<Mutex<(Claim, u64)>>);

pub(crate) struct Claimed<R> {
    inner: R,
    claiming: Claiming,
    factor: u64,
}

impl Claiming {
    pub fn new(claim: Claim) -> Self {
        Self(Arc::new(Mutex::new((claim, 0))))
    }

    pub fn over<R>(&self, inner: R, factor: u64) -> Claimed<R> {
        Claimed { inner, claiming: self.clone(), factor }
    }

    /// The claim stays, since the next thing to be read is likely to be as large.
    pub fn restart(&self) {
        self.0.lock().unwrap().1 = 0;
    }

    pub fn grow_to(&self, bytes: u64) -> Result<()> {
        self.0.lock().unwrap().0.grow_to(bytes)
    }
}

impl<R: Read> Read for Claimed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (claim, read_before) = &mut *self.claiming.0.lock().unwrap();
        claim
            .grow_to((*read_before + buffer.len() as u64) * self.factor)
            .map_err(io::Error::other)?;
        self.inner.read(buffer).inspect(|&read| *read_before += read as u64)
    }
}

impl<R: Seek> Seek for Claimed<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.inner.seek(to)
    }
}

#[test]
fn threads_whose_claims_grow_all_finish_and_never_hold_more_than_the_pool() {
    let budget = Budget::of(super::Plan::new(200 * MIB, 0, 1));
    let (largest, name) = (budget.plan.largest_claim(), Arc::from("input"));
    thread::scope(|scope| {
        for step in 1..9 {
            let (budget, name) = (&budget, &name);
            scope.spawn(move || {
                for _ in 0..50 {
                    let (mut outer, mut inner) = (budget.claim(name, "a"), budget.claim(name, "b"));
                    outer.set(step * MIB).unwrap();
                    for bytes in (0..largest - step * MIB).step_by((step * 3 * MIB) as usize) {
                        inner.set(bytes).unwrap();
                        let total: u64 = budget.claims.held.lock().unwrap().values().sum();
                        assert!(total <= budget.plan.pool_bytes);
                    }
                }
            });
        }
    });
    let error = budget.claim(&name, "a document").set(largest + MIB).unwrap_err();
    assert_eq!(error.to_string(), "input: a document does not fit in --memory 200M");
}
