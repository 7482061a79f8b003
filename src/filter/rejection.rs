//! What is told of a dropped record besides its reason.

use serde::{Deserialize, Serialize};

use super::Reason;

/// A sample of a text has up to so many bytes of its beginning.
const EXCERPT_BYTES: usize = 400;

pub(crate) struct Rejection<'a> {
    pub reason: Reason,
    /// The condition or the expression that the user gave, if one has dropped the record.
    pub rule: &'a str,
    pub matches: Vec<Match>,
}

impl From<Reason> for Rejection<'_> {
    fn from(reason: Reason) -> Self {
        Self { reason, rule: "", matches: Vec::new() }
    }
}

/// Something that was found in a dropped record. Datasets store these, so a new kind goes last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Match {
    /// What was wrong with the record.
    Error(String),
    /// Where an expression first matched, counted in code points from 1.
    Character(u64),
    Label {
        label: String,
        score: Score,
    },
    /// The document that it is a copy of. `origin` is an offset into the dataset's origins.
    Document {
        origin: u64,
        line: u64,
        similarity: Score,
        excerpt: Option<String>,
    },
    /// An item of one of the manifest's benchmarks. Both count from 0.
    Item {
        benchmark: u32,
        item: u32,
        line: u64,
        coverage: Score,
    },
}

/// A number from 0 to 1, in ten-thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Score(pub u16);

impl Score {
    pub const ONE: Self = Self(10_000);

    pub fn of(number: f64) -> Self {
        Self((number.min(1.0) * f64::from(Self::ONE.0)).round() as u16)
    }

    pub fn number(self) -> f64 {
        f64::from(self.0) / f64::from(Self::ONE.0)
    }
}

/// The beginning of `text`.
pub(crate) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(EXCERPT_BYTES)]
}
