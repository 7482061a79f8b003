//! The commonest tokens.

use std::ops::Range;

use rayon::prelude::*;
use serde::Serialize;

use crate::base::progress::Interrupt;
use crate::{Dataset, Result, Split};

const SHOWN: usize = 24;
const BLOCK_TOKENS: u64 = 1 << 18;
/// A larger split is sampled in so many blocks, evenly spaced.
const MAX_BLOCKS: u64 = 256;

#[derive(Serialize)]
pub(super) struct Commonest {
    /// How many tokens were counted. Padding is left out.
    counted: u64,
    is_sample: bool,
    distinct: usize,
    /// The id, text and count of each of the commonest tokens.
    tokens: Vec<(u32, String, u64)>,
}

/// Counts the tokens of the first split. Returns `None` for a dataset of text.
pub(super) fn commonest(dataset: &Dataset, interrupt: &Interrupt) -> Result<Option<Commonest>> {
    let (Ok(info), Some(split)) = (dataset.tokenizer_info(), dataset.splits().next()) else {
        return Ok(None);
    };
    let (tokens, size) = (dataset.split(split)?.tokens, dataset.tokenizer()?.vocab_size() as usize);
    let stride = BLOCK_TOKENS.max(tokens.div_ceil(MAX_BLOCKS));
    let starts = Vec::from_iter((0..tokens).step_by(stride as usize));
    let runs = starts.par_chunks(starts.len().div_ceil(rayon::current_num_threads()).max(1));
    let of_run = |starts: &[u64]| {
        let mut counts = vec![0_u64; size];
        for &start in starts {
            interrupt.check()?;
            count(dataset, split, start..tokens.min(start + BLOCK_TOKENS), info.pad, &mut counts)?;
        }
        Ok(counts)
    };
    let counts = runs.map(of_run).collect::<Result<Vec<_>>>()?;
    let all = (0..size).map(|id| (counts.iter().map(|of| of[id]).sum::<u64>(), id as u32));
    let mut all = Vec::from_iter(all.filter(|&(count, _)| count > 0));
    all.sort_unstable_by_key(|&(count, id)| (u64::MAX - count, id));
    // Alone, a token of SentencePiece would lose the space that it begins with.
    let text = |id| {
        let (once, twice) = (dataset.decode(&[id])?, dataset.decode(&[id, id])?);
        Ok(twice.strip_prefix(&once).map_or(once.clone(), Into::into))
    };
    let shown = all.iter().take(SHOWN).map(|&(count, id)| text(id).map(|text| (id, text, count)));
    Ok(Some(Commonest {
        counted: all.iter().map(|&(count, _)| count).sum(),
        is_sample: stride > BLOCK_TOKENS,
        distinct: all.len(),
        tokens: shown.collect::<Result<_>>()?,
    }))
}

fn count(
    dataset: &Dataset,
    split: Split,
    tokens: Range<u64>,
    pad: Option<u32>,
    counts: &mut [u64],
) -> Result<()> {
    let mut add = |id: u32, more: i64| {
        counts.get_mut(id as usize).map(|count| *count = count.saturating_add_signed(more))
    };
    dataset.scan(split, tokens.clone(), |ids, _| ids.iter().for_each(|&id| _ = add(id, 1)))?;
    if let Some(pad) = pad.filter(|_| dataset.manifest().tokens.padding > 0) {
        let within =
            |(_, place): (_, Range<u64>)| place.end.min(tokens.end) - place.start.max(tokens.start);
        let text = dataset.places_in(split, tokens.clone())?.map(|found| found.map(within));
        add(pad, text.sum::<Result<u64>>()? as i64 - (tokens.end - tokens.start) as i64);
    }
    Ok(())
}
