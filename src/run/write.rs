//! Divides each split into shards, has the format write them, and adds our own index.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rayon::prelude::*;

use super::Job;
use crate::config::Dtype;
use crate::format::{Cut, Files, Kind, Place, Shard, Stream, Target};
use crate::index::{self, Entry, Origins};
use crate::layout::{Item, Layout, Placed};
use crate::manifest::{FileInfo, SplitInfo};
use crate::progress::Phase;
use crate::store::{self, Folder};
use crate::words::{counted, grouped};
use crate::work::Tokens;
use crate::{Error, Result, Split};

/// The memory for a shard's entries in the manifest and the journal.
const SHARD_ENTRY_BYTES: u64 = 3 << 10;
/// The least memory for each file that is written beside others.
const FILE_ROOM: u64 = 256 << 20;
/// Most formats number shards with five digits, and loaders sort them by name.
const MAX_SHARDS: usize = 100_000;

impl Job<'_> {
    fn path(&self, target: Option<Target>, place: Place) -> Option<String> {
        match self.settings.format.kind() {
            Kind::Tokens(format) => Some(format.path(&target?, place)),
            Kind::Text(format) => {
                Some(format!("{}.{}", self.settings.prefixed(place.split), format.extension()))
            }
        }
    }

    /// The first data file of each split.
    pub(super) fn first_paths(&self, target: Option<Target>) -> Vec<String> {
        let splits = [Some(Split::Train), self.has_val.then_some(Split::Val)].into_iter().flatten();
        let first = |split| Place { split, number: 0, count: 1, val_count: self.has_val.into() };
        splits.filter_map(|split| self.path(target, first(split))).collect()
    }

    /// Stages each split's files. Returns the splits and the index files.
    pub(super) fn write_splits(
        &self,
        tokens: &Tokens,
        origins: &Origins,
        ids_of_codes: Option<&[u32]>,
        target: Option<Target>,
        folder: Option<&Folder>,
    ) -> Result<(BTreeMap<Split, SplitInfo>, Vec<FileInfo>)> {
        let (room, layouts) = (tokens.placing.scratch.room, tokens.placing.layouts);
        let most_at_once = if tokens.are_on_disk() { 1 } else { rayon::current_num_threads() };
        let files_at_once = ((room / FILE_ROOM) as usize).clamp(1, most_at_once);
        let (seq_len, budget) = (self.settings.seq_len, &**self.budget);
        let stream = |number| Stream {
            tokens,
            number,
            seq_len,
            origins,
            ids_of_codes,
            budget,
            files_at_once,
        };
        let streams: Vec<_> = (0..layouts.len()).map(stream).collect();
        let shards = self.shards(&streams, target, room)?;
        let units = tokens.placing.start_of(layouts.len());
        self.progress.begin(Phase::Writing, Some(units * tokens.unit.bytes() as u64));

        let val_count = shards.get(1).map_or(0, Vec::len);
        let written = [Split::Train, Split::Val].into_iter().zip(layouts).zip(&shards);
        let written = written.map(|((split, layout), shards)| {
            let place = Place { split, number: 0, count: shards.len(), val_count };
            let (files, index) = rayon::join(
                || self.write_shards(shards, place, target, folder),
                || write_index(split, layout, folder),
            );
            let info = SplitInfo {
                documents: layout.parts,
                tokens: target.map_or(0, |_| layout.length),
                rows: seq_len.map(|row| layout.length / row),
                files: files?,
            };
            Ok(((split, info), index?))
        });
        written.collect()
    }

    fn shards<'s>(
        &self,
        streams: &'s [Stream],
        target: Option<Target>,
        room: u64,
    ) -> Result<Vec<Vec<Shard<'s>>>> {
        let cut = target.map_or(Cut::Records, |target| target.format().cut());
        let size = target.and_then(|target| target.shard_tokens()).unwrap_or(u64::MAX);
        let shards =
            streams.iter().map(|stream| stream.shards(cut, size).take(MAX_SHARDS + 1).collect());
        let shards: Vec<Vec<_>> = shards.collect::<Result<_>>()?;
        let count = shards.iter().map(Vec::len).sum::<usize>() as u64;
        if count > MAX_SHARDS as u64 {
            let message = format!(
                "--shard-tokens would make more files than the limit of {}",
                grouped(MAX_SHARDS as u64)
            );
            return Err(Error::usage(message, "give a larger count, such as 100M"));
        }
        self.budget.check_room(
            room,
            &format!("a list of {}", counted(count, "shard")),
            count * SHARD_ENTRY_BYTES,
        )?;
        let warnings =
            shards.iter().filter_map(|shards| target?.format().warning(&target?, shards));
        warnings.min().into_iter().for_each(|warning| self.progress.notice(warning));
        Ok(shards)
    }

    fn write_shards(
        &self,
        shards: &[Shard],
        place: Place,
        target: Option<Target>,
        folder: Option<&Folder>,
    ) -> Result<Vec<FileInfo>> {
        let mut written = Vec::new();
        // A few at a time, since each holds a file open and some pieces in memory.
        for group in shards.chunks(shards.first().map_or(1, |first| first.stream.files_at_once)) {
            let write = |(at, shard)| {
                self.write_shard(
                    shard,
                    Place { number: written.len() + at, ..place },
                    target,
                    folder,
                )
            };
            for files in group.par_iter().enumerate().map(write).collect::<Vec<_>>() {
                written.push(files?);
            }
            let Shard { stream, tokens, .. } = &group[group.len() - 1];
            stream.tokens.release(stream.number, tokens.end)?;
        }
        let mut list = Files::new(folder);
        if let Some(target) = target {
            let data_files: Vec<_> =
                shards.iter().zip(written.iter().map(|files| &files[0])).collect();
            target.format().write_list(&target, &data_files, &mut list)?;
        }
        Ok(written.into_iter().flatten().chain(list.written).collect())
    }

    fn write_shard(
        &self,
        shard: &Shard,
        place: Place,
        target: Option<Target>,
        folder: Option<&Folder>,
    ) -> Result<Vec<FileInfo>> {
        let (path, mut files) =
            (self.path(target, place).expect("tokens have a target"), Files::new(folder));
        let Some(target) = target else {
            // Text passes through whatever the type.
            files.add_array(&path, &[], shard, Dtype::Uint16)?;
            return Ok(files.written);
        };
        let format = target.format();
        format.write(&target, shard, &path, &mut files)?;
        if let Some(mask_path) = format.mask_path(&path).filter(|_| self.settings.has_mask()) {
            files.add_mask(&mask_path, shard)?;
        }
        files.written[0].tokens = Some(shard.len());
        files.written[0].records = (format.cut() == Cut::Records).then_some(shard.record_count());
        Ok(files.written)
    }
}

fn write_index(split: Split, layout: &Layout, folder: Option<&Folder>) -> Result<FileInfo> {
    store::stage(folder, &index::path(split), |out| {
        let mut last_end = 0;
        for placed in layout.items.all() {
            let Placed { end, item } = placed.map_err(io::Error::other)?;
            if !item.is_padding() {
                let Item { length, offset, origin, line, hash, .. } = item;
                let padding_before = (end - length - std::mem::replace(&mut last_end, end)) as u32;
                out.write_all(
                    &Entry { end, padding_before, offset, origin, line, hash }.to_bytes(),
                )?;
            }
        }
        Ok(())
    })
}
