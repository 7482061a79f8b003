//! Splits and shuffles rows, as documents were before they were packed.

use super::{Arrangement, Ordered};
use crate::Result;
use crate::base::hash;
use crate::base::ranges::cut_at_multiples;
use crate::io::spill::{Scratch, Sorter};
use crate::job::{Settings, SplitBy, Val};
use crate::work::layout::{Layout, Placed};

/// Stands for the source in the key of a row, so that it is unrelated to any document's.
const ROWS: u64 = u64::MAX;

/// Whether rows are shuffled or held out.
pub(crate) fn moves_rows(settings: &Settings) -> bool {
    settings.shuffle.has_sequences() || settings.split_by == SplitBy::Sequence
}

#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub settings: &'a Settings,
    /// In each.
    pub tokens: u64,
}

impl Rows<'_> {
    /// How many of so many are held out.
    pub fn to_hold_out(self, rows: u64) -> u64 {
        match self.settings.val {
            _ if self.settings.split_by != SplitBy::Sequence => 0,
            Val::Fraction(share) => (share * rows as f64) as u64,
            Val::Tokens(tokens) => tokens.div_ceil(self.tokens).min(rows),
        }
    }

    /// Rows are held out in the order of this.
    pub fn place(self, row: u64) -> [u64; 2] {
        [hash::of_words([self.settings.seed, ROWS, row, 1]), row]
    }

    /// Calls `visit` with each part of a row that is held out, or else with each other, and with
    /// the row's sort key.
    pub fn choose(
        self,
        packed: &Layout,
        last_held_out: Option<[u64; 2]>,
        is_val: bool,
        mut visit: impl FnMut(u64, Placed) -> Result<()>,
    ) -> Result<()> {
        packed.each(|placed| {
            let start = placed.place().start;
            for part in cut_at_multiples(placed.place(), self.tokens) {
                let row = part.start / self.tokens;
                let is_held_out = last_held_out.is_some_and(|last| self.place(row) <= last);
                if is_held_out == is_val && !part.is_empty() {
                    let item = placed.item.slice(part.start - start..part.end - start);
                    let key = hash::of_words([self.settings.seed, ROWS, row, 0]);
                    visit(key, Placed { end: part.end, item })?;
                }
            }
            Ok(())
        })
    }
}

/// Shuffles the rows of `packed`, if the settings say so. With `may_split`, also holds some out.
pub(crate) fn arrange_rows(
    packed: Layout,
    row_tokens: u64,
    settings: &Settings,
    may_split: bool,
    scratch: &Scratch,
) -> Result<Arrangement> {
    let (rows, count) = (Rows { settings, tokens: row_tokens }, packed.end / row_tokens);
    let (mut to_hold_out, mut last_held_out) =
        (u64::from(may_split) * rows.to_hold_out(count), None);
    if to_hold_out > 0 {
        let mut by_place = Sorter::new(scratch, count)?;
        (0..count).try_for_each(|row| by_place.push(rows.place(row)))?;
        by_place.each(|place| {
            if to_hold_out > 0 {
                (last_held_out, to_hold_out) = (Some(place), to_hold_out - 1);
            }
            Ok(())
        })?;
    }
    let chosen = |is_val: bool| {
        let shuffles = settings.shuffle.has_sequences();
        let mut split = Ordered::new(shuffles, packed.items.len() + count, scratch)?;
        let push = |key, part: Placed| split.push(key, part.item);
        rows.choose(&packed, last_held_out, is_val, push).map(|()| split)
    };
    let val = if last_held_out.is_some() { chosen(true)?.finish() } else { Layout::new(scratch) }?;
    let train = chosen(false)?;
    drop(packed);
    Ok(Arrangement { train: train.finish()?, val })
}
