//! The tokens that have been learned so far, and which may yet be.
//!
//! Tokens are numbered as ties are broken: first the bytes, in the order of the characters that
//! tokenizer.json writes for them, and then one token for each merge. No two merges spell the same
//! token, since a stretch of text between two token boundaries is always divided in the same way.

use crate::merge::ID_LIMIT;
use crate::vocabulary::{read_spelled_byte, spell_byte};

/// The most entries that the fast path takes.
pub const MAX_VOCAB_SIZE: u64 = ID_LIMIT as u64;

/// A left token and a right one.
pub(super) type Pair = [u32; 2];

/// The 256 bytes, and the merges.
pub struct Tokens {
    bytes: [u8; 256],
    pub(super) merges: Vec<Pair>,
    /// The length of each token, in bytes.
    pub(super) lengths: Vec<u32>,
    max_token_bytes: u64,
    /// The bytes that tokenizer.json would spell as it does a special token.
    reserved: Vec<Vec<u8>>,
}

impl Tokens {
    /// The bytes alone. No token will be longer than `max_token_bytes`, or look like a special one.
    pub fn new<'a>(special: impl Iterator<Item = &'a str>, max_token_bytes: u64) -> Self {
        let mut bytes = std::array::from_fn(|byte| byte as u8);
        bytes.sort_unstable_by_key(|&byte| spell_byte(byte));
        let reserved = special.filter_map(spelled_bytes).collect();
        Self { bytes, merges: Vec::new(), lengths: vec![1; 256], max_token_bytes, reserved }
    }

    /// Whether the byte-level decoder would take a special token's `text` for other bytes.
    pub fn is_misread(text: &str) -> bool {
        spelled_bytes(text).is_some_and(|bytes| bytes != text.as_bytes())
    }

    /// Whether tokenizer.json writes one of the 256 bytes as `text`.
    pub fn is_spelling_of_byte(text: &str) -> bool {
        spelled_bytes(text).is_some_and(|bytes| bytes.len() == 1)
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.lengths.len()
    }

    /// The length of all of them together.
    pub fn total_bytes(&self) -> u64 {
        self.lengths.iter().map(|&length| u64::from(length)).sum()
    }

    /// The length of the longest.
    pub fn longest_bytes(&self) -> u64 {
        self.lengths.iter().max().map_or(0, |&length| length.into())
    }

    /// The token of each byte.
    pub(super) fn of_bytes(&self) -> [u32; 256] {
        let mut tokens = [0; 256];
        for (&byte, token) in self.bytes.iter().zip(0..) {
            tokens[usize::from(byte)] = token;
        }
        tokens
    }

    pub(super) fn may_merge(&self, pair: Pair) -> bool {
        let length = self.length_of(pair);
        let is_pair =
            |bytes: &Vec<u8>| bytes.len() == length as usize && self.bytes_of(pair) == *bytes;
        u64::from(length) <= self.max_token_bytes && !self.reserved.iter().any(is_pair)
    }

    /// Returns the new token.
    pub(super) fn add(&mut self, pair: Pair) -> u32 {
        self.merges.push(pair);
        self.lengths.push(self.length_of(pair));
        self.lengths.len() as u32 - 1
    }

    /// Each token as tokenizer.json writes it.
    pub(super) fn spellings(&self) -> Vec<String> {
        let mut all = Vec::from_iter(self.bytes.map(|byte| spell_byte(byte).to_string()));
        for &[left, right] in &self.merges {
            all.push([&*all[left as usize], &all[right as usize]].concat());
        }
        all
    }

    fn length_of(&self, [left, right]: Pair) -> u32 {
        self.lengths[left as usize] + self.lengths[right as usize]
    }

    fn bytes_of(&self, [left, right]: Pair) -> Vec<u8> {
        let (mut bytes, mut stack) = (Vec::new(), vec![right, left]);
        while let Some(token) = stack.pop() {
            match (token as usize).checked_sub(256) {
                Some(merge) => stack.extend(self.merges[merge].iter().rev()),
                None => bytes.push(self.bytes[token as usize]),
            }
        }
        bytes
    }
}

fn spelled_bytes(text: &str) -> Option<Vec<u8>> {
    text.chars().map(read_spelled_byte).collect()
}
