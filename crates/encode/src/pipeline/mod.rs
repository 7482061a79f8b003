//! Our own engine: added tokens, normalizing, splitting, the cache, and a model for what it misses.

mod cut;
mod spans;

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use crate::added::{AddedToken, AddedTokens, Part};
use crate::cache::{Cache, SharedCache};
use crate::cpu::Cpu;
use crate::model::{Encoded, Model, Workspace};
use crate::normalize::{Buffers, Step};
use crate::split::{
    CharacterCuts, CutPattern, Cuts, Marks, MeterCache, Pattern, RegexChain, RegexSplitter, Split,
};
use crate::tokens::Tokens;
use crate::{Error, SpecialText, Width};

/// A tokenizer as its files describe it.
pub(crate) struct Definition {
    pub normalizer: Vec<Step>,
    /// What the pre-tokenizer changes in each text between added tokens.
    pub spacing: Vec<Step>,
    pub splitter: Splitter,
    pub model: Model,
    pub tokens: Tokens,
    /// Those that are looked for after normalizing hold their normalized text.
    pub added: Vec<AddedToken>,
}

pub(crate) enum Splitter {
    Pattern(Pattern),
    Cuts(Box<Cuts>),
    /// The model takes each text whole, with no cache.
    Whole,
    /// A pattern that we do not know, on the engine that tiktoken uses.
    Regex(Box<RegexSplitter>),
    /// Patterns of a tokenizer.json that we do not know.
    Chain(RegexChain),
}

impl Splitter {
    pub fn slow_reason(&self) -> Option<String> {
        matches!(self, Self::Regex(_) | Self::Chain(_))
            .then(|| "its split pattern is not one of those built in".into())
    }
}

pub(crate) struct Pipeline {
    added_before_normalizing: AddedTokens,
    normalizer: Vec<Step>,
    added_after_normalizing: AddedTokens,
    spacing: Vec<Step>,
    pub splitter: Splitter,
    character_cuts: Option<CharacterCuts>,
    pub model: Model,
    pub tokens: Tokens,
    width: Width,
}

/// What one thread needs to encode.
pub(crate) struct Scratch {
    normalized: Buffers,
    spaced: Buffers,
    words: Words,
}

struct Words {
    cpu: Cpu,
    cache: Box<Cache>,
    workspace: Workspace,
    meter: MeterCache,
}

impl Scratch {
    pub fn new(shared: Arc<SharedCache>, own_bytes: usize) -> Box<Self> {
        let (normalized, spaced, workspace, meter) = Default::default();
        let (cpu, cache) = (Cpu::chosen(), Cache::new(shared, own_bytes));
        Box::new(Self { normalized, spaced, words: Words { cpu, cache, workspace, meter } })
    }
}

impl Pipeline {
    pub fn new(definition: Definition, special_text: SpecialText) -> Result<Self, Error> {
        let Definition { normalizer, spacing, splitter, model, tokens, added } = definition;
        let (after, before) = added.into_iter().partition(|token| token.normalized);
        let character_cuts = match (&splitter, &model) {
            (Splitter::Pattern(pattern), Model::Bytes(model)) => model.character_cuts(*pattern),
            _ => None,
        };
        Ok(Self {
            character_cuts,
            width: Width::for_max_id(tokens.max_id()),
            added_before_normalizing: AddedTokens::new(before, special_text)?,
            added_after_normalizing: AddedTokens::new(after, special_text)?,
            normalizer,
            spacing,
            splitter,
            model,
            tokens,
        })
    }

    pub fn encode(
        &self,
        text: &str,
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let (Scratch { normalized, spaced, words }, mut is_first) = (scratch, true);
        self.added_before_normalizing.split(text, |Part { text, added }| {
            let text = normalized.apply(&self.normalizer, text, is_first);
            self.added_after_normalizing.split(text, |Part { text, added }| {
                let text = spaced.apply(&self.spacing, text, std::mem::take(&mut is_first));
                self.encode_ordinary(text, words, out)?;
                added.inspect(|&(id, _)| self.width.push(id, out));
                Ok(())
            })?;
            added.inspect(|&(id, _)| self.width.push(id, out));
            Ok(())
        })
    }

    /// How many bytes of `text`, once it is normalized, get no token.
    pub fn dropped_bytes(&self, text: &str) -> u64 {
        let Model::Bytes(model) = &self.model else { return 0 };
        let Some(missing) = &model.missing else {
            return 0;
        };
        if self.normalizer.is_empty() && missing.count_in(text) == 0 {
            return 0;
        }
        let (mut normalized, mut dropped) = (Buffers::default(), 0);
        let Ok(()) = self.added_before_normalizing.split(text, |Part { text, .. }| {
            let text = normalized.apply(&self.normalizer, text, true);
            self.added_after_normalizing.split(text, |Part { text, .. }| {
                dropped += missing.count_in(text);
                Ok::<(), Infallible>(())
            })
        });
        dropped
    }

    fn encode_ordinary(
        &self,
        text: &str,
        words: &mut Words,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        match &self.splitter {
            &Splitter::Pattern(pattern) => {
                let split = CutPattern { pattern, cuts: self.character_cuts.as_ref() };
                self.encode_cached(split, text, words, out)
            }
            Splitter::Cuts(cuts) => self.encode_cached(&**cuts, text, words, out),
            Splitter::Whole => {
                self.encode_uncached(&mut [text].into_iter(), words.cpu, &mut words.workspace, out)
            }
            // An oracle must not rely on the cache.
            Splitter::Regex(regex) if matches!(self.model, Model::Tiktoken(_)) => {
                let (split, mut failure) = (regex.split(text, &mut words.meter), None);
                let mut pretokens =
                    split.map_while(|one| one.map_err(|error| failure = Some(error)).ok());
                self.encode_uncached(&mut pretokens, words.cpu, &mut words.workspace, out);
                drop(pretokens);
                return failure.map_or(Ok(()), Err);
            }
            Splitter::Regex(regex) => {
                let (mut marks, mut end) = (Marks::new(text.len()), 0);
                for pretoken in regex.split(text, &mut words.meter) {
                    end += pretoken?.len();
                    marks.add(end);
                }
                self.encode_cached(&marks, text, words, out);
            }
            Splitter::Chain(chain) => self.encode_cached(&chain.marks(text)?, text, words, out),
        }
        Ok(())
    }

    fn encode_uncached(
        &self,
        pretokens: &mut dyn Iterator<Item = &str>,
        cpu: Cpu,
        workspace: &mut Workspace,
        out: &mut Vec<u8>,
    ) {
        Encoded::appending_to(out, |out| {
            self.model.encode(cpu, pretokens, workspace, self.width, out)
        });
    }

    fn encode_cached(&self, split: impl Split, text: &str, words: &mut Words, out: &mut Vec<u8>) {
        let Words { cpu, cache, workspace, .. } = words;
        cache.encode(*cpu, split, text.as_bytes(), out, &mut |pretokens: &[Range<usize>], out| {
            let mut pretokens = pretokens.iter().map(|range| &text[range.clone()]);
            self.model.encode(*cpu, &mut pretokens, workspace, self.width, out);
        });
    }
}
