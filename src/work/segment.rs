//! What the encode phase makes, and where in the input it stands.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use tokmill_encode::Width;

use super::dropped::{DroppedRecord, FileName, ListWriter};
use crate::Error;
use crate::filter::{Match, Reason, Rejection};
use crate::job::{Amount, Dtype, Settings};

/// The number of an input, and then of a job within each task that leads further in; then zeros.
/// Positions depend on the inputs alone, so they hold from one run to the next.
pub(crate) type Position = [u32; 16];

/// The part of the input that a job reads. Those of all segments tile the inputs, with no gap.
#[derive(Clone)]
pub(crate) struct Extent {
    pub positions: Range<Position>,
    depth: usize,
}

impl Extent {
    pub fn of_inputs(numbers: Range<usize>) -> Self {
        let at = |number| std::array::from_fn(|depth| if depth == 0 { number as u32 } else { 0 });
        Self { positions: at(numbers.start)..at(numbers.end), depth: 1 }
    }

    /// One of the parts that this is divided into. The last takes in all that is left.
    pub fn part(&self, number: u32, is_last: bool) -> Self {
        let at = |number| {
            let mut position = self.positions.start;
            position[self.depth] = number;
            position
        };
        let end = if is_last { self.positions.end } else { at(number + 1) };
        Self { positions: at(number)..end, depth: self.depth + 1 }
    }
}

/// What is kept for each token: its id, and then any byte of the loss mask, 1 to train on it.
#[derive(Clone, Copy)]
pub(crate) struct Unit {
    /// `None` for an untokenized format, where each byte of a line is a unit.
    pub width: Option<Width>,
    pub has_mask: bool,
}

impl Unit {
    pub fn new(width: Width, settings: &Settings) -> Self {
        let width = settings.format.is_tokenized().then_some(width);
        Self { width, has_mask: settings.has_mask() }
    }

    pub fn bytes(self) -> usize {
        self.width.map_or(1, Width::bytes) + usize::from(self.has_mask)
    }

    /// Whether units are, as they stand, the bytes of an array of `dtype` or of a text.
    pub fn is_array_of(self, dtype: Dtype) -> bool {
        !self.has_mask && self.width.is_none_or(|width| width == dtype.width())
    }

    /// Appends the units for ids of this width. With no `mask`, all are trained on.
    pub fn extend(self, ids: &[u8], mask: Option<&[u8]>, out: &mut Vec<u8>) {
        if !self.has_mask {
            return out.extend_from_slice(ids);
        }
        for (at, id) in ids.chunks_exact(self.bytes() - 1).enumerate() {
            out.extend_from_slice(id);
            out.push(mask.map_or(1, |mask| mask[at]));
        }
    }

    /// The bytes of the mask in these units, which must have one.
    pub fn mask(self, units: &[u8]) -> impl Iterator<Item = u8> {
        units.chunks_exact(self.bytes()).map(|unit| unit[unit.len() - 1])
    }

    /// How many of these units the mask leaves out.
    pub fn masked(self, units: &[u8]) -> u64 {
        if self.has_mask { self.mask(units).filter(|&byte| byte == 0).count() as u64 } else { 0 }
    }
}

/// Consecutive documents of the input, encoded.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Segment {
    /// The [units](Unit) of the documents back to back, frames included. It is stored apart.
    #[serde(skip)]
    pub payload: Vec<u8>,
    pub records: Vec<Record>,
    /// The names of the files that the records came from; empty if they know their offsets.
    pub origins: Vec<Arc<str>>,
    pub drops: Vec<Dropped>,
    /// The [list](super::dropped) of those records. It may go on past them.
    #[serde(with = "serde_bytes")]
    pub dropped_list: Vec<u8>,
    #[serde(skip)]
    pub list_writer: ListWriter,
    /// For `-t char`: each character, and the first record that has it.
    pub characters: Vec<(char, usize)>,
    /// Lines in the later segments of this input are counted from so many line breaks further on.
    pub line_breaks: u64,
    /// What stops the run right after these records.
    #[serde(skip)]
    pub failure: Option<Error>,
}

/// All that later phases know of a document, besides its payload.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub hash: [u64; 2],
    /// An index into its segment's `origins`.
    pub origin: u64,
    /// Counts from the start of its task.
    pub line: u64,
    /// In units.
    pub length: u64,
    pub text_bytes: u64,
    /// With its frame; 0 where nothing needs them.
    pub tokens: u64,
    pub frame_tokens: u32,
    /// For `convert`: the tokens of its document that are elsewhere before it, and the padding
    /// that stood before it.
    pub offset: u32,
    pub padding_before: u32,
    /// The bytes of its text that the vocabulary has no token for.
    pub dropped_bytes: u32,
    pub has_special_text: bool,
    pub has_lone_surrogates: bool,
    pub has_line_breaks_replaced: bool,
    pub is_conversation: bool,
    /// Whether `--long-chats trim` has left out its last turns.
    pub is_trimmed: bool,
    /// Whether the chat template has left out the reasoning of its last reply.
    pub lacks_reasoning: bool,
    /// For `--dedup near`: the bytes of its [sketch](crate::overlap::Sketch), if it has one. It is
    /// [stored apart](Segment::to_bytes), since few steps need it.
    #[serde(skip)]
    pub sketch: Box<[u8]>,
}

/// Consecutive records that were left out for one reason.
#[derive(Serialize, Deserialize)]
pub(crate) struct Dropped {
    /// The key of their [`Reason`].
    pub reason: Cow<'static, str>,
    pub is_by_filter: bool,
    pub count: u64,
    /// How many of the segment's records come before them.
    pub after_records: usize,
    pub skipped: Option<Box<Skipped>>,
}

/// What was wrong with a record or file that `--on-error skip` passed over.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Skipped {
    pub path: String,
    pub line: Option<u64>,
    pub message: String,
    pub hint: String,
}

impl From<Skipped> for Error {
    fn from(Skipped { path, line, message, hint }: Skipped) -> Self {
        Self::Input { path, line, message, hint }
    }
}

impl Segment {
    pub fn amount(&self) -> Amount {
        let tokens = self.records.iter().map(|record| record.tokens).sum();
        Amount { documents: self.records.len() as u64, tokens }
    }

    /// Appends all but the payload. If any record has a sketch, the rest is followed by that of
    /// each record, with its length in two bytes before it.
    pub fn to_bytes(&self, out: Vec<u8>) -> Vec<u8> {
        let mut out = postcard::to_extend(self, out).expect("a segment has only plain values");
        let sketch_bytes: usize = self.records.iter().map(|record| record.sketch.len()).sum();
        if sketch_bytes > 0 {
            out.reserve_exact(sketch_bytes + 2 * self.records.len());
            for Record { sketch, .. } in &self.records {
                out.extend((sketch.len() as u16).to_le_bytes());
                out.extend_from_slice(sketch);
            }
        }
        out
    }

    /// Whether it takes no more. Tiny records would else make it far larger than their text.
    pub fn is_full(&self) -> bool {
        self.records.len() + 8 * self.drops.len() >= 8192
            || self.payload.len() + self.dropped_list.len() >= 1 << 20
    }

    /// Leaves out the record on this line. The `excerpt` of its text is kept only if it is a sample.
    pub fn drop_record(
        &mut self,
        Rejection { reason, rule, matches }: Rejection,
        (file, line): (&Arc<str>, u64),
        excerpt: String,
    ) {
        let (writer, file) = (&mut self.list_writer, FileName::Name(file.clone()));
        let excerpt = Some(excerpt).filter(|text| !text.is_empty());
        let mut record =
            DroppedRecord { cause: writer.cause(reason.key(), rule), file, line, matches, excerpt };
        writer.write(&mut record, &mut self.dropped_list);
        self.count_drop(reason, None);
    }

    /// Leaves out a record or a file that has an error.
    pub fn skip(&mut self, reason: Reason, skipped: Skipped) {
        let mut record = DroppedRecord {
            cause: self.list_writer.cause(reason.key(), ""),
            file: FileName::Name(skipped.path.as_str().into()),
            line: skipped.line.unwrap_or(0),
            matches: vec![Match::Error(skipped.message.clone())],
            excerpt: None,
        };
        self.list_writer.write(&mut record, &mut self.dropped_list);
        self.count_drop(reason, Some(skipped));
    }

    fn count_drop(&mut self, reason: Reason, skipped: Option<Skipped>) {
        let (after_records, skipped) = (self.records.len(), skipped.map(Box::new));
        match self.drops.last_mut() {
            Some(last)
                if (&*last.reason, last.after_records) == (reason.key(), after_records)
                    && skipped.is_none() =>
            {
                last.count += 1
            }
            _ => self.drops.push(Dropped {
                reason: reason.key().into(),
                is_by_filter: matches!(reason, Reason::Filter(_) | Reason::Where),
                count: 1,
                after_records,
                skipped,
            }),
        }
    }

    /// Keeps the first records. What lies between them and the next is kept too, if `with_gap`.
    pub fn truncate(&mut self, records: usize, with_gap: bool) {
        self.records.truncate(records);
        self.origins.truncate(self.records.last().map_or(0, |last| last.origin as usize + 1));
        self.drops.retain(|dropped| dropped.after_records < records + usize::from(with_gap));
        self.characters.retain(|&(_, first)| first < records);
        self.failure = None;
    }
}
