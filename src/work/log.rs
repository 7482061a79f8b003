//! Takes segments in any order, and gives them back in the order of the input.
//!
//! A short run keeps them in memory alone. After a few seconds they go to disk as well, for a later
//! run to take up. Once they outgrow their share of memory they are on disk alone.

use std::collections::HashMap;
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock};
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};

use super::WorkFolder;
use super::chunk::{Chunk, Header, OFFSET_BITS};
use super::recover::recover;
use super::segment::{Amount, Position, Segment, Unit};
use super::spread::State;
use crate::base::failpoint::or_tiny;
use crate::base::hash::Checksum;
use crate::base::progress::Progress;
use crate::io::disk;
use crate::io::memory::{Budget, Evict, Slab};
use crate::io::spill::{Scratch, Sorter, SpillVec};
use crate::{Error, Result};

/// Each has two files open.
const MAX_LANES: usize = 16;
/// Less work than this is done again sooner than it is saved.
const UNSAVED_TIME: Duration = Duration::from_secs(3);

/// What the segments are made from.
pub(crate) struct Sources {
    /// For each input. A segment counts only as long as its input has the same.
    pub stamps: Vec<u64>,
    /// Stands for all inputs and settings.
    pub identity: String,
    /// Whether a segment that has passed over an error counts.
    pub skips_errors: bool,
    /// Whether a later run could find any input unchanged.
    pub may_resume: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Memory,
    Both,
    Disk,
}

/// Threads append to chunks of their own.
struct Lane {
    chunks: Vec<Chunk>,
    mode: Mode,
}

/// Of two segments at one position, the one that sorts first counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Found {
    start: Position,
    has_failed: u64,
    /// The chunk and the offset of the record, with all bits flipped: the newest comes first.
    age: [u64; 2],
    end: Position,
    documents: u64,
    tokens: u64,
}

impl Found {
    pub fn new(header: &Header, chunk: u64, offset: u64) -> Self {
        let Header { start, end, documents, tokens, has_failed, .. } = *header;
        Self {
            start,
            has_failed: has_failed.into(),
            age: [!chunk, !offset],
            end,
            documents,
            tokens,
        }
    }
}

/// A segment as it comes back, with its payload left in the log.
pub(crate) struct Logged {
    pub segment: Segment,
    pub input: u32,
    pub address: u64,
    pub is_from_earlier_run: bool,
}

pub(crate) struct Log {
    pub(super) sources: Sources,
    pub unit: Unit,
    /// How far an earlier run got with moving this very log to buckets.
    pub(super) spread: Option<State>,
    pub started: Instant,
    budget: Arc<Budget>,
    earlier: Vec<Chunk>,
    lanes: Vec<RwLock<Lane>>,
    mode: Mutex<Mode>,
    next_chunk: AtomicU64,
    bytes: AtomicU64,
    found: Mutex<SpillVec<Found>>,
    /// Last, so that its files are closed before it is removed.
    pub folder: WorkFolder,
}

impl Log {
    /// Takes up what is sound of an earlier run's log.
    pub fn open(
        folder: WorkFolder,
        sources: Sources,
        unit: Unit,
        budget: &Arc<Budget>,
        progress: &Progress,
    ) -> Result<Arc<Self>> {
        let mut found = SpillVec::new(&Scratch::new(folder.path(), 4 << 20, &progress.interrupt))?;
        let (earlier, spread) = recover(&folder, &sources, &mut found, progress)?;
        folder.keep(!earlier.is_empty());
        let mode = if earlier.is_empty() { Mode::Memory } else { Mode::Disk };
        let lane = |_| RwLock::new(Lane { chunks: Vec::new(), mode });
        let log = Arc::new(Self {
            folder,
            sources,
            unit,
            spread,
            started: Instant::now(),
            budget: budget.clone(),
            next_chunk: earlier.last().map_or(0, |last| last.number + 1).into(),
            earlier,
            lanes: (0..budget.threads().min(MAX_LANES)).map(lane).collect(),
            mode: Mutex::new(mode),
            bytes: AtomicU64::new(0),
            found: Mutex::new(found),
        });
        budget.lend_to(Arc::<Self>::downgrade(&log));
        Ok(log)
    }

    /// One that no later run takes up. It is removed with its folder.
    pub fn temporary(
        folder: &Path,
        inputs: usize,
        unit: Unit,
        budget: &Arc<Budget>,
        progress: &Progress,
    ) -> Result<Arc<Self>> {
        let (stamps, identity) = (vec![0; inputs], String::new());
        let sources = Sources { stamps, identity, skips_errors: true, may_resume: false };
        Self::open(WorkFolder::open(folder, "", progress)?, sources, unit, budget, progress)
    }

    pub fn is_resumed(&self) -> bool {
        !self.earlier.is_empty()
    }

    /// Whether an earlier run has encoded all that is needed.
    pub fn is_complete(&self) -> bool {
        self.spread.is_some()
    }

    pub fn is_on_disk_alone(&self) -> bool {
        self.mode() == Mode::Disk
    }

    /// What this run has added.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// The memory that is free once all is encoded.
    pub fn scratch(&self, progress: &Progress) -> Scratch {
        let room = self.budget.room(if self.is_on_disk_alone() { 0 } else { self.bytes() });
        Scratch::new(self.folder.path(), room, &progress.interrupt)
    }

    pub(super) fn segments(&self) -> u64 {
        self.found.lock().unwrap().len()
    }

    fn mode(&self) -> Mode {
        *self.mode.lock().unwrap()
    }

    /// Puts all on disk from now on, if a later run could use it.
    pub fn save(&self) -> Result<()> {
        if self.sources.may_resume && self.segments() > 0 { self.enter(Mode::Both) } else { Ok(()) }
    }

    fn enter(&self, wanted: Mode) -> Result<()> {
        let mut mode = self.mode.lock().unwrap();
        *mode = wanted.max(*mode);
        drop(mode);
        self.folder.keep(self.sources.may_resume);
        self.lanes.iter().try_for_each(|lane| lane.write().unwrap().enter(wanted))
    }

    pub fn append(&self, positions: Range<Position>, segment: &Segment) -> Result<()> {
        let mut record = postcard::to_extend(segment, vec![0; Header::BYTES])
            .expect("a segment has only plain values");
        let (ids, Amount { documents, tokens }) = (&segment.payload[..], segment.amount());
        let mut header = Header {
            start: positions.start,
            end: positions.end,
            input_stamp: self.sources.stamps[positions.start[0] as usize],
            documents,
            tokens,
            ids_bytes: ids.len() as u64,
            ids_checksum: Checksum::of(ids).value() as u64,
            has_failed: segment.failure.is_some().into(),
            has_skips: segment.drops.iter().any(|dropped| dropped.skipped.is_some()).into(),
            ..Header::zeroed()
        };
        let added = (ids.len() + record.len()) as u64;
        let is_too_large = self.bytes.fetch_add(added, Relaxed) + added > self.budget.kept_bytes();
        match self.mode() {
            Mode::Memory | Mode::Both if is_too_large => self.enter(Mode::Disk)?,
            Mode::Memory if self.started.elapsed() > or_tiny(UNSAVED_TIME, Duration::ZERO) => {
                self.save()?
            }
            _ => {}
        }

        let lane = &self.lanes[rayon::current_thread_index().unwrap_or(0) % self.lanes.len()];
        let mut lane = lane.write().unwrap();
        lane.enter(self.mode())?;
        let Lane { chunks, mode } = &mut *lane;
        if !chunks.last().is_some_and(|last| last.has_room(ids, &record)) {
            chunks.last_mut().into_iter().flat_map(Chunk::spools).for_each(|spool| spool.close());
            chunks.push(self.new_chunk(*mode, [ids.len(), record.len()])?);
        }
        let chunk = chunks.last_mut().expect("one was just made");
        header.ids_at = chunk.ids.len;
        header.seal(&mut record);
        let found = Found::new(&header, chunk.number, chunk.records.len);
        for (spool, bytes) in chunk.spools().into_iter().zip([ids, &record]) {
            spool.append(bytes)?;
            if *mode == Mode::Both {
                spool.save()?;
            }
        }
        self.found.lock().unwrap().push(found)
    }

    fn new_chunk(&self, mode: Mode, least_bytes: [usize; 2]) -> Result<Chunk> {
        let mut chunk = Chunk::on_disk(self.folder.path(), self.next_chunk.fetch_add(1, Relaxed));
        let sizes = Chunk::usual_bytes().into_iter().zip(least_bytes);
        for (spool, (usual, least)) in chunk.spools().into_iter().zip(sizes) {
            spool.memory = (mode != Mode::Disk).then(|| Slab::new(usual.max(least))).transpose()?;
        }
        Ok(chunk)
    }

    /// Calls `visit` with each segment so far that need not be made again.
    pub fn each_done(&self, mut visit: impl FnMut(Range<Position>, Amount)) -> Result<()> {
        for found in self.found.lock().unwrap().all() {
            if let Found { start, end, documents, tokens, has_failed: 0, .. } = found? {
                visit(start..end, Amount { documents, tokens });
            }
        }
        Ok(())
    }

    /// Calls `read` with all chunks, in the order of their numbers. Nothing is appended meanwhile.
    pub(super) fn with_chunks<T>(&self, read: impl FnOnce(&[&Chunk]) -> T) -> T {
        for lane in &self.lanes {
            let chunks = &mut lane.write().unwrap().chunks;
            chunks.last_mut().into_iter().flat_map(Chunk::spools).for_each(|spool| spool.close());
        }
        let lanes: Vec<_> = self.lanes.iter().map(|lane| lane.read().unwrap()).collect();
        let mut chunks: Vec<_> =
            self.earlier.iter().chain(lanes.iter().flat_map(|lane| &lane.chunks)).collect();
        chunks.sort_unstable_by_key(|chunk| chunk.number);
        read(&chunks)
    }

    /// Calls `visit` with the segments at `positions` in order, for as long as it wants more.
    /// `failure` is the first that there was among them.
    pub fn replay(
        &self,
        positions: Range<Position>,
        mut failure: Option<Error>,
        scratch: &Scratch,
        mut visit: impl FnMut(Logged) -> Result<bool>,
    ) -> Result<()> {
        let mut sorter = Sorter::new(scratch, self.segments())?;
        self.found.lock().unwrap().all().try_for_each(|found| sorter.push(found?))?;
        let mut next = positions.start;
        self.with_chunks(|chunks| {
            sorter.each(|found: Found| {
                if found.start != next || next == positions.end {
                    return Ok(());
                }
                let mut logged = self.read(&found, chunks)?.ok_or_else(|| self.folder.damaged())?;
                logged.segment.failure = failure.take_if(|_| found.has_failed != 0);
                next = match visit(logged)? {
                    false => positions.end,
                    true if found.has_failed != 0 => return Err(self.folder.damaged()),
                    true => found.end,
                };
                Ok(())
            })
        })?;
        match failure {
            _ if next == positions.end => Ok(()),
            failure => Err(failure.unwrap_or_else(|| self.folder.damaged())),
        }
    }

    /// Copies the units of segments that this run has added, each given by its address and its
    /// length. That uses the log up, a chunk at a time.
    pub fn drain(&self, segments: &SpillVec<[u64; 2]>, out: &mut dyn Write) -> Result<()> {
        let lanes =
            self.lanes.iter().flat_map(|lane| std::mem::take(&mut lane.write().unwrap().chunks));
        let mut chunks = HashMap::<_, _>::from_iter(lanes.map(|chunk| (chunk.number, chunk)));
        let mut last_uses = HashMap::new();
        for (segment, at) in segments.all().zip(0_u64..) {
            last_uses.insert(segment?[0] >> OFFSET_BITS, at);
        }
        for (segment, at) in segments.all().zip(0..) {
            let ([address, units], unit_bytes) = (segment?, self.unit.bytes() as u64);
            let (number, start) =
                (address >> OFFSET_BITS, address % (1 << OFFSET_BITS) * unit_bytes);
            chunks[&number].ids.copy(start..start + units * unit_bytes, out)?;
            if last_uses[&number] == at {
                let path = chunks.remove(&number).map(|chunk| chunk.ids.path);
                path.iter().try_for_each(|path| disk::remove_if_present(path))?;
            }
        }
        Ok(())
    }

    fn read(&self, found: &Found, chunks: &[&Chunk]) -> Result<Option<Logged>> {
        let [number, offset] = found.age.map(|flipped| !flipped);
        let chunk = chunks[chunks.partition_point(|chunk| chunk.number < number)];
        Ok(chunk.record_at(offset)?.and_then(|(header, body)| {
            Some(Logged {
                segment: postcard::from_bytes(&body).ok()?,
                input: header.start[0],
                address: number << OFFSET_BITS | (header.ids_at / self.unit.bytes() as u64),
                is_from_earlier_run: self.earlier.last().is_some_and(|last| number <= last.number),
            })
        }))
    }
}

impl Evict for Log {
    fn evict(&self) -> Result<()> {
        self.enter(Mode::Disk)
    }
}

impl Lane {
    fn enter(&mut self, mode: Mode) -> Result<()> {
        if mode <= self.mode {
            return Ok(());
        }
        for spool in self.chunks.iter_mut().flat_map(Chunk::spools) {
            spool.save()?;
            spool.close();
            spool.memory.take_if(|_| mode == Mode::Disk);
        }
        self.mode = mode;
        Ok(())
    }
}
