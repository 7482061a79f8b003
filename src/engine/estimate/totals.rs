//! What some documents come to. `--dry-run` scales and adds these.

use std::ops::{Add, Mul};

use super::padding::{Packing, Rests};
use crate::arrange::pack::WINDOW_DOCUMENTS;
use crate::work::index::FILE_ENTRIES;
use crate::{Dataset, Result, Split};

#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub documents: f64,
    /// With frames, but with no padding.
    pub tokens: f64,
    /// Of the log.
    pub units: f64,
    /// The padding of the documents that have been [packed](Self::packed).
    pub padding: f64,
    /// The lengths of the other documents, if rows are padded.
    pub rests: Rests,
    pub dropped: Drops,
}

/// How many records are dropped for each reason, in the order in which a sampler has met those.
#[derive(Clone, Copy)]
pub(crate) struct Drops(pub [f64; MAX_REASONS]);

/// All filters together have fewer keys.
const MAX_REASONS: usize = 64;

impl Default for Drops {
    fn default() -> Self {
        Self([0.0; _])
    }
}

impl Totals {
    /// Goes by the first file of the split's index.
    pub fn of_split(dataset: &Dataset, split: Split, packing: Option<Packing>) -> Result<Self> {
        let (mut seen, mut end) = (Self::default(), 0);
        let (mut last_source, mut open_tokens) = (None, 0);
        for entry in dataset.entries(split)?.take(FILE_ENTRIES as usize) {
            let (place, entry) = entry?;
            // Parts of a document that stand in a row are joined when they are loaded.
            let source = Some((entry.origin, entry.line));
            if last_source.is_some() && (entry.offset == 0 || source != last_source) {
                seen.count(std::mem::take(&mut open_tokens), packing);
            }
            (last_source, end) = (source, place.end);
            open_tokens += place.end - place.start;
        }
        seen.count(open_tokens, packing);
        seen.tokens = seen.units;
        let info = dataset.split(split)?;
        let is_all = info.documents <= FILE_ENTRIES;
        Ok(seen * if is_all { 1.0 } else { info.tokens as f64 / end.max(1) as f64 })
    }

    /// Adds a document that has so many units in the log. Its tokens are not counted here.
    pub fn count(&mut self, units: u64, packing: Option<Packing>) {
        self.documents += 1.0;
        self.units += units as f64;
        if let Some(packing) = packing {
            self.rests.count(units, packing);
        }
    }

    /// Counts the padding of the documents so far, which then share no row with later ones.
    pub fn packed(self, packing: Option<Packing>) -> Result<Self> {
        let padding = packing.map_or(Ok(0.0), |packing| self.rests.padding(packing))?;
        Ok(Self { padding: self.padding + padding, rests: Rests::default(), ..self })
    }

    /// With no shuffle, documents share rows only within a window. So whole windows are packed now,
    /// and the documents that are left over wait for those that follow.
    pub fn packed_unless_shuffled(self, packing: Option<Packing>) -> Result<Self> {
        let windows = self.rests.documents() / WINDOW_DOCUMENTS as f64;
        let Some(packing) = packing.filter(|packing| !packing.is_shuffled && windows >= 1.0) else {
            return Ok(self);
        };
        let share = windows.floor() / windows;
        let padding = self.padding + (self.rests * share).padding(packing)?;
        Ok(Self { padding, rests: self.rests * (1.0 - share), ..self })
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            documents: self.documents + other.documents,
            tokens: self.tokens + other.tokens,
            units: self.units + other.units,
            padding: self.padding + other.padding,
            rests: self.rests + other.rests,
            dropped: Drops(std::array::from_fn(|at| self.dropped.0[at] + other.dropped.0[at])),
        }
    }
}

impl Mul<f64> for Totals {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self {
            documents: self.documents * factor,
            tokens: self.tokens * factor,
            units: self.units * factor,
            padding: self.padding * factor,
            rests: self.rests * factor,
            dropped: Drops(self.dropped.0.map(|count| count * factor)),
        }
    }
}
