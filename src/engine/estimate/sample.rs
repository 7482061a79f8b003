//! Encodes a little from all over the inputs, and works out what all of them would give.

use super::padding::Packing;
use super::totals::Totals;
use crate::base::progress::Progress;
use crate::encode::segments::SegmentEncoder;
use crate::input::{Piece, Stop, Task};
use crate::work::Log;
use crate::work::segment::{Dropped, Extent, Segment};
use crate::{Error, Result};

/// The text that is read at each of the places.
const PLACE_BYTES: u64 = 2 << 20;

/// Puts all that it reads in the log, as one input.
pub(crate) struct Sampler<'a> {
    encoder: &'a SegmentEncoder<'a>,
    log: &'a Log,
    progress: &'a Progress,
    extent: &'a Extent,
    packing: Option<Packing>,
    segments: u32,
    text_bytes: u64,
    pub read: Totals,
    /// The reasons for which its totals count dropped records.
    pub reasons: Vec<String>,
    /// Whether nothing was left out.
    pub is_whole: bool,
}

impl<'a> Sampler<'a> {
    pub fn new(
        encoder: &'a SegmentEncoder,
        log: &'a Log,
        extent: &'a Extent,
        packing: Option<Packing>,
        progress: &'a Progress,
    ) -> Self {
        Self {
            encoder,
            log,
            progress,
            extent,
            packing,
            segments: 0,
            text_bytes: 0,
            read: Totals::default(),
            reasons: Vec::new(),
            is_whole: true,
        }
    }

    pub fn finish(&self) -> Result<()> {
        self.log.append(self.extent.part(self.segments, true).positions, &Segment::default())
    }

    /// Reads at about so many places, which are evenly spaced over the bytes of `tasks`.
    pub fn sample(&mut self, tasks: Vec<Task>, places: u64) -> Result<Totals> {
        let stride = (tasks.iter().map(Task::counted_bytes).sum::<u64>() / places).max(1);
        let (mut tasks, mut all) = (tasks.into_iter().peekable(), Totals::default());
        while let Some(first) = tasks.next() {
            let (mut bytes, mut group) = (first.counted_bytes(), vec![first]);
            while let Some(task) =
                tasks.next_if(|task| bytes < stride && task.counted_bytes() < stride)
            {
                bytes += task.counted_bytes();
                group.push(task);
            }
            let places = ((bytes + stride / 2) / stride).clamp(1, places);
            let (enough, mut read_bytes, mut read) =
                (self.text_bytes + places * PLACE_BYTES, 0, Totals::default());
            for task in group {
                if self.text_bytes >= enough {
                    self.is_whole = false;
                    break;
                }
                read_bytes += task.counted_bytes();
                read = read + self.task(task, (enough - self.text_bytes).div_ceil(PLACE_BYTES))?;
            }
            all = all + read * (bytes.max(1) as f64 / read_bytes.max(1) as f64);
            all = all.packed_unless_shuffled(self.packing)?;
        }
        Ok(all)
    }

    fn task(&mut self, task: Task, places: u64) -> Result<Totals> {
        let (bytes, before) = (task.counted_bytes(), self.read);
        let enough = self.text_bytes + places * PLACE_BYTES;
        // What was read by the first batch and by the last, and the bytes of input by then.
        let (mut marks, mut parts) = (None::<[(Totals, u64); 2]>, Vec::new());
        let read = self.read_all(task, &mut parts, &mut |sampler| {
            let mark = (sampler.read, sampler.progress.position().1);
            let [first, _] = *marks.insert([marks.map_or(mark, |[first, _]| first), mark]);
            // The rest of a file that is nearly done costs little, and makes its figures exact.
            let done = mark.1 - first.1;
            sampler.text_bytes < enough || done == 0 || done > bytes / 2
        });
        match (read, marks) {
            (Err(Stop::Fault(fault)), _) => Err(fault.error),
            (Err(Stop::Unwanted), Some([first, last])) => {
                self.is_whole = false;
                // Decoders read ahead, so only the difference tells how much input gives how much.
                Ok((last.0 + first.0 * -1.0) * (bytes as f64 / (last.1 - first.1) as f64))
            }
            _ => {
                let own = self.read + before * -1.0;
                Ok(own + self.sample(parts, places).map_err(without_line)?)
            }
        }
    }

    /// Leaves to `parts` the tasks that have a share of the input of their own.
    fn read_all(
        &mut self,
        task: Task,
        parts: &mut Vec<Task>,
        goes_on: &mut dyn FnMut(&Self) -> bool,
    ) -> Result<(), Stop> {
        let read = self.encoder.reader.read(task, &mut |piece| match piece {
            Piece::Task(part) if part.counted_bytes() > 0 => {
                parts.push(part);
                Ok(())
            }
            Piece::Task(part) => self.read_all(part, parts, goes_on),
            piece => {
                self.encode(piece)?;
                if goes_on(self) { Ok(()) } else { Err(Stop::Unwanted) }
            }
        });
        match read {
            Err(Stop::Fault(fault)) => Ok(self.encode(Piece::Fault(fault))?),
            other => other,
        }
    }

    fn encode(&mut self, piece: Piece) -> Result<()> {
        self.text_bytes += if let Piece::Batch(batch) = &piece { batch.bytes() as u64 } else { 0 };
        let mut outcome = self.progress.interrupt.check();
        self.encoder.encode(vec![piece], &mut |mut segment, _| {
            for record in &segment.records {
                self.read.count(record.length, self.packing);
            }
            for Dropped { reason, count, .. } in &segment.drops {
                let known = self.reasons.iter().position(|known| known == reason);
                self.read.dropped.0[known.unwrap_or(self.reasons.len())] += *count as f64;
                self.reasons.extend(known.is_none().then(|| reason.to_string()));
            }
            self.read.tokens += segment.amount().tokens as f64;
            let positions = self.extent.part(self.segments, false).positions;
            self.segments += 1;
            if outcome.is_ok() {
                outcome = segment
                    .failure
                    .take()
                    .map_or_else(|| self.log.append(positions, &segment), Err);
            }
        });
        outcome
    }
}

/// In a part of a file, lines count from the start of that.
fn without_line(mut error: Error) -> Error {
    if let Error::Input { line, .. } = &mut error {
        *line = None;
    }
    error
}
