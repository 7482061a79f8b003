//! The table for what is too long for the short one: most words of most other scripts.
//!
//! ```text
//! slot, one cache line:  | pre-token's bytes: 1 | ids' bytes: 1 | pre-token | ids | unused |
//! ```

use super::padded::PaddedIds;
use crate::cpu::prefetch;
use crate::table::Table;

type Slot = [u8; 64];

pub(super) struct WideTable(Table<Slot>);

impl WideTable {
    pub fn new(bytes: usize) -> Self {
        Self(Table::new(bytes / size_of::<Slot>()))
    }

    fn place(&self, hash: u32) -> usize {
        hash as usize & (self.0.len() - 1)
    }

    pub fn prefetch(&self, hash: u32) {
        prefetch(&self.0[self.place(hash)]);
    }

    pub fn ids(&self, hash: u32, pretoken: &[u8]) -> Option<PaddedIds<'_>> {
        let [length, id_bytes, content @ ..] = &self.0[self.place(hash)];
        if usize::from(*length) != pretoken.len() {
            return None;
        }
        let (found, rest) = content.split_at(pretoken.len());
        (found == pretoken).then(|| PaddedIds { bytes: rest, id_bytes: usize::from(*id_bytes) })
    }

    /// If they fit.
    pub fn add(&mut self, hash: u32, pretoken: &[u8], ids: &[u8]) {
        let place = self.place(hash);
        let [length, id_bytes, content @ ..] = &mut self.0[place];
        if let Some(used) = content.get_mut(..pretoken.len() + ids.len()) {
            used[..pretoken.len()].copy_from_slice(pretoken);
            used[pretoken.len()..].copy_from_slice(ids);
            (*length, *id_bytes) = (pretoken.len() as u8, ids.len() as u8);
        }
    }
}
