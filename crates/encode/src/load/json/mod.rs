//! Reads a tokenizer.json, and takes it on the fast path if that provably covers it.

mod hidden;
mod lists;
mod members;
mod models;
mod score;
mod seams;
mod steps;
mod version2;

use serde::Deserialize;
use serde_json::Value;
use tokenizers::{DecoderWrapper, Encoding, PostProcessor, PostProcessorWrapper, Token};

use super::{Facts, Loaded, Purpose, own_engine};
use crate::added::AddedToken;
use crate::normalize::{Buffers, ESCAPED_SPACE, Step};
use crate::pipeline::Definition;
use crate::tokenizer::Engine;
use crate::tokens::{Spelling, Tokens};
use crate::{Declared, Error, SpecialText, Template, library};
use hidden::Hidden;
pub(super) use lists::Text;
use lists::{MergeText, Vocab};
use members::{members, put, take};
use steps::Division;
use version2::as_version1;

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
    /// Only version 2.0 names its BOS, EOS and pad token.
    #[serde(default)]
    role_to_token: Value,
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
    let json = &as_version1(json)?;
    let file: File = serde_json::from_str(json).map_err(Error::new)?;
    let hidden = Hidden::of(&file, special_text);
    let defined = match purpose {
        Purpose::Speed => define(&file, &hidden),
        Purpose::Oracle => Err(Declined::NotCovered("it is the oracle")),
    };
    let (engine, slow_reason) = match defined {
        Ok(definition) => {
            let slow_reason = definition.splitter.slow_reason();
            (own_engine(definition, special_text)?, slow_reason)
        }
        Err(Declined::NotCovered(reason)) => (
            Engine::Library(on_library(json, &file, &hidden, special_text)?.into()),
            Some(reason.into()),
        ),
        Err(Declined::Broken(reason)) => return Err(Error::new(reason)),
    };
    let ignored = [
        ("truncation", file.truncation.is_some()),
        ("padding", file.padding.is_some()),
        ("dropout", file.model.dropout.is_some_and(|share| share > 0.0)),
    ];
    let [bos, eos, pad] = ["bos_token", "eos_token", "pad_token"].map(|role| {
        let text = file.role_to_token[role].as_str()?;
        match &engine {
            Engine::Own(pipeline) => pipeline.tokens.id(text),
            Engine::Library(tokenizer) => tokenizer.token_to_id(text),
        }
    });
    let facts = Facts {
        added: file.added_tokens.clone(),
        declared: Declared { bos, eos, pad },
        template: file.post_processor.as_ref().map(template).transpose()?.unwrap_or_default(),
        ignored_settings: ignored
            .into_iter()
            .filter_map(|(name, set)| set.then_some(name))
            .collect(),
        slow_reason,
    };
    Ok(Loaded { engine, facts })
}

/// The library's tokenizer for a file, with the ids that our own engine gives.
pub(crate) fn load_library(
    json: &str,
    special_text: SpecialText,
) -> Result<tokenizers::Tokenizer, Error> {
    let json = &as_version1(json)?;
    let file: File = serde_json::from_str(json).map_err(Error::new)?;
    on_library(json, &file, &Hidden::of(&file, special_text), special_text)
}

fn on_library(
    json: &str,
    file: &File,
    hidden: &Hidden,
    special_text: SpecialText,
) -> Result<tokenizers::Tokenizer, Error> {
    let mut used = members(json)?;
    used.retain(|key, _| !["truncation", "padding", "role_to_token"].contains(&key.as_str()));
    let used = serde_json::to_string(&used).map_err(Error::new)?;
    let is_bpe = file.model.kind.as_deref() == Some("BPE");
    library::load(&used, is_bpe, special_text, |tokenizer| {
        hidden.apply(json, &file.model, tokenizer)
    })
}

/// Appends each token to the file's added ones, or marks the one that has its text as special.
pub(super) fn with_added(json: &str, tokens: &[AddedToken]) -> Result<String, Error> {
    let mut file = members(json)?;
    let is_version2 = file.get("version").is_some_and(|version| version.get() == "\"2.0\"");
    let listed = take(&mut file, "added_tokens")?;
    let mut listed = listed.as_array().cloned().unwrap_or_default();
    for token in tokens {
        match listed.iter_mut().find(|own| own["content"] == token.content) {
            Some(own) => own["special"] = token.special.into(),
            None => {
                let mut entry = serde_json::json!(token);
                if is_version2 {
                    entry["control"] = false.into();
                }
                listed.push(entry);
            }
        }
    }
    put(&mut file, "added_tokens", &listed);
    serde_json::to_string(&file).map_err(Error::new)
}

fn define(file: &File, hidden: &Hidden) -> Result<Definition, Declined> {
    let kind = models::Kind::of(&file.model)?;
    let normalizer = steps::normalizer(&file.normalizer)?;
    let is_unescaped = matches!(normalizer.last(), Some(Step::Unescape));
    let (spacing, division) = steps::pre_tokenizer(&file.pre_tokenizer, &normalizer)?;
    let are_bytes = matches!(division, Division::Bytes(_));
    let (model, splitter, mut vocabulary) =
        models::read(kind, &file.model, division, &file.added_tokens, hidden)?;

    let (mut added, mut buffers) = (file.added_tokens.clone(), Buffers::default());
    for token in added.iter_mut().filter(|token| token.normalized) {
        token.content = buffers.apply(&normalizer, &token.content, true).into();
        // Our normalizer has turned `▁` into a space, which `lstrip` and `rstrip` would swallow. The
        // reference still sees `▁`, and would not.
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
