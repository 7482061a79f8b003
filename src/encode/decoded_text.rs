//! Compares a document that comes as ids with others, by the text that those decode to.

use super::decoded::DecodedHasher;
use crate::filter::{Reason, Rejection, excerpt};
use crate::job::{Dedup, Settings};
use crate::overlap::{Benchmarks, Sketch};
use crate::work::segment::Record;
use crate::{Result, Tokenizer};

/// The memory for each token of a document that is decoded.
pub(super) const DECODING_BYTES: u64 = 24;

pub(super) struct TextComparer<'a> {
    tokenizer: &'a Tokenizer,
    settings: &'a Settings,
    benchmarks: Option<&'a Benchmarks>,
    hasher: DecodedHasher,
}

impl<'a> TextComparer<'a> {
    pub fn new(
        tokenizer: &'a Tokenizer,
        settings: &'a Settings,
        benchmarks: Option<&'a Benchmarks>,
    ) -> Self {
        Self { tokenizer, settings, benchmarks, hasher: DecodedHasher::new(tokenizer) }
    }

    pub fn is_needed(&self) -> bool {
        self.benchmarks.is_some() || self.settings.dedup == Dedup::Near
    }

    /// Why a document is dropped, and the beginning of its text. If it is kept and `is_plain`, `record`
    /// gets its sketch. `ids` are in the tokenizer's width.
    ///
    /// A part is not plain, since it says little of its document. Nor is a conversation, whose text is
    /// much like that of any other with its template and system prompt.
    pub fn compare(
        &self,
        ids: &[u8],
        is_plain: bool,
        record: &mut Record,
    ) -> Result<Option<(Rejection<'static>, String)>> {
        if !self.is_needed() {
            return Ok(None);
        }
        let (tokenizer, width) = (self.tokenizer, self.tokenizer.engine.width());
        let mut ids = Vec::from_iter(width.ids(self.hasher.unframed(width, ids)));
        let text = tokenizer.decode(&ids).or_else(|_| {
            // A vocabulary can have gaps.
            ids.retain(|&id| tokenizer.decode(&[id]).is_ok());
            tokenizer.decode(&ids)
        })?;
        let matches = self.benchmarks.map(|all| all.find(&text)).unwrap_or_default();
        if !matches.is_empty() {
            let rejection = Rejection { matches, ..Reason::Contaminated.into() };
            return Ok(Some((rejection, excerpt(&text).into())));
        }
        if self.settings.dedup == Dedup::Near && is_plain && !text.is_empty() {
            record.sketch = Sketch::encode(&text, 0, excerpt(&text));
        }
        Ok(None)
    }
}

/// Whether bare ids with this loss mask are likely a conversation or a prompt: something that is masked
/// comes before something that is not. The first token may be a BOS.
pub(super) fn is_conversation(mask: &[u8]) -> bool {
    mask.array_windows().skip(1).any(|pair| *pair == [0, 1])
}
