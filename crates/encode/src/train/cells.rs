//! All words in one array, with a cell for each byte, and an edge before and after each word.
//!
//! A token is written in its first cell and in its last, so its neighbours are found at once, however
//! long the word is. A *seam* is the place where the right token of a pair begins.
//!
//! ```text
//! bytes:  |    |  t |  h |  e |  n |    |
//! cells:  |EDGE| the|    | the|  n |EDGE|      the pair (the, n) has a seam at 4
//!
//! cell:   | the word's count: 11 bits | token: 21 bits |
//! ```

use super::tokens::Tokens;
use super::words::{Size, WordCounts};
use crate::cpu::prefetch_at;
use crate::merge::ID_LIMIT;
use crate::table::Table;

/// The token of the cell between two words. It has all bits of a token set.
pub(super) const EDGE: u32 = ID_LIMIT;
const TOKEN_BITS: u32 = EDGE.count_ones();
/// A cell with this count belongs to one of the few words whose count is kept apart.
const FREQUENT: u32 = u32::MAX >> TOKEN_BITS;

pub(super) struct CellTable {
    cells: Table<u32>,
    /// The first cell and the count of each frequent word, in order.
    frequent: Table<[u64; 2]>,
    frequent_words: usize,
}

/// A view of the table, which is quicker to index.
pub(super) struct Cells<'a> {
    cells: &'a mut [u32],
    frequent: &'a [[u64; 2]],
}

impl Size {
    pub(super) fn cells(self) -> u64 {
        self.bytes + self.words + 1
    }

    pub(super) fn cell_table_bytes(self) -> u64 {
        4 * self.cells() + 16 * self.words
    }
}

impl CellTable {
    /// Calls `visit` with each word and its count too.
    pub fn new(words: WordCounts, tokens: &Tokens, mut visit: impl FnMut(&[u8], u64)) -> Self {
        let (size, of_bytes) = (words.size(), tokens.of_bytes());
        let mut table = Table::exact(size.cells() as usize);
        let mut frequent = Table::with_small_pages(size.words as usize);
        let (cells, mut start, mut frequent_words) = (&mut *table, 1, 0);
        cells[0] = EDGE;
        words.drain(|word, count| {
            if count >= FREQUENT.into() {
                frequent[frequent_words] = [start as u64, count];
                frequent_words += 1;
            }
            let high_bits = (count.min(FREQUENT.into()) as u32) << TOKEN_BITS;
            for (cell, &byte) in cells[start..].iter_mut().zip(word) {
                *cell = high_bits | of_bytes[usize::from(byte)];
            }
            cells[start + word.len()] = EDGE;
            start += word.len() + 1;
            visit(word, count);
        });
        Self { cells: table, frequent, frequent_words }
    }

    #[inline(always)]
    pub fn view(&mut self) -> Cells<'_> {
        Cells { cells: &mut self.cells, frequent: &self.frequent[..self.frequent_words] }
    }
}

impl Cells<'_> {
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    #[inline(always)]
    pub fn token(&self, place: usize) -> u32 {
        self.cells[place] & EDGE
    }

    #[inline(always)]
    pub fn set_token(&mut self, place: usize, token: u32) {
        self.cells[place] = self.cells[place] & !EDGE | token;
    }

    /// How often the word at this place occurs.
    #[inline(always)]
    pub fn count(&self, place: usize) -> u64 {
        match self.cells[place] >> TOKEN_BITS {
            FREQUENT => {
                let after = self.frequent.partition_point(|&[start, _]| start <= place as u64);
                self.frequent[after - 1][1]
            }
            count => count.into(),
        }
    }

    /// The cells that a merge reads may lie in two cache lines.
    #[inline(always)]
    pub fn prefetch_around(&self, seam: usize) {
        prefetch_at(self.cells, seam.wrapping_sub(4));
        prefetch_at(self.cells, seam + 4);
    }

    /// Calls `visit` with the token before each seam, and its place. `lengths` has those of the tokens.
    #[inline(always)]
    pub fn each_seam(&self, lengths: &[u32], mut visit: impl FnMut(usize, usize)) {
        let mut start = 1;
        while start < self.len() {
            let token = self.token(start) as usize;
            start += lengths[token] as usize;
            match self.token(start) {
                EDGE => start += 1,
                _ => visit(token, start),
            }
        }
    }
}
