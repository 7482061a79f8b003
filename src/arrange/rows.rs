//! Packs the documents into rows, and then splits and shuffles those as documents were before.

use super::pack::{self, WINDOW_DOCUMENTS};
use super::partition::{KeyedItem, Partition};
use super::per_source;
use super::ranking::{self, Rank, RankedItem};
use crate::base::hash;
use crate::base::ranges::{HASH_END, cut_at_multiples};
use crate::base::words::counted;
use crate::job::{SplitBy, Tail, Val};
use crate::work::layout::Placed;
use crate::{Error, Result, Split};

/// Stands for the source in the key of a row, so that it is unrelated to any document's.
const ROWS: u64 = u64::MAX;

fn row_tokens(partition: &Partition) -> u64 {
    partition.job.settings.seq_len.expect("these steps are for rows")
}

/// Gives each partition whole windows of best-fit.
pub(super) fn send_windows(partition: &mut Partition) -> Result<()> {
    let (mut outbox, window) = (partition.outbox()?, WINDOW_DOCUMENTS as u64);
    for (split, layout) in partition.take_splits()?.into_iter().enumerate() {
        if per_source::applies(partition, split) {
            partition.state.splits[split] = layout;
            continue;
        }
        let windows = partition.whole[split].size.filled_items.div_ceil(window);
        let mut key = partition.earlier[split].size.filled_items;
        layout.each(|Placed { item, .. }| {
            if item.length > 0 {
                let keyed = KeyedItem { list: split as u64, key, tie_breaker: 0, item };
                outbox.push(partition.owner_of(key / window, windows.into()), keyed)?;
                key += 1;
            }
            Ok(())
        })?;
    }
    partition.send(outbox)
}

pub(super) fn pack(partition: &mut Partition) -> Result<()> {
    let (job, scratch, row) = (partition.job, partition.scratch, row_tokens(partition));
    for (split, documents) in partition.take_splits()?.into_iter().enumerate() {
        let pack =
            |documents| pack::pack(documents, row, job.settings.pack.unwrap_or_default(), scratch);
        partition.state.splits[split] = if job.outline.keeps_rows {
            pack::restore(documents, scratch)?
        } else if per_source::applies(partition, split) {
            per_source::remake(partition, &documents, (row, job.row_tail()), pack)?
        } else {
            pack(documents)?
        };
    }
    Ok(())
}

/// Makes the tokens of each whole split a multiple of `size`, unless its sources are kept apart.
fn end_with_multiple(partition: &mut Partition, size: u64, tail: Tail) -> Result<()> {
    let is_last = partition.number + 1 == partition.count();
    for split in 0..Split::ALL.len() {
        if per_source::applies(partition, split) {
            continue;
        }
        let (layout, tokens) =
            (&mut partition.state.splits[split], &mut partition.whole[split].size.tokens);
        *tokens = tail.round(*tokens, size);
        if is_last { layout.resize(*tokens) } else { layout.truncate(*tokens) }?;
    }
    Ok(())
}

pub(super) fn end_with_whole_row(partition: &mut Partition) -> Result<()> {
    end_with_multiple(partition, row_tokens(partition), partition.job.row_tail())
}

pub(super) fn end_with_whole_chunk(partition: &mut Partition) -> Result<()> {
    let Some(chunk) = partition.job.settings.chunk_tokens() else {
        return Ok(());
    };
    let tail = partition.job.settings.tail;
    end_with_multiple(partition, chunk, tail)?;
    if partition.job.settings.val_per_source {
        let val = &partition.state.splits[1];
        partition.state.splits[1] = per_source::remake(partition, val, (chunk, tail), Ok)?;
    }
    refuse_empty_split(partition, "chunk", chunk, "--shard-tokens")
}

pub(super) fn check_rows(partition: &mut Partition) -> Result<()> {
    refuse_empty_split(partition, "row", row_tokens(partition), "--seq-len")
}

/// Refuses a split that is too short for one `unit` of so many tokens, which `flag` has set.
fn refuse_empty_split(partition: &Partition, unit: &str, tokens: u64, flag: &str) -> Result<()> {
    let has_val = partition.job.outline.has_val;
    let split = match partition.whole.map(|split| split.size.tokens) {
        [0, _] => Split::Train,
        [_, 0] if has_val => Split::Val,
        _ => return Ok(()),
    };
    let (tokens, more) = (counted(tokens, "token"), if has_val { "change --val, " } else { "" });
    Err(Error::Empty {
        message: format!("the {split} split would be empty: it has no whole {unit} of {tokens}"),
        hint: format!("{more}lower {flag}, or pass --tail pad"),
    })
}

/// Rows are held out in the order of this rank.
fn holdout_rank(seed: u64, row: u64) -> Rank {
    [hash::of_words([seed, ROWS, row, 1]), row]
}

/// Sends the rank of each row that begins in this partition.
pub(super) fn send_for_ranking(partition: &mut Partition) -> Result<()> {
    let (tokens, train) = (row_tokens(partition), &partition.state.splits[0]);
    let mut outbox = partition.outbox()?;
    for row in train.start.div_ceil(tokens)..train.end().div_ceil(tokens) {
        let rank = holdout_rank(partition.job.settings.seed, row);
        outbox
            .push(partition.owner_of(rank[0], HASH_END), RankedItem { list: 0, rank, weight: 1 })?;
    }
    partition.send(outbox)
}

/// The rank of the last row that is held out, if any is.
fn last_held_out(partition: &Partition) -> Result<Option<Rank>> {
    let (settings, tokens) = (partition.job.settings, row_tokens(partition));
    let rows = partition.whole[0].size.tokens / tokens;
    let count = match settings.val {
        _ if settings.split_by != SplitBy::Sequence => 0,
        Val::Fraction(share) => (share * rows as f64) as u64,
        Val::Tokens(wanted) => wanted.div_ceil(tokens).min(rows),
    };
    if count == 0 { Ok(None) } else { ranking::first_reaching(partition, count) }
}

/// Holds rows out, and sends the rows of both splits to be shuffled.
pub(super) fn split_rows(partition: &mut Partition) -> Result<()> {
    let (settings, tokens) = (partition.job.settings, row_tokens(partition));
    let (last_held_out, shuffles) = (last_held_out(partition)?, settings.shuffle.has_sequences());
    let (mut outbox, packed) = (partition.outbox()?, partition.take_splits()?);
    // Validation comes as documents or is held out as rows, and never both.
    assert!(last_held_out.is_none() || partition.whole[1].size.tokens == 0);
    let mut source_of = per_source::follow_sources(&partition.overview.numbering);
    for (layout, from_split) in packed.iter().zip(0..) {
        let is_per_source = per_source::applies(partition, from_split as usize);
        layout.each(|placed| {
            let (start, source) =
                (placed.place().start, is_per_source.then(|| source_of(&placed.item)));
            for part in cut_at_multiples(placed.place(), tokens).filter(|part| !part.is_empty()) {
                let (row, item) =
                    (part.start / tokens, placed.item.slice(part.start - start..part.end - start));
                let is_held_out =
                    last_held_out.is_some_and(|last| holdout_rank(settings.seed, row) <= last);
                let split = if is_held_out { 1 } else { from_split };
                if shuffles {
                    let key = hash::of_words([settings.seed, ROWS, row, 0]);
                    let keyed = KeyedItem { list: split, key, tie_breaker: part.end, item };
                    let (owner, keyed) = match source {
                        Some(source) => per_source::address(partition, source, keyed),
                        None => (partition.owner_of(key, HASH_END), keyed),
                    };
                    outbox.push(owner, keyed)?;
                } else {
                    partition.state.splits[split as usize].push(item)?;
                }
            }
            Ok(())
        })?;
    }
    if shuffles { partition.send(outbox) } else { Ok(()) }
}
