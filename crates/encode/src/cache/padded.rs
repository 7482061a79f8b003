//! Moves the few ids of a pre-token as one block, since a copy of the exact length mispredicts.

use crate::model::Encoded;

pub(super) const BLOCK_BYTES: usize = 16;

/// The ids of one pre-token, and whatever follows them in memory.
#[derive(Clone, Copy)]
pub(super) struct PaddedIds<'a> {
    pub bytes: &'a [u8],
    pub id_bytes: usize,
}

impl<'a> PaddedIds<'a> {
    #[inline(always)]
    pub fn of(encoded: &'a Encoded, pretoken: usize) -> Self {
        let range = encoded.range(pretoken);
        Self { bytes: &encoded.bytes[range.start..], id_bytes: range.len() }
    }

    #[inline(always)]
    pub fn exact(self) -> &'a [u8] {
        &self.bytes[..self.id_bytes]
    }

    /// `None` if the ids are longer than a block, or too little follows them.
    #[inline(always)]
    pub fn block(self) -> Option<&'a [u8; BLOCK_BYTES]> {
        self.bytes.first_chunk().filter(|_| self.id_bytes <= BLOCK_BYTES)
    }

    #[inline(always)]
    pub fn append_to(self, out: &mut Vec<u8>) {
        let end = out.len() + self.id_bytes;
        match self.block() {
            Some(block) => out.extend_from_slice(block),
            None => out.extend_from_slice(self.exact()),
        }
        out.truncate(end);
    }
}
