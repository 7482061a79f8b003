//! Estimates the padding of a job from the lengths of some of its documents.
//!
//! The padding of the sample itself is no guide: a sample reads as much of a small input as of a
//! large one, and knows nothing of a mix's weights. So lengths are counted in a histogram, which can
//! be scaled and added, and documents that follow it are then packed.

use std::ops::{Add, Mul};

use crate::Result;
use crate::arrange::pack::{self, WINDOW_DOCUMENTS};
use crate::io::spill::Scratch;
use crate::job::{Pack, Settings};
use crate::work::layout::{Item, Layout};

const BINS: usize = 128;

/// Rows that are padded after their documents.
#[derive(Clone, Copy)]
pub(crate) struct Packing {
    row_tokens: u64,
    how: Pack,
    /// Whether documents from all over the inputs share rows.
    pub is_shuffled: bool,
}

impl Packing {
    pub fn of(settings: &Settings) -> Option<Self> {
        let how = settings.pack.filter(|&how| how != Pack::Concat)?;
        let is_shuffled = settings.shuffle.has_documents();
        Some(Self { row_tokens: settings.seq_len?, how, is_shuffled })
    }
}

/// A histogram of what is left of each document after the whole rows that it fills.
#[derive(Clone, Copy)]
pub(crate) struct Rests([Bin; BINS]);

#[derive(Clone, Copy, Default)]
struct Bin {
    documents: f64,
    tokens: f64,
}

impl Default for Rests {
    fn default() -> Self {
        Self([Bin::default(); BINS])
    }
}

impl Add for Rests {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        for (bin, other) in self.0.iter_mut().zip(other.0) {
            bin.documents += other.documents;
            bin.tokens += other.tokens;
        }
        self
    }
}

impl Mul<f64> for Rests {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        let scaled =
            |bin: Bin| Bin { documents: bin.documents * factor, tokens: bin.tokens * factor };
        Self(self.0.map(scaled))
    }
}

impl Rests {
    pub fn count(&mut self, document_tokens: u64, packing: Packing) {
        let rest = document_tokens % packing.row_tokens;
        if rest > 0 {
            let bin = &mut self.0[(rest * BINS as u64 / packing.row_tokens) as usize];
            bin.documents += 1.0;
            bin.tokens += rest as f64;
        }
    }

    pub fn documents(&self) -> f64 {
        self.0.iter().map(|bin| bin.documents).sum()
    }

    /// The tokens of padding that these documents get if they are packed together.
    pub fn padding(&self, packing: Packing) -> Result<f64> {
        let (documents, scratch) = (self.documents(), Scratch::of_system());
        if documents < 0.5 {
            return Ok(0.0);
        }
        let share = (WINDOW_DOCUMENTS as f64 / documents).min(1.0);
        let (mut window, mut wanted) = (Layout::new(&scratch)?, 0.0);
        for bin in self.0.iter().filter(|bin| bin.documents > 0.0) {
            wanted += bin.documents * share;
            let length = ((bin.tokens / bin.documents).round() as u64).max(1);
            while window.size.parts < wanted.round() as u64 {
                window.push(Item { length, ..Item::default() })?;
            }
        }
        let packed = pack::pack(window, packing.row_tokens, packing.how, &scratch)?;
        Ok(packed.size.padding as f64 / share)
    }
}
