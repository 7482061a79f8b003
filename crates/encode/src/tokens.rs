//! The way back from ids: to text, and to tokens as a tokenizer's file writes them.

use foldhash::HashMap;
use tokenizers::{Decoder, DecoderWrapper};

use crate::added::AddedToken;
use crate::vocabulary::{Vocabulary, spell_byte};
use crate::{Error, library};

pub(crate) enum Spelling {
    /// The vocabulary holds each token's own bytes.
    Bytes,
    /// It holds them as they are written, and this joins them.
    Written(Option<DecoderWrapper>),
}

pub(crate) struct Tokens {
    vocabulary: Vocabulary,
    spelling: Spelling,
    added: HashMap<u32, String>,
}

impl Tokens {
    pub fn new(mut vocabulary: Vocabulary, spelling: Spelling, added: &[AddedToken]) -> Self {
        for token in added {
            if vocabulary.bytes(token.id).is_empty() {
                vocabulary.set(token.id, token.content.as_bytes());
            }
        }
        // Of two texts for one id, the first is the one that it decodes to.
        let added = added.iter().rev().map(|token| (token.id, token.content.clone())).collect();
        Self { vocabulary, spelling, added }
    }

    pub fn max_id(&self) -> u32 {
        self.vocabulary.max_id()
    }

    pub fn are_bytes(&self) -> bool {
        matches!(self.spelling, Spelling::Bytes)
    }

    /// Empty for an id that is not in use.
    pub fn bytes(&self, id: u32) -> &[u8] {
        self.vocabulary.bytes(id)
    }

    pub fn id(&self, text: &str) -> Option<u32> {
        let added = self.added.iter().find(|(_, added)| *added == text).map(|(&id, _)| id);
        let mut tokens = self.vocabulary.tokens();
        added.or_else(|| tokens.find(|(_, bytes)| *bytes == text.as_bytes()).map(|(id, _)| id))
    }

    pub fn decode(&self, ids: &[u32]) -> Result<String, Error> {
        let tokens = ids.iter().map(|&id| self.bytes(id));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        match &self.spelling {
            Spelling::Bytes => Ok(text(&tokens.collect::<Vec<_>>().concat())),
            Spelling::Written(None) => Ok(tokens.map(text).collect::<Vec<_>>().join(" ")),
            Spelling::Written(Some(decoder)) => {
                library::guarded(|| decoder.decode(tokens.map(text).collect()))
            }
        }
    }

    /// Calls `visit` with each id in order, and its token as tokenizer.json writes it.
    pub fn for_each(&self, mut visit: impl FnMut(u32, &str)) {
        let (mut spelled, spellings) = (String::new(), Vec::from_iter((0..=255).map(spell_byte)));
        for (id, bytes) in self.vocabulary.tokens() {
            match (self.added.get(&id), &self.spelling) {
                (Some(text), _) => visit(id, text),
                (None, Spelling::Written(_)) => visit(id, &String::from_utf8_lossy(bytes)),
                (None, Spelling::Bytes) => {
                    spelled.clear();
                    bytes.iter().for_each(|&byte| spelled.push(spellings[usize::from(byte)]));
                    visit(id, &spelled);
                }
            }
        }
    }
}
