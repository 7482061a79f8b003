//! From a conversation to its text, and the stretches of that which are replies.
//!
//! A conversation is rendered once, whole, as transformers does it. The replies are then found by
//! the [marks](turns) that the template puts around them. A message cannot forge one: whatever it
//! [quotes](quotes) is known.

mod python;
mod quotes;
mod template;
mod turns;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aho_corasick::{AhoCorasick, MatchKind};
use minijinja::Value;

use crate::config::{Clean, Reading};
use crate::progress::Progress;
use crate::source::Dialogue;
use crate::words::quoted;
use crate::{Result, Tokenizer, clean};
use quotes::Quoter;
use template::Template;
use turns::Turns;

pub(crate) struct Chat {
    template: Template,
    turns: Turns,
    quoter: Quoter,
    special_tokens: AhoCorasick,
    has_told_of_role: AtomicBool,
}

pub(crate) struct Rendered {
    pub text: String,
    /// In bytes, each with its end-of-turn token.
    pub replies: Vec<Range<usize>>,
    /// Where a message quotes a special token or a mark; in order.
    quotes: Vec<usize>,
}

impl Rendered {
    pub fn joined_replies(&self) -> String {
        Vec::from_iter(self.replies.iter().map(|reply| &self.text[reply.clone()])).join(" ")
    }

    fn trains_on(&self, text: &str) -> bool {
        self.replies.iter().any(|reply| self.text[reply.clone()].contains(text))
    }

    fn is_quoted(&self, place: &Range<usize>) -> bool {
        let next = self.quotes.partition_point(|&start| start < place.start);
        self.quotes.get(next).is_some_and(|start| place.contains(start))
    }
}

fn finder<'a>(texts: impl IntoIterator<Item = &'a String>, kind: MatchKind) -> AhoCorasick {
    AhoCorasick::builder().match_kind(kind).build(texts).expect("they are far below its limits")
}

impl Chat {
    pub fn load(reading: &Reading, tokenizer: &Tokenizer, progress: &Progress) -> Result<Self> {
        let template = Template::load(reading, tokenizer, progress)?;
        let special = tokenizer.engine.special_tokens();
        let special_tokens = finder(special, MatchKind::LeftmostLongest);
        let turns =
            Turns::learn(&template, &special_tokens).map_err(|why| template.unusable(why))?;
        let quoter = Quoter::new(special.iter().chain(&turns.marks));
        Ok(Self { template, turns, quoter, special_tokens, has_told_of_role: false.into() })
    }

    /// Changes when the template, or a token that it is given, does.
    pub fn identity(&self) -> &str {
        &self.template.identity
    }

    /// The error says what is wrong with the conversation.
    pub fn render(&self, dialogue: &Dialogue, steps: &[Clean]) -> Result<Rendered, String> {
        let prepared = |message| self.quoter.marked(&cleaned(message, steps));
        let messages = dialogue.messages.iter().map(prepared).collect();
        let marked = self.template.render(messages, self.quoter.marked(&dialogue.tools), false);
        let marked = marked.map_err(|why| format!("the chat template rejects it: {why}"))?;
        let (text, quotes) = quotes::unmarked(marked);
        let mut rendered = Rendered { text, replies: Vec::new(), quotes };

        let is_reply = |message: &Value| message.get_attr("role").ok() == Some("assistant".into());
        let are_replies = Vec::from_iter(dialogue.messages.iter().map(is_reply));
        // Some templates join replies that follow each other.
        let least = are_replies.chunk_by(|a, b| a == b).filter(|run| run[0]).count();
        rendered.replies = self.turns.replies(&rendered, are_replies.last() == Some(&true));
        match rendered.replies.len() {
            _ if least == 0 => Err("it has no reply of the assistant to train on".into()),
            found if found < least => {
                Err(format!("the chat template marks only {found} of its {least} replies"))
            }
            _ if first_call(dialogue).is_some_and(|name| !rendered.trains_on(&name)) => {
                Err("the chat template leaves out its calls of tools".into())
            }
            _ => without_unwanted(rendered, dialogue.messages.iter().filter(|one| is_reply(one))),
        }
    }

    /// Points out the first role that may be a misspelled `assistant`.
    pub fn check_roles(&self, dialogue: &Dialogue, origin: &str, progress: &Progress) {
        let usual = ["user", "assistant", "system", "developer", "tool", "ipython"];
        let mut roles = dialogue.messages.iter().filter_map(|one| one.get_attr("role").ok());
        if let Some(role) = roles.find(|role| !usual.contains(&role.as_str().unwrap_or_default()))
            && !self.has_told_of_role.swap(true, Relaxed)
        {
            let role = quoted(&role.to_string());
            progress.notice(format!("{origin} has the role {role}; only assistant is trained on"));
        }
    }

    /// The places of the template's own special tokens, if a message quotes any too.
    pub fn own_special_tokens(&self, rendered: &Rendered) -> Option<Vec<Range<usize>>> {
        rendered.quotes.first()?;
        let places = self.special_tokens.find_iter(&rendered.text).map(|found| found.range());
        let (others, own): (Vec<_>, _) = places.partition(|place| rendered.is_quoted(place));
        (!others.is_empty()).then_some(own)
    }

    pub fn quotes_special_token(&self, rendered: &Rendered) -> bool {
        self.own_special_tokens(rendered).is_some()
    }
}

/// OpenAI's format gives a weight of 0 to a reply that is only there as context.
fn without_unwanted<'a>(
    mut rendered: Rendered,
    replies: impl Iterator<Item = &'a Value>,
) -> Result<Rendered, String> {
    let are_wanted =
        Vec::from_iter(replies.map(|one| one.get_attr("weight").ok() != Some(0.into())));
    if are_wanted.contains(&false) {
        if are_wanted.len() != rendered.replies.len() || !are_wanted.contains(&true) {
            return Err("its replies all have weight 0, or the chat template joins them".into());
        }
        let mut are_wanted = are_wanted.into_iter();
        rendered.replies.retain(|_| are_wanted.next() == Some(true));
    }
    Ok(rendered)
}

/// The name of the first tool that is called.
fn first_call(dialogue: &Dialogue) -> Option<String> {
    dialogue.messages.iter().find_map(|message| {
        let call = message.get_attr("tool_calls").ok()?.get_item_by_index(0).ok()?;
        let function = call.get_attr("function").ok().filter(Value::is_true).unwrap_or(call);
        function.get_attr("name").ok()?.as_str().map(Into::into)
    })
}

fn cleaned(message: &Value, steps: &[Clean]) -> Value {
    if steps.is_empty() {
        return message.clone();
    }
    Value::from_pairs(python::members(message).map(|(key, value)| match value.as_str() {
        Some(text) if key.as_str() == Some("content") => (key, clean::cleaned(text, steps).into()),
        _ => (key, value),
    }))
}
