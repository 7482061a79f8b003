//! OpenAI's vocabularies, from the tables that build.rs makes.

use crate::added::AddedToken;
use crate::fast::{Definition, FastBpe};
use crate::merge::Merge;
use crate::split::Pattern;
use crate::tokenizer::Engine;
use crate::vocabulary::Vocabulary;
use crate::{Error, SpecialText, Template, Tokenizer};

/// The names of the built-in tokenizers.
pub const BUILT_IN: [&str; 3] = ["gpt2", "cl100k_base", "o200k_base"];

struct Tables {
    /// One byte for each id: the length of its token.
    lengths: &'static [u8],
    bytes: &'static [u8],
    /// Left, right and merged id, as little-endian `u32`.
    merges: &'static [u8],
}

macro_rules! tables {
    ($name:literal) => {
        Tables {
            lengths: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".lengths")),
            bytes: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".bytes")),
            merges: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".merges")),
        }
    };
}

impl Tokenizer {
    /// One of [`BUILT_IN`]. Its first special token is `<|endoftext|>`.
    pub fn built_in(name: &str, special_text: SpecialText) -> Result<Self, Error> {
        let (tables, pattern, special): (_, _, &[(&str, u32)]) = match name {
            "gpt2" => (tables!("gpt2"), Pattern::Gpt2, &[("<|endoftext|>", 50256)]),
            "cl100k_base" => (
                tables!("cl100k_base"),
                Pattern::Cl100k,
                &[
                    ("<|endoftext|>", 100_257),
                    ("<|fim_prefix|>", 100_258),
                    ("<|fim_middle|>", 100_259),
                    ("<|fim_suffix|>", 100_260),
                    ("<|endofprompt|>", 100_276),
                ],
            ),
            "o200k_base" => (
                tables!("o200k_base"),
                Pattern::O200k,
                &[("<|endoftext|>", 199_999), ("<|endofprompt|>", 200_018)],
            ),
            _ => return Err(Error::new(format!("{name} is not built in"))),
        };
        let added: Vec<_> = special
            .iter()
            .map(|&(text, id)| AddedToken {
                id,
                content: text.into(),
                special: true,
                ..AddedToken::default()
            })
            .collect();
        let vocabulary = tables.vocabulary();
        let definition = Definition {
            pattern,
            nfc: false,
            byte_ids: vocabulary.byte_ids().expect("built-in vocabularies have every byte"),
            vocabulary,
            merges: tables.merges(),
            // build.rs has checked that merging reaches every token.
            whole_tokens: Default::default(),
            added: added.clone(),
        };
        let engine = Engine::Fast(FastBpe::new(definition, special_text)?.into());
        Self::new(engine, &added, Template::default(), Vec::new())
    }
}

impl Tables {
    fn vocabulary(&self) -> Vocabulary {
        let mut vocabulary = Vocabulary::default();
        let mut rest = self.bytes;
        for (&length, id) in self.lengths.iter().zip(0..) {
            let token;
            (token, rest) = rest.split_at(length.into());
            vocabulary.set(id, token);
        }
        vocabulary
    }

    fn merges(&self) -> Vec<Merge> {
        let triples = self.merges.as_chunks().0.as_chunks().0.iter();
        let triples = triples.map(|ids: &[[u8; 4]; 3]| ids.map(u32::from_le_bytes));
        triples.map(|[left, right, merged]| Merge { left, right, merged }).collect()
    }
}
