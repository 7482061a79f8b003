//! The list of dropped records, as segments, partitions and `.tokmill/dropped` hold it.
//!
//! It is a run of [entries](Entry) in postcard's wire format, back to back. An entry says only what has
//! changed since the record before, so most records take three bytes. Datasets store this list, so a new kind of entry goes last.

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

#[derive(Default)]
pub(crate) struct ListWriter {
    /// The causes so far, each with the place of its reason in `samples`.
    causes: Vec<(Arc<Cause>, usize)>,
    /// For each reason, how many of its records have been samples, with or without an excerpt.
    samples: Vec<usize>,
    file: Option<FileName>,
    line: u64,
}

impl ListWriter {
    /// The cause with this reason and rule. It is made only once.
    pub fn cause(&self, reason: &str, rule: &str) -> Arc<Cause> {
        let known = self.causes.iter().find(|(one, _)| one.reason == reason && one.rule == rule);
        match known {
            Some((cause, _)) => cause.clone(),
            None => Cause { reason: reason.into(), rule: rule.into() }.into(),
        }
    }

    /// Whether the next record of this reason is one of its samples.
    pub fn is_sample(&self, reason: &str) -> bool {
        self.place_of(reason).is_none_or(|place| self.samples[place] < SAMPLES)
    }

    fn place_of(&self, reason: &str) -> Option<usize> {
        self.causes.iter().find(|(cause, _)| cause.reason == reason).map(|&(_, place)| place)
    }

    /// Appends the entries of a record, and takes its matches and its excerpt. Unless it is a sample,
    /// the excerpt is left out.
    pub fn write(&mut self, record: &mut DroppedRecord, out: &mut Vec<u8>) {
        let number = self.number_of(&record.cause, out);
        let samples = &mut self.samples[self.causes[number].1];
        let excerpt = record.excerpt.take().filter(|_| *samples < SAMPLES);
        *samples = SAMPLES.min(*samples + 1);
        if self.file.as_ref() != Some(&record.file) {
            append(&Entry::File(record.file.clone()), out);
            (self.file, self.line) = (Some(record.file.clone()), 0);
        }
        if !record.matches.is_empty() || excerpt.is_some() {
            append(&Entry::Details { matches: std::mem::take(&mut record.matches), excerpt }, out);
        }
        let line_step = record.line.wrapping_sub(std::mem::replace(&mut self.line, record.line));
        append(&Entry::Record { cause: number as u32, line_step: line_step as i64 }, out);
    }

    /// Appends an entry for the cause if it is new.
    fn number_of(&mut self, cause: &Arc<Cause>, out: &mut Vec<u8>) -> usize {
        if let Some(number) = self.causes.iter().position(|(known, _)| Arc::ptr_eq(known, cause)) {
            return number;
        } else if let Some(number) = self.causes.iter().position(|(known, _)| known == cause) {
            // The next records of this list are then known by their pointer.
            self.causes[number].0 = cause.clone();
            return number;
        }
        append(&Entry::Cause(cause.clone()), out);
        let place = self.place_of(&cause.reason).unwrap_or(self.samples.len());
        self.samples.resize(self.samples.len().max(place + 1), 0);
        self.causes.push((cause.clone(), place));
        self.causes.len() - 1
    }
}

fn append(entry: &Entry, out: &mut Vec<u8>) {
    *out = postcard::to_extend(entry, std::mem::take(out)).expect("it has only plain values");
}

/// A list that may outgrow the memory.
pub(crate) struct DroppedList {
    pub writer: ListWriter,
    bytes: SpillVec<u8>,
    /// The last entries, which are not in `bytes` yet.
    entries: Vec<u8>,
}

impl DroppedList {
    /// Several such lists are held beside all others until the job ends, so each takes less memory.
    pub fn new(scratch: &Scratch) -> Result<Self> {
        let bytes = SpillVec::new(&scratch.divided_by(8))?;
        Ok(Self { writer: ListWriter::default(), bytes, entries: Vec::new() })
    }

    pub fn push(&mut self, record: &mut DroppedRecord) -> Result<()> {
        self.writer.write(record, &mut self.entries);
        if self.entries.len() >= 4096 {
            self.bytes.extend(&self.entries)?;
            self.entries.clear();
        }
        Ok(())
    }

    pub fn into_bytes(mut self) -> Result<SpillVec<u8>> {
        self.bytes.extend(&self.entries).map(|()| self.bytes)
    }
}

/// Is given the bytes of one list, in blocks of any size.
#[derive(Default)]
pub(crate) struct ListReader {
    causes: Vec<Arc<Cause>>,
    /// The record is changed in place, since most differ from the last only in their line.
    record: Option<DroppedRecord>,
    line: u64,
    /// The bytes of an entry that a block has ended in.
    unread: Vec<u8>,
    is_damaged: bool,
}

impl ListReader {
    /// Calls `visit` with each record that ends in `block`. It may change all of it but the cause
    /// and the file. The reader goes no further once it has met damage.
    pub fn read(
        &mut self,
        block: &[u8],
        mut visit: impl FnMut(&mut DroppedRecord) -> Result<()>,
    ) -> Result<()> {
        let mut unread = std::mem::take(&mut self.unread);
        unread.extend_from_slice(block);
        let mut rest = &unread[..];
        while !self.is_damaged {
            match postcard::take_from_bytes(rest) {
                Ok((entry, after)) => {
                    rest = after;
                    self.take(entry, &mut visit)?;
                }
                Err(postcard::Error::DeserializeUnexpectedEnd) => {
                    self.unread = rest.into();
                    break;
                }
                Err(_) => self.is_damaged = true,
            }
        }
        Ok(())
    }

    /// Whether all blocks so far have made a list that is whole.
    pub fn is_whole(&self) -> bool {
        !self.is_damaged && self.unread.is_empty()
    }

    #[inline]
    fn take(
        &mut self,
        entry: Entry,
        visit: &mut impl FnMut(&mut DroppedRecord) -> Result<()>,
    ) -> Result<()> {
        match (entry, &mut self.record) {
            (Entry::Record { cause, line_step }, Some(record))
                if (cause as usize) < self.causes.len() =>
            {
                if !Arc::ptr_eq(&record.cause, &self.causes[cause as usize]) {
                    record.cause = self.causes[cause as usize].clone();
                }
                self.line = self.line.wrapping_add_signed(line_step);
                record.line = self.line;
                visit(record)?;
                record.matches.clear();
                record.excerpt = None;
            }
            (Entry::Details { matches, excerpt }, Some(record)) => {
                (record.matches, record.excerpt) = (matches, excerpt)
            }
            (Entry::Cause(cause), _) => self.causes.push(cause),
            (Entry::File(file), record) if !self.causes.is_empty() => {
                let (cause, matches) = (self.causes[0].clone(), Vec::new());
                (*record, self.line) =
                    (Some(DroppedRecord { cause, file, line: 0, matches, excerpt: None }), 0);
            }
            _ => self.is_damaged = true,
        }
        Ok(())
    }
}
