//! Cuts a gzip or zstd file where a member or frame seems to begin.
//!
//! The same bytes can occur by chance. The part before such a cut then fails to decode, so a wrong
//! cut is always found out.

use std::io::{self, ErrorKind, Read};

use memchr::memmem;

use super::{Compression, Stream};
use crate::base::failpoint::or_tiny;

/// Smaller members are decoded together. Common Crawl has one for each record.
const MIN_PART_BYTES: usize = 256 << 10;
/// The parts of files that were made for this are far smaller.
const MAX_PART_BYTES: usize = 16 << 20;
const READ_BYTES: u64 = 64 << 10;
const HEADER_BYTES: usize = 10;

pub(super) struct Frames {
    file: Stream<'static>,
    compression: Compression,
    max_bytes: usize,
    /// The start of the next part.
    bytes: Vec<u8>,
}

impl Frames {
    /// It fails where a part would be longer than `max_bytes`.
    pub fn new(file: Stream<'static>, compression: Compression, max_bytes: usize) -> Self {
        Self { file, compression, max_bytes: max_bytes.min(MAX_PART_BYTES), bytes: Vec::new() }
    }

    fn next_part(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut from = or_tiny(MIN_PART_BYTES, 500);
        loop {
            if let Some(cut) = self.first_header(from) {
                let rest = self.bytes.split_off(cut);
                return Ok(Some(std::mem::replace(&mut self.bytes, rest)));
            }
            from = from.max(self.bytes.len().saturating_sub(HEADER_BYTES));
            if self.bytes.len() > self.max_bytes {
                return Err(ErrorKind::FileTooLarge.into());
            }
            if self.file.by_ref().take(READ_BYTES).read_to_end(&mut self.bytes)? == 0 {
                return Ok(Some(std::mem::take(&mut self.bytes)).filter(|last| !last.is_empty()));
            }
        }
    }

    fn first_header(&self, from: usize) -> Option<usize> {
        let magic: &[u8] = match self.compression {
            Compression::Gzip => b"\x1f\x8b\x08",
            _ => b"\x28\xb5\x2f\xfd",
        };
        let mut found = memmem::find_iter(self.bytes.get(from..)?, magic).map(|at| from + at);
        found.find(|&at| self.bytes[at..].first_chunk().is_some_and(is_usual_header))
    }
}

/// Whether the fields after the magic number are as compressors write them.
fn is_usual_header(header: &[u8; HEADER_BYTES]) -> bool {
    match header {
        // gzip's flags, its level, and its system.
        [0x1f, _, _, ..0x20, .., 0 | 2 | 4, ..=19 | 255] => true,
        // zstd's reserved bits, and no dictionary.
        [0x28, _, _, _, descriptor, ..] => descriptor & 0x1b == 0,
        _ => false,
    }
}

impl Iterator for Frames {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_part().transpose()
    }
}
