//! A split as a writer sees it: a run of tokens, which is also a run of records.

use std::io;
use std::ops::Range;

use super::piece::Piece;
use crate::format::Cut;
use crate::index::Origins;
use crate::layout::{Layout, Placed, ranges};
use crate::memory::Budget;
use crate::work::Tokens;
use crate::{Result, Split};

pub(crate) struct Stream<'a> {
    pub tokens: &'a Tokens<'a>,
    /// Which of their layouts it is.
    pub number: usize,
    pub seq_len: Option<u64>,
    pub origins: &'a Origins,
    /// For `-t char`: the id of each code point.
    pub ids_of_codes: Option<&'a [u32]>,
    pub budget: &'a Budget,
    /// So many files share the memory.
    pub files_at_once: usize,
}

/// Which file of which split.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub split: Split,
    pub number: usize,
    pub count: usize,
    /// The shards of the validation split.
    pub val_count: usize,
}

/// What goes into one file, or a part of that.
pub(crate) struct Shard<'a> {
    pub stream: &'a Stream<'a>,
    pub tokens: Range<u64>,
    /// Empty unless the format cuts between records.
    pub records: Range<u64>,
}

impl<'a> Stream<'a> {
    pub fn layout(&self) -> &'a Layout {
        self.tokens.placing.layouts[self.number]
    }

    pub fn len(&self) -> u64 {
        self.layout().length
    }

    /// No record has more tokens.
    pub(super) fn longest_record(&self) -> u64 {
        self.seq_len.unwrap_or(self.layout().longest)
    }

    fn record(&self, number: u64) -> Result<Range<u64>> {
        match self.seq_len {
            Some(row) => Ok(number * row..(number + 1) * row),
            None => Ok(self.layout().items.get(number)?.place()),
        }
    }

    pub fn shards(
        &'a self,
        cut: Cut,
        size: u64,
    ) -> Box<dyn Iterator<Item = Result<Shard<'a>>> + 'a> {
        if cut != Cut::Records && self.seq_len.is_none() {
            let shard = |tokens| Ok(Shard { stream: self, tokens, records: 0..0 });
            return Box::new(ranges(0..self.len(), size).map(shard));
        }
        let records = self.seq_len.map_or(self.layout().items.len(), |row| self.len() / row);
        Box::new(
            Shard { stream: self, tokens: 0..self.len(), records: 0..records }.runs(size, u64::MAX),
        )
    }

    pub(in crate::format) fn piece(&self, tokens: Range<u64>) -> io::Result<Piece> {
        let mut units =
            self.tokens.gather(self.number, tokens.clone()).map_err(io::Error::other)?;
        if let Some(ids) = self.ids_of_codes {
            for unit in units.chunks_exact_mut(self.tokens.unit.bytes()) {
                let code = unit.first_chunk_mut().expect("a code point has four bytes");
                *code = ids[u32::from_le_bytes(*code) as usize].to_le_bytes();
            }
        }
        Ok(Piece { start: tokens.start, unit: self.tokens.unit, units })
    }

    /// The parts of items that make up these tokens.
    pub(in crate::format) fn parts(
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
    pub(in crate::format) fn places(&self) -> impl Iterator<Item = io::Result<Range<u64>>> {
        let Stream { seq_len, .. } = *self.stream;
        let rows = seq_len.map(|row| ranges(self.tokens.clone(), row).map(Ok));
        let items =
            self.stream.layout().items.values(seq_len.map_or(self.records.clone(), |_| 0..0));
        let items = items.map(|placed| Ok(placed.map_err(io::Error::other)?.place()));
        rows.into_iter().flatten().chain(items)
    }

    /// How many tokens each record has.
    pub(in crate::format) fn lengths(&self) -> impl Iterator<Item = io::Result<u64>> {
        self.places().map(|place| place.map(|place| place.end - place.start))
    }

    /// Run k has the records that start in the k-th `size` tokens; or is several, if those are more
    /// than `most_records`. No run is empty.
    pub(super) fn runs(
        &self,
        size: u64,
        most_records: u64,
    ) -> impl Iterator<Item = Result<Self>> + use<'a> {
        let (stream, origin, mut left) = (self.stream, self.tokens.start, self.records.clone());
        let run = move |left: Range<u64>| {
            let start = stream.record(left.start)?.start;
            let limit = origin.saturating_add(((start - origin) / size + 1).saturating_mul(size));
            let after = match stream.seq_len {
                Some(row) => limit.div_ceil(row),
                None => stream.layout().items.partition_point(|placed| placed.end < limit)? + 1,
            };
            // Empty documents at the very end join the last run.
            let is_last = after >= left.end || stream.record(after)?.start == stream.len();
            let after = if is_last { left.end } else { after };
            let records = left.start..after.min(left.start.saturating_add(most_records));
            Ok(Self { stream, tokens: start..stream.record(records.end - 1)?.end, records })
        };
        std::iter::from_fn(move || {
            let run: Result<Self> = (!left.is_empty()).then(|| run(left.clone()))?;
            left.start = run.as_ref().map_or(left.end, |run| run.records.end);
            Some(run)
        })
    }
}
