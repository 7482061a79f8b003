//! Divides each split into shards, has the format write them, and adds our own index.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use tokmill_encode::Width;

use super::Job;
use crate::config::Dtype;
use crate::format::{Cut, Files, Kind, Place, Shard, Stream, Target};
use crate::index::{self, Entry};
use crate::manifest::{FileInfo, SplitInfo};
use crate::progress::Phase;
use crate::store::Folder;
use crate::words::grouped;
use crate::{Error, Result, Split};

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

    /// Refuses, before any work, to replace somebody else's files.
    pub(super) fn check_names(&self, target: Option<Target>, folder: &Folder) -> Result<()> {
        let splits = [Some(Split::Train), self.has_val.then_some(Split::Val)].into_iter().flatten();
        let first = |split| Place { split, number: 0, count: 1, val_count: self.has_val.into() };
        splits
            .filter_map(|split| self.path(target, first(split)))
            .try_for_each(|path| folder.check_free(&path))
    }

    /// Stages each split's files. Returns the splits and the index files.
    pub(super) fn write_splits(
        &self,
        streams: &[(Split, Stream)],
        target: Option<Target>,
        width: Width,
        folder: &Folder,
    ) -> Result<(BTreeMap<Split, SplitInfo>, Vec<FileInfo>)> {
        let cut = target.map_or(Cut::Records, |target| target.format().cut());
        let size = target.and_then(|target| target.shard_tokens()).unwrap_or(u64::MAX);
        let shards: Vec<Vec<_>> = streams
            .iter()
            .map(|(_, stream)| stream.shards(cut, size).take(MAX_SHARDS + 1).collect())
            .collect();
        if shards.iter().map(Vec::len).sum::<usize>() > MAX_SHARDS {
            let message = format!(
                "--shard-tokens would make more files than the limit of {}",
                grouped(MAX_SHARDS as u64)
            );
            return Err(Error::usage(message, "give a larger count, such as 100M"));
        }
        let warnings =
            shards.iter().filter_map(|shards| target?.format().warning(&target?, shards));
        BTreeSet::from_iter(warnings)
            .into_iter()
            .take(1)
            .for_each(|warning| self.progress.notice(warning));
        let units: u64 = streams.iter().map(|(_, stream)| stream.len()).sum();
        self.progress
            .begin(Phase::Writing, Some(units * target.map_or(1, |_| width.bytes() as u64)));

        let val_count = shards.get(1).map_or(0, Vec::len);
        let written = streams.par_iter().zip(&shards).map(|((split, stream), shards)| {
            let place = Place { split: *split, number: 0, count: shards.len(), val_count };
            let (files, index) = rayon::join(
                || self.write_shards(shards, place, target, folder),
                || write_index(*split, stream, folder),
            );
            let info = SplitInfo {
                documents: stream.items.iter().filter(|item| !item.is_padding()).count() as u64,
                tokens: target.map_or(0, |_| stream.len()),
                rows: self.settings.seq_len.map(|row| stream.len() / row),
                files: files?,
            };
            Ok(((*split, info), index?))
        });
        written.collect::<Vec<Result<_>>>().into_iter().collect()
    }

    fn write_shards(
        &self,
        shards: &[Shard],
        place: Place,
        target: Option<Target>,
        folder: &Folder,
    ) -> Result<Vec<FileInfo>> {
        let mut written = Vec::new();
        // A few at a time, since each holds a file open and some pieces in memory.
        for group in shards.chunks(rayon::current_num_threads()) {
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
        folder: &Folder,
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
        if let Some(mask_path) = format.mask_path(&path).filter(|_| self.settings.reading.loss_mask)
        {
            files.add_mask(&mask_path, shard)?;
        }
        files.written[0].tokens = Some(shard.len());
        files.written[0].records =
            (format.cut() == Cut::Records).then_some(shard.records.len() as u64);
        Ok(files.written)
    }
}

fn write_index(split: Split, stream: &Stream, folder: &Folder) -> Result<FileInfo> {
    folder.stage(&index::path(split), |out| {
        let mut last_end = 0;
        for (number, item) in stream.items.iter().enumerate().filter(|(_, item)| !item.is_padding())
        {
            let (place, record) = (stream.item(number), item.record);
            let padding_before = (place.start - std::mem::replace(&mut last_end, place.end)) as u32;
            let (origin, line, hash) = (record.origin, record.line, record.hash);
            out.write_all(
                &Entry { end: place.end, padding_before, offset: item.offset, origin, line, hash }
                    .to_bytes(),
            )?;
        }
        Ok(())
    })
}
