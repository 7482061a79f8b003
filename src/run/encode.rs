//! Turns batches of records into a segment: cleans, filters and tokenizes them.

use std::sync::{Arc, Mutex};

use rayon::prelude::*;
use tokmill_encode::{Encoder, Width};

use super::{Vocabulary, mask};
use crate::config::{OnError, Settings};
use crate::format::Kind;
use crate::manifest::TokenInfo;
use crate::segment::{Reason, Record, Segment};
use crate::source::{Fault, Outcome, Piece, RawRecord, Reader, Text};
use crate::{Error, Result, Tokenizer, clean, hash};

/// A document that is longer than two parts is encoded on all threads.
const PART_BYTES: usize = 1 << 20;
/// Half a million pre-tokens. On English prose, half this is 6% slower and twice this 6% faster.
const MAX_CACHE_BYTES: u64 = 16 << 20;

pub(super) struct SegmentEncoder<'a> {
    reader: &'a Reader<'a>,
    settings: &'a Settings,
    /// `None` for `-t char`, where each code point stands for itself at first.
    tokenizer: Option<&'a Tokenizer>,
    /// What goes before each document, and what after.
    frame: [&'a [TokenInfo]; 2],
    pub width: Width,
    needs_tokens: bool,
    /// One for each thread of the pool, so no lock is ever contended.
    encoders: Vec<OwnCacheLine<Mutex<Encoder>>>,
}

enum Verdict {
    Keep(Record),
    Drop(Reason),
}

/// What makes a record bad, and a hint.
type Problem = (String, &'static str);

#[repr(align(128))]
struct OwnCacheLine<T>(T);

fn cannot_encode(error: tokmill_encode::Error) -> Problem {
    (
        format!("the tokenizer cannot encode this text: {error}"),
        "use another tokenizer, or pass --on-error skip",
    )
}

impl<'a> SegmentEncoder<'a> {
    pub fn new(
        settings: &'a Settings,
        reader: &'a Reader,
        vocabulary: Option<Vocabulary<'a>>,
        input_bytes: Option<u64>,
    ) -> Self {
        // Clearing a large cache would take a small job longer than all its work.
        let cache_bytes = input_bytes.unwrap_or(u64::MAX).clamp(1 << 20, MAX_CACHE_BYTES);
        let encoder = |_| OwnCacheLine(Mutex::new(Encoder::new(cache_bytes as usize)));
        Self {
            reader,
            settings,
            tokenizer: vocabulary.map(|used| used.tokenizer),
            frame: vocabulary
                .map(|used| [&used.info.before[..], &used.info.after])
                .unwrap_or_default(),
            width: vocabulary.map_or(Width::Four, |used| used.tokenizer.engine.width()),
            needs_tokens: settings.needs_tokens(),
            encoders: (0..rayon::current_num_threads()).map(encoder).collect(),
        }
    }

    pub fn encode(&self, pieces: Vec<Piece>) -> Segment {
        let mut segment = Segment::default();
        let encoded = pieces.into_iter().try_for_each(|piece| match piece {
            Piece::Batch(batch) => {
                segment.payload.reserve(batch.bytes() / 4 * self.width.bytes());
                self.reader.records(batch, &mut |record| self.add(record, &mut segment))
            }
            Piece::Fault(fault) => self.skip(fault, &mut segment),
            Piece::LineBreaks(count) => {
                segment.line_breaks += count;
                Ok(())
            }
            Piece::Task(_) => unreachable!("tasks are run, and not encoded"),
        });
        segment.failure = encoded.err();
        segment.payload.shrink_to_fit();
        segment.masks.shrink_to_fit();
        segment.records.shrink_to_fit();
        segment
    }

    fn skip(&self, Fault { error, reason }: Fault, segment: &mut Segment) -> Result<()> {
        match reason.filter(|_| self.settings.reading.on_error == OnError::Skip) {
            Some(reason) => segment.drop_record(reason, Some(error)),
            None => return Err(error),
        }
        Ok(())
    }

    fn add(
        &self,
        RawRecord { origin, line, outcome }: RawRecord,
        segment: &mut Segment,
    ) -> Result<()> {
        let start = segment.payload.len();
        let verdict = match outcome {
            Ok(Outcome::Text(text)) => self.append(text, segment).map_err(|(message, hint)| {
                Fault {
                    error: Error::input(origin, message, hint),
                    reason: Some(Reason::BadRecord),
                }
                .on_line(line)
            }),
            Ok(Outcome::Dropped(reason)) => Ok(Verdict::Drop(reason)),
            Err(fault) => Err(fault),
        };
        if !matches!(verdict, Ok(Verdict::Keep(_))) {
            segment.payload.truncate(start);
        }
        match verdict {
            Ok(Verdict::Keep(record)) => {
                if !segment.origins.last().is_some_and(|last| Arc::ptr_eq(last, origin)) {
                    segment.origins.push(origin.clone());
                }
                segment.records.push(Record {
                    origin: segment.origins.len() as u64 - 1,
                    line,
                    ..record
                });
            }
            Ok(Verdict::Drop(reason)) => segment.drop_record(reason, None),
            Err(fault) => self.skip(fault, segment)?,
        }
        Ok(())
    }

    fn append(&self, raw: Text, segment: &mut Segment) -> Result<Verdict, Problem> {
        let (cleaning, payload) = (&self.settings.cleaning, &mut segment.payload);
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
            self.encode_document(&text, payload).map_err(cannot_encode)?;
            record.tokens = ((payload.len() - start) / self.width.bytes()) as u64;
            record.frame_tokens = (self.frame[0].len() + self.frame[1].len()) as u32;
            if record.tokens - u64::from(record.frame_tokens) < cleaning.min_tokens {
                return Ok(Verdict::Drop(Reason::MinTokens));
            }
        }
        if self.settings.reading.loss_mask {
            segment.masks.extend(self.mask(&text, &raw.no_loss_ranges, &payload[start..])?);
        }
        match self.settings.format.kind() {
            Kind::Tokens(_) => {
                record.has_special_text =
                    self.tokenizer.is_some_and(|used| used.engine.has_special_text(&text))
            }
            Kind::Text(format) => {
                payload.truncate(start);
                record.has_line_breaks_replaced = format.write(&text, payload);
            }
        }
        Ok(Verdict::Keep(Record { payload_bytes: payload.len() - start, ..record }))
    }

    /// A byte for each of `ids`. The frame is in no range.
    fn mask(&self, text: &str, ranges: &[[i64; 2]], ids: &[u8]) -> Result<Vec<u8>, Problem> {
        let mut mask = vec![1; ids.len() / self.width.bytes()];
        if ranges.is_empty() {
            return Ok(mask);
        }
        let hint =
            "ranges count code points, and exclude their end; mend it, or pass --on-error skip";
        let masked_before = mask::masked_before(text, ranges).map_err(|message| (message, hint))?;
        let [before, after] = self.frame.map(|tokens| tokens.len() * self.width.bytes());
        let spans = match self.tokenizer {
            Some(used) => used
                .engine
                .spans(text, &ids[before..ids.len() - after], used.json.as_deref())
                .map_err(cannot_encode)?,
            None => text
                .char_indices()
                .map(|(start, character)| start..start + character.len_utf8())
                .collect(),
        };
        mask[self.frame[0].len()..]
            .iter_mut()
            .zip(mask::of_tokens(spans, &masked_before))
            .for_each(|(byte, value)| *byte = value);
        Ok(mask)
    }

    fn encode_document(&self, text: &str, out: &mut Vec<u8>) -> Result<(), tokmill_encode::Error> {
        let Some(Tokenizer { engine, .. }) = self.tokenizer else {
            out.extend(text.chars().flat_map(|character| u32::from(character).to_le_bytes()));
            return Ok(());
        };
        let threads = self.encoders.len();
        let encode_here = |text: &str, out: &mut Vec<u8>| {
            let thread = rayon::current_thread_index().expect("encoding runs in the pool");
            engine.encode(text, &mut self.encoders[thread].0.lock().unwrap(), out)
        };
        self.frame[0].iter().for_each(|token| self.width.push(token.id, out));
        if text.len() > 2 * PART_BYTES && threads > 1 {
            // A few parts at a time, so that the document's ids are not held twice.
            for parts in engine.parts(text, PART_BYTES).chunks(8 * threads) {
                let encoded = parts.par_iter().with_max_len(1).map(|part| {
                    let mut ids = Vec::new();
                    encode_here(part, &mut ids).map(|()| ids)
                });
                encoded.collect::<Result<Vec<_>, _>>()?.iter().for_each(|ids| out.extend(ids));
            }
        } else {
            encode_here(text, out)?;
        }
        self.frame[1].iter().for_each(|token| self.width.push(token.id, out));
        Ok(())
    }
}
