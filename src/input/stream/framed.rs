//! Text whose records are found only by parsing it from the start, as CSV and a JSON array are.

use std::ops::Range;

use super::{BATCH_BYTES, Buffer, COMPRESSED, DOCUMENT, Stream, line_breaks};
use crate::input::batch::Content;
use crate::input::fault::Problem;
use crate::input::{Emit, Fault, Label, Reader, Stop};

/// What the next bytes are.
pub(in crate::input) enum Frame {
    Record(usize),
    /// So many bytes that are no record.
    Gap(usize),
    NeedsMore,
    /// From this offset on, records cannot be told apart.
    Broken(usize, Problem),
}

pub(in crate::input) trait Framing {
    /// `bytes` is never empty. With `at_end` it is all that is left, so more is never needed.
    fn next(&mut self, bytes: &[u8], at_end: bool) -> Frame;

    /// The batch for the records that were last found.
    fn content(&self, buffer: Buffer, spans: Vec<Span>) -> Content;
}

/// Where a record lies in its buffer, and the line that it begins on.
pub(in crate::input) struct Span {
    pub bytes: Range<usize>,
    pub line: u64,
}

impl Reader<'_> {
    /// Cuts `text` into batches of whole records. Returns the last line.
    pub(in crate::input) fn read_framed(
        &self,
        label: &Label,
        mut text: Stream,
        framing: &mut impl Framing,
        mut line: u64,
        emit: Emit,
    ) -> Result<u64, Stop> {
        let (name, limit) = (&*label.name, self.reading.max_document_bytes);
        let (mut buffer, mut claim) = (self.buffers.take(), self.claim(label, DOCUMENT));
        loop {
            // An unfinished record is parsed again from its start, so reads double.
            let held = buffer.filled().len();
            let wanted = BATCH_BYTES.max(held.min((limit as usize).saturating_sub(held)));
            buffer.claim(wanted, &mut claim)?;
            let outcome = buffer.read_from(&mut text, wanted);
            let at_end = matches!(outcome, Ok(read) if read < wanted);
            let (mut spans, mut done, mut broken) = (Vec::new(), 0, None);
            while let rest @ [_, ..] = &buffer.filled()[done..] {
                let length = match framing.next(rest, at_end) {
                    Frame::Record(length) => {
                        spans.push(Span { bytes: done..done + length, line });
                        length
                    }
                    Frame::Gap(length) => length,
                    Frame::NeedsMore => break,
                    Frame::Broken(at, problem) => {
                        broken =
                            Some(problem.in_file(name).on_line(line + line_breaks(&rest[..at])));
                        break;
                    }
                };
                line += line_breaks(&rest[..length]);
                done += length;
            }
            if done > 0 {
                let content = framing.content(self.buffers.split_front(&mut buffer, done), spans);
                emit(label.batch(content, outcome.is_err()))?;
            }
            outcome.map_err(|error| Fault::from_io(name, COMPRESSED, error).on_line(line))?;
            if let Some(fault) = broken {
                return Err(fault.into());
            }
            if at_end {
                self.buffers.give_back(buffer);
                return Ok(line);
            }
            if buffer.filled().len() as u64 > limit {
                return Err(Fault::too_long(name, limit).on_line(line).into());
            }
        }
    }
}
