//! Splits texts on one thread, and counts their pre-tokens.
//!
//! Short pre-tokens are first counted in a table of the thread's own, where a newcomer takes the slot
//! of whatever was there. Only what is pushed out, and what is too long for a slot, goes on to the
//! shared [`WordCounts`], some dozens to a shard at a time.

use std::cell::Cell;

use super::pattern::{Engine, TrainingPattern};
use super::words::{Addition, Full, SHARDS, WordCounts, shard_of};
use crate::Error;
use crate::cache::{Batch, each_batch};
use crate::cpu::{Cpu, Key, prefetch_at};
use crate::split::Split;
use crate::table::Table;

/// So many words wait for a shard before its lock is taken.
const WAITING_WORDS: usize = 48;
/// A longer word goes to its shard at once, so that it is not copied.
const MAX_WAITING_BYTES: usize = 256;

/// The halves of a [`Key`], its count, and a word that keeps slots from straddling cache lines.
type Slot = [u64; 4];

/// One thread's part of the counting.
pub struct Counter {
    cpu: Cpu,
    batches: Box<[Batch; 2]>,
    slots: Table<Slot>,
    outbox: Outbox,
    /// The bytes of all texts that it was given.
    pub given_bytes: u64,
    /// Those that it has counted, which are fewer once it has had to stop.
    pub counted_bytes: u64,
}

struct Outbox {
    shards: Vec<Waiting>,
    /// Once the words are full, all further ones are lost.
    outcome: Result<(), Full>,
}

#[derive(Clone, Default)]
struct Waiting {
    words: Vec<WaitingWord>,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
struct WaitingWord {
    hash: u64,
    count: u64,
    start: u32,
    end: u32,
}

impl Counter {
    /// Its table takes about `table_bytes`, which changes speed only.
    pub fn new(table_bytes: usize) -> Self {
        Self {
            cpu: Cpu::chosen(),
            batches: Box::new([Batch::new(), Batch::new()]),
            slots: Table::new(table_bytes / size_of::<Slot>()),
            outbox: Outbox { shards: vec![Waiting::default(); SHARDS], outcome: Ok(()) },
            given_bytes: 0,
            counted_bytes: 0,
        }
    }

    /// The most words that a counter with such a table holds back until it is finished.
    pub fn most_words(table_bytes: usize) -> u64 {
        (table_bytes / size_of::<Slot>() + SHARDS * WAITING_WORDS) as u64
    }

    /// Counts the pre-tokens of `text`, until `words` is [full](Self::check) or `goes_on` is false.
    pub fn add(
        &mut self,
        pattern: &TrainingPattern,
        text: &str,
        words: &WordCounts,
        goes_on: &dyn Fn() -> bool,
    ) -> Result<(), Error> {
        match &pattern.engine {
            Engine::Known(known) => self.add_split(*known, text, words, goes_on),
            Engine::Oniguruma(chain) => self.add_split(&chain.marks(text)?, text, words, goes_on),
        }
        Ok(())
    }

    /// Fails if some word has found no room.
    pub fn check(&self) -> Result<(), Full> {
        self.outbox.outcome
    }

    /// Hands all that it still holds to `words`.
    pub fn finish(mut self, words: &WordCounts) -> Result<(), Full> {
        for slot in self.slots.iter() {
            self.outbox.send_slot(slot, words);
        }
        (0..SHARDS).for_each(|shard| self.outbox.deliver(shard, words));
        self.check()
    }

    fn add_split(
        &mut self,
        split: impl Split,
        text: &str,
        words: &WordCounts,
        goes_on: &dyn Fn() -> bool,
    ) {
        self.given_bytes += text.len() as u64;
        let (Self { cpu, batches, slots, outbox, counted_bytes, .. }, text) =
            (self, text.as_bytes());
        // The slots are prefetched between the batches that change them.
        let slots = Cell::from_mut(&mut slots[..]).as_slice_of_cells();
        let prefetch = move |hash| prefetch_at(slots, hash as usize & (slots.len() - 1));
        each_batch(*cpu, split, text, batches, prefetch, |batch| {
            count_batch(slots, batch, text, outbox, words);
            *counted_bytes += batch.bytes.len() as u64;
            outbox.outcome.is_ok() && goes_on()
        });
    }
}

#[inline(never)]
fn count_batch(
    slots: &[Cell<Slot>],
    batch: &Batch,
    text: &[u8],
    outbox: &mut Outbox,
    words: &WordCounts,
) {
    assert!(!slots.is_empty());
    let (mask, keys) = (slots.len() - 1, &batch.keys[..batch.count]);
    for (number, (key, &hash)) in keys.iter().zip(&batch.hashes).enumerate() {
        let slot = &slots[hash as usize & mask];
        let [low, high, count, _] = slot.as_array_of_cells();
        if (low.get() ^ key[0]) | (high.get() ^ key[1]) == 0 {
            count.update(|count| count + 1);
            continue;
        }
        std::hint::cold_path();
        if is_whole_word(key) {
            outbox.send_slot(&slot.replace([key[0], key[1], 1, 0]), words);
        } else {
            outbox.send(&text[batch.pretoken(number)], 1, words);
        }
    }
}

/// Whether a key ends in a zero byte, and so holds all of its pre-token.
fn is_whole_word(key: &Key) -> bool {
    key[1] >> 56 == 0
}

impl Outbox {
    #[inline]
    fn send_slot(&mut self, &[low, high, count, _]: &Slot, words: &WordCounts) {
        if count > 0 {
            let key = u128::from(high) << 64 | u128::from(low);
            let length = 16 - key.leading_zeros() as usize / 8;
            self.send(&(!key).to_le_bytes()[..length], count, words);
        }
    }

    #[inline]
    fn send(&mut self, word: &[u8], count: u64, words: &WordCounts) {
        let hash = words.hash(word);
        let shard = shard_of(hash);
        if word.len() > MAX_WAITING_BYTES {
            let addition = std::iter::once(Addition { word, hash, count });
            self.outcome = self.outcome.and_then(|()| words.add(shard, addition));
            return;
        }
        let waiting = &mut self.shards[shard];
        let start = waiting.bytes.len() as u32;
        waiting.bytes.extend_from_slice(word);
        waiting.words.push(WaitingWord { hash, count, start, end: waiting.bytes.len() as u32 });
        if waiting.words.len() == WAITING_WORDS {
            self.deliver(shard, words);
        }
    }

    #[inline(never)]
    fn deliver(&mut self, shard: usize, words: &WordCounts) {
        let Waiting { words: waiting, bytes } = &mut self.shards[shard];
        let additions = waiting.iter().map(|&WaitingWord { hash, count, start, end }| Addition {
            word: &bytes[start as usize..end as usize],
            hash,
            count,
        });
        self.outcome = self.outcome.and_then(|()| words.add(shard, additions));
        waiting.clear();
        bytes.clear();
    }
}
