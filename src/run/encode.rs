//! Turns a batch of records into a segment.

use std::sync::{Arc, Mutex};

use rayon::prelude::*;
use tokmill_encode::Encoder;

use crate::config::{OnError, Settings};
use crate::segment::{Reason, Record, Segment};
use crate::source::{Batch, Fault, RawRecord, Reader, Text};
use crate::tokenizer::Frame;
use crate::{Error, Result, Tokenizer, hash};

/// A document that is longer than two parts is encoded on all threads.
const PART_BYTES: usize = 1 << 20;
/// Half a million pre-tokens. On English prose, half this is slower and twice this no faster.
const MAX_CACHE_BYTES: u64 = 16 << 20;

pub(super) struct SegmentEncoder<'a> {
    reader: &'a Reader<'a>,
    tokenizer: &'a Tokenizer,
    frame: &'a Frame,
    settings: &'a Settings,
    /// One for each thread of the pool, so no lock is ever contended.
    encoders: Vec<OwnCacheLine<Mutex<Encoder>>>,
}

#[repr(align(128))]
struct OwnCacheLine<T>(T);

impl<'a> SegmentEncoder<'a> {
    pub fn new(
        reader: &'a Reader<'a>,
        tokenizer: &'a Tokenizer,
        frame: &'a Frame,
        settings: &'a Settings,
        input_bytes: Option<u64>,
    ) -> Self {
        // Clearing a large cache would take a small job longer than all its work.
        let cache_bytes = input_bytes.unwrap_or(u64::MAX).clamp(1 << 20, MAX_CACHE_BYTES);
        let encoder = |_| OwnCacheLine(Mutex::new(Encoder::new(cache_bytes as usize)));
        let encoders = (0..rayon::current_num_threads()).map(encoder).collect();
        Self { reader, tokenizer, frame, settings, encoders }
    }

    pub fn encode(&self, batch: Batch) -> Segment {
        let payload = Vec::with_capacity(batch.bytes() / 4 * self.tokenizer.engine.width().bytes());
        let mut segment = Segment { payload, ..Segment::default() };
        segment.failure = self.reader.records(batch, |record| self.add(record, &mut segment)).err();
        segment.payload.shrink_to_fit();
        segment.records.shrink_to_fit();
        segment
    }

    /// The segment that stands for a file, or the rest of one, that cannot be read.
    pub fn encode_fault(&self, fault: Fault) -> Segment {
        let mut segment = Segment::default();
        segment.failure = self.skip(fault, &mut segment).err();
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
        RawRecord { origin, line, text }: RawRecord,
        segment: &mut Segment,
    ) -> Result<()> {
        let Text { text, has_lone_surrogates } = match text {
            Ok(text) => text,
            Err(fault) => return self.skip(fault, segment),
        };
        if text.is_empty() && !self.settings.reading.keep_empty {
            segment.drop_record(Reason::Empty, None);
            return Ok(());
        }
        let start = segment.payload.len();
        if let Err(error) = self.encode_document(text, &mut segment.payload) {
            segment.payload.truncate(start);
            let message = format!("the tokenizer cannot encode this text: {error}");
            let error =
                Error::input(origin, message, "use another tokenizer, or pass --on-error skip");
            return self
                .skip(Fault { error, reason: Some(Reason::BadRecord) }.on_line(line), segment);
        }
        if !segment.origins.last().is_some_and(|last| Arc::ptr_eq(last, origin)) {
            segment.origins.push(origin.clone());
        }
        segment.records.push(Record {
            hash: hash::of_text(text),
            origin: segment.origins.len() as u64 - 1,
            line,
            payload_bytes: segment.payload.len() - start,
            text_bytes: text.len() as u32,
            has_special_text: self.tokenizer.engine.has_special_text(text),
            has_lone_surrogates,
        });
        Ok(())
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
