//! Finds a chat template, and renders it.

use std::path::Path;

use minijinja::{Environment, Value};

use super::python;
use crate::config::Reading;
use crate::progress::Progress;
use crate::store::read_if_present;
use crate::{Error, Result, Tokenizer};

const USUAL: &str = "default";
/// A tokenizer may have another template under this name, for conversations with tools.
const WITH_TOOLS: &str = "tool_use";

pub(super) struct Template {
    environment: Environment<'static>,
    /// As messages name it.
    name: String,
    pub identity: String,
}

impl Template {
    pub fn load(reading: &Reading, tokenizer: &Tokenizer, progress: &Progress) -> Result<Self> {
        let (name, given) = match &reading.chat_template {
            Some(path) => (path.display().to_string(), read(path)?),
            None => {
                (format!("the chat template of {}", tokenizer.name), tokenizer.chat_template()?)
            }
        };
        let named = |wanted: &str| match given.as_array() {
            Some(list) => list.iter().find(|one| one["name"] == wanted)?["template"].as_str(),
            None => given.as_str().filter(|_| wanted == USUAL),
        };
        if named(USUAL).is_none() {
            let owner = if reading.chat_template.is_some() { &name } else { &tokenizer.name };
            let hint =
                "give -t the folder or hub id of a chat model, or --chat-template a Jinja file";
            return Err(Error::usage(format!("{owner} has no chat template"), hint));
        }
        let tokens = tokenizer.named_tokens();
        let identity = serde_json::json!([given, tokens]).to_string();
        let mut template = Self { environment: python::environment(), name, identity };
        tokens.into_iter().for_each(|(name, text)| template.environment.add_global(name, text));
        for (name, source) in
            [USUAL, WITH_TOOLS].into_iter().filter_map(|key| Some((key, named(key)?)))
        {
            let added = template.environment.add_template_owned(name, as_jinja_reads(source));
            added.map_err(|error| {
                template.unusable(format!("cannot be read: {}", describe(&error)))
            })?;
            if source.contains("strftime_now") {
                progress.notice(format!("the chat template takes today to be {}", python::DATE));
            }
        }
        Ok(template)
    }

    pub fn unusable(&self, why: String) -> Error {
        let hint = "give --chat-template a Jinja file that puts fixed marks around each reply";
        Error::usage(format!("{} {why}", self.name), hint)
    }

    pub fn render(
        &self,
        messages: Value,
        tools: Value,
        asks_for_reply: bool,
    ) -> Result<String, String> {
        let name = if tools.is_none() { USUAL } else { WITH_TOOLS };
        let context = Value::from_pairs([
            ("messages", messages),
            ("tools", tools),
            ("documents", ().into()),
            ("add_generation_prompt", asks_for_reply.into()),
        ]);
        let find = |name| self.environment.get_template(name);
        let template = find(name).or_else(|_| find(USUAL));
        template.and_then(|template| template.render(context)).map_err(|error| describe(&error))
    }
}

/// A Jinja file, or a configuration with a template in it.
fn read(path: &Path) -> Result<serde_json::Value> {
    let bytes = read_if_present(path)?.ok_or_else(|| {
        let message = format!("--chat-template {}: no such file", path.display());
        Error::usage(message, "give the path of a Jinja file")
    })?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    Ok(match serde_json::from_str::<serde_json::Value>(&text) {
        Ok(config) if config.is_object() => config["chat_template"].clone(),
        _ => text.into(),
    })
}

/// Replies are found without transformers' `generation` tags, so those only have to do nothing.
fn as_jinja_reads(source: &str) -> String {
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let plain = |part: &str| {
        let tag = part.split_once("%}").map_or("", |(tag, _)| tag);
        match tag.trim_matches(|c: char| c.is_whitespace() || "+-".contains(c)) {
            "generation" => part.replacen("generation", "if true", 1),
            "endgeneration" => part.replacen("endgeneration", "endif", 1),
            _ => part.into(),
        }
    };
    Vec::from_iter(source.split("{%").map(plain)).join("{%")
}

fn describe(error: &minijinja::Error) -> String {
    let what = error.detail().map_or(error.kind().to_string(), Into::into);
    error.line().map_or(what.clone(), |line| format!("{what} (its line {line})"))
}
