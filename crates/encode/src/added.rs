//! Added tokens: texts that are looked for before splitting, and stand for one id.

use aho_corasick::{AhoCorasick, MatchKind};
use serde::Deserialize;

use crate::{Error, SpecialText};

/// An entry of `added_tokens` in tokenizer.json.
#[derive(Clone, Default, Deserialize)]
pub(crate) struct AddedToken {
    pub id: u32,
    pub content: String,
    pub special: bool,
    /// Looked for after normalizing, not before.
    pub normalized: bool,
    pub single_word: bool,
    /// Swallows the whitespace before it.
    pub lstrip: bool,
    /// Swallows the whitespace after it.
    pub rstrip: bool,
}

pub(crate) enum Part<'a> {
    Text(&'a str),
    Id(u32),
}

/// Finds a set of added tokens as the `tokenizers` crate does: leftmost, then longest.
pub(crate) struct AddedTokens {
    tokens: Vec<AddedToken>,
    special_text: SpecialText,
    /// `None` if no token of the set can become an id.
    finder: Option<AhoCorasick>,
}

impl AddedTokens {
    pub fn new(tokens: Vec<AddedToken>, special_text: SpecialText) -> Result<Self, Error> {
        let mut set = Self { tokens, special_text, finder: None };
        if set.tokens.iter().any(|token| set.becomes_id(token)) {
            // Special tokens that stay text are in the search too: they hide what they overlap.
            set.finder = Some(finder(set.tokens.iter().map(|token| &token.content))?);
        }
        Ok(set)
    }

    fn becomes_id(&self, token: &AddedToken) -> bool {
        !token.special || self.special_text == SpecialText::Token
    }

    pub fn longest_bytes(&self) -> usize {
        self.tokens.iter().map(|token| token.content.len()).max().unwrap_or(0)
    }

    pub fn occur_in(&self, text: &str) -> bool {
        self.finder.as_ref().is_some_and(|finder| finder.is_match(text))
    }

    pub fn split<'a>(&self, text: &'a str, mut emit: impl FnMut(Part<'a>)) {
        let mut done = 0;
        for found in self.finder.iter().flat_map(|finder| finder.find_iter(text)) {
            let token = &self.tokens[found.pattern()];
            if !self.becomes_id(token) {
                continue;
            }
            let before = &text[done.min(found.start())..found.start()];
            let before = if token.lstrip { before.trim_end() } else { before };
            emit(Part::Text(before));
            emit(Part::Id(token.id));
            let after = &text[found.end()..];
            done = text.len() - if token.rstrip { after.trim_start() } else { after }.len();
        }
        emit(Part::Text(&text[done..]));
    }
}

pub(crate) fn finder(
    texts: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Result<AhoCorasick, Error> {
    AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(texts).map_err(Error::new)
}
