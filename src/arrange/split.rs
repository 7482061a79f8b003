//! Holds documents out for validation, and sends both splits to be shuffled.

use std::sync::Arc;

use super::count::each_source;
use super::partition::{KeyedItem, Partition};
use super::ranking::{self, RankedItem};
use super::{earlier, numpy};
use crate::Result;
use crate::base::ranges::HASH_END;
use crate::base::words::counted;
use crate::io::spill::SpillVec;
use crate::job::{Settings, SplitBy, Val};
use crate::work::layout::{Item, Layout, Placed, Size};

const TRAIN: usize = 0;
const VAL: usize = 1;

pub(super) fn holds_out_documents(settings: &Settings) -> bool {
    settings.holds_out() && settings.split_by != SplitBy::Sequence
}

/// Whether a document can be made validation, whatever its draw would be.
pub(super) fn can_hold_out_more(settings: &Settings) -> bool {
    settings.holds_out() && settings.split_by == SplitBy::Document
}

/// What is held out.
#[derive(Clone, Copy)]
enum Rule {
    /// The documents whose draws are below this.
    DrawsBelow(u64),
    /// The tokens from this one on.
    TokensFrom(u64),
}

/// Calls `visit` with each document of a split that is in input order, its sort key, and its
/// *draw*, which decides whether it is held out. The draw is the top of its text's hash, in which
/// the seed has no part; or 0 if it was validation in an earlier dataset. With `--split-by numpy`, both are its rank in NumPy's permutation.
fn each_document(
    partition: &Partition,
    split: usize,
    layout: &Layout,
    mut visit: impl FnMut(Placed, u64, u64) -> Result<()>,
) -> Result<()> {
    let Settings { split_by, seed, .. } = *partition.job.settings;
    if split_by != SplitBy::Numpy {
        let key = |item: &Item| partition.overview.numbering.sort_key(seed, item, 0);
        let mut known = earlier::lookup(&partition.state.known);
        return layout.each(|placed| {
            let draw = known(placed.item.number)?.map_or(placed.item.hash[1], |_| 0);
            visit(placed, key(&placed.item), draw)
        });
    }
    let all_ranks = numpy_ranks(partition, split)?;
    let ranks = all_ranks.values(partition.earlier[split].size.parts..all_ranks.len());
    layout.iter().zip(ranks).try_for_each(|(placed, rank)| {
        let rank = rank?;
        visit(placed?, rank, rank)
    })
}

fn numpy_ranks(partition: &Partition, split: usize) -> Result<Arc<SpillVec<u64>>> {
    let (Partition { job, scratch, .. }, documents) =
        (partition, partition.whole[split].size.parts);
    let known = &mut partition.overview.numpy_ranks.lock().unwrap()[split];
    if let Some(ranks) = known {
        return Ok(ranks.clone());
    }
    // The other partitions of this process wait meanwhile, so their memory is free.
    let what = format!("--split-by numpy for {}", counted(documents, "document"));
    job.budget.check_fits(scratch.undivided_bytes, &what, numpy::bytes_for(documents))?;
    Ok(known.insert(numpy::ranks(job.settings.seed, documents, scratch)?.into()).clone())
}

/// The end of the values that keys and draws can have.
fn end_of_keys(partition: &Partition) -> u128 {
    let [train, val] = partition.whole.map(|split| split.size.parts);
    if partition.job.settings.split_by == SplitBy::Numpy { train.max(val).into() } else { HASH_END }
}

/// A count of tokens is held out in the order of the draws, so those must be ranked.
pub(super) fn send_for_ranking(partition: &mut Partition) -> Result<()> {
    let (mut outbox, end) = (partition.outbox()?, end_of_keys(partition));
    each_document(partition, TRAIN, &partition.state.splits[TRAIN], |placed, _, draw| {
        let ranked = RankedItem { list: 0, rank: [draw, 0], weight: placed.item.length };
        outbox.push(partition.owner_of(draw, end), ranked)
    })?;
    partition.send(outbox)
}

fn rule(partition: &Partition) -> Result<Rule> {
    let settings = partition.job.settings;
    let Size { tokens, parts: documents, .. } = partition.whole[TRAIN].size;
    Ok(match (settings.split_by, settings.val) {
        _ if !holds_out_documents(settings) => Rule::DrawsBelow(0),
        (SplitBy::Tail, Val::Fraction(share)) => {
            Rule::TokensFrom((tokens as f64 * (1.0 - share)) as u64)
        }
        (SplitBy::Tail, Val::Tokens(count)) => Rule::TokensFrom(tokens.saturating_sub(count)),
        (SplitBy::Numpy, Val::Fraction(share)) => {
            Rule::DrawsBelow((share * documents as f64).ceil() as u64)
        }
        (_, Val::Fraction(share)) => Rule::DrawsBelow((share * 2f64.powi(64)) as u64),
        (_, Val::Tokens(count)) => {
            let last = ranking::first_reaching(partition, count)?;
            Rule::DrawsBelow(last.map_or(u64::MAX, |[draw, _]| draw.saturating_add(1)))
        }
    })
}

/// Holds documents out. Unless they are mixed first, it also sends them to be shuffled.
pub(super) fn split_documents(partition: &mut Partition) -> Result<()> {
    let settings = partition.job.settings;
    let shuffles = settings.shuffle.has_documents() && settings.sources.is_empty();
    if shuffles || holds_out_documents(settings) {
        let (rule, end) = (rule(partition)?, end_of_keys(partition));
        let (mut outbox, [all, given_val]) = (partition.outbox()?, partition.take_splits()?);
        let mut splits = partition.take_splits()?;
        let mut put = |split: usize, key, item: Item| match shuffles {
            true => {
                let keyed = KeyedItem { list: split as u64, key, tie_breaker: item.number, item };
                outbox.push(partition.owner_of(key, end), keyed)
            }
            false => splits[split].push(item),
        };
        each_document(
            partition,
            TRAIN,
            &all,
            |placed @ Placed { item, .. }, key, draw| match rule {
                // One part of this document lacks its EOS, and the other its BOS. Their keys put them last in
                // train and first in val, so that neither runs into another document.
                Rule::TokensFrom(seam) if placed.place().start < seam && seam < placed.end => {
                    let cut = seam - placed.place().start;
                    put(TRAIN, u64::MAX, item.slice(0..cut))?;
                    put(VAL, 0, item.slice(cut..item.length))
                }
                Rule::TokensFrom(seam) => {
                    put(if placed.end > seam { VAL } else { TRAIN }, key, item)
                }
                Rule::DrawsBelow(limit) => put(if draw < limit { VAL } else { TRAIN }, key, item),
            },
        )?;
        each_document(partition, VAL, &given_val, |placed, key, _| put(VAL, key, placed.item))?;
        partition.state.splits = splits;
        if shuffles {
            return partition.send(outbox);
        }
    }
    let ledger = &mut partition.report.ledger;
    each_source(partition.overview, &partition.state.splits[TRAIN], |source, tokens| {
        ledger.source(source).available_tokens += tokens;
    })
}
