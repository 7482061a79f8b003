//! What a tokenizer's files have for a chat template.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value, json};
use tokmill_encode::AddedToken;

use super::Tokenizer;
use super::files::{Files, decoded, read_json};
use crate::Result;
use crate::base::error::IoContext;
use crate::io::stored::read_if_present;
use crate::job::SpecialText;

const DEFAULT_NAME: &str = "default";
const DEFAULT_FILE: &str = "chat_template.jinja";
const PROCESSOR_FILE: &str = "chat_template.json";
const NAMED_FOLDER: &str = "additional_chat_templates";
/// The files that are fetched from the hub. No template of another name is ever picked.
pub(super) const CHAT_FILES: [&str; 4] = [
    DEFAULT_FILE,
    PROCESSOR_FILE,
    "additional_chat_templates/default.jinja",
    "additional_chat_templates/tool_use.jinja",
];

const NAMED_TOKENS: [&str; 7] =
    ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];

impl Tokenizer {
    /// The chat template's text, a list of named ones, or null.
    ///
    /// As in transformers, Jinja files replace all that the configuration has. Only processors read
    /// chat_template.json there, so it comes last.
    pub(crate) fn chat_template(&self) -> Result<Value> {
        let configured = match self.config.get("chat_template") {
            Value::Object(templates) => named_list(templates),
            other => other.clone(),
        };
        let Some(folder) = &self.folder else { return Ok(configured) };
        let files = jinja_files(folder)?;
        Ok(match files.get(DEFAULT_NAME) {
            Some(only) if files.len() == 1 => only.clone(),
            _ if !files.is_empty() => named_list(&files),
            _ if !configured.is_null() => configured,
            _ => read_json(&self.name, &folder.join(PROCESSOR_FILE))?
                .map_or(Value::Null, |file| file["chat_template"].clone()),
        })
    }

    /// A copy of the tokenizer in which these added tokens are special, and so stay plain text.
    pub(crate) fn with_special(&self, texts: &[String]) -> Result<Self> {
        let added =
            self.engine.added_tokens().iter().filter(|token| texts.contains(&token.content));
        let special =
            Vec::from_iter(added.map(|token| AddedToken { special: true, ..token.clone() }));
        let engine = self.engine.with_added(&special).map_err(|error| self.failed(error))?;
        let source = engine.as_ref().unwrap_or(&self.engine).source().clone();
        drop(engine);
        Self::from_files(&self.name, Files::of(source), SpecialText::Text)
    }

    /// The text of each token that templates know by a name, such as `bos_token`.
    pub(crate) fn named_tokens(&self) -> BTreeMap<&'static str, String> {
        let [bos, eos] = self.declared_ends();
        let text = |name| match (self.config.token(name), name) {
            (Some(token), _) => self.declared_text(&token),
            (None, "bos_token") => self.spelling_of(bos?),
            (None, "eos_token") => self.spelling_of(eos?),
            (None, _) => None,
        };
        NAMED_TOKENS.into_iter().filter_map(|name| Some((name, text(name)?))).collect()
    }

    pub(super) fn spelling_of(&self, id: u32) -> Option<String> {
        let mut special = self.engine.special_tokens().iter();
        special.find(|text| self.engine.token_id(text) == Some(id)).cloned()
    }
}

/// The text of each template that has a Jinja file in a tokenizer's folder, by its name.
fn jinja_files(folder: &Path) -> Result<Map<String, Value>> {
    let mut paths = vec![(DEFAULT_NAME.to_owned(), folder.join(DEFAULT_FILE))];
    let named = folder.join(NAMED_FOLDER);
    if named.is_dir() {
        for entry in std::fs::read_dir(&named).context("list it", &named)? {
            let entry = entry.context("list it", &named)?;
            if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(".jinja") {
                paths.push((name.into(), entry.path()));
            }
        }
    }
    let mut templates = BTreeMap::new();
    for (name, path) in paths {
        if let Some(bytes) = read_if_present(&path)? {
            templates.insert(name, decoded(&bytes).into());
        }
    }
    Ok(templates.into_iter().collect())
}

fn named_list(templates: &Map<String, Value>) -> Value {
    templates.iter().map(|(name, template)| json!({"name": name, "template": template})).collect()
}
