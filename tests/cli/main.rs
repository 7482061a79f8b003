//! Drives the `tokmill` command in temporary folders, and checks its files against tiktoken.

mod archives;
mod cleaning;
mod compression;
mod docs;
mod errors;
mod hub;
mod hub_datasets;
mod inputs;
mod inspect;
mod limits;
mod listing;
mod output;
mod server;
mod splits;
mod support;
mod tables;
mod tokenizers;
mod untokenized;
mod web;
#[path = "../support/writers.rs"]
mod writers;
