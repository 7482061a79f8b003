//! Checks that a template shows all of a conversation, and that its marks enclose just the replies.
//!
//! Templates trim, escape and move texts, so a real conversation cannot be looked for in what they
//! write. Its *outline* can: the same turns, with a numbered word for each text and each call.

use minijinja::{Value, context};

use super::dialect::Dialect;
use super::marks::Marks;
use super::probe::{LISTED_TOOL, TOOL_NAME};
use super::{Rendered, replies};
use crate::base::words::quoted;
use crate::input::{Message, Role, ToolCall};

/// Stands before the number of each word, and after it. No template has it.
const SIGN: &str = "Zqv";

/// What the outline of a conversation has shown.
pub(super) struct Findings {
    /// Says what the template leaves out, if anything.
    pub left_out: Option<String>,
    /// Says what would be masked wrongly, if anything.
    pub mismarked: Option<String>,
    pub lists_tools: bool,
}

pub(super) struct Outline {
    messages: Vec<Message>,
    words: Vec<Word>,
}

struct Word {
    /// The number of the message that the word stands in.
    message: usize,
    is_call: bool,
}

/// A key that is the same for conversations that have the same outline.
pub(super) fn key(messages: &[Message]) -> Vec<u8> {
    let mut key = Vec::new();
    for message in messages {
        key.extend(message.role.bytes().chain([0xff]));
        key.push(u8::from(message.content.is_true()) + 2 * u8::from(message.reasoning().is_some()));
        key.extend((message.calls.len() as u32).to_le_bytes());
    }
    key
}

impl Outline {
    pub fn of(real: &[Message]) -> Self {
        let (mut messages, mut words, mut unanswered) = (Vec::new(), Vec::new(), 0..0);
        // Mistral's templates take only ids of nine letters or digits.
        let id = |number: usize| Value::from(format!("{number:09}"));
        for (number, message) in real.iter().enumerate() {
            let mut word = |is_call| {
                words.push(Word { message: number, is_call });
                (words.len() - 1, format!("{SIGN}{}{SIGN}", words.len() - 1))
            };
            let content = if message.content.is_true() { word(false).1 } else { String::new() };
            let mut own = Message::new(&message.role, content);
            for (at, (number, text)) in message.calls.iter().map(|_| word(true)).enumerate() {
                unanswered = if at == 0 { number } else { unanswered.start }..number + 1;
                own.calls.push(ToolCall {
                    id: Some(id(number)),
                    name: TOOL_NAME.into(),
                    arguments: context! { text },
                });
            }
            if message.is(Role::TOOL) {
                let call = id(unanswered.next().unwrap_or(0));
                own.others = vec![("tool_call_id".into(), call), ("name".into(), TOOL_NAME.into())];
            } else if message.reasoning().is_some() {
                own.others = vec![(Message::REASONING_KEYS[0].into(), "A thought".into())];
            }
            messages.push(own);
        }
        Self { messages, words }
    }

    pub fn values(&self, dialect: Dialect) -> Value {
        self.messages.iter().map(|message| dialect.value(message)).collect()
    }

    /// `text` is what the template has made of the outline.
    pub fn findings(&self, text: String, marks: Option<&Marks>) -> Findings {
        let (mut places, mut at) = (vec![None; self.words.len()], 0);
        for part in text.split(SIGN) {
            if let Some(place) = part.parse().ok().and_then(|number: usize| places.get_mut(number))
            {
                place.get_or_insert(at);
            }
            at += part.len() + SIGN.len();
        }
        let placed = || {
            self.words
                .iter()
                .zip(&places)
                .map(|(word, &place)| (word, &self.messages[word.message], place))
        };
        // Some templates take the text beside a call for reasoning, and keep only the latest.
        let missing = placed().find(|(word, message, place)| {
            place.is_none() && (word.is_call || message.calls.is_empty())
        });
        let left_out = missing.map(|(word, message, _)| {
            let (number, role) = (word.message + 1, quoted(&message.role));
            match word.is_call {
                true => {
                    format!("the chat template leaves out a call of a tool in message {number}")
                }
                false => {
                    format!("the chat template leaves out message {number}, whose role is {role}")
                }
            }
        });
        let lists_tools = text.contains(LISTED_TOOL);
        let mut rendered = Rendered::new(text, Vec::new());
        let mismarked = marks.and_then(|marks| {
            if let Err(why) = replies::find(marks, &self.messages, |_| true, &mut rendered) {
                return Some(why);
            }
            let is_wrong = |(_, message, place): &(_, &Message, Option<usize>)| {
                place
                    .is_some_and(|place| rendered.is_in_reply(place) != message.is(Role::ASSISTANT))
            };
            let (word, ..) = placed().find(is_wrong)?;
            Some(format!(
                "the chat template's marks do not show whether message {} is a reply",
                word.message + 1
            ))
        });
        Findings { left_out, mismarked, lists_tools }
    }
}
