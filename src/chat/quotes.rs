//! Follows what messages quote through a template, by a sign that goes before each quote.

use aho_corasick::{AhoCorasick, MatchKind};
use minijinja::Value;
use minijinja::value::ValueKind;

use super::{finder, python};

/// Rare, and printable, so that no filter escapes or trims it. A text's own is doubled.
const SIGN: &str = "\u{1d9ff}";

pub(super) struct Quoter(AhoCorasick);

impl Quoter {
    pub fn new<'a>(texts: impl Iterator<Item = &'a String>) -> Self {
        let texts = Vec::from_iter(texts.cloned().chain([SIGN.into()]));
        Self(finder(&texts, MatchKind::Standard))
    }

    pub fn marked(&self, value: &Value) -> Value {
        if !self.occurs_in(value) {
            return value.clone();
        }
        match (value.as_str(), value.kind()) {
            (Some(text), _) => self.marked_text(text).into(),
            (_, ValueKind::Map) => Value::from_pairs(
                python::members(value).map(|(key, value)| (self.marked(&key), self.marked(&value))),
            ),
            _ => value.try_iter().into_iter().flatten().map(|value| self.marked(&value)).collect(),
        }
    }

    fn occurs_in(&self, value: &Value) -> bool {
        match (value.as_str(), value.kind()) {
            (Some(text), _) => self.0.is_match(text),
            (_, ValueKind::Map) => python::members(value)
                .any(|(key, value)| self.occurs_in(&key) || self.occurs_in(&value)),
            (_, ValueKind::Seq) => {
                value.try_iter().into_iter().flatten().any(|value| self.occurs_in(&value))
            }
            _ => false,
        }
    }

    fn marked_text(&self, text: &str) -> String {
        let mut starts = Vec::from_iter(self.0.find_overlapping_iter(text).map(|at| at.start()));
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
    assert_eq!(unmarked(quoter.marked_text(&text)), (text, vec![4, 5]));
}
