//! What a tokenizer's files have for a chat template.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Tokenizer;
use super::files::{CHAT_FILES, DeclaredToken, decoded, read_json};
use crate::Result;
use crate::store::read_if_present;

const NAMED_TOKENS: [&str; 7] =
    ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];

impl Tokenizer {
    /// Its text, a list of named ones, or null.
    pub(crate) fn chat_template(&self) -> Result<Value> {
        if let Some([jinja, json]) =
            self.folder.as_ref().map(|at| CHAT_FILES.map(|file| at.join(file)))
        {
            if let Some(bytes) = read_if_present(&jinja)? {
                return Ok(decoded(&bytes).into());
            } else if let Some(config) = read_json(&self.name, &json)? {
                return Ok(config["chat_template"].clone());
            }
        }
        Ok(self.config.get("chat_template").clone())
    }

    /// Such as `bos_token`, each with its text.
    pub(crate) fn named_tokens(&self) -> BTreeMap<&'static str, String> {
        let [bos, eos] = self.declared_ends();
        let text = |name| match (self.config.token(name), name) {
            (Some(DeclaredToken::Text(text)), _) => Some(text),
            (Some(DeclaredToken::Id(id)), _) => self.spelling_of(id),
            (None, "bos_token") => self.spelling_of(bos?),
            (None, "eos_token") => self.spelling_of(eos?),
            (None, _) => None,
        };
        NAMED_TOKENS.into_iter().filter_map(|name| Some((name, text(name)?))).collect()
    }

    fn spelling_of(&self, id: u32) -> Option<String> {
        let mut special = self.engine.special_tokens().iter();
        special.find(|text| self.engine.token_id(text) == Some(id)).cloned()
    }
}
