//! Splits and shuffles rows, as documents were before they were packed.

use super::{Arrangement, Ordered};
use crate::config::{Settings, SplitBy, Val};
use crate::layout::{Layout, cut_at_multiples};
use crate::spill::{Scratch, Sorter};
use crate::{Result, hash};

/// Stands for the source in the key of a row, so that it is unrelated to any document's.
const ROWS: u64 = u64::MAX;

/// Shuffles the rows of `packed`, if the settings say so. With `may_split`, also holds some out.
pub(crate) fn arrange_rows(
    packed: Layout,
    row_tokens: u64,
    settings: &Settings,
    may_split: bool,
    scratch: &Scratch,
) -> Result<Arrangement> {
    let rows = packed.length / row_tokens;
    let key = |row: u64, purpose: u64| hash::of_words([settings.seed, ROWS, row, purpose]);
    let mut to_hold_out = match settings.val {
        _ if !may_split || settings.split_by != SplitBy::Sequence => 0,
        Val::Fraction(share) => (share * rows as f64) as u64,
        Val::Tokens(tokens) => tokens.div_ceil(row_tokens),
    };
    let mut last_held_out = None;
    if to_hold_out > 0 {
        let mut by_place = Sorter::new(scratch, rows)?;
        (0..rows).try_for_each(|row| by_place.push([key(row, 1), row]))?;
        by_place.each(|place| {
            if to_hold_out > 0 {
                (last_held_out, to_hold_out) = (Some(place), to_hold_out - 1);
            }
            Ok(())
        })?;
    }
    let is_held_out = |row| last_held_out.is_some_and(|last| [key(row, 1), row] <= last);

    let chosen = |is_val: bool| {
        let shuffles = settings.shuffle.has_sequences();
        let mut split = Ordered::new(shuffles, packed.items.len() + rows, scratch)?;
        for placed in packed.items.all() {
            let (start, placed) = placed.map(|placed| (placed.place().start, placed))?;
            for part in cut_at_multiples(placed.place(), row_tokens) {
                let row = part.start / row_tokens;
                if is_held_out(row) == is_val && !part.is_empty() {
                    split.push(
                        key(row, 0),
                        placed.item.slice(part.start - start..part.end - start),
                    )?;
                }
            }
        }
        Ok::<_, crate::Error>(split)
    };
    let val = if last_held_out.is_some() { chosen(true)?.finish() } else { Layout::new(scratch) }?;
    let train = chosen(false)?;
    drop(packed);
    Ok(Arrangement { train: train.finish()?, val })
}
