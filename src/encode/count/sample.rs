//! An even sample of the text, which the trained tokenizer and GPT-2 both encode to be compared.
//!
//! Documents are cut into blocks, and the sample is the blocks with the lowest hashes. So it does not
//! depend on the order in which they come.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::base::hash;

const SAMPLE_BYTES: usize = 1 << 20;
const BLOCK_BYTES: usize = 2 << 10;
/// What a block costs besides its text.
const ENTRY_BYTES: usize = 64;

pub(super) struct Sample {
    /// The lowest hash that has been pushed out. No block from there on belongs to the sample.
    bound: AtomicU64,
    /// The blocks by their hashes, and what they cost together.
    blocks: Mutex<(BTreeMap<u64, String>, usize)>,
}

impl Default for Sample {
    fn default() -> Self {
        Self { bound: u64::MAX.into(), blocks: Mutex::default() }
    }
}

impl Sample {
    pub fn offer(&self, text: &str, text_hash: u64) {
        for start in (0..text.len()).step_by(BLOCK_BYTES) {
            let hash = hash::of_words([text_hash, start as u64, 0, 0]);
            if hash < self.bound.load(Relaxed) {
                let [start, end] =
                    [start, start + BLOCK_BYTES].map(|at| text.floor_char_boundary(at));
                self.add(hash, &text[start..end]);
            }
        }
    }

    fn add(&self, hash: u64, block: &str) {
        let (blocks, bytes) = &mut *self.blocks.lock().unwrap();
        if hash < self.bound.load(Relaxed) && blocks.insert(hash, block.into()).is_none() {
            *bytes += block.len() + ENTRY_BYTES;
        }
        while *bytes > SAMPLE_BYTES
            && let Some((hash, block)) = blocks.pop_last()
        {
            *bytes -= block.len() + ENTRY_BYTES;
            self.bound.store(hash, Relaxed);
        }
    }

    pub fn into_texts(self) -> Vec<String> {
        self.blocks.into_inner().unwrap().0.into_values().collect()
    }
}
