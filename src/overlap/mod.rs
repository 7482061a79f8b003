//! What texts have in common, whatever their case, spacing and punctuation.
//!
//! A text is [folded](fold) and divided into [words]. A [`Sketch`] of their 5-grams finds
//! near-duplicates, and an index of 8-grams finds the items of [`Benchmarks`].

mod bands;
mod benchmarks;
mod boilerplate;
mod fold;
mod lowest;
mod ngram_index;
mod sketch;
mod spellings;
#[cfg(test)]
mod tests;
mod words;

pub(crate) use bands::{BANDS, Banding};
pub(crate) use benchmarks::Benchmarks;
pub(crate) use ngram_index::NGRAM_WORDS;
pub(crate) use sketch::Sketch;
pub(crate) use spellings::{BenchmarkFile, BenchmarkItem, is_label};
