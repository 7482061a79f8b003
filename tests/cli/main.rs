//! Drives the `tokmill` command in temporary folders, and checks its files against tiktoken.

mod archives;
mod chat;
mod cleaning;
mod cluster;
mod compression;
mod convert;
mod crashes;
mod docs;
mod dry_run;
mod errors;
mod formats;
mod hub;
mod hub_datasets;
mod inputs;
mod inspect;
mod limits;
mod listing;
mod masks;
mod memory;
mod mixes;
mod output;
mod presets;
mod recipes;
mod report;
mod resume;
mod rows;
mod server;
mod source;
mod splits;
mod support;
mod tables;
mod tokenizers;
mod untokenized;
mod web;
#[path = "../support/writers.rs"]
mod writers;
