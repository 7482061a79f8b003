//! The best pairs of tokens, with their counts. Its memory does not grow with the text.
//!
//! A pair gets all its occurrences from the merge that makes the newer of its tokens, and can only
//! lose them from then on. So a pair that has once been below the *floor* stays there, and can be
//! forgotten. The floor rises whenever there are too many pairs. If those above it run out, the
//! [merger](super::merger) counts all pairs anew.

use std::collections::BinaryHeap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use foldhash::HashMap;

use super::tokens::Pair;

/// A pair's count, and then its tokens with their bits flipped. The highest is merged first.
type Priority = u128;

/// Every pair that occurs has at least this priority.
const LOWEST_FLOOR: Priority = 1 << 64;

pub(super) struct Pairs {
    tracked: HashMap<u64, Tracked>,
    /// A priority here may be higher than its pair has by now, or be that of a forgotten pair.
    queue: BinaryHeap<Priority>,
    floor: Priority,
}

struct Tracked {
    count: u64,
    /// Its stretch of the merger's list of seams.
    seams: Range<usize>,
}

fn key_of([left, right]: Pair) -> u64 {
    u64::from(left) << 32 | u64::from(right)
}

fn priority(key: u64, count: u64) -> Priority {
    u128::from(count) << 64 | u128::from(!key)
}

impl Pairs {
    /// The most memory for each pair that is held at once, while the table and the queue grow.
    pub const BYTES_EACH: u64 = 160;

    pub fn new() -> Self {
        Self { tracked: HashMap::default(), queue: BinaryHeap::new(), floor: LOWEST_FLOOR }
    }

    pub fn has_forgotten_any(&self) -> bool {
        self.floor > LOWEST_FLOOR
    }

    #[inline]
    pub fn is_above_floor(&self, pair: Pair, count: u64) -> bool {
        priority(key_of(pair), count) >= self.floor
    }

    pub fn add(&mut self, pair: Pair, count: u64, seams: Range<usize>) {
        self.tracked.insert(key_of(pair), Tracked { count, seams });
        self.queue.push(priority(key_of(pair), count));
    }

    #[inline]
    pub fn subtract(&mut self, pair: Pair, count: u64) {
        if let Entry::Occupied(mut entry) = self.tracked.entry(key_of(pair)) {
            entry.get_mut().count -= count;
            if priority(key_of(pair), entry.get().count) < self.floor {
                entry.remove();
            }
        }
    }

    /// Removes the best pair, and returns it with its seams.
    pub fn take_best(&mut self) -> Option<(Pair, Range<usize>)> {
        loop {
            let queued = self.queue.pop()?;
            let key = !(queued as u64);
            let Entry::Occupied(entry) = self.tracked.entry(key) else { continue };
            match priority(key, entry.get().count) {
                current if current < queued => self.queue.push(current),
                _ => return Some(([(key >> 32) as u32, key as u32], entry.remove().seams)),
            }
        }
    }

    /// Forgets all but the best `kept` pairs, once there are twice as many.
    pub fn trim(&mut self, kept: usize) {
        if self.queue.len() < 2 * kept {
            return;
        }
        let mut best = std::mem::take(&mut self.queue).into_vec();
        best.clear();
        best.extend(self.tracked.iter().map(|(&key, tracked)| priority(key, tracked.count)));
        if best.len() > kept {
            self.floor = *best.select_nth_unstable_by(kept - 1, |one, other| other.cmp(one)).1;
            best.truncate(kept);
            self.tracked.retain(|&key, tracked| priority(key, tracked.count) >= self.floor);
        }
        self.queue = best.into();
    }
}
