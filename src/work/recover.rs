//! Finds what is sound in the log that an earlier run left.

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::WorkFolder;
use super::chunk::{self, Chunk, Header};
use super::log::{Provenance, SegmentEntry};
use super::spread::SpreadState;
use crate::Result;
use crate::base::hash::Checksum;
use crate::base::parallel;
use crate::base::progress::{Phase, Progress};
use crate::base::ranges::ranges;
use crate::io::disk;
use crate::io::spill::SpillVec;

const BLOCK_BYTES: u64 = 1 << 20;

/// Lists the segments that count in `entries`, and returns their chunks. Removes all else.
pub(super) fn recover(
    folder: &WorkFolder,
    provenance: &Provenance,
    entries: &mut SpillVec<SegmentEntry>,
    progress: &Progress,
) -> Result<(Vec<Chunk>, Option<SpreadState>)> {
    let mut chunks = Vec::new();
    for number in chunk::numbers_in(folder.path())? {
        let mut chunk = Chunk::on_disk(folder.path(), number);
        chunk.spools().into_iter().for_each(|spool| spool.len = size(&spool.path));
        chunks.push(chunk);
    }
    let mut spread =
        SpreadState::read(folder.path())?.filter(|state| state.job_key == provenance.job_key);
    if !chunks.is_empty() {
        progress.begin(Phase::Checking, Some(chunks.iter().map(|chunk| chunk.ids.len).sum()));
    }
    let (shared_entries, has_changed_input) = (Mutex::new(&mut *entries), AtomicBool::new(false));
    let checked = parallel::map(chunks, |mut chunk| {
        let is_moved = spread.as_ref().is_some_and(|state| chunk.number < state.moved_chunks);
        let (mut offset, mut is_used) = (0, false);
        while let Some((header, _)) = chunk.record_at(offset)? {
            progress.interrupt.check()?;
            let is_same_input =
                provenance.input_stamps.get(header.start[0] as usize) == Some(&header.input_stamp);
            has_changed_input.fetch_or(!is_same_input, Relaxed);
            if is_same_input
                && (provenance.skips_errors || header.has_skips == 0)
                && (is_moved || has_ids(&chunk, &header)?)
            {
                shared_entries.lock().unwrap().push(SegmentEntry::new(
                    &header,
                    chunk.number,
                    offset,
                ))?;
                is_used = true;
            }
            progress.advance(header.ids_bytes.min(chunk.ids.len));
            offset += Header::BYTES as u64 + header.body_bytes;
        }
        if !is_used {
            chunk.spools().iter().try_for_each(|spool| disk::remove_if_present(&spool.path))?;
        }
        Ok::<_, crate::Error>(is_used.then_some(chunk))
    })?;
    if has_changed_input.into_inner() {
        progress.notice("inputs that have changed since the last run are read again".into());
    }
    if spread.take_if(|state| state.segments != entries.len()).is_some() {
        // The buckets no longer fit the log, so each segment needs its own ids again.
        SpreadState::remove(folder.path())?;
        while entries.pop()?.is_some() {}
        return recover(folder, provenance, entries, progress);
    }
    if spread.is_none() {
        SpreadState::remove(folder.path())?;
    }
    Ok((checked.into_iter().flatten().collect(), spread))
}

fn size(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

fn has_ids(chunk: &Chunk, header: &Header) -> Result<bool> {
    let place = header.ids_at..header.ids_at + header.ids_bytes;
    if place.end > chunk.ids.len && !place.is_empty() {
        return Ok(false);
    }
    let (mut checksum, mut bytes) = (Checksum::default(), Vec::new());
    for block in ranges(place, BLOCK_BYTES) {
        bytes.resize((block.end - block.start) as usize, 0);
        chunk.ids.read(block.start, &mut bytes)?;
        checksum.add(&bytes);
    }
    Ok(checksum.value() as u64 == header.ids_checksum)
}
