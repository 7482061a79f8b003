//! Added tokens: texts that are looked for before splitting, and stand for one id.

use aho_corasick::{AhoCorasick, Anchored, Input, Match, MatchKind, StartKind, packed};
use serde::{Deserialize, Serialize};

use crate::{Error, SpecialText};

/// An entry of `added_tokens` in tokenizer.json.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct AddedToken {
    /// Its id.
    pub id: u32,
    /// Its text.
    pub content: String,
    /// Stays text when a document quotes it, unless [`SpecialText::Token`] is asked for.
    pub special: bool,
    /// Looked for after normalizing, not before.
    pub normalized: bool,
    /// Matches whole words only.
    pub single_word: bool,
    /// Swallows the whitespace before it.
    pub lstrip: bool,
    /// Swallows the whitespace after it.
    pub rstrip: bool,
}

impl AddedToken {
    /// A special token with no other flag.
    pub fn special(id: u32, content: String) -> Self {
        Self { id, content, special: true, ..Self::default() }
    }
}

/// Ordinary text, which may be empty, and the id and byte length of the added token after it.
pub(crate) struct Part<'a> {
    pub text: &'a str,
    pub added: Option<(u32, usize)>,
}

/// Finds a set of added tokens as the `tokenizers` crate does: leftmost, then longest.
pub(crate) struct AddedTokens {
    tokens: Vec<AddedToken>,
    special_text: SpecialText,
    /// `None` if no token of the set can become an id.
    finder: Option<Finder>,
}

impl AddedTokens {
    pub fn new(tokens: Vec<AddedToken>, special_text: SpecialText) -> Result<Self, Error> {
        let mut set = Self { tokens, special_text, finder: None };
        if set.tokens.iter().any(|token| set.becomes_id(token)) {
            // Special tokens that stay text are in the search too: they hide what they overlap.
            set.finder = Some(Finder::new(set.tokens.iter().map(|token| &token.content))?);
        }
        Ok(set)
    }

    fn becomes_id(&self, token: &AddedToken) -> bool {
        !token.special || self.special_text == SpecialText::Token
    }

    pub fn longest_bytes(&self) -> usize {
        self.finder.as_ref().map_or(0, |finder| finder.all.max_pattern_len())
    }

    pub fn occur_in(&self, text: &str) -> bool {
        self.finder.as_ref().is_some_and(|finder| finder.find(text, 0).is_some())
    }

    pub fn split<'a, E>(
        &self,
        text: &'a str,
        mut emit: impl FnMut(Part<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut done = 0;
        let find = |from| self.finder.as_ref()?.find(text, from);
        for found in std::iter::successors(find(0), |last| find(last.end())) {
            let token = &self.tokens[found.pattern()];
            let is_swallowed = token.lstrip && found.end() <= done;
            if is_swallowed || !self.becomes_id(token) {
                continue;
            }
            let before = &text[done.min(found.start())..found.start()];
            let before = if token.lstrip { before.trim_end() } else { before };
            emit(Part { text: before, added: Some((token.id, found.len())) })?;
            let after = &text[found.end()..];
            done = text.len() - if token.rstrip { after.trim_start() } else { after }.len();
        }
        emit(Part { text: &text[done..], added: None })
    }
}

/// Finds the leftmost, then longest, of some texts that are not empty.
pub(crate) struct Finder {
    all: AhoCorasick,
    beginnings: Beginnings,
}

/// A quick search for where one of the texts may begin.
enum Beginnings {
    /// All begin with this sign, as most special tokens do with `<`.
    Sign(u8),
    /// Their first two bytes. By itself, `all` would stop at every space for a token of two spaces.
    Pairs(packed::Searcher),
    Unknown,
}

impl Finder {
    pub fn new<'a>(texts: impl Iterator<Item = &'a String> + Clone) -> Result<Self, Error> {
        let pairs = texts.clone().map(|text| &text.as_bytes()[..text.len().min(2)]);
        let pairs = std::collections::BTreeSet::from_iter(pairs);
        let beginnings = match (pairs.first(), pairs.last()) {
            (Some([first @ (b'<' | b'['), ..]), Some([last, ..])) if first == last => {
                Beginnings::Sign(*first)
            }
            _ => packed::Searcher::new(pairs).map_or(Beginnings::Unknown, Beginnings::Pairs),
        };
        let mut builder = AhoCorasick::builder();
        let all =
            builder.match_kind(MatchKind::LeftmostLongest).start_kind(StartKind::Both).build(texts);
        Ok(Self { all: all.map_err(Error::new)?, beginnings })
    }

    pub fn find(&self, text: &str, mut from: usize) -> Option<Match> {
        loop {
            from = match &self.beginnings {
                Beginnings::Sign(sign) => from + memchr::memchr(*sign, &text.as_bytes()[from..])?,
                Beginnings::Pairs(pairs) => pairs.find_in(text, (from..text.len()).into())?.start(),
                Beginnings::Unknown => return self.all.find(Input::new(text).range(from..)),
            };
            match self.all.find(Input::new(text).range(from..).anchored(Anchored::Yes)) {
                None => from += 1,
                found => return found,
            }
        }
    }
}
