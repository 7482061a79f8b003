//! OpenAI's vocabularies, from the tables that build.rs makes.

use super::known::{self, Known};
use super::{Purpose, ranks};
use crate::merge::Merge;
use crate::model::ByteBpe;
use crate::pipeline::Definition;
use crate::vocabulary::Vocabulary;
use crate::{Declared, Error};

/// The names of the built-in tokenizers.
pub const BUILT_IN: [&str; 4] = ["gpt2", "cl100k_base", "o200k_base", "o200k_harmony"];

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

static GPT2: Tables = tables!("gpt2");
static CL100K: Tables = tables!("cl100k_base");
static O200K: Tables = tables!("o200k_base");

pub(super) fn read(name: &str, purpose: Purpose) -> Result<(Definition, Declared), Error> {
    let (tables, known): (_, &Known) = match name {
        "gpt2" => (&GPT2, &known::R50K),
        "cl100k_base" => (&CL100K, &known::CL100K),
        "o200k_base" => (&O200K, &known::O200K),
        "o200k_harmony" => (&O200K, &known::O200K_HARMONY),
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
