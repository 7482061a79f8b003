//! The marks around a reply, which a few made-up conversations show.
//!
//! ```text
//! <|im_start|>user⏎Hi<|im_end|>⏎<|im_start|>assistant⏎Hello<|im_end|>⏎
//!                               └────── opener ──────┘     └ closer ┘
//! ```
//!
//! A reply runs from the last opener before a closer. That holds however the template rewrites the
//! turns in between, and takes one pass.

use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use minijinja::{Value, context};

use super::template::Template;
use super::{Rendered, finder};

/// Texts that no template has.
const SAID: [&str; 4] = ["Qzv1", "Rzv2", "Qzv3", "Rzv4"];
/// Llama 3.1, gpt-oss and GLM end a call of a tool with these.
const CALL_CLOSERS: [&str; 3] = ["<|eom_id|>", "<|call|>", "<|observation|>"];

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Opener,
    EndOfTurn,
    /// For a template with no end of turn. It is not trained on.
    NextTurn,
}

pub(super) struct Turns {
    pub marks: Vec<String>,
    kinds: Vec<Mark>,
    finder: AhoCorasick,
}

fn turn(at: usize) -> Value {
    context! { role => ["user", "assistant"][at % 2], content => SAID[at] }
}

/// What stands after the turn of this number, up to the next.
fn after(text: &str, at: usize) -> Result<&str, String> {
    let (_, rest) = text.split_once(SAID[at]).ok_or("leaves messages out")?;
    Ok(SAID.get(at + 1).and_then(|next| rest.split(next).next()).unwrap_or(rest))
}

impl Turns {
    /// The error says what is wrong with the template.
    pub fn learn(template: &Template, special_tokens: &AhoCorasick) -> Result<Self, String> {
        let render = |turns, asks_for_reply| {
            let rendered =
                template.render((0..turns).map(turn).collect(), ().into(), asks_for_reply);
            rendered.map_err(|why| format!("rejects a plain conversation: {why}"))
        };
        let (alone, asking, short) = (render(1, false)?, render(1, true)?, render(2, false)?);
        // A template may take a single exchange only.
        let whole = render(4, false).ok();
        let last = after(&short, 1)?;
        let gap = after(whole.as_ref().unwrap_or(&short), 0)?;
        let prompt = if asking == alone { gap } else { shared_start(gap, after(&asking, 0)?) };
        // `<think>` and `</think>` begin alike.
        let is_in_tag =
            |&start: &usize| !prompt[start..].contains('>') && gap[start..].contains('>');
        let prompt = &prompt[..prompt.rfind('<').filter(is_in_tag).unwrap_or(prompt.len())];
        let own = prompt[shared_start(prompt, after(&alone, 0)?).len()..].trim_matches(' ');
        // A space belongs to the token of the word after it.
        let opener = if own.trim().is_empty() { prompt.trim_matches(' ') } else { own };
        if opener.trim().is_empty() {
            return Err("puts nothing before a reply, so that none can be found".into());
        }
        let mut marks = vec![(opener.trim_start().to_owned(), Mark::Opener)];

        let to_special =
            |text: &str| Some(text[..special_tokens.find(text)?.end()].trim().to_owned());
        let closer = to_special(last).unwrap_or(last.trim().into());
        if let Some(middle) = whole.as_ref().map(|whole| after(whole, 1)).transpose()?
            && (closer.is_empty() || !middle.trim_start().starts_with(&closer))
        {
            let next_turn = (middle.trim().into(), Mark::NextTurn);
            marks.push(to_special(middle).map_or(next_turn, |text| (text, Mark::EndOfTurn)));
        }
        for role in ["system", "tool"].into_iter().filter(|_| closer.is_empty()) {
            let messages = vec![turn(0), turn(1), context! { role, content => SAID[2] }];
            let rendered = template.render(messages.into(), ().into(), false).unwrap_or_default();
            let gap = after(&rendered, 1).ok().filter(|_| rendered.contains(SAID[2]));
            marks.extend(gap.map(|gap| (gap.trim().into(), Mark::NextTurn)));
        }
        marks.push((closer, Mark::EndOfTurn));
        let call_closers = CALL_CLOSERS.into_iter().filter(|text| template.identity.contains(text));
        marks.extend(call_closers.map(|text| (text.into(), Mark::EndOfTurn)));
        let after_tool =
            after_tool(template, special_tokens).filter(|gap| !gap.contains(&marks[0].0));
        marks.extend(after_tool.map(|gap| (gap, Mark::Opener)));

        marks.retain(|(text, _)| !text.is_empty());
        let (marks, kinds): (Vec<_>, _) = marks.into_iter().unzip();
        Ok(Self { finder: finder(&marks, MatchKind::LeftmostLongest), marks, kinds })
    }

    pub fn replies(&self, rendered: &Rendered, ends_with_reply: bool) -> Vec<Range<usize>> {
        let (mut replies, mut start) = (Vec::new(), None);
        let marks = self.finder.find_iter(&rendered.text);
        for mark in marks.filter(|mark| !rendered.is_quoted(&mark.range())) {
            match self.kinds[mark.pattern()] {
                Mark::Opener => start = Some(mark.end()),
                Mark::EndOfTurn => replies.extend(start.take().map(|start| start..mark.end())),
                Mark::NextTurn => replies.extend(start.take().map(|start| start..mark.start())),
            }
        }
        replies.extend(start.filter(|_| ends_with_reply).map(|start| start..rendered.text.len()));
        replies
    }
}

fn shared_start<'a>(one: &'a str, other: &str) -> &'a str {
    let same = one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    &one[..one.floor_char_boundary(same)]
}

/// What ends a tool's result. For Mistral, that alone stands before the next reply.
fn after_tool(template: &Template, special_tokens: &AhoCorasick) -> Option<String> {
    let render = |id: &str| {
        let function = context! { name => "f", arguments => context! { x => 1 } };
        let calls = vec![context! { id, type => "function", function }];
        let messages = vec![
            turn(0),
            context! { role => "assistant", content => "", tool_calls => calls },
            context! { role => "tool", content => SAID[2], tool_call_id => id, name => "f" },
            turn(3),
        ];
        Some(after(&template.render(messages.into(), ().into(), false).ok()?, 2).ok()?.to_owned())
    };
    // What does not change with the id.
    let (one, other) = (render("aaaaaaaaa")?, render("bbbbbbbbb")?);
    let same = one.bytes().rev().zip(other.bytes().rev()).take_while(|(a, b)| a == b).count();
    let fixed = &one[one.ceil_char_boundary(one.len() - same)..];
    let start = special_tokens.find(fixed).map_or(0, |found| found.start());
    Some(fixed[start..].trim_start().trim_end_matches(' ').into())
}
