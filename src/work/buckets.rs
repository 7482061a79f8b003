//! Files that each take the tokens of one stretch of the output, in any order.
//!
//! ```text
//! bucket:  | frame | frame | ...
//! frame:   | checksum: u64 | bytes: u64 | run | run | ...
//! run:     | place in the bucket: 40 bits, bytes: 24 bits | units |
//! ```

use std::fs::File;
use std::io::{BufReader, IoSlice, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::WorkFolder;
use crate::Result;
use crate::base::failpoint::or_tiny;
use crate::base::{hash, parallel};
use crate::io::disk;
use crate::io::memory::Slab;

const FRAME_HEADER_BYTES: usize = 16;
const RUN_HEADER_BYTES: usize = 8;
const LENGTH_BITS: u32 = 24;
const MAX_FRAME_BYTES: usize = 256 << 10;

pub(super) struct Buckets {
    pub folder: PathBuf,
    /// How many units of the output each bucket takes.
    pub units: u64,
    unit_bytes: usize,
    /// The length of each file. Whatever follows that is left from a run that was stopped.
    lengths: Vec<AtomicU64>,
}

impl Buckets {
    pub fn new(folder: PathBuf, units: u64, unit_bytes: usize, lengths: &[u64]) -> Result<Self> {
        disk::make_folder(&folder)?;
        let lengths = lengths.iter().copied().map(AtomicU64::new).collect();
        Ok(Self { folder, units, unit_bytes, lengths })
    }

    pub fn count(&self) -> usize {
        self.lengths.len()
    }

    pub fn lengths(&self) -> Vec<u64> {
        self.lengths.iter().map(|length| length.load(Relaxed)).collect()
    }

    pub fn path(&self, bucket: usize) -> PathBuf {
        self.folder.join(bucket.to_string())
    }

    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        (0..self.count()).map(|bucket| self.path(bucket))
    }

    /// A writer that takes about so much memory: half for open frames, and half for full ones.
    pub fn writer(&self, memory: u64) -> Result<BucketWriter<'_>> {
        let count = self.count();
        let frame_bytes = (memory as usize / 2 / count).clamp(256, or_tiny(MAX_FRAME_BYTES, 2000));
        let mut frames = Slab::new(2 * count * frame_bytes)?;
        frames.set_len(frames.capacity());
        let empty_frame = |slot| slot * frame_bytes..slot * frame_bytes + FRAME_HEADER_BYTES;
        Ok(BucketWriter {
            buckets: self,
            frames,
            frame_bytes,
            open: (0..count).map(empty_frame).collect(),
            full: vec![Vec::new(); count],
            free: (count..2 * count).map(|slot| slot * frame_bytes).collect(),
        })
    }

    /// Writes the full frames of all `writers`. Writes to one file take turns in the system, so each
    /// bucket is one task, which makes one large write.
    pub fn write_full_frames(&self, writers: &mut [BucketWriter]) -> Result<()> {
        parallel::map(0..self.count(), |bucket| self.append(bucket, writers))?;
        writers.iter_mut().for_each(BucketWriter::free_full_frames);
        Ok(())
    }

    fn append(&self, bucket: usize, writers: &[BucketWriter]) -> Result<()> {
        let frames = writers.iter().flat_map(|writer| {
            writer.full[bucket].iter().map(|frame| IoSlice::new(&writer.frames[frame.clone()]))
        });
        let mut frames = Vec::from_iter(frames);
        let bytes @ 1.. = frames.iter().map(|frame| frame.len() as u64).sum() else {
            return Ok(());
        };
        disk::write_gathered(
            &self.path(bucket),
            self.lengths[bucket].fetch_add(bytes, Relaxed),
            &mut frames,
        )
    }

    /// Calls `visit` with each run of a bucket, and its place there.
    pub fn read(
        &self,
        bucket: usize,
        work: &WorkFolder,
        mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (path, mut left) = (self.path(bucket), self.lengths[bucket].load(Relaxed));
        if left == 0 {
            return Ok(());
        }
        let unreadable = |error| work.unreadable(&path, error);
        let mut file = BufReader::with_capacity(4 << 10, File::open(&path).map_err(unreadable)?);
        let mut frame = Vec::new();
        while left > 0 {
            let mut header = [0_u64; 2];
            file.read_exact(bytemuck::bytes_of_mut(&mut header)).map_err(unreadable)?;
            frame.resize(header[1].min(MAX_FRAME_BYTES as u64) as usize, 0);
            file.read_exact(&mut frame).map_err(unreadable)?;
            if hash::of_bytes(&frame) != header[0] {
                return Err(work.damaged());
            }
            left = left.saturating_sub((FRAME_HEADER_BYTES + frame.len()) as u64);
            let mut rest = &frame[..];
            while let Some((&run, after)) = rest.split_first_chunk() {
                let run = u64::from_ne_bytes(run);
                let units = &after[..(run % (1 << LENGTH_BITS)) as usize];
                rest = &after[units.len()..];
                visit(run >> LENGTH_BITS, units)?;
            }
        }
        Ok(())
    }
}

pub(super) struct BucketWriter<'a> {
    buckets: &'a Buckets,
    frames: Slab<u8>,
    frame_bytes: usize,
    /// For each bucket, the bytes of `frames` that its open frame has so far, and its full frames.
    open: Vec<Range<usize>>,
    full: Vec<Vec<Range<usize>>>,
    /// Where the unused frames begin.
    free: Vec<usize>,
}

impl BucketWriter<'_> {
    /// Takes the units that go to `place` and on.
    pub fn write(&mut self, mut place: u64, mut units: &[u8]) -> Result<()> {
        let Buckets { units: bucket_units, unit_bytes, .. } = *self.buckets;
        while !units.is_empty() {
            let (bucket, within) = ((place / bucket_units) as usize, place % bucket_units);
            let frame = &mut self.open[bucket];
            let free_bytes = self.frame_bytes.saturating_sub(frame.len() + RUN_HEADER_BYTES);
            let count = (units.len().min(free_bytes) / unit_bytes) as u64;
            let count = count.min(bucket_units - within);
            if count == 0 {
                self.close(bucket)?;
                continue;
            }
            let run;
            (run, units) = units.split_at(count as usize * unit_bytes);
            let header = within << LENGTH_BITS | run.len() as u64;
            let free = &mut self.frames[frame.end..];
            free[..RUN_HEADER_BYTES].copy_from_slice(&header.to_ne_bytes());
            free[RUN_HEADER_BYTES..][..run.len()].copy_from_slice(run);
            frame.end += RUN_HEADER_BYTES + run.len();
            place += count;
        }
        Ok(())
    }

    /// Whether it should take no more until its full frames are written.
    pub fn is_nearly_full(&self) -> bool {
        self.free.len() < self.open.len().div_ceil(3)
    }

    /// Counts the open frame of each bucket as full.
    pub fn close_all(&mut self) -> Result<()> {
        (0..self.open.len()).try_for_each(|bucket| self.close(bucket))
    }

    /// Writes all that it holds, on this thread.
    pub fn finish(mut self) -> Result<()> {
        self.close_all().and_then(|()| self.write_own_frames())
    }

    fn close(&mut self, bucket: usize) -> Result<()> {
        let frame = self.open[bucket].clone();
        let (header, runs) = self.frames[frame.clone()].split_at_mut(FRAME_HEADER_BYTES);
        if runs.is_empty() {
            return Ok(());
        }
        header.copy_from_slice(bytemuck::bytes_of(&[hash::of_bytes(runs), runs.len() as u64]));
        self.full[bucket].push(frame);
        if self.free.is_empty() {
            self.write_own_frames()?;
        }
        let start = self.free.pop().expect("writing has freed this very frame");
        self.open[bucket] = start..start + FRAME_HEADER_BYTES;
        Ok(())
    }

    fn write_own_frames(&mut self) -> Result<()> {
        let own = std::slice::from_ref(self);
        (0..self.open.len()).try_for_each(|bucket| self.buckets.append(bucket, own))?;
        self.free_full_frames();
        Ok(())
    }

    fn free_full_frames(&mut self) {
        self.free
            .extend(self.full.iter_mut().flat_map(|own| own.drain(..)).map(|frame| frame.start));
    }
}
