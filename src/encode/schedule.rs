//! Spreads the encode phase over the threads.
//!
//! Each thread takes an input, and encodes every batch right after reading it, while it is still in
//! the processor's cache. Once no input is left, readers hand batches and tasks to the idle threads.
//! So many files decompress in parallel, and one file is still tokenized on all cores.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::ScopeFifo;

use super::collector::Collector;
use super::load::TokenizedInput;
use super::segments::SegmentEncoder;
use crate::input::{Input, Piece, Stop, Task};
use crate::work::segment::Extent;

/// Jobs that may wait for each idle thread, so that none runs dry while the reader does one.
const JOBS_PER_HELPER: usize = 3;
/// Small files are encoded together, until they make up this much.
const MIN_JOB_BYTES: usize = 128 << 10;
/// What a file costs besides its text, so that empty ones add up too.
const PIECE_BYTES: usize = 256;

/// One input, and what turns it into segments.
#[derive(Clone, Copy)]
pub(super) enum Work<'a> {
    Text(&'a SegmentEncoder<'a>, &'a Input),
    Tokenized(&'a TokenizedInput<'a>),
}

/// Gives `collector` the segments that it wants of `inputs`, each of which comes with its number.
pub(super) fn run(inputs: &[(usize, Work)], collector: &Collector) {
    let [next_input, helpers, handed_over] = Default::default();
    let schedule = Schedule { inputs, collector, next_input, helpers, handed_over };
    rayon::scope_fifo(|scope| {
        for _ in 0..rayon::current_num_threads() {
            scope.spawn_fifo(|scope| schedule.take_inputs(scope));
        }
    });
}

struct Schedule<'a> {
    inputs: &'a [(usize, Work<'a>)],
    collector: &'a Collector<'a>,
    next_input: AtomicUsize,
    /// How many threads have found no input left.
    helpers: AtomicUsize,
    /// How many jobs were given to helpers and are not done yet.
    handed_over: AtomicUsize,
}

enum WorkItem {
    Read(Task),
    Encode(Vec<Piece>),
}

impl WorkItem {
    fn held_bytes(&self) -> u64 {
        let of_piece =
            |piece: &Piece| if let Piece::Batch(batch) = piece { batch.bytes() as u64 } else { 0 };
        match self {
            Self::Read(task) => task.held_bytes(),
            Self::Encode(pieces) => pieces.iter().map(of_piece).sum(),
        }
    }
}

impl Schedule<'_> {
    fn take_inputs<'s>(&'s self, scope: &ScopeFifo<'s>) {
        while let Some(&(number, work)) = self.inputs.get(self.next_input.fetch_add(1, Relaxed)) {
            let extent = Extent::of_inputs(number..number + 1);
            match work {
                _ if !self.collector.goes_on_to(&extent.positions.start) => {}
                Work::Text(encoder, input) => {
                    self.run(encoder, WorkItem::Read(input.into()), &extent, scope)
                }
                Work::Tokenized(input) => self.load(input, &extent, scope),
            }
        }
        self.helpers.fetch_add(1, Relaxed);
    }

    fn load<'s>(&'s self, input: &'s TokenizedInput, extent: &Extent, scope: &ScopeFifo<'s>) {
        let parts = match input.parts() {
            Ok(parts) => parts,
            Err(error) => return self.collector.fail(extent, error),
        };
        for (tokens, number) in parts.iter().cloned().zip(0..) {
            let part = extent.part(number, number as usize + 1 == parts.len());
            // Under a limit the parts go in order, so that no more is read than is needed.
            if self.collector.has_limit(extent) {
                input.load(tokens, &part, self.collector);
            } else {
                scope.spawn_fifo(move |_| input.load(tokens, &part, self.collector));
            }
        }
    }

    fn run<'s>(
        &'s self,
        encoder: &'s SegmentEncoder,
        job: WorkItem,
        extent: &Extent,
        scope: &ScopeFifo<'s>,
    ) {
        match (job, self.collector.wants(extent)) {
            (WorkItem::Read(task), true) => self.read(encoder, task, extent, scope),
            (WorkItem::Read(task), false) => {
                self.collector.job.progress.advance(task.counted_bytes())
            }
            (WorkItem::Encode(pieces), true) => {
                let mut numbers = 0..;
                encoder.encode(pieces, &mut |segment, is_last| {
                    let number = numbers.next().expect("a job is small");
                    self.collector.add(&extent.part(number, is_last), segment);
                });
            }
            (WorkItem::Encode(_), false) => {}
        }
    }

    fn read<'s>(
        &'s self,
        encoder: &'s SegmentEncoder,
        task: Task,
        extent: &Extent,
        scope: &ScopeFifo<'s>,
    ) {
        let mut jobs = 0;
        let mut start = |job: WorkItem, is_last: bool| {
            let part = extent.part(jobs, is_last);
            let next = part.positions.end;
            jobs += 1;
            self.run_or_hand_over(encoder, job, part, scope);
            if self.collector.goes_on_to(&next) { Ok(()) } else { Err(Stop::Unwanted) }
        };
        let (mut waiting, mut waiting_bytes) = (Vec::new(), 0);
        let read = encoder.reader.read(task, &mut |piece| {
            let task = match piece {
                Piece::Task(task) => Some(task),
                piece => {
                    waiting_bytes += match &piece {
                        // It waits for its fault, so that no later run takes it for whole.
                        Piece::Batch(batch) if batch.is_cut_short => 0,
                        Piece::Batch(batch) => batch.bytes() + PIECE_BYTES,
                        _ => MIN_JOB_BYTES,
                    };
                    waiting.push(piece);
                    None
                }
            };
            if (task.is_some() && !waiting.is_empty()) || waiting_bytes >= MIN_JOB_BYTES {
                waiting_bytes = 0;
                start(WorkItem::Encode(std::mem::take(&mut waiting)), false)?;
            }
            task.map_or(Ok(()), |task| start(WorkItem::Read(task), false))
        });
        match read {
            Ok(()) => {}
            Err(Stop::Fault(fault)) => waiting.push(Piece::Fault(fault)),
            Err(Stop::Unwanted) => return,
        }
        // The last job is started even if it is empty, since its segment says that the task is done.
        let _nothing_follows = start(WorkItem::Encode(waiting), true);
    }

    fn run_or_hand_over<'s>(
        &'s self,
        encoder: &'s SegmentEncoder,
        job: WorkItem,
        extent: Extent,
        scope: &ScopeFifo<'s>,
    ) {
        // A large job stays with the thread that has claimed its memory.
        if self.handed_over.load(Relaxed) >= JOBS_PER_HELPER * self.helpers.load(Relaxed)
            || job.held_bytes() > encoder.reader.budget.handover_bytes()
        {
            return self.run(encoder, job, &extent, scope);
        }
        self.handed_over.fetch_add(1, Relaxed);
        scope.spawn_fifo(move |scope| {
            self.run(encoder, job, &extent, scope);
            self.handed_over.fetch_sub(1, Relaxed);
        });
    }
}
