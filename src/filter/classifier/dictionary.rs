//! A fastText model's words and labels, and which rows of its input matrix a text has.
//!
//! ```text
//! | entries: i32 | words: i32 | labels: i32 | tokens: i64 | kept buckets: i64, or -1 for all |
//! | each entry: text, 0, count: i64, is a label: u8 | each kept bucket: its number, its row: i32 |
//! ```
//!
//! The matrix has a row for each word, and then one for each *bucket*. Runs of characters and runs
//! of words are hashed to the buckets.

use std::ops::Range;

use foldhash::HashMap;

use super::file::{Cursor, Flaw, require};

pub(super) const LABEL_PREFIX: &str = "__label__";
/// The word that ends each text.
const END: &[u8] = b"</s>";
const SPACES: &[u8] = b" \n\r\t\x0b\x0c\0";
const HASH_START: u32 = 2_166_136_261;
const WORD_RUN_FACTOR: u64 = 116_049_371;
const NO_ENTRY: u32 = u32::MAX;

/// Which runs a model hashes.
pub(super) struct Runs {
    pub buckets: u32,
    pub least_characters: usize,
    pub most_characters: usize,
    pub most_words: usize,
}

pub(super) struct Dictionary {
    runs: Runs,
    /// Where the text of each word, and then of each label, is in the file.
    entries: Vec<Range<usize>>,
    words: usize,
    /// How often each label was seen in training.
    pub label_counts: Vec<i64>,
    /// The numbers of the entries, by their hashes with linear probing.
    table: Vec<u32>,
    /// In a model that was pruned, the row among the buckets of each that is left.
    kept_buckets: Option<HashMap<u32, u32>>,
}

/// One step of FNV-1a. fastText takes bytes as signed.
fn hash_on(hash: u32, &byte: &u8) -> u32 {
    (hash ^ byte as i8 as u32).wrapping_mul(16_777_619)
}

impl Dictionary {
    pub fn read(cursor: &mut Cursor, file: &[u8], runs: Runs) -> Result<Self, Flaw> {
        let (count, words, labels) = (cursor.count()?, cursor.count()?, cursor.count()?);
        let (_tokens, kept_count) = (cursor.i64()?, cursor.i64()?);
        require(count == words + labels && labels > 0)?;
        let (mut entries, mut label_counts) = (Vec::new(), Vec::new());
        for number in 0..count {
            entries.push(cursor.word()?);
            let (times_seen, is_label) = (cursor.i64()?, cursor.flag()?);
            require(is_label == (number >= words))?;
            label_counts.extend(is_label.then_some(times_seen));
        }
        let mut kept_buckets = HashMap::default();
        for _ in 0..kept_count {
            let (bucket, row) = (cursor.count()?, cursor.count()?);
            let is_new = kept_buckets.insert(bucket as u32, row as u32).is_none();
            require(is_new && (row as i64) < kept_count)?;
        }
        let kept_buckets = (kept_count >= 0).then_some(kept_buckets);
        let table = vec![NO_ENTRY; (2 * count).next_power_of_two()];
        let mut dictionary = Self { runs, entries, words, label_counts, table, kept_buckets };
        for number in 0..count {
            let text = &file[dictionary.entries[number].clone()];
            let slot = dictionary.slot_of(file, text, text.iter().fold(HASH_START, hash_on));
            dictionary.table[slot] = number as u32;
        }
        Ok(dictionary)
    }

    /// How many rows the input matrix has.
    pub fn rows(&self) -> usize {
        self.words + self.kept_buckets.as_ref().map_or(self.runs.buckets as usize, HashMap::len)
    }

    pub fn labels(&self, file: &[u8]) -> Vec<String> {
        let text = |place: &Range<usize>| String::from_utf8_lossy(&file[place.clone()]).into();
        self.entries[self.words..].iter().map(text).collect()
    }

    fn slot_of(&self, file: &[u8], text: &[u8], hash: u32) -> usize {
        let mut slot = hash as usize & (self.table.len() - 1);
        while self
            .entries
            .get(self.table[slot] as usize)
            .is_some_and(|at| file[at.clone()] != *text)
        {
            slot = (slot + 1) & (self.table.len() - 1);
        }
        slot
    }

    /// Calls `visit` with each row of `text`, in fastText's order. A line break is a space here.
    pub fn each_row(&self, file: &[u8], text: &str, mut visit: impl FnMut(usize)) {
        let (mut hashes, mut marked) = (Vec::new(), Vec::new());
        let words = text.as_bytes().split(|byte| SPACES.contains(byte));
        for word in
            words.filter(|word| !word.is_empty()).take_while(|&word| word != END).chain([END])
        {
            let hash = word.iter().fold(HASH_START, hash_on);
            match self.table[self.slot_of(file, word, hash)] {
                NO_ENTRY if word.starts_with(LABEL_PREFIX.as_bytes()) => continue,
                NO_ENTRY => {}
                label if label as usize >= self.words => continue,
                row => visit(row as usize),
            }
            if self.runs.most_characters > 0 && word != END {
                marked.clear();
                marked.extend(b"<".iter().chain(word).chain(b">"));
                self.each_character_run(&marked, &mut visit);
            }
            hashes.extend((self.runs.most_words > 1).then_some(hash as i32));
        }
        for (first, &hash) in hashes.iter().enumerate() {
            let mut run = hash as u64;
            for &next in hashes[first + 1..].iter().take(self.runs.most_words - 1) {
                run = run.wrapping_mul(WORD_RUN_FACTOR).wrapping_add(next as u64);
                let bucket = run.checked_rem(self.runs.buckets.into());
                self.visit_bucket(bucket.map(|bucket| bucket as u32), &mut visit);
            }
        }
    }

    /// `word` has its marks, and neither of those is a run by itself.
    fn each_character_run(&self, word: &[u8], visit: &mut impl FnMut(usize)) {
        let begins_character = |at: usize| word.get(at).is_none_or(|byte| byte & 0xc0 != 0x80);
        for start in (0..word.len()).filter(|&at| begins_character(at)) {
            let (mut hash, mut characters) = (HASH_START, 0);
            for (byte, end) in word[start..].iter().zip(start + 1..) {
                hash = hash_on(hash, byte);
                if !begins_character(end) {
                    continue;
                }
                characters += 1;
                let is_mark = characters == 1 && (start == 0 || end == word.len());
                if characters >= self.runs.least_characters && !is_mark {
                    self.visit_bucket(hash.checked_rem(self.runs.buckets), visit);
                }
                if characters == self.runs.most_characters {
                    break;
                }
            }
        }
    }

    #[inline]
    fn visit_bucket(&self, bucket: Option<u32>, visit: &mut impl FnMut(usize)) {
        let row = match &self.kept_buckets {
            Some(kept) => bucket.and_then(|bucket| kept.get(&bucket).copied()),
            None => bucket,
        };
        if let Some(row) = row {
            visit(self.words + row as usize);
        }
    }
}
