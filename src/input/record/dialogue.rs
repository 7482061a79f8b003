//! Finds the conversation in a record, whatever its shape.
//!
//! ```text
//! {"messages": [{"role": …, "content": …}]}                   OpenAI; also "conversation"
//! {"conversations": [{"from": …, "value": …}]}                ShareGPT
//! {"prompt": …, "completion": …}                              TRL, as strings or lists of messages
//! {"instruction": …, "input": …, "output": …, "history": …}   Alpaca
//! ```

use minijinja::Value;
use minijinja::value::ValueKind;

use super::Mapping;
use super::mapping::append_text;
use super::message::{self, Message, Role, parsed};
use super::row::{Row, is_missing};
use super::tools::{FUNCTIONS, TOOLS, tools, without_nulls};
use crate::base::words::quoted;
use crate::input::fault::Problem;
use crate::input::fields::{Field, FieldList, position};
use crate::input::jinja;

pub(super) const MESSAGE_FIELDS: [&str; 3] = ["messages", "conversations", "conversation"];
pub(super) const ALPACA_INSTRUCTION: &str = "instruction";
pub(super) const ALPACA_INPUT: &str = "input";
/// The names of a prompt and of its reply.
const PAIRS: [[&str; 2]; 2] = [["prompt", "completion"], [ALPACA_INSTRUCTION, "output"]];
const SYSTEM_FIELDS: [&str; 2] = ["system", "system_prompt"];
const HISTORY: &str = "history";
const TEMPLATE_ARGUMENTS: &str = "chat_template_kwargs";
/// The better reply of a preference pair.
const CHOSEN: &str = "chosen";
/// The field in which KTO data says whether a completion is a good one.
const LABEL: &str = "label";
pub(super) const OPTIONAL_FIELDS: [&str; 9] = [
    SYSTEM_FIELDS[0],
    SYSTEM_FIELDS[1],
    ALPACA_INPUT,
    HISTORY,
    TOOLS,
    FUNCTIONS,
    TEMPLATE_ARGUMENTS,
    CHOSEN,
    LABEL,
];

/// A conversation in the one form that chat templates are given.
#[derive(Debug, PartialEq)]
pub(crate) struct Dialogue {
    pub messages: Vec<Message>,
    /// The list of tools, or none.
    pub tools: Value,
    /// A map of further variables for the template, or none.
    pub template_arguments: Value,
    /// About the conversation's length as JSON.
    pub bytes: u64,
}

pub(super) fn main_fields<'a>() -> impl Iterator<Item = &'a str> {
    MESSAGE_FIELDS.into_iter().chain(PAIRS.map(|[_, reply]| reply))
}

/// The columns of the first usual shape that a table has. Later shapes serve the rows in which
/// those are null, so they follow.
pub(super) fn usual_columns(columns: &[Field]) -> Result<Vec<&'static str>, Problem> {
    let has = |name: &&str| position(columns, name).is_some();
    let pairs = PAIRS.into_iter().filter(|pair| pair.iter().all(has)).flatten();
    let found = Vec::from_iter(MESSAGE_FIELDS.into_iter().filter(has).chain(pairs));
    if found.is_empty() { Err(no_dialogue(FieldList::of_table(columns))) } else { Ok(found) }
}

fn no_dialogue(list: FieldList) -> Problem {
    let noun = list.noun;
    let hint = format!(
        "name the {noun} that holds all messages with --text-field; or name each part of the \
         question with a --prompt-field, and the answer with --text-field"
    );
    Problem::new(list.absence(MESSAGE_FIELDS[0]), hint)
}

impl Dialogue {
    /// Finds the conversation in a row. Returns `None` if the record is empty.
    pub(super) fn of(mapping: &Mapping, row: &mut Row) -> Result<Option<Self>, Problem> {
        let mut messages = match &mapping.prompt {
            _ if mapping.finds_dialogue => under_usual_names(row)?,
            Some(prompt) => {
                let (prompt, reply) =
                    (mapping.value(prompt, row)?, mapping.value(&mapping.text, row)?);
                exchange(&prompt, &reply, row)?
            }
            None => {
                conversation(&mapping.value(&mapping.text, row)?, &mapping.text.fields[0], row)?
            }
        };
        let Some(first) = messages.first() else { return Ok(None) };
        if !first.is_system() {
            for name in SYSTEM_FIELDS {
                if let Some(system) = row.optional(name)? {
                    let content = text_of(&system, name).map(Value::from);
                    let content = content
                        .or_else(|problem| message::text_of(system, false).map_err(|_| problem))?;
                    messages.insert(0, Message::new(Role::SYSTEM, content));
                    break;
                }
            }
        }
        let tools = tools(row)?;
        let template_arguments =
            without_nulls(&json_field(row, TEMPLATE_ARGUMENTS, ValueKind::Map)?);
        let bytes = messages.iter().map(Message::bytes).sum::<u64>()
            + jinja::size_of(&tools)
            + jinja::size_of(&template_arguments);
        Ok(Some(Self { messages, tools, template_arguments, bytes }))
    }
}

fn under_usual_names(row: &mut Row) -> Result<Vec<Message>, Problem> {
    let mut has_empty_field = false;
    for name in MESSAGE_FIELDS {
        match row.value(name)? {
            Some(list) if list.is_true() && !is_missing(&list) => {
                return conversation(&list, name, row);
            }
            other => has_empty_field |= other.is_some(),
        }
    }
    for [prompt_name, reply_name] in PAIRS {
        let (Some(mut prompt), Some(reply)) = (row.value(prompt_name)?, row.value(reply_name)?)
        else {
            continue;
        };
        has_empty_field = true;
        if prompt_name == ALPACA_INSTRUCTION
            && let Some(input) = row.optional(ALPACA_INPUT)?
        {
            let parts = [text_of(&prompt, prompt_name)?, text_of(&input, ALPACA_INPUT)?];
            prompt =
                Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n").into();
        }
        let messages = exchange(&prompt, &reply, row)?;
        if row
            .optional(LABEL)?
            .is_some_and(|label| label.kind() == ValueKind::Bool && !label.is_true())
        {
            let hint = "pass --where label==true; or to train on all, name the fields with --prompt-field and --text-field";
            return Err(Problem::new("its label marks the reply as a bad one", hint).of_settings());
        }
        if !messages.is_empty() {
            return Ok(messages);
        }
    }
    match has_empty_field {
        true => Ok(Vec::new()),
        false => Err(no_dialogue(row.record.fields())),
    }
}

/// The whole conversation that the field `name` holds: messages, or strings that take turns.
fn conversation(value: &Value, name: &str, row: &mut Row) -> Result<Vec<Message>, Problem> {
    let list = match value.as_str().map(str::trim) {
        _ if is_missing(value) => return Ok(Vec::new()),
        Some("") => return Ok(Vec::new()),
        Some(json) if json.starts_with('[') => parsed(json, name, row.tracker)?,
        _ => value.clone(),
    };
    if list.kind() != ValueKind::Seq {
        let hint = "for a question and its answer, give --prompt-field; or pass --on-error skip";
        let message = format!("{} is no list of messages", quoted(&list.to_string()));
        return Err(Problem::new(message, hint));
    }
    let messages = match jinja::elements(&list).all(|element| element.as_str().is_some()) {
        true => alternating(&list),
        false => Message::list(&list, row.tracker)?,
    };
    let is_reply = |message: &Message| message.is(Role::ASSISTANT);
    if messages.last().is_some_and(|last| !is_reply(last)) && row.optional(CHOSEN)?.is_some() {
        let message = format!("the last reply is not in {}, but in \"{CHOSEN}\"", quoted(name));
        let hint = format!("to train on it, pass --prompt-field {name} --text-field {CHOSEN}");
        return Err(Problem::new(message, hint).of_settings());
    }
    if !messages.is_empty() && messages.iter().all(is_reply) {
        let message = format!("{} holds replies, but nothing that they answer", quoted(name));
        let hint =
            "name the field that holds the question with --prompt-field; or pass --on-error skip";
        return Err(Problem::new(message, hint));
    }
    Ok(messages)
}

/// Makes messages of strings that take turns: the user's, the reply, and so on.
fn alternating(strings: &Value) -> Vec<Message> {
    let roles = [Role::USER, Role::ASSISTANT].into_iter().cycle();
    roles.zip(jinja::elements(strings)).map(|(role, text)| Message::new(role, text)).collect()
}

/// A prompt and what follows it, each a text or messages. The prompt's own replies are only context.
fn exchange(prompt: &Value, reply: &Value, row: &mut Row) -> Result<Vec<Message>, Problem> {
    let mut replies = turns(reply, Role::ASSISTANT, "reply", row)?;
    if replies.is_empty() {
        return Ok(replies);
    }
    let mut context = turns(prompt, Role::USER, "prompt", row)?;
    if context.is_empty() && replies[0].is(Role::ASSISTANT) {
        let hint = "mend the record, or pass --on-error skip";
        return Err(Problem::new("the prompt is empty, so the reply answers nothing", hint));
    }
    if let Some(end) = end_of_repeated_prompt(&context, &replies) {
        let has_own_system = replies[0].is(Role::SYSTEM);
        context.retain(|message| message.is(Role::SYSTEM) && !has_own_system);
        context.extend(replies.drain(..end));
    } else if let Some(text) =
        reply.as_str().filter(|_| !context.is_empty() && !replies[0].is(Role::ASSISTANT))
    {
        // The model was asked to write a conversation as JSON.
        replies = vec![Message::new(Role::ASSISTANT, text)];
    }
    let context = context.into_iter().map(|message| Message { is_context: true, ..message });
    Ok(history(row)?.into_iter().chain(context).chain(replies).collect())
}

/// A preference pair often has the whole conversation as its reply, and all or only the last question
/// of that as its prompt. Returns where the prompt ends in such a conversation.
fn end_of_repeated_prompt(prompt: &[Message], whole: &[Message]) -> Option<usize> {
    let spoken = |messages: &[Message]| messages.iter().position(|one| !one.is(Role::SYSTEM));
    let (asked, start) = (&prompt[spoken(prompt)?..], spoken(whole)?);
    let is_same = |(one, other): (&Message, &Message)| {
        one.role == other.role
            && one.content.as_str().map(str::trim) == other.content.as_str().map(str::trim)
    };
    let last_question = whole.iter().rposition(|one| one.is(Role::USER))?;
    let ends = [start + asked.len(), last_question + 1].into_iter();
    ends.filter(|&end| (asked.len()..=whole.len()).contains(&end))
        .find(|&end| asked.iter().zip(&whole[end - asked.len()..]).all(is_same))
}

/// The messages that `value` holds, or else one of this role with its text.
fn turns(value: &Value, role: &str, name: &str, row: &mut Row) -> Result<Vec<Message>, Problem> {
    let value = match value.as_str() {
        // A table may hold messages as JSON. Any other JSON is what the user or the model said.
        Some(text) if Message::is_written_in(text) => parsed(text, name, row.tracker)?,
        _ => value.clone(),
    };
    let first = value.get_item_by_index(0).ok().filter(|_| value.kind() == ValueKind::Seq);
    if Message::is_one(&value) {
        return Message::list(&vec![value].into(), row.tracker);
    }
    if first.as_ref().is_some_and(Message::is_one) {
        return Message::list(&value, row.tracker);
    }
    let text = text_of(&value, name)?;
    Ok(Vec::from_iter((!text.trim().is_empty()).then(|| Message::new(role, text))))
}

/// Alpaca's earlier exchanges, as pairs of strings; or earlier messages.
fn history(row: &mut Row) -> Result<Vec<Message>, Problem> {
    let list = json_field(row, HISTORY, ValueKind::Seq)?;
    let is_pair = |pair: &Value| {
        pair.kind() == ValueKind::Seq
            && pair.len() == Some(2)
            && jinja::elements(pair).all(|text| text.as_str().is_some())
    };
    match jinja::elements(&list).all(|pair| is_pair(&pair)) {
        true => Ok(jinja::elements(&list).flat_map(|pair| alternating(&pair)).collect()),
        false => Message::list(&list, row.tracker),
    }
}

/// A field that holds a value of this kind, or that as JSON in a string. An empty one is none.
pub(super) fn json_field(row: &mut Row, name: &str, kind: ValueKind) -> Result<Value, Problem> {
    let mut value = row.optional(name)?.unwrap_or(().into());
    if let Some(json) = value.as_str() {
        value = if json.trim().is_empty() { ().into() } else { parsed(json, name, row.tracker)? };
    }
    if value.is_true() && value.kind() != kind {
        let wanted = if kind == ValueKind::Seq { "list" } else { "object" };
        let message = format!("its {name} is {}, which is no {wanted}", quoted(&value.to_string()));
        return Err(Problem::new(message, "mend the record, or pass --on-error skip"));
    }
    Ok(if value.is_true() { value } else { ().into() })
}

fn text_of(value: &Value, name: &str) -> Result<String, Problem> {
    let mut text = String::new();
    append_text(value, &mut text).map_err(|holds| {
        let message = format!("its {name} holds {holds}, which is neither text nor messages");
        Problem::new(message, "name a field within it with a dot, or pass --on-error skip")
    })?;
    Ok(text)
}
