//! OpenAI's vocabularies, from the tables that build.rs makes.

use super::known::{self, Known};
use super::{Purpose, ranks};
use crate::merge::Merge;
use crate::model::ByteBpe;
use crate::pipeline::Definition;
use crate::vocabulary::Vocabulary;
use crate::{Declared, Error};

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

pub(super) fn read(name: &str, purpose: Purpose) -> Result<(Definition, Declared), Error> {
    let (tables, known): (_, &Known) = match name {
        "gpt2" => (tables!("gpt2"), &known::R50K),
        "cl100k_base" => (tables!("cl100k_base"), &known::CL100K),
        "o200k_base" => (tables!("o200k_base"), &known::O200K),
        _ => return Err(Error::new(format!("{name} is not built in"))),
    };
    let triples = tables.merges.as_chunks().0.as_chunks().0.iter();
    let triples = triples.map(|ids: &[[u8; 4]; 3]| ids.map(u32::from_le_bytes));
    let merges = triples.map(|[left, right, merged]| Merge { left, right, merged });
    // build.rs has checked that merging reaches every token.
    let model = |tokens: &Vocabulary| ByteBpe::from_merges(tokens, merges);
    let vocabulary = Vocabulary::from_lengths(tables.bytes, tables.lengths);
    let (special, declared) = known.special_tokens();
    Ok((ranks::define(vocabulary, known.pattern, special, purpose, model)?, declared))
}
