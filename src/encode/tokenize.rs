//! Turns one text into ids, within the memory that it claims.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokmill_encode::{Encoder, Tokenizer};

use super::self_check::{Checked, SAMPLE_BYTES, Sample, SelfCheck};
use crate::base::parallel;
use crate::base::progress::Interrupt;
use crate::input::Fault;
use crate::io::memory::{Budget, Claim};
use crate::{Error, Result};

/// A document that is longer than four parts is encoded on all threads.
const PART_BYTES: usize = 512 << 10;
/// A thread that maps memory holds up the others, so a job of this size does that before they start.
const LARGE_JOB_BYTES: u64 = 256 << 20;
/// The memory for each byte of a text, for finding the span of each token.
pub(crate) const SPANS_FACTOR: u64 = 200;

pub(crate) struct Encoders<'a> {
    pub engine: &'a Tokenizer,
    /// One for each thread of the pool, so a lock is contended only for a long document.
    workers: Vec<OwnCacheLine<Mutex<Worker>>>,
    report_bytes: u64,
    check: SelfCheck<'a>,
    interrupt: &'a Interrupt,
}

struct Worker {
    encoder: Encoder,
    unreported_bytes: u64,
}

#[repr(align(128))]
pub(super) struct OwnCacheLine<T>(pub T);

pub(crate) fn cannot_encode(origin: &str, error: tokmill_encode::Error) -> Fault {
    let message = format!("the tokenizer cannot encode this text: {error}");
    Fault::bad_record(origin, message, "use another tokenizer, or pass --on-error skip")
}

impl<'a> Encoders<'a> {
    pub fn new(input_bytes: Option<u64>, budget: &Budget, check: SelfCheck<'a>) -> Self {
        let [shared_bytes, own_bytes] = budget.cache_bytes(input_bytes);
        let first = Encoder::with_sizes(shared_bytes, own_bytes);
        let worker = |_| {
            let mut encoder = first.sibling();
            if input_bytes.is_none_or(|bytes| bytes >= LARGE_JOB_BYTES) {
                encoder.reserve();
            }
            OwnCacheLine(Mutex::new(Worker { encoder, unreported_bytes: 0 }))
        };
        let SelfCheck { tokenizer, progress, .. } = check;
        Self {
            engine: &tokenizer.engine,
            workers: (0..budget.threads()).map(worker).collect(),
            report_bytes: check.report_bytes(),
            check,
            interrupt: &progress.interrupt,
        }
    }

    /// Frees the caches. Returns what the self-check has done, unless it has failed.
    pub fn finish(self) -> Result<Checked> {
        parallel::drop_all(self.workers);
        self.check.finish()
    }

    /// Appends the ids of `text`. `claim` is for this alone.
    pub fn encode(
        &self,
        text: &str,
        origin: &str,
        claim: &mut Claim,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let (thread, start) = (rayon::current_thread_index().unwrap_or(0), out.len());
        let failed = |error| cannot_encode(origin, error);
        if text.len() > PART_BYTES {
            self.encode_in_parts(thread, text, origin, claim, out)?;
        } else {
            // Each thread's own buffers allow for so much in our own engine.
            if self.engine.uses_library() {
                claim.grow_to(self.engine.working_bytes() * text.len() as u64)?;
            }
            self.encode_on(thread, text, out).map_err(failed)?;
        }
        if self.is_sample(thread, text) {
            let (sampled, mut ids) = (middle_of(text), Vec::new());
            match sampled.len() == text.len() {
                true => ids.extend_from_slice(&out[start..]),
                false => self.encode_on(thread, sampled, &mut ids).map_err(failed)?,
            }
            if !self.check.add(Sample { origin: origin.into(), text: sampled.into(), ids }) {
                return Err(Error::Interrupted.into());
            }
        }
        Ok(())
    }

    fn is_sample(&self, thread: usize, text: &str) -> bool {
        let unreported = &mut self.workers[thread].0.lock().unwrap().unreported_bytes;
        *unreported += text.len() as u64;
        *unreported >= self.report_bytes && self.check.wants_sample(std::mem::take(unreported))
    }

    fn encode_in_parts(
        &self,
        thread: usize,
        text: &str,
        origin: &str,
        claim: &mut Claim,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let (failed, factor) = (|error| cannot_encode(origin, error), self.engine.working_bytes());
        let (parts, start) = (self.engine.parts(text, PART_BYTES), out.len());
        let threads = if parts.len() > 4 { self.workers.len() } else { 1 };
        // A few parts at a time, so that the document's ids are not held twice.
        for parts in parts.chunks(4 * threads) {
            self.interrupt.check()?;
            let lengths = parts.iter().map(|part| part.len() as u64);
            let is_uncut =
                |&bytes: &u64| bytes > 2 * PART_BYTES as u64 || self.engine.uses_library();
            let needed = lengths.clone().sum::<u64>() * self.engine.width().bytes() as u64
                + lengths.filter(is_uncut).sum::<u64>() * factor;
            let held = (out.len() - start) as u64;
            claim.set_toward(held + needed, held.max(2 * text.len() as u64) + needed)?;
            match threads {
                1 => parts.iter().try_for_each(|part| self.encode_on(thread, part, out)),
                _ => self.encode_side_by_side(parts, out),
            }
            .map_err(failed)?;
        }
        Ok(())
    }

    fn encode_on(
        &self,
        thread: usize,
        text: &str,
        out: &mut Vec<u8>,
    ) -> Result<(), tokmill_encode::Error> {
        let encoder = &mut self.workers[thread].0.lock().unwrap().encoder;
        let encoded = self.engine.encode(text, encoder, out);
        if text.len() > 2 * PART_BYTES {
            // Its buffers may have grown as large.
            *encoder = encoder.sibling();
        }
        encoded
    }

    /// On threads of its own. One of the pool's would take up other jobs while it waits, and their
    /// claims would add to this one.
    fn encode_side_by_side(
        &self,
        parts: &[&str],
        out: &mut Vec<u8>,
    ) -> Result<(), tokmill_encode::Error> {
        let (next, encoded) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        let work = |thread| loop {
            let (number, mut ids) = (next.fetch_add(1, Relaxed), Vec::new());
            let Some(part) = parts.get(number) else { return };
            let outcome = self.encode_on(thread, part, &mut ids).map(|()| ids);
            encoded.lock().unwrap().push((number, outcome));
        };
        std::thread::scope(|scope| {
            for thread in 1..self.workers.len() {
                // The others do its share if it cannot start.
                let _ = std::thread::Builder::new().spawn_scoped(scope, move || work(thread));
            }
            work(0);
        });
        let mut encoded = encoded.into_inner().unwrap();
        encoded.sort_unstable_by_key(|&(number, _)| number);
        encoded.into_iter().try_for_each(|(_, ids)| ids.map(|ids| out.extend(ids)))
    }
}

fn middle_of(text: &str) -> &str {
    let start = text.floor_char_boundary(text.len().saturating_sub(SAMPLE_BYTES) / 2);
    &text[start..text.ceil_char_boundary(start + SAMPLE_BYTES)]
}
