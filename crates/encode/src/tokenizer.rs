//! One interface over our own engine and the `tokenizers` library.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::added::{AddedToken, Finder};
use crate::cache::SharedCache;
use crate::dropped::Symbols;
use crate::load::{Facts, Loaded, Purpose, load, load_library};
use crate::model::Model;
use crate::pipeline::{Pipeline, Scratch, Splitter};
use crate::split::RegexChain;
use crate::{Error, Source, Width, library};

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

/// The tokens that a file with no template sets aside for these uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Declared {
    /// To begin a document.
    pub bos: Option<u32>,
    /// To end one.
    pub eos: Option<u32>,
    /// To fill a row.
    pub pad: Option<u32>,
}

pub(crate) enum Engine {
    Own(Box<Pipeline>),
    Library(Box<tokenizers::Tokenizer>),
}

/// A loaded tokenizer, shared by all threads.
pub struct Tokenizer {
    source: Arc<Source>,
    special_text: SpecialText,
    engine: Engine,
    facts: Facts,
    special_tokens: Vec<String>,
    special_finder: Finder,
    /// What the library drops where the vocabulary lacks it, if it can lack any.
    dropped_symbols: Option<Symbols>,
    max_id: u32,
    /// The library beside our own engine, loaded only if offsets need it.
    for_spans: OnceLock<Option<Box<tokenizers::Tokenizer>>>,
}

impl Tokenizer {
    /// Loads it for the fastest engine that gives the reference's ids.
    pub fn load(source: Source, special_text: SpecialText) -> Result<Self, Error> {
        Self::load_for(source.into(), special_text, Purpose::Speed)
    }

    /// The same tokenizer on the reference's code, which is slow, and quadratic on a long word.
    pub fn oracle(&self) -> Result<Self, Error> {
        Self::load_for(self.source.clone(), self.special_text, Purpose::Oracle)
    }

    /// About the most memory that loading and using [`Self::oracle`] takes.
    pub fn oracle_bytes(&self) -> u64 {
        let bytes_per_token = if matches!(*self.source, Source::Json(_)) { 1600 } else { 240 };
        (2 << 20) + u64::from(self.max_id) * bytes_per_token
    }

    fn load_for(
        source: Arc<Source>,
        special_text: SpecialText,
        purpose: Purpose,
    ) -> Result<Self, Error> {
        let Loaded { engine, facts } = load(&source, special_text, purpose)?;
        let max_id = match &engine {
            Engine::Own(pipeline) => Some(pipeline.tokens.max_id()),
            Engine::Library(tokenizer) => tokenizer.get_vocab(true).into_values().max(),
        };
        let max_id = max_id.ok_or_else(|| Error::new("its vocabulary is empty"))?;
        let Template { before, after } = &facts.template;
        if let Some(id) = before.iter().chain(after).find(|&&id| id > max_id) {
            return Err(Error::new(format!("its template adds id {id}, which is not a token")));
        }
        let special = facts.added.iter().filter(|token| token.special && !token.content.is_empty());
        let special_tokens = Vec::from_iter(special.map(|token| token.content.clone()));
        let special_finder = Finder::new(special_tokens.iter())?;
        let dropped_symbols = match &engine {
            Engine::Own(_) => None,
            Engine::Library(tokenizer) => Symbols::dropped_by(tokenizer),
        };
        Ok(Self {
            source,
            special_text,
            engine,
            facts,
            special_tokens,
            special_finder,
            dropped_symbols,
            max_id,
            for_spans: OnceLock::new(),
        })
    }

    /// What it was loaded from.
    pub fn source(&self) -> &Source {
        &self.source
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
        &self.facts.template
    }

    /// What the file itself says, or its maker's code.
    pub fn declared(&self) -> Declared {
        self.facts.declared
    }

    /// The texts of the special tokens.
    pub fn special_tokens(&self) -> &[String] {
        &self.special_tokens
    }

    /// Its added tokens, special or not.
    pub fn added_tokens(&self) -> &[AddedToken] {
        &self.facts.added
    }

    pub(crate) fn special_text(&self) -> SpecialText {
        self.special_text
    }

    /// Whether `text` quotes a special token.
    pub fn has_special_text(&self, text: &str) -> bool {
        !self.special_tokens.is_empty() && self.special_finder.find(text, 0).is_some()
    }

    /// Settings of the file that we switch off, such as `truncation`.
    pub fn ignored_settings(&self) -> &[&'static str] {
        &self.facts.ignored_settings
    }

    /// Why this tokenizer is not on the fast path, if it is not.
    pub fn slow_reason(&self) -> Option<&str> {
        self.facts.slow_reason.as_deref()
    }

    /// Whether it runs on the `tokenizers` library.
    pub fn uses_library(&self) -> bool {
        matches!(self.engine, Engine::Library(_))
    }

    /// The most memory that encoding takes for each byte of a text, such as one endless word.
    pub fn working_bytes(&self) -> u64 {
        match &self.engine {
            Engine::Own(pipeline) if matches!(pipeline.splitter, Splitter::Chain(_)) => {
                RegexChain::WORKING_BYTES
            }
            Engine::Own(pipeline) if matches!(pipeline.model, Model::Bytes(_)) => 9,
            Engine::Own(_) => 32,
            Engine::Library(_) => 200,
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
            Engine::Own(pipeline) => pipeline.encode(text, encoder.scratch(), out),
            Engine::Library(tokenizer) => library::encode(tokenizer, text, self.width(), out),
        }
    }

    /// How many bytes of `text` [`Self::encode`] leaves out, because no token can spell them.
    pub fn dropped_bytes(&self, text: &str) -> Result<u64, Error> {
        match (&self.engine, self.dropped_symbols) {
            (Engine::Own(pipeline), _) => Ok(pipeline.dropped_bytes(text)),
            (Engine::Library(tokenizer), Some(symbols)) => symbols.count_in(tokenizer, text),
            (Engine::Library(_), None) => Ok(0),
        }
    }

    /// The bytes of `text` that each of its `ids` stands for.
    pub fn spans(&self, text: &str, ids: &[u8]) -> Result<Vec<Range<usize>>, Error> {
        let tokenizer = match &self.engine {
            Engine::Library(tokenizer) => tokenizer,
            Engine::Own(pipeline) => {
                let ids = Vec::from_iter(self.width().ids(ids));
                if let Some(spans) = pipeline.spans(text, &ids) {
                    return Ok(spans);
                }
                let no_offsets = || Error::new("it gives no offsets");
                let Source::Json(json) = &*self.source else {
                    return pipeline.composed_spans(text, &ids).ok_or_else(no_offsets);
                };
                let load = || load_library(json, self.special_text).ok().map(Box::new);
                self.for_spans.get_or_init(load).as_ref().ok_or_else(no_offsets)?
            }
        };
        library::spans(tokenizer, text)
    }

    /// Cuts `text` into parts of at least `part_bytes` whose ids, joined, are the ids of the whole.
    /// Where that is not certain, the text is one part.
    pub fn parts<'a>(&self, mut text: &'a str, part_bytes: usize) -> Vec<&'a str> {
        let mut parts = Vec::new();
        while let Engine::Own(pipeline) = &self.engine
            && let Some(cut) = pipeline.next_cut(text, part_bytes)
        {
            parts.push(&text[..cut.start]);
            text = &text[cut.end..];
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
            Engine::Own(pipeline) => pipeline.tokens.decode(ids),
            Engine::Library(tokenizer) => library::guarded(|| tokenizer.decode(ids, false)),
        }
    }

    /// The bytes of a token, if a text is just those of its tokens. An unknown id has none.
    pub fn token_bytes(&self, id: u32) -> Option<&[u8]> {
        match &self.engine {
            Engine::Own(pipeline) if pipeline.tokens.are_bytes() => Some(pipeline.tokens.bytes(id)),
            _ => None,
        }
    }

    fn has_id(&self, id: u32) -> bool {
        match &self.engine {
            Engine::Own(pipeline) => !pipeline.tokens.bytes(id).is_empty(),
            Engine::Library(tokenizer) => tokenizer.id_to_token(id).is_some(),
        }
    }

    /// The id of the one token that has this text, or that tokenizer.json writes so.
    pub fn token_id(&self, text: &str) -> Option<u32> {
        let by_text = match &self.engine {
            Engine::Own(pipeline) => pipeline.tokens.id(text),
            Engine::Library(tokenizer) => tokenizer.token_to_id(text),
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
            Engine::Own(pipeline) => pipeline.tokens.for_each(visit),
            Engine::Library(tokenizer) => {
                let vocabulary = tokenizer.get_vocab(true);
                // A piece that is hidden from the model is empty there, and is among the added tokens.
                let named = vocabulary.iter().filter(|(token, _)| !token.is_empty());
                let mut tokens: Vec<_> = named.map(|(token, &id)| (id, token)).collect();
                tokens.sort_unstable();
                tokens.into_iter().for_each(|(id, token)| visit(id, token));
            }
        }
    }
}

/// One thread's buffers, and its way to a cache. The memory is allocated on first use.
pub struct Encoder {
    shared: Arc<SharedCache>,
    own_bytes: usize,
    scratch: Option<Box<Scratch>>,
}

impl Encoder {
    /// An encoder whose cache takes about `cache_bytes`. The size changes speed only.
    pub fn new(cache_bytes: usize) -> Self {
        Self::with_sizes(cache_bytes, cache_bytes / 4)
    }

    /// An encoder whose cache has a part that its [siblings](Self::sibling) share, and a part of
    /// its own.
    pub fn with_sizes(shared_bytes: usize, own_bytes: usize) -> Self {
        Self { shared: SharedCache::new(shared_bytes).into(), own_bytes, scratch: None }
    }

    /// An encoder for another thread and the same tokenizer. Each knows the words that the other
    /// has met.
    pub fn sibling(&self) -> Self {
        Self { shared: self.shared.clone(), own_bytes: self.own_bytes, scratch: None }
    }

    /// Reserves the cache's memory now, and not on first use. None of it is touched.
    pub fn reserve(&mut self) {
        self.scratch();
        self.shared.table();
    }

    fn scratch(&mut self) -> &mut Scratch {
        self.scratch.get_or_insert_with(|| Scratch::new(self.shared.clone(), self.own_bytes))
    }
}
