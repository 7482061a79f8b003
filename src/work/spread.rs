//! Moves the tokens from the log to the buckets, reading and writing each file straight through.
//!
//! Every token's place in the output is known by now, so the buckets take no part in the shuffle:
//! any size of them gives the same bytes.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::buckets::{Buckets, Writer};
use super::chunk::{Chunk, OFFSET_BITS};
use super::{Log, Placing};
use crate::Result;
use crate::base::hash;
use crate::base::progress::Phase;
use crate::io::disk;
use crate::io::spill::{Sorter, SpillVec};
use crate::io::stored::read_if_present;

const STATE_NAME: &str = "spread.json";
pub(super) const BUCKETS_NAME: &str = "buckets";
const BLOCK_UNITS: u64 = 1 << 16;
const MIN_FRAME_BYTES: u64 = 16 << 10;
/// The log is removed in so many steps, so the disk holds at most that part of it twice.
const ROUNDS: usize = 16;
/// The buckets replace the log, so a loss of power must spare them; unless that costs little.
const UNSYNCED_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct State {
    pub identity: String,
    /// In the log.
    pub segments: u64,
    /// Those with lower numbers are in the buckets.
    pub moved_chunks: u64,
    masked_tokens: u64,
    bucket_units: u64,
    bucket_lengths: Vec<u64>,
}

impl State {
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

/// An address in the log, a place in the output, and a length.
type Move = [u64; 3];

/// Returns the buckets, and how many of the tokens in them are masked.
pub(super) fn spread(log: &Log, chunks: &[&Chunk], placing: &Placing) -> Result<(Buckets, u64)> {
    let (folder, units) = (log.folder.path(), placing.units());
    let mut state = log.spread.clone().unwrap_or_else(|| {
        let bucket_units = placing.bucket_units(log.unit);
        State {
            identity: log.sources.identity.clone(),
            segments: log.segments(),
            moved_chunks: 0,
            masked_tokens: 0,
            bucket_units,
            bucket_lengths: vec![0; units.div_ceil(bucket_units) as usize],
        }
    });
    let State { bucket_units, ref bucket_lengths, moved_chunks, .. } = state;
    let buckets =
        Buckets::new(folder.join(BUCKETS_NAME), bucket_units, log.unit.bytes(), bucket_lengths)?;
    let (moved, unmoved) =
        chunks.split_at(chunks.partition_point(|chunk| chunk.number < moved_chunks));
    let remove = |chunks: &[&Chunk]| {
        chunks.iter().try_for_each(|chunk| disk::remove_if_present(&chunk.ids.path))
    };
    remove(moved)?;
    if unmoved.is_empty() {
        return Ok((buckets, state.masked_tokens));
    }

    let moves = moves(placing)?;
    placing.progress.begin(Phase::Spreading, Some(unmoved.iter().map(|chunk| chunk.ids.len).sum()));
    let memory = placing.scratch.room / 2;
    let writers = (memory / MIN_FRAME_BYTES) as usize / buckets.count();
    let writers = writers.clamp(1, rayon::current_num_threads());
    for round in unmoved.chunks((chunks.len() / ROUNDS).max(1).next_multiple_of(writers)) {
        let next = AtomicUsize::new(0);
        let masked = (0..writers).into_par_iter().with_max_len(1).map(|_| {
            let (mut writer, mut masked) = (buckets.writer(memory / writers as u64)?, 0);
            while let Some(chunk) = round.get(next.fetch_add(1, Relaxed)) {
                masked += spread_chunk(log, placing, chunk, &moves, &mut writer)?;
                placing.progress.advance(chunk.ids.len);
            }
            writer.finish().map(|()| masked)
        });
        state.masked_tokens += masked.sum::<Result<u64>>()?;
        state.moved_chunks = round[round.len() - 1].number + 1;
        state.bucket_lengths = buckets.lengths();
        if log.folder.is_kept() {
            let syncs = log.is_resumed() || log.started.elapsed() > UNSYNCED_TIME;
            if syncs {
                (0..buckets.count()).into_par_iter().try_for_each(|bucket| {
                    placing.progress.interrupt.check()?;
                    disk::sync_if_present(&buckets.path(bucket))
                })?;
                round.iter().try_for_each(|chunk| disk::sync_if_present(&chunk.records.path))?;
                disk::sync_folder(&buckets.folder)?;
            }
            state.save(folder, syncs)?;
        }
        remove(round)?;
    }
    Ok((buckets, state.masked_tokens))
}

/// In the order of the log.
fn moves(placing: &Placing) -> Result<SpillVec<Move>> {
    let expected = placing.layouts.iter().map(|layout| layout.parts).sum();
    let mut moves = Sorter::new(placing.scratch, expected)?;
    placing.each_part(|place, item| moves.push([item.address, place, item.length]))?;
    moves.into_list()
}

/// Returns how many of the moved tokens are masked.
fn spread_chunk(
    log: &Log,
    placing: &Placing,
    chunk: &Chunk,
    moves: &SpillVec<Move>,
    writer: &mut Writer,
) -> Result<u64> {
    let first_in = |number| moves.partition_point(|[address, ..]| address >> OFFSET_BITS < number);
    let (numbers, path) = (first_in(chunk.number)?..first_in(chunk.number + 1)?, &chunk.ids.path);
    if numbers.is_empty() {
        return Ok(0);
    }
    let unreadable = |error| log.folder.unreadable(path, error);
    let unit_bytes = log.unit.bytes();
    let file = File::open(path).map_err(unreadable)?;
    let (mut block, mut held, mut masked) = (vec![0; BLOCK_UNITS as usize * unit_bytes], 0..0, 0);
    for found in moves.values(numbers) {
        let [address, mut place, length] = found?;
        let mut left = address % (1 << OFFSET_BITS)..address % (1 << OFFSET_BITS) + length;
        while !left.is_empty() {
            if !held.contains(&left.start) {
                placing.progress.interrupt.check()?;
                held =
                    left.start..(left.start + BLOCK_UNITS).min(chunk.ids.len / unit_bytes as u64);
                let block = &mut block[..(held.end - held.start) as usize * unit_bytes];
                disk::read_at(&file, held.start * unit_bytes as u64, block).map_err(unreadable)?;
            }
            let count = left.end.min(held.end) - left.start;
            let units = &block[(left.start - held.start) as usize * unit_bytes..];
            let units = &units[..count as usize * unit_bytes];
            masked += log.unit.masked(units);
            writer.write(place, units)?;
            (place, left.start) = (place + count, left.start + count);
        }
    }
    Ok(masked)
}
