//! Takes segments from all threads, in any order.
//!
//! A short run keeps them in memory alone. Within a minute they go to disk as well, for a later
//! run to take up. Once they outgrow their share of memory they are on disk alone.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};

use super::WorkFolder;
use super::chunk::{Chunk, Header};
use super::recover::recover;
use super::sealed::SealedLog;
use super::segment::{Position, Segment, Unit};
use super::spread::SpreadState;
use crate::Result;
use crate::base::failpoint::or_tiny;
use crate::base::hash;
use crate::base::parallel;
use crate::base::progress::Progress;
use crate::io::memory::{Budget, Evict, Slab};
use crate::io::spill::{Scratch, SpillVec};
use crate::job::{Amount, Job};

/// A run never saves its log before the first of these times, since it is quicker to do the work
/// again. It always saves after the second.
const UNSAVED_TIME: Range<Duration> = Duration::from_secs(3)..Duration::from_secs(60);
/// Between the two, a run saves if it makes fewer bytes a second than this. For a faster one, writing
/// every token twice would cost more than a crash is likely to.
const CHEAPLY_SAVED_RATE: f64 = 50e6;
/// A thread that maps memory holds up the others, so this many have theirs mapped before they start.
const MANY_THREADS: usize = 8;

/// What the segments of a log are made from, which decides whether a later run can use them.
#[derive(Default)]
pub(crate) struct Provenance {
    /// A segment counts only as long as its input has the same stamp here.
    pub input_stamps: Vec<u64>,
    /// Stands for all inputs and settings.
    pub job_key: String,
    /// Whether a segment that has passed over an error counts.
    pub skips_errors: bool,
    /// Whether a later run could find any input unchanged.
    pub may_resume: bool,
}

/// Where the segments are kept. A log only ever moves on to a later mode.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Memory,
    Both,
    Disk,
}

/// The chunks of one thread, so that threads do not wait for each other.
struct Appender {
    chunks: Vec<Chunk>,
    /// The entries that were made while another thread was using the log's list.
    waiting_entries: Vec<SegmentEntry>,
    mode: Mode,
    /// The memory for its first chunk, if that was mapped ahead.
    reserved: Option<[Slab<u8>; 2]>,
}

/// Where a segment is in the input and in the log. Of two at one position, the first in sorted
/// order counts: one that has not failed, and then the newest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(super) struct SegmentEntry {
    pub start: Position,
    pub has_failed: u64,
    /// The chunk, and the offset of the record there, with all bits flipped.
    pub age: [u64; 2],
    pub end: Position,
    pub documents: u64,
    pub tokens: u64,
    pub line_breaks: u64,
}

impl SegmentEntry {
    pub fn new(header: &Header, chunk: u64, offset: u64) -> Self {
        let Header { start, end, documents, tokens, line_breaks, has_failed, .. } = *header;
        let (has_failed, age) = (has_failed.into(), [!chunk, !offset]);
        Self { start, has_failed, age, end, documents, tokens, line_breaks }
    }

    pub fn amount(&self) -> Amount {
        Amount { documents: self.documents, tokens: self.tokens }
    }
}

pub(crate) struct Log {
    pub(super) provenance: Provenance,
    pub unit: Unit,
    /// How far an earlier run got with moving this very log to buckets.
    pub(super) spread: Option<SpreadState>,
    pub started: Instant,
    budget: Arc<Budget>,
    /// The chunks that earlier runs left.
    pub(super) earlier: Vec<Chunk>,
    appenders: Vec<Mutex<Appender>>,
    mode: AtomicU8,
    next_chunk: AtomicU64,
    bytes: AtomicU64,
    pub(super) entries: Mutex<SpillVec<SegmentEntry>>,
    pub folder: WorkFolder,
}

impl Log {
    /// Takes up what is sound of an earlier run's log.
    pub fn open(
        folder: WorkFolder,
        provenance: Provenance,
        unit: Unit,
        budget: &Arc<Budget>,
        progress: &Progress,
    ) -> Result<Arc<Self>> {
        let mut entries =
            SpillVec::new(&Scratch::new(folder.path(), 4 << 20, &progress.interrupt))?;
        let (earlier, spread) = recover(&folder, &provenance, &mut entries, progress)?;
        folder.keep(!earlier.is_empty());
        let mode = if earlier.is_empty() { Mode::Memory } else { Mode::Disk };
        let appender = |_| {
            let is_mapped_ahead = mode == Mode::Memory && budget.threads() >= MANY_THREADS;
            let reserved = is_mapped_ahead.then(|| Chunk::memory(0, 0).ok()).flatten();
            Mutex::new(Appender { chunks: Vec::new(), waiting_entries: Vec::new(), mode, reserved })
        };
        let log = Arc::new(Self {
            folder,
            provenance,
            unit,
            spread,
            started: Instant::now(),
            budget: budget.clone(),
            next_chunk: earlier.last().map_or(0, |last| last.number + 1).into(),
            earlier,
            appenders: (0..budget.threads()).map(appender).collect(),
            mode: AtomicU8::new(mode as u8),
            bytes: AtomicU64::new(0),
            entries: Mutex::new(entries),
        });
        budget.lend_to(Arc::<Self>::downgrade(&log));
        Ok(log)
    }

    /// A log that no later run takes up. It is removed with its folder.
    pub fn temporary(folder: &Path, unit: Unit, job: &Job) -> Result<Arc<Self>> {
        let inputs = job.outline.groups.last().map_or(0, |last| last.inputs.end);
        let provenance = Provenance { input_stamps: vec![0; inputs], ..Provenance::default() };
        let folder = WorkFolder::open(folder, "", job.progress)?;
        Self::open(folder, provenance, unit, job.budget, job.progress)
    }

    pub fn is_resumed(&self) -> bool {
        !self.earlier.is_empty()
    }

    /// Whether an earlier run has encoded all that is needed.
    pub fn is_complete(&self) -> bool {
        self.spread.is_some()
    }

    /// The bytes that this run has added.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// The most bytes that it keeps in memory.
    pub fn memory_bytes(&self) -> u64 {
        self.budget.kept_bytes()
    }

    /// The work folder, and the memory that is free once all is encoded.
    pub fn scratch(&self, progress: &Progress) -> Scratch {
        let in_memory = if self.mode() == Mode::Disk { 0 } else { self.bytes() };
        Scratch::new(self.folder.path(), self.budget.free_bytes(in_memory), &progress.interrupt)
    }

    pub(super) fn segment_count(&self) -> u64 {
        self.entries.lock().unwrap().len()
    }

    fn mode(&self) -> Mode {
        [Mode::Memory, Mode::Both, Mode::Disk][usize::from(self.mode.load(Relaxed))]
    }

    fn is_worth_saving(&self) -> bool {
        let elapsed = self.started.elapsed();
        let is_cheap = (self.bytes() as f64) < CHEAPLY_SAVED_RATE * elapsed.as_secs_f64();
        elapsed
            > or_tiny(if is_cheap { UNSAVED_TIME.start } else { UNSAVED_TIME.end }, Duration::ZERO)
    }

    /// Whether a crash would leave nothing of it.
    pub fn is_in_memory_alone(&self) -> bool {
        self.mode() == Mode::Memory
    }

    /// Whether it has run for long enough that a failure should leave its work behind.
    pub fn is_past_its_start(&self) -> bool {
        self.started.elapsed() > UNSAVED_TIME.start
    }

    /// Ends the log, and puts it on disk if a later run could use it. The chunks that remain once
    /// `has_time` is false are left out.
    pub fn save(&self, has_time: impl Fn() -> bool + Sync) -> Result<()> {
        if !self.provenance.may_resume || self.bytes() == 0 || self.folder.is_spoiled() {
            return Ok(());
        }
        self.set_mode(Mode::Both);
        let save_own = |appender: &Mutex<Appender>| {
            let chunks = &mut appender.lock().unwrap().chunks;
            let in_time = chunks.iter_mut().take_while(|_| has_time());
            in_time.flat_map(Chunk::spools).try_for_each(|spool| spool.save())
        };
        parallel::map(&self.appenders, save_own).map(drop)
    }

    pub fn append(&self, positions: Range<Position>, segment: &Segment) -> Result<()> {
        let mut record = segment.to_bytes(vec![0; Header::BYTES]);
        let (ids, Amount { documents, tokens }) = (&segment.payload[..], segment.amount());
        let mut header = Header {
            start: positions.start,
            end: positions.end,
            input_stamp: self.provenance.input_stamps[positions.start[0] as usize],
            documents,
            tokens,
            line_breaks: segment.line_breaks,
            ids_bytes: ids.len() as u64,
            ids_checksum: hash::checksum(ids) as u64,
            has_failed: segment.failure.is_some().into(),
            has_skips: segment.drops.iter().any(|dropped| dropped.skipped.is_some()).into(),
            ..Header::zeroed()
        };
        let added = (ids.len() + record.len()) as u64;
        let is_too_large = self.bytes.fetch_add(added, Relaxed) + added > self.budget.kept_bytes();
        match self.mode() {
            Mode::Memory | Mode::Both if is_too_large => self.set_mode(Mode::Disk),
            Mode::Memory if self.provenance.may_resume && self.is_worth_saving() => {
                self.set_mode(Mode::Both)
            }
            _ => {}
        }

        let thread = rayon::current_thread_index().unwrap_or(0) % self.appenders.len();
        let mut appender = self.appenders[thread].lock().unwrap();
        appender.enter(self.mode())?;
        let Appender { chunks, waiting_entries, mode, reserved } = &mut *appender;
        if !chunks.last().is_some_and(|last| last.has_space_for(ids, &record)) {
            let mut chunk =
                Chunk::on_disk(self.folder.path(), self.next_chunk.fetch_add(1, Relaxed));
            if *mode != Mode::Disk {
                let fitting = reserved.take().filter(|_| chunk.has_space_for(ids, &record));
                let memory = fitting.map_or_else(|| Chunk::memory(ids.len(), record.len()), Ok)?;
                [chunk.ids.memory, chunk.records.memory] = memory.map(Some);
            }
            chunks.push(chunk);
        }
        let chunk = chunks.last_mut().expect("one was just made");
        header.ids_at = chunk.ids.len;
        header.seal(&mut record);
        let entry = SegmentEntry::new(&header, chunk.number, chunk.records.len);
        for (spool, bytes) in chunk.spools().into_iter().zip([ids, &record]) {
            spool.append(bytes)?;
            if *mode == Mode::Both {
                spool.save()?;
            }
        }
        waiting_entries.push(entry);
        self.entries
            .try_lock()
            .map_or(Ok(()), |mut all| all.extend(&std::mem::take(waiting_entries)))
    }

    fn list_waiting_entries(&self) -> Result<()> {
        self.appenders.iter().try_for_each(|appender| {
            let waiting = std::mem::take(&mut appender.lock().unwrap().waiting_entries);
            self.entries.lock().unwrap().extend(&waiting)
        })
    }

    /// Each thread moves its own chunks to where `mode` has them, when it next appends.
    fn set_mode(&self, mode: Mode) {
        self.mode.fetch_max(mode as u8, Relaxed);
        self.folder.keep(self.provenance.may_resume);
    }

    /// Calls `visit` with each segment so far that need not be made again.
    pub fn each_done(&self, mut visit: impl FnMut(Range<Position>, Amount)) -> Result<()> {
        self.list_waiting_entries()?;
        for entry in self.entries.lock().unwrap().all() {
            if let entry @ SegmentEntry { has_failed: 0, .. } = entry? {
                visit(entry.start..entry.end, entry.amount());
            }
        }
        Ok(())
    }

    /// Lends the finished log to `read`. Nothing may be appended meanwhile.
    pub fn read<T>(&self, read: impl FnOnce(&SealedLog) -> Result<T>) -> Result<T> {
        self.list_waiting_entries()?;
        if let mode @ (Mode::Both | Mode::Disk) = self.mode() {
            parallel::map(&self.appenders, |appender| appender.lock().unwrap().enter(mode))?;
        }
        // A claim must not ask for the memory of chunks that are being read.
        self.budget.lend_to(Weak::<Self>::new());
        let appenders = Vec::from_iter(self.appenders.iter().map(|one| one.lock().unwrap()));
        let own_chunks = appenders.iter().flat_map(|appender| &appender.chunks);
        let mut chunks = Vec::from_iter(self.earlier.iter().chain(own_chunks));
        chunks.sort_unstable_by_key(|chunk| chunk.number);
        read(&SealedLog { log: self, chunks })
    }

    /// Frees the memory and the files of a log that is no longer needed, on all threads.
    pub fn discard(&self) {
        self.folder.keep(false);
        let take_chunks = |one: &Mutex<Appender>| std::mem::take(&mut one.lock().unwrap().chunks);
        let has_files = self.mode() != Mode::Memory;
        // The work folder removes whatever is left.
        let _ =
            parallel::map(self.appenders.iter().flat_map(take_chunks), |chunk| match has_files {
                true => std::fs::remove_file(&chunk.ids.path),
                false => Ok(()),
            });
    }
}

impl Evict for Log {
    fn evict(&self) -> Result<()> {
        self.set_mode(Mode::Disk);
        self.appenders.iter().try_for_each(|appender| appender.lock().unwrap().enter(Mode::Disk))
    }
}

impl Appender {
    fn enter(&mut self, mode: Mode) -> Result<()> {
        if mode <= self.mode {
            return Ok(());
        }
        for spool in self.chunks.iter_mut().flat_map(Chunk::spools) {
            spool.save()?;
            if mode == Mode::Disk {
                spool.memory = None;
            }
        }
        self.mode = mode;
        Ok(())
    }
}
