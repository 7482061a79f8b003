//! How often each distinct pre-token occurs. All threads add to it, each to one shard at a time.
//!
//! ```text
//! slot, 8 bytes:  | hash: 24 bits | offset of the entry, plus one: 40 bits |
//! entry:          | count: 8 bytes | length: 4 bytes | the word |
//! ```

use std::hash::{BuildHasher, Hasher};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::fast::RandomState;

use crate::cpu::prefetch_at;
use crate::table::Table;

pub(super) const SHARDS: usize = 64;
const HEADER_BYTES: usize = 12;
const OFFSET_MASK: u64 = (1 << 40) - 1;
/// A shard begins with a page of each.
const FIRST_SLOTS: usize = 512;
const FIRST_ENTRY_BYTES: usize = 4096;

/// How many distinct words there are, and their length in all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// The distinct words.
    pub words: u64,
    /// Their bytes.
    pub bytes: u64,
}

impl Size {
    /// The most memory that [`WordCounts`] takes for them. A table that grows is held twice for a moment.
    pub fn counting_bytes(self) -> u64 {
        let first_pages = SHARDS * (8 * FIRST_SLOTS + FIRST_ENTRY_BYTES);
        first_pages as u64 + 24 * self.words + 2 * (HEADER_BYTES as u64 * self.words + self.bytes)
    }
}

/// The words would have had this size, which is not allowed.
#[derive(Clone, Copy, Debug)]
pub struct Full(pub Size);

/// The counts of all threads.
pub struct WordCounts {
    shards: Vec<Mutex<Shard>>,
    hasher: RandomState,
    words: AtomicU64,
    bytes: AtomicU64,
    allows: Box<dyn Fn(Size) -> bool + Send + Sync>,
}

#[repr(align(128))]
struct Shard {
    slots: Table<u64>,
    used_slots: usize,
    entries: Table<u8>,
    used_bytes: usize,
}

/// Occurrences of a word that are on their way to its shard.
#[derive(Clone, Copy)]
pub(super) struct Addition<'a> {
    pub word: &'a [u8],
    pub hash: u64,
    pub count: u64,
}

/// A shard takes its slot from the lowest bits of a hash, and keeps the highest.
pub(super) fn shard_of(hash: u64) -> usize {
    (hash >> 32) as usize % SHARDS
}

impl WordCounts {
    /// It takes a new word only if `allows` is true of the size that it would have then.
    pub fn new(allows: impl Fn(Size) -> bool + Send + Sync + 'static) -> Self {
        let shard = |_| {
            let slots = Table::with_small_pages(FIRST_SLOTS);
            let entries = Table::with_small_pages(FIRST_ENTRY_BYTES);
            Mutex::new(Shard { slots, used_slots: 0, entries, used_bytes: 0 })
        };
        let (hasher, words, bytes) = Default::default();
        let shards = (0..SHARDS).map(shard).collect();
        Self { shards, hasher, words, bytes, allows: Box::new(allows) }
    }

    /// The size so far.
    pub fn size(&self) -> Size {
        Size { words: self.words.load(Relaxed), bytes: self.bytes.load(Relaxed) }
    }

    #[inline]
    pub(super) fn hash(&self, word: &[u8]) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(word);
        hasher.finish()
    }

    /// All `additions` must belong to this shard.
    pub(super) fn add<'a>(
        &self,
        shard: usize,
        additions: impl Iterator<Item = Addition<'a>> + Clone,
    ) -> Result<(), Full> {
        let shard = &mut *self.shards[shard].lock().unwrap();
        shard.prefetch(additions.clone().map(|addition| addition.hash));
        for Addition { word, hash, count } in additions {
            match shard.find(word, hash) {
                Ok(offset) => {
                    let total = shard.entry(offset).1 + count;
                    shard.entries[offset..][..8].copy_from_slice(&total.to_le_bytes());
                }
                Err(slot) => {
                    self.admit(word)?;
                    shard.insert(slot, Addition { word, hash, count });
                    if 4 * shard.used_slots > 3 * shard.slots.len() {
                        shard.double_slots(|word| self.hash(word));
                    }
                }
            }
        }
        Ok(())
    }

    fn admit(&self, word: &[u8]) -> Result<(), Full> {
        let length = word.len() as u64;
        let words = self.words.fetch_add(1, Relaxed) + 1;
        let size = Size { words, bytes: self.bytes.fetch_add(length, Relaxed) + length };
        if (self.allows)(size) { Ok(()) } else { Err(Full(size)) }
    }

    /// Calls `visit` with each word and its count, in any order, and frees the memory as it goes.
    pub(super) fn drain(self, mut visit: impl FnMut(&[u8], u64)) {
        for shard in self.shards {
            let shard = shard.into_inner().unwrap();
            shard.all_entries().for_each(|(_, word, count)| visit(word, count));
        }
    }
}

impl Shard {
    /// Starts loading the first slot of each hash, and then the entry that it points to.
    fn prefetch(&self, hashes: impl Iterator<Item = u64> + Clone) {
        let (slots, entries) = (&*self.slots, &*self.entries);
        let places = hashes.map(|hash| hash as usize & (slots.len() - 1));
        places.clone().for_each(|place| prefetch_at(slots, place));
        for offset in places.map(|place| (slots[place] & OFFSET_MASK) as usize) {
            prefetch_at(entries, offset.wrapping_sub(1));
            prefetch_at(entries, offset + 2 * HEADER_BYTES);
        }
    }

    #[inline(always)]
    fn entry(&self, offset: usize) -> (&[u8], u64) {
        let (count, rest) = self.entries[offset..].split_first_chunk().expect("it has a header");
        let (length, rest) = rest.split_first_chunk().expect("it has a header");
        (&rest[..u32::from_le_bytes(*length) as usize], u64::from_le_bytes(*count))
    }

    /// Each entry's offset, word and count.
    fn all_entries(&self) -> impl Iterator<Item = (usize, &[u8], u64)> {
        let mut next = 0;
        (0..self.used_slots).map(move |_| {
            let (offset, (word, count)) = (next, self.entry(next));
            next += HEADER_BYTES + word.len();
            (offset, word, count)
        })
    }

    /// The offset of the word's entry, or else the free slot where it belongs.
    #[inline(always)]
    fn find(&self, word: &[u8], hash: u64) -> Result<usize, usize> {
        let (slots, mut place) = (&*self.slots, hash as usize);
        loop {
            place &= slots.len() - 1;
            let Some(offset) = ((slots[place] & OFFSET_MASK) as usize).checked_sub(1) else {
                return Err(place);
            };
            if (slots[place] ^ hash) & !OFFSET_MASK == 0 && self.entry(offset).0 == word {
                return Ok(offset);
            }
            place += 1;
        }
    }

    fn insert(&mut self, slot: usize, Addition { word, hash, count }: Addition) {
        let (start, end) = (self.used_bytes, self.used_bytes + HEADER_BYTES + word.len());
        if end > self.entries.len() {
            let mut larger = Table::with_small_pages(4 * end);
            larger[..start].copy_from_slice(&self.entries[..start]);
            self.entries = larger;
        }
        let length = u32::try_from(word.len()).expect("no text has four gigabytes");
        let entry = &mut self.entries[start..end];
        entry[..8].copy_from_slice(&count.to_le_bytes());
        entry[8..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
        entry[HEADER_BYTES..].copy_from_slice(word);
        self.slots[slot] = slot_for(hash, start);
        (self.used_slots, self.used_bytes) = (self.used_slots + 1, end);
    }

    fn double_slots(&mut self, hash_of: impl Fn(&[u8]) -> u64) {
        let count = 2 * self.slots.len();
        // The entries alone say where each word belongs, so the old slots can go first.
        self.slots = Table::with_small_pages(1);
        let mut slots = Table::with_small_pages(count);
        // A page that is read before it is written would be mapped twice.
        slots.fill(0);
        for (offset, word, _) in self.all_entries() {
            let hash = hash_of(word);
            let mut place = hash as usize & (count - 1);
            while slots[place] != 0 {
                place = (place + 1) & (count - 1);
            }
            slots[place] = slot_for(hash, offset);
        }
        self.slots = slots;
    }
}

fn slot_for(hash: u64, offset: usize) -> u64 {
    hash & !OFFSET_MASK | (offset as u64 + 1)
}
