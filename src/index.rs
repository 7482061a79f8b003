//! The side files that say where each document lies and where it came from.
//!
//! `.tokmill/train.docs` and `.tokmill/val.docs` hold one entry for each document, or for each part
//! of one that was cut apart, in output order. All fields are little-endian.
//!
//! ```text
//! | end: u64 | padding before: u32 | offset: u32 | origin: u64 | line: u64 | hash of the text: u128 |
//! ```
//!
//! `end` counts the split's tokens up to the end of the document, or its bytes if it is untokenized.
//! `offset` counts the document's tokens in earlier parts. `origin` is the byte offset of a line of
//! `.tokmill/origins`, which holds each input file's name as a JSON string.

use crate::Split;

pub(crate) const ORIGINS_PATH: &str = ".tokmill/origins";
pub(crate) const ENTRY_BYTES: usize = 48;

pub(crate) fn path(split: Split) -> String {
    format!(".tokmill/{split}.docs")
}

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub end: u64,
    pub padding_before: u32,
    pub offset: u32,
    pub origin: u64,
    pub line: u64,
    pub hash: u128,
}

impl Entry {
    pub fn to_bytes(self) -> [u8; ENTRY_BYTES] {
        let small = u64::from(self.offset) << 32 | u64::from(self.padding_before);
        let words =
            [self.end, small, self.origin, self.line, self.hash as u64, (self.hash >> 64) as u64];
        bytemuck::cast(words.map(u64::to_le))
    }

    pub fn from_bytes(bytes: [u8; ENTRY_BYTES]) -> Self {
        let words: [u64; 6] = bytemuck::cast(bytes);
        let [end, small, origin, line, low, high] = words.map(u64::from_le);
        let hash = u128::from(high) << 64 | u128::from(low);
        Self { end, padding_before: small as u32, offset: (small >> 32) as u32, origin, line, hash }
    }
}

/// The content of `.tokmill/origins`.
#[derive(Clone, Default)]
pub(crate) struct Origins {
    pub bytes: Vec<u8>,
    last_name: Option<(String, u64)>,
}

impl From<Vec<u8>> for Origins {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, last_name: None }
    }
}

impl Origins {
    /// Empty if no name begins there.
    pub fn name_at(&self, offset: u64) -> String {
        let line = self
            .bytes
            .get(offset as usize..)
            .and_then(|rest| rest.split(|&byte| byte == b'\n').next());
        line.and_then(|line| serde_json::from_slice(line).ok()).unwrap_or_default()
    }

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
