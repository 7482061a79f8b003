//! A tokenizer by itself: for batches, and for handing to another process.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Mutex;

use super::Items;
use crate::job::SpecialText;
use crate::{Error, Result, Tokenizer};

/// What a thread takes at a time.
const RUN_BYTES: usize = 128 << 10;

/// A tokenizer, and what more is asked of it.
pub struct Codec(pub Tokenizer);

impl Codec {
    /// Loads the tokenizer `name`, or else rebuilds it from the `file` that [`Self::file`] gave.
    pub fn load(
        name: &str,
        pattern: Option<&str>,
        special_tokens: &[String],
        special_text: SpecialText,
        file: Option<Vec<u8>>,
    ) -> Result<Self> {
        let parse = |word: &String| {
            word.parse().map_err(|problem| {
                Error::usage(format!("special_token: {problem}"), "give TEXT or TEXT=ID")
            })
        };
        let special_tokens = special_tokens.iter().map(parse).collect::<Result<Vec<_>>>()?;
        Ok(Self(match file {
            Some(file) => Tokenizer::from_copy_with(name, file, pattern, special_text)?,
            None => Tokenizer::load_with(name, pattern, special_text)?
                .with_special_tokens(&special_tokens)?,
        }))
    }

    /// The tokenizer's file; `None` if it is built in.
    pub fn file(&self) -> Option<&[u8]> {
        self.0.copy().map(|(_, file)| file)
    }

    /// The bytes of each id in a batch.
    pub fn id_bytes(&self) -> usize {
        self.0.engine.width().in_arrays().bytes()
    }

    /// What its own template puts before a text and after it. With `eos`, only that token, after.
    pub fn frame(&self, eos: Option<&str>) -> Result<[Vec<u32>; 2]> {
        let template = self.0.engine.template();
        Ok(match eos {
            Some(eos) => [Vec::new(), vec![self.0.named_id("eos_token", eos)?]],
            None => [template.before.clone(), template.after.clone()],
        })
    }

    /// The ids of all texts, each in its frame, and how many each has. Items before these count in
    /// an error. Its threads last for the call only, so that a fork leaves none behind.
    pub fn encode_batch(
        &self,
        texts: &Items,
        items_before: usize,
        frame: &[Vec<u32>; 2],
        threads: Option<NonZeroUsize>,
    ) -> Result<(Vec<u8>, Vec<u64>)> {
        let (mut runs, mut start, mut bytes) = (Vec::new(), 0, 0);
        for at in 0..texts.count() {
            bytes += texts.get(at).1.len() + 1;
            if bytes >= RUN_BYTES || at + 1 == texts.count() {
                runs.push((start..at + 1, Ok(Default::default())));
                (start, bytes) = (at + 1, 0);
            }
        }
        let threads = threads.or(std::thread::available_parallelism().ok());
        let threads = threads.map_or(1, NonZeroUsize::get).min(runs.len());
        let waiting = Mutex::new(runs.iter_mut());
        let next = || waiting.lock().unwrap().next();
        let work = || {
            while let Some((run, outcome)) = next() {
                *outcome = self.encode_run(texts, run.clone(), items_before, frame);
            }
        };
        std::thread::scope(|scope| {
            // If a thread cannot start, the others do its share.
            (1..threads).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, work)));
            work();
        });
        let outcomes = runs.into_iter().map(|(_, outcome)| outcome);
        let (ids, counts): (Vec<_>, Vec<_>) = outcomes.collect::<Result<_>>()?;
        Ok((ids.concat(), counts.concat()))
    }

    fn encode_run(
        &self,
        texts: &Items,
        run: Range<usize>,
        items_before: usize,
        [before, after]: &[Vec<u32>; 2],
    ) -> Result<(Vec<u8>, Vec<u64>)> {
        let (engine, mut ids, mut counts) = (&self.0.engine, Vec::new(), Vec::new());
        self.0.with_encoder(|encoder| {
            for at in run {
                let refuse = |why: &dyn Display| {
                    let message = format!("cannot encode text {}: {why}", items_before + at + 1);
                    Error::tokenizer(&self.0.name, message, "mend it, or use another tokenizer")
                };
                let (start, text) = (ids.len(), simdutf8::basic::from_utf8(texts.get(at).1));
                let text = text.map_err(|error| refuse(&error))?;
                engine.width().extend(before, &mut ids);
                engine.encode(text, encoder, &mut ids).map_err(|error| refuse(&error))?;
                engine.width().extend(after, &mut ids);
                counts.push(((ids.len() - start) / engine.width().bytes()) as u64);
            }
            if engine.width() != engine.width().in_arrays() {
                ids = engine.width().ids(&ids).flat_map(u32::to_le_bytes).collect();
            }
            Ok((ids, counts))
        })
    }

    /// The first token that covers or follows each of these code points of `text`.
    pub fn tokens_at(&self, text: &str, characters: &[usize]) -> Result<Vec<Option<usize>>> {
        let (engine, mut ids) = (&self.0.engine, Vec::new());
        let spans = self
            .0
            .with_encoder(|encoder| engine.encode(text, encoder, &mut ids))
            .and_then(|()| engine.spans(text, &ids))
            .map_err(|error| self.0.failed(error))?;
        let mut reach = 0;
        let reaches = spans.into_iter().map(|span| {
            reach = reach.max(span.end);
            reach
        });
        let (reaches, starts): (Vec<_>, Vec<_>) =
            (reaches.collect(), text.char_indices().map(|(start, _)| start).collect());
        let token_at = |&character: &usize| {
            let start = *starts.get(character)?;
            Some(reaches.partition_point(|&end| end <= start)).filter(|&at| at < reaches.len())
        };
        Ok(characters.iter().map(token_at).collect())
    }
}
