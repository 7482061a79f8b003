//! Brings one message into the form that transformers documents, from any common one.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::ValueTracker;
use super::row::is_missing;
use crate::base::words::quoted;
use crate::input::fault::Problem;
use crate::input::jinja::{self, member};
use crate::input::json;

const HINT: &str = r#"write it as in [{"role": "user", "content": "Hi"}], or pass --on-error skip"#;
pub(super) const ROLE_KEYS: [&str; 2] = ["role", "from"];
pub(super) const CONTENT_KEYS: [&str; 2] = ["content", "value"];
/// The types of those parts of a content that hold text.
const TEXT_PARTS: [&str; 3] = ["text", "input_text", "output_text"];

/// The roles that tokmill tells apart.
pub(crate) struct Role;

impl Role {
    pub const SYSTEM: &str = "system";
    pub const DEVELOPER: &str = "developer";
    pub const USER: &str = "user";
    pub const ASSISTANT: &str = "assistant";
    pub const TOOL: &str = "tool";
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Message {
    /// The role is in lower case, with ShareGPT's names made the usual ones.
    pub role: String,
    /// The content is a string, which is empty if the message has none.
    pub content: Value,
    pub calls: Vec<ToolCall>,
    /// The message's other keys, such as `reasoning_content` and `tool_call_id`.
    pub others: Vec<(Value, Value)>,
    /// Whether it is not to be trained on, even if it is a reply.
    pub is_context: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ToolCall {
    pub id: Option<Value>,
    pub name: String,
    /// The arguments are always a map.
    pub arguments: Value,
}

/// The JSON in the string of the field `name`.
pub(super) fn parsed(json: &str, name: &str, tracker: &mut ValueTracker) -> Result<Value, Problem> {
    json::tree(json, tracker).map_err(|problem| {
        let hint = "save it as JSON, with double quotes; or pass --on-error skip";
        problem.reworded(|message| format!("in its {name}: {message}"), hint)
    })
}

fn is_among(key: &Value, names: &[&str]) -> bool {
    key.as_str().is_some_and(|key| names.iter().any(|name| key.eq_ignore_ascii_case(name)))
}

impl Message {
    /// The keys under which templates and datasets keep a reply's reasoning.
    pub const REASONING_KEYS: [&str; 3] = ["reasoning_content", "thinking", "reasoning"];

    pub fn new(role: &str, content: impl Into<Value>) -> Self {
        let (calls, others) = Default::default();
        Self { role: role.into(), content: content.into(), calls, others, is_context: false }
    }

    pub fn is(&self, role: &str) -> bool {
        self.role == role
    }

    pub fn reasoning(&self) -> Option<&str> {
        let under_keys = self.others.iter().filter(|(key, _)| is_among(key, &Self::REASONING_KEYS));
        under_keys.filter_map(|(_, value)| value.as_str()).find(|text| !text.is_empty())
    }

    pub fn is_system(&self) -> bool {
        self.is(Role::SYSTEM) || self.is(Role::DEVELOPER)
    }

    /// What is thought, said and called in it.
    pub fn texts(&self) -> impl Iterator<Item = String> {
        let said = self.reasoning().into_iter().chain(self.content.as_str()).map(String::from);
        let calls = self.calls.iter();
        said.chain(calls.flat_map(|call| [call.name.clone(), jinja::json_text(&call.arguments)]))
    }

    /// Whether it is a reply, and no mere context.
    pub fn is_trained(&self) -> bool {
        self.is(Role::ASSISTANT) && !self.is_context
    }

    /// About the message's length as JSON.
    pub(super) fn bytes(&self) -> u64 {
        let arguments = self.calls.iter().map(|call| &call.arguments);
        let values = arguments.chain(self.others.iter().map(|(_, value)| value));
        32 + values.chain([&self.content]).map(jinja::size_of).sum::<u64>()
    }

    /// Whether `value` is a map with a role.
    pub(super) fn is_one(value: &Value) -> bool {
        value.kind() == ValueKind::Map
            && jinja::elements(value).any(|key| is_among(&key, &ROLE_KEYS))
    }

    /// Whether `text` is a list of messages, as JSON or as Python prints one.
    pub(super) fn is_written_in(text: &str) -> bool {
        let first_key = text.trim().strip_prefix('[').and_then(|rest| {
            let rest = rest.trim_start().strip_prefix('{')?.trim_start();
            rest.strip_prefix(['"', '\''])?.split(['"', '\'']).next()
        });
        let has = |keys: [&str; 2]| {
            let is_key =
                |key| ["\"", "'"].iter().any(|mark| text.contains(&format!("{key}{mark}:")));
            keys.into_iter().any(is_key)
        };
        first_key.is_some_and(|key| ROLE_KEYS.contains(&key) || CONTENT_KEYS.contains(&key))
            && text.trim_end().ends_with(']')
            && ((has([ROLE_KEYS[0]; 2]) && has([CONTENT_KEYS[0]; 2]))
                || (has([ROLE_KEYS[1]; 2]) && has([CONTENT_KEYS[1]; 2])))
    }

    pub(super) fn list(list: &Value, tracker: &mut ValueTracker) -> Result<Vec<Self>, Problem> {
        let numbered = jinja::elements(list).zip(1..);
        let read = |(message, number): (Value, u64)| {
            Self::read(&message, tracker)
                .map_err(|problem| problem.reworded(|why| format!("message {number} {why}"), ""))
        };
        numbered.map(read).collect()
    }

    fn read(given: &Value, tracker: &mut ValueTracker) -> Result<Self, Problem> {
        if given.kind() != ValueKind::Map {
            return Err(Problem::new("is no object", HINT));
        }
        let (mut role, mut content, mut message) = (None, None, Self::new("", ""));
        // A table has nulls for the keys that a message lacks.
        for (key, value) in jinja::members(given).filter(|(_, value)| !is_missing(value)) {
            if is_among(&key, &ROLE_KEYS) {
                role = role.or(value.as_str().map(|role| role.trim().to_lowercase()));
            } else if is_among(&key, &CONTENT_KEYS) {
                content = content.or(Some(value));
            } else if is_among(&key, &["tool_calls", "function_call"]) {
                message.calls.extend(ToolCall::list(&value, tracker)?);
            } else if is_among(&key, &["weight", "loss", "train", "training"]) {
                message.is_context |= !value.is_true() || is_among(&value, &["0", "false"]);
            } else {
                message.others.push((key, value));
            }
        }
        let role = role.ok_or_else(|| Problem::new("has no role", HINT))?;
        message.role = match role.as_str() {
            "human" | "prompter" => Role::USER,
            "gpt" | "chatgpt" | "bot" | "model" | "function_call" => Role::ASSISTANT,
            "observation" | "function_response" | "function" => Role::TOOL,
            other => other,
        }
        .into();
        match content {
            Some(calls) if role == "function_call" => {
                message.calls.extend(ToolCall::list(&calls, tracker)?)
            }
            Some(content) => {
                let content = message.without_thinking_parts(content);
                message.content = text_of(content, message.is(Role::TOOL))?;
            }
            None if message.calls.is_empty() && message.reasoning().is_none() => {
                return Err(Problem::new("has no content", HINT));
            }
            None => {}
        }
        Ok(message)
    }

    /// Takes a reply's parts of the type `thinking` for its reasoning.
    fn without_thinking_parts(&mut self, content: Value) -> Value {
        if content.kind() != ValueKind::Seq || !self.is(Role::ASSISTANT) {
            return content;
        }
        let thought =
            |part: &Value| member(part, "thinking").filter(|text| text.as_str().is_some());
        let thoughts = String::from_iter(
            jinja::elements(&content)
                .filter_map(|part| thought(&part))
                .map(|text| text.to_string()),
        );
        if !thoughts.is_empty() {
            self.others.push((Self::REASONING_KEYS[0].into(), thoughts.into()));
        }
        jinja::elements(&content).filter(|part| thought(part).is_none()).collect()
    }
}

/// A content as a string. A tool's result may be any value, which is then written as JSON.
pub(super) fn text_of(content: Value, is_result: bool) -> Result<Value, Problem> {
    let part_text = |part: &Value| {
        let kind = member(part, "type");
        let is_text = kind.is_none_or(|kind| is_among(&kind, &TEXT_PARTS));
        let text = member(part, "text").or(member(part, "value")).filter(|_| is_text);
        text.or(Some(part.clone())).filter(|text| text.as_str().is_some())
    };
    let is_part = |part: &Value| part.kind() == ValueKind::Map && member(part, "type").is_some();
    let holds = match content.kind() {
        ValueKind::String => return Ok(content),
        ValueKind::Number | ValueKind::Bool => return Ok(jinja::json_text(&content).into()),
        ValueKind::Bytes => "bytes that are not valid UTF-8".into(),
        ValueKind::Seq
            if !is_result
                || jinja::elements(&content)
                    .next()
                    .is_some_and(|part| is_part(&part) && part_text(&part).is_some()) =>
        {
            let mut joined = String::new();
            for part in jinja::elements(&content) {
                let Some(text) = part_text(&part) else {
                    let kind = quoted(&member(&part, "type").unwrap_or(part).to_string());
                    let hint = "tokmill writes only text; pass --on-error skip to leave such conversations out";
                    return Err(Problem::new(
                        format!("has the part {kind}, which is no text"),
                        hint,
                    ));
                };
                joined += text.as_str().unwrap_or_default();
            }
            return Ok(joined.into());
        }
        _ if is_result => return Ok(jinja::json_text(&content).into()),
        _ => match part_text(&content) {
            Some(text) => return Ok(text),
            None => quoted(&content.to_string()),
        },
    };
    Err(Problem::new(format!("has {holds} as its content, which is no text"), HINT))
}

impl ToolCall {
    /// Reads one call or a list of them, each of which may be JSON in a string.
    fn list(given: &Value, tracker: &mut ValueTracker) -> Result<Vec<Self>, Problem> {
        let calls = Self::unwrapped(given.clone(), tracker)?;
        match calls.kind() {
            ValueKind::None => Ok(Vec::new()),
            ValueKind::Seq => {
                jinja::elements(&calls).map(|call| Self::read(call, tracker)).collect()
            }
            _ => Ok(vec![Self::read(calls, tracker)?]),
        }
    }

    fn read(call: Value, tracker: &mut ValueTracker) -> Result<Self, Problem> {
        let hint =
            r#"write it as in {"name": "f", "arguments": {"x": 1}}, or pass --on-error skip"#;
        let call = Self::unwrapped(call, tracker)?;
        let function = member(&call, "function").unwrap_or(call.clone());
        let name = member(&function, "name").and_then(|name| name.as_str().map(String::from));
        let name = name.ok_or_else(|| Problem::new("calls a tool that has no name", hint))?;
        let arguments = member(&function, "arguments").or(member(&function, "parameters"));
        let arguments = match Self::unwrapped(arguments.unwrap_or(().into()), tracker)? {
            none if none.is_none() => Value::from_pairs([("", ""); 0]),
            map if map.kind() == ValueKind::Map => map,
            _ => return Err(Problem::new("calls a tool with arguments that are no object", hint)),
        };
        Ok(Self { id: member(&call, "id"), name, arguments })
    }

    /// The value that a string holds as JSON, or any other value as it is.
    fn unwrapped(value: Value, tracker: &mut ValueTracker) -> Result<Value, Problem> {
        match value.as_str().map(str::trim) {
            None => Ok(value),
            Some("") => Ok(().into()),
            Some(json) => json::tree(json, tracker).map_err(|problem| {
                let hint = "mend the call, or pass --on-error skip";
                problem.reworded(|why| format!("has a call of a tool that is no JSON: {why}"), hint)
            }),
        }
    }
}
