//! Encodes a rendered conversation, in which only the template's own marks become their tokens.

use std::ops::Range;

use super::chat::{Chat, Rendered};
use super::document::{Claims, DocumentEncoder};
use super::tokenize::cannot_encode;
use crate::Tokenizer;
use crate::base::hash;
use crate::filter::excerpt;
use crate::input::{Dialogue, Fault, Message};
use crate::io::memory::Claim;
use crate::job::{LongChats, SpecialText};
use crate::overlap::Sketch;

pub(crate) type Spans = Vec<Range<usize>>;

/// What encoding a text has found besides its ids.
pub(crate) struct Encoded {
    /// How many tokens stand before the text, and after it.
    pub frame: [usize; 2],
    /// The bytes of each token, if finding those was a byproduct.
    pub spans: Option<Spans>,
}

/// Many conversations share a system prompt, so the sketch is of their other messages. But a prompt
/// that is longer than those may hold the task, and a copy must then have the same one.
pub(super) fn sketch(messages: &[Message]) -> Box<[u8]> {
    let joined = |is_chosen: fn(&Message) -> bool| {
        Vec::from_iter(messages.iter().filter(|one| is_chosen(one)).flat_map(Message::texts))
            .join("\n")
    };
    let (system, others) = (joined(Message::is_system), joined(|message| !message.is_system()));
    let salt = if system.len() > others.len() { hash::of_bytes(system.as_bytes()) } else { 0 };
    sketch_of_example(&others, joined(Message::is_trained).len(), salt)
}

/// Different questions about one passage have most of their words in common. So if the answer is the
/// smaller part of an example, a copy must have all the same letters.
pub(super) fn sketch_of_example(text: &str, answer_bytes: usize, salt: u64) -> Box<[u8]> {
    let encode =
        if 2 * answer_bytes < text.len() { Sketch::encode_letters } else { Sketch::encode };
    encode(text, salt, excerpt(text))
}

impl DocumentEncoder<'_> {
    /// Renders all of a conversation; or under `--long-chats trim`, as many replies as fit in a row.
    /// Also returns how many messages that is.
    pub(crate) fn render(
        &self,
        chat: &Chat,
        dialogue: &Dialogue,
        origin: &str,
        claims: &mut Claims,
    ) -> Result<(Rendered, usize), Fault> {
        let (steps, messages) = (&self.source.cleaning.clean, &dialogue.messages);
        let whole = chat.render(dialogue, messages.len(), steps, origin, &mut claims.copies)?;
        let trims = self.settings.long_chats == Some(LongChats::Trim);
        let Some(row) = self.settings.conversation_limit().filter(|_| trims) else {
            return Ok((whole, messages.len()));
        };
        let mut fits = |rendered: &Rendered| {
            let mut ids = Vec::new();
            self.encode_conversation(chat, rendered, origin, &mut claims.ids, &mut ids)?;
            Ok::<_, Fault>((ids.len() / self.width.bytes()) as u64 <= row)
        };
        if fits(&whole)? {
            return Ok((whole, messages.len()));
        }
        // A template can write the last reply in a way of its own, so each length is rendered anew.
        let counts =
            Vec::from_iter((1..messages.len()).filter(|&count| messages[count - 1].is_trained()));
        let (mut untried, mut best) = (&counts[..], None);
        while let Some(&count) = untried.get(untried.len() / 2) {
            let rendered = chat.render(dialogue, count, steps, origin, &mut claims.copies)?;
            let (shorter, longer) = untried.split_at(untried.len() / 2);
            match fits(&rendered)? {
                true => (untried, best) = (&longer[1..], Some((rendered, count))),
                false => untried = shorter,
            }
        }
        Ok(best.unwrap_or((whole, messages.len())))
    }

    pub(crate) fn encode_conversation(
        &self,
        chat: &Chat,
        rendered: &Rendered,
        origin: &str,
        claim: &mut Claim,
        out: &mut Vec<u8>,
    ) -> Result<Encoded, Fault> {
        let ((plain, encoders), mut ids) = (self.tokenizer.expect("chat has one"), Vec::new());
        let (text, mut spans) = (&rendered.text, None);
        let protects = self.settings.special_text == SpecialText::Text;
        if let Some(stretches) = chat.quoting_stretches(rendered).filter(|_| protects) {
            let (literal, mut done) = (chat.literal_tokenizer().unwrap_or(plain), 0);
            let spans = spans.insert(Spans::new());
            for quoting in stretches.into_iter().chain(Some(text.len()..text.len())) {
                let (clean, start) = (&text[done..quoting.start], ids.len());
                encoders.encode(clean, origin, claim, &mut ids)?;
                let failed = |error| cannot_encode(origin, error);
                let found = encoders.engine.spans(clean, &ids[start..]).map_err(failed)?;
                spans.extend(found.into_iter().map(|span| done + span.start..done + span.end));
                let is_continued =
                    !quoting.is_empty() && self.adds_no_space_after(&ids, origin, claim)?;
                let found =
                    encode_literally(literal, &text[quoting.clone()], is_continued, &mut ids);
                let moved =
                    |span: Range<usize>| quoting.start + span.start..quoting.start + span.end;
                spans.extend(found.map_err(failed)?.into_iter().map(moved));
                done = quoting.end;
            }
        } else {
            encoders.encode(text, origin, claim, &mut ids)?;
        }
        let [before, after] = self.source.frame.each_ref().map(|frame| {
            let mut bytes = Vec::new();
            self.width.extend(frame, &mut bytes);
            bytes
        });
        // The template may have written them itself.
        let before = if ids.starts_with(&before) { &[] } else { &before[..] };
        let ends_so = |end: String| text.trim_end().ends_with(&end);
        let after =
            if plain.decode(&self.source.frame[1]).is_ok_and(ends_so) { &[] } else { &after[..] };
        for part in [before, &ids, after] {
            out.extend_from_slice(part);
        }
        Ok(Encoded { frame: [before, after].map(|frame| frame.len() / self.width.bytes()), spans })
    }

    /// Whether a word is encoded otherwise after the last of `ids`, a mark, than at a text's start.
    fn adds_no_space_after(
        &self,
        ids: &[u8],
        origin: &str,
        claim: &mut Claim,
    ) -> Result<bool, Fault> {
        let (plain, encoders) = self.tokenizer.expect("chat has one");
        let Some(last) = ids.rchunks_exact(self.width.bytes()).next() else { return Ok(false) };
        let mark = plain.decode(&Vec::from_iter(self.width.ids(last)))?;
        let (mut alone, mut after_mark) = (Vec::new(), Vec::new());
        encoders.encode("a", origin, claim, &mut alone)?;
        encoders.encode(&(mark + "a"), origin, claim, &mut after_mark)?;
        Ok(!after_mark.ends_with(&alone))
    }
}

/// Appends the ids of `text`, and returns their bytes in it.
///
/// Some SentencePiece tokenizers put a space before a text, but none after a special token. If
/// `is_continued`, a line break takes that space, and the tokens of both are left out.
fn encode_literally(
    literal: &Tokenizer,
    text: &str,
    is_continued: bool,
    out: &mut Vec<u8>,
) -> Result<Spans, tokmill_encode::Error> {
    let (engine, lead) = (&literal.engine, if is_continued { "\n" } else { "" });
    let (whole, mut ids) = ([lead, text].concat(), Vec::new());
    literal.with_encoder(|encoder| engine.encode(&whole, encoder, &mut ids))?;
    let spans = engine.spans(&whole, &ids)?;
    let skipped = spans.iter().take_while(|span| is_continued && span.end <= lead.len()).count();
    if is_continued && spans.get(skipped).is_some_and(|span| span.start < lead.len()) {
        return encode_literally(literal, text, false, out);
    }
    out.extend_from_slice(&ids[skipped * engine.width().bytes()..]);
    Ok(spans[skipped..].iter().map(|span| span.start - lead.len()..span.end - lead.len()).collect())
}
