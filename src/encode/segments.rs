//! Turns batches of records into segments.

use std::sync::Arc;

use super::characters::Seen;
use super::document::{Claims, DocumentEncoder, Fate};
use super::source::PreparedSource;
use super::tokenize::Encoders;
use super::{Job, Vocabulary, width_of};
use crate::input::{DOCUMENT, Fault, Outcome, Piece, RawRecord, Reader};
use crate::job::OnError;
use crate::work::segment::{Record, Segment, Skipped, Unit};
use crate::{Error, Result};

pub(crate) struct SegmentEncoder<'a> {
    pub reader: &'a Reader<'a>,
    documents: DocumentEncoder<'a>,
    unit: Unit,
}

impl<'a> SegmentEncoder<'a> {
    pub fn new(
        &Job { settings, .. }: &Job<'a>,
        source: &'a PreparedSource<'a>,
        vocabulary: Option<Vocabulary<'a>>,
        encoders: Option<&'a Encoders<'a>>,
    ) -> Self {
        let (width, needs_tokens) = (width_of(vocabulary), settings.needs_tokens());
        let (unit, tokenizer) =
            (Unit::new(width, settings), vocabulary.map(|used| used.tokenizer).zip(encoders));
        let documents = DocumentEncoder { source, settings, tokenizer, width, unit, needs_tokens };
        Self { reader: &source.reader, documents, unit }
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
        match (reason.filter(|_| self.documents.source.reading.on_error == OnError::Skip), error) {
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
                .documents
                .append(text, origin, &mut segment.payload, claims)
                .map_err(|fault| fault.on_line(line)),
            Outcome::Dropped(reason) => Ok(Fate::Drop(reason)),
        });
        if !matches!(verdict, Ok(Fate::Keep(_))) {
            segment.payload.truncate(start);
        }
        match verdict {
            Ok(Fate::Keep(record)) => {
                if self.documents.tokenizer.is_none() && self.unit.width.is_some() {
                    seen.note(segment, start, self.unit);
                }
                if !segment.origins.last().is_some_and(|last| Arc::ptr_eq(last, origin)) {
                    segment.origins.push(origin.clone());
                }
                let origin = segment.origins.len() as u64 - 1;
                segment.records.push(Record { origin, line, ..record });
            }
            Ok(Fate::Drop(reason)) => segment.drop_record(reason, None),
            Err(fault) => self.skip(fault, segment)?,
        }
        Ok(())
    }
}
