//! Follows what messages quote through a template, by a sign that goes before each quote.

use aho_corasick::{AhoCorasick, MatchKind};
use minijinja::Value;
use minijinja::value::ValueKind;

use super::finder;
use super::tags::is_of_reasoning;
use crate::input::jinja::{elements, members};
use crate::input::{Message, Role};

/// The sign is rare and printable, so that no filter escapes or trims it. One in a text is doubled.
const SIGN: &str = "\u{1d9ff}";

pub(super) struct Quoter(AhoCorasick);

impl Quoter {
    pub fn new<'a>(texts: impl Iterator<Item = &'a String>) -> Self {
        let texts = Vec::from_iter(texts.cloned().chain([SIGN.into()]));
        Self(finder(&texts, MatchKind::Standard))
    }

    /// `value` is what the template is to be given for `message`.
    pub fn marked_message(&self, message: &Message, value: Value) -> Value {
        let has_only_text = message.calls.is_empty() && message.others.is_empty();
        if has_only_text && !self.occurs_in(&message.content) && !self.0.is_match(&message.role) {
            return value;
        }
        self.marked(&value, message.is(Role::ASSISTANT))
    }

    /// A reply's tags of reasoning are the model's own, and no quotes.
    pub fn marked(&self, value: &Value, is_reply: bool) -> Value {
        if !self.occurs_in(value) {
            return value.clone();
        }
        let marked = |value: Value| self.marked(&value, is_reply);
        match (value.as_str(), value.kind()) {
            (Some(text), _) => self.marked_text(text, is_reply).into(),
            (_, ValueKind::Map) => {
                Value::from_pairs(members(value).map(|(key, value)| (marked(key), marked(value))))
            }
            _ => elements(value).map(marked).collect(),
        }
    }

    fn occurs_in(&self, value: &Value) -> bool {
        match (value.as_str(), value.kind()) {
            (Some(text), _) => self.0.is_match(text),
            (_, ValueKind::Map) => {
                members(value).any(|(key, value)| self.occurs_in(&key) || self.occurs_in(&value))
            }
            (_, ValueKind::Seq) => elements(value).any(|value| self.occurs_in(&value)),
            _ => false,
        }
    }

    fn marked_text(&self, text: &str, is_reply: bool) -> String {
        let found = self.0.find_overlapping_iter(text);
        let quotes = found.filter(|at| !(is_reply && is_of_reasoning(&text[at.range()])));
        let mut starts = Vec::from_iter(quotes.map(|at| at.start()));
        starts.sort_unstable();
        starts.dedup();
        let (mut marked, mut done) = (String::new(), 0);
        for start in starts {
            marked.extend([&text[std::mem::replace(&mut done, start)..start], SIGN]);
        }
        marked + &text[done..]
    }
}

/// The text without the signs, and where they stood.
pub(super) fn unmarked(marked: String) -> (String, Vec<usize>) {
    if !marked.contains(SIGN) {
        return (marked, Vec::new());
    }
    let (mut text, mut quotes, mut rest) = (String::new(), Vec::new(), marked.as_str());
    while let Some((before, after)) = rest.split_once(SIGN) {
        text += before;
        rest = after.strip_prefix(SIGN).unwrap_or(after);
        if rest.len() < after.len() { text += SIGN } else { quotes.push(text.len()) }
    }
    (text + rest, quotes)
}

#[test]
fn a_text_comes_back_with_the_places_of_its_quotes() {
    let quoter = Quoter::new(["<a>".into(), "a>b".into()].iter());
    let text = format!("{SIGN}<a>b{SIGN}{SIGN}");
    assert_eq!(unmarked(quoter.marked_text(&text, false)), (text, vec![4, 5]));
}
