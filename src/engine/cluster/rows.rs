//! Packing, and the split and shuffle of rows, across lanes.

use super::lane::{HASHES, Lane, Letter, scaled};
use super::ranking::{Ranked, first_reaching};
use crate::Result;
use crate::arrange::Rows;
use crate::arrange::pack::{self, WINDOW_DOCUMENTS};
use crate::job::Tail;
use crate::work::layout::Placed;

fn rows<'a>(lane: &Lane<'a>) -> Rows<'a> {
    let settings = lane.job.settings;
    Rows { settings, tokens: settings.seq_len.expect("these steps are for rows") }
}

/// Gives each lane whole windows of best-fit.
pub(super) fn send_windows(lane: &mut Lane) -> Result<()> {
    let (mut outbox, size) = (lane.outbox()?, WINDOW_DOCUMENTS as u64);
    for (split, layout) in lane.take_splits()?.iter().enumerate() {
        let (mut next, windows) =
            (lane.earlier[split].filled, lane.whole[split].filled.div_ceil(size));
        for placed in layout.items.all() {
            let item = placed?.item;
            if item.length > 0 {
                let letter = Letter { split: split as u64, key: next, arrival: 0, item };
                outbox.push(scaled(next / size, windows.into(), lane.count), letter)?;
                next += 1;
            }
        }
    }
    lane.send(outbox)
}

pub(super) fn pack(lane: &mut Lane) -> Result<()> {
    let Rows { settings, tokens } = rows(lane);
    for (split, documents) in lane.take_splits()?.into_iter().enumerate() {
        lane.splits[split] =
            pack::pack(documents, tokens, settings.pack.unwrap_or_default(), lane.scratch)?;
    }
    Ok(())
}

/// Makes the tokens of each whole split a multiple of `size`.
fn end(lane: &mut Lane, size: u64) -> Result<()> {
    for (layout, whole) in lane.splits.iter_mut().zip(&mut lane.whole) {
        let tokens = &mut whole.size.tokens;
        if lane.job.settings.tail == Tail::Drop {
            *tokens = *tokens / size * size;
            layout.truncate(*tokens)?;
        } else {
            *tokens = tokens.next_multiple_of(size);
            layout.pad(if lane.number + 1 == lane.count { *tokens - layout.end } else { 0 })?;
        }
    }
    Ok(())
}

pub(super) fn end_rows(lane: &mut Lane) -> Result<()> {
    end(lane, rows(lane).tokens)
}

pub(super) fn end_chunks(lane: &mut Lane) -> Result<()> {
    let Some(chunk) = lane.job.settings.chunk_tokens() else {
        return Ok(());
    };
    end(lane, chunk)?;
    lane.job.refuse_short(lane.whole.map(|split| split.size), "chunk", chunk, "--shard-tokens")
}

pub(super) fn check_rows(lane: &mut Lane) -> Result<()> {
    lane.job.refuse_short(lane.whole.map(|split| split.size), "row", rows(lane).tokens, "--seq-len")
}

/// Of the rows that begin in this lane, for holding some out.
pub(super) fn send_places(lane: &mut Lane) -> Result<()> {
    let (rows, mut outbox, train) = (rows(lane), lane.outbox::<Ranked>()?, &lane.splits[0]);
    for [key, row] in (train.start.div_ceil(rows.tokens)..train.end.div_ceil(rows.tokens))
        .map(|row| rows.place(row))
    {
        outbox.push(scaled(key, HASHES, lane.count), [0, key, row, 1])?;
    }
    lane.send(outbox)
}

/// Holds rows out, and sends them to be shuffled.
pub(super) fn arrange(lane: &mut Lane) -> Result<()> {
    let (rows, mut outbox, [train, given]) = (rows(lane), lane.outbox()?, lane.take_splits()?);
    let last_held_out = match rows.to_hold_out(lane.whole[0].size.tokens / rows.tokens) {
        0 => None,
        count => first_reaching(lane, count)?,
    };
    // Validation comes as documents or is held out as rows, and never both.
    let val = if last_held_out.is_some() { (&train, true, 1) } else { (&given, false, 1) };
    let shuffles = rows.settings.shuffle.has_sequences();
    for (packed, is_held_out, split) in [(&train, false, 0), val] {
        rows.choose(
            packed,
            last_held_out,
            is_held_out,
            |key, Placed { end, item }| match shuffles {
                true => outbox.push(
                    scaled(key, HASHES, lane.count),
                    Letter { split, key, arrival: end, item },
                ),
                false => lane.splits[split as usize].push(item),
            },
        )?;
    }
    if shuffles { lane.send(outbox) } else { Ok(()) }
}
