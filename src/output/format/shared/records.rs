//! Divides a layout into shards, and those into smaller runs.

use std::ops::Range;

use crate::Result;
use crate::base::ranges::cut_at_multiples;
use crate::output::format::Cut;
use crate::work::layout::JoinedLayout;

/// A record is a row if there are rows, and else an item.
#[derive(Clone, Copy)]
pub(crate) struct Records<'a> {
    pub layout: &'a JoinedLayout,
    pub seq_len: Option<u64>,
}

pub(crate) struct Run {
    pub tokens: Range<u64>,
    pub records: Range<u64>,
}

impl<'a> Records<'a> {
    /// No record has more tokens than this.
    pub(super) fn longest(self) -> u64 {
        self.seq_len.unwrap_or(self.layout.longest)
    }

    fn place(self, number: u64) -> Result<Range<u64>> {
        match self.seq_len {
            Some(row) => Ok(number * row..(number + 1) * row),
            None => Ok(self.layout.get(number)?.place()),
        }
    }

    /// The shards of the whole layout.
    pub fn shards(self, cut: Cut, size: u64) -> Box<dyn Iterator<Item = Result<Run>> + 'a> {
        self.shards_of(self.layout.tokens.clone(), 0..self.layout.item_count(), 0, cut, size)
    }

    /// The shards of these tokens, which are these items. Sizes count from the token `origin`.
    pub fn shards_of(
        self,
        Range { start, end }: Range<u64>,
        items: Range<u64>,
        origin: u64,
        cut: Cut,
        size: u64,
    ) -> Box<dyn Iterator<Item = Result<Run>> + 'a> {
        if cut != Cut::Records && self.seq_len.is_none() {
            let shards = cut_at_multiples(start - origin..end - origin, size)
                .filter(|tokens| !tokens.is_empty())
                .map(move |tokens| origin + tokens.start..origin + tokens.end);
            return Box::new(shards.map(|tokens| Ok(Run { tokens, records: 0..0 })));
        }
        let all = self.seq_len.map_or(items, |row| start / row..end / row);
        Box::new(self.runs(all, origin, size, u64::MAX))
    }

    /// Run k has the records that start in the k-th `size` tokens from `origin`; or is several, if
    /// those are more than `most_records`. No run is empty.
    pub(super) fn runs(
        self,
        mut left: Range<u64>,
        origin: u64,
        size: u64,
        most_records: u64,
    ) -> impl Iterator<Item = Result<Run>> + use<'a> {
        let run = move |left: Range<u64>| {
            let start = self.place(left.start)?.start;
            let limit = origin.saturating_add(((start - origin) / size + 1).saturating_mul(size));
            let after = match self.seq_len {
                Some(row) => limit.div_ceil(row),
                None => self.layout.count_ending_before(limit)? + 1,
            };
            // Empty documents at the very end join the last run.
            let is_last =
                after >= left.end || self.place(after)?.start == self.place(left.end - 1)?.end;
            let after = if is_last { left.end } else { after };
            let records = left.start..after.min(left.start.saturating_add(most_records));
            Ok(Run { tokens: start..self.place(records.end - 1)?.end, records })
        };
        std::iter::from_fn(move || {
            let run: Result<Run> = (!left.is_empty()).then(|| run(left.clone()))?;
            left.start = run.as_ref().map_or(left.end, |run| run.records.end);
            Some(run)
        })
    }
}
