//! The types that pass between the phases: encode makes segments, arrange and pack turn them into
//! items in output order, and write lays those out.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use crate::Error;

/// Consecutive documents of the input, encoded.
#[derive(Default)]
pub(crate) struct Segment {
    /// The documents back to back: their ids, frames included, in the tokenizer's width; or for an
    /// untokenized format, their lines.
    pub payload: Vec<u8>,
    /// A byte for each token, 1 to train on it; empty without `--loss-mask`.
    pub masks: Vec<u8>,
    pub records: Vec<Record>,
    /// The names of the files that the records came from.
    pub origins: Vec<Arc<str>>,
    pub drops: Vec<Dropped>,
    /// Lines in the later segments of this input are counted from so many line breaks further on.
    pub line_breaks: u64,
    /// What stops the run right after these records.
    pub failure: Option<Error>,
}

/// All that later phases know of a document, besides its payload.
#[derive(Default)]
pub(crate) struct Record {
    pub hash: u128,
    /// At first an index into its segment's `origins`; once resolved, an offset into `Origins`.
    pub origin: u64,
    /// Counts from the start of its task until resolved, and then from the start of its file.
    pub line: u64,
    pub payload_bytes: usize,
    pub text_bytes: u64,
    /// With its frame; 0 where nothing needs them.
    pub tokens: u64,
    pub frame_tokens: u32,
    /// Its place among all documents, once resolved.
    pub number: usize,
    /// For `convert`: the tokens of its document that are elsewhere before it, and the padding
    /// that stood before it.
    pub offset: u32,
    pub padding_before: u32,
    pub has_special_text: bool,
    pub has_lone_surrogates: bool,
    pub has_line_breaks_replaced: bool,
}

/// Consecutive records that were left out for one reason.
pub(crate) struct Dropped {
    pub reason: Reason,
    pub count: u64,
    /// How many of the segment's records come before them.
    pub after_records: usize,
    /// What was wrong, for a record that `--on-error skip` passed over.
    pub error: Option<Box<Error>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Empty,
    BadRecord,
    UnreadableFile,
    Where,
    /// The field that `--where` compares is absent, null or empty.
    WhereNull,
    MinWords,
    MinTokens,
    /// No token of it is left in a row or chunk.
    Cut,
}

impl Reason {
    /// Its key in the manifest.
    pub fn key(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::BadRecord => "bad_record",
            Self::UnreadableFile => "unreadable_file",
            Self::Where => "where",
            Self::WhereNull => "where_null",
            Self::MinWords => "min_words",
            Self::MinTokens => "min_tokens",
            Self::Cut => "cut",
        }
    }
}

/// A document, a part of one, or padding.
#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    pub payload: &'a [u8],
    /// Empty for padding, and where there are no masks.
    pub mask: &'a [u8],
    pub record: &'a Record,
    /// The tokens of its document before it.
    pub offset: u32,
}

static PADDING: LazyLock<Record> = LazyLock::new(Record::default);

impl<'a> Item<'a> {
    pub fn padding(payload: &'a [u8]) -> Self {
        Self { payload, mask: &[], record: &PADDING, offset: 0 }
    }

    pub fn is_padding(&self) -> bool {
        std::ptr::eq(self.record, &*PADDING)
    }

    pub fn slice(self, tokens: Range<usize>, token_bytes: usize) -> Self {
        Self {
            payload: &self.payload[tokens.start * token_bytes..tokens.end * token_bytes],
            offset: self.offset.saturating_add(tokens.start.try_into().unwrap_or(u32::MAX)),
            mask: self.mask.get(tokens).unwrap_or_default(),
            record: self.record,
        }
    }
}

impl Segment {
    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        let (mut payloads, mut masks) = (&self.payload[..], &self.masks[..]);
        self.records.iter().map(move |record| Item {
            payload: payloads.split_off(..record.payload_bytes).expect("records cover the payload"),
            mask: masks.split_off(..record.tokens as usize).unwrap_or_default(),
            record,
            offset: record.offset,
        })
    }

    pub fn drop_record(&mut self, reason: Reason, error: Option<Error>) {
        let after_records = self.records.len();
        match self.drops.last_mut() {
            Some(last)
                if (last.reason, last.after_records) == (reason, after_records)
                    && error.is_none() =>
            {
                last.count += 1
            }
            _ => self.drops.push(Dropped {
                reason,
                count: 1,
                after_records,
                error: error.map(Box::new),
            }),
        }
    }

    /// Keeps the first records. What lies between them and the next is kept too, if `with_gap`.
    pub fn truncate(&mut self, records: usize, with_gap: bool) {
        self.records.truncate(records);
        self.payload.truncate(self.records.iter().map(|record| record.payload_bytes).sum());
        self.masks.truncate(self.records.iter().map(|record| record.tokens as usize).sum());
        self.origins.truncate(self.records.last().map_or(0, |last| last.origin as usize + 1));
        self.drops.retain(|dropped| dropped.after_records < records + usize::from(with_gap));
        self.failure = None;
    }
}
