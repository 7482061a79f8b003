//! Decides, from the records alone, which split each document or row goes to and in what order.
//!
//! The order is that of a sort key, a hash of the seed and the document's number. So it is uniform
//! over the whole corpus, and no thread count or division of the work can change it. Users rely on
//! both the key and the split rule across releases: tests pin them.

mod numpy;
#[cfg(test)]
mod tests;

use rayon::slice::ParallelSliceMut;

use crate::config::{Settings, SplitBy, Val};
use crate::hash;
use crate::segment::{Item, Segment};

/// Stands for the source in the key of a row, so that it is unrelated to any document's.
const ROWS: u64 = u64::MAX;

pub(crate) struct Arrangement<'a> {
    pub train: Vec<Item<'a>>,
    pub val: Vec<Item<'a>>,
}

type Keyed<'a> = (u64, Item<'a>);

/// Splits and shuffles documents. `segments`, and `own_val` from `--val-input`, are in input order.
pub(crate) fn arrange<'a>(
    segments: &'a [Segment],
    own_val: &'a [Segment],
    settings: &Settings,
    token_bytes: usize,
) -> Arrangement<'a> {
    let [mut train, mut val] = [segments, own_val].map(|segments| -> Vec<Keyed> {
        let numbered = (0..).zip(segments.iter().flat_map(Segment::items));
        let mut keyed: Vec<_> =
            numbered.map(|(number, item)| (sort_key(settings.seed, number), item)).collect();
        if settings.split_by == SplitBy::Numpy {
            (0..)
                .zip(numpy::permutation(settings.seed, keyed.len()))
                .for_each(|(rank, number)| keyed[number].0 = rank);
        }
        keyed
    });
    match (settings.split_by, settings.val) {
        (rule, _) if rule == SplitBy::Sequence || !settings.holds_out() => {}
        (SplitBy::Tail, amount) => val = split_off_tail(&mut train, amount, token_bytes),
        (rule, amount) => {
            // The top of the text's hash, in which the seed has no part; or NumPy's rank.
            let place = |&(key, item): &Keyed| {
                if rule == SplitBy::Numpy { key } else { (item.record.hash >> 64) as u64 }
            };
            let limit = match amount {
                Val::Fraction(share) if rule == SplitBy::Numpy => {
                    (share * train.len() as f64).ceil() as u64
                }
                Val::Fraction(share) => (share * 2f64.powi(64)) as u64,
                Val::Tokens(tokens) => place_after(
                    tokens,
                    train.iter().map(|keyed| (place(keyed), keyed.1.record.tokens)).collect(),
                ),
            };
            val.extend(train.extract_if(.., |keyed| place(keyed) < limit));
        }
    }
    let [train, val] = [train, val].map(|mut split| {
        if settings.shuffle.has_documents() {
            // Stable, so that equal keys keep the input's order.
            split.par_sort_by_key(|&(key, _)| key);
        }
        split.into_iter().map(|(_, item)| item).collect()
    });
    Arrangement { train, val }
}

fn sort_key(seed: u64, number: u64) -> u64 {
    // The key has room for several sources and repeated documents, so a mix need not change it.
    let (source, copy) = (0, 0);
    hash::of_words([seed, source, number, copy])
}

/// The first place below which the documents have at least `wanted` tokens.
fn place_after(wanted: u64, mut places_and_tokens: Vec<(u64, u64)>) -> u64 {
    places_and_tokens.par_sort_unstable();
    let mut sum = 0;
    let last = places_and_tokens.into_iter().find(|&(_, tokens)| {
        sum += tokens;
        sum >= wanted
    });
    last.map_or(u64::MAX, |(place, _)| place.saturating_add(1))
}

/// Leaves the first `floor(tokens * (1 - fraction))` tokens in `train`, and returns the others.
fn split_off_tail<'a>(
    train: &mut Vec<Keyed<'a>>,
    amount: Val,
    token_bytes: usize,
) -> Vec<Keyed<'a>> {
    let length = |item: &Item| item.payload.len() / token_bytes;
    let tokens = train.iter().map(|(_, item)| length(item)).sum::<usize>();
    let mut room = match amount {
        Val::Fraction(share) => (tokens as f64 * (1.0 - share)) as usize,
        Val::Tokens(count) => (tokens as u64).saturating_sub(count) as usize,
    };
    let mut fits = |item: &Item| room.checked_sub(length(item)).map(|left| room = left);
    let whole = train.iter().take_while(|(_, item)| fits(item).is_some()).count();
    let mut val = train.split_off(whole);
    // The two parts lack half a frame each, so they stay at the seam, where they touch no neighbour.
    if let Some((key, cut)) = val.first_mut().filter(|_| room > 0) {
        train.push((u64::MAX, cut.slice(0..room, token_bytes)));
        (*key, *cut) = (0, cut.slice(room..length(cut), token_bytes));
    }
    val
}

/// Shuffles the rows that `bounds` marks in `parts`, if the settings say so. With `may_split`, also
/// holds some out.
pub(crate) fn arrange_rows<'a>(
    parts: &[Item<'a>],
    bounds: &[usize],
    settings: &Settings,
    may_split: bool,
) -> Arrangement<'a> {
    let mut rows = Vec::from_iter(0..bounds.len() - 1);
    let key = |purpose: u64| {
        move |&row: &usize| hash::of_words([settings.seed, ROWS, row as u64, purpose])
    };
    let held_out = match settings.val {
        _ if !may_split || settings.split_by != SplitBy::Sequence => 0,
        Val::Fraction(share) => (share * rows.len() as f64) as usize,
        Val::Tokens(tokens) => {
            tokens.div_ceil(settings.seq_len.unwrap_or(1)).min(rows.len() as u64) as usize
        }
    };
    if held_out > 0 {
        rows.par_sort_by_cached_key(key(1));
    }
    let (val, train) = rows.split_at_mut(held_out);
    let [train, val] = [train, val].map(|rows| {
        rows.par_sort_unstable();
        if settings.shuffle.has_sequences() {
            rows.par_sort_by_cached_key(key(0));
        }
        rows.iter().flat_map(|&row| &parts[bounds[row]..bounds[row + 1]]).copied().collect()
    });
    Arrangement { train, val }
}
