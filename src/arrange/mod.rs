//! Decides, from the records alone, which split each document goes to and in what order.
//!
//! The order is that of a sort key, a hash of the seed and the document's number. So it is uniform
//! over the whole corpus, and no thread count or division of the work can change it. Users rely on
//! both the key and the split rule across releases: tests pin them.

#[cfg(test)]
mod tests;

use rayon::slice::ParallelSliceMut;

use crate::config::{Settings, Shuffle, SplitBy};
use crate::hash;
use crate::segment::{Item, Segment};

pub(crate) struct Arrangement<'a> {
    pub train: Vec<Item<'a>>,
    pub val: Vec<Item<'a>>,
    /// Whether a document was cut in two, and is in both.
    pub divided: bool,
}

type Keyed<'a> = (u64, Item<'a>);

/// `segments`, and `own_val` from `--val-input`, are in input order.
pub(crate) fn arrange<'a>(
    segments: &'a [Segment],
    own_val: &'a [Segment],
    settings: &Settings,
    token_bytes: usize,
) -> Arrangement<'a> {
    let [mut train, mut val] = [segments, own_val].map(|segments| -> Vec<Keyed> {
        let numbered = (0..).zip(segments.iter().flat_map(Segment::items));
        numbered.map(|(number, item)| (sort_key(settings.seed, number), item)).collect()
    });
    let fraction = settings.val_fraction();
    let mut divided = false;
    match settings.split_by {
        SplitBy::Document => {
            val.extend(train.extract_if(.., |(_, item)| is_held_out(item.record.hash, fraction)));
        }
        SplitBy::Tail => (val, divided) = split_off_tail(&mut train, fraction, token_bytes),
    }
    let [train, val] = [train, val].map(|mut split| {
        if settings.shuffle == Shuffle::Documents {
            // Stable, so that equal keys keep the input's order.
            split.par_sort_by_key(|&(key, _)| key);
        }
        split.into_iter().map(|(_, item)| item).collect()
    });
    Arrangement { train, val, divided }
}

fn sort_key(seed: u64, number: u64) -> u64 {
    // The key has room for several sources and repeated documents, so a mix need not change it.
    let (source, copy) = (0, 0);
    hash::of_words([seed, source, number, copy])
}

/// The seed has no part in this, so that a new order never moves a text across the split.
fn is_held_out(text_hash: u128, fraction: f64) -> bool {
    ((text_hash >> 64) as u64) < (fraction * 2f64.powi(64)) as u64
}

/// Leaves the first `floor(tokens * (1 - fraction))` tokens in `train`. Returns the others, and
/// whether a document was cut.
fn split_off_tail<'a>(
    train: &mut Vec<Keyed<'a>>,
    fraction: f64,
    token_bytes: usize,
) -> (Vec<Keyed<'a>>, bool) {
    let tokens = train.iter().map(|(_, item)| item.payload.len()).sum::<usize>() / token_bytes;
    let mut room = (tokens as f64 * (1.0 - fraction)) as usize * token_bytes;
    let mut fits = |item: &Item| room.checked_sub(item.payload.len()).map(|left| room = left);
    let whole = train.iter().take_while(|(_, item)| fits(item).is_some()).count();
    let mut val = train.split_off(whole);
    let Some((key, cut)) = val.first_mut().filter(|_| room > 0) else {
        return (val, false);
    };
    // The two parts lack half a frame each, so they stay at the seam, where they touch no neighbour.
    let (head, tail) = cut.payload.split_at(room);
    train.push((u64::MAX, Item { payload: head, ..*cut }));
    (*key, cut.payload) = (0, tail);
    (val, true)
}
