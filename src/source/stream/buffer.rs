//! Read buffers that are used again, since fresh memory costs a page fault for every 4 KiB.

use std::io::{self, Read};
use std::sync::Mutex;

/// A buffer that grew for one long document is given up.
const MAX_KEPT_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(in crate::source) struct Buffer {
    /// Keeps its length between uses, so that it is zeroed once only.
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

    /// Moves all from `cut` on to the end of `other`.
    pub fn move_tail(&mut self, cut: usize, other: &mut Self) {
        let tail = &self.filled()[cut..];
        other.spare(tail.len()).copy_from_slice(tail);
        other.filled += tail.len();
        self.filled = cut;
    }
}

#[derive(Default)]
pub(in crate::source) struct Buffers(Mutex<Vec<Buffer>>);

impl Buffers {
    pub fn take(&self) -> Buffer {
        self.0.lock().unwrap().pop().unwrap_or_default()
    }

    pub fn give_back(&self, buffer: Buffer) {
        if buffer.bytes.len() <= MAX_KEPT_BYTES {
            self.0.lock().unwrap().push(Buffer { filled: 0, ..buffer });
        }
    }
}
