//! Text whose records are found only by parsing it from the start, as CSV and a JSON array are.

use std::ops::Range;

use super::{BATCH_BYTES, Buffer, COMPRESSED, DOCUMENT, Stream, line_breaks};
use crate::Result;
use crate::input::batch::{Records, Visitor};
use crate::input::fault::Problem;
use crate::input::{Fault, FileReader, Reader, Stop};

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

    /// Makes a batch of the records that were last found.
    fn records(&self, framed: Framed) -> Box<dyn Records>;
}

/// The bytes of some whole records, which a [`Framing`] has told apart.
pub(in crate::input) struct Framed {
    buffer: Buffer,
    /// Where each record lies in the buffer, and the line that it begins on.
    spans: Vec<(Range<usize>, u64)>,
}

impl Framed {
    pub fn bytes(&self) -> usize {
        self.buffer.filled().len()
    }

    /// Calls `visit` with each record that is valid text, and its line. Reports any other record.
    pub fn visit_each(
        self,
        visitor: &mut Visitor,
        mut visit: impl FnMut(&str, u64, &mut Visitor) -> Result<()>,
    ) -> Result<()> {
        let result = self.spans.into_iter().try_for_each(|(bytes, line)| {
            match visitor.checked_text(&self.buffer.filled()[bytes], line) {
                Ok(record) => visit(record, line, visitor),
                Err(fault) => visitor.sink.fault(line, fault),
            }
        });
        visitor.reader.buffers.give_back(self.buffer);
        result
    }
}

/// Cuts `text` into batches of whole records. Returns the last line.
pub fn read(
    file: &mut FileReader,
    mut text: Stream,
    framing: &mut impl Framing,
    mut line: u64,
) -> Result<u64, Stop> {
    let Reader { reading, buffers, .. } = file.reader;
    let (name, limit) = (file.name(), reading.max_document_bytes);
    let (mut buffer, mut claim) = (buffers.take(), file.claim(DOCUMENT));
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
                    spans.push((done..done + length, line));
                    length
                }
                Frame::Gap(length) => length,
                Frame::NeedsMore => break,
                Frame::Broken(at, problem) => {
                    broken = Some(problem.in_file(name).on_line(line + line_breaks(&rest[..at])));
                    break;
                }
            };
            line += line_breaks(&rest[..length]);
            done += length;
        }
        if done > 0 {
            let framed = Framed { buffer: buffers.split_front(&mut buffer, done), spans };
            file.emit_batch(framing.records(framed), outcome.is_err())?;
        }
        outcome.map_err(|error| Fault::from_io(name, COMPRESSED, error).on_line(line))?;
        if let Some(fault) = broken {
            return Err(fault.into());
        }
        if at_end {
            buffers.give_back(buffer);
            return Ok(line);
        }
        if buffer.filled().len() as u64 > limit {
            return Err(Fault::too_long(name, limit).on_line(line).into());
        }
    }
}
