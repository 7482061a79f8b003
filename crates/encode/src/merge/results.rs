//! The id that each merge makes, by its rank.

use foldhash::HashMap;

use super::Merge;
use crate::cpu::prefetch;

/// No merge has this rank.
const UNUSED: u32 = u32::MAX;
/// Added to an id: other merges have this rank too.
const TIED: u32 = 1 << 31;

pub(super) enum Results {
    /// As most vocabularies allow, which spares each merge a trip to memory.
    RankIsId,
    Listed {
        by_rank: Vec<u32>,
        /// The merges whose rank was taken already, as SentencePiece's equal scores make it.
        tied: HashMap<[u32; 2], u32>,
    },
}

impl Results {
    pub fn listed(ranks: usize) -> Self {
        Self::Listed { by_rank: vec![UNUSED; ranks + 1], tied: HashMap::default() }
    }

    #[inline]
    pub fn add(&mut self, Merge { left, right, merged }: Merge, rank: u32) {
        match self {
            Self::RankIsId => debug_assert_eq!(merged, rank),
            Self::Listed { by_rank, .. } if by_rank[rank as usize] == UNUSED => {
                by_rank[rank as usize] = merged
            }
            Self::Listed { by_rank, tied } => {
                by_rank[rank as usize] |= TIED;
                tied.insert([left, right], merged);
            }
        }
    }

    /// Takes any number.
    #[inline(always)]
    pub fn prefetch(&self, rank: u32) {
        if let Self::Listed { by_rank, .. } = self {
            prefetch(&by_rank[(by_rank.len() - 1).min(rank as usize)]);
        }
    }

    #[inline(always)]
    pub fn merged(&self, rank: u32, pair: impl FnOnce() -> [u32; 2]) -> u32 {
        match self {
            Self::RankIsId => rank,
            Self::Listed { by_rank, tied } => match by_rank[rank as usize] {
                merged @ ..TIED => merged,
                first => tied.get(&pair()).copied().unwrap_or(first - TIED),
            },
        }
    }
}
