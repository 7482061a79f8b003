//! Finds the tokens that are declared beside a tokenizer's file, which the file itself may lack.

use serde_json::Value;
use tokmill_encode::AddedToken;

use super::Tokenizer;
use super::files::{ADDED_FILE, DeclaredToken, read_json};
use crate::{Error, Result};

pub(super) const DECODER_KEY: &str = "added_tokens_decoder";

impl Tokenizer {
    /// Writes the declared tokens into the tokenizer's file, as transformers adds them.
    pub(super) fn with_declared_tokens(mut self) -> Result<Self> {
        let (place, tokens) = match self.config.get(DECODER_KEY).as_object() {
            Some(entries) => {
                let tokens = entries.iter().map(|(id, entry)| described_token(id, entry));
                (format!("{DECODER_KEY} in tokenizer_config.json"), tokens.collect())
            }
            None => (ADDED_FILE.into(), self.listed_tokens()?),
        };
        let refuse = |problem: String| {
            let hint = "mend that; or, to use the tokenizer's file alone, give -t a copy of it in \
                        another folder";
            Error::tokenizer(&self.name, format!("{place}: {problem}"), hint)
        };
        let mut tokens =
            tokens.ok_or_else(|| refuse("an entry lacks its id or its text".into()))?;
        self.mark_boundaries(&mut tokens);
        let extended =
            self.engine.with_added(&tokens).map_err(|error| refuse(error.to_string()))?;
        self.engine = extended.unwrap_or(self.engine);
        Ok(self)
    }

    /// The tokens of added_tokens.json, or `None` if an entry is malformed.
    fn listed_tokens(&self) -> Result<Option<Vec<AddedToken>>> {
        let file = match &self.folder {
            Some(folder) => read_json(&self.name, &folder.join(ADDED_FILE))?,
            None => None,
        };
        Ok(self.config.listed_tokens(&file).collect())
    }

    /// Makes the tokens around a document special even where the file does not, since a quote of
    /// them would forge a boundary. One character, or whitespace, remains ordinary text.
    fn mark_boundaries(&self, tokens: &mut Vec<AddedToken>) {
        for text in self.boundary_texts() {
            if text.trim().chars().count() < 2 || self.engine.special_tokens().contains(&text) {
                continue;
            }
            if let Some(token) = tokens.iter_mut().find(|token| token.content == text) {
                token.special = true;
            } else if let Some(id) = self.engine.token_id(&text)
                // The look-up also finds a token that the file spells in another way.
                && self.text_of(id).as_ref() == Some(&text)
            {
                tokens.push(AddedToken::special(id, text));
            }
        }
    }

    /// The texts of the declared BOS and EOS, and of the tokens that the template adds.
    fn boundary_texts(&self) -> Vec<String> {
        let is_mark = |text: &String| text.starts_with(['<', '[']) && text.ends_with(['>', ']']);
        // An id may be left over from another vocabulary, and a template may add plain words.
        let mark_of = |id: &u32| self.text_of(*id).filter(is_mark);
        let declared = [&self.declared.bos, &self.declared.eos].into_iter().flatten();
        let declared = declared.filter_map(|token| match token {
            DeclaredToken::Text(text) => Some(text.clone()),
            DeclaredToken::Id(id) => mark_of(id),
        });
        let template = self.engine.template();
        declared.chain(template.before.iter().chain(&template.after).filter_map(mark_of)).collect()
    }
}

/// Reads an entry of `added_tokens_decoder`, with the defaults that transformers has for its flags.
fn described_token(id: &str, entry: &Value) -> Option<AddedToken> {
    let special = entry["special"] == true;
    Some(AddedToken {
        id: id.parse().ok()?,
        content: entry["content"].as_str()?.into(),
        special,
        normalized: entry["normalized"].as_bool().unwrap_or(!special),
        single_word: entry["single_word"] == true,
        lstrip: entry["lstrip"] == true,
        rstrip: entry["rstrip"] == true,
    })
}
