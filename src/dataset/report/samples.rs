//! The beginnings of a few documents.

use serde::Serialize;

use crate::{Dataset, Document, Result, Split};

/// So many tokens are shown; or four times as many with a mask, since a prompt can be long.
const TOKENS: u64 = 160;
const CHARACTERS: usize = 800;

#[derive(Serialize)]
pub(super) struct ShownDocument {
    number: u64,
    source: String,
    line: u64,
    /// Each token's text, its ids, and whether it is masked.
    pieces: Vec<(String, Vec<u32>, bool)>,
    /// Its tokens, and how many of them are not shown.
    tokens: u64,
    left_out: u64,
}

pub(super) fn of(dataset: &Dataset, documents: &[(Split, u64)]) -> Result<Vec<ShownDocument>> {
    let most = if dataset.manifest().settings.has_mask() { 4 * TOKENS } else { TOKENS };
    let sample = |&(split, number): &(Split, u64)| {
        let Document { tokens, source, line, .. } = dataset.document(split, number)?;
        let end = tokens.end.min(tokens.start + most);
        let pieces = if dataset.manifest().dtype.is_some() {
            let pieces = dataset.pieces(split, tokens.start..end)?.into_iter();
            pieces.map(|piece| (piece.text, piece.ids, piece.is_masked)).collect()
        } else {
            vec![(dataset.text(split, number)?.chars().take(CHARACTERS).collect(), vec![], false)]
        };
        Ok(ShownDocument {
            number,
            source,
            line,
            pieces,
            tokens: tokens.end - tokens.start,
            left_out: tokens.end - end,
        })
    };
    documents.iter().map(sample).collect()
}
