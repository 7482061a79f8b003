//! Reads a tokenizer.json, and chooses the engine for it.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokenizers::{Encoding, PostProcessor, PostProcessorWrapper, Token};

use super::byte_level;
use crate::added::AddedToken;
use crate::fast::FastBpe;
use crate::tokenizer::Engine;
use crate::{Error, SpecialText, Template, Tokenizer, reference};

#[derive(Deserialize)]
pub(super) struct File<'a> {
    #[serde(default)]
    pub added_tokens: Vec<AddedToken>,
    #[serde(default)]
    pub normalizer: Value,
    #[serde(default)]
    pub pre_tokenizer: Value,
    #[serde(borrow)]
    pub model: Model<'a>,
    post_processor: Option<PostProcessorWrapper>,
    truncation: Option<Value>,
    padding: Option<Value>,
}

/// The large parts stay unparsed until we know that the fast path wants them.
#[derive(Deserialize)]
pub(super) struct Model<'a> {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    #[serde(borrow)]
    pub vocab: &'a RawValue,
    #[serde(borrow)]
    pub merges: Option<&'a RawValue>,
    pub continuing_subword_prefix: Option<String>,
    pub end_of_word_suffix: Option<String>,
    pub ignore_merges: Option<bool>,
    dropout: Option<f64>,
}

/// A string that borrows from the file unless it has escapes.
#[derive(Deserialize, PartialEq, Eq, Hash)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl std::borrow::Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// Why the fast path does not take a file.
pub(super) enum Declined {
    /// The reference engine can run it.
    NotCovered(String),
    /// Nothing can run it.
    Broken(String),
}

impl Tokenizer {
    /// Loads the content of a tokenizer.json.
    pub fn from_json(json: &str, special_text: SpecialText) -> Result<Self, Error> {
        let file: File = serde_json::from_str(json).map_err(Error::new)?;
        let engine = match byte_level::definition(&file) {
            Ok(definition) => Engine::Fast(FastBpe::new(definition, special_text)?.into()),
            Err(Declined::NotCovered(reason)) => {
                Engine::Reference { tokenizer: reference::load(json, special_text)?.into(), reason }
            }
            Err(Declined::Broken(reason)) => return Err(Error::new(reason)),
        };
        let ignored = [
            ("truncation", file.truncation.is_some()),
            ("padding", file.padding.is_some()),
            ("dropout", file.model.dropout.is_some_and(|share| share > 0.0)),
        ];
        let ignored = ignored.into_iter().filter_map(|(name, set)| set.then_some(name)).collect();
        let template = file.post_processor.as_ref().map(template).transpose()?;
        Self::new(engine, &file.added_tokens, template.unwrap_or_default(), ignored)
    }
}

/// Sees what the post-processor puts around a marker.
fn template(processor: &PostProcessorWrapper) -> Result<Template, Error> {
    const MARKER: u32 = u32::MAX;
    let text = Encoding::from_tokens(vec![Token::new(MARKER, "x".into(), (0, 1))], 0);
    let framed = reference::guarded(|| processor.process(text, None, true))?;
    match framed.get_ids().split(|&id| id == MARKER).collect::<Vec<_>>()[..] {
        [before, after] => Ok(Template { before: before.into(), after: after.into() }),
        _ => Err(Error::new("its template does not hold the text exactly once")),
    }
}
