//! Lays the arranged items out in files.
//!
//! A file is a range of its split's tokens, found by prefix sums. It is made in pieces of fixed
//! size: threads gather pieces side by side, and append them in order.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex};

use tokmill_encode::Width;

use crate::config::{Dtype, Settings};
use crate::index::{self, Entry};
use crate::manifest::{FileInfo, SplitInfo};
use crate::progress::{Phase, Progress};
use crate::segment::Item;
use crate::store::{Folder, StagedFile};
use crate::words::grouped;
use crate::{Error, Result, Split};

const PIECE_TOKENS: u64 = 1 << 19;
const PIECE_ENTRIES: u64 = 1 << 15;
/// Shard numbers have six digits, so that names sort in reading order.
const MAX_SHARDS: u64 = 1_000_000;

pub(super) struct Writer<'a> {
    pub settings: &'a Settings,
    /// Of the ids in the items.
    pub width: Width,
    pub dtype: Dtype,
    pub folder: &'a Folder,
    pub progress: &'a Progress,
}

/// A split's items, and where each ends in its tokens.
struct Layout<'a> {
    split: Split,
    items: &'a [Item<'a>],
    ends: Vec<u64>,
}

impl Layout<'_> {
    fn tokens(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }
}

struct PlannedFile<'a> {
    path: String,
    layout: &'a Layout<'a>,
    /// Whether it holds index entries, and not tokens.
    is_index: bool,
    /// The tokens or entries that it holds.
    range: Range<u64>,
    turn: Mutex<Turn>,
    turn_changed: Condvar,
}

#[derive(Default)]
struct Turn {
    /// How many tokens or entries have had their turn.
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

    fn name(&self, split: Split, shard: u64) -> String {
        let Settings { format, name, shard_tokens, .. } = self.settings;
        format.layout().file_name(name.as_deref(), split, shard_tokens.map(|_| shard))
    }

    /// Stages each split's token files and index. Returns the splits and the index files.
    pub fn write(
        &self,
        splits: &[(Split, &[Item])],
    ) -> Result<(BTreeMap<Split, SplitInfo>, Vec<FileInfo>)> {
        let layouts: Vec<_> =
            splits.iter().map(|&(split, items)| self.layout(split, items)).collect();
        let mut files = Vec::new();
        for layout in &layouts {
            self.plan_files(layout, &mut files)?;
        }
        let tokens: u64 = layouts.iter().map(Layout::tokens).sum();
        self.progress.begin(Phase::Writing, Some(tokens * self.dtype.width().bytes() as u64));
        self.write_pieces(&files)?;

        let info = |layout: &Layout| {
            let (documents, tokens) = (layout.items.len() as u64, layout.tokens());
            (layout.split, SplitInfo { documents, tokens, files: Vec::new() })
        };
        let (mut infos, mut indexes) =
            (layouts.iter().map(info).collect::<BTreeMap<_, _>>(), Vec::new());
        for PlannedFile { layout, is_index, range, turn, .. } in files {
            let file = turn.into_inner().unwrap().outcome.expect("every piece had its turn")?;
            match infos.get_mut(&layout.split).filter(|_| !is_index) {
                Some(split) => {
                    split.files.push(FileInfo { tokens: Some(range.end - range.start), ..file })
                }
                None => indexes.push(file),
            }
        }
        Ok((infos, indexes))
    }

    fn layout<'i>(&self, split: Split, items: &'i [Item<'i>]) -> Layout<'i> {
        let ends = items.iter().scan(0, |end, item| {
            *end += (item.payload.len() / self.width.bytes()) as u64;
            Some(*end)
        });
        Layout { split, items, ends: ends.collect() }
    }

    fn plan_files<'l>(&self, layout: &'l Layout, files: &mut Vec<PlannedFile<'l>>) -> Result<()> {
        let shard_tokens = self.settings.shard_tokens.unwrap_or(u64::MAX);
        let shards = layout.tokens().div_ceil(shard_tokens);
        if shards > MAX_SHARDS {
            let (shards, limit) = (grouped(shards), grouped(MAX_SHARDS));
            let message =
                format!("--shard-tokens would make {shards} files, over the limit of {limit}");
            return Err(Error::usage(message, "give a larger count, such as 100M"));
        }
        let mut plan = |path, is_index, range| {
            let (turn, turn_changed) = Default::default();
            files.push(PlannedFile { path, layout, is_index, range, turn, turn_changed });
        };
        for (range, shard) in ranges(0..layout.tokens(), shard_tokens).zip(0..) {
            plan(self.name(layout.split, shard), false, range);
        }
        plan(index::path(layout.split), true, 0..layout.items.len() as u64);
        Ok(())
    }

    /// Pieces are claimed in order, so the one whose turn it is always has a thread.
    fn write_pieces(&self, files: &[PlannedFile]) -> Result<()> {
        let pieces = files.iter().flat_map(|file| {
            let size = if file.is_index { PIECE_ENTRIES } else { PIECE_TOKENS };
            ranges(file.range.clone(), size).map(move |piece| (file, piece))
        });
        let pieces: Vec<_> = pieces.collect();
        let next_piece = AtomicUsize::new(0);
        rayon::broadcast(|_| {
            let mut bytes = Vec::new();
            while let Some((file, piece)) = pieces.get(next_piece.fetch_add(1, Relaxed)) {
                bytes.clear();
                match file.is_index {
                    true => gather_entries(file.layout, piece, &mut bytes),
                    false => self.gather_tokens(file.layout, piece, &mut bytes),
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

    fn gather_tokens(&self, layout: &Layout, piece: &Range<u64>, out: &mut Vec<u8>) {
        let first = layout.ends.partition_point(|&end| end <= piece.start);
        let bytes = |tokens: u64| tokens as usize * self.width.bytes();
        let format = self.settings.format.layout();
        let mut at = piece.start;
        for (item, &end) in layout.items[first..].iter().zip(&layout.ends[first..]) {
            let from_here = &item.payload[item.payload.len() - bytes(end - at)..];
            let stop = end.min(piece.end);
            format.write(&from_here[..bytes(stop - at)], self.width, self.dtype, out);
            at = stop;
            if at == piece.end {
                break;
            }
        }
        self.progress.advance(out.len());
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

fn gather_entries(layout: &Layout, piece: &Range<u64>, out: &mut Vec<u8>) {
    for number in piece.start as usize..piece.end as usize {
        let (record, end_token) = (layout.items[number].record, layout.ends[number]);
        let entry =
            Entry { end_token, origin: record.origin, line: record.line, hash: record.hash };
        out.extend(entry.to_bytes());
    }
}

fn ranges(whole: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    let starts = whole.clone().step_by(size.try_into().unwrap_or(usize::MAX));
    starts.map(move |start| start..whole.end.min(start.saturating_add(size)))
}
