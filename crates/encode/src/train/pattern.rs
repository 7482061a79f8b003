//! How a vocabulary that is being trained splits text. That must be how its tokenizer.json will.

use crate::split::{GPT2_REGEX, Pattern, RegexChain};
use crate::{Error, named_regex};

/// A split pattern, in a spelling that a tokenizer.json can hold.
pub struct TrainingPattern {
    pub(super) regex: String,
    pub(super) engine: Engine,
}

pub(super) enum Engine {
    Known(Pattern),
    Oniguruma(RegexChain),
}

impl TrainingPattern {
    /// Takes the name of a pattern, or a regular expression as `tokenizers` reads it.
    pub fn new(pattern: &str) -> Result<Self, Error> {
        let refuse = |problem: &str| Err(Error::BadPattern(problem.into()));
        let regex = match named_regex(pattern) {
            // Llama 3 spells cl100k's pattern in the way that Oniguruma reads as it is meant.
            named if named == named_regex("cl100k") => named_regex("llama3").expect("it is known"),
            Some(regex) => regex,
            // Any plain text is a regular expression, so this catches a misspelled name or a model's id.
            None if !pattern.contains(['\\', '[', '(', '|', '*', '+', '?', '{']) => {
                return refuse("is not a known name");
            }
            None => pattern,
        };
        let (regex, engine) = match Pattern::recognize(&[regex]) {
            Some(Pattern::Gpt2) => (GPT2_REGEX, Engine::Known(Pattern::Gpt2)),
            Some(_) if !Pattern::is_read_alike(regex) => {
                return refuse("has $ or a count such as {1,3}+, which tokenizers reads otherwise");
            }
            Some(known) => (regex, Engine::Known(known)),
            None => match RegexChain::new(&[regex]) {
                Some(chain) => (regex, Engine::Oniguruma(chain)),
                None => return refuse("is no regular expression"),
            },
        };
        Ok(Self { regex: regex.into(), engine })
    }

    /// The most memory that splitting takes for each byte of a text.
    pub fn working_bytes(&self) -> u64 {
        match self.engine {
            Engine::Known(_) => 0,
            Engine::Oniguruma(_) => RegexChain::WORKING_BYTES,
        }
    }
}
