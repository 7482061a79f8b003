//! Tells the size of each page of a Parquet file before the page is decompressed, so that its
//! memory can be claimed.
//!
//! The decoder has no hook for that, but it reads each page's header through [`Pages::get_read`].
//! A header begins with these fields, in Thrift's compact encoding:
//!
//! ```text
//! 15 kind   15 uncompressed bytes   15 compressed bytes   [15 checksum]   xC 15 values …
//! ```

use std::io::{self, Read};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

/// The fields above take no more than this.
const MAX_START_BYTES: usize = 32;
const DICTIONARY_KIND: u64 = 2;

#[derive(Debug, PartialEq)]
pub(crate) struct PageHeader {
    pub is_dictionary: bool,
    pub uncompressed_bytes: u64,
    pub compressed_bytes: u64,
    pub values: u64,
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

/// Passes on the bytes of a page's header, and calls `claim` once they tell the page's size.
pub(crate) struct HeaderReader<R, F> {
    bytes: R,
    start: Vec<u8>,
    /// `None` once the claim is made.
    claim: Option<F>,
}

impl<R, F: FnOnce(PageHeader) -> io::Result<()>> HeaderReader<R, F> {
    pub fn new(bytes: R, claim: F) -> Self {
        Self { bytes, start: Vec::new(), claim: Some(claim) }
    }
}

impl<R: Read, F: FnOnce(PageHeader) -> io::Result<()>> Read for HeaderReader<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.bytes.read(buffer)?;
        if let Some(claim) = self.claim.take() {
            self.start.extend(&buffer[..read.min(MAX_START_BYTES - self.start.len())]);
            match PageHeader::parse(&self.start) {
                Some(page) => claim(page)?,
                None => self.claim = Some(claim),
            }
        }
        Ok(read)
    }
}

/// A Parquet file, as the decoder reads its pages.
pub(crate) struct Pages<R, F> {
    pub file: R,
    /// Takes a header's offset and its bytes, and wraps those in a [`HeaderReader`].
    pub read_header: F,
}

impl<R: Length, F> Length for Pages<R, F> {
    fn len(&self) -> u64 {
        self.file.len()
    }
}

impl<R: ChunkReader, H: Read, F: Fn(u64, R::T) -> H + Send + Sync> ChunkReader for Pages<R, F> {
    type T = H;

    fn get_read(&self, start: u64) -> Result<H, ParquetError> {
        Ok((self.read_header)(start, self.file.get_read(start)?))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.file.get_bytes(start, length)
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
