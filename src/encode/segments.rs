//! Turns batches of records into segments.

use std::sync::Arc;

use super::characters::Seen;
use super::document::{Claims, DocumentEncoder, Fate};
use crate::filter::Rejection;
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
    pub(super) fn new(documents: DocumentEncoder<'a>) -> Self {
        Self { reader: &documents.source.reader, unit: documents.unit, documents }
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
                segment.skip(reason, Skipped { path, line, message, hint });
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
        let text = match outcome {
            Ok(Outcome::Text(text)) => text,
            Ok(Outcome::Items(_)) => unreachable!("only a reader of benchmarks gives those"),
            Ok(Outcome::Dropped(reason, condition)) => {
                let rule = &self.documents.source.reading.r#where[condition];
                segment.drop_record(
                    Rejection { rule, ..reason.into() },
                    (origin, line),
                    String::new(),
                );
                return Ok(());
            }
            Err(fault) => return self.skip(fault, segment),
        };
        let start = segment.payload.len();
        let verdict = self.documents.append(
            &text,
            origin,
            &mut segment.payload,
            claims,
            &segment.list_writer,
        );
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
            Ok(Fate::Drop(rejection, excerpt)) => {
                segment.drop_record(rejection, (origin, line), excerpt)
            }
            Err(fault) => self.skip(fault.on_line(line), segment)?,
        }
        Ok(())
    }
}
