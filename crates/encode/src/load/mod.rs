//! The ways to get a [`Tokenizer`](crate::Tokenizer).

mod built_in;
mod byte_level;
mod json;

pub use built_in::BUILT_IN;
