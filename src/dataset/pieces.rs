//! A document as the text of each of its tokens, for showing.

use std::ops::Range;

use super::Dataset;
use crate::{Result, Split};

/// A character has at most so many bytes, and so at most so many tokens.
const MAX_TOKENS: usize = 4;

/// A token, or the few that spell one character between them.
pub(crate) struct TokenText {
    pub text: String,
    pub ids: Vec<u32>,
    pub is_masked: bool,
}

impl Dataset {
    pub(crate) fn pieces(&self, split: Split, tokens: Range<u64>) -> Result<Vec<TokenText>> {
        let (ids, mask) = self.ids_and_mask(split, tokens)?;
        let (mut pieces, mut last, mut start) = (Vec::new(), 0, 0);
        for end in 1..=ids.len() {
            // Whether a token brings a space along can depend on the one before it.
            let (before, with) = (self.decode(&ids[last..start])?, self.decode(&ids[last..end])?);
            if with.ends_with('\u{fffd}') && end - start < MAX_TOKENS && end < ids.len() {
                continue;
            }
            let own = with.strip_prefix(&before).map(|text| Ok(text.into()));
            pieces.push(TokenText {
                text: own.unwrap_or_else(|| self.decode(&ids[start..end]))?,
                ids: ids[start..end].into(),
                is_masked: mask.as_ref().is_some_and(|mask| mask[start] == 0),
            });
            (last, start) = (start, end);
        }
        Ok(pieces)
    }
}
