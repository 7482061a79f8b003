//! The text-to-ids engine inside tokmill.
//!
//! **Internal.** This interface changes without notice; depend on `tokmill` instead.
//!
//! Byte-level BPE runs on our own path: `split` cuts text into pre-tokens, `cache` knows most of
//! them already, and `merge` works out the rest. Every other tokenizer runs on the `tokenizers`
//! crate. Both give exactly the reference's ids.

mod added;
#[cfg(test)]
#[path = "../tests/common/awkward.rs"]
mod awkward;
mod cache;
mod cpu;
mod fast;
mod load;
mod merge;
mod reference;
mod split;
mod tokenizer;
mod vocabulary;
mod width;

pub use load::BUILT_IN;
pub use tokenizer::{Encoder, Error, SpecialText, Template, Tokenizer};
pub use width::Width;
