//! Takes segments in any order for the log, and knows which are still needed.
//!
//! None is needed after the first failure, or after the point where those so far meet a limit.
//! Segments that come later can only move that point forward. So all before it always finishes, and
//! the outcome is that of reading on one thread.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::RwLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Job;
use crate::job::Amount;
use crate::work::Log;
use crate::work::segment::{Extent, Position, Segment};
use crate::{Error, Result};

/// Is told of what has been encoded so far, and of the most that the job reads.
pub(crate) type Watch<'a> = &'a (dyn Fn(Amount, Amount) + Sync);

pub(crate) struct Collector<'a> {
    pub log: &'a Log,
    pub job: &'a Job<'a>,
    watch: Watch<'a>,
    /// The sum of the groups' limits.
    limit: Amount,
    /// The documents and the tokens that this run has encoded.
    encoded: [AtomicU64; 2],
    /// It changes only for a limit or a failure, so threads seldom wait for each other.
    state: RwLock<State>,
}

struct State {
    /// One for each input group.
    groups: Vec<Prefix>,
    /// No group is needed from this position on, since a failure before it is sure to count.
    horizon: Position,
    /// A failure of the log itself, which stops the run wherever in the input it comes.
    breakdown: Option<Error>,
}

/// What is done of one input group.
struct Prefix {
    limit: Amount,
    /// Each stretch of finished segments by its start, with its end and what it holds. With no
    /// limit, only those of earlier runs are listed, since a run makes no segment twice.
    done: BTreeMap<Position, (Position, Amount)>,
    total: Amount,
    /// Nothing of the group is needed from this position on.
    horizon: Position,
    failure: Option<Error>,
}

impl<'a> Collector<'a> {
    /// Counts what the log has already as done.
    pub fn new(log: &'a Log, job: &'a Job, watch: Watch<'a>) -> Result<Self> {
        let groups = job.outline.groups.iter().map(|group| {
            let Range { start, end } = Extent::of_inputs(group.inputs.clone()).positions;
            let (limit, horizon) = (group.limit, if log.is_complete() { start } else { end });
            Prefix {
                limit,
                done: BTreeMap::new(),
                total: Amount::default(),
                horizon,
                failure: None,
            }
        });
        let mut groups = Vec::from_iter(groups);
        log.each_done(|positions, amount| {
            if let Some(prefix) = groups.get_mut(group_of(job, &positions.start)) {
                prefix.add(positions, amount);
            }
        })?;
        let limit = groups.iter().fold(Amount::default(), |sum, prefix| sum.plus(prefix.limit));
        let state = State { groups, horizon: [u32::MAX; _], breakdown: None };
        Ok(Self { log, job, watch, limit, encoded: Default::default(), state: RwLock::new(state) })
    }

    /// Whether anything from this position to the end of its group may be needed.
    pub fn goes_on_to(&self, position: &Position) -> bool {
        let (group, state) = (group_of(self.job, position), self.state.read().unwrap());
        self.job.progress.interrupt.check().is_ok()
            && state
                .groups
                .get(group)
                .is_some_and(|prefix| *position < prefix.horizon.min(state.horizon))
    }

    /// Whether some of an extent, which lies within one group, is needed and not yet done.
    pub fn wants(&self, Extent { positions, .. }: &Extent) -> bool {
        let group = group_of(self.job, &positions.start);
        self.goes_on_to(&positions.start)
            && self.state.read().unwrap().groups[group].end_of_done(&positions.start)
                < positions.end
    }

    /// Whether the group that an extent lies in stops at a limit.
    pub fn has_limit(&self, extent: &Extent) -> bool {
        self.job.outline.groups[group_of(self.job, &extent.positions.start)].has_limit()
    }

    pub fn add(&self, extent: &Extent, segment: Segment) {
        let (positions, amount) = (extent.positions.clone(), segment.amount());
        if !self.wants(extent) && segment.failure.is_none() {
            return;
        }
        let appended = self.log.append(positions.clone(), &segment);
        if appended.is_err() || segment.failure.is_some() || self.has_limit(extent) {
            self.note(positions, amount, appended.map(|()| segment.failure));
        }
        let documents = self.encoded[0].fetch_add(amount.documents, Relaxed);
        let tokens = self.encoded[1].fetch_add(amount.tokens, Relaxed);
        (self.watch)(amount.plus(Amount { documents, tokens }), self.limit);
    }

    /// Moves the horizons. `appended` is the log's own failure, or else any of the segment.
    fn note(&self, positions: Range<Position>, amount: Amount, appended: Result<Option<Error>>) {
        let State { groups, horizon, breakdown } = &mut *self.state.write().unwrap();
        let prefix = &mut groups[group_of(self.job, &positions.start)];
        match appended {
            Err(error) => {
                *horizon = Position::default();
                breakdown.get_or_insert(error);
            }
            Ok(Some(failure)) if positions.start < prefix.horizon => {
                (prefix.horizon, prefix.failure) = (positions.start, Some(failure));
                if prefix.limit == Amount::UNLIMITED {
                    *horizon = positions.start.min(*horizon);
                }
            }
            Ok(Some(_)) => {}
            Ok(None) => prefix.add(positions, amount),
        }
    }

    /// Ends an extent with an error, as if a record had met it.
    pub fn fail(&self, extent: &Extent, error: Error) {
        self.add(extent, Segment { failure: Some(error), ..Segment::default() });
    }

    /// Whether the job is sure to fail.
    pub fn has_failed(&self) -> bool {
        self.state.read().unwrap().horizon != [u32::MAX; _]
    }

    /// Returns the first failure in each group, which counts only if no limit is met before it.
    pub fn finish(self) -> Result<Vec<Option<Error>>> {
        let State { groups, breakdown, .. } = self.state.into_inner().unwrap();
        self.job.progress.interrupt.check()?;
        breakdown.map_or(Ok(groups.into_iter().map(|prefix| prefix.failure).collect()), Err)
    }
}

fn group_of(job: &Job, position: &Position) -> usize {
    job.outline.groups.partition_point(|group| group.inputs.end <= position[0] as usize)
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
