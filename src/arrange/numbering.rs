//! Documents are numbered in input order, after the filters and before dedup. Their numbers decide
//! their sources and their sort keys.

use crate::base::hash;
use crate::work::layout::Item;

/// Which documents are of which source. A further copy has its number raised by `count`.
#[derive(Default)]
pub(crate) struct Numbering {
    /// For each input group, the number of its first document, and its source.
    pub groups: Vec<(u64, Option<usize>)>,
    pub count: u64,
}

impl Numbering {
    fn group_of(&self, item: &Item) -> (u64, Option<usize>) {
        let number = self.original(item);
        let after = self.groups.partition_point(|&(first, _)| first <= number);
        self.groups[..after].last().copied().unwrap_or_default()
    }

    pub fn source_of(&self, item: &Item) -> Option<usize> {
        self.group_of(item).1
    }

    /// The place of an item's document among those of its group.
    pub fn place_in_group(&self, item: &Item) -> u64 {
        self.original(item) - self.group_of(item).0
    }

    /// The number of the document that an item is a copy of.
    pub fn original(&self, item: &Item) -> u64 {
        if item.number < self.count { item.number } else { item.number % self.count.max(1) }
    }

    /// The key that places this copy of a document in the shuffle. `item` is its first copy.
    pub fn sort_key(&self, seed: u64, item: &Item, copy: u64) -> u64 {
        let (first, source) = self.group_of(item);
        hash::of_words([seed, source.unwrap_or(0) as u64, item.number - first, copy])
    }
}
