//! Drives the `tokmill` command in temporary folders, and checks its files against tiktoken.

mod compression;
mod docs;
mod errors;
mod hub;
mod inputs;
mod inspect;
mod listing;
mod output;
mod server;
mod splits;
mod support;
mod tokenizers;
