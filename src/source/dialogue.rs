//! Prompts and conversations, from any kind of record.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::Text;
use super::fault::Problem;
use super::fields::{absence, position};
use super::json::tree;
use crate::config::Reading;
use crate::words::quoted;

pub(super) const MESSAGE_FIELDS: [&str; 3] = ["messages", "conversations", "conversation"];
const HINT: &str = r#"write it as in [{"role": "user", "content": "Hi"}], or pass --on-error skip"#;

/// What a chat template is given.
#[derive(Debug, PartialEq)]
pub(crate) struct Dialogue {
    /// Maps, each with a `role`.
    pub messages: Vec<Value>,
    pub tools: Value,
}

/// Something for the prompt, the system prompt and the tools.
pub(super) type Others<T> = [Option<T>; 3];

impl Reading {
    /// The fields that may hold the text or the messages, in order of precedence.
    pub(super) fn main_fields(&self) -> impl Iterator<Item = &str> + Clone {
        let is_open = self.has_messages() && self.text_field == "text";
        let usual = MESSAGE_FIELDS.into_iter().filter(move |_| is_open);
        usual.chain((!is_open).then_some(&*self.text_field))
    }

    /// The first of those that is among `names`; or else the very first.
    pub(super) fn main_field(&self, has: impl Fn(&str) -> bool) -> &str {
        let mut fields = self.main_fields();
        fields.clone().find(|field| has(field)).or(fields.next()).expect("there is one")
    }

    pub(super) fn other_fields(&self) -> Others<&str> {
        let [system, tools] = ["system", "tools"].map(|field| self.is_chat().then_some(field));
        [self.prompt_field.as_deref(), system, tools]
    }

    pub(super) fn has_other_fields(&self) -> bool {
        self.is_chat() || self.prompt_field.is_some()
    }

    /// Their places among columns, of which only the prompt's must be there.
    pub(super) fn other_columns(
        &self,
        names: &[impl AsRef<str>],
    ) -> Result<Others<usize>, Problem> {
        let places = self.other_fields().map(|field| position(names, field?));
        match (&self.prompt_field, places[0]) {
            (Some(field), None) => Err(no_prompt(absence("column", names, field))),
            _ => Ok(places),
        }
    }

    /// Gives `text` the prompt or the dialogue that it and the other fields make. Those are text or JSON.
    pub(super) fn complete<'a>(
        &self,
        mut text: Text<'a>,
        others: Others<String>,
    ) -> Result<Text<'a>, Problem> {
        let [prompt, system, tools] = others.map(Option::unwrap_or_default);
        if !self.is_chat() || text.text.trim().is_empty() {
            let text = if self.is_chat() { Text::default() } else { Text { prompt, ..text } };
            return Ok(text);
        }
        let mut messages = match self.has_messages() {
            true => messages(text.text, &mut text.has_lone_surrogates)?,
            false => vec![message("user", &prompt), message("assistant", text.text)],
        };
        if messages.is_empty() {
            return Ok(Text::default());
        }
        if !system.is_empty() && messages[0].get_attr("role").ok() != Some("system".into()) {
            messages.insert(0, message("system", &system));
        }
        let tools = match tools.trim() {
            "" => ().into(),
            json => tree(json, &mut text.has_lone_surrogates).map_err(within("tools"))?,
        };
        let tools = if tools.is_true() { tools } else { ().into() };
        Ok(Text { dialogue: Some(Dialogue { messages, tools }.into()), ..text })
    }
}

pub(super) fn no_prompt(message: String) -> Problem {
    Problem::new(message, "name the field that holds the prompt with --prompt-field")
}

fn within(field: &str) -> impl Fn(Problem) -> Problem {
    move |problem| {
        let hint = "save it as JSON, with double quotes; or pass --on-error skip";
        Problem::new(format!("in its {field}: {}", problem.message), hint)
    }
}

fn message(role: &str, content: &str) -> Value {
    Value::from_pairs([("role", role), ("content", content)])
}

fn messages(json: &str, has_lone_surrogates: &mut bool) -> Result<Vec<Value>, Problem> {
    if !json.trim_start().starts_with('[') {
        let hint = "for a question and its answer, give --prompt-field; or pass --on-error skip";
        return Err(Problem::new(format!("{} is no list of messages", quoted(json)), hint));
    }
    let listed = tree(json, has_lone_surrogates).map_err(within("messages"))?;
    let numbered = listed.try_iter().into_iter().flatten().zip(1..);
    let usual = |(message, number)| {
        usual(&message).map_err(|fault| Problem::new(format!("message {number} {fault}"), HINT))
    };
    numbered.map(usual).collect()
}

/// With ShareGPT's names made the usual ones. A table has nulls for the keys that a message lacks.
fn usual(given: &Value) -> Result<Value, &'static str> {
    if given.kind() != ValueKind::Map {
        return Err("is no object");
    }
    let (mut role, mut content, mut rest) = (None, None, Vec::new());
    for key in given.try_iter().into_iter().flatten() {
        let value = given.get_item(&key).unwrap_or_default();
        let is = |names: [&str; 2]| {
            names.iter().any(|name| key.as_str().is_some_and(|key| key.eq_ignore_ascii_case(name)))
        };
        if is(["role", "from"]) {
            role = role.or(value.as_str().map(|role| role.trim().to_lowercase()));
        } else if is(["content", "value"]) {
            content = content.filter(|known: &Value| !known.is_none()).or(Some(value));
        } else if !value.is_none() {
            rest.push((key, value));
        }
    }
    let role = role.ok_or("has no role")?;
    if role == "function_call" {
        let call = content.as_ref().and_then(|json| tree(json.as_str()?, &mut false).ok());
        let call = call.ok_or("is a function call that is no JSON")?;
        let calls = if call.kind() == ValueKind::Seq { call } else { vec![call].into() };
        let wrap = |call| Value::from_pairs([("type", "function".into()), ("function", call)]);
        rest.push((
            "tool_calls".into(),
            calls.try_iter().into_iter().flatten().map(wrap).collect(),
        ));
        content = Some("".into());
    }
    let has_calls = rest.iter().any(|(key, _)| key.as_str() == Some("tool_calls"));
    if !has_calls && content.as_ref().is_none_or(Value::is_none) {
        return Err("has no content");
    }
    let role = match role.as_str() {
        "human" | "prompter" => "user",
        "gpt" | "chatgpt" | "bot" | "model" | "function_call" => "assistant",
        "observation" | "function_response" => "tool",
        other => other,
    };
    let first = [("role", Some(role.into())), ("content", content)];
    let first = first.into_iter().filter_map(|(key, value)| Some((Value::from(key), value?)));
    Ok(Value::from_pairs(first.chain(rest)))
}
