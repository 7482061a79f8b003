//! Counts the pre-tokens of the documents that a tokenizer is trained on.
//!
//! A text is counted as soon as it is read. Under a limit it goes to the log first, since only the
//! finished log says which documents come before the limit.

mod room;
mod sample;

use std::sync::{Arc, Mutex};

use aho_corasick::AhoCorasick;
use tokmill_encode::train::{Counter, Full, TrainingPattern, WordCounts};

pub(crate) use self::room::Room;
use self::sample::Sample;
use super::tokenize::OwnCacheLine;
use crate::base::parallel;
use crate::base::progress::{Phase, Progress};
use crate::input::{DOCUMENT, Fault};
use crate::io::memory::Claim;
use crate::job::{Job, TrainingConfig};
use crate::work::SealedLog;
use crate::work::segment::Record;
use crate::{Error, Result};

/// A larger table of a thread's own misses the processor's cache more than it spares the shared one.
const MAX_TABLE_BYTES: usize = 8 << 20;
/// Each thread's own buffers allow for splitting a text of this length with any pattern.
const SHORT_TEXT_BYTES: usize = 16 << 10;
/// About so much text may have been read for each further thread, and wait for it.
const WAITING_BYTES: u64 = 2 << 20;

pub(crate) struct Counting<'a> {
    pattern: &'a TrainingPattern,
    crop: Option<u64>,
    special_finder: AhoCorasick,
    /// Whether the texts wait in the log.
    pub is_put_off: bool,
    room: Room,
    progress: &'a Progress,
    words: WordCounts,
    /// One for each thread of the pool.
    counters: Vec<OwnCacheLine<Mutex<Counter>>>,
    table_bytes: usize,
    sample: Sample,
}

/// The texts of a segment, which are in the log.
pub(crate) struct LoggedTexts {
    pub address: u64,
    pub records: Vec<Record>,
    pub origins: Vec<Arc<str>>,
}

impl<'a> Counting<'a> {
    pub fn new<'t>(
        job: &Job,
        config: &TrainingConfig,
        pattern: &'a TrainingPattern,
        special_texts: impl Iterator<Item = &'t str>,
        input_bytes: Option<u64>,
        room: &Room,
        progress: &'a Progress,
    ) -> Result<Self> {
        let special_finder = AhoCorasick::new(special_texts).map_err(|error| {
            Error::usage(format!("cannot search for the special tokens: {error}"), "name fewer")
        })?;
        let ([shared_bytes, own_bytes], threads) =
            (job.budget.cache_bytes(input_bytes), job.budget.threads());
        let table_bytes = 1 << (own_bytes + shared_bytes / threads).min(MAX_TABLE_BYTES).ilog2();
        let own_room = room.clone();
        Ok(Self {
            pattern,
            crop: config.crop,
            special_finder,
            is_put_off: job.outline.groups.iter().any(|group| group.has_limit()),
            room: room.clone(),
            progress,
            words: WordCounts::new(move |size| own_room.holds_words(size)),
            counters: (0..threads)
                .map(|_| OwnCacheLine(Counter::new(table_bytes).into()))
                .collect(),
            table_bytes,
            sample: Sample::default(),
        })
    }

    pub fn phase_of_reading(&self) -> Phase {
        if self.is_put_off { Phase::Reading } else { Phase::Counting }
    }

    /// Counts a document that has passed the filters, or appends it to `payload` for later. Its
    /// record has its bytes in place of tokens, so that a limit on those can apply.
    pub fn take(
        &self,
        text: &str,
        record: Record,
        origin: &str,
        claim: &mut Claim,
        payload: &mut Vec<u8>,
    ) -> Result<Record, Fault> {
        let (whole_bytes, text) = (text.len(), self.cropped(text));
        let bytes = text.len() as u64;
        if self.is_put_off {
            // The log cannot leave memory while it is read, so it must make way for splitting now.
            claim.grow_to(2 * bytes + self.splitting_bytes(text))?;
            payload.extend_from_slice(text.as_bytes());
        } else {
            self.count(text, &record, origin, claim)?;
        }
        Ok(Record {
            text_bytes: bytes,
            tokens: bytes,
            length: if self.is_put_off { bytes } else { 0 },
            is_trimmed: text.len() < whole_bytes,
            has_special_text: self.special_finder.is_match(text),
            ..record
        })
    }

    /// Counts texts that were put off, on all threads.
    pub fn count_logged(&self, log: &SealedLog, segments: Vec<LoggedTexts>) -> Result<()> {
        let count_segment = |LoggedTexts { address, records, origins }| {
            let Some(last_origin) = origins.last() else { return Ok(()) };
            let bytes = records.iter().map(|record| record.length).sum();
            let [mut for_text, mut for_split] =
                [(); 2].map(|()| self.room.budget.claim(last_origin, DOCUMENT));
            for_text.set(bytes)?;
            let mut payload = Vec::with_capacity(bytes as usize);
            log.copy(address, bytes, &mut payload)?;
            let damaged = || log.log.folder.damaged();
            let mut rest = match simdutf8::compat::from_utf8(&payload) {
                // `--max-bytes` can end the last text within a character.
                Err(error) if error.error_len().is_none() => {
                    str::from_utf8(&payload[..error.valid_up_to()]).ok()
                }
                whole => whole.ok(),
            };
            for record in &records {
                let parts = rest
                    .and_then(|rest| rest.split_at_checked(rest.len().min(record.length as usize)));
                let (text, after) = parts.ok_or_else(damaged)?;
                self.count(text, record, &origins[record.origin as usize], &mut for_split)?;
                rest = Some(after);
            }
            self.progress.advance(bytes);
            Ok(())
        };
        parallel::map(segments, count_segment).map(drop)
    }

    /// Returns the counts, and a sample of the text.
    pub fn finish(self) -> Result<(WordCounts, Vec<String>)> {
        let Self { counters, words, room, sample, .. } = self;
        let finish = |own: OwnCacheLine<Mutex<Counter>>| own.0.into_inner().unwrap().finish(&words);
        let held_back = Counter::most_words(self.table_bytes) * counters.len() as u64;
        parallel::map(counters, finish)
            .map_err(|Full(size)| room.refuse_words(size, held_back, Some(1.0)))?;
        Ok((words, sample.into_texts()))
    }

    fn cropped<'t>(&self, text: &'t str) -> &'t str {
        let Some(most) = self.crop.filter(|&most| most < text.len() as u64) else { return text };
        let mut rest = text.chars();
        rest.nth(most as usize - 1);
        &text[..text.len() - rest.as_str().len()]
    }

    fn splitting_bytes(&self, text: &str) -> u64 {
        self.pattern.working_bytes() * text.len().saturating_sub(SHORT_TEXT_BYTES) as u64
    }

    fn count(&self, text: &str, record: &Record, origin: &str, claim: &mut Claim) -> Result<()> {
        claim.grow_to(self.splitting_bytes(text))?;
        self.sample.offer(text, record.hash[0]);
        let interrupt = &self.progress.interrupt;
        let thread = rayon::current_thread_index().unwrap_or(0);
        let mut counter = self.counters[thread].0.lock().unwrap();
        counter.add(self.pattern, text, &self.words, &|| interrupt.check().is_ok()).map_err(
            |error| {
                let message = format!("--pattern cannot split this text: {error}");
                Error::input(origin, message, "use a pattern that backtracks less")
            },
        )?;
        interrupt.check()?;
        let outcome = counter.check();
        drop(counter);
        outcome.map_err(|Full(size)| {
            let held_back = Counter::most_words(self.table_bytes) * self.counters.len() as u64;
            self.room.refuse_words(size, held_back, self.counted_share())
        })
    }

    /// How much of the input has been counted, if its length is known. It errs on the low side.
    fn counted_share(&self) -> Option<f64> {
        let (mut given, mut counted) = (0, 0);
        for counter in self.counters.iter().map(|own| own.0.lock().unwrap()) {
            (given, counted) = (given + counter.given_bytes, counted + counter.counted_bytes);
        }
        let (_, read, total) = self.progress.position();
        let (counted, total) = (counted.max(1) as f64, total? as f64);
        if self.is_put_off {
            return Some(counted / total);
        }
        // Reading is ahead of counting, and is measured in bytes as they are stored.
        let waiting = WAITING_BYTES * (self.counters.len() as u64 - 1);
        (read > 0).then(|| read as f64 / total * counted / (given + waiting) as f64)
    }
}
