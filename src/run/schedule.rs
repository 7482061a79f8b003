//! Spreads the encode phase over the threads.
//!
//! Each thread takes an input, and encodes every batch right after reading it, while it is still in
//! the processor's cache. Once no input is left, readers hand batches and tasks to the idle threads.
//! So many files decompress in parallel, and one file is still tokenized on all cores.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::ScopeFifo;

use super::encode::SegmentEncoder;
use super::prefix::{Amount, Position, Prefix};
use crate::segment::Segment;
use crate::source::{Input, Piece, Reader, Stop, Task};

/// Jobs that may wait for each idle thread, so that none runs dry while the reader does one.
const JOBS_PER_HELPER: usize = 3;
/// Small files are encoded together, until they make up this much.
const MIN_JOB_BYTES: usize = 128 << 10;
/// What a file costs besides its text, so that empty ones add up too.
const PIECE_BYTES: usize = 256;

/// The segments of `inputs` in order, each with the number of its input. They end with the one that
/// fails first or meets `limit`.
pub(super) fn encode(
    reader: &Reader,
    inputs: &[Input],
    encoder: &SegmentEncoder,
    limit: Amount,
) -> impl Iterator<Item = (usize, Segment)> + use<> {
    let [next_input, helpers, handed_over] = Default::default();
    let prefix = Mutex::new(Prefix::new(limit));
    let schedule = Schedule { reader, inputs, encoder, prefix, next_input, helpers, handed_over };
    rayon::scope_fifo(|scope| {
        for _ in 0..rayon::current_num_threads() {
            scope.spawn_fifo(|scope| schedule.take_inputs(scope));
        }
    });
    schedule.prefix.into_inner().unwrap().into_segments()
}

struct Schedule<'a> {
    reader: &'a Reader<'a>,
    inputs: &'a [Input],
    encoder: &'a SegmentEncoder<'a>,
    prefix: Mutex<Prefix>,
    next_input: AtomicUsize,
    /// Threads that found no input left.
    helpers: AtomicUsize,
    /// Jobs that were given to helpers and are not done yet.
    handed_over: AtomicUsize,
}

enum Job {
    Read(Task),
    Encode(Vec<Piece>),
}

impl Schedule<'_> {
    fn take_inputs<'s>(&'s self, scope: &ScopeFifo<'s>) {
        loop {
            let number = self.next_input.fetch_add(1, Relaxed);
            match self.inputs.get(number).filter(|_| self.wants(&[number])) {
                Some(input) => self.run(Job::Read(input.into()), vec![number], scope),
                None => break,
            }
        }
        self.helpers.fetch_add(1, Relaxed);
    }

    fn wants(&self, position: &[usize]) -> bool {
        self.prefix.lock().unwrap().wants(position)
    }

    fn run<'s>(&'s self, job: Job, position: Position, scope: &ScopeFifo<'s>) {
        match job {
            _ if !self.wants(&position) => {}
            Job::Read(task) => self.read(task, &position, scope),
            Job::Encode(pieces) => {
                let segment = self.encoder.encode(pieces);
                self.prefix.lock().unwrap().add(position, segment);
            }
        }
    }

    fn read<'s>(&'s self, task: Task, position: &[usize], scope: &ScopeFifo<'s>) {
        let mut jobs = 0;
        let mut start = |job: Job| {
            if !matches!(&job, Job::Encode(pieces) if pieces.is_empty()) {
                self.run_or_hand_over(job, [position, &[jobs]].concat(), scope);
                jobs += 1;
            }
            if self.wants(&[position, &[jobs]].concat()) { Ok(()) } else { Err(Stop::Unwanted) }
        };
        let (mut waiting, mut waiting_bytes) = (Vec::new(), 0);
        let read = self.reader.read(task, &mut |piece| {
            let task = match piece {
                Piece::Task(task) => Some(task),
                piece => {
                    // Anything but a batch ends its segment.
                    waiting_bytes += if let Piece::Batch(batch) = &piece {
                        batch.bytes() + PIECE_BYTES
                    } else {
                        MIN_JOB_BYTES
                    };
                    waiting.push(piece);
                    None
                }
            };
            if task.is_some() || waiting_bytes >= MIN_JOB_BYTES {
                waiting_bytes = 0;
                start(Job::Encode(std::mem::take(&mut waiting)))?;
            }
            task.map_or(Ok(()), |task| start(Job::Read(task)))
        });
        if let Err(Stop::Fault(fault)) = read {
            waiting.push(Piece::Fault(fault));
        }
        let _nothing_follows = start(Job::Encode(waiting));
    }

    fn run_or_hand_over<'s>(&'s self, job: Job, position: Position, scope: &ScopeFifo<'s>) {
        if self.handed_over.load(Relaxed) >= JOBS_PER_HELPER * self.helpers.load(Relaxed) {
            return self.run(job, position, scope);
        }
        self.handed_over.fetch_add(1, Relaxed);
        scope.spawn_fifo(move |scope| {
            self.run(job, position, scope);
            self.handed_over.fetch_sub(1, Relaxed);
        });
    }
}
