//! Finds the tags in a template's own text, so that no mark begins or ends within one.

use std::ops::Range;

use aho_corasick::{AhoCorasick, Anchored, Input, MatchKind, StartKind};

/// A tag is an added token of the tokenizer, or a word in brackets such as `<user>` or `[INST]`.
pub(super) struct Tags {
    added_tokens: AhoCorasick,
}

/// Whether a tag opens or closes a model's reasoning, which belongs to a reply's own text.
pub(super) fn is_of_reasoning(tag: &str) -> bool {
    tag.to_lowercase().contains("think")
}

impl Tags {
    pub fn new<'a>(added_tokens: impl Iterator<Item = &'a str>) -> Self {
        // Some vocabularies add runs of spaces as tokens.
        let visible = added_tokens.filter(|text| !text.trim().is_empty());
        let mut builder = AhoCorasick::builder();
        let built = builder.match_kind(MatchKind::LeftmostLongest).start_kind(StartKind::Anchored);
        Self { added_tokens: built.build(visible).expect("they are far below its limits") }
    }

    fn length_at_start(&self, text: &str) -> Option<usize> {
        if let Some(token) = self.added_tokens.find(Input::new(text).anchored(Anchored::Yes)) {
            return Some(token.len());
        }
        let close = [('<', '>'), ('[', ']')].into_iter().find(|pair| text.starts_with(pair.0))?.1;
        let end = 1 + text[1..].find(|c: char| "<>[]".contains(c) || c.is_whitespace())?;
        (end > 1 && text[end..].starts_with(close)).then_some(end + 1)
    }

    pub fn find_all(&self, text: &str) -> Vec<Range<usize>> {
        let mut tags = Vec::<Range<usize>>::new();
        for (start, _) in text.char_indices() {
            if tags.last().is_none_or(|last| last.end <= start) {
                tags.extend(self.length_at_start(&text[start..]).map(|bytes| start..start + bytes));
            }
        }
        tags
    }

    /// `text` up to the end of its first tag, or all of it; without whitespace at either end.
    pub fn through_first<'a>(&self, text: &'a str) -> &'a str {
        text[..self.find_all(text).first().map_or(text.len(), |tag| tag.end)].trim()
    }

    /// What both texts begin with, without part of a tag: `<think>` and `</think>` share nothing.
    pub fn shared_start<'a>(&self, one: &'a str, other: &str) -> &'a str {
        let same = one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
        let tags = self.find_all(one).into_iter().chain(self.find_all(other));
        let cut = tags.filter(|tag| tag.start < same && same < tag.end).map(|tag| tag.start).min();
        &one[..one.floor_char_boundary(cut.unwrap_or(same))]
    }

    pub fn before_reasoning<'a>(&self, text: &'a str) -> &'a str {
        let first = self.find_all(text).into_iter().find(|tag| is_of_reasoning(&text[tag.clone()]));
        &text[..first.map_or(text.len(), |tag| tag.start)]
    }
}

#[test]
fn a_shared_start_ends_between_tags() {
    let tags = Tags::new(["<| a |>", "<| b |>", "  "].into_iter());
    assert_eq!(tags.shared_start("x\n<think>", "x\n</think>"), "x\n");
    assert_eq!(tags.shared_start("<e>  <| a |>", "<e>  <| b |>"), "<e>  ");
    assert_eq!(tags.shared_start("a < b é", "a < b è"), "a < b ");
    assert_eq!(tags.through_first(" [/INST] [INST]"), "[/INST]");
}
