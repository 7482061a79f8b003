//! Turns one record into the units that the log keeps of it, or finds why it is left out.

use std::borrow::Cow;
use std::ops::Range;

use tokmill_encode::Width;

use super::mask;
use super::supply::Supply;
use super::tokenize::{Encoders, SPANS_FACTOR, cannot_encode};
use crate::chat::{Chat, Rendered};
use crate::config::{Settings, SpecialText};
use crate::format::Kind;
use crate::memory::Claim;
use crate::progress::Progress;
use crate::segment::{Reason, Record, Unit};
use crate::source::{Fault, Text};
use crate::{Error, Tokenizer, clean, hash};

/// The memory for each byte of a conversation: for its values, and for rendering them.
const DIALOGUE_FACTOR: u64 = 40;

pub(super) struct DocumentEncoder<'a> {
    pub supply: &'a Supply<'a>,
    pub settings: &'a Settings,
    pub progress: &'a Progress,
    /// `None` for `-t char`, where each code point stands for itself at first.
    pub tokenizer: Option<(&'a Tokenizer, &'a Encoders<'a>)>,
    pub width: Width,
    pub unit: Unit,
    pub needs_tokens: bool,
}

pub(super) enum Verdict {
    Keep(Record),
    Drop(Reason),
}

/// The memory for a long document: for copies of its text, and for its ids.
pub(super) struct Claims {
    pub copies: Claim,
    pub ids: Claim,
}

fn bad_record(origin: &str, message: String, hint: &str) -> Fault {
    Fault { error: Error::input(origin, message, hint), reason: Some(Reason::BadRecord) }
}

impl DocumentEncoder<'_> {
    /// What it has added to `payload` counts only if the document is kept.
    pub fn append(
        &self,
        raw: Text,
        origin: &str,
        payload: &mut Vec<u8>,
        claims: &mut Claims,
    ) -> Result<Verdict, Fault> {
        let Supply { cleaning, reading, chat, .. } = self.supply;
        claims.copies.grow_to((raw.prompt.len() + raw.text.len()) as u64 * self.copies(&raw))?;
        let rendered = chat.as_ref().zip(raw.dialogue.as_deref()).map(|(chat, dialogue)| {
            chat.check_roles(dialogue, origin, self.progress);
            let rendered = chat.render(dialogue, &cleaning.clean).map(|rendered| (chat, rendered));
            rendered.map_err(|why| bad_record(origin, why, "mend it, or pass --on-error skip"))
        });
        let rendered = rendered.transpose()?;
        let text = match &rendered {
            Some((_, rendered)) => Cow::from(&rendered.text),
            None => clean::cleaned(raw.text, &cleaning.clean),
        };
        if text.is_empty() && (!reading.keep_empty || chat.is_some()) {
            return Ok(Verdict::Drop(Reason::Empty));
        }
        let replies = rendered.as_ref().filter(|_| cleaning.min_words > 0);
        let replies = replies.map(|(_, rendered)| rendered.joined_replies());
        if !clean::has_words(replies.as_deref().unwrap_or(&text), cleaning.min_words) {
            return Ok(Verdict::Drop(Reason::MinWords));
        }
        let text = if raw.prompt.is_empty() { text } else { (raw.prompt.clone() + &text).into() };
        let (text_bytes, has_lone_surrogates) = (text.len() as u64, raw.has_lone_surrogates);
        let hash = hash::of_text(&text);
        let mut record = Record { hash, text_bytes, has_lone_surrogates, ..Record::default() };

        let start = payload.len();
        if self.needs_tokens {
            let (frame, spans) = match &rendered {
                Some((chat, rendered)) => {
                    self.encode_conversation(chat, rendered, origin, &mut claims.ids, payload)?
                }
                None => (self.encode_text(&text, origin, &mut claims.ids, payload)?, None),
            };
            record.tokens = ((payload.len() - start) / self.width.bytes()) as u64;
            record.frame_tokens = (frame[0] + frame[1]) as u32;
            if record.tokens - u64::from(record.frame_tokens) < cleaning.min_tokens {
                return Ok(Verdict::Drop(Reason::MinTokens));
            }
            if chat.is_some() && self.settings.seq_len.is_some_and(|row| record.tokens > row) {
                return Ok(Verdict::Drop(Reason::LongerThanRow));
            }
            if self.unit.has_mask {
                let ids = payload.split_off(start);
                let own =
                    &ids[frame[0] * self.width.bytes()..ids.len() - frame[1] * self.width.bytes()];
                let spans = || spans.map_or_else(|| self.spans(&text, own, origin), Ok);
                let mask = match &rendered {
                    Some((_, rendered)) => {
                        Some(mask::of_replies(spans()?, &rendered.replies, frame))
                    }
                    None => self.mask(&raw, &text, origin, spans, frame)?,
                };
                self.unit.extend(&ids, mask.as_deref(), payload);
            }
        }
        match self.settings.format.kind() {
            Kind::Tokens(_) => {
                record.has_special_text = match (&rendered, self.tokenizer) {
                    (Some((chat, rendered)), _) => chat.quotes_special_token(rendered),
                    (_, used) => used.is_some_and(|(used, _)| used.engine.has_special_text(&text)),
                }
            }
            Kind::Text(format) => {
                payload.truncate(start);
                record.has_line_breaks_replaced = format.write(&text, payload);
            }
        }
        let length = ((payload.len() - start) / self.unit.bytes()) as u64;
        Ok(Verdict::Keep(Record { length, ..record }))
    }

    /// The memory for each byte of a text, besides what the tokenizer claims.
    fn copies(&self, raw: &Text) -> u64 {
        let has_parts = raw.dialogue.is_some() || !raw.prompt.is_empty();
        let needs = [
            (!self.supply.cleaning.clean.is_empty(), 2),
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
        if raw.no_loss_ranges.is_empty() && raw.prompt.is_empty() {
            return Ok(None);
        }
        let hint =
            "ranges count code points, and exclude their end; mend it, or pass --on-error skip";
        let masked_before = mask::masked_before(text, raw.prompt.len(), &raw.no_loss_ranges)
            .map_err(|message| bad_record(origin, message, hint))?;
        let (mut mask, spans) = (vec![u8::from(raw.prompt.is_empty()); before], spans()?);
        if spans.iter().any(|span| span.start < raw.prompt.len() && raw.prompt.len() < span.end) {
            self.progress.notice(
                "some answers begin in their prompt's last token, which is masked; end prompts \
                 with a line break, and not with a space"
                    .into(),
            );
        }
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
        let [before, after] = &self.supply.frame;
        self.width.extend(before, out);
        encoders.encode(text, origin, claim, out)?;
        self.width.extend(after, out);
        Ok([before.len(), after.len()])
    }

    /// The same, and the bytes of each token if finding those is a byproduct.
    fn encode_conversation(
        &self,
        chat: &Chat,
        rendered: &Rendered,
        origin: &str,
        claim: &mut Claim,
        out: &mut Vec<u8>,
    ) -> Result<([usize; 2], Option<Spans>), Fault> {
        let ((plain, encoders), mut ids) = (self.tokenizer.expect("chat has one"), Vec::new());
        let protects = self.settings.special_text == SpecialText::Text;
        let spans = match chat.own_special_tokens(rendered).filter(|_| protects) {
            None => encoders.encode(&rendered.text, origin, claim, &mut ids).map(|()| None)?,
            Some(own) => encode_between(plain, &rendered.text, own, &mut ids)
                .map(Some)
                .map_err(|error| cannot_encode(origin, error))?,
        };
        let [before, after] = self.supply.frame.each_ref().map(|frame| {
            let mut bytes = Vec::new();
            self.width.extend(frame, &mut bytes);
            bytes
        });
        // The template may have written them itself.
        let before = if ids.starts_with(&before) { &[] } else { &before[..] };
        let ends_so = |end: String| rendered.text.trim_end().ends_with(&end);
        let after =
            if plain.decode(&self.supply.frame[1]).is_ok_and(ends_so) { &[] } else { &after[..] };
        [before, &ids, after].iter().for_each(|part| out.extend_from_slice(part));
        Ok(([before, after].map(|frame| frame.len() / self.width.bytes()), spans))
    }
}

type Spans = Vec<Range<usize>>;

/// Gives the special tokens at these places their ids, and takes all else as ordinary text.
fn encode_between(
    plain: &Tokenizer,
    text: &str,
    special: Spans,
    out: &mut Vec<u8>,
) -> Result<Spans, tokmill_encode::Error> {
    let (engine, mut spans, mut done) = (&plain.engine, Vec::new(), 0);
    for token in special.into_iter().map(Some).chain([None]) {
        let (start, part) =
            (out.len(), &text[done..token.as_ref().map_or(text.len(), |at| at.start)]);
        plain.with_encoder(|encoder| engine.encode(part, encoder, out))?;
        let found = engine.spans(part, &out[start..])?.into_iter();
        spans.extend(found.map(|span| done + span.start..done + span.end));
        if let Some(token) = token {
            let id = engine.token_id(&text[token.clone()]).expect("a special token has an id");
            engine.width().push(id, out);
            done = token.end;
            spans.push(token);
        }
    }
    Ok(spans)
}
