//! Claims the memory for each page of a Parquet file before the page is decompressed.
//!
//! The decoder has no hook for that, but it reads each page's header through [`Pages::get_read`].
//! A header begins with these fields, in Thrift's compact encoding:
//!
//! ```text
//! 15 kind   15 uncompressed bytes   15 compressed bytes   [15 checksum]   xC 15 values …
//! ```

use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::Result;
use crate::input::fault::{Watch, Watched};
use crate::io::memory::Claim;

/// The fields above take no more than this.
const MAX_START_BYTES: usize = 32;
/// The memory for each value of a list or a dictionary: its view, and its levels of nesting.
const VALUE_BYTES: u64 = 24;
const DICTIONARY_KIND: u64 = 2;

pub(super) struct Pages<R> {
    pub bytes: R,
    pub memory: PageMemory,
    pub watch: Watch,
    /// Whether a row may have any number of values.
    pub has_lists: bool,
    /// How many times a page's bytes may be copied out of it.
    pub copies: u64,
}

/// The memory for the pages of one row group.
#[derive(Clone)]
pub(super) struct PageMemory(Arc<Mutex<Held>>);

struct Held {
    claim: Claim,
    dictionary_bytes: u64,
    /// Of the pages that the batch being decoded points into.
    batch_bytes: u64,
    /// The same of the last batch that began a page. Other threads may still work on it.
    earlier_bytes: u64,
}

#[derive(Debug, PartialEq)]
struct PageHeader {
    is_dictionary: bool,
    uncompressed_bytes: u64,
    compressed_bytes: u64,
    values: u64,
}

impl PageMemory {
    pub fn new(claim: Claim) -> Self {
        Self(Arc::new(Mutex::new(Held {
            claim,
            dictionary_bytes: 0,
            batch_bytes: 0,
            earlier_bytes: 0,
        })))
    }

    pub fn end_batch(&self) {
        let held = &mut *self.0.lock().unwrap();
        if held.batch_bytes > 0 {
            held.earlier_bytes = std::mem::take(&mut held.batch_bytes);
        }
    }

    fn add(&self, page: &PageHeader, has_lists: bool, copies: u64) -> Result<()> {
        let held = &mut *self.0.lock().unwrap();
        let values = if has_lists || page.is_dictionary { page.values } else { 0 };
        let bytes = page.uncompressed_bytes * (1 + copies) + values * VALUE_BYTES;
        *if page.is_dictionary { &mut held.dictionary_bytes } else { &mut held.batch_bytes } +=
            bytes;
        // A decompressor may keep a window as large as the page.
        let decompressing = page.compressed_bytes + page.uncompressed_bytes;
        held.claim
            .grow_to(held.dictionary_bytes + held.batch_bytes + held.earlier_bytes + decompressing)
    }
}

impl PageHeader {
    /// `None` if `start` is too short, or is no header. The decoder then tells what is wrong.
    fn parse(start: &[u8]) -> Option<Self> {
        let (mut bytes, mut numbers, mut is_in_struct) = (start.iter(), Vec::new(), false);
        loop {
            match bytes.next()? & 0xf {
                0xc => is_in_struct = true,
                0x5 => {
                    let length =
                        bytes.as_slice().iter().take(5).position(|byte| byte & 0x80 == 0)? + 1;
                    let digits = bytes.by_ref().take(length).enumerate();
                    let zigzag: u64 =
                        digits.map(|(at, byte)| u64::from(byte & 0x7f) << (7 * at)).sum();
                    numbers.push(zigzag >> 1);
                    if is_in_struct {
                        let &[kind, uncompressed_bytes, compressed_bytes, .., values] =
                            &numbers[..]
                        else {
                            return None;
                        };
                        let is_dictionary = kind == DICTIONARY_KIND;
                        return Some(Self {
                            is_dictionary,
                            uncompressed_bytes,
                            compressed_bytes,
                            values,
                        });
                    }
                }
                _ => return None,
            }
        }
    }
}

/// Passes on the bytes of a page's header, and claims the page's memory once they tell it.
pub(super) struct HeaderReader<R> {
    bytes: R,
    /// `None` once the claim is made.
    start: Option<Vec<u8>>,
    memory: PageMemory,
    has_lists: bool,
    copies: u64,
}

impl<R: Read> Read for HeaderReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.bytes.read(buffer)?;
        if let Some(start) = &mut self.start {
            start.extend(&buffer[..read.min(MAX_START_BYTES - start.len())]);
            if let Some(page) = PageHeader::parse(start) {
                self.start = None;
                self.memory.add(&page, self.has_lists, self.copies).map_err(io::Error::other)?;
            }
        }
        Ok(read)
    }
}

impl<R: Length> Length for Pages<R> {
    fn len(&self) -> u64 {
        self.bytes.len()
    }
}

impl<R: ChunkReader> ChunkReader for Pages<R> {
    type T = Watched<HeaderReader<R::T>>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let (memory, has_lists, copies) = (self.memory.clone(), self.has_lists, self.copies);
        let (bytes, start) = (self.bytes.get_read(start)?, Some(Vec::new()));
        Ok(self.watch.over(HeaderReader { bytes, start, memory, has_lists, copies }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.bytes.get_bytes(start, length)
    }
}

#[test]
fn a_header_is_read_with_or_without_its_checksum() {
    let expected =
        PageHeader { is_dictionary: true, uncompressed_bytes: 150, compressed_bytes: 3, values: 2 };
    for checksum in [&[0x4c][..], &[0x15, 0xff, 0xff, 0xff, 0xff, 0x0f, 0x3c]] {
        let start = [&[0x15, 4, 0x15, 0xac, 2, 0x15, 6], checksum, &[0x15, 4]].concat();
        assert_eq!(PageHeader::parse(&start).as_ref(), Some(&expected));
        assert_eq!(PageHeader::parse(&start[..start.len() - 1]), None);
    }
}
