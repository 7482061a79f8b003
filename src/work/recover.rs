//! Finds what is sound in the log that an earlier run left.

use std::path::Path;

use super::WorkFolder;
use super::chunk::{self, Chunk, Header};
use super::log::{Found, Sources};
use super::spread::State;
use crate::Result;
use crate::base::hash::Checksum;
use crate::base::progress::{Phase, Progress};
use crate::base::ranges::ranges;
use crate::io::disk;
use crate::io::spill::SpillVec;

const BLOCK_BYTES: u64 = 1 << 20;

/// Lists the segments that count in `found`, and returns their chunks. Removes all else.
pub(super) fn recover(
    folder: &WorkFolder,
    sources: &Sources,
    found: &mut SpillVec<Found>,
    progress: &Progress,
) -> Result<(Vec<Chunk>, Option<State>)> {
    let mut chunks = Vec::new();
    for number in chunk::numbers_in(folder.path())? {
        let mut chunk = Chunk::on_disk(folder.path(), number);
        chunk.spools().into_iter().for_each(|spool| spool.len = size(&spool.path));
        chunks.push(chunk);
    }
    let mut spread = State::read(folder.path())?.filter(|state| state.identity == sources.identity);
    if !chunks.is_empty() {
        progress.begin(Phase::Checking, Some(chunks.iter().map(|chunk| chunk.ids.len).sum()));
    }
    let (mut sound, mut has_changed_input) = (Vec::new(), false);
    for mut chunk in chunks {
        let is_moved = spread.as_ref().is_some_and(|state| chunk.number < state.moved_chunks);
        let (mut offset, found_before) = (0, found.len());
        while let Some((header, _)) = chunk.record_at(offset)? {
            progress.interrupt.check()?;
            let is_same_input =
                sources.stamps.get(header.start[0] as usize) == Some(&header.input_stamp);
            has_changed_input |= !is_same_input;
            if is_same_input
                && (sources.skips_errors || header.has_skips == 0)
                && (is_moved || has_ids(&chunk, &header)?)
            {
                found.push(Found::new(&header, chunk.number, offset))?;
            }
            progress.advance(if is_moved { 0 } else { header.ids_bytes });
            offset += Header::BYTES as u64 + header.body_bytes;
        }
        if found.len() > found_before {
            sound.push(chunk);
        } else {
            chunk.spools().iter().try_for_each(|spool| disk::remove_if_present(&spool.path))?;
        }
    }
    if has_changed_input {
        progress.notice("inputs that have changed since the last run are read again".into());
    }
    if spread.take_if(|state| state.segments != found.len()).is_some() {
        // Segments that relied on the buckets no longer count.
        State::remove(folder.path())?;
        while found.pop()?.is_some() {}
        return recover(folder, sources, found, progress);
    }
    if spread.is_none() {
        State::remove(folder.path())?;
    }
    Ok((sound, spread))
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
