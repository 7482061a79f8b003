//! What every other module uses: errors, the wording of messages, hashes and progress.

pub(crate) mod choice;
pub(crate) mod error;
pub(crate) mod failpoint;
pub(crate) mod file_checksum;
pub(crate) mod guard;
pub(crate) mod hash;
pub(crate) mod options;
pub(crate) mod parallel;
pub(crate) mod progress;
pub(crate) mod ranges;
pub(crate) mod terminal;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod url;
pub(crate) mod words;
