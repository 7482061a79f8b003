//! The text-to-ids engine inside tokmill.
//!
//! **Internal.** This interface changes without notice; depend on `tokmill` instead.
//!
//! A text goes through a `pipeline`: `normalize` changes it, `split` cuts it into pre-tokens,
//! `cache` knows most of those already, and a `model` works out the rest. A tokenizer.json that
//! this does not cover runs on the `tokenizers` crate. Both give exactly the reference's ids.

mod added;
#[cfg(test)]
#[path = "../tests/common/awkward.rs"]
mod awkward;
mod cache;
mod cpu;
mod dropped;
mod error;
mod library;
mod load;
mod merge;
mod model;
mod normalize;
mod pipeline;
mod source;
mod split;
mod table;
mod tokenizer;
mod tokens;
pub mod train;
mod trie;
mod vocabulary;
mod width;

pub use added::AddedToken;
pub use cpu::{bound_nonzero_runs, instruction_set, prefetch_start, push_unescaped, vectorized};
pub use error::Error;
pub use load::BUILT_IN;
pub use source::Source;
pub use split::named_regex;
pub use tokenizer::{Declared, Encoder, SpecialText, Template, Tokenizer};
pub use width::Width;
