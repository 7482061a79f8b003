//! The list of dropped records, as segments, partitions and `.tokmill/dropped` hold it.
//!
//! It is a run of [entries](Entry) in postcard's wire format, each framed by COBS and so ended by a
//! zero byte. An entry says only what has changed since the record before, so most records take
//! five bytes. Datasets store this list, so a new kind of entry goes last.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::filter::Match;
use crate::io::spill::{Scratch, SpillVec};

/// So many of the first records of each reason keep the beginning of their text.
pub(crate) const SAMPLES: usize = 5;

#[derive(Clone)]
pub(crate) struct DroppedRecord {
    pub cause: Arc<Cause>,
    pub file: FileName,
    /// This is 0 where a whole file is meant.
    pub line: u64,
    pub matches: Vec<Match>,
    pub excerpt: Option<String>,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cause {
    /// The key that the manifest counts it under.
    pub reason: String,
    /// The condition or the expression that the user gave. It is empty for other reasons.
    pub rule: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum FileName {
    Name(Arc<str>),
    /// The offset of the name in the dataset's origins.
    Origin(u64),
}

#[derive(Serialize, Deserialize)]
enum Entry {
    /// `cause` counts the causes so far from 0. The line is so much later than the last record's.
    Record {
        cause: u32,
        line_step: i64,
    },
    Cause(Arc<Cause>),
    /// The next records are from this file, and their lines are counted from 0 again.
    File(FileName),
    /// These belong to the next record.
    Details {
        matches: Vec<Match>,
        excerpt: Option<String>,
    },
}

/// What the entries so far have said, as a writer and a reader both know it.
#[derive(Default)]
struct Context {
    causes: Vec<Arc<Cause>>,
    file: Option<FileName>,
    line: u64,
}

#[derive(Default)]
pub(crate) struct ListWriter {
    context: Context,
    /// How many records of each reason have got an excerpt, or have been passed over for one.
    samples: HashMap<String, usize, foldhash::fast::RandomState>,
}

impl ListWriter {
    /// The cause with this reason and rule. It is made only once.
    pub fn cause(&self, reason: &str, rule: &str) -> Arc<Cause> {
        let known = self.context.causes.iter().find(|one| one.reason == reason && one.rule == rule);
        known.cloned().unwrap_or_else(|| Cause { reason: reason.into(), rule: rule.into() }.into())
    }

    /// Whether the next record of this reason is one of its samples.
    pub fn is_sample(&self, reason: &str) -> bool {
        self.samples.get(reason).is_none_or(|&count| count < SAMPLES)
    }

    /// Appends the entries of a record. Unless it is a sample, its excerpt is left out.
    pub fn write(&mut self, record: DroppedRecord, out: &mut Vec<u8>) {
        let DroppedRecord { cause, file, line, matches, mut excerpt } = record;
        match self.is_sample(&cause.reason) {
            true => *self.samples.entry(cause.reason.clone()).or_default() += 1,
            false => excerpt = None,
        }
        let context = &mut self.context;
        let number = context.causes.iter().position(|known| *known == cause).unwrap_or_else(|| {
            append(&Entry::Cause(cause.clone()), out);
            context.causes.push(cause);
            context.causes.len() - 1
        });
        if context.file.as_ref() != Some(&file) {
            append(&Entry::File(file.clone()), out);
            (context.file, context.line) = (Some(file), 0);
        }
        if !matches.is_empty() || excerpt.is_some() {
            append(&Entry::Details { matches, excerpt }, out);
        }
        let line_step = line.wrapping_sub(std::mem::replace(&mut context.line, line)) as i64;
        append(&Entry::Record { cause: number as u32, line_step }, out);
    }
}

fn append(entry: &Entry, out: &mut Vec<u8>) {
    match postcard::to_slice_cobs(entry, &mut [0; 32]) {
        Ok(short) => out.extend_from_slice(short),
        Err(_) => out.extend(postcard::to_stdvec_cobs(entry).expect("it has only plain values")),
    }
}

/// A list that may outgrow the memory.
pub(crate) struct DroppedList {
    pub writer: ListWriter,
    pub bytes: SpillVec<u8>,
    entries: Vec<u8>,
}

impl DroppedList {
    /// Several such lists are held beside all others until the job ends, so each takes less memory.
    pub fn new(scratch: &Scratch) -> Result<Self> {
        let bytes = SpillVec::new(&scratch.divided_by(8))?;
        Ok(Self { writer: ListWriter::default(), bytes, entries: Vec::new() })
    }

    pub fn push(&mut self, record: DroppedRecord) -> Result<()> {
        self.entries.clear();
        self.writer.write(record, &mut self.entries);
        self.bytes.extend(&self.entries)
    }
}

/// Is given the bytes of one list, in blocks of any size.
#[derive(Default)]
pub(crate) struct ListReader {
    context: Context,
    /// The bytes so far of the entry that is being read.
    entry: Vec<u8>,
    details: (Vec<Match>, Option<String>),
    pub is_damaged: bool,
}

impl ListReader {
    /// Calls `visit` with each record that ends in `block`. It reads no further once it has met damage.
    pub fn read(
        &mut self,
        block: &[u8],
        mut visit: impl FnMut(DroppedRecord) -> Result<()>,
    ) -> Result<()> {
        for part in block.split_inclusive(|&byte| byte == 0) {
            if self.is_damaged {
                break;
            }
            self.entry.extend_from_slice(part);
            if part.ends_with(&[0]) {
                let entry = postcard::from_bytes_cobs(&mut self.entry);
                self.entry.clear();
                self.is_damaged = entry.is_err();
                if let Some(record) = entry.ok().and_then(|entry| self.take(entry)) {
                    visit(record)?;
                }
            }
        }
        Ok(())
    }

    fn take(&mut self, entry: Entry) -> Option<DroppedRecord> {
        let context = &mut self.context;
        match entry {
            Entry::Cause(cause) => context.causes.push(cause),
            Entry::File(file) => (context.file, context.line) = (Some(file), 0),
            Entry::Details { matches, excerpt } => self.details = (matches, excerpt),
            Entry::Record { cause, line_step } => {
                let known = context.causes.get(cause as usize).cloned().zip(context.file.clone());
                self.is_damaged = known.is_none();
                let ((cause, file), (matches, excerpt)) =
                    (known?, std::mem::take(&mut self.details));
                context.line = context.line.wrapping_add_signed(line_step);
                return Some(DroppedRecord { cause, file, line: context.line, matches, excerpt });
            }
        }
        None
    }
}
