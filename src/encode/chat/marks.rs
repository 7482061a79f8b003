//! Learns the marks that a template puts around replies, from a few made-up conversations.
//!
//! ```text
//! Hi<|im_end|>⏎<|im_start|>assistant⏎<think>⏎…</think>Hello<|im_end|>⏎<|im_start|>user⏎
//!              └────── header ──────┘└prefill┘             └─ stop ─┘ └─ other turn ─┘
//! ```
//!
//! The header and the prefill are what the template writes to ask for a reply. The prefill stands
//! only before some replies, and is masked where it does.

use aho_corasick::{AhoCorasick, MatchKind};

use super::dialect::Dialect;
use super::finder;
use super::probe::{
    ARGUMENTS, LAST_REPLY, NEXT, Prober, QUESTION, REPLY, THOUGHT, calls, reasoned_reply, reply,
    result, user,
};
use super::tags::Tags;
use crate::input::{Message, Role};

#[derive(Clone, PartialEq)]
pub(super) enum Mark {
    Header {
        prefill: String,
    },
    /// Ends a tool's result. For Mistral, DeepSeek and Gemma, a reply follows with no header.
    AfterResult {
        prefill: String,
    },
    /// Ends a reply. If the template has no end of turn, this is what begins the next.
    Stop,
    OtherTurn,
}

pub(super) struct Marks {
    pub texts: Vec<String>,
    pub kinds: Vec<Mark>,
    pub finder: AhoCorasick,
    /// What stops a reply that the user answers.
    pub end_of_turn: String,
    /// What is added to a last reply that the template leaves open: after text, and after a call.
    pub missing_stops: [String; 2],
    /// The tokenizer's `eos_token`, or nothing.
    pub eos: String,
}

struct Learner<'a> {
    prober: &'a Prober<'a>,
    dialect: Dialect,
    tags: &'a Tags,
    marks: Vec<(String, Mark)>,
    /// What stands before the user's text, after the stop of a reply.
    user_start: String,
}

/// What stands after `from`, up to `to` or else to the end.
fn gap(text: &str, from: &str, to: Option<&str>) -> Option<String> {
    let (_, rest) = text.split_once(from)?;
    Some(to.map_or(Some(rest), |to| Some(rest.split_once(to)?.0))?.into())
}

impl Marks {
    /// Learns a template's marks. The error says what is wrong with the template.
    pub fn learn(
        prober: &Prober,
        dialect: Dialect,
        tags: &Tags,
        eos: &str,
    ) -> Result<Self, String> {
        let mut learner =
            Learner { prober, dialect, tags, marks: Vec::new(), user_start: String::new() };
        let short = prober.render(dialect, &[user(QUESTION), reply(REPLY)], false);
        let short = short.map_err(|why| format!("rejects a plain conversation: {why}"))?;
        let (Some(before_reply), Some(ending)) =
            (gap(&short, QUESTION, Some(REPLY)), gap(&short, REPLY, None))
        else {
            return Err("leaves messages out".into());
        };
        let end_of_turn = learner.stops_after_text(&ending);
        // Plain words such as `User:` stop a model only if its server is told of them.
        let is_plain = tags.find_all(&end_of_turn).is_empty() && !eos.is_empty();
        let stop = if is_plain { eos.into() } else { end_of_turn.clone() };
        let header = learner.header(&before_reply)?;
        let stop_after_call = learner.stop_after_call().unwrap_or(stop.clone());
        learner.mark_after_result(&header);
        let (texts, kinds): (Vec<_>, _) = learner.marks.into_iter().unzip();
        let finder = finder(&texts, MatchKind::LeftmostLongest);
        Ok(Self {
            texts,
            kinds,
            finder,
            end_of_turn,
            missing_stops: [stop, stop_after_call],
            eos: eos.into(),
        })
    }
}

impl Learner<'_> {
    fn gap(&self, messages: &[Message], from: &str, to: Option<&str>) -> Option<String> {
        gap(&self.prober.render(self.dialect, messages, false).ok()?, from, to)
    }

    /// What follows the text of the last message when a reply is asked for.
    fn prompt(&self, messages: &[Message], from: &str) -> Option<String> {
        gap(&self.prober.render(self.dialect, messages, true).ok()?, from, None)
    }

    /// Adds a mark, unless its text is blank or has a meaning already.
    fn add(&mut self, text: &str, mark: Mark) {
        if !text.trim().is_empty() && self.marks.iter().all(|(known, _)| known != text) {
            self.marks.push((text.into(), mark));
        }
    }

    fn stops(&self) -> impl Iterator<Item = &str> {
        self.marks.iter().filter(|(_, mark)| *mark == Mark::Stop).map(|(text, _)| text.as_str())
    }

    /// `ending` follows the last reply of a conversation. Returns the stop before the user's turn.
    fn stops_after_text(&mut self, ending: &str) -> String {
        let before = |role| {
            let turns = [user(QUESTION), reply(REPLY), Message::new(role, NEXT), reply(LAST_REPLY)];
            self.gap(&turns, REPLY, Some(NEXT))
        };
        let (before_user, before_system) = (before(Role::USER), before(Role::SYSTEM));
        let end_of_turn = before_user.as_deref().map_or("", |gap| self.end_of_turn(gap, ending));
        let stop_in = |gap: &str| match gap.trim_start().starts_with(end_of_turn) {
            true if !end_of_turn.is_empty() => end_of_turn.to_owned(),
            _ => self.tags.through_first(gap).to_owned(),
        };
        let gaps = [before_user.as_deref(), before_system.as_deref(), Some(ending)];
        let stops = gaps.map(|gap| gap.map(stop_in).unwrap_or_default());
        stops.iter().for_each(|stop| self.add(stop, Mark::Stop));
        let [user_start, system_start] = [0, 1].map(|at| {
            gaps[at].and_then(|gap| gap.trim().strip_prefix(&stops[at])).unwrap_or_default().trim()
        });
        self.add(user_start, Mark::OtherTurn);
        self.add(system_start, Mark::OtherTurn);
        self.user_start = user_start.into();
        let [before_user, ..] = stops;
        before_user
    }

    /// What follows a reply both before the user's turn and at the end; it can be several tags.
    fn end_of_turn<'a>(&self, before_user: &'a str, ending: &str) -> &'a str {
        let shared = self.tags.shared_start(before_user, ending);
        // A template that always asks for a reply goes on with the tag before a role's name.
        match self.tags.find_all(shared)[..] {
            [.., _, ref last] if before_user[last.end..].starts_with(char::is_alphabetic) => {
                shared[..last.start].trim()
            }
            _ => shared.trim(),
        }
    }

    /// Finds what stands before every reply that follows the user's turn, and returns it.
    fn header(&mut self, before_reply: &str) -> Result<String, String> {
        let question = [user(QUESTION)];
        let (unasked, asking) =
            (self.gap(&question, QUESTION, None), self.prompt(&question, QUESTION));
        let (unasked, asking) = (unasked.unwrap_or_default(), asking.unwrap_or_default());
        let key = self.dialect.reasoning_key.unwrap_or_default();
        let others = [
            self.gap(
                &[user(QUESTION), reply(REPLY), user(NEXT), reply(LAST_REPLY)],
                QUESTION,
                Some(REPLY),
            ),
            self.gap(&[user(QUESTION), reasoned_reply(key)], QUESTION, Some(THOUGHT)),
            self.gap(&[user(QUESTION), calls(1)], QUESTION, Some(ARGUMENTS[0])),
            (asking != unasked).then(|| asking.clone()),
        ];
        let shared = others
            .iter()
            .flatten()
            .fold(before_reply, |shared, other| self.tags.shared_start(shared, other));
        // A space belongs to the token of the word after it.
        let prompt = self.tags.before_reasoning(shared).trim_end_matches(' ');
        let prefill = asking.strip_prefix(prompt).unwrap_or_default().trim_end_matches(' ').into();

        // What ends the user's turn is left out, unless nothing else stands before a reply.
        let own = &prompt[self.tags.shared_start(prompt, &unasked).len()..];
        let after_stop = self.stops().find_map(|stop| prompt.trim_start().strip_prefix(stop));
        let header = [Some(own), after_stop, Some(prompt)]
            .into_iter()
            .flatten()
            .map(str::trim_start)
            .find(|text| !text.is_empty());
        let header = header.ok_or("puts nothing before a reply, so that none can be found")?;
        if self.user_start == header.trim_end() {
            return Err("puts the same before a reply as before the user's turn".into());
        }
        // A template may write every role but the user's as it writes a reply.
        self.marks.retain(|(known, _)| known != header);
        self.add(header, Mark::Header { prefill });
        Ok(header.into())
    }

    /// Finds what stands between a call and its result, if the template shows both.
    fn stop_after_call(&mut self) -> Option<String> {
        let [first, second] = ARGUMENTS;
        let before_result =
            self.gap(&[user(QUESTION), calls(1), result(NEXT)], first, Some(NEXT))?;
        let known = self.stops().find_map(|stop| Some((before_result.find(stop)?, stop.len())));
        let stop = match known {
            Some((start, length)) => start..start + length,
            None => {
                let ending = self.gap(&[user(QUESTION), calls(1)], first, None)?;
                let between_calls = self.gap(&[user(QUESTION), calls(2)], first, Some(second));
                let shared = self.tags.shared_start(&before_result, &ending).trim_end().len();
                // A tag that also stands between two calls ends only one of them.
                let ends_reply = |tag: &std::ops::Range<usize>| {
                    let text = &before_result[tag.clone()];
                    tag.end > shared
                        || tag.end == shared
                            && !between_calls.as_ref().is_some_and(|gap| gap.contains(text))
                };
                let tag = self.tags.find_all(&before_result).into_iter().find(ends_reply);
                tag.unwrap_or(shared..before_result.len())
            }
        };
        let (stop, rest) = (before_result[stop.clone()].trim(), &before_result[stop.end..]);
        self.add(stop, Mark::Stop);
        let is_known =
            |(text, mark): &(String, Mark)| *mark == Mark::OtherTurn && rest.contains(text);
        if !self.marks.iter().any(is_known) && !self.tags.find_all(rest).is_empty() {
            self.add(self.tags.through_first(rest), Mark::OtherTurn);
        }
        (!stop.is_empty()).then(|| stop.into())
    }

    /// Finds what stands before a reply that follows a tool's result, if that is no header.
    fn mark_after_result(&mut self, header: &str) {
        let turns = [user(QUESTION), calls(1), result(NEXT), reply(LAST_REPLY)];
        let Some(gap) = self.gap(&turns, NEXT, Some(LAST_REPLY)) else { return };
        if gap.contains(header) {
            return;
        }
        let asking = self.prompt(&turns[..3], NEXT).unwrap_or(gap.clone());
        let shared = self.tags.shared_start(&gap, &asking);
        let has_tag = !self.tags.find_all(shared).is_empty();
        let prompt =
            self.tags.before_reasoning(if has_tag { shared } else { &gap }).trim_end_matches(' ');
        // What stands before the last tag can change with the call's id.
        let start = self.tags.find_all(prompt).last().map_or(0, |tag| tag.start);
        let prefill = asking.strip_prefix(prompt).unwrap_or_default().trim_end_matches(' ').into();
        self.add(prompt[start..].trim_start(), Mark::AfterResult { prefill });
    }
}
