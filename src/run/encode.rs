//! Turns batches of records into segments: cleans, filters and tokenizes them.

use std::sync::Arc;

use tokmill_encode::Width;

use super::characters::Seen;
use super::tokenize::{Encoders, SPANS_FACTOR, cannot_encode};
use super::{Job, Vocabulary, mask};
use crate::config::{OnError, Settings};
use crate::format::Kind;
use crate::manifest::TokenInfo;
use crate::memory::Claim;
use crate::segment::{Reason, Record, Segment, Skipped, Unit};
use crate::source::{DOCUMENT, Fault, Outcome, Piece, RawRecord, Reader, Text};
use crate::{Error, Result, Tokenizer, clean, hash};

pub(super) struct SegmentEncoder<'a> {
    pub reader: &'a Reader<'a>,
    settings: &'a Settings,
    /// `None` for `-t char`, where each code point stands for itself at first.
    tokenizer: Option<(&'a Tokenizer, Encoders<'a>)>,
    /// What goes before each document, and what after.
    frame: [&'a [TokenInfo]; 2],
    width: Width,
    unit: Unit,
    needs_tokens: bool,
}

enum Verdict {
    Keep(Record),
    Drop(Reason),
}

/// The memory for a long document: for copies of its text, and for its ids.
struct Claims {
    copies: Claim,
    ids: Claim,
}

pub(super) fn width_of(vocabulary: Option<Vocabulary>) -> Width {
    vocabulary.map_or(Width::Four, |used| used.tokenizer.engine.width())
}

impl<'a> SegmentEncoder<'a> {
    pub fn new(
        Job { settings, budget, progress, .. }: &Job<'a>,
        reader: &'a Reader,
        vocabulary: Option<Vocabulary<'a>>,
        input_bytes: Option<u64>,
    ) -> Self {
        let with_encoders = |Vocabulary { tokenizer, .. }| {
            (tokenizer, Encoders::new(tokenizer, input_bytes, budget, progress))
        };
        Self {
            reader,
            settings,
            tokenizer: vocabulary.map(with_encoders),
            frame: vocabulary
                .map(|used| [&used.info.before[..], &used.info.after])
                .unwrap_or_default(),
            width: width_of(vocabulary),
            unit: Unit::new(width_of(vocabulary), settings),
            needs_tokens: settings.needs_tokens(),
        }
    }

    /// How many samples the self-check has compared, or what it has found.
    pub fn finish_check(&self) -> Result<u64> {
        self.tokenizer.as_ref().map_or(Ok(0), |(_, encoders)| encoders.check.finish())
    }

    /// Calls `emit` with each segment, and whether it is the last. There is always one.
    pub fn encode(&self, pieces: Vec<Piece>, emit: &mut dyn FnMut(Segment, bool)) {
        let (mut segment, mut seen, mut claims) = (Segment::default(), Seen::default(), None);
        let encoded = pieces.into_iter().try_for_each(|piece| match piece {
            Piece::Batch(batch) => {
                segment.payload.reserve(batch.bytes() / 4 * self.unit.bytes());
                let [copies, ids] =
                    [(); 2].map(|()| self.reader.budget.claim(&batch.origin, DOCUMENT));
                let claims = claims.insert(Claims { copies, ids });
                self.reader.records(batch, &mut |record| {
                    if segment.is_full() {
                        emit(std::mem::take(&mut segment), false);
                        seen = Seen::default();
                    }
                    self.add(record, &mut segment, &mut seen, claims)
                })
            }
            Piece::Fault(fault) => self.skip(fault, &mut segment),
            Piece::LineBreaks(count) => {
                segment.line_breaks += count;
                Ok(())
            }
            Piece::Task(_) => unreachable!("tasks are run, and not encoded"),
        });
        segment.failure = encoded.err();
        emit(segment, true);
    }

    fn skip(&self, Fault { error, reason }: Fault, segment: &mut Segment) -> Result<()> {
        match (reason.filter(|_| self.settings.reading.on_error == OnError::Skip), error) {
            (Some(reason), Error::Input { path, line, message, hint }) => {
                segment.drop_record(reason, Some(Skipped { path, line, message, hint }));
                Ok(())
            }
            (_, error) => Err(error),
        }
    }

    fn add(
        &self,
        RawRecord { origin, line, outcome }: RawRecord,
        segment: &mut Segment,
        seen: &mut Seen,
        claims: &mut Claims,
    ) -> Result<()> {
        let start = segment.payload.len();
        let verdict = outcome.and_then(|outcome| match outcome {
            Outcome::Text(text) => self
                .append(text, origin, &mut segment.payload, claims)
                .map_err(|fault| fault.on_line(line)),
            Outcome::Dropped(reason) => Ok(Verdict::Drop(reason)),
        });
        if !matches!(verdict, Ok(Verdict::Keep(_))) {
            segment.payload.truncate(start);
        }
        match verdict {
            Ok(Verdict::Keep(record)) => {
                if self.tokenizer.is_none() && self.unit.width.is_some() {
                    seen.note(segment, start, self.unit);
                }
                if !segment.origins.last().is_some_and(|last| Arc::ptr_eq(last, origin)) {
                    segment.origins.push(origin.clone());
                }
                let origin = segment.origins.len() as u64 - 1;
                segment.records.push(Record { origin, line, ..record });
            }
            Ok(Verdict::Drop(reason)) => segment.drop_record(reason, None),
            Err(fault) => self.skip(fault, segment)?,
        }
        Ok(())
    }

    fn append(
        &self,
        raw: Text,
        origin: &str,
        payload: &mut Vec<u8>,
        claims: &mut Claims,
    ) -> Result<Verdict, Fault> {
        let cleaning = &self.settings.cleaning;
        claims.copies.grow_to(raw.text.len() as u64 * self.copies(&raw))?;
        let text = clean::cleaned(raw.text, &cleaning.clean);
        if text.is_empty() && !self.settings.reading.keep_empty {
            return Ok(Verdict::Drop(Reason::Empty));
        }
        if !clean::has_words(&text, cleaning.min_words) {
            return Ok(Verdict::Drop(Reason::MinWords));
        }
        let (text_bytes, has_lone_surrogates) = (text.len() as u64, raw.has_lone_surrogates);
        let mut record = Record {
            hash: hash::of_text(&text),
            text_bytes,
            has_lone_surrogates,
            ..Record::default()
        };
        let start = payload.len();
        if self.needs_tokens {
            self.encode_document(&text, origin, &mut claims.ids, payload)?;
            record.tokens = ((payload.len() - start) / self.width.bytes()) as u64;
            record.frame_tokens = (self.frame[0].len() + self.frame[1].len()) as u32;
            if record.tokens - u64::from(record.frame_tokens) < cleaning.min_tokens {
                return Ok(Verdict::Drop(Reason::MinTokens));
            }
        }
        if self.unit.has_mask {
            let ids = payload.split_off(start);
            let mask = self.mask(&text, origin, &raw.no_loss_ranges, &ids)?;
            self.unit.extend(&ids, mask.as_deref(), payload);
        }
        match self.settings.format.kind() {
            Kind::Tokens(_) => {
                record.has_special_text = self
                    .tokenizer
                    .as_ref()
                    .is_some_and(|(used, _)| used.engine.has_special_text(&text))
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
        let needs = [
            (!self.settings.cleaning.clean.is_empty(), 2),
            (self.unit.width.is_none(), 2),
            (self.tokenizer.is_none() && self.needs_tokens, 4),
            (self.unit.has_mask, if self.tokenizer.is_none() { 5 } else { 2 }),
            (!raw.no_loss_ranges.is_empty(), SPANS_FACTOR),
        ];
        needs.into_iter().map(|(is_needed, factor)| u64::from(is_needed) * factor).sum()
    }

    /// A byte for each of `ids`, unless all are 1. The frame is in no range.
    fn mask(
        &self,
        text: &str,
        origin: &str,
        ranges: &[[i64; 2]],
        ids: &[u8],
    ) -> Result<Option<Vec<u8>>, Fault> {
        if ranges.is_empty() {
            return Ok(None);
        }
        let hint =
            "ranges count code points, and exclude their end; mend it, or pass --on-error skip";
        let masked_before = mask::masked_before(text, ranges).map_err(|message| Fault {
            error: Error::input(origin, message, hint),
            reason: Some(Reason::BadRecord),
        })?;
        let [before, after] = self.frame.map(|tokens| tokens.len() * self.width.bytes());
        let spans = match &self.tokenizer {
            Some((used, _)) => used
                .engine
                .spans(text, &ids[before..ids.len() - after])
                .map_err(|error| cannot_encode(origin, error))?,
            None => text
                .char_indices()
                .map(|(start, character)| start..start + character.len_utf8())
                .collect(),
        };
        let mut mask = vec![1; ids.len() / self.width.bytes()];
        mask[self.frame[0].len()..]
            .iter_mut()
            .zip(mask::of_tokens(spans, &masked_before))
            .for_each(|(byte, value)| *byte = value);
        Ok(Some(mask))
    }

    fn encode_document(
        &self,
        text: &str,
        origin: &str,
        claim: &mut Claim,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let Some((_, encoders)) = &self.tokenizer else {
            out.extend(text.chars().flat_map(|character| u32::from(character).to_le_bytes()));
            return Ok(());
        };
        self.frame[0].iter().for_each(|token| self.width.push(token.id, out));
        encoders.encode(text, origin, claim, out)?;
        self.frame[1].iter().for_each(|token| self.width.push(token.id, out));
        Ok(())
    }
}
