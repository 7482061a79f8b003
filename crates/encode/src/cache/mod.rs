//! One thread's memory of the pre-tokens that it has encoded. Its size is fixed, and it never gives
//! a wrong answer: keys are compared in full.
//!
//! What the short table lacks is put off, and leaves a gap among the ids. The gaps are filled some
//! dozens at a time, since a model waits far less for memory when it has many pre-tokens to work on.

mod short;
mod wide;

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::FixedState;

use crate::model::Encoded;
use crate::split::BATCH_CAPACITY;
use short::{COPIED_BYTES, ShortTable};
use wide::WideTable;

const MAX_GAPS: usize = 64;
const BATCH_BYTES: usize = BATCH_CAPACITY * COPIED_BYTES;
const STAGED_BYTES: usize = 4 * BATCH_BYTES;
/// The ids of a longer pre-token are not worth holding twice.
const MAX_GAP_BYTES: usize = 4096;

/// Appends the ids of each of these pre-tokens of the text.
pub(crate) trait Encode: FnMut(&[Range<usize>], &mut Encoded) {}

impl<F: FnMut(&[Range<usize>], &mut Encoded)> Encode for F {}

struct Gap {
    staged_at: usize,
    pretoken: Range<usize>,
    hash: u64,
    /// Its place among the misses, unless the wide table has it.
    miss: Option<usize>,
}

pub(crate) struct Cache {
    short: ShortTable,
    wide: WideTable,
    /// The ids of the hits since gaps were last filled.
    staged: Box<[u8]>,
    staged_bytes: usize,
    gaps: Vec<Gap>,
    misses: Vec<Range<usize>>,
    miss_hashes: Vec<u64>,
    encoded: Encoded,
}

impl Cache {
    /// Takes about `bytes` for the short table and a quarter as much for the wide one.
    pub fn new(bytes: usize) -> Box<Self> {
        let (short, wide) = (ShortTable::new(bytes), WideTable::new(bytes / 4));
        let staged = vec![0; STAGED_BYTES + BATCH_BYTES].into();
        let (staged_bytes, gaps, misses, miss_hashes, encoded) = Default::default();
        Box::new(Self { short, wide, staged, staged_bytes, gaps, misses, miss_hashes, encoded })
    }

    /// Takes the pre-tokens that run from `start` to each of `ends` in turn. Their ids are all in
    /// `out` only after [`Self::flush`].
    pub fn add_batch(
        &mut self,
        text: &[u8],
        start: usize,
        ends: &[usize],
        out: &mut Vec<u8>,
        encode: &mut impl Encode,
    ) {
        self.short.prepare(text, start, ends);
        let mut next = 0;
        while next < ends.len() {
            if self.staged_bytes > STAGED_BYTES || self.gaps.len() == MAX_GAPS {
                self.flush(text, out, encode);
            }
            let room =
                self.staged[self.staged_bytes..].first_chunk_mut().expect("a batch has room");
            let (unknown, bytes) = self.short.copy_hits(next, ends.len(), room);
            self.staged_bytes += bytes;
            if let Some(&end) = ends.get(unknown) {
                let start = unknown.checked_sub(1).map_or(start, |last| ends[last]);
                self.put_off(text, start..end, out, encode);
            }
            next = unknown + 1;
        }
    }

    #[inline]
    fn put_off(
        &mut self,
        text: &[u8],
        pretoken: Range<usize>,
        out: &mut Vec<u8>,
        encode: &mut impl Encode,
    ) {
        if pretoken.len() > MAX_GAP_BYTES {
            self.flush(text, out, encode);
            return Encoded::appending_to(out, |encoded| encode(&[pretoken], encoded));
        }
        let hash = FixedState::default().hash_one(&text[pretoken.clone()]);
        self.wide.prefetch(hash);
        self.gaps.push(Gap { staged_at: self.staged_bytes, pretoken, hash, miss: None });
    }

    /// Fills the gaps, and appends all ids so far.
    pub fn flush(&mut self, text: &[u8], out: &mut Vec<u8>, encode: &mut impl Encode) {
        self.find_misses(text);
        self.encoded.clear();
        if !self.misses.is_empty() {
            encode(&self.misses, &mut self.encoded);
        }
        let mut done = 0;
        for Gap { staged_at, pretoken, hash, miss } in self.gaps.drain(..) {
            out.extend_from_slice(&self.staged[done..staged_at]);
            done = staged_at;
            out.extend_from_slice(match miss {
                Some(number) => self.encoded.ids(number),
                None => self.wide.ids(hash, &text[pretoken]).expect("nothing was added since"),
            });
        }
        out.extend_from_slice(&self.staged[done..std::mem::take(&mut self.staged_bytes)]);
        for (number, (pretoken, hash)) in
            self.misses.drain(..).zip(self.miss_hashes.drain(..)).enumerate()
        {
            let ids = self.encoded.ids(number);
            if !self.short.add(text, pretoken.start, pretoken.end, ids) {
                self.wide.add(hash, &text[pretoken], ids);
            }
        }
    }

    fn find_misses(&mut self, text: &[u8]) {
        // A bit for each hash so far, which spares most searches.
        let mut seen = [0_u64; 16];
        for gap in &mut self.gaps {
            let pretoken = &text[gap.pretoken.clone()];
            if self.wide.ids(gap.hash, pretoken).is_some() {
                continue;
            }
            // A new word often comes again in its document.
            let (word, bit) = (&mut seen[(gap.hash >> 60) as usize], 1 << (gap.hash >> 54 & 63));
            let same = (*word & bit != 0)
                .then(|| self.miss_hashes.iter().position(|&hash| hash == gap.hash));
            *word |= bit;
            gap.miss = same
                .flatten()
                .filter(|&at| text[self.misses[at].clone()] == *pretoken)
                .or_else(|| {
                    self.misses.push(gap.pretoken.clone());
                    self.miss_hashes.push(gap.hash);
                    Some(self.misses.len() - 1)
                });
        }
    }
}
