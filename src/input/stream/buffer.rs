//! Read buffers that are used again, since fresh memory costs a page fault for every 4 KiB.

use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::sync::Mutex;

use crate::Result;
use crate::io::memory::Claim;

/// A buffer that grew for one long document is given up.
const KEPT_BYTES: RangeInclusive<usize> = 64 << 10..=1 << 20;

#[derive(Default)]
pub(in crate::input) struct Buffer {
    /// The vector keeps its length between uses, so that it is zeroed only once.
    bytes: Vec<u8>,
    filled: usize,
}

impl Buffer {
    pub fn filled(&self) -> &[u8] {
        &self.bytes[..self.filled]
    }

    fn spare(&mut self, wanted: usize) -> &mut [u8] {
        let end = self.filled + wanted;
        self.bytes.resize(end.max(self.bytes.len()), 0);
        &mut self.bytes[self.filled..end]
    }

    /// Claims the memory to add `wanted` bytes, and for a copy of it all with its escapes undone.
    pub fn claim(&self, wanted: usize, claim: &mut Claim) -> Result<()> {
        claim_document((self.filled + wanted) as u64, claim)
    }

    /// Adds `wanted` bytes, or fewer at the end. What was read before an error is kept.
    pub fn read_from(&mut self, reader: &mut dyn Read, wanted: usize) -> io::Result<usize> {
        let mut read = 0;
        while read < wanted {
            match reader.read(self.spare(wanted - read)) {
                Ok(0) => break,
                Ok(bytes) => (read, self.filled) = (read + bytes, self.filled + bytes),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(read)
    }
}

pub(in crate::input) fn claim_document(bytes: u64, claim: &mut Claim) -> Result<()> {
    // The document's ids will need memory too.
    claim.set_toward(2 * bytes, 4 * bytes)
}

/// A thread that finds it in use does without it, and so never waits.
#[derive(Default)]
pub(crate) struct BufferPool(Mutex<Vec<Buffer>>);

impl BufferPool {
    pub(in crate::input) fn take(&self) -> Buffer {
        self.0.try_lock().ok().and_then(|mut spare| spare.pop()).unwrap_or_default()
    }

    pub(in crate::input) fn give_back(&self, buffer: Buffer) {
        if KEPT_BYTES.contains(&buffer.bytes.len())
            && let Ok(mut spare) = self.0.try_lock()
        {
            spare.push(Buffer { filled: 0, ..buffer });
        }
    }

    /// Takes the bytes before `cut` out of `buffer`.
    pub(in crate::input) fn split_front(&self, buffer: &mut Buffer, cut: usize) -> Buffer {
        // Thousands of small files can wait to be encoded together, so none keeps a large buffer.
        if cut < *KEPT_BYTES.start() {
            let front = Buffer { bytes: buffer.filled()[..cut].into(), filled: cut };
            buffer.bytes.copy_within(cut..buffer.filled, 0);
            buffer.filled -= cut;
            return front;
        }
        let (mut rest, tail) = (self.take(), &buffer.filled()[cut..]);
        rest.spare(tail.len()).copy_from_slice(tail);
        (rest.filled, buffer.filled) = (tail.len(), cut);
        std::mem::replace(buffer, rest)
    }
}
