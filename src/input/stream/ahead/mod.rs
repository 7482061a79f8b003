//! Decompresses one large file ahead of its reader, on threads that would else be idle.
//!
//! A file of many frames, members or blocks is cut into `parts` that are decoded side by side. Any
//! other gets a `thread` that does nothing but decode it.
//!
//! Neither way decides anything. Whatever goes wrong in them, the ordinary decoder reads the file
//! again and takes over where they stopped. So no text and no error depends on the count of threads.

mod bzip2_blocks;
mod frames;
mod parts;
mod thread;

use std::collections::VecDeque;
use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{BATCH_BYTES, Compression, Stream};
use crate::base::failpoint::or_tiny;
use crate::base::progress::Progress;
use crate::base::ranges::ranges;
use crate::io::memory::Claim;
use crate::io::stored::Stored;

/// A decoder that meets damage loses the text of that one read. So no text is handed on until more
/// than a read of it has followed, and the ordinary decoder alone decides what is lost.
const HELD_BYTES: usize = 2 * BATCH_BYTES;

/// The text of a file, a run at a time. After an error it must not be asked again.
type Runs = Box<dyn Iterator<Item = io::Result<Vec<u8>>>>;

/// The threads and the memory that one file may take.
#[derive(Clone, Copy)]
pub(in crate::input) struct Allowance {
    pub threads: usize,
    pub memory_bytes: u64,
}

impl Allowance {
    /// Whether a file of this size gains anything by being decoded ahead.
    pub fn is_enough_for(self, file_bytes: u64) -> bool {
        self.threads > 1 && self.memory_bytes >= 8 << 20 && file_bytes >= or_tiny(2 << 20, 0)
    }
}

/// A compressed file that can be read more than once.
#[derive(Clone)]
struct Source {
    stored: Stored,
    compression: Compression,
    /// The furthest that any reader of it has got.
    furthest: Arc<AtomicU64>,
}

impl Source {
    fn open(&self) -> io::Result<Stream<'static>> {
        let bytes = self.stored.open(0..u64::MAX)?;
        Ok(Box::new(Tracked { bytes, position: 0, source: self.clone() }))
    }

    fn reach(&self, position: u64) {
        self.furthest.fetch_max(position.min(self.stored.size().unwrap_or(0)), Relaxed);
    }
}

struct Tracked {
    bytes: Stream<'static>,
    position: u64,
    source: Source,
}

impl Read for Tracked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.bytes.read(buffer)?;
        self.position += read as u64;
        self.source.reach(self.position);
        Ok(read)
    }
}

pub(in crate::input) struct DecodedAhead<'a> {
    source: Source,
    /// The faster ways that have not failed yet. The first is in use.
    ways: VecDeque<Runs>,
    held: VecDeque<Cursor<Vec<u8>>>,
    /// The bytes of text in `held`, and those that were handed on before them.
    held_bytes: usize,
    given_bytes: u64,
    /// The ordinary decoder, once it has taken over, and until then the claim for its window.
    ordinary: Option<Stream<'a>>,
    claim: Option<Claim>,
    progress: &'a Progress,
    counted_bytes: u64,
}

impl<'a> DecodedAhead<'a> {
    pub fn new(
        stored: &Stored,
        compression: Compression,
        allowance: Allowance,
        claim: Claim,
        progress: &'a Progress,
    ) -> Self {
        let source = Source { stored: stored.clone(), compression, furthest: Arc::default() };
        let ways =
            [parts::runs, thread::runs].into_iter().filter_map(|runs| runs(&source, allowance));
        Self {
            ways: ways.collect(),
            source,
            held: VecDeque::new(),
            held_bytes: 0,
            given_bytes: 0,
            ordinary: None,
            claim: Some(claim),
            progress,
            counted_bytes: 0,
        }
    }

    /// Decodes until the first run that is held may be handed on. False if no faster way is left.
    fn hold_enough(&mut self) -> bool {
        while let Some(way) = self.ways.front_mut() {
            if self
                .held
                .front()
                .is_some_and(|run| self.held_bytes >= run.get_ref().len() + HELD_BYTES)
            {
                return true;
            }
            match way.next() {
                None => return true,
                Some(Ok(run)) if run.is_empty() => {}
                Some(Ok(run)) => {
                    self.held_bytes += run.len();
                    self.held.push_back(Cursor::new(run));
                }
                Some(Err(_)) => {
                    (self.held, self.held_bytes) = Default::default();
                    // Each way begins at the start of the file.
                    self.ways.drain(..if self.given_bytes == 0 { 1 } else { self.ways.len() });
                }
            }
        }
        false
    }

    fn read_text(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.hold_enough() {
            let Some(run) = self.held.front_mut() else { return Ok(0) };
            let read = run.read(buffer)?;
            self.given_bytes += read as u64;
            if let Some(done) =
                self.held.pop_front_if(|run| run.position() == run.get_ref().len() as u64)
            {
                self.held_bytes -= done.get_ref().len();
            }
            return Ok(read);
        }
        if let Some(claim) = self.claim.take() {
            self.ordinary = Some(self.take_over(claim)?);
        }
        self.ordinary.as_mut().ok_or(io::ErrorKind::InvalidData)?.read(buffer)
    }

    /// The ordinary decoder, past the text that has been handed on.
    fn take_over(&self, claim: Claim) -> io::Result<Stream<'a>> {
        // The file reaches it in the same reads as in a run with one thread.
        let (mut compressed, mut head) = (self.source.open()?, Vec::new());
        compressed.by_ref().take(super::HEAD_BYTES).read_to_end(&mut head)?;
        let compressed = Box::new(Cursor::new(head).chain(compressed));
        let mut text = self.source.compression.decoder(compressed, claim)?;
        for skipped in ranges(0..self.given_bytes, 1 << 20) {
            self.progress.interrupt.check().map_err(io::Error::other)?;
            let bytes = skipped.end - skipped.start;
            if io::copy(&mut text.by_ref().take(bytes), &mut io::sink())? < bytes {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(text)
    }
}

impl Read for DecodedAhead<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (read, furthest) = (self.read_text(buffer), self.source.furthest.load(Relaxed));
        self.progress.advance(furthest - std::mem::replace(&mut self.counted_bytes, furthest));
        read
    }
}

#[cfg(test)]
mod tests;
