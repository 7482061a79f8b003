//! Collects segments in any order, and knows from which point on none is needed.
//!
//! That point is the first failure, or where the segments so far meet a limit. Segments that come
//! later can only move it forward. So all before it always finishes, and the outcome is that of
//! reading on one thread.

use std::collections::BTreeMap;

use crate::segment::Segment;

/// The number of an input, and then of a job within each task that leads to the segment.
pub(super) type Position = Vec<usize>;

#[derive(Clone, Copy, Default)]
pub(super) struct Amount {
    pub documents: u64,
    pub tokens: u64,
}

impl Amount {
    pub const UNLIMITED: Self = Self { documents: u64::MAX, tokens: u64::MAX };

    pub fn meets(self, limit: Self) -> bool {
        self.documents >= limit.documents || self.tokens >= limit.tokens
    }

    pub fn plus(self, other: Self) -> Self {
        Self { documents: self.documents + other.documents, tokens: self.tokens + other.tokens }
    }

    fn minus(self, other: Self) -> Self {
        Self { documents: self.documents - other.documents, tokens: self.tokens - other.tokens }
    }
}

pub(super) struct Prefix {
    limit: Amount,
    segments: BTreeMap<Position, (Segment, Amount)>,
    total: Amount,
    last_needed: Option<Position>,
}

impl Prefix {
    pub fn new(limit: Amount) -> Self {
        Self { limit, segments: BTreeMap::new(), total: Amount::default(), last_needed: None }
    }

    pub fn wants(&self, position: &[usize]) -> bool {
        self.last_needed.as_deref().is_none_or(|last| position <= last)
    }

    pub fn add(&mut self, position: Position, segment: Segment) {
        if !self.wants(&position) {
            return;
        }
        if segment.failure.is_some() {
            self.last_needed = Some(position.clone());
        }
        let tokens = segment.records.iter().map(|record| record.tokens).sum();
        let amount = Amount { documents: segment.records.len() as u64, tokens };
        self.total = self.total.plus(amount);
        self.segments.insert(position, (segment, amount));

        while let Some((last, &(_, amount))) = self.segments.last_key_value() {
            let before = self.total.minus(amount);
            if self.wants(last) && !before.meets(self.limit) {
                if self.total.meets(self.limit) {
                    self.last_needed = Some(last.clone());
                }
                break;
            }
            self.total = before;
            self.segments.pop_last();
        }
    }

    pub fn into_segments(self) -> impl Iterator<Item = (usize, Segment)> {
        self.segments.into_iter().map(|(position, (segment, _))| (position[0], segment))
    }
}
