//! The types that pass between the phases: encode makes segments, arrange turns them into items in
//! output order, and write lays those out.

use std::sync::Arc;

use crate::Error;

/// Consecutive documents of the input, encoded.
#[derive(Default)]
pub(crate) struct Segment {
    /// The documents back to back: their ids, frames included, in the tokenizer's width.
    pub payload: Vec<u8>,
    pub records: Vec<Record>,
    /// The names of the files that the records came from.
    pub origins: Vec<Arc<str>>,
    pub drops: Vec<Dropped>,
    /// What stops the run right after these records.
    pub failure: Option<Error>,
}

/// All that later phases know of a document, besides its payload.
#[cfg_attr(test, derive(Default))]
pub(crate) struct Record {
    pub hash: u128,
    /// At first an index into its segment's `origins`; once resolved, an offset into `Origins`.
    pub origin: u64,
    /// Counts from the start of its task until resolved, and then from the start of its file.
    pub line: u64,
    pub payload_bytes: usize,
    pub text_bytes: u32,
    pub has_special_text: bool,
    pub has_lone_surrogates: bool,
}

/// Consecutive records that were left out for one reason.
pub(crate) struct Dropped {
    pub reason: Reason,
    pub count: u64,
    /// What was wrong, for a record that `--on-error skip` passed over.
    pub error: Option<Box<Error>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Empty,
    BadRecord,
    UnreadableFile,
}

impl Reason {
    /// Its key in the manifest.
    pub fn key(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::BadRecord => "bad_record",
            Self::UnreadableFile => "unreadable_file",
        }
    }
}

/// A document, or the part of one that a split holds.
#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    pub payload: &'a [u8],
    pub record: &'a Record,
}

impl Segment {
    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        let mut rest = &self.payload[..];
        self.records.iter().map(move |record| {
            let payload;
            (payload, rest) = rest.split_at(record.payload_bytes);
            Item { payload, record }
        })
    }

    pub fn drop_record(&mut self, reason: Reason, error: Option<Error>) {
        match self.drops.last_mut() {
            Some(last) if last.reason == reason && error.is_none() => last.count += 1,
            _ => self.drops.push(Dropped { reason, count: 1, error: error.map(Box::new) }),
        }
    }
}
