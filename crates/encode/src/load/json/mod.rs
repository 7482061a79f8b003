//! Reads a tokenizer.json, and takes it on the fast path if that provably covers it.

mod lists;
mod models;
mod seams;
mod steps;

use serde::Deserialize;
use serde_json::Value;
use tokenizers::{DecoderWrapper, Encoding, PostProcessor, PostProcessorWrapper, Token};

use super::{Facts, Loaded, Purpose, own_engine, special_texts};
use crate::added::AddedToken;
use crate::normalize::{Buffers, ESCAPED_SPACE, Step};
use crate::pipeline::Definition;
use crate::tokenizer::Engine;
use crate::tokens::{Spelling, Tokens};
use crate::{Error, SpecialText, Template, library};
pub(super) use lists::Text;
use lists::{MergeText, Vocab};
use steps::Division;

#[derive(Deserialize)]
struct File<'a> {
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    #[serde(borrow)]
    model: ModelFields<'a>,
    post_processor: Option<PostProcessorWrapper>,
    decoder: Option<DecoderWrapper>,
    truncation: Option<Value>,
    padding: Option<Value>,
}

#[derive(Deserialize)]
struct ModelFields<'a> {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(borrow)]
    vocab: Vocab<'a>,
    #[serde(borrow)]
    merges: Option<Vec<MergeText<'a>>>,
    continuing_subword_prefix: Option<String>,
    end_of_word_suffix: Option<String>,
    ignore_merges: Option<bool>,
    dropout: Option<f64>,
    unk_token: Option<String>,
    unk_id: Option<u32>,
    fuse_unk: Option<bool>,
    byte_fallback: Option<bool>,
    max_input_chars_per_word: Option<usize>,
}

/// Why the fast path does not take a file.
enum Declined {
    /// The library can run it.
    NotCovered(&'static str),
    /// Nothing can run it.
    Broken(String),
}

pub(super) fn load(
    json: &str,
    special_text: SpecialText,
    purpose: Purpose,
) -> Result<Loaded, Error> {
    let file: File = serde_json::from_str(json).map_err(Error::new)?;
    let defined = match purpose {
        Purpose::Speed => define(&file),
        Purpose::Oracle => Err(Declined::NotCovered("it is the oracle")),
    };
    let (engine, slow_reason) = match defined {
        Ok(definition) => (own_engine(definition, special_text)?, None),
        Err(Declined::NotCovered(reason)) => {
            (Engine::Library(library::load(json, special_text)?.into()), Some(reason.into()))
        }
        Err(Declined::Broken(reason)) => return Err(Error::new(reason)),
    };
    let ignored = [
        ("truncation", file.truncation.is_some()),
        ("padding", file.padding.is_some()),
        ("dropout", file.model.dropout.is_some_and(|share| share > 0.0)),
    ];
    let facts = Facts {
        special_tokens: special_texts(&file.added_tokens),
        template: file.post_processor.as_ref().map(template).transpose()?.unwrap_or_default(),
        ignored_settings: ignored
            .into_iter()
            .filter_map(|(name, set)| set.then_some(name))
            .collect(),
        slow_reason,
        ..Facts::default()
    };
    Ok(Loaded { engine, facts })
}

fn define(file: &File) -> Result<Definition, Declined> {
    let kind = models::Kind::of(&file.model)?;
    let normalizer = steps::normalizer(&file.normalizer)?;
    let is_unescaped = matches!(normalizer.last(), Some(Step::Unescape));
    let (spacing, division) = steps::pre_tokenizer(&file.pre_tokenizer, &normalizer)?;
    let (model, splitter, mut vocabulary) =
        models::read(kind, &file.model, division, &file.added_tokens)?;
    let are_bytes = matches!(division, Division::Bytes(_));

    let (mut added, mut buffers) = (file.added_tokens.clone(), Buffers::default());
    for token in added.iter_mut().filter(|token| token.normalized) {
        token.content = buffers.apply(&normalizer, &token.content, true).into();
        // What is a space here was no whitespace to the reference.
        if token.content.is_empty() || is_unescaped && (token.lstrip || token.rstrip) {
            return Err(Declined::NotCovered("its normalizer changes how an added token matches"));
        }
        // The reference decodes it as it was normalized.
        if !are_bytes {
            let space = if is_unescaped { ESCAPED_SPACE } else { " " };
            vocabulary.set(token.id, token.content.replace(' ', space).as_bytes());
        }
    }
    let spelling =
        if are_bytes { Spelling::Bytes } else { Spelling::Written(file.decoder.clone()) };
    let tokens = Tokens::new(vocabulary, spelling, &file.added_tokens);
    let mut seen = foldhash::HashSet::default();
    if !added.iter().all(|token| seen.insert((token.normalized, &token.content))) {
        return Err(Declined::NotCovered("two of its added tokens have the same text"));
    }
    Ok(Definition { normalizer, spacing, splitter, model, tokens, added })
}

/// Sees what the post-processor puts around a marker.
fn template(processor: &PostProcessorWrapper) -> Result<Template, Error> {
    const MARKER: u32 = u32::MAX;
    let text = Encoding::from_tokens(vec![Token::new(MARKER, "x".into(), (0, 1))], 0);
    let framed = library::guarded(|| processor.process(text, None, true))?;
    match framed.get_ids().split(|&id| id == MARKER).collect::<Vec<_>>()[..] {
        [before, after] => Ok(Template { before: before.into(), after: after.into() }),
        _ => Err(Error::new("its template does not hold the text exactly once")),
    }
}
