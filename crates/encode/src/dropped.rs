//! Counts the bytes of a text that get no token.
//!
//! A BPE model with no unknown token leaves out whatever its vocabulary lacks, and says nothing.

use std::ops::RangeInclusive;

use tokenizers::models::bpe::BPE;
use tokenizers::{Model, ModelWrapper, OffsetReferential, OffsetType, PreTokenizer};

use crate::vocabulary::spell_byte;
use crate::{Error, library};

fn occurs_in_utf8(byte: &u8) -> bool {
    !matches!(byte, 0xc0 | 0xc1 | 0xf5..)
}

/// The bytes that a byte-level vocabulary lacks.
pub(crate) struct MissingBytes {
    is_missing: Box<[bool; 256]>,
    /// A range around the letters in which no byte is missing, so most blocks need no look-up.
    complete: RangeInclusive<u8>,
}

impl MissingBytes {
    /// Returns `None` if there are none.
    pub fn new(missing: &[u8]) -> Option<Self> {
        let in_text = Vec::from_iter(missing.iter().copied().filter(occurs_in_utf8));
        let below = in_text.iter().filter(|&&byte| byte <= b'a').max();
        let above = in_text.iter().filter(|&&byte| byte > b'a').min();
        (!missing.is_empty()).then(|| Self {
            is_missing: std::array::from_fn(|byte| missing.contains(&(byte as u8))).into(),
            complete: below.map_or(0, |byte| byte + 1)..=above.map_or(u8::MAX, |byte| byte - 1),
        })
    }

    pub fn count_in(&self, text: &str) -> u64 {
        let (low, high) = (*self.complete.start(), *self.complete.end());
        // Line breaks are the one common byte below the letters.
        let harmless = if self.has(b'\n') { low } else { b'\n' };
        let is_outside = |byte: u8| (byte < low) & (byte != harmless) | (byte > high);
        // With no early exit, the compiler tests a whole block at once.
        let is_suspect =
            |block: &&[u8; 32]| block.iter().fold(false, |any, &byte| any | is_outside(byte));
        let (blocks, rest) = text.as_bytes().as_chunks();
        let suspects = blocks.iter().filter(is_suspect).flatten().chain(rest);
        suspects.filter(|&&byte| self.has(byte)).count() as u64
    }

    pub fn has(&self, byte: u8) -> bool {
        self.is_missing[usize::from(byte)]
    }
}

/// Whether a BPE model that runs on the `tokenizers` crate starts from bytes or from characters.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Symbols {
    Bytes,
    Characters,
}

impl Symbols {
    /// Returns `None` if the tokenizer drops nothing.
    pub fn dropped_by(tokenizer: &tokenizers::Tokenizer) -> Option<Self> {
        let ModelWrapper::BPE(model) = tokenizer.get_model() else { return None };
        let steps = serde_json::json!([tokenizer.get_normalizer(), tokenizer.get_pre_tokenizer()]);
        let is_byte_level = steps.to_string().contains(r#""type":"ByteLevel""#);
        let mut bytes = (0..=u8::MAX).filter(occurs_in_utf8);
        let is_complete = if is_byte_level {
            let places = [(true, true), (true, false), (false, true), (false, false)];
            bytes.all(|byte| {
                places.iter().all(|&(first, last)| has_token(model, spell_byte(byte), first, last))
            })
        } else {
            model.byte_fallback && bytes.all(|byte| has_byte_token(model, byte))
        };
        let symbols = if is_byte_level { Self::Bytes } else { Self::Characters };
        (model.unk_token.is_none() && !is_complete).then_some(symbols)
    }

    pub fn count_in(self, tokenizer: &tokenizers::Tokenizer, text: &str) -> Result<u64, Error> {
        let ModelWrapper::BPE(model) = tokenizer.get_model() else { return Ok(0) };
        let pieces = library::guarded(|| {
            let added = tokenizer.get_added_vocabulary();
            let mut pieces = added.extract_and_normalize(tokenizer.get_normalizer(), text);
            if let Some(pre_tokenizer) = tokenizer.get_pre_tokenizer() {
                pre_tokenizer.pre_tokenize(&mut pieces)?;
            }
            Ok(pieces)
        })?;
        let mut dropped = 0;
        for (word, _, added) in pieces.get_splits(OffsetReferential::Normalized, OffsetType::None) {
            if added.is_some() || model.ignore_merges && model.token_to_id(word).is_some() {
                continue;
            }
            for (at, symbol) in word.char_indices() {
                if !has_token(model, symbol, at == 0, at + symbol.len_utf8() == word.len()) {
                    dropped += if self == Self::Bytes { 1 } else { symbol.len_utf8() as u64 };
                }
            }
        }
        Ok(dropped)
    }
}

/// Whether the model can spell a symbol at this place in a word.
fn has_token(model: &BPE, symbol: char, is_first: bool, is_last: bool) -> bool {
    let prefix = model.continuing_subword_prefix.as_deref().filter(|_| !is_first);
    let suffix = model.end_of_word_suffix.as_deref().filter(|_| is_last);
    let token = format!("{}{symbol}{}", prefix.unwrap_or_default(), suffix.unwrap_or_default());
    model.token_to_id(&token).is_some()
        || model.byte_fallback && token.bytes().all(|byte| has_byte_token(model, byte))
}

fn has_byte_token(model: &BPE, byte: u8) -> bool {
    model.token_to_id(&format!("<0x{byte:02X}>")).is_some()
}
