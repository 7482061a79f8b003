//! Finds a chat template, and renders it.

use std::collections::BTreeMap;
use std::path::Path;

use minijinja::Value;

use crate::base::words::quoted;
use crate::input::jinja::{self, Allowance, RenderError, Renderer};
use crate::io::stored::read_if_present;
use crate::job::Reading;
use crate::{Error, Result, Tokenizer};

const USUAL: &str = "default";
/// A tokenizer may have another template under this name, for conversations with tools.
const WITH_TOOLS: &str = "tool_use";
const TOOLS: &str = "tools";
const MESSAGES: &str = "messages";
const ASKS_FOR_REPLY: &str = "add_generation_prompt";

pub(super) struct Template {
    renderer: Renderer,
    /// The template's name in messages.
    pub name: String,
    /// The text of each template that can be used.
    sources: Vec<String>,
    /// The values of `--template-arg`.
    arguments: BTreeMap<String, Value>,
    pub identity: String,
}

/// What a template is given besides the messages.
#[derive(Clone)]
pub(super) struct Variables {
    /// The list of tools, or none.
    pub tools: Value,
    /// A record's own `chat_template_kwargs`: a map, or none.
    pub arguments: Value,
}

impl Template {
    pub fn load(reading: &Reading, tokenizer: &Tokenizer) -> Result<Self> {
        let (name, given) = match &reading.chat_template {
            Some(path) => (path.display().to_string(), read(path, tokenizer)?),
            None => {
                (format!("the chat template of {}", tokenizer.name), tokenizer.chat_template()?)
            }
        };
        let usual = named(&given, USUAL).or(given.as_str()).ok_or_else(|| {
            let owner = if reading.chat_template.is_some() { &name } else { &tokenizer.name };
            no_template(owner, &given)
        })?;
        let mut environment = jinja::environment();
        let tokens = tokenizer.named_tokens();
        let identity = serde_json::json!([given, tokens]).to_string();
        tokens.into_iter().for_each(|(name, text)| environment.add_global(name, text));
        let mut sources = Vec::new();
        for (key, source) in [(USUAL, Some(usual)), (WITH_TOOLS, named(&given, WITH_TOOLS))] {
            let Some(source) = source else { continue };
            environment.add_template_owned(key, as_jinja_reads(source)).map_err(|error| {
                let message = format!("{name} cannot be read: {}", jinja::describe(&error));
                Error::usage(message, "mend it, and give the file to --chat-template")
            })?;
            sources.push(source.into());
        }
        let (renderer, arguments) = (Renderer::new(environment), BTreeMap::new());
        let mut template = Self { renderer, name, sources, arguments, identity };
        for argument in &reading.template_arg {
            let (name, value) = template.argument(argument)?;
            template.arguments.insert(name.into(), value);
        }
        Ok(template)
    }

    /// Reads `NAME=VALUE`. A value is JSON, or Python's word for the same, or else a string.
    fn argument<'a>(&self, given: &'a str) -> Result<(&'a str, Value)> {
        let refuse = |why: &str, hint: &str| {
            Error::usage(format!("--template-arg {}: {why}", quoted(given)), hint)
        };
        let (name, text) = given.split_once('=').ok_or_else(|| {
            refuse("there is no =", "write it as in --template-arg enable_thinking=false")
        })?;
        let name = name.trim();
        if [MESSAGES, ASKS_FOR_REPLY].contains(&name) {
            return Err(refuse("tokmill sets that variable itself", "leave it out"));
        }
        if name != TOOLS && !self.mentions(name) {
            let why = format!("{} has no such variable", self.name);
            return Err(refuse(&why, "check its spelling in the template, or leave it out"));
        }
        let value = match &*text.trim().to_lowercase() {
            "true" => true.into(),
            "false" => false.into(),
            "none" => ().into(),
            _ => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
        };
        Ok((name, value))
    }

    /// Whether the template has this as a whole word.
    pub fn mentions(&self, word: &str) -> bool {
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
        let has_word = |source: &String| {
            source.match_indices(word).any(|(at, _)| {
                !source[..at].ends_with(is_in_word)
                    && !source[at + word.len()..].starts_with(is_in_word)
            })
        };
        !word.is_empty() && self.sources.iter().any(has_word)
    }

    /// Whether conversations with tools have a template of their own.
    pub fn has_one_for_tools(&self) -> bool {
        self.renderer.has_template(WITH_TOOLS)
    }

    /// The tools that the template gets: those of `--template-arg`, or else the record's own.
    pub fn tools(&self, of_record: &Value) -> Value {
        self.arguments.get(TOOLS).unwrap_or(of_record).clone()
    }

    /// Renders a conversation, with the prompt for a reply if `asks_for_reply`.
    pub fn render(
        &self,
        messages: Value,
        variables: &Variables,
        asks_for_reply: bool,
        allowance: Allowance,
    ) -> Result<String, RenderError> {
        let has_own = !variables.tools.is_none() && self.has_one_for_tools();
        let of_flags = self.arguments.iter().map(|(name, value)| (name.into(), value.clone()));
        // If two variables have one name, the later counts.
        let all = [(Value::from("documents"), Value::from(()))]
            .into_iter()
            .chain(of_flags)
            .chain([(TOOLS.into(), variables.tools.clone())])
            .chain(jinja::members(&variables.arguments))
            .chain([(MESSAGES.into(), messages), (ASKS_FOR_REPLY.into(), asks_for_reply.into())]);
        let name = if has_own { WITH_TOOLS } else { USUAL };
        self.renderer.render(name, &jinja::map(all.collect()), allowance)
    }
}

fn named<'a>(templates: &'a serde_json::Value, name: &str) -> Option<&'a str> {
    templates.as_array()?.iter().find(|one| one["name"] == name)?["template"].as_str()
}

fn no_template(owner: &str, given: &serde_json::Value) -> Error {
    let names = given.as_array().into_iter().flatten().filter_map(|one| one["name"].as_str());
    match &*Vec::from_iter(names.map(quoted)).join(", ") {
        "" => Error::usage(
            format!("{owner} has no chat template"),
            "give -t the folder or hub id of a chat model, or --chat-template a Jinja file",
        ),
        names => Error::usage(
            format!("{owner} has the chat templates {names}, and none of them is the default"),
            "give --chat-template one of those names",
        ),
    }
}

/// What `--chat-template` names: a file, or else one of the tokenizer's own templates.
pub(crate) fn given_template(path: &Path, tokenizer: &Tokenizer) -> Result<Vec<u8>> {
    if let Some(bytes) = read_if_present(path)? {
        return Ok(bytes);
    }
    // A recipe has put its folder before the name.
    let (own, name) = (tokenizer.chat_template()?, path.file_name().unwrap_or_default());
    named(&own, &name.to_string_lossy()).map(Into::into).ok_or_else(|| {
        let hint = "give the path of a Jinja file, or the name of one of the tokenizer's templates";
        Error::usage(format!("--chat-template {}: no such file", path.display()), hint)
    })
}

/// A Jinja file, or a configuration with a template in it.
fn read(path: &Path, tokenizer: &Tokenizer) -> Result<serde_json::Value> {
    let bytes = given_template(path, tokenizer)?;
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
