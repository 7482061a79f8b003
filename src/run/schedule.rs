//! Spreads the encode phase over the threads.
//!
//! Each thread takes a task, and encodes every batch right after reading it, while it is still in
//! the processor's cache. Once there are fewer tasks than threads, readers hand batches to the idle
//! ones. So many files decompress in parallel, and one stream is still tokenized on all cores.

use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::ScopeFifo;

use super::encode::SegmentEncoder;
use crate::segment::Segment;
use crate::source::{Reader, Task};

/// Batches that may wait for each idle thread, so that none runs dry while the reader encodes one.
const BATCHES_PER_HELPER: usize = 3;

#[derive(Default)]
pub(super) struct EncodedTask {
    /// In order, each with its number.
    pub segments: Vec<(usize, Segment)>,
    pub line_breaks: u64,
}

/// Runs the tasks. After a failure all before it still finishes, so the first one is always found.
pub(super) fn encode(reader: &Reader, tasks: &[Task], encoder: SegmentEncoder) -> Vec<EncodedTask> {
    let schedule = Schedule {
        reader,
        tasks,
        encoder,
        results: tasks.iter().map(|_| Mutex::default()).collect(),
        next_task: AtomicUsize::new(0),
        first_failed_task: AtomicUsize::new(usize::MAX),
        helpers: AtomicUsize::new(0),
        handed_over: AtomicUsize::new(0),
    };
    rayon::scope_fifo(|scope| {
        for _ in 0..rayon::current_num_threads() {
            scope.spawn_fifo(|scope| schedule.take_tasks(scope));
        }
    });
    let results = schedule.results.into_iter().map(|result| result.into_inner().unwrap());
    let mut results: Vec<EncodedTask> = results.collect();
    results.iter_mut().for_each(|task| task.segments.sort_by_key(|&(number, _)| number));
    results
}

struct Schedule<'a> {
    reader: &'a Reader<'a>,
    tasks: &'a [Task<'a>],
    encoder: SegmentEncoder<'a>,
    results: Vec<Mutex<EncodedTask>>,
    next_task: AtomicUsize,
    first_failed_task: AtomicUsize,
    /// Threads that found no task left.
    helpers: AtomicUsize,
    /// Batches that were given to helpers and are not done yet.
    handed_over: AtomicUsize,
}

impl Schedule<'_> {
    fn take_tasks<'s>(&'s self, scope: &ScopeFifo<'s>) {
        loop {
            let task = self.next_task.fetch_add(1, Relaxed);
            if task >= self.tasks.len() || !self.is_wanted(task) {
                self.helpers.fetch_add(1, Relaxed);
                return;
            }
            self.run_task(task, scope);
        }
    }

    fn is_wanted(&self, task: usize) -> bool {
        task < self.first_failed_task.load(Relaxed)
    }

    fn run_task<'s>(&'s self, task: usize, scope: &ScopeFifo<'s>) {
        let mut batches = 0;
        let read = self.reader.read(&self.tasks[task], &mut |batch| {
            let number = batches;
            batches += 1;
            let encode = move || self.keep(task, number, self.encoder.encode(batch));
            if self.handed_over.load(Relaxed) < BATCHES_PER_HELPER * self.helpers.load(Relaxed) {
                self.handed_over.fetch_add(1, Relaxed);
                scope.spawn_fifo(move |_| {
                    encode();
                    self.handed_over.fetch_sub(1, Relaxed);
                });
            } else {
                encode();
            }
            if self.is_wanted(task) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        match read {
            Ok(line_breaks) => self.results[task].lock().unwrap().line_breaks = line_breaks,
            Err(fault) => self.keep(task, batches, self.encoder.encode_fault(fault)),
        }
    }

    fn keep(&self, task: usize, number: usize, segment: Segment) {
        if segment.failure.is_some() {
            self.first_failed_task.fetch_min(task, Relaxed);
        }
        self.results[task].lock().unwrap().segments.push((number, segment));
    }
}
