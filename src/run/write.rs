//! Lays the arranged items out in files.
//!
//! A file is a range of its split's units, found by prefix sums: tokens, or for an untokenized
//! format, bytes. It is made in pieces of fixed size: threads gather pieces side by side, and append
//! them in order.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex};

use tokmill_encode::Width;

use crate::config::Settings;
use crate::format::Layout;
use crate::index::{self, Entry};
use crate::manifest::{FileInfo, SplitInfo};
use crate::progress::{Phase, Progress};
use crate::segment::Item;
use crate::store::{Folder, StagedFile};
use crate::words::grouped;
use crate::{Error, Result, Split};

const PIECE_UNITS: u64 = 1 << 19;
const PIECE_ENTRIES: u64 = 1 << 15;
/// Shard numbers have six digits, so that names sort in reading order.
const MAX_SHARDS: u64 = 1_000_000;

pub(super) struct Writer<'a> {
    pub settings: &'a Settings,
    /// Of the ids in the items.
    pub width: Width,
    pub layout: Layout,
    pub folder: &'a Folder,
    pub progress: &'a Progress,
}

/// A split's items, and where each ends in its units.
struct Stream<'a> {
    split: Split,
    items: &'a [Item<'a>],
    ends: Vec<u64>,
}

impl Stream<'_> {
    fn units(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }
}

struct PlannedFile<'a> {
    path: String,
    stream: &'a Stream<'a>,
    /// Whether it holds index entries, and not data.
    is_index: bool,
    /// The units or entries that it holds.
    range: Range<u64>,
    turn: Mutex<Turn>,
    turn_changed: Condvar,
}

#[derive(Default)]
struct Turn {
    /// How many units or entries have had their turn.
    done: u64,
    open: Option<StagedFile>,
    /// Once the file is finished, or has failed.
    outcome: Option<Result<FileInfo>>,
}

impl Writer<'_> {
    /// Refuses, before any work, to replace somebody else's files.
    pub fn check_names(&self) -> Result<()> {
        let splits = [Some(Split::Train), self.settings.has_val().then_some(Split::Val)];
        splits
            .into_iter()
            .flatten()
            .try_for_each(|split| self.folder.check_free(&self.name(split, 0)))
    }

    /// In the items.
    fn unit_bytes(&self) -> usize {
        self.layout.dtype().map_or(1, |_| self.width.bytes())
    }

    fn name(&self, split: Split, shard: u64) -> String {
        let Settings { name, shard_tokens, .. } = self.settings;
        self.layout.file_name(name.as_deref(), split, shard_tokens.map(|_| shard))
    }

    /// Stages each split's data files and index. Returns the splits and the index files.
    pub fn write(
        &self,
        splits: &[(Split, &[Item])],
    ) -> Result<(BTreeMap<Split, SplitInfo>, Vec<FileInfo>)> {
        let streams: Vec<_> =
            splits.iter().map(|&(split, items)| self.stream(split, items)).collect();
        let mut files = Vec::new();
        for stream in &streams {
            self.plan_files(stream, &mut files)?;
        }
        let units: u64 = streams.iter().map(Stream::units).sum();
        let dtype = self.layout.dtype();
        self.progress.begin(
            Phase::Writing,
            Some(units * dtype.map_or(1, |dtype| dtype.width().bytes() as u64)),
        );
        self.write_pieces(&files)?;

        let info = |stream: &Stream| {
            let (documents, tokens) =
                (stream.items.len() as u64, dtype.map_or(0, |_| stream.units()));
            (stream.split, SplitInfo { documents, tokens, files: Vec::new() })
        };
        let (mut infos, mut indexes) =
            (streams.iter().map(info).collect::<BTreeMap<_, _>>(), Vec::new());
        for PlannedFile { stream, is_index, range, turn, .. } in files {
            let file = turn.into_inner().unwrap().outcome.expect("every piece had its turn")?;
            match infos.get_mut(&stream.split).filter(|_| !is_index) {
                Some(split) => split
                    .files
                    .push(FileInfo { tokens: dtype.map(|_| range.end - range.start), ..file }),
                None => indexes.push(file),
            }
        }
        Ok((infos, indexes))
    }

    fn stream<'i>(&self, split: Split, items: &'i [Item<'i>]) -> Stream<'i> {
        let ends = items.iter().scan(0, |end, item| {
            *end += (item.payload.len() / self.unit_bytes()) as u64;
            Some(*end)
        });
        Stream { split, items, ends: ends.collect() }
    }

    fn plan_files<'l>(&self, stream: &'l Stream, files: &mut Vec<PlannedFile<'l>>) -> Result<()> {
        let shard_tokens = self.settings.shard_tokens.unwrap_or(u64::MAX);
        let shards = stream.units().div_ceil(shard_tokens);
        if shards > MAX_SHARDS {
            let (shards, limit) = (grouped(shards), grouped(MAX_SHARDS));
            let message =
                format!("--shard-tokens would make {shards} files, over the limit of {limit}");
            return Err(Error::usage(message, "give a larger count, such as 100M"));
        }
        let mut plan = |path, is_index, range| {
            let (turn, turn_changed) = Default::default();
            files.push(PlannedFile { path, stream, is_index, range, turn, turn_changed });
        };
        for (range, shard) in ranges(0..stream.units(), shard_tokens).zip(0..) {
            plan(self.name(stream.split, shard), false, range);
        }
        plan(index::path(stream.split), true, 0..stream.items.len() as u64);
        Ok(())
    }

    /// Pieces are claimed in order, so the one whose turn it is always has a thread.
    fn write_pieces(&self, files: &[PlannedFile]) -> Result<()> {
        let pieces = files.iter().flat_map(|file| {
            let size = if file.is_index { PIECE_ENTRIES } else { PIECE_UNITS };
            ranges(file.range.clone(), size).map(move |piece| (file, piece))
        });
        let pieces: Vec<_> = pieces.collect();
        let next_piece = AtomicUsize::new(0);
        rayon::broadcast(|_| {
            let mut bytes = Vec::new();
            while let Some((file, piece)) = pieces.get(next_piece.fetch_add(1, Relaxed)) {
                bytes.clear();
                match file.is_index {
                    true => gather_entries(file.stream, piece, &mut bytes),
                    false => self.gather_units(file.stream, piece, &mut bytes),
                }
                if !self.append_in_turn(file, piece, &bytes) {
                    next_piece.fetch_max(pieces.len(), Relaxed);
                }
            }
        });
        let mut failures = files.iter().filter_map(|file| {
            file.turn.lock().unwrap().outcome.take_if(|outcome| outcome.is_err())?.err()
        });
        failures.next().map_or(Ok(()), Err)
    }

    fn gather_units(&self, stream: &Stream, piece: &Range<u64>, out: &mut Vec<u8>) {
        let first = stream.ends.partition_point(|&end| end <= piece.start);
        let bytes = |units: u64| units as usize * self.unit_bytes();
        let mut at = piece.start;
        for (item, &end) in stream.items[first..].iter().zip(&stream.ends[first..]) {
            let from_here = &item.payload[item.payload.len() - bytes(end - at)..];
            let stop = end.min(piece.end);
            let part = &from_here[..bytes(stop - at)];
            match self.layout {
                Layout::Tokens(format, dtype) => format.write(part, self.width, dtype, out),
                Layout::Text(_) => out.extend_from_slice(part),
            }
            at = stop;
            if at == piece.end {
                break;
            }
        }
        self.progress.advance(out.len() as u64);
    }

    /// False if the file has failed.
    fn append_in_turn(&self, file: &PlannedFile, piece: &Range<u64>, bytes: &[u8]) -> bool {
        let is_early = |turn: &mut Turn| file.range.start + turn.done < piece.start;
        let mut turn = file.turn_changed.wait_while(file.turn.lock().unwrap(), is_early).unwrap();
        if turn.outcome.is_none() {
            let staged = turn.open.take().map_or_else(|| self.folder.create(&file.path), Ok);
            match staged.and_then(|mut staged| staged.append(bytes).map(|()| staged)) {
                Ok(staged) if piece.end < file.range.end => turn.open = Some(staged),
                last => turn.outcome = Some(last.and_then(StagedFile::finish)),
            }
        }
        turn.done += piece.end - piece.start;
        file.turn_changed.notify_all();
        !matches!(turn.outcome, Some(Err(_)))
    }
}

fn gather_entries(stream: &Stream, piece: &Range<u64>, out: &mut Vec<u8>) {
    for number in piece.start as usize..piece.end as usize {
        let (record, end) = (stream.items[number].record, stream.ends[number]);
        let entry = Entry { end, origin: record.origin, line: record.line, hash: record.hash };
        out.extend(entry.to_bytes());
    }
}

fn ranges(whole: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    let starts = whole.clone().step_by(size.try_into().unwrap_or(usize::MAX));
    starts.map(move |start| start..whole.end.min(start.saturating_add(size)))
}
