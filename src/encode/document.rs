//! Turns one record into the units that the log keeps of it, or finds why it is left out.

use std::borrow::Cow;
use std::ops::Range;

use tokmill_encode::Width;

use super::conversation::{self, Encoded};
use super::count::Counting;
use super::mask;
use super::source::PreparedSource;
use super::tokenize::{Encoders, SPANS_FACTOR, cannot_encode};
use crate::base::hash;
use crate::filter::{Reason, Rejection, clean};
use crate::input::{Fault, Message, Text};
use crate::io::memory::Claim;
use crate::job::{Dedup, Settings, TrainOn};
use crate::output::format::Kind;
use crate::overlap::Benchmarks;
use crate::work::dropped::ListWriter;
use crate::work::segment::{Record, Unit};
use crate::{Error, Tokenizer};

/// The memory for each byte of a conversation: for its values, and for rendering them.
const DIALOGUE_FACTOR: u64 = 40;

pub(crate) struct DocumentEncoder<'a> {
    pub source: &'a PreparedSource<'a>,
    pub settings: &'a Settings,
    /// `None` for `-t char`, where each code point stands for itself at first.
    pub tokenizer: Option<(&'a Tokenizer, &'a Encoders<'a>)>,
    pub benchmarks: Option<&'a Benchmarks>,
    /// What takes the texts, if they are read to train a tokenizer.
    pub counting: Option<&'a Counting<'a>>,
    pub width: Width,
    pub unit: Unit,
    pub needs_tokens: bool,
}

pub(crate) enum Fate<'a> {
    Keep(Record),
    /// With the beginning of its text, if it is a sample.
    Drop(Rejection<'a>, String),
}

/// The memory for a long document: for copies of its text, and for its ids.
pub(crate) struct Claims {
    pub copies: Claim,
    pub ids: Claim,
}

impl DocumentEncoder<'_> {
    /// What it has added to `payload` counts only if the document is kept.
    pub fn append<'s>(
        &'s self,
        raw: &Text,
        origin: &str,
        payload: &mut Vec<u8>,
        claims: &mut Claims,
        drops: &ListWriter,
    ) -> Result<Fate<'s>, Fault> {
        let PreparedSource { cleaning, reading, chat, filters, .. } = self.source;
        let dropped = |rejection: Rejection<'s>, text: &str| {
            let is_sample = drops.is_sample(rejection.reason.key());
            Ok(Fate::Drop(rejection, if is_sample { filters.excerpt(text) } else { "" }.into()))
        };
        let copies = self.copies(raw);
        claims.copies.grow_to(raw.bytes() * copies)?;
        let (mut rendered, mut messages, mut is_trimmed, mut lacks_reasoning) =
            (None, &[][..], false, false);
        if let Some((chat, dialogue)) = chat.as_ref().zip(raw.dialogue.as_deref()) {
            let (text, count) = self.render(chat, dialogue, origin, claims)?;
            (messages, is_trimmed) = (&dialogue.messages[..count], count < dialogue.messages.len());
            // A template can write far more than it was given.
            claims.copies.grow_to(text.text.len() as u64 * copies)?;
            lacks_reasoning = text.lacks_reasoning;
            rendered = Some((chat, text));
        }
        // A tokenizer that is being trained has no template yet, and gets only what the messages say.
        let said = raw.dialogue.as_ref().filter(|_| chat.is_none()).map(|dialogue| {
            Vec::from_iter(dialogue.messages.iter().flat_map(Message::texts)).join("\n")
        });
        let mut text = match &rendered {
            Some((_, rendered)) => Cow::from(&rendered.text),
            None => clean::cleaned(said.as_deref().unwrap_or(raw.text), &cleaning.clean),
        };
        if text.is_empty() && (!reading.keep_empty || chat.is_some()) {
            return dropped(Reason::Empty.into(), "");
        }
        let held_bytes = raw.bytes().max(text.len() as u64) * copies;
        let claim = |bytes| claims.copies.grow_to(held_bytes + bytes);
        let mut replies = rendered
            .as_ref()
            .filter(|_| !filters.is_empty())
            .map(|(_, rendered)| rendered.joined_replies().into());
        let judged = replies.as_mut().unwrap_or(&mut text);
        if let Some(rejection) = filters.rejection(judged, claim)? {
            return dropped(rejection, judged);
        }
        drop(replies);
        let text = if raw.prompt.is_empty() { text } else { (raw.prompt.clone() + &text).into() };
        let matches = self.benchmarks.map(|all| all.find(&text)).unwrap_or_default();
        if !matches.is_empty() {
            return dropped(Rejection { matches, ..Reason::Contaminated.into() }, &text);
        }
        let (text_bytes, has_lone_surrogates) = (text.len() as u64, raw.has_lone_surrogates);
        let hash = hash::of_text(&text);
        let mut record = Record {
            hash,
            text_bytes,
            has_lone_surrogates,
            is_trimmed,
            lacks_reasoning,
            ..Record::default()
        };

        if let Some(counting) = self.counting {
            return counting.take(&text, record, origin, &mut claims.ids, payload).map(Fate::Keep);
        }
        let start = payload.len();
        if self.needs_tokens {
            let Encoded { frame, spans } = match &rendered {
                Some((chat, rendered)) => {
                    self.encode_conversation(chat, rendered, origin, &mut claims.ids, payload)?
                }
                None => Encoded {
                    frame: self.encode_text(&text, origin, &mut claims.ids, payload)?,
                    spans: None,
                },
            };
            record.tokens = ((payload.len() - start) / self.width.bytes()) as u64;
            record.frame_tokens = (frame[0] + frame[1]) as u32;
            let text_tokens = record.tokens - u64::from(record.frame_tokens);
            if let Some(reason) = filters.judge_tokens(text_tokens) {
                return dropped(reason.into(), &text);
            }
            record.is_conversation = reading.keeps_documents_whole();
            let limit = self.settings.conversation_limit();
            if record.is_conversation && limit.is_some_and(|limit| record.tokens > limit) {
                return dropped(Reason::LongerThanRow.into(), &text);
            }
            if let Some((hasher, (tokenizer, _))) = self.source.hasher.as_ref().zip(self.tokenizer)
            {
                let [before, after] = frame.map(|tokens| tokens * self.width.bytes());
                record.hash =
                    hasher.hash(tokenizer, &payload[start + before..payload.len() - after]);
            }
            if self.unit.has_mask {
                let ids = payload.split_off(start);
                let own =
                    &ids[frame[0] * self.width.bytes()..ids.len() - frame[1] * self.width.bytes()];
                let spans = || spans.map_or_else(|| self.spans(&text, own, origin), Ok);
                let mask = match &rendered {
                    Some(_) if reading.train_on == TrainOn::All => None,
                    Some((_, rendered)) => {
                        Some(mask::of_replies(&text, &spans()?, &rendered.replies, frame))
                    }
                    None => self.mask(raw, &text, origin, spans, frame)?,
                };
                self.unit.extend(&ids, mask.as_deref(), payload);
            }
        }
        match self.settings.format.kind() {
            Kind::Tokens(_) => {
                record.has_special_text = match (&rendered, self.tokenizer) {
                    (Some((chat, rendered)), _) => chat.quoting_stretches(rendered).is_some(),
                    (_, used) => used.is_some_and(|(used, _)| used.engine.has_special_text(&text)),
                };
                if let Some((_, encoders)) = self.tokenizer {
                    let dropped = encoders.engine.dropped_bytes(&text);
                    let dropped = dropped.map_err(|error| cannot_encode(origin, error))?;
                    record.dropped_bytes = dropped.try_into().unwrap_or(u32::MAX);
                }
            }
            Kind::Text(format) => {
                payload.truncate(start);
                record.has_line_breaks_replaced = format.append(&text, payload);
            }
        }
        if self.settings.dedup == Dedup::Near {
            record.sketch = match rendered {
                Some(_) => conversation::sketch(messages),
                None => conversation::sketch_of_example(&text, text.len() - raw.prompt.len(), 0),
            };
        }
        let length = ((payload.len() - start) / self.unit.bytes()) as u64;
        Ok(Fate::Keep(Record { length, ..record }))
    }

    /// The memory for each byte of a text, besides what the tokenizer claims.
    fn copies(&self, raw: &Text) -> u64 {
        let has_parts = raw.dialogue.is_some() || !raw.prompt.is_empty();
        let needs = [
            (!self.source.cleaning.clean.is_empty(), 2),
            (self.unit.width.is_none(), 2),
            (self.tokenizer.is_none() && self.needs_tokens, 4),
            (self.unit.has_mask, if self.tokenizer.is_none() { 5 } else { 2 }),
            (has_parts || !raw.no_loss_ranges.is_empty(), SPANS_FACTOR),
            (raw.dialogue.is_some(), DIALOGUE_FACTOR),
        ];
        needs.into_iter().map(|(is_needed, factor)| u64::from(is_needed) * factor).sum()
    }

    /// A byte for each token, unless all are 1. The frame is trained on, but for a prompt's BOS.
    fn mask(
        &self,
        raw: &Text,
        text: &str,
        origin: &str,
        spans: impl FnOnce() -> Result<Vec<Range<usize>>, Fault>,
        [before, after]: [usize; 2],
    ) -> Result<Option<Vec<u8>>, Fault> {
        let trains_on_all = self.source.reading.train_on == TrainOn::All;
        let has_prompt = !raw.prompt.is_empty() && !trains_on_all;
        if raw.no_loss_ranges.is_empty() && !has_prompt {
            return Ok(None);
        }
        if !raw.no_loss_ranges.is_empty()
            && let Some(flag) = self.source.cleaning.rewriter()
        {
            let message = format!("{flag} would move the characters that its no_loss_ranges count");
            return Err(Error::input(origin, message, format!("leave out {flag}")).into());
        }
        let (mut mask, spans) = (vec![u8::from(!has_prompt); before], spans()?);
        let answer = mask::start_of_reply(text, raw.prompt.len(), &spans);
        let hint =
            "ranges count code points, and exclude their end; mend it, or pass --on-error skip";
        let masked_bytes = if has_prompt { answer } else { 0 };
        let masked_before =
            mask::masked_before(text, raw.prompt.len(), masked_bytes, &raw.no_loss_ranges)
                .map_err(|message| Fault::bad_record(origin, message, hint))?;
        mask.extend(mask::of_tokens(spans, &masked_before));
        mask.resize(mask.len() + after, 1);
        Ok(Some(mask))
    }

    fn spans(&self, text: &str, ids: &[u8], origin: &str) -> Result<Vec<Range<usize>>, Fault> {
        let Some((_, encoders)) = self.tokenizer else {
            return Ok(text.char_indices().map(|(at, own)| at..at + own.len_utf8()).collect());
        };
        encoders.engine.spans(text, ids).map_err(|error| cannot_encode(origin, error))
    }

    /// Returns how many tokens it has put before the text, and after it.
    fn encode_text(
        &self,
        text: &str,
        origin: &str,
        claim: &mut Claim,
        out: &mut Vec<u8>,
    ) -> Result<[usize; 2], Fault> {
        let Some((_, encoders)) = self.tokenizer else {
            out.extend(text.chars().flat_map(|character| u32::from(character).to_le_bytes()));
            return Ok([0, 0]);
        };
        let [before, after] = &self.source.frame;
        self.width.extend(before, out);
        encoders.encode(text, origin, claim, out)?;
        self.width.extend(after, out);
        Ok([before.len(), after.len()])
    }
}
