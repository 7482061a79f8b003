//! The fast path for byte-level BPE: added tokens, normalizing, splitting, then the cache.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;
use unicode_normalization_alignments::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use crate::added::{AddedToken, AddedTokens, Part};
use crate::cache::Cache;
use crate::cpu::Cpu;
use crate::merge::{Merge, Merges};
use crate::split::{self, BATCH_CAPACITY, Pattern};
use crate::vocabulary::{Vocabulary, spell_byte};
use crate::{Error, SpecialText, Width};

/// A byte-level BPE tokenizer as its files describe it.
pub(crate) struct Definition {
    pub pattern: Pattern,
    pub nfc: bool,
    /// The model's tokens; added ones need not be among them.
    pub vocabulary: Vocabulary,
    pub byte_ids: [u32; 256],
    pub merges: Vec<Merge>,
    /// Pre-tokens that are one id whatever the merges say (`ignore_merges`).
    pub whole_tokens: HashMap<Box<[u8]>, u32>,
    pub added: Vec<AddedToken>,
}

pub(crate) struct FastBpe {
    pattern: Pattern,
    nfc: bool,
    vocabulary: Vocabulary,
    merges: Merges,
    whole_tokens: HashMap<Box<[u8]>, u32>,
    added_texts: HashMap<u32, String>,
    added_before_normalizing: AddedTokens,
    added_after_normalizing: AddedTokens,
    special_text: SpecialText,
    width: Width,
}

/// What one thread needs to encode.
pub(crate) struct Scratch {
    cpu: Cpu,
    cache: Box<Cache>,
    ends: [usize; BATCH_CAPACITY],
}

impl Scratch {
    pub fn new(cache_bytes: usize) -> Result<Box<Self>, Error> {
        let cache = Cache::new(cache_bytes).map_err(Error::new)?;
        Ok(Box::new(Self { cpu: Cpu::fastest(), cache, ends: [0; BATCH_CAPACITY] }))
    }
}

impl FastBpe {
    pub fn new(definition: Definition, special_text: SpecialText) -> Result<Self, Error> {
        let Definition { pattern, nfc, mut vocabulary, byte_ids, merges, whole_tokens, added } =
            definition;
        let merges = Merges::new(&vocabulary, byte_ids, &merges);
        for token in &added {
            if vocabulary.bytes(token.id).is_empty() {
                vocabulary.set(token.id, token.content.as_bytes());
            }
        }
        let added_texts = added.iter().map(|token| (token.id, token.content.clone())).collect();
        let (mut after, before): (Vec<_>, _) =
            added.into_iter().partition(|token| token.normalized);
        for token in after.iter_mut().filter(|_| nfc) {
            token.content = to_nfc(&token.content).into_owned();
        }
        Ok(Self {
            width: Width::for_max_id(vocabulary.max_id()),
            added_before_normalizing: AddedTokens::new(before, special_text)?,
            added_after_normalizing: AddedTokens::new(after, special_text)?,
            pattern,
            nfc,
            vocabulary,
            merges,
            whole_tokens,
            added_texts,
            special_text,
        })
    }

    pub fn encode(&self, text: &str, scratch: &mut Scratch, out: &mut Vec<u8>) {
        self.added_before_normalizing.split(text, |part| match part {
            Part::Id(id) => self.width.push(id, out),
            Part::Text(text) => {
                let text = if self.nfc { to_nfc(text) } else { text.into() };
                self.added_after_normalizing.split(&text, |part| match part {
                    Part::Id(id) => self.width.push(id, out),
                    Part::Text(text) => self.encode_ordinary(text, scratch, out),
                });
            }
        });
    }

    fn encode_ordinary(&self, text: &str, scratch: &mut Scratch, out: &mut Vec<u8>) {
        let Scratch { cpu, cache, ends } = scratch;
        let mut start = 0;
        while start < text.len() {
            let count = split::next_batch(*cpu, self.pattern, text, start, ends);
            cache.encode_batch(text.as_bytes(), start, &ends[..count], out, |pretoken, out| {
                match self.whole_tokens.get(pretoken) {
                    Some(&id) => self.width.push(id, out),
                    None => self.merges.encode(*cpu, pretoken, self.width, out),
                }
            });
            start = ends[count - 1];
        }
    }

    /// The first place after `from` where the two sides of `text` encode as the whole does.
    pub fn next_cut(&self, text: &str, from: usize) -> Option<usize> {
        let added = [&self.added_before_normalizing, &self.added_after_normalizing];
        let margin = 8 + added[0].longest_bytes().max(added[1].longest_bytes());
        let from = text.ceil_char_boundary(from);
        let neighbours = text[from..].chars().zip(text[from..].char_indices().skip(1));
        let cuts = neighbours.filter(|&(before, (_, after))| split::always_splits(before, after));
        cuts.map(|(_, (offset, _))| from + offset).find(|&cut| {
            let start = text.floor_char_boundary(cut.saturating_sub(margin));
            let around = &text[start..text.ceil_char_boundary(cut + margin)];
            !added.iter().any(|set| set.occur_in(around)) && (!self.nfc || is_surely_nfc(around))
        })
    }

    /// Each id's place in `text`, if their bytes spell it exactly.
    pub fn spans(&self, text: &str, ids: impl Iterator<Item = u32>) -> Option<Vec<Range<usize>>> {
        let mut end = 0;
        let span = |id| {
            let (start, bytes) = (end, self.vocabulary.bytes(id));
            end += bytes.len();
            (text.as_bytes().get(start..end) == Some(bytes)).then_some(start..end)
        };
        ids.map(span).collect::<Option<_>>().filter(|_| end == text.len())
    }

    pub fn special_text(&self) -> SpecialText {
        self.special_text
    }

    pub fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }

    pub fn added_id(&self, text: &str) -> Option<u32> {
        self.added_texts.iter().find(|(_, added)| *added == text).map(|(&id, _)| id)
    }

    /// Appends token `id` as tokenizer.json writes it.
    pub fn spell(&self, id: u32, out: &mut String) {
        match self.added_texts.get(&id) {
            Some(text) => out.push_str(text),
            None => out.extend(self.vocabulary.bytes(id).iter().copied().map(spell_byte)),
        }
    }
}

fn is_surely_nfc(text: &str) -> bool {
    // ASCII neither changes nor is reordered, so blocks of it need no look.
    let mut checked = 0;
    for (index, block) in text.as_bytes().chunks(64).enumerate() {
        if index * 64 + block.len() > checked && !block.is_ascii() {
            // From one character before, to see marks out of order across the edge.
            let start = text.floor_char_boundary((index * 64).saturating_sub(1));
            checked = text.ceil_char_boundary(index * 64 + block.len());
            if is_nfc_quick(text[start..checked].chars()) != IsNormalized::Yes {
                return false;
            }
        }
    }
    true
}

fn to_nfc(text: &str) -> Cow<'_, str> {
    if is_surely_nfc(text) {
        return text.into();
    }
    text.nfc().map(|(character, _)| character).collect::<String>().into()
}
