//! From each kind of [`Source`] to an engine.

mod built_in;
mod extend;
mod json;
mod known;
mod ranks;
mod sentencepiece;
mod tekken;

pub use built_in::BUILT_IN;
pub(crate) use json::load_library;
pub(crate) use ranks::is_rank_file;

use crate::added::AddedToken;
use crate::pipeline::{Definition, Pipeline};
use crate::tokenizer::Engine;
use crate::{Declared, Error, Source, SpecialText, Template};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Speed,
    /// To check the fast path, with as little of its code as can be.
    Oracle,
}

pub(crate) struct Loaded {
    pub engine: Engine,
    pub facts: Facts,
}

/// What a file says besides how to encode.
#[derive(Default)]
pub(crate) struct Facts {
    pub added: Vec<AddedToken>,
    pub template: Template,
    pub declared: Declared,
    pub ignored_settings: Vec<&'static str>,
    pub slow_reason: Option<String>,
}

pub(crate) fn load(
    source: &Source,
    special_text: SpecialText,
    purpose: Purpose,
) -> Result<Loaded, Error> {
    let (definition, declared) = match source {
        Source::Json(file) => return json::load(file, special_text, purpose),
        Source::BuiltIn(name) => built_in::read(name, purpose)?,
        Source::Ranks { file, pattern } => ranks::read(file, pattern.as_deref(), purpose)?,
        Source::Tekken(file) => tekken::read(file, purpose)?,
        Source::SentencePiece(file) => sentencepiece::read(file, purpose)?,
    };
    let facts = Facts {
        added: definition.added.clone(),
        declared,
        slow_reason: definition.splitter.slow_reason(),
        ..Facts::default()
    };
    Ok(Loaded { engine: own_engine(definition, special_text)?, facts })
}

fn own_engine(definition: Definition, special_text: SpecialText) -> Result<Engine, Error> {
    Ok(Engine::Own(Pipeline::new(definition, special_text)?.into()))
}
