//! What the short table lacks is put off, and leaves a gap among the ids. The gaps are filled some
//! dozens at a time, since a model waits far less for memory when it has many pre-tokens to work on.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::FixedState;

use super::padded::{BLOCK_BYTES, PaddedIds};
use super::shared::{MERGE_WEAR, WIDE_HIT_WEAR};
use super::short::{self, Buckets, ROOM_BYTES};
use super::wide::WideTable;
use crate::cpu::Key;
use crate::model::Encoded;

const MAX_GAPS: usize = 64;
// A byte holds the number of a miss, and its highest value stands for none.
const _: () = assert!(MAX_GAPS <= u8::MAX as usize);
const STAGED_BYTES: usize = 12 << 10;
/// The ids of a longer pre-token are not worth holding twice.
const MAX_GAP_BYTES: usize = 4096;

/// Appends the ids of each of these pre-tokens of the text.
pub(crate) type Encode<'a> = &'a mut dyn FnMut(&[Range<usize>], &mut Encoded);

/// The text that is being encoded, and where its ids go.
pub(super) struct Output<'a> {
    pub text: &'a [u8],
    pub buckets: Buckets<'a>,
    pub out: &'a mut Vec<u8>,
    pub encode: Encode<'a>,
}

struct Gap {
    staged_at: usize,
    pretoken: Range<usize>,
    key: Key,
    short_hash: u32,
    wide_hash: u32,
    /// Its place among the misses, unless the wide table has it.
    miss: Option<usize>,
}

pub(super) struct Gaps {
    wide: WideTable,
    /// The ids of the hits since gaps were last filled.
    staged: Box<[u8; STAGED_BYTES + ROOM_BYTES]>,
    staged_bytes: usize,
    gaps: Vec<Gap>,
    /// The pre-tokens that no table has, with few repeats, and the first gap of each.
    misses: Vec<Range<usize>>,
    first_gaps: Vec<usize>,
    encoded: Encoded,
    /// The wear of the short table that it has not been told of yet.
    pub wear: u64,
}

impl Gaps {
    pub fn new(wide_bytes: usize) -> Self {
        let (wide, staged) = (WideTable::new(wide_bytes), Box::new([0; _]));
        let (staged_bytes, gaps, misses, first_gaps, encoded, wear) = Default::default();
        Self { wide, staged, staged_bytes, gaps, misses, first_gaps, encoded, wear }
    }

    /// The space for the ids of the next hits, of which [`Self::stage`] keeps some.
    #[inline(always)]
    pub fn room(&mut self, output: &mut Output) -> &mut [u8; ROOM_BYTES] {
        if self.staged_bytes > STAGED_BYTES || self.gaps.len() == MAX_GAPS {
            self.fill(output);
        }
        self.staged[self.staged_bytes..].first_chunk_mut().expect("a batch has room")
    }

    #[inline(always)]
    pub fn stage(&mut self, bytes: usize) {
        self.staged_bytes += bytes;
    }

    /// Leaves a gap for a pre-token, after the ids so far.
    pub fn leave(
        &mut self,
        pretoken: Range<usize>,
        key: Key,
        short_hash: u32,
        output: &mut Output,
    ) {
        if pretoken.len() > MAX_GAP_BYTES {
            self.fill(output);
            return Encoded::appending_to(output.out, |ids| (output.encode)(&[pretoken], ids));
        }
        // The bytes are swapped so that the pre-tokens of one full bucket seldom share a wide slot.
        let wide_hash = match pretoken.len() <= size_of::<Key>() {
            true => short_hash.swap_bytes(),
            false => FixedState::default().hash_one(&output.text[pretoken.clone()]) as u32,
        };
        self.wide.prefetch(wide_hash);
        let staged_at = self.staged_bytes;
        self.gaps.push(Gap { staged_at, pretoken, key, short_hash, wide_hash, miss: None });
    }

    /// Fills the gaps, and appends all ids so far.
    pub fn fill(&mut self, Output { text, buckets, out, encode }: &mut Output) {
        self.find_misses(text);
        self.encoded.clear();
        if !self.misses.is_empty() {
            encode(&self.misses, &mut self.encoded);
        }
        // The last ids must fill a block too.
        self.encoded.bytes.extend([0; BLOCK_BYTES]);
        let mut done = 0;
        for Gap { staged_at, pretoken, wide_hash, miss, .. } in &self.gaps {
            out.extend_from_slice(&self.staged[done..*staged_at]);
            done = *staged_at;
            let (ids, wear) = match *miss {
                Some(number) => (PaddedIds::of(&self.encoded, number), MERGE_WEAR),
                None => {
                    let ids = self.wide.ids(*wide_hash, &text[pretoken.clone()]);
                    (ids.expect("nothing was added since"), WIDE_HIT_WEAR)
                }
            };
            ids.append_to(out);
            // A new table would do no better with what it cannot hold.
            self.wear += if short::fits(pretoken.len(), ids.id_bytes) { wear } else { 0 };
        }
        out.extend_from_slice(&self.staged[done..std::mem::take(&mut self.staged_bytes)]);
        for (number, first_gap) in self.first_gaps.drain(..).enumerate() {
            let Gap { ref pretoken, key, short_hash, wide_hash, .. } = self.gaps[first_gap];
            let ids = PaddedIds::of(&self.encoded, number);
            if !(short::fits(pretoken.len(), ids.id_bytes) && buckets.add(key, short_hash, ids)) {
                self.wide.add(wide_hash, &text[pretoken.clone()], ids.exact());
            }
        }
        self.misses.clear();
        self.gaps.clear();
    }

    fn find_misses(&mut self, text: &[u8]) {
        // For each value of a hash's highest byte, the last miss that has it.
        let mut seen = [u8::MAX; 256];
        for number in 0..self.gaps.len() {
            let Gap { pretoken: ref range, wide_hash: hash, .. } = self.gaps[number];
            let pretoken = &text[range.clone()];
            if self.wide.ids(hash, pretoken).is_some() {
                continue;
            }
            // A new word often comes again in its document.
            let last = &mut seen[(hash >> 24) as usize];
            let is_same = |miss: &Range<usize>| text[miss.clone()] == *pretoken;
            if !self.misses.get(usize::from(*last)).is_some_and(is_same) {
                *last = self.misses.len() as u8;
                self.misses.push(range.clone());
                self.first_gaps.push(number);
            }
            self.gaps[number].miss = Some(usize::from(*last));
        }
    }
}
