//! A split as a writer sees it: a run of tokens, which is also a run of records.

use std::io;
use std::ops::Range;
use std::sync::Mutex;

use super::piece::Piece;
use super::records::{Records, Run};
use crate::base::ranges::ranges;
use crate::io::memory::{Budget, Slab};
use crate::io::spill::Scratch;
use crate::job::Source;
use crate::work::Tokens;
use crate::work::index::Origins;
use crate::work::layout::{JoinedLayout, Placed};
use crate::work::segment::Unit;
use crate::{Result, Split};

pub(crate) struct Stream<'a> {
    pub tokens: &'a Tokens<'a>,
    pub split: usize,
    pub seq_len: Option<u64>,
    pub origins: &'a Origins,
    /// For `-t char`: the id of each code point.
    pub ids_of_codes: Option<&'a [u32]>,
    pub budget: &'a Budget,
    /// So many files are written side by side, and share the memory.
    pub files_at_once: usize,
    /// The buffers for pieces of arrays, which are used again.
    pub spare_buffers: Mutex<Vec<Slab<u8>>>,
}

/// Which file of which split.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub split: Split,
    /// For `--val-per-source`. The number and the count are then among the files of this source.
    pub source: Option<&'a Source>,
    pub number: usize,
    pub count: usize,
    /// The shards of the validation split.
    pub val_count: usize,
}

impl Place<'_> {
    /// The split as paths name it, in a format that has this word for validation.
    pub fn word(self, val: &str) -> String {
        match (self.split, self.source) {
            (Split::Train, _) => "train".into(),
            (Split::Val, None) => val.into(),
            (Split::Val, Some(source)) => format!("{val}_{}", source.word_in_paths()),
        }
    }
}

/// What goes into one file, or a part of that.
pub(crate) struct Shard<'a> {
    pub stream: &'a Stream<'a>,
    pub tokens: Range<u64>,
    /// Empty unless the format cuts between records.
    pub records: Range<u64>,
}

impl<'a> Stream<'a> {
    pub fn layout(&self) -> &'a JoinedLayout {
        &self.tokens.placement.layouts[self.split]
    }

    pub fn unit(&self) -> Unit {
        self.tokens.placement.unit
    }

    pub fn scratch_for_one_file(&self) -> Scratch {
        self.tokens.placement.scratch.divided_by(self.files_at_once)
    }

    pub fn records(&self) -> Records<'a> {
        Records { layout: self.layout(), seq_len: self.seq_len }
    }

    pub fn shard(&'a self, Run { tokens, records }: Run) -> Shard<'a> {
        Shard { stream: self, tokens, records }
    }

    pub(in crate::output) fn piece(&self, tokens: Range<u64>) -> io::Result<Piece> {
        let mut units =
            Vec::with_capacity((tokens.end - tokens.start) as usize * self.unit().bytes());
        let append = |run: &[u8]| units.extend_from_slice(run);
        self.tokens.gather(self.split, tokens.clone(), append).map_err(io::Error::other)?;
        if let Some(ids) = self.ids_of_codes {
            for unit in units.chunks_exact_mut(self.unit().bytes()) {
                let code = unit.first_chunk_mut().expect("a code point has four bytes");
                *code = ids[u32::from_le_bytes(*code) as usize].to_le_bytes();
            }
        }
        Ok(Piece { start: tokens.start, unit: self.unit(), units })
    }

    /// The parts of items that make up these tokens.
    pub(in crate::output) fn parts(
        &self,
        tokens: Range<u64>,
    ) -> io::Result<impl Iterator<Item = io::Result<Placed>>> {
        let parts = self.layout().parts_of(tokens).map_err(io::Error::other)?;
        Ok(parts.map(|part| part.map_err(io::Error::other)))
    }
}

impl<'a> Shard<'a> {
    pub fn len(&self) -> u64 {
        self.tokens.end - self.tokens.start
    }

    pub fn record_count(&self) -> u64 {
        self.records.end - self.records.start
    }

    /// The tokens of each record.
    pub(in crate::output) fn places(&self) -> impl Iterator<Item = io::Result<Range<u64>>> {
        let Stream { seq_len, .. } = *self.stream;
        let rows = seq_len.map(|row| ranges(self.tokens.clone(), row).map(Ok));
        let items = self.stream.layout().range(seq_len.map_or(self.records.clone(), |_| 0..0));
        let items = items.map(|placed| Ok(placed.map_err(io::Error::other)?.place()));
        rows.into_iter().flatten().chain(items)
    }

    /// How many tokens each record has.
    pub(in crate::output) fn lengths(&self) -> impl Iterator<Item = io::Result<u64>> {
        self.places().map(|place| place.map(|place| place.end - place.start))
    }

    /// Runs of about `size` tokens, and of `most_records` at most.
    pub(super) fn runs(
        &self,
        size: u64,
        most_records: u64,
    ) -> impl Iterator<Item = Result<Self>> + use<'a> {
        let stream = self.stream;
        let runs =
            stream.records().runs(self.records.clone(), self.tokens.start, size, most_records);
        runs.map(|run| run.map(|run| stream.shard(run)))
    }
}
