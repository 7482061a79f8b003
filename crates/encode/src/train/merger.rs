//! Merges the most frequent pair of tokens, again and again. Of equal ones, the lowest tokens win.
//!
//! Each pair has a list of its seams in the [cells](super::cells). A merge visits only those, and
//! makes the whole lists of the pairs that it gives rise to. Every visit that changes a cell leaves
//! one token fewer, so all merges together take time that is linear in the bytes of the words.

use std::ops::Range;

use super::cells::{CellTable, Cells, EDGE};
use super::neighbours::Neighbours;
use super::pairs::Pairs;
use super::tokens::{Pair, Tokens};
use super::words::{Size, WordCounts};
use crate::table::Table;

/// A cell is prefetched so many seams before its turn.
const PREFETCH_SEAMS: usize = 16;
/// So many pairs are kept besides two for each merge that is still to come.
const SPARE_PAIRS: usize = 4096;
const BYTE_PAIRS: usize = 1 << 16;

/// Finds the merges of a set of words.
pub struct Merger {
    tokens: Tokens,
    wanted_tokens: usize,
    spare_pairs: usize,
    cells: CellTable,
    /// The lists of seams, each in ascending order. A seam stays listed after a merge has closed it.
    /// There is room for two for each cell.
    seams: Table<u32>,
    used_seams: usize,
    pairs: Pairs,
    /// The tokens before the newest one, and those after it.
    before: Neighbours,
    after: Neighbours,
}

impl Size {
    /// Whether a [`Merger`] can number the cells of these words in 32 bits.
    pub fn can_be_merged(self) -> bool {
        self.cells() < u32::MAX.into()
    }

    /// The most memory that a [`Merger`] takes to make so many tokens of these words.
    pub fn merging_bytes(self, wanted_tokens: u64) -> u64 {
        // The queue holds twice what is kept, and one merge adds up to two pairs for each token.
        let pairs = (2 * SPARE_PAIRS as u64 + 4 * wanted_tokens)
            .max(BYTE_PAIRS as u64)
            .min(2 * self.cells());
        let of_tables = self.cell_table_bytes() + (8 * self.cells()).max(self.counting_bytes());
        of_tables + Pairs::BYTES_EACH * pairs + 64 * wanted_tokens + (4 << 20)
    }
}

impl Merger {
    /// Will add to `tokens` until there are `wanted_tokens`.
    pub fn new(words: WordCounts, tokens: Tokens, wanted_tokens: usize) -> Self {
        Self::with_spare_pairs(words, tokens, wanted_tokens, SPARE_PAIRS)
    }

    pub(super) fn with_spare_pairs(
        words: WordCounts,
        tokens: Tokens,
        wanted_tokens: usize,
        spare_pairs: usize,
    ) -> Self {
        assert!(words.size().can_be_merged());
        let (of_bytes, seams) = (tokens.of_bytes(), 2 * words.size().cells() as usize);
        let mut byte_pairs = Neighbours::new(BYTE_PAIRS);
        let cells = CellTable::new(words, &tokens, |word, count| {
            for two in word.windows(2) {
                byte_pairs.meet(
                    byte_pair(of_bytes[usize::from(two[0])], of_bytes[usize::from(two[1])]),
                    count,
                );
            }
        });
        let mut merger = Self {
            seams: Table::exact(seams),
            used_seams: 0,
            pairs: Pairs::new(),
            before: Neighbours::new(wanted_tokens),
            after: Neighbours::new(wanted_tokens),
            tokens,
            wanted_tokens,
            spare_pairs,
            cells,
        };
        merger.list_byte_pairs(byte_pairs);
        merger
    }

    /// While all tokens are bytes, one array has room for every pair, and one pass lists them all.
    fn list_byte_pairs(&mut self, mut byte_pairs: Neighbours) {
        let Self { tokens, cells, seams, used_seams, pairs, .. } = self;
        byte_pairs.track(|both| [both >> 8, both & 0xff], tokens, pairs, used_seams);
        let (cells, seams) = (cells.view(), &mut **seams);
        for seam in 1..cells.len() {
            byte_pairs.list_seam(byte_pair(cells.token(seam - 1), cells.token(seam)), seam, seams);
        }
        self.trim_pairs();
    }

    /// Makes the next merge. Returns false if there are enough tokens, or no pair is left.
    pub fn merge_next(&mut self) -> bool {
        while self.tokens.count() < self.wanted_tokens {
            match self.pairs.take_best() {
                // A merge lists up to two new seams for each that it closes, and one for each cell.
                Some((pair, list))
                    if self.used_seams + (self.seams.len() / 2).min(2 * list.len())
                        <= self.seams.len() =>
                {
                    self.merge(pair, list);
                    return true;
                }
                None if !self.pairs.has_forgotten_any() => break,
                _ => self.count_all_pairs(),
            }
        }
        false
    }

    /// The tokens so far.
    pub fn into_tokens(self) -> Tokens {
        self.tokens
    }

    fn trim_pairs(&mut self) {
        self.pairs.trim(self.spare_pairs + 2 * (self.wanted_tokens - self.tokens.count()));
    }

    /// Starts afresh from the cells, with no floor and no closed seam in any list.
    fn count_all_pairs(&mut self) {
        (self.pairs, self.used_seams) = (Pairs::new(), 0);
        for (left, group) in (0..).zip(self.group_seams_by_left_token()) {
            let Self { tokens, cells, seams, used_seams, pairs, after, .. } = self;
            let (cells, seams) = (&cells.view(), &mut **seams);
            for at in group.clone() {
                let seam = seam_at(seams, at, cells);
                after.meet(cells.token(seam), cells.count(seam));
            }
            after.track(|right| [left, right], tokens, pairs, used_seams);
            for at in group {
                let seam = seam_at(seams, at, cells);
                after.list_seam(cells.token(seam), seam, seams);
            }
            after.clear();
            self.trim_pairs();
        }
    }

    /// Sorts all seams into the second half of their table. Returns the stretch of each left token.
    fn group_seams_by_left_token(&mut self) -> Vec<Range<usize>> {
        let (cells, lengths, seams) = (self.cells.view(), &self.tokens.lengths, &mut *self.seams);
        let mut groups = vec![0..0; lengths.len()];
        cells.each_seam(lengths, |left, _| groups[left].end += 1);
        let mut start = cells.len();
        for group in &mut groups {
            start += std::mem::replace(group, start..start).end;
        }
        cells.each_seam(lengths, |left, seam| {
            seams[groups[left].end] = seam as u32;
            groups[left].end += 1;
        });
        groups
    }

    fn merge(&mut self, pair @ [left, right]: Pair, list: Range<usize>) {
        let merged = self.tokens.add(pair);
        let closed = self.close_seams(pair, merged, list);

        let Self { tokens, cells, seams, used_seams, pairs, before, after, .. } = self;
        for (token, count) in before.counts() {
            pairs.subtract([if token == merged { right } else { token }, left], count);
        }
        for (token, count) in after.counts() {
            pairs.subtract([right, token], count);
        }
        before.track(|token| [token, merged], tokens, pairs, used_seams);
        after.track(|token| [merged, token], tokens, pairs, used_seams);

        let (cells, seams) = (&cells.view(), &mut **seams);
        let length = tokens.lengths[merged as usize] as usize;
        for at in closed {
            let start = seam_at(seams, at, cells);
            before.list_seam(cells.token(start - 1), start, seams);
            after.list_seam(cells.token(start + length), start + length, seams);
        }
        before.clear();
        after.clear();
        self.trim_pairs();
    }

    /// Writes `merged` over each occurrence of the pair, and meets its neighbours. Returns the part
    /// of `list` that now says where each of the new tokens starts.
    fn close_seams(
        &mut self,
        [left, right]: Pair,
        merged: u32,
        list: Range<usize>,
    ) -> Range<usize> {
        let Self { tokens, cells, seams, before, after, .. } = self;
        let (cells, seams, mut closed) = (&mut cells.view(), &mut **seams, list.start..list.start);
        let [left_length, right_length] =
            [left, right].map(|token| tokens.lengths[token as usize] as usize);
        for &seam in &seams[list.clone()][..list.len().min(PREFETCH_SEAMS)] {
            cells.prefetch_around(seam as usize);
        }
        for at in list {
            let seam = seam_at(seams, at, cells);
            if cells.token(seam - 1) != left || cells.token(seam) != right {
                continue;
            }
            let (start, end) = (seam - left_length, seam + right_length);
            let count = cells.count(seam);
            let (previous, next) = (cells.token(start - 1), cells.token(end));
            if previous != EDGE {
                before.meet(previous, count);
            }
            // If the pair follows again, this token is met as the neighbour before that one.
            if next != EDGE && (next != left || cells.token(end + left_length) != right) {
                after.meet(next, count);
            }
            // The two cells at the seam are overwritten too, so that no list takes it for open.
            for place in [start, seam - 1, seam, end - 1] {
                cells.set_token(place, merged);
            }
            seams[closed.end] = start as u32;
            closed.end += 1;
        }
        closed
    }
}

/// The number of a pair of bytes. With an edge on either side, it is beyond all of those.
#[inline(always)]
fn byte_pair(left: u32, right: u32) -> u32 {
    left << 8 | right
}

/// Returns `seams[at]`, and prefetches the cells of a later seam.
#[inline(always)]
fn seam_at(seams: &[u32], at: usize, cells: &Cells) -> usize {
    if let Some(&later) = seams.get(at + PREFETCH_SEAMS) {
        cells.prefetch_around(later as usize);
    }
    seams[at] as usize
}
