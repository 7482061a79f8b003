//! One interface over the fast path and the reference engine.

use std::fmt::Display;
use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::AhoCorasick;

use crate::added::{self, AddedToken};
use crate::fast::{FastBpe, Scratch};
use crate::{Width, reference};

/// Why a tokenizer could not be loaded, or a text encoded.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(reason: impl Display) -> Self {
        Self(reason.to_string())
    }
}

/// What a special token's text, such as `<|endoftext|>`, becomes when a document quotes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpecialText {
    /// Ordinary text.
    Text,
    /// The special id.
    Token,
}

/// The ids that a tokenizer's own post-processor puts around a text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Template {
    /// Before the text.
    pub before: Vec<u32>,
    /// After the text.
    pub after: Vec<u32>,
}

pub(crate) enum Engine {
    Fast(Box<FastBpe>),
    Reference { tokenizer: Box<tokenizers::Tokenizer>, reason: String },
}

/// A loaded tokenizer, shared by all threads.
pub struct Tokenizer {
    engine: Engine,
    template: Template,
    special_tokens: Vec<String>,
    special_finder: AhoCorasick,
    ignored_settings: Vec<&'static str>,
    max_id: u32,
    /// The reference engine beside a fast one, loaded only if offsets need it.
    for_spans: OnceLock<Option<Box<tokenizers::Tokenizer>>>,
}

impl Tokenizer {
    pub(crate) fn new(
        engine: Engine,
        added: &[AddedToken],
        template: Template,
        ignored_settings: Vec<&'static str>,
    ) -> Result<Self, Error> {
        let special = added.iter().filter(|token| token.special && !token.content.is_empty());
        let special_tokens: Vec<_> = special.map(|token| token.content.clone()).collect();
        let max_id = match &engine {
            Engine::Fast(bpe) => Some(bpe.vocabulary().max_id()),
            Engine::Reference { tokenizer, .. } => tokenizer.get_vocab(true).into_values().max(),
        };
        let max_id = max_id.ok_or_else(|| Error::new("its vocabulary is empty"))?;
        if let Some(id) = template.before.iter().chain(&template.after).find(|&&id| id > max_id) {
            return Err(Error::new(format!("its template adds id {id}, which is not a token")));
        }
        let special_finder = added::finder(&special_tokens)?;
        let for_spans = OnceLock::new();
        Ok(Self {
            engine,
            template,
            special_tokens,
            special_finder,
            ignored_settings,
            max_id,
            for_spans,
        })
    }

    /// The highest id in use.
    pub fn max_id(&self) -> u32 {
        self.max_id
    }

    /// The width of the ids that [`Self::encode`] writes.
    pub fn width(&self) -> Width {
        Width::for_max_id(self.max_id)
    }

    /// What the tokenizer's own post-processor would add. [`Self::encode`] never adds it.
    pub fn template(&self) -> &Template {
        &self.template
    }

    /// The texts of the special tokens.
    pub fn special_tokens(&self) -> &[String] {
        &self.special_tokens
    }

    /// Whether `text` quotes a special token.
    pub fn has_special_text(&self, text: &str) -> bool {
        !self.special_tokens.is_empty() && self.special_finder.is_match(text)
    }

    /// Settings of the file that we switch off, such as `truncation`.
    pub fn ignored_settings(&self) -> &[&'static str] {
        &self.ignored_settings
    }

    /// Why this tokenizer runs on the slower reference engine, if it does.
    pub fn reference_reason(&self) -> Option<&str> {
        match &self.engine {
            Engine::Fast(_) => None,
            Engine::Reference { reason, .. } => Some(reason),
        }
    }

    /// Appends the ids of `text`, in [`Self::width`]. An encoder must stay with one tokenizer.
    pub fn encode(
        &self,
        text: &str,
        encoder: &mut Encoder,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        match &self.engine {
            Engine::Fast(bpe) => {
                bpe.encode(text, encoder.scratch()?, out);
                Ok(())
            }
            Engine::Reference { tokenizer, .. } => {
                reference::encode(tokenizer, text, self.width(), out)
            }
        }
    }

    /// The bytes of `text` that each of its `ids` stands for. `json` is what this was loaded from.
    pub fn spans(
        &self,
        text: &str,
        ids: &[u8],
        json: Option<&str>,
    ) -> Result<Vec<Range<usize>>, Error> {
        let reference = match &self.engine {
            Engine::Reference { tokenizer, .. } => tokenizer,
            Engine::Fast(bpe) => {
                if let Some(spans) = bpe.spans(text, self.width().ids(ids)) {
                    return Ok(spans);
                }
                // Normalizing has changed the text, or an added token has swallowed whitespace.
                let load = || reference::load(json?, bpe.special_text()).ok().map(Box::new);
                self.for_spans
                    .get_or_init(load)
                    .as_ref()
                    .ok_or_else(|| Error::new("it gives no offsets"))?
            }
        };
        reference::spans(reference, text)
    }

    /// Cuts `text` into parts of at least `part_bytes` whose ids, joined, are the ids of the whole.
    /// The reference engine gives no such guarantee, so there the text is one part.
    pub fn parts<'a>(&self, mut text: &'a str, part_bytes: usize) -> Vec<&'a str> {
        let mut parts = Vec::new();
        while let Engine::Fast(bpe) = &self.engine
            && let Some(cut) = bpe.next_cut(text, part_bytes)
        {
            parts.push(&text[..cut]);
            text = &text[cut..];
        }
        parts.push(text);
        parts
    }

    /// The text of `ids`, special tokens included. Bytes that are not UTF-8 become U+FFFD.
    pub fn decode(&self, ids: &[u32]) -> Result<String, Error> {
        if let Some(id) = ids.iter().find(|&&id| !self.has_id(id)) {
            return Err(Error::new(format!("id {id} is not in the vocabulary")));
        }
        match &self.engine {
            Engine::Fast(bpe) => {
                let bytes: Vec<_> =
                    ids.iter().flat_map(|&id| bpe.vocabulary().bytes(id)).copied().collect();
                Ok(String::from_utf8_lossy(&bytes).into_owned())
            }
            Engine::Reference { tokenizer, .. } => {
                reference::guarded(|| tokenizer.decode(ids, false))
            }
        }
    }

    fn has_id(&self, id: u32) -> bool {
        match &self.engine {
            Engine::Fast(bpe) => !bpe.vocabulary().bytes(id).is_empty(),
            Engine::Reference { tokenizer, .. } => tokenizer.id_to_token(id).is_some(),
        }
    }

    /// The id of the one token that has this text, or that tokenizer.json writes so.
    pub fn token_id(&self, text: &str) -> Option<u32> {
        let by_text = match &self.engine {
            Engine::Fast(bpe) => bpe.added_id(text).or_else(|| {
                let mut tokens = bpe.vocabulary().tokens();
                tokens.find(|(_, bytes)| *bytes == text.as_bytes()).map(|(id, _)| id)
            }),
            Engine::Reference { tokenizer, .. } => tokenizer.token_to_id(text),
        };
        by_text.or_else(|| {
            let mut found = None;
            self.for_each_token(|id, spelling| {
                let is_match = spelling == text
                    || spelling.chars().eq(text.bytes().map(crate::vocabulary::spell_byte));
                found = found.or(is_match.then_some(id));
            });
            found
        })
    }

    /// Calls `visit` with each id in order, and its token as tokenizer.json writes it.
    pub fn for_each_token(&self, mut visit: impl FnMut(u32, &str)) {
        match &self.engine {
            Engine::Fast(bpe) => {
                let mut spelling = String::new();
                for (id, _) in bpe.vocabulary().tokens() {
                    spelling.clear();
                    bpe.spell(id, &mut spelling);
                    visit(id, &spelling);
                }
            }
            Engine::Reference { tokenizer, .. } => {
                let vocabulary = tokenizer.get_vocab(true);
                let mut tokens: Vec<_> =
                    vocabulary.iter().map(|(token, &id)| (id, token)).collect();
                tokens.sort_unstable();
                tokens.into_iter().for_each(|(id, token)| visit(id, token));
            }
        }
    }
}

/// One thread's cache and buffers, allocated on first use.
pub struct Encoder {
    cache_bytes: usize,
    scratch: Option<Box<Scratch>>,
}

impl Encoder {
    /// An encoder whose cache takes about `cache_bytes`. The size changes speed only.
    pub fn new(cache_bytes: usize) -> Self {
        Self { cache_bytes, scratch: None }
    }

    fn scratch(&mut self) -> Result<&mut Scratch, Error> {
        match &mut self.scratch {
            Some(scratch) => Ok(scratch),
            empty => Ok(empty.insert(Scratch::new(self.cache_bytes)?)),
        }
    }
}
