//! Best-fit decreasing: from the longest down, each document goes to the fullest row with room.
//!
//! ```text
//! lengths 5, 2, 3, 1 in rows of 4:    | a a a a |  | b b d . |  | a c c c |
//! ```
//!
//! Only a document longer than a row is cut, into whole rows and a rest.

use std::collections::BTreeSet;

use crate::Result;
use crate::base::ranges::ranges;
use crate::work::layout::{Item, Layout};

/// Documents are packed so many at a time, which bounds memory and keeps the order roughly as it
/// was. It is part of what decides a dataset's bytes.
pub(crate) const WINDOW_DOCUMENTS: usize = 1 << 15;

/// A row stands where its longest part did, so that lengths do not fall through the output.
pub(super) fn pack(window: &[Item], row: u64, packed: &mut Layout) -> Result<()> {
    let rest = |document: usize| {
        let length = window[document].length;
        window[document].slice(length - length % row..length)
    };
    let mut longest_first = Vec::from_iter((0..window.len()).filter(|&at| rest(at).length > 0));
    // Of equal lengths the first fill gaps and the last open rows. In their own order, a window
    // would begin with too few of those.
    longest_first.sort_by_key(|&at| (u64::MAX - rest(at).length, (at as u32).reverse_bits()));

    // Each row is listed under the document of its longest part.
    let (mut rows, mut by_room) = (vec![Vec::new(); window.len()], BTreeSet::new());
    for (age, document) in longest_first.into_iter().enumerate() {
        let tokens = rest(document).length;
        let fullest = by_room.range((tokens, 0, 0)..).next().copied();
        let chosen @ (room, age, leader) = fullest.unwrap_or((row, age, document));
        by_room.remove(&chosen);
        rows[leader].push(document);
        if room > tokens {
            by_room.insert((room - tokens, age, leader));
        }
    }
    for (document, mut members) in window.iter().zip(rows) {
        ranges(0..document.length / row * row, row)
            .try_for_each(|tokens| packed.push(document.slice(tokens)))?;
        members.sort_unstable();
        members.into_iter().try_for_each(|member| packed.push(rest(member)))?;
        super::pad_row(packed, row)?;
    }
    Ok(())
}
