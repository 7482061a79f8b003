//! XXH3, whose results are fixed by its specification and so hold across releases.

use twox_hash::{XxHash3_64, XxHash3_128};

/// Identifies a document by its text.
pub(crate) fn of_text(text: &str) -> u128 {
    XxHash3_128::oneshot(text.as_bytes())
}

/// Hashes `words` as little-endian bytes.
pub(crate) fn of_words(words: [u64; 4]) -> u64 {
    XxHash3_64::oneshot(words.map(u64::to_le_bytes).as_flattened())
}

/// A running XXH3-128.
#[derive(Default)]
pub(crate) struct Checksum(XxHash3_128);

impl Checksum {
    pub fn add(&mut self, bytes: &[u8]) {
        self.0.write(bytes);
    }

    pub fn value(&self) -> u128 {
        self.0.finish_128()
    }

    /// As `xxhsum -H2` prints it.
    pub fn hex(&self) -> String {
        format!("{:032x}", self.value())
    }
}
