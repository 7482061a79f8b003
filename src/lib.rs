//! Turns raw text corpora into token files that language-model trainers load directly.
//!
//! ```
//! use tokmill::{Config, Dataset, Split};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let output = folder.path();
//! let mut config = Config::new(["samples/stories.jsonl"], output);
//! config.settings.seed = 7;
//! let summary = tokmill::build(&config)?;
//! println!("{} tokens", summary.manifest.splits[&Split::Train].tokens);
//!
//! let dataset = Dataset::open(output)?;
//! let document = dataset.document(Split::Train, 0)?;
//! let text = dataset.decode(&dataset.ids(Split::Train, document.tokens)?)?;
//! assert!(text.ends_with("<|endoftext|>"));
//! # Ok::<(), tokmill::Error>(())
//! ```

// Some parts serve only the command and the Python package.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

// Each module imports only from those above it. `tests/layers.rs` checks that.
mod base;

mod io;

mod filter;

mod overlap;

mod job;

mod tokenizer;

mod input;

mod work;

mod arrange;

mod output;

mod dataset;

mod encode;

mod engine;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod bindings;

pub use base::error::{Error, Result};
pub use dataset::{Dataset, Document};
pub use engine::{Summary, TrainedTokenizer, build, convert, train_tokenizer};
pub use job::manifest::{Manifest, Split};
pub use job::{Config, TrainingConfig, manifest};
pub use tokenizer::Tokenizer;

/// What to build, and how. Fields have the names of the command's flags.
pub mod config {
    pub use crate::job::{
        Clean, Cleaning, Config, Dedup, Dtype, FieldNames, Format, FrameToken, InputFormat,
        LongChats, OnError, Pack, Preset, QualityFilter, Quoting, Reading, Settings, Shuffle,
        Source, SpecialText, SpecialToken, SplitBy, Tail, TrainOn, Trainer, TrainingConfig, Val,
    };
}
