//! Turns batches of records into a segment: cleans, filters and tokenizes them.

use std::sync::{Arc, Mutex};

use rayon::prelude::*;
use tokmill_encode::Encoder;

use super::Job;
use crate::config::{OnError, Settings};
use crate::format::Layout;
use crate::segment::{Reason, Record, Segment};
use crate::source::{Fault, Outcome, Piece, RawRecord, Reader, Text};
use crate::tokenizer::Frame;
use crate::{Error, Result, Tokenizer, clean, hash};

/// A document that is longer than two parts is encoded on all threads.
const PART_BYTES: usize = 1 << 20;
/// Half a million pre-tokens. On English prose, half this is 6% slower and twice this 6% faster.
const MAX_CACHE_BYTES: u64 = 16 << 20;

pub(super) struct SegmentEncoder<'a> {
    reader: &'a Reader<'a>,
    tokenizer: &'a Tokenizer,
    frame: &'a Frame,
    settings: &'a Settings,
    layout: Layout,
    needs_tokens: bool,
    /// One for each thread of the pool, so no lock is ever contended.
    encoders: Vec<OwnCacheLine<Mutex<Encoder>>>,
}

enum Verdict {
    Keep(Record),
    Drop(Reason),
}

#[repr(align(128))]
struct OwnCacheLine<T>(T);

impl<'a> SegmentEncoder<'a> {
    pub fn new(job: &'a Job, input_bytes: Option<u64>) -> Self {
        let Job { reader, tokenizer, frame, settings, layout, .. } = job;
        // Clearing a large cache would take a small job longer than all its work.
        let cache_bytes = input_bytes.unwrap_or(u64::MAX).clamp(1 << 20, MAX_CACHE_BYTES);
        let encoder = |_| OwnCacheLine(Mutex::new(Encoder::new(cache_bytes as usize)));
        let encoders = (0..rayon::current_num_threads()).map(encoder).collect();
        let needs_tokens = settings.needs_tokens();
        Self { reader, tokenizer, frame, settings, layout: *layout, needs_tokens, encoders }
    }

    pub fn encode(&self, pieces: Vec<Piece>) -> Segment {
        let mut segment = Segment::default();
        let encoded = pieces.into_iter().try_for_each(|piece| match piece {
            Piece::Batch(batch) => {
                segment.payload.reserve(batch.bytes() / 4 * self.tokenizer.engine.width().bytes());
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
            Ok(Outcome::Text(text)) => self.append(text, &mut segment.payload).map_err(|error| {
                let message = format!("the tokenizer cannot encode this text: {error}");
                let error =
                    Error::input(origin, message, "use another tokenizer, or pass --on-error skip");
                Fault { error, reason: Some(Reason::BadRecord) }.on_line(line)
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

    fn append(
        &self,
        Text { text, has_lone_surrogates }: Text,
        payload: &mut Vec<u8>,
    ) -> Result<Verdict, tokmill_encode::Error> {
        let (cleaning, engine) = (&self.settings.cleaning, &self.tokenizer.engine);
        let text = clean::cleaned(text, &cleaning.clean);
        if text.is_empty() && !self.settings.reading.keep_empty {
            return Ok(Verdict::Drop(Reason::Empty));
        }
        if !clean::has_words(&text, cleaning.min_words) {
            return Ok(Verdict::Drop(Reason::MinWords));
        }
        let text_bytes = text.len() as u64;
        let mut record = Record {
            hash: hash::of_text(&text),
            text_bytes,
            has_lone_surrogates,
            ..Record::default()
        };
        let start = payload.len();
        if self.needs_tokens {
            self.encode_document(&text, payload)?;
            record.tokens = ((payload.len() - start) / engine.width().bytes()) as u64;
            if record.tokens - (self.frame.tokens() as u64) < cleaning.min_tokens {
                return Ok(Verdict::Drop(Reason::MinTokens));
            }
        }
        match self.layout {
            Layout::Tokens(..) => record.has_special_text = engine.has_special_text(&text),
            Layout::Text(layout) => {
                payload.truncate(start);
                record.has_line_breaks_replaced = layout.write(&text, payload);
            }
        }
        Ok(Verdict::Keep(Record { payload_bytes: payload.len() - start, ..record }))
    }

    fn encode_document(&self, text: &str, out: &mut Vec<u8>) -> Result<(), tokmill_encode::Error> {
        let (engine, threads) = (&self.tokenizer.engine, self.encoders.len());
        self.frame.before.iter().for_each(|&id| engine.width().push(id, out));
        if text.len() > 2 * PART_BYTES && threads > 1 {
            // A few parts at a time, so that the document's ids are not held twice.
            for parts in engine.parts(text, PART_BYTES).chunks(8 * threads) {
                let encoded = parts.par_iter().with_max_len(1).map(|part| {
                    let mut ids = Vec::new();
                    self.encode_here(part, &mut ids).map(|()| ids)
                });
                encoded.collect::<Result<Vec<_>, _>>()?.iter().for_each(|ids| out.extend(ids));
            }
        } else {
            self.encode_here(text, out)?;
        }
        self.frame.after.iter().for_each(|&id| engine.width().push(id, out));
        Ok(())
    }

    fn encode_here(&self, text: &str, out: &mut Vec<u8>) -> Result<(), tokmill_encode::Error> {
        let thread = rayon::current_thread_index().expect("encoding runs in the pool");
        self.tokenizer.engine.encode(text, &mut self.encoders[thread].0.lock().unwrap(), out)
    }
}
