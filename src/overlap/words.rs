//! Hashes each word of a text. The text is taken in pieces, so the memory does not grow with it.

use std::cell::RefCell;

use tokmill_encode::{bound_nonzero_runs, vectorized};

use super::fold::{GAP, MAX_GROWTH, OVERRUN_BYTES, fold};
use crate::base::hash::{self, mixed};

const PIECE_BYTES: usize = 8000;
/// A longer word counts as several, so that no more than this is left over from a piece.
const MAX_WORD_BYTES: usize = 256;
/// A word of up to this length is read at once, with whatever follows it.
const SHORT_WORD_BYTES: usize = 16;
const BLOCK_BYTES: usize = 64;
const FOLDED_BYTES: usize = MAX_WORD_BYTES + PIECE_BYTES * MAX_GROWTH + BLOCK_BYTES + OVERRUN_BYTES;
/// Every place in a buffer fits in 16 bits, so a short word that begins at one needs no check.
type Buffer = [u8; (1 << u16::BITS) + SHORT_WORD_BYTES];
const _: () = assert!(FOLDED_BYTES <= 1 << u16::BITS);

/// For each length, the bits that a short word of that length has.
const WORD_MASKS: [[u64; 2]; SHORT_WORD_BYTES + 1] = {
    let (mut masks, mut mask, mut length) = ([[0; 2]; _], 0_u128, 1);
    while length <= SHORT_WORD_BYTES {
        mask = mask << 8 | 0xff;
        masks[length] = [mask as u64, (mask >> 64) as u64];
        length += 1;
    }
    masks
};

struct Buffers {
    folded: Box<Buffer>,
    /// Where the words of the piece begin and end, in turn.
    bounds: Vec<usize>,
    letters: Box<Buffer>,
    words: Vec<u64>,
}

thread_local! {
    static BUFFERS: RefCell<Buffers> = RefCell::new(Buffers {
        folded: Box::new([GAP; _]),
        bounds: vec![0; FOLDED_BYTES + BLOCK_BYTES],
        letters: Box::new([0; _]),
        words: Vec::new(),
    });
}

/// What one piece of a text has.
pub(super) struct Piece<'a> {
    /// The hashes of its words. They follow as many of the last piece's as make each n-gram of the
    /// text lie in exactly one piece.
    pub words: &'a [u64],
    /// Its own folded words with nothing between them, if they were asked for.
    pub letters: &'a [u8],
}

/// The hash of some words in a row.
#[inline(always)]
pub(super) fn ngram<const N: usize>(words: &[u64; N]) -> u64 {
    words.iter().fold(0, |hash, word| hash.rotate_left(13) ^ word)
}

/// Calls `visit` with the pieces of `text` in order, for n-grams of so many words.
pub(super) fn each_piece<const WITH_LETTERS: bool>(
    text: &str,
    ngram_words: usize,
    mut visit: impl FnMut(Piece),
) {
    BUFFERS.with_borrow_mut(|Buffers { folded, bounds, letters, words }| {
        let (mut rest, mut left_over) = (text, 0);
        words.clear();
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
            let end = left_over + fold(piece, &mut folded[left_over..]);
            folded[end..][..BLOCK_BYTES].fill(GAP);
            let count = bound_nonzero_runs(&folded.as_chunks().0[..=end / BLOCK_BYTES], bounds);
            let cut = cut_long_words(bounds[..count].as_chunks().0);
            let mut spans = cut.as_deref().unwrap_or(bounds[..count].as_chunks().0);
            left_over = 0;
            if let [before @ .., [last_start, last_end]] = spans
                && *last_end == end
                && !rest.is_empty()
            {
                (spans, left_over) = (before, end - last_start);
            }
            let letter_bytes = hash_words::<WITH_LETTERS>(folded, spans, words, letters);
            folded.copy_within(end - left_over..end, 0);
            visit(Piece { words, letters: &letters[..letter_bytes] });
            words.drain(..words.len().saturating_sub(ngram_words - 1));
        }
    });
}

/// The spans with no word longer than [`MAX_WORD_BYTES`], if they have one.
fn cut_long_words(spans: &[[usize; 2]]) -> Option<Vec<[usize; 2]>> {
    // The bits of all lengths together are quicker to find than the greatest.
    let length_bits = vectorized(
        #[inline(always)]
        || spans.iter().fold(0, |bits, [start, end]| bits | (end - start)),
    );
    let parts = |&[start, end]: &[usize; 2]| {
        (start..end).step_by(MAX_WORD_BYTES).map(move |at| [at, end.min(at + MAX_WORD_BYTES)])
    };
    (length_bits > MAX_WORD_BYTES).then(|| spans.iter().flat_map(parts).collect())
}

/// Appends the hash of each word, and may copy it to `letters`. Returns how many bytes it has copied.
#[inline(never)]
fn hash_words<const WITH_LETTERS: bool>(
    folded: &Buffer,
    spans: &[[usize; 2]],
    words: &mut Vec<u64>,
    letters: &mut Buffer,
) -> usize {
    let (first, mut letter_bytes) = (words.len(), 0);
    words.resize(first + spans.len(), 0);
    for (&[start, end], hash) in spans.iter().zip(&mut words[first..]) {
        if let Some([low_mask, high_mask]) = WORD_MASKS.get(end - start) {
            let bytes = &folded[usize::from(start as u16)..][..SHORT_WORD_BYTES];
            let half = |at: usize| u64::from_le_bytes(bytes.as_chunks().0[at]);
            *hash = mixed(half(0) & low_mask, half(1) & high_mask);
            if WITH_LETTERS {
                letters[usize::from(letter_bytes as u16)..][..SHORT_WORD_BYTES]
                    .copy_from_slice(bytes);
            }
        } else {
            *hash = hash_long_word(&folded[start..end], &mut letters[letter_bytes..]);
        }
        letter_bytes += if WITH_LETTERS { end - start } else { 0 };
    }
    letter_bytes
}

#[cold]
#[inline(never)]
fn hash_long_word(word: &[u8], letters: &mut [u8]) -> u64 {
    letters[..word.len()].copy_from_slice(word);
    hash::of_bytes(word)
}
