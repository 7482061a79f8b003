//! The side files that say where each document lies and where it came from.
//!
//! `.tokmill/train.docs` and `.tokmill/val.docs` hold one entry for each document, in output order.
//! All fields are little-endian.
//!
//! ```text
//! | end: u64 | origin: u64 | line: u64 | hash of the text: u128 |
//! ```
//!
//! `end` counts the split's tokens up to the end of the document, or its bytes if it is untokenized.
//! `origin` is the byte offset of a line of `.tokmill/origins`, which holds each input file's name
//! as a JSON string.

use crate::Split;

pub(crate) const ORIGINS_PATH: &str = ".tokmill/origins";
pub(crate) const ENTRY_BYTES: usize = 40;

pub(crate) fn path(split: Split) -> String {
    format!(".tokmill/{split}.docs")
}

pub(crate) struct Entry {
    pub end: u64,
    pub origin: u64,
    pub line: u64,
    pub hash: u128,
}

impl Entry {
    pub fn to_bytes(&self) -> [u8; ENTRY_BYTES] {
        let hash = [self.hash as u64, (self.hash >> 64) as u64];
        bytemuck::cast([self.end, self.origin, self.line, hash[0], hash[1]].map(u64::to_le))
    }

    pub fn from_bytes(bytes: [u8; ENTRY_BYTES]) -> Self {
        let words: [u64; 5] = bytemuck::cast(bytes);
        let [end, origin, line, low, high] = words.map(u64::from_le);
        Self { end, origin, line, hash: u128::from(high) << 64 | u128::from(low) }
    }
}

/// The content of `.tokmill/origins`.
#[derive(Default)]
pub(crate) struct Origins {
    pub bytes: Vec<u8>,
    last_name: Option<(String, u64)>,
}

impl Origins {
    /// The offset of `name`, which is added unless it was the last one added.
    pub fn offset_of(&mut self, name: &str) -> u64 {
        if let Some((_, offset)) = self.last_name.as_ref().filter(|(last, _)| last == name) {
            return *offset;
        }
        let offset = self.bytes.len() as u64;
        serde_json::to_writer(&mut self.bytes, name).expect("a string is valid JSON");
        self.bytes.push(b'\n');
        self.last_name = Some((name.into(), offset));
        offset
    }
}
