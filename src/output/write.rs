//! Divides each split into shards, has the format write them, and adds our own index.

use std::io::{self, Write};

use super::folder::{self, Folder};
use super::format::{Cut, Files, Kind, Place, Records, Run, Shard, Stream, Target};
use crate::arrange::numbering::Numbering;
use crate::arrange::per_source::{self, Section};
use crate::base::parallel;
use crate::base::progress::Phase;
use crate::base::words::{counted, grouped};
use crate::io::memory::open_files_limit;
use crate::job::Job;
use crate::job::manifest::{FileInfo, SplitInfo};
use crate::work::Tokens;
use crate::work::index::{self, Entry, FILE_ENTRIES, Origins};
use crate::work::layout::{JoinedLayout, Size};
use crate::work::segment::Unit;
use crate::{Error, Result, Split};

/// The memory for a shard's entries in the manifest and the journal.
const SHARD_ENTRY_BYTES: u64 = 3 << 10;
/// A file that is written beside others gets the least of these two amounts of memory.
const FILE_BYTES: u64 = 256 << 20;
const FILE_BYTES_PER_TOKEN: u64 = 256;
/// Writing a shard has about half so many files open.
const SHARD_FILES: usize = 8;
/// Most formats number shards with five digits, and loaders sort them by name.
const MAX_SHARDS: usize = 100_000;

/// For each split, the files of each shard. A shard's data file is its first.
pub(crate) type ShardFiles = [Vec<Vec<FileInfo>>; 2];

/// A shard that is yet to be written.
pub(crate) struct PlannedShard {
    run: Run,
    /// For `--val-per-source`.
    in_source: Option<PlaceInSource>,
}

/// Which shard of which source's validation, and how many that has.
#[derive(Clone, Copy)]
struct PlaceInSource {
    source: usize,
    number: usize,
    count: usize,
}

/// Writes the data files of a job.
#[derive(Clone, Copy)]
pub(crate) struct Writer<'a> {
    pub job: &'a Job<'a>,
    /// `None` for a format of text.
    pub target: Option<Target<'a>>,
    /// For `-t char`, where the log has code points: the character of each id.
    pub alphabet: Option<&'a [char]>,
    /// With no folder, the files are only measured.
    pub folder: Option<&'a Folder>,
}

impl<'a> Writer<'a> {
    /// Where shards end, and how many tokens each is to have.
    pub fn sharding(self, split: Split) -> (Cut, u64) {
        let settings = self.job.settings;
        let (cut, size) = match settings.format.kind() {
            Kind::Tokens(format) => {
                (format.cut(), self.target.and_then(|target| target.shard_tokens()))
            }
            Kind::Text(format) => (Cut::Records, format.shard_bytes(settings, split)),
        };
        (cut, size.unwrap_or(u64::MAX))
    }

    fn path(self, place: Place) -> Option<String> {
        let settings = self.job.settings;
        match settings.format.kind() {
            Kind::Tokens(format) => Some(format.path(&self.target?, place)),
            Kind::Text(format) => Some(format.path(settings, place)),
        }
    }

    /// The path of the first data file of each split, or of each source's validation.
    pub fn first_paths(self) -> Vec<String> {
        let settings = self.job.settings;
        let val_sources = match settings.val_per_source {
            true => Vec::from_iter(settings.sources.iter().map(Some)),
            false => vec![None; self.job.outline.has_val.into()],
        };
        let val_count = val_sources.len();
        let first = |split, source| Place { split, source, number: 0, count: 1, val_count };
        let val = val_sources.into_iter().map(|source| first(Split::Val, source));
        [first(Split::Train, None)]
            .into_iter()
            .chain(val)
            .filter_map(|place| self.path(place))
            .collect()
    }

    /// The unit for padding, as it would stand in the log.
    pub fn padding(self, unit: Unit) -> Vec<u8> {
        let pad = self.target.and_then(|target| target.tokenizer.pad).unwrap_or(0);
        let mut bytes = Vec::new();
        if let Some(width) = unit.width {
            width.push(
                self.alphabet.map_or(pad, |alphabet| alphabet[pad as usize].into()),
                &mut bytes,
            );
        }
        bytes.resize(unit.bytes(), 0);
        bytes
    }

    /// The shards of each split that begin in these layouts. It stops once they are too many.
    pub fn shards(
        self,
        layouts: &[JoinedLayout; 2],
        numbering: &Numbering,
    ) -> Result<[Vec<PlannedShard>; 2]> {
        let [train, val] =
            Split::ALL.map(|split| self.shards_of(split, &layouts[split as usize], numbering));
        Ok([train?, val?])
    }

    fn shards_of(
        self,
        split: Split,
        layout: &JoinedLayout,
        numbering: &Numbering,
    ) -> Result<Vec<PlannedShard>> {
        let records = Records { layout, seq_len: self.job.settings.seq_len };
        let (cut, size) = self.sharding(split);
        if split == Split::Train || !self.job.settings.val_per_source {
            let runs = records.shards(cut, size).take(MAX_SHARDS + 1);
            return runs.map(|run| Ok(PlannedShard { run: run?, in_source: None })).collect();
        }
        let mut all = Vec::new();
        for Section { source, items, tokens } in per_source::sections(layout, numbering)? {
            let runs = records.shards_of(tokens.clone(), items, tokens.start, cut, size);
            let runs = runs.take(MAX_SHARDS + 1 - all.len()).collect::<Result<Vec<_>>>()?;
            let count = runs.len();
            all.extend(runs.into_iter().enumerate().map(|(number, run)| PlannedShard {
                run,
                in_source: Some(PlaceInSource { source, number, count }),
            }));
        }
        Ok(all)
    }

    /// Refuses a job whose splits have so many shards, if that is too many.
    pub fn check_count(self, [train, val]: [usize; 2], free_bytes: u64) -> Result<()> {
        if train + val > MAX_SHARDS {
            let limit = grouped(MAX_SHARDS as u64);
            let message = format!("--shard-tokens would make more files than the limit of {limit}");
            return Err(Error::usage(message, "give a larger count, such as 100M"));
        }
        let shards = (train + val) as u64;
        let what = format!("a list of {}", counted(shards, "shard"));
        self.job.budget.check_fits(free_bytes, &what, shards * SHARD_ENTRY_BYTES)
    }

    /// Stages `shards`. In each split they are numbered from `first`, and the job has `count`.
    pub fn write_shards(
        self,
        tokens: &Tokens,
        origins: &Origins,
        shards: [Vec<PlannedShard>; 2],
        first: [usize; 2],
        count: [usize; 2],
    ) -> Result<ShardFiles> {
        let placement = tokens.placement;
        self.job
            .progress
            .begin(Phase::Writing, Some(placement.units() * placement.unit.bytes() as u64));
        let ids_of_codes = self.alphabet.filter(|_| self.target.is_some()).map(ids_of_codes);
        let mut written = ShardFiles::default();
        for (split, planned) in shards.into_iter().enumerate() {
            let (runs, in_sources): (Vec<_>, Vec<_>) =
                planned.into_iter().map(|shard| (shard.run, shard.in_source)).unzip();
            let stream = Stream {
                tokens,
                split,
                seq_len: self.job.settings.seq_len,
                origins,
                ids_of_codes: ids_of_codes.as_deref(),
                budget: self.job.budget,
                files_at_once: files_at_once(tokens, &runs),
                spare_buffers: Default::default(),
            };
            let shards = Vec::from_iter(runs.into_iter().map(|run| stream.shard(run)));
            for group in shards.chunks(stream.files_at_once) {
                let span = group[0].tokens.start..group[group.len() - 1].tokens.end;
                if group.len() > 1 {
                    tokens.prefetch(split, span.clone())?;
                }
                let numbered = group.iter().zip(written[split].len()..);
                written[split].extend(parallel::map(numbered, |(shard, at)| {
                    let mut place = Place {
                        split: Split::ALL[split],
                        source: None,
                        number: first[split] + at,
                        count: count[split],
                        val_count: count[1],
                    };
                    if let Some(PlaceInSource { source, number, count }) = in_sources[at] {
                        let source = Some(&self.job.settings.sources[source]);
                        place = Place { source, number, count, ..place };
                    }
                    let mut files = self.write_shard(shard, place)?;
                    files[0].source = place.source.map(|source| source.name.clone());
                    Ok::<_, Error>(files)
                })?);
                tokens.release(split, span.end)?;
            }
            parallel::drop_all(std::mem::take(&mut *stream.spare_buffers.lock().unwrap()));
        }
        Ok(written)
    }

    fn write_shard(self, shard: &Shard, place: Place) -> Result<Vec<FileInfo>> {
        let path = self.path(place).expect("tokens have a target");
        if let Kind::Text(format) = self.job.settings.format.kind() {
            let mut files = Files::new(self.folder, None);
            format.write(shard, &path, &mut files)?;
            let mut files = files.into_list();
            // A reader finds a document's file by these counts, where a split has several.
            files[0].records = files[0].records.or(place.source.map(|_| shard.record_count()));
            return Ok(files);
        }
        let target = self.target.expect("tokens have a target");
        let format = target.format();
        let mut files =
            Files::new(self.folder, format.mask_path(&path).filter(|_| target.settings.has_mask()));
        format.write(&target, shard, &path, &mut files)?;
        let mut files = files.into_list();
        files[0].tokens = Some(shard.len());
        files[0].records = (format.cut() == Cut::Records).then_some(shard.record_count());
        Ok(files)
    }

    /// Gives the format's warning, if it has one, about shards of these sizes.
    pub fn warn(self, splits: &[Vec<Vec<FileInfo>>]) {
        let Some(target) = self.target else { return };
        let sizes = |shards: &[Vec<FileInfo>]| {
            Vec::from_iter(shards.iter().filter_map(|files| files[0].tokens))
        };
        let warnings = splits
            .iter()
            .flat_map(|shards| by_source(shards))
            .filter_map(|shards| target.format().warning(&target, &sizes(shards)));
        if let Some(warning) = warnings.min() {
            self.job.progress.notice(warning);
        }
    }

    /// Writes any list that the format has of a split's shards.
    pub fn close_split(self, size: Size, shards: Vec<Vec<FileInfo>>) -> Result<SplitInfo> {
        let mut list = Files::new(self.folder, None);
        if let Some(target) = self.target {
            for shards in by_source(&shards) {
                let data_files = Vec::from_iter(shards.iter().map(|files| &files[0]));
                target.format().write_list(&target, &data_files, &mut list)?;
            }
        }
        Ok(SplitInfo {
            documents: size.parts,
            tokens: self.target.map_or(0, |_| size.tokens),
            rows: self.job.settings.seq_len.map(|row| size.tokens / row),
            files: shards.into_iter().flatten().chain(list.into_list()).collect(),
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
            // The entries are still unread if an earlier run has written the file.
            own.try_for_each(|entry| entry.map(drop))?;
        }
        Ok(files)
    }
}

/// The shards of a split that a loader reads together: all, or those of each source.
fn by_source(shards: &[Vec<FileInfo>]) -> impl Iterator<Item = &[Vec<FileInfo>]> {
    shards.chunk_by(|one, next| one[0].source == next[0].source)
}

/// How many of these shards are written side by side. Each holds a file open and pieces in memory.
fn files_at_once(tokens: &Tokens, shards: &[Run]) -> usize {
    let longest = shards.iter().map(|run| run.tokens.end - run.tokens.start).max().unwrap_or(0);
    let file_bytes = (longest * FILE_BYTES_PER_TOKEN).clamp(4 << 20, FILE_BYTES);
    let fitting = (tokens.placement.scratch.budget_bytes / file_bytes)
        .min(tokens.max_span() / longest.max(1));
    (fitting as usize)
        .min(shards.len())
        .min(open_files_limit() / SHARD_FILES)
        .clamp(1, rayon::current_num_threads())
}

/// The id of each code point.
fn ids_of_codes(alphabet: &[char]) -> Vec<u32> {
    let mut ids = vec![0; alphabet.last().map_or(0, |&last| last as usize) + 1];
    alphabet.iter().zip(0..).for_each(|(&character, id)| ids[character as usize] = id);
    ids
}
