//! The side files that say where each document lies and where it came from.
//!
//! `.tokmill/train.docs` and `.tokmill/val.docs` hold one entry for each document, or for each part
//! of one that was cut apart, in output order. After 2²⁰ entries they go on in `train.1.docs` and
//! so on, which lets a cluster write them side by side. All fields are little-endian.
//!
//! ```text
//! | end: u64 | padding before: u32 | offset: u32 | origin: u64 | line: u64 | hash of the text: u128 |
//! ```
//!
//! `end` counts the split's tokens up to the end of the document, or its bytes if it is untokenized.
//! `offset` counts the document's tokens in earlier parts. `origin` is the byte offset of a line of
//! `.tokmill/origins`, which holds each input file's name as a JSON string.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::layout::{Item, Placed};
use crate::io::spill::{Scratch, SpillVec};
use crate::{Result, Split};

pub(crate) const ENTRY_BYTES: usize = 48;

pub(crate) const FILE_ENTRIES: u64 = 1 << 20;

/// The path of the file that has this entry.
pub(crate) fn path(split: Split, entry: u64) -> String {
    match entry / FILE_ENTRIES {
        0 => format!(".tokmill/{split}.docs"),
        number => format!(".tokmill/{split}.{number}.docs"),
    }
}

/// The entries for these items of a split. `last_end` is the end of the entry before them.
pub(crate) fn entries(
    items: impl Iterator<Item = Result<Placed>>,
    mut last_end: u64,
) -> impl Iterator<Item = Result<Entry>> {
    let parts = items.filter(|found| !found.as_ref().is_ok_and(|one| one.item.is_padding()));
    parts.map(move |placed| {
        let Placed { end, item: Item { length, offset, origin, line, hash, .. } } = placed?;
        let padding_before = (end - length - std::mem::replace(&mut last_end, end)) as u32;
        Ok(Entry { end, padding_before, offset, origin, line, hash })
    })
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Entry {
    pub end: u64,
    pub padding_before: u32,
    pub offset: u32,
    pub origin: u64,
    pub line: u64,
    /// The low half first.
    pub hash: [u64; 2],
}

impl Entry {
    pub fn to_bytes(self) -> [u8; ENTRY_BYTES] {
        let small = u64::from(self.offset) << 32 | u64::from(self.padding_before);
        let words = [self.end, small, self.origin, self.line, self.hash[0], self.hash[1]];
        bytemuck::cast(words.map(u64::to_le))
    }

    pub fn from_bytes(bytes: [u8; ENTRY_BYTES]) -> Self {
        let words: [u64; 6] = bytemuck::cast(bytes);
        let [end, small, origin, line, hash @ ..] = words.map(u64::from_le);
        Self { end, padding_before: small as u32, offset: (small >> 32) as u32, origin, line, hash }
    }
}

/// The content of `.tokmill/origins`.
pub(crate) struct Origins {
    pub bytes: SpillVec<u8>,
    /// The ranges of it that name files of conversations, as the manifest has them.
    pub conversations: Vec<[u64; 2]>,
    cursor: OriginsCursor,
}

/// The end of the origins so far, and the name that was added last, with its offset.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct OriginsCursor {
    pub end: u64,
    pub last_name: Option<(String, u64)>,
}

impl OriginsCursor {
    /// The offset of `name`. Unless it was the last name, `append` is given its new line.
    pub fn offset_of(
        &mut self,
        name: &str,
        append: impl FnOnce(&[u8]) -> Result<()>,
    ) -> Result<u64> {
        if let Some((_, offset)) = self.last_name.as_ref().filter(|(last, _)| last == name) {
            return Ok(*offset);
        }
        let (offset, line) = (self.end, format!("{}\n", serde_json::Value::from(name)));
        append(line.as_bytes())?;
        *self = Self { end: offset + line.len() as u64, last_name: Some((name.into(), offset)) };
        Ok(offset)
    }
}

impl Origins {
    pub fn new(scratch: &Scratch) -> Result<Self> {
        let bytes = SpillVec::new(scratch)?;
        Ok(Self { bytes, conversations: Vec::new(), cursor: OriginsCursor::default() })
    }

    /// The name that begins at this offset. It is empty if none does.
    pub fn name_at(&self, offset: u64) -> Result<String> {
        let rest = self.bytes.values(offset..self.bytes.len());
        let line =
            rest.take_while(|byte| !matches!(byte, Ok(b'\n'))).collect::<Result<Vec<_>>>()?;
        Ok(serde_json::from_slice(&line).unwrap_or_default())
    }

    /// The offset of `name`, which is added unless it was the last one added.
    pub fn offset_of(&mut self, name: &str) -> Result<u64> {
        self.cursor.end = self.bytes.len();
        self.cursor.offset_of(name, |line| self.bytes.extend(line))
    }
}
