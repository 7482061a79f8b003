//! Trains a vocabulary of byte-level BPE, with the merges that the trainer of `tokenizers` finds.
//!
//! Each thread has a [`Counter`], which splits texts and adds their pre-tokens to the [`WordCounts`]
//! of all threads. The [`Merger`] then finds one merge after another in the distinct pre-tokens,
//! which are called *words* here, and a [`TokenizerFile`] writes them down.

mod cells;
mod counter;
mod file;
mod merger;
mod neighbours;
mod pairs;
mod pattern;
#[cfg(test)]
mod tests;
mod tokens;
mod words;

pub use counter::Counter;
pub use file::TokenizerFile;
pub use merger::Merger;
pub use pattern::TrainingPattern;
pub use tokens::{MAX_VOCAB_SIZE, Tokens};
pub use words::{Full, Size, WordCounts};
