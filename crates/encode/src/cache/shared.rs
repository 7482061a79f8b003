//! Keeps the short table that all threads use, and replaces it when the text has moved on.
//!
//! No entry ever leaves that table, so after a change of language it would be full of the wrong
//! words. Threads count the time that they lose to its misses as *wear*. Once that is several times
//! the cost of filling a table, an empty one takes its place.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use arc_swap::{ArcSwap, Guard};

use super::short::ShortTable;

/// The wear of a hit in a second slot, of one in the wide table, and of a pre-token that is merged.
pub(super) const SECOND_SLOT_WEAR: u64 = 1;
pub(super) const WIDE_HIT_WEAR: u64 = 4;
pub(super) const MERGE_WEAR: u64 = 32;
const MAX_WEAR_PER_SLOT: u64 = 8 * MERGE_WEAR;

pub(crate) struct SharedCache {
    bytes: usize,
    current: ArcSwap<Generation>,
    /// The last table that was worn out. The next waits for its memory.
    retired: Mutex<Weak<Generation>>,
}

pub(crate) struct Generation {
    pub(super) table: ShortTable,
    /// The wear at which this table is replaced. It is 0 for a stand-in, which goes as soon as it can.
    max_wear: u64,
    wear: AtomicU64,
}

impl Generation {
    /// A table with next to no memory, which serves until there is a real one.
    fn stand_in() -> Arc<Self> {
        Arc::new(Self { table: ShortTable::new(0), max_wear: 0, wear: 0.into() })
    }

    /// Takes over a thread's count of wear, if that is worth a write that all threads see.
    pub(super) fn take_wear(&self, wear: &mut u64) {
        if *wear > self.max_wear / 4096 {
            self.wear.fetch_add(std::mem::take(wear), Relaxed);
        }
    }

    fn is_worn_out(&self) -> bool {
        self.wear.load(Relaxed) >= self.max_wear
    }
}

impl SharedCache {
    pub fn new(bytes: usize) -> Self {
        Self { bytes, current: Generation::stand_in().into(), retired: Mutex::default() }
    }

    /// The table for the next text. This never waits for another thread.
    pub fn table(&self) -> Guard<Arc<Generation>> {
        let current = self.current.load();
        if !current.is_worn_out() {
            return current;
        }
        drop(current);
        self.renew();
        self.current.load()
    }

    #[cold]
    fn renew(&self) {
        let Ok(mut retired) = self.retired.try_lock() else { return };
        let is_stand_in = match &**self.current.load() {
            current if current.is_worn_out() => current.max_wear == 0,
            _ => return,
        };
        if !is_stand_in {
            *retired = Arc::downgrade(&self.current.swap(Generation::stand_in()));
        }
        if retired.strong_count() == 0 {
            let table = ShortTable::new(self.bytes);
            let max_wear = table.buckets().slot_count() * MAX_WEAR_PER_SLOT;
            self.current.store(Arc::new(Generation { table, max_wear, wear: 0.into() }));
        }
    }
}

#[test]
fn a_worn_table_is_replaced_once_no_thread_uses_it() {
    let cache = SharedCache::new(1 << 12);
    let slots = || cache.table().table.buckets().slot_count();
    let first = cache.table();
    first.take_wear(&mut (128 * MAX_WEAR_PER_SLOT - 1));
    assert!(Arc::ptr_eq(&first, &cache.table()));
    first.take_wear(&mut 100);
    assert_eq!(slots(), 2);
    drop(first);
    assert_eq!(slots(), 128);
    assert!(!cache.table().is_worn_out());
}
