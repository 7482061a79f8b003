//! Moves the tokens from the log's files to the buckets, on all threads.
//!
//! Every token's place in the output is known by now, so the buckets take no part in the shuffle:
//! any size of them gives the same bytes.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::buckets::{BucketWriter, Buckets};
use super::chunk::{Chunk, OFFSET_BITS, split_address};
use super::moves::{Move, MoveReader};
use super::{Placement, SealedLog};
use crate::Result;
use crate::base::failpoint::or_tiny;
use crate::base::progress::Phase;
use crate::base::ranges::ranges;
use crate::base::{hash, parallel};
use crate::io::disk;
use crate::io::spill::{Outbox, SpillVec, sorted_mail};
use crate::io::stored::read_if_present;

const STATE_NAME: &str = "spread.json";
pub(super) const BUCKETS_NAME: &str = "buckets";
/// A thread takes so many units of a chunk at a time.
const TASK_UNITS: u64 = 1 << 18;
/// Fewer threads spread tokens if each would else have less memory than this for a bucket.
const MIN_FRAME_BYTES: u64 = 16 << 10;
/// Progress is saved so many times. On a small disk, that part of the log is removed each time.
const ROUNDS: usize = 16;
/// Work that took longer than this is worth the disk's time: its buckets are synced, and its log is
/// retained beside them. The system has written most of such a log out by itself.
const PRECIOUS_TIME: Duration = Duration::from_secs(60);
/// A log of this size is retained in any case, since it fits in the system's write cache twice.
const CHEAPLY_RETAINED_BYTES: u64 = 512 << 20;

/// How far the log has been moved to the buckets.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SpreadState {
    pub job_key: String,
    /// How many segments the log has.
    pub segments: u64,
    /// The chunks with lower numbers are in the buckets.
    pub moved_chunks: u64,
    masked_tokens: u64,
    bucket_units: u64,
    bucket_lengths: Vec<u64>,
}

impl SpreadState {
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let json = read_if_present(&folder.join(STATE_NAME))?.unwrap_or_default();
        let saved = serde_json::from_slice::<(u64, Self)>(&json).ok();
        Ok(saved.filter(|(checksum, state)| *checksum == state.checksum()).map(|(_, state)| state))
    }

    pub fn remove(folder: &Path) -> Result<()> {
        let path = folder.join(STATE_NAME);
        if path.exists() {
            disk::remove_if_present(&path)?;
        }
        disk::remove_folder(&folder.join(BUCKETS_NAME))
    }

    fn checksum(&self) -> u64 {
        hash::of_bytes(&serde_json::to_vec(self).expect("it is valid JSON"))
    }

    fn save(&self, folder: &Path, syncs: bool) -> Result<()> {
        let json = serde_json::to_vec(&(self.checksum(), self)).expect("it is valid JSON");
        disk::replace(&folder.join(STATE_NAME), &json, syncs)
    }
}

impl SealedLog<'_> {
    /// Returns the buckets, and how many of the tokens in them are masked.
    pub(super) fn spread(&self, placement: &Placement) -> Result<(Buckets, u64)> {
        let (log, folder) = (self.log, self.log.folder.path());
        let mut state = log.spread.clone().unwrap_or_else(|| {
            let bucket_units = placement.bucket_units();
            SpreadState {
                job_key: log.provenance.job_key.clone(),
                segments: log.segment_count(),
                moved_chunks: 0,
                masked_tokens: 0,
                bucket_units,
                bucket_lengths: vec![0; placement.units().div_ceil(bucket_units) as usize],
            }
        });
        let buckets = Buckets::new(
            folder.join(BUCKETS_NAME),
            state.bucket_units,
            log.unit.bytes(),
            &state.bucket_lengths,
        )?;
        let buckets_bytes = placement.units() * log.unit.bytes() as u64;
        let is_precious = || log.is_resumed() || log.started.elapsed() > PRECIOUS_TIME;
        let keeps_ids = (buckets_bytes <= CHEAPLY_RETAINED_BYTES || is_precious())
            && log.folder.retain_ids_if_free(buckets_bytes);
        let release = |chunks: &[&Chunk]| {
            if !keeps_ids {
                disk::remove_all(&Vec::from_iter(chunks.iter().map(|one| one.ids.path.clone())))
            } else if is_precious() {
                let let_go = |chunk: &&Chunk| {
                    chunk.ids.let_go();
                    Ok(())
                };
                parallel::map(chunks, let_go).map(drop)
            } else {
                Ok(())
            }
        };
        let (moved, unmoved) = self
            .chunks
            .split_at(self.chunks.partition_point(|one| one.number < state.moved_chunks));
        release(moved)?;
        if unmoved.is_empty() {
            return Ok((buckets, state.masked_tokens));
        }

        let moves = sorted_moves(placement)?;
        let unmoved_bytes = unmoved.iter().map(|chunk| chunk.ids.len).sum();
        placement.progress.begin(Phase::Spreading, Some(unmoved_bytes));
        let memory = placement.scratch.budget_bytes / 2;
        let threads = (memory / MIN_FRAME_BYTES) as usize / buckets.count();
        let threads = threads.clamp(1, rayon::current_num_threads());
        let writers = (0..threads).map(|_| buckets.writer(memory / threads as u64));
        let mut writers = writers.collect::<Result<Vec<_>>>()?;
        for round in unmoved.chunks((self.chunks.len() / ROUNDS).max(1).next_multiple_of(threads)) {
            state.masked_tokens +=
                self.spread_round(round, &moves, &buckets, &mut writers, placement)?;
            state.moved_chunks = round[round.len() - 1].number + 1;
            state.bucket_lengths = buckets.lengths();
            if log.folder.is_kept() {
                let syncs = is_precious();
                if syncs {
                    let records = round.iter().map(|chunk| chunk.records.path.clone());
                    parallel::map(buckets.paths().chain(records), |path| {
                        placement.progress.interrupt.check()?;
                        disk::sync_if_present(&path)
                    })?;
                    disk::sync_folder(&buckets.folder)?;
                }
                state.save(folder, syncs)?;
            }
            release(round)?;
        }
        parallel::drop_all(writers);
        Ok((buckets, state.masked_tokens))
    }

    /// Returns how many of the moved tokens are masked.
    fn spread_round(
        &self,
        chunks: &[&Chunk],
        moves: &[SpillVec<Move>],
        buckets: &Buckets,
        writers: &mut [BucketWriter],
        placement: &Placement,
    ) -> Result<u64> {
        let unit_bytes = self.log.unit.bytes() as u64;
        let tasks = chunks.iter().flat_map(|&chunk| {
            // A chunk whose file is gone has a task too, which finds any move that needs it.
            let units = (chunk.ids.len / unit_bytes).max(1);
            let last = move |own: Range<u64>| {
                if own.end == units { own.start..1 << OFFSET_BITS } else { own }
            };
            ranges(0..units, or_tiny(TASK_UNITS, 1000)).map(move |own| (chunk, last(own)))
        });
        let (tasks, mut masked) = (Vec::from_iter(tasks), 0);
        let next_task = AtomicUsize::new(0);
        // The threads take turns at filling their frames and at writing those of all.
        while next_task.load(Relaxed) < tasks.len() {
            let counts = parallel::map(&mut *writers, |writer| {
                let mut masked = 0;
                while !writer.is_nearly_full()
                    && let Some((chunk, units)) = tasks.get(next_task.fetch_add(1, Relaxed))
                {
                    let moves = &moves[chunk.number as usize % moves.len()];
                    masked += self.spread_range(chunk, units.clone(), moves, writer, placement)?;
                }
                Ok::<_, crate::Error>(masked)
            })?;
            masked += counts.into_iter().sum::<u64>();
            buckets.write_full_frames(writers)?;
        }
        parallel::map(&mut *writers, BucketWriter::close_all)?;
        buckets.write_full_frames(writers).map(|()| masked)
    }

    /// Carries out the moves that begin in these units of a chunk. Returns their masked tokens.
    fn spread_range(
        &self,
        chunk: &Chunk,
        units: Range<u64>,
        moves: &SpillVec<Move>,
        writer: &mut BucketWriter,
        placement: &Placement,
    ) -> Result<u64> {
        let (unit, base) = (self.log.unit, chunk.number << OFFSET_BITS);
        let (unit_bytes, mut masked) = (unit.bytes() as u64, 0);
        let first_from = |unit| moves.partition_point(|next| next.address < base + unit);
        let numbers = first_from(units.start)?..first_from(units.end)?;
        let end = units.end.min(chunk.ids.len / unit_bytes);
        placement.progress.advance(end.saturating_sub(units.start) * unit_bytes);
        if numbers.is_empty() {
            return Ok(0);
        }
        let unreadable = |error| self.log.folder.unreadable(&chunk.ids.path, error);
        let file = File::open(&chunk.ids.path).map_err(unreadable)?;
        let mut read = |address, block: &mut [u8]| {
            placement.progress.interrupt.check()?;
            disk::read_at(&file, split_address(address).1 * unit_bytes, block).map_err(unreadable)
        };
        let mut reader = MoveReader::new(unit.bytes());
        for next in moves.values(numbers) {
            let next = next?;
            reader.read(&next, base + end, &mut read, |place, run| {
                masked += unit.masked(run);
                writer.write(placement.place_of(next.split as usize, place), run)
            })?;
        }
        Ok(masked)
    }
}

/// The moves in the order of the log. Those of chunk n are in list n modulo the count of lists.
fn sorted_moves(placement: &Placement) -> Result<Vec<SpillVec<Move>>> {
    let count = placement.layouts[0].stretches.len();
    let scratch = &placement.scratch.divided_by(count);
    let all_mail = parallel::map(0..count, |partition| {
        let mut outbox = Outbox::new(count, scratch)?;
        placement.each_move(partition, |next| {
            outbox.push(split_address(next.address).0 as usize % count, next)
        })?;
        Ok::<_, crate::Error>(outbox.into_mail())
    })?;
    parallel::map(0..count, |list| {
        let bytes = all_mail.iter().map(|mail| mail.bytes_for(list)).sum();
        let each_block = |visit: &mut dyn FnMut(&[u8]) -> _| {
            all_mail.iter().try_for_each(|mail| mail.each_block(list, visit))
        };
        sorted_mail(bytes, scratch, each_block)?.into_list()
    })
}
