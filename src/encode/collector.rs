//! Takes segments in any order for the log, and knows which are still needed.
//!
//! None is needed after the first failure, or after the point where those so far meet a limit.
//! Segments that come later can only move that point forward. So all before it always finishes, and
//! the outcome is that of reading on one thread.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use crate::base::progress::Progress;
use crate::engine::forecast::Forecast;
use crate::work::Log;
use crate::work::segment::{Amount, Extent, Position, Segment};
use crate::{Error, Result};

pub(crate) struct Collector<'a> {
    log: &'a Log,
    progress: &'a Progress,
    forecast: Option<&'a Forecast<'a>>,
    prefix: Mutex<Prefix>,
}

struct Prefix {
    limit: Amount,
    /// Each stretch of finished segments by its start, with its end and what it holds.
    done: BTreeMap<Position, (Position, Amount)>,
    total: Amount,
    /// Nothing is needed from here on.
    horizon: Position,
    failure: Option<Error>,
    /// What stops the run, wherever in the input it comes.
    breakdown: Option<Error>,
}

impl<'a> Collector<'a> {
    /// Counts what the log has of `inputs` as done.
    pub fn new(
        log: &'a Log,
        inputs: &Extent,
        limit: Amount,
        forecast: Option<&'a Forecast<'a>>,
        progress: &'a Progress,
    ) -> Result<Self> {
        let (done, total, failure, breakdown) = Default::default();
        let horizon = if log.is_complete() { inputs.positions.start } else { inputs.positions.end };
        let mut prefix = Prefix { limit, done, total, horizon, failure, breakdown };
        log.each_done(|positions, amount| {
            if inputs.positions.contains(&positions.start) {
                prefix.add(positions, amount);
            }
        })?;
        Ok(Self { log, progress, forecast, prefix: Mutex::new(prefix) })
    }

    /// Whether anything from this position on may be needed.
    pub fn goes_on_to(&self, position: &Position) -> bool {
        self.progress.interrupt.check().is_ok() && *position < self.prefix.lock().unwrap().horizon
    }

    pub fn wants(&self, Extent { positions, .. }: &Extent) -> bool {
        self.goes_on_to(&positions.start)
            && self.prefix.lock().unwrap().end_of_done(&positions.start) < positions.end
    }

    pub fn add(&self, extent: &Extent, mut segment: Segment) {
        let positions = extent.positions.clone();
        if !self.wants(extent) && segment.failure.is_none() {
            return;
        }
        let appended = self.log.append(positions.clone(), &segment);
        let mut prefix = self.prefix.lock().unwrap();
        match (appended, segment.failure.take()) {
            (Err(error), _) => {
                prefix.horizon = Position::default();
                prefix.breakdown.get_or_insert(error);
            }
            (Ok(()), Some(failure)) if positions.start < prefix.horizon => {
                (prefix.horizon, prefix.failure) = (positions.start, Some(failure));
            }
            (Ok(()), Some(_)) => {}
            (Ok(()), None) => prefix.add(positions, segment.amount()),
        }
        let (total, limit) = (prefix.total, prefix.limit);
        drop(prefix);
        self.forecast.inspect(|forecast| forecast.check(self.log, total, limit));
    }

    /// Returns the first failure, which counts only if no limit is met before it.
    pub fn finish(self) -> Result<Option<Error>> {
        let Prefix { failure, breakdown, .. } = self.prefix.into_inner().unwrap();
        self.progress.interrupt.check()?;
        breakdown.map_or(Ok(failure), Err)
    }
}

impl Prefix {
    /// `position` itself, unless it lies in a finished stretch.
    fn end_of_done(&self, position: &Position) -> Position {
        let before = self.done.range(..=*position).next_back();
        before.map_or(*position, |(_, (end, _))| *end.max(position))
    }

    fn add(&mut self, Range { mut start, mut end }: Range<Position>, mut amount: Amount) {
        if start >= self.horizon || self.end_of_done(&start) > start {
            return;
        }
        self.total = self.total.plus(amount);
        if let Some((after_end, more)) = self.done.remove(&end) {
            (end, amount) = (after_end, amount.plus(more));
        }
        let before = self.done.range(..start).next_back().filter(|(_, (end, _))| *end == start);
        if let Some((&before_start, &(_, more))) = before {
            (start, amount) = (before_start, amount.plus(more));
        }
        self.done.insert(start, (end, amount));

        while let Some(last) = self.done.last_entry().filter(|_| self.total.meets(self.limit)) {
            let (end, amount) = *last.get();
            self.horizon = self.horizon.min(end);
            if !self.total.minus(amount).meets(self.limit) {
                break;
            }
            self.total = self.total.minus(amount);
            last.remove();
        }
    }
}
