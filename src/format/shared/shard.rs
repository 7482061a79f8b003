//! A split as a writer sees it: a run of tokens, which is also a run of records.

use std::ops::Range;

use tokmill_encode::Width;

use super::write::ranges;
use crate::Split;
use crate::config::Dtype;
use crate::format::Cut;
use crate::index::Origins;
use crate::progress::Progress;
use crate::segment::Item;

/// Threads make a file in pieces of about so many tokens.
pub(in crate::format) const PIECE_TOKENS: u64 = 1 << 19;

pub(crate) struct Stream<'a> {
    pub items: &'a [Item<'a>],
    /// Where each item ends, in tokens; or in bytes, if they are text.
    pub ends: Vec<u64>,
    /// Of the ids in the items; `None` if they are text.
    width: Option<Width>,
    seq_len: Option<u64>,
    pub origins: &'a Origins,
    progress: &'a Progress,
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

pub(crate) struct Shard<'a> {
    pub stream: &'a Stream<'a>,
    pub tokens: Range<u64>,
    /// Empty unless the format cuts between records.
    pub records: Range<usize>,
}

impl<'a> Stream<'a> {
    pub fn new(
        items: &'a [Item<'a>],
        width: Option<Width>,
        seq_len: Option<u64>,
        origins: &'a Origins,
        progress: &'a Progress,
    ) -> Self {
        let ends = items.iter().scan(0, |end, item| {
            *end += (item.payload.len() / width.map_or(1, Width::bytes)) as u64;
            Some(*end)
        });
        Self { items, ends: ends.collect(), width, seq_len, origins, progress }
    }

    pub fn len(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn item(&self, number: usize) -> Range<u64> {
        number.checked_sub(1).map_or(0, |last| self.ends[last])..self.ends[number]
    }

    fn record_count(&self) -> usize {
        self.seq_len.map_or(self.items.len(), |row| (self.len() / row) as usize)
    }

    pub fn record(&self, number: usize) -> Range<u64> {
        self.seq_len
            .map_or_else(|| self.item(number), |row| number as u64 * row..(number as u64 + 1) * row)
    }

    /// Run k has the records that start in its k-th `size` tokens. No run is empty.
    fn runs(&self, records: Range<usize>, size: u64) -> impl Iterator<Item = Range<usize>> {
        let (origin, mut first) =
            (if records.is_empty() { 0 } else { self.record(records.start).start }, records.start);
        std::iter::from_fn(move || {
            let start = (first < records.end).then(|| self.record(first).start)?;
            let limit = origin.saturating_add(((start - origin) / size + 1).saturating_mul(size));
            let after = match self.seq_len {
                Some(row) => limit.div_ceil(row) as usize,
                // Empty documents at the very end join the last run.
                None if limit >= self.len() => records.end,
                None => self.ends.partition_point(|&end| end < limit) + 1,
            };
            let after = if after < records.end && self.record(after).start == self.len() {
                records.end
            } else {
                after
            };
            Some(std::mem::replace(&mut first, after.min(records.end))..first)
        })
    }

    pub fn shards(
        &'a self,
        cut: Cut,
        shard_tokens: u64,
    ) -> Box<dyn Iterator<Item = Shard<'a>> + 'a> {
        if cut != Cut::Records && self.seq_len.is_none() {
            return Box::new(ranges(0..self.len(), shard_tokens).map(|tokens| Shard {
                stream: self,
                tokens,
                records: 0..0,
            }));
        }
        Box::new(self.runs(0..self.record_count(), shard_tokens).map(|records| {
            let tokens = self.record(records.start).start..self.record(records.end - 1).end;
            Shard { stream: self, tokens, records }
        }))
    }

    /// The parts of items that make up these tokens, each with its place.
    pub fn parts(&self, tokens: Range<u64>) -> impl Iterator<Item = (Range<u64>, Item<'a>)> {
        let first = self.ends.partition_point(|&end| end <= tokens.start);
        let places =
            (first..self.items.len()).map(|number| (self.item(number), self.items[number]));
        places
            .take_while(move |(place, _)| place.start < tokens.end && tokens.start < tokens.end)
            .map(move |(place, item)| {
                let within = place.start.max(tokens.start)..place.end.min(tokens.end);
                let [start, end] = [within.start, within.end].map(|at| (at - place.start) as usize);
                (within, item.slice(start..end, self.width.map_or(1, Width::bytes)))
            })
    }

    /// Appends these tokens as little-endian `dtype`, or these bytes of text.
    pub fn append(&self, tokens: Range<u64>, dtype: Dtype, out: &mut Vec<u8>) {
        self.progress
            .advance((tokens.end - tokens.start) * self.width.map_or(1, Width::bytes) as u64);
        out.reserve((tokens.end - tokens.start) as usize * dtype.width().bytes());
        for (_, Item { payload, .. }) in self.parts(tokens) {
            match (self.width, dtype.width()) {
                (Some(Width::Two), Width::Four) => {
                    out.extend(
                        payload.as_chunks().0.iter().flat_map(|&[low, high]| [low, high, 0, 0]),
                    );
                }
                (Some(Width::Four), Width::Two) => {
                    out.extend(
                        payload.as_chunks().0.iter().flat_map(|&[low, high, _, _]| [low, high]),
                    );
                }
                _ => out.extend_from_slice(payload),
            }
        }
    }

    /// Appends a byte for each of these tokens: 1 to train on it, and 0 not to.
    pub fn append_mask(&self, tokens: Range<u64>, out: &mut Vec<u8>) {
        for (place, item) in self.parts(tokens) {
            match item.is_padding() {
                true => out.resize(out.len() + (place.end - place.start) as usize, 0),
                false => out.extend_from_slice(item.mask),
            }
        }
    }
}

impl Shard<'_> {
    pub fn len(&self) -> u64 {
        self.tokens.end - self.tokens.start
    }

    /// The tokens in each record.
    pub fn lengths(&self) -> impl Iterator<Item = u64> + Clone {
        self.records
            .clone()
            .map(|number| self.stream.record(number))
            .map(|record| record.end - record.start)
    }

    /// The records, in runs of about `tokens`.
    pub fn runs(&self, tokens: u64) -> impl Iterator<Item = Range<usize>> {
        self.stream.runs(self.records.clone(), tokens)
    }
}
