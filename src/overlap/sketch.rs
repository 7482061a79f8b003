//! What is kept of a document to compare it with others.
//!
//! ```text
//! | letters: u128 | count: u16 | count shingles: u32 each, ascending | excerpt: UTF-8 |
//! ```
//!
//! A *shingle* is the hash of five words in a row. A sketch has the lowest of a text's shingles
//! (Broder's bottom-k sample), so it has all those of a short text, and the similarity of two short
//! texts is exact. *Letters* is the hash of all words with nothing between them. It tells copies
//! whose words are divided in another way, as "don't" and "dont" are.

use std::cmp::Ordering;

use super::lowest::Lowest;
use super::words::{each_piece, ngram};
use crate::base::hash::{self, Checksum};
use crate::filter::Score;

const SHINGLE_WORDS: usize = 5;
/// With so many, the chance that a similarity of 0.65 is taken for 0.8 is one in ten million.
const MAX_SHINGLES: usize = 256;
/// In a text with fewer letters, it matters how digits are divided: "1+23" is not "12+3".
const SHORT_TEXT_BYTES: usize = 100;
const HEADER_BYTES: usize = 18;

#[derive(Clone, Copy)]
pub(crate) struct Sketch<'a>(&'a [u8]);

impl<'a> Sketch<'a> {
    /// The bytes of the sketch of `text`, which end with `excerpt`. It matches none that has another `salt`.
    pub fn encode(text: &str, salt: u64, excerpt: &str) -> Box<[u8]> {
        Self::encode_with(text, salt, excerpt, true)
    }

    /// The same for a sketch that matches only by its letters.
    pub fn encode_letters(text: &str, salt: u64, excerpt: &str) -> Box<[u8]> {
        Self::encode_with(text, salt, excerpt, false)
    }

    fn encode_with(text: &str, salt: u64, excerpt: &str, has_shingles: bool) -> Box<[u8]> {
        let salt = salt ^ hash_of_operators(text);
        let (mut shingles, mut letters) = (Lowest::new(MAX_SHINGLES), Checksum::default());
        let (mut letter_bytes, mut has_digit, mut all_words) = (0, false, 0);
        each_piece::<true>(text, SHINGLE_WORDS, |piece| {
            let ngrams =
                if has_shingles { piece.words } else { &[] }.array_windows::<SHINGLE_WORDS>();
            shingles.add(ngrams.map(|words| ((ngram(words) ^ salt) >> 32) as u32));
            letters.add(piece.letters);
            letter_bytes += piece.letters.len();
            if letter_bytes < SHORT_TEXT_BYTES {
                has_digit |= piece.letters.iter().any(u8::is_ascii_digit);
                all_words = piece.words.iter().copied().fold(all_words, hash::mixed);
            }
        });
        match letter_bytes {
            0 => letters.add(text.as_bytes()),
            ..SHORT_TEXT_BYTES if has_digit => letters.add(&all_words.to_le_bytes()),
            _ => {}
        }
        let mut shingles = shingles.into_sorted();
        let mut bytes = Vec::with_capacity(HEADER_BYTES + 4 * shingles.len() + excerpt.len());
        bytes.extend((letters.value() ^ (u128::from(salt) << 64 | u128::from(salt))).to_le_bytes());
        bytes.extend((shingles.len() as u16).to_le_bytes());
        shingles.iter_mut().for_each(|shingle| *shingle = shingle.to_le());
        bytes.extend_from_slice(bytemuck::cast_slice(&shingles));
        bytes.extend(excerpt.as_bytes());
        bytes.into()
    }

    /// `bytes` must come from [`Self::encode`] or [`Self::without_excerpt`].
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn letters(self) -> u128 {
        u128::from_le_bytes(*self.0.first_chunk().expect("a sketch has a header"))
    }

    pub(super) fn shingles(self) -> &'a [[u8; 4]] {
        self.without_excerpt()[HEADER_BYTES..].as_chunks().0
    }

    pub fn without_excerpt(self) -> &'a [u8] {
        let count = u16::from_le_bytes([self.0[HEADER_BYTES - 2], self.0[HEADER_BYTES - 1]]);
        &self.0[..HEADER_BYTES + 4 * usize::from(count)]
    }

    pub fn excerpt(self) -> String {
        String::from_utf8_lossy(&self.0[self.without_excerpt().len()..]).into()
    }

    /// The Jaccard similarity of the two texts, if it is at least `least`.
    pub fn similarity(self, other: Sketch, least: f64) -> Option<Score> {
        if self.letters() == other.letters() {
            return Some(Score::ONE);
        }
        let (own, others) = (self.shingles(), other.shingles());
        let (mut own_seen, mut others_seen, mut shared) = (0, 0, 0);
        while let (Some(&one), Some(&another)) = (own.get(own_seen), others.get(others_seen)) {
            let order = u32::from_le_bytes(one).cmp(&u32::from_le_bytes(another));
            shared += usize::from(order == Ordering::Equal);
            own_seen += usize::from(order != Ordering::Greater);
            others_seen += usize::from(order != Ordering::Less);
        }
        // Past the end of a full sketch, nothing is known of its text.
        let is_sample = own_seen == MAX_SHINGLES || others_seen == MAX_SHINGLES;
        let all = if is_sample { own_seen + others_seen } else { own.len() + others.len() };
        let similarity = shared as f64 / (all - shared) as f64;
        // Among millions of texts, some have one shingle's 32 bits in common by chance.
        (shared > 1 && similarity >= least).then(|| Score::of(similarity))
    }
}

/// In a short text with a digit, the signs of arithmetic matter: "3 < 4" is not "3 > 4".
fn hash_of_operators(text: &str) -> u64 {
    if text.len() >= SHORT_TEXT_BYTES || !text.bytes().any(|byte| byte.is_ascii_digit()) {
        return 0;
    }
    let operators = text.chars().filter(|&character| "<>=+-*/^×÷−≤≥≠".contains(character));
    operators.map(u64::from).fold(0, hash::mixed)
}
