//! Turns one text into ids, within the memory that it claims.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokmill_encode::{Encoder, Tokenizer};

use crate::memory::{Budget, Claim};
use crate::progress::Interrupt;
use crate::segment::Reason;
use crate::source::Fault;
use crate::{Error, Result};

/// A document that is longer than four parts is encoded on all threads.
const PART_BYTES: usize = 512 << 10;
/// The memory for each byte of a text that cannot be cut, such as one endless word.
const UNCUT_FACTOR: u64 = 9;
/// The same for the reference library, and for finding the span of each token.
pub(super) const SPANS_FACTOR: u64 = 200;

pub(super) struct Encoders<'a> {
    engine: &'a Tokenizer,
    /// One for each thread of the pool, so a lock is contended only for a long document.
    encoders: Vec<OwnCacheLine<Mutex<Encoder>>>,
    cache_bytes: usize,
    interrupt: &'a Interrupt,
}

#[repr(align(128))]
struct OwnCacheLine<T>(T);

pub(super) fn cannot_encode(origin: &str, error: tokmill_encode::Error) -> Fault {
    let message = format!("the tokenizer cannot encode this text: {error}");
    let error = Error::input(origin, message, "use another tokenizer, or pass --on-error skip");
    Fault { error, reason: Some(Reason::BadRecord) }
}

impl<'a> Encoders<'a> {
    pub fn new(
        engine: &'a Tokenizer,
        input_bytes: Option<u64>,
        budget: &Budget,
        interrupt: &'a Interrupt,
    ) -> Self {
        // Clearing a large cache would take a small job longer than all its work.
        let cache_bytes =
            input_bytes.unwrap_or(u64::MAX).clamp(1 << 20, budget.cache_bytes()) as usize;
        let encoder = |_| OwnCacheLine(Mutex::new(Encoder::new(cache_bytes)));
        Self {
            engine,
            encoders: (0..budget.threads()).map(encoder).collect(),
            cache_bytes,
            interrupt,
        }
    }

    /// Appends the ids of `text`. `claim` is for this alone.
    pub fn encode(
        &self,
        text: &str,
        origin: &str,
        claim: &mut Claim,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let failed = |error| cannot_encode(origin, error);
        let thread = rayon::current_thread_index().unwrap_or(0);
        let factor =
            if self.engine.reference_reason().is_some() { SPANS_FACTOR } else { UNCUT_FACTOR };
        if text.len() <= PART_BYTES {
            // Each thread's own buffers allow for so much in the fast engine.
            if factor == SPANS_FACTOR {
                claim.grow_to(factor * text.len() as u64)?;
            }
            return self.encode_on(thread, text, out).map_err(failed);
        }
        let (parts, start) = (self.engine.parts(text, PART_BYTES), out.len());
        let threads = if parts.len() > 4 { self.encoders.len() } else { 1 };
        // A few parts at a time, so that the document's ids are not held twice.
        for parts in parts.chunks(4 * threads) {
            self.interrupt.check()?;
            let lengths = parts.iter().map(|part| part.len() as u64);
            let is_uncut = |&bytes: &u64| bytes > 2 * PART_BYTES as u64 || factor == SPANS_FACTOR;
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
        let mut encoder = self.encoders[thread].0.lock().unwrap();
        let encoded = self.engine.encode(text, &mut encoder, out);
        if text.len() > 2 * PART_BYTES {
            // Its buffers may have grown as large.
            *encoder = Encoder::new(self.cache_bytes);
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
            for thread in 1..self.encoders.len() {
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
