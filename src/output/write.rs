//! Divides each split into shards, has the format write them, and adds our own index.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rayon::prelude::*;

use super::folder::{self, Folder};
use super::format::{Cut, Files, Kind, Place, Shard, Stream, Target};
use crate::base::progress::Phase;
use crate::base::words::{counted, grouped};
use crate::engine::Job;
use crate::job::Settings;
use crate::job::manifest::{FileInfo, SplitInfo};
use crate::work::Tokens;
use crate::work::index::{self, Entry, FILE_ENTRIES, Origins};
use crate::work::layout::Size;
use crate::{Error, Result, Split};

/// The memory for a shard's entries in the manifest and the journal.
const SHARD_ENTRY_BYTES: u64 = 3 << 10;
/// The least memory for each file that is written beside others.
const FILE_ROOM: u64 = 256 << 20;
/// Most formats number shards with five digits, and loaders sort them by name.
pub(crate) const MAX_SHARDS: usize = 100_000;
pub(crate) const SPLITS: [Split; 2] = [Split::Train, Split::Val];

/// Writes the data files of a job.
#[derive(Clone, Copy)]
pub(crate) struct Writer<'a> {
    pub job: &'a Job<'a>,
    /// `None` for text.
    pub target: Option<Target<'a>>,
    /// With none, the files are only measured.
    pub folder: Option<&'a Folder>,
}

/// Where shards end, and how many tokens each is to have.
pub(crate) fn sharding(settings: &Settings, target: Option<Target>, split: Split) -> (Cut, u64) {
    let (cut, size) = match settings.format.kind() {
        Kind::Tokens(format) => (format.cut(), target.and_then(|target| target.shard_tokens())),
        Kind::Text(format) => (Cut::Records, format.shard_bytes(settings, split)),
    };
    (cut, size.unwrap_or(u64::MAX))
}

impl<'a> Writer<'a> {
    fn path(self, place: Place) -> Option<String> {
        let settings = self.job.settings;
        match settings.format.kind() {
            Kind::Tokens(format) => Some(format.path(&self.target?, place)),
            Kind::Text(format) => Some(format.path(settings, place)),
        }
    }

    /// The first data file of each split.
    pub fn first_paths(self) -> Vec<String> {
        let val_count = self.job.has_val.into();
        let first = |&split| Place { split, number: 0, count: 1, val_count };
        SPLITS[..1 + val_count].iter().filter_map(|split| self.path(first(split))).collect()
    }

    /// One for each layout.
    pub fn streams<'s>(
        self,
        tokens: &'s Tokens,
        origins: &'s Origins,
        ids_of_codes: Option<&'s [u32]>,
    ) -> Vec<Stream<'s>>
    where
        'a: 's,
    {
        let most_at_once = if tokens.are_on_disk() { 1 } else { rayon::current_num_threads() };
        let files_at_once = (tokens.placing.scratch.room / FILE_ROOM) as usize;
        let stream = |number| Stream {
            tokens,
            number,
            seq_len: self.job.settings.seq_len,
            origins,
            ids_of_codes,
            budget: self.job.budget,
            files_at_once: files_at_once.clamp(1, most_at_once),
        };
        (0..tokens.placing.layouts.len()).map(stream).collect()
    }

    /// Stages each split's files. Returns the splits and the index files.
    pub fn write_splits(
        self,
        streams: &[Stream],
    ) -> Result<(BTreeMap<Split, SplitInfo>, Vec<FileInfo>)> {
        let Tokens { placing, unit, .. } = streams[0].tokens;
        let shards =
            streams.iter().map(|stream| self.shards(stream)).collect::<Result<Vec<_>>>()?;
        self.check_count(shards.iter().map(Vec::len).sum(), placing.scratch.room)?;
        self.warn(shards.iter().map(|shards| shards.iter().map(Shard::len).collect()));
        self.job.progress.begin(Phase::Writing, Some(placing.units() * unit.bytes() as u64));

        let (mut splits, mut index_files) = (BTreeMap::new(), Vec::new());
        let val_count = shards.get(1).map_or(0, Vec::len);
        for ((split, layout), shards) in SPLITS.into_iter().zip(placing.layouts).zip(&shards) {
            let place = Place { split, number: 0, count: shards.len(), val_count };
            let (files, index) = rayon::join(
                || self.write_shards(shards, place),
                || self.write_index(split, 0.., index::entries(layout, 0)),
            );
            splits.insert(split, self.close_split(layout.size(), files?)?);
            index_files.extend(index?);
        }
        Ok((splits, index_files))
    }

    /// One more than the limit at most.
    pub fn shards<'s>(self, stream: &'s Stream) -> Result<Vec<Shard<'s>>> {
        let (cut, size) = sharding(self.job.settings, self.target, SPLITS[stream.number]);
        let runs = stream.records().shards(cut, size).take(MAX_SHARDS + 1);
        runs.map(|run| run.map(|run| stream.shard(run))).collect()
    }

    pub fn check_count(self, shards: usize, room: u64) -> Result<()> {
        if shards > MAX_SHARDS {
            let message = format!(
                "--shard-tokens would make more files than the limit of {}",
                grouped(MAX_SHARDS as u64)
            );
            return Err(Error::usage(message, "give a larger count, such as 100M"));
        }
        let what = format!("a list of {}", counted(shards as u64, "shard"));
        self.job.budget.check_fits(room, &what, shards as u64 * SHARD_ENTRY_BYTES)
    }

    /// Takes the tokens in each shard of each split.
    pub fn warn(self, splits: impl Iterator<Item = Vec<u64>>) {
        let warning = |shards: Vec<_>| self.target?.format().warning(&self.target?, &shards);
        splits.filter_map(warning).min().inspect(|words| self.job.progress.notice(words.clone()));
    }

    /// Returns the files of each. `place` is that of the first.
    pub fn write_shards(self, shards: &[Shard], place: Place) -> Result<Vec<Vec<FileInfo>>> {
        let mut written = Vec::new();
        // A few at a time, since each holds a file open and some pieces in memory.
        for group in shards.chunks(shards.first().map_or(1, |first| first.stream.files_at_once)) {
            let first = place.number + written.len();
            let write =
                |(at, shard)| self.write_shard(shard, Place { number: first + at, ..place });
            for files in group.par_iter().enumerate().map(write).collect::<Vec<_>>() {
                written.push(files?);
            }
            let Shard { stream, tokens, .. } = &group[group.len() - 1];
            stream.tokens.release(stream.number, tokens.end)?;
        }
        Ok(written)
    }

    fn write_shard(self, shard: &Shard, place: Place) -> Result<Vec<FileInfo>> {
        let (path, mut files) =
            (self.path(place).expect("tokens have a target"), Files::new(self.folder));
        if let Kind::Text(format) = self.job.settings.format.kind() {
            return format.write(shard, &path, &mut files).map(|()| files.written);
        }
        let target = self.target.expect("tokens have a target");
        let format = target.format();
        format.write(&target, shard, &path, &mut files)?;
        if let Some(mask_path) = format.mask_path(&path).filter(|_| target.settings.has_mask()) {
            files.add_mask(&mask_path, shard)?;
        }
        files.written[0].tokens = Some(shard.len());
        files.written[0].records = (format.cut() == Cut::Records).then_some(shard.record_count());
        Ok(files.written)
    }

    /// Writes any list that the format has of these shards.
    pub fn close_split(self, size: Size, shards: Vec<Vec<FileInfo>>) -> Result<SplitInfo> {
        let mut list = Files::new(self.folder);
        if let Some(target) = self.target {
            let data_files = Vec::from_iter(shards.iter().map(|files| &files[0]));
            target.format().write_list(&target, &data_files, &mut list)?;
        }
        Ok(SplitInfo {
            documents: size.parts,
            tokens: self.target.map_or(0, |_| size.tokens),
            rows: self.job.settings.seq_len.map(|row| size.tokens / row),
            files: shards.into_iter().flatten().chain(list.written).collect(),
        })
    }

    /// Fills the index files of these numbers, for as long as there are entries.
    pub fn write_index(
        self,
        split: Split,
        numbers: impl Iterator<Item = u64>,
        entries: impl Iterator<Item = Result<Entry>>,
    ) -> Result<Vec<FileInfo>> {
        let (mut entries, mut files) = (entries.peekable(), Vec::new());
        for number in numbers {
            if entries.peek().is_none() {
                break;
            }
            let mut own = entries.by_ref().take(FILE_ENTRIES as usize);
            files.push(folder::stage(
                self.folder,
                &index::path(split, number * FILE_ENTRIES),
                |out| {
                    own.try_for_each(|entry| {
                        out.write_all(&entry.map_err(io::Error::other)?.to_bytes())
                    })
                },
            )?);
            // An earlier run may have written the file.
            own.try_for_each(|entry| entry.map(drop))?;
        }
        Ok(files)
    }
}
