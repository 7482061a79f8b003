//! Hashes whose results hold across releases. XXH3's are fixed by its specification.

use twox_hash::{XxHash3_64, XxHash3_128};

/// Identifies a document by its text.
pub(crate) fn of_text(text: &str) -> [u64; 2] {
    halves(checksum(text.as_bytes()))
}

/// The value of the [`Checksum`] of these bytes, which is quicker to take in one go.
pub(crate) fn checksum(bytes: &[u8]) -> u128 {
    XxHash3_128::oneshot(bytes)
}

/// The low one first.
pub(crate) fn halves(hash: u128) -> [u64; 2] {
    [hash as u64, (hash >> 64) as u64]
}

pub(crate) fn of_bytes(bytes: &[u8]) -> u64 {
    XxHash3_64::oneshot(bytes)
}

/// Hashes `words` as little-endian bytes.
pub(crate) fn of_words(words: [u64; 4]) -> u64 {
    of_bytes(words.map(u64::to_le_bytes).as_flattened())
}

/// Hashes two numbers with one multiplication, for loops that would spend their time in XXH3. The
/// constants come from the digits of π.
#[inline(always)]
pub(crate) fn mixed(one: u64, other: u64) -> u64 {
    let product =
        u128::from(one ^ 0x243f_6a88_85a3_08d3) * u128::from(other ^ 0xa409_3822_299f_31d1);
    product as u64 ^ (product >> 64) as u64
}

/// A running XXH3-128.
#[derive(Default)]
pub(crate) struct Checksum(XxHash3_128);

impl Checksum {
    pub fn of(bytes: &[u8]) -> Self {
        let mut checksum = Self::default();
        checksum.add(bytes);
        checksum
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.0.write(bytes);
    }

    pub fn add_ids(&mut self, ids: &[u32]) {
        self.add(Vec::from_iter(ids.iter().map(|id| id.to_le_bytes())).as_flattened());
    }

    pub fn value(&self) -> u128 {
        self.0.finish_128()
    }

    /// As `xxhsum -H2` prints it.
    pub fn hex(&self) -> String {
        format!("{:032x}", self.value())
    }
}
