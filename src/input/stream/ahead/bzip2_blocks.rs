//! Makes a file of its own of each block of a bzip2 file. Blocks begin at any bit.
//!
//! ```text
//! stream:  | "BZh", level: 32 bits | block | block | ... | END: 48 | CRC of all: 32 | to a byte's end |
//! block:   | BLOCK: 48 | CRC: 32 | data |
//! ```

use std::io::{self, ErrorKind, Read};
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::Stream;

const BLOCK: u64 = 0x3141_5926_5359;
const END: u64 = 0x1772_4538_5090;
const MAGIC_BITS: usize = 48;
/// No compressor makes a longer block of its 900 kB.
const MAX_BLOCK_BYTES: usize = 2 << 20;
const READ_BYTES: u64 = 64 << 10;

/// Pattern n is the five bytes that follow the first n % 8 bits of a magic number.
static WHOLE_BYTES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let shifted =
        [BLOCK, END].map(|magic| [0, 1, 2, 3, 4, 5, 6, 7].map(|bits| magic << (16 + bits)));
    let patterns = shifted.as_flattened().iter().map(|word| word.to_be_bytes()[..5].to_vec());
    AhoCorasick::new(patterns).expect("they are few and short")
});

pub(super) struct Blocks {
    file: Stream<'static>,
    bytes: Vec<u8>,
    /// The bit of `bytes` that is next.
    at: usize,
    /// Within a stream: its header, and the CRC of its blocks so far.
    stream: Option<([u8; 4], u32)>,
}

impl Blocks {
    pub fn new(file: Stream<'static>) -> Self {
        Self { file, bytes: Vec::new(), at: 0, stream: None }
    }

    /// False at the end of the file.
    fn read_more(&mut self) -> io::Result<bool> {
        Ok(self.file.by_ref().take(READ_BYTES).read_to_end(&mut self.bytes)? > 0)
    }

    /// The number in these bits, which are at most 56.
    fn bits(&mut self, first: usize, count: usize) -> io::Result<u64> {
        let end = (first + count).div_ceil(8);
        while self.bytes.len() < end {
            self.read_more()?.then_some(()).ok_or(ErrorKind::UnexpectedEof)?;
        }
        let word =
            self.bytes[first / 8..end].iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        Ok(word >> (8 * end - first - count) & ((1 << count) - 1))
    }

    /// The bit at which the block at `self.at` ends.
    fn end_of_block(&mut self) -> io::Result<usize> {
        let mut from = (self.at + MAGIC_BITS) / 8 + 1;
        while from < MAX_BLOCK_BYTES {
            let Some(found) = WHOLE_BYTES.find(&self.bytes[from..]) else {
                from = from.max(self.bytes.len() - 4);
                self.read_more()?.then_some(()).ok_or(ErrorKind::UnexpectedEof)?;
                continue;
            };
            let bit = 8 * (from + found.start()) - found.pattern().as_usize() % 8;
            if let BLOCK | END = self.bits(bit, MAGIC_BITS)? {
                return Ok(bit);
            }
            from += found.start() + 1;
        }
        Err(ErrorKind::InvalidData.into())
    }

    fn next_block(&mut self) -> io::Result<Option<Vec<u8>>> {
        loop {
            self.bytes.drain(..self.at / 8);
            self.at %= 8;
            let Some((header, all_crc)) = self.stream else {
                if self.bytes.is_empty() && !self.read_more()? {
                    return Ok(None);
                }
                let header @ [b'B', b'Z', b'h', b'1'..=b'9'] =
                    (self.bits(0, 32)? as u32).to_be_bytes()
                else {
                    return Err(ErrorKind::InvalidData.into());
                };
                (self.at, self.stream) = (32, Some((header, 0)));
                continue;
            };
            let (start, crc) = (self.at, self.bits(self.at + MAGIC_BITS, 32)? as u32);
            match self.bits(start, MAGIC_BITS)? {
                END if crc == all_crc => {
                    (self.at, self.stream) = ((start + MAGIC_BITS + 32).next_multiple_of(8), None);
                }
                BLOCK => {
                    self.at = self.end_of_block()?;
                    self.stream = Some((header, all_crc.rotate_left(1) ^ crc));
                    return Ok(Some(stream_of(header, &self.bytes, start, self.at - start, crc)));
                }
                _ => return Err(ErrorKind::InvalidData.into()),
            }
        }
    }
}

/// A stream of the one block that has so many bits of `bytes`, from a bit of the first byte on.
fn stream_of(header: [u8; 4], bytes: &[u8], first: usize, count: usize, crc: u32) -> Vec<u8> {
    let shifted =
        bytes.windows(2).map(|pair| (u16::from_be_bytes([pair[0], pair[1]]) << first >> 8) as u8);
    let mut stream = Vec::from(header);
    stream.extend(shifted.take(count / 8 + 1));
    let (last, odd_bits) = (stream.pop().expect("a magic number follows"), count % 8);
    let trailer =
        u128::from(last) >> (8 - odd_bits) << 80 | u128::from(END) << 32 | u128::from(crc);
    stream.extend(&(trailer << (48 - odd_bits)).to_be_bytes()[..10 + odd_bits.div_ceil(8)]);
    stream
}

impl Iterator for Blocks {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_block().transpose()
    }
}
