//! The tokens whose scores have the highest sum.
//!
//! Rounding decides between ways that score the same, so the sums are made exactly as the reference
//! makes them: in its precision, in its order, and from the start of the text that it would be given.

use std::ops::{Add, Sub};

use super::Unknown;
use crate::Width;
use crate::trie::Trie;

/// An unknown character scores so much below the rarest token.
const UNKNOWN_PENALTY: f32 = 10.0;

pub(crate) trait Score:
    Copy + PartialOrd + Add<Output = Self> + Sub<Output = Self> + From<f32>
{
    /// Sums start again from zero once they are this far from it.
    const RESTART: f32;
}

impl Score for f32 {
    const RESTART: f32 = 100_000.0;
}

impl Score for f64 {
    const RESTART: f32 = f32::INFINITY;
}

pub(crate) struct Unigram<S> {
    tokens: Trie,
    scores: Vec<S>,
    unknown_id: u32,
    unknown_score: S,
    pub(super) unknown: Unknown,
}

/// The best way found to one position, by its last token. `bytes` is 0 until there is one.
#[derive(Clone, Copy)]
pub(super) struct Best<S> {
    score: S,
    id: u32,
    bytes: u32,
}

pub(super) type Lattice<S> = Vec<Best<S>>;

impl<S: Score> Unigram<S> {
    pub fn new(tokens: Trie, scores: Vec<S>, lowest: S, unknown_id: u32, unknown: Unknown) -> Self {
        Self { tokens, scores, unknown_id, unknown_score: lowest - UNKNOWN_PENALTY.into(), unknown }
    }

    pub(super) fn encode(
        &self,
        text: &str,
        lattice: &mut Lattice<S>,
        width: Width,
        out: &mut Vec<u8>,
    ) {
        let unreached = Best { score: S::from(0.0), id: 0, bytes: 0 };
        // The lattice runs from `settled` to the end of the furthest token so far.
        let (mut settled, mut follows_unknown) = (0, false);
        lattice.clear();
        lattice.push(unreached);
        for (at, character) in text.char_indices() {
            let (here, character_bytes) = (at - settled, character.len_utf8());
            let mut score = lattice[here].score;
            if score < S::from(-S::RESTART) || score > S::from(S::RESTART) {
                lattice[here..].iter_mut().for_each(|best| best.score = best.score - score);
                score = unreached.score;
            }
            let mut offer = |bytes: usize, id: u32, score: S| {
                if lattice.len() <= here + bytes {
                    lattice.resize(here + bytes + 1, unreached);
                }
                let best = &mut lattice[here + bytes];
                if best.bytes == 0 || score > best.score {
                    *best = Best { score, id, bytes: bytes as u32 };
                }
            };
            let mut is_known = false;
            for (bytes, id) in self.tokens.prefixes(&text.as_bytes()[at..]) {
                offer(bytes, id, self.scores[id as usize] + score);
                is_known |= bytes == character_bytes;
            }
            if !is_known {
                offer(character_bytes, self.unknown_id, self.unknown_score + score);
            }
            // No token reaches past this character, so every way leads through its end.
            if lattice.len() == here + character_bytes + 1 {
                let (end, last) = (at + character_bytes, lattice[here + character_bytes]);
                self.emit(
                    &text.as_bytes()[settled..end],
                    lattice,
                    &mut follows_unknown,
                    width,
                    out,
                );
                lattice.clear();
                lattice.push(last);
                settled = end;
            }
        }
    }

    fn emit(
        &self,
        text: &[u8],
        lattice: &mut [Best<S>],
        follows_unknown: &mut bool,
        width: Width,
        out: &mut Vec<u8>,
    ) {
        // Moves each token of the best way from its end to its start.
        let (mut at, mut token) = (text.len(), lattice[text.len()]);
        while at > 0 {
            at -= token.bytes as usize;
            token = std::mem::replace(&mut lattice[at], token);
        }
        while at < text.len() {
            let Best { id, bytes, .. } = lattice[at];
            match id == self.unknown_id {
                true => self.unknown.emit(&text[at..][..bytes as usize], *follows_unknown, |id| {
                    width.push(id, out)
                }),
                false => width.push(id, out),
            }
            *follows_unknown = id == self.unknown_id;
            at += bytes as usize;
        }
    }
}
