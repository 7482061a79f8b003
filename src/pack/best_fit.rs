//! Best-fit decreasing: from the longest down, each document goes to the fullest row with room.
//!
//! ```text
//! lengths 5, 2, 3, 1 in rows of 4:    | a a a a |  | b b d . |  | a c c c |
//! ```
//!
//! Only a document longer than a row is cut, into whole rows and a rest.

use std::collections::BTreeSet;

use crate::segment::Item;

/// Documents are packed so many at a time, which bounds memory and keeps the order roughly as it
/// was. It is part of what decides a dataset's bytes.
pub(super) const WINDOW_DOCUMENTS: usize = 1 << 15;

pub(super) fn rows<'a>(window: &[Item<'a>], row: usize, token_bytes: usize) -> Vec<Vec<Item<'a>>> {
    let cut = |document: &Item<'a>| {
        let (document, tokens) = (*document, document.payload.len() / token_bytes);
        (0..tokens)
            .step_by(row)
            .map(move |start| document.slice(start..tokens.min(start + row), token_bytes))
    };
    let parts: Vec<_> = window.iter().flat_map(cut).collect();
    let mut longest_first: Vec<_> = (0..parts.len()).collect();
    longest_first.sort_by_key(|&part| usize::MAX - parts[part].payload.len());

    let (mut rows, mut by_room) = (Vec::<Vec<usize>>::new(), BTreeSet::new());
    for part in longest_first {
        let tokens = parts[part].payload.len() / token_bytes;
        let (room, chosen) =
            by_room.range((tokens, 0)..).next().copied().unwrap_or((row, rows.len()));
        if !by_room.remove(&(room, chosen)) {
            rows.push(Vec::new());
        }
        rows[chosen].push(part);
        if room > tokens {
            by_room.insert((room - tokens, chosen));
        }
    }
    // By where the longest part of each stood, so that lengths do not fall through the output.
    rows.sort_by_key(|parts| parts[0]);
    let in_order = |mut row: Vec<usize>| {
        row.sort_unstable();
        row.into_iter().map(|part| parts[part]).collect()
    };
    rows.into_iter().map(in_order).collect()
}
