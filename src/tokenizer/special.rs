//! `--special-token`: gives a rank file the special tokens that only its maker's code has.

use tokmill_encode::{AddedToken, Source};

use super::Tokenizer;
use crate::base::words::quoted;
use crate::job::SpecialToken;
use crate::{Error, Result};

impl Tokenizer {
    /// Adds special tokens to a tiktoken rank file, as [`Settings::special_token`] takes them.
    ///
    /// [`Settings::special_token`]: crate::Settings::special_token
    pub fn with_special_tokens(mut self, tokens: &[SpecialToken]) -> Result<Self> {
        if tokens.is_empty() {
            return Ok(self);
        }
        if !matches!(self.engine.source(), Source::Ranks { .. }) {
            return Err(Error::usage(
                format!("--special-token is for tiktoken's rank files, and {} is none", self.name),
                "leave it out; to add a token to another tokenizer, save one that has it",
            ));
        }
        let numbered = self.numbered(tokens)?;
        let extended = self.engine.with_added(&numbered).map_err(|error| {
            let hint =
                format!("give it an id of its own; the first free one is {}", self.vocab_size());
            Error::usage(format!("--special-token: {error}"), hint)
        })?;
        self.engine = extended.unwrap_or(self.engine);
        self.given_special.extend_from_slice(tokens);
        Ok(self)
    }

    /// A token with no id keeps the one that it has. Else it gets the id after that of the token
    /// before it; the first one, after the vocabulary's highest.
    fn numbered(&self, tokens: &[SpecialToken]) -> Result<Vec<AddedToken>> {
        let known = self.engine.added_tokens();
        let (mut numbered, mut last_id) = (Vec::<AddedToken>::new(), self.engine.max_id());
        let (mut texts, mut ids) = (foldhash::HashSet::default(), foldhash::HashMap::default());
        for SpecialToken { text, id } in tokens {
            let has = known.iter().find(|token| token.content == *text).map(|token| token.id);
            let chosen = id.or(has).unwrap_or(last_id.saturating_add(1));
            // Only an id that is given outright renames a token.
            let taken = known.iter().find(|token| id.or(has).is_none() && token.id == chosen);
            let problem = if !texts.insert(text) {
                format!("--special-token names {} twice", quoted(text))
            } else if let Some(other) = ids.insert(chosen, text).or(taken.map(|one| &one.content)) {
                format!("{} and {} would both have id {chosen}", quoted(other), quoted(text))
            } else {
                numbered.push(AddedToken::special(chosen, text.clone()));
                last_id = chosen;
                continue;
            };
            return Err(Error::usage(problem, "give each token once, with its own id as TEXT=ID"));
        }
        Ok(numbered)
    }
}
