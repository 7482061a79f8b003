//! Gathers the pairs that one token makes with its neighbours, in an array and with no hashing.

use super::pairs::Pairs;
use super::tokens::{Pair, Tokens};

/// The tokens that stand on one side of some token.
pub(super) struct Neighbours {
    by_token: Vec<Neighbour>,
    met: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
struct Neighbour {
    count: u64,
    /// First how many seams it has. Then where the next of them goes, plus one, or zero for nowhere.
    seams: usize,
}

impl Neighbours {
    pub fn new(tokens: usize) -> Self {
        Self { by_token: vec![Neighbour::default(); tokens], met: Vec::new() }
    }

    #[inline(always)]
    pub fn meet(&mut self, token: u32, count: u64) {
        let neighbour = &mut self.by_token[token as usize];
        if neighbour.seams == 0 {
            self.met.push(token);
        }
        (neighbour.count, neighbour.seams) = (neighbour.count + count, neighbour.seams + 1);
    }

    pub fn counts(&self) -> impl Iterator<Item = (u32, u64)> {
        self.met.iter().map(|&token| (token, self.by_token[token as usize].count))
    }

    /// Tracks the pair that each makes, if that is worth it, and sets room aside for its seams.
    pub fn track(
        &mut self,
        pair_with: impl Fn(u32) -> Pair,
        tokens: &Tokens,
        pairs: &mut Pairs,
        used_seams: &mut usize,
    ) {
        for &token in &self.met {
            let (neighbour, pair) = (&mut self.by_token[token as usize], pair_with(token));
            let list = *used_seams..*used_seams + std::mem::take(&mut neighbour.seams);
            if pairs.is_above_floor(pair, neighbour.count) && tokens.may_merge(pair) {
                (neighbour.seams, *used_seams) = (list.start + 1, list.end);
                pairs.add(pair, neighbour.count, list);
            }
        }
    }

    #[inline(always)]
    pub fn list_seam(&mut self, token: u32, seam: usize, seams: &mut [u32]) {
        if let Some(Neighbour { seams: next @ 1.., .. }) = self.by_token.get_mut(token as usize) {
            seams[*next - 1] = seam as u32;
            *next += 1;
        }
    }

    pub fn clear(&mut self) {
        for token in self.met.drain(..) {
            self.by_token[token as usize] = Neighbour::default();
        }
    }
}
