//! Turns inputs into records of text.
//!
//! Reading has two halves. [`Reader::read`] does what must be done in order, such as decompressing,
//! and hands out pieces: batches of records, and further tasks for the parts of a file that can be
//! read side by side. [`Reader::records`] does the rest for one batch, on any thread.

mod archive;
mod batch;
mod condition;
mod csv;
mod fault;
mod fed;
mod fields;
pub(crate) mod jinja;
mod json;
mod list;
mod open;
mod record;
mod slice;
mod sniff;
mod stream;
mod table;
#[cfg(test)]
mod tests;
mod watch;
mod wet;

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

pub(crate) use batch::{Batch, Outcome, RawRecord, Text};
pub(crate) use fault::{Fault, Stop};
pub(crate) use list::Listing;
pub(crate) use record::{Dialogue, Message, Role, ToolCall};
pub(crate) use slice::{SavedInput, Slice};
pub(crate) use stream::DOCUMENT;

use crate::Result;
use crate::base::progress::Progress;
use crate::base::words::quoted;
use crate::io::feed::Feed;
use crate::io::memory::Budget;
use crate::io::stored::Stored;
use crate::job::{InputFormat, Reading};
use condition::Condition;
use list::Selection;
use open::FileReader;
use record::Mapping;
use stream::BufferPool;

/// A file, standard input, or a feed.
#[derive(Clone)]
pub(crate) struct Input {
    label: Label,
    pub stored: Stored,
    /// On a cluster, the part of the input that this task reads. Other tasks have the rest.
    pub slice: Option<Slice>,
}

impl Input {
    fn whole(label: Label, stored: Stored) -> Self {
        Self { label, stored, slice: None }
    }

    /// The input's name in messages and in the dataset.
    pub fn name(&self) -> &str {
        &self.label.name
    }

    /// Whether `--include` and `--exclude` may yet match something within the input.
    pub fn may_be_archive(&self) -> bool {
        !matches!(self.label.expected, Expected::Format(_)) || self.size().is_none()
    }

    pub fn path(&self) -> Option<&Path> {
        self.stored.path()
    }

    pub fn size(&self) -> Option<u64> {
        self.slice.as_ref().map(|slice| slice.bytes).or(self.stored.size())
    }
}

/// What is known of a file or a member of an archive before it is opened.
#[derive(Clone, Serialize, Deserialize)]
struct Label {
    name: Arc<str>,
    expected: Expected,
    /// How many archives the file is nested in.
    depth: usize,
    /// Whether `--include` named the file, or an archive around it.
    is_included: bool,
    /// Whether the progress bar counts the file's bytes, as it does for an input but not a member.
    is_counted: bool,
    /// Once a JSON file is opened, the named fields that the records near its start have.
    fields_in_head: Vec<String>,
}

/// What a file's name, or `--input-format`, says. Archives and tables are also known by content.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Expected {
    Format(InputFormat),
    Archive,
    /// A compressed file in a folder or archive, which is passed over unless it is an archive.
    MaybeArchive,
    /// A file that was named outright, which is an error unless its content tells.
    Unknown,
}

/// Reading that is independent of all other reading. No task depends on the number of threads.
pub(crate) struct Task {
    label: Label,
    part: Part,
}

enum Part {
    Whole(Stored),
    Slice(Stored, Slice),
    /// The lines that begin in a range of bytes.
    Lines(Stored, InputFormat, Range<u64>),
    RowGroup(table::parquet::RowGroup),
    ZipMembers(archive::zip::ZipMembers),
}

impl Task {
    /// The task's share of the bytes of the inputs.
    pub fn counted_bytes(&self) -> u64 {
        match &self.part {
            _ if !self.label.is_counted => 0,
            Part::Whole(stored) => stored.size().unwrap_or(0),
            Part::Slice(_, slice) => slice.bytes,
            Part::Lines(.., range) => range.end - range.start,
            Part::RowGroup(group) => group.share(group.rows()),
            Part::ZipMembers(members) => members.bytes.end - members.bytes.start,
        }
    }

    /// The bytes that stay in memory while the task waits.
    pub fn held_bytes(&self) -> u64 {
        let stored = match &self.part {
            Part::Whole(stored) | Part::Slice(stored, _) | Part::Lines(stored, ..) => stored,
            Part::RowGroup(group) => group.stored(),
            Part::ZipMembers(members) => &members.stored,
        };
        if let Stored::Memory(bytes) = stored { bytes.len() as u64 } else { 0 }
    }
}

impl From<&Input> for Task {
    fn from(input: &Input) -> Self {
        let Input { label, stored, slice } = input.clone();
        let part = match slice {
            Some(slice) => Part::Slice(stored, slice),
            None => Part::Whole(stored),
        };
        Self { label, part }
    }
}

/// What a task hands out, in input order.
pub(crate) enum Piece {
    Batch(Batch),
    /// A file, or the rest of one, that cannot be read.
    Fault(Fault),
    /// The lines of all that follows in this input are counted from so many line breaks later.
    LineBreaks(u64),
    Task(Task),
}

/// Takes a piece, and fails with [`Stop::Unwanted`] once no more are needed.
pub(crate) type Emit<'a> = &'a mut dyn FnMut(Piece) -> Result<(), Stop>;

pub(crate) struct Reader<'a> {
    reading: &'a Reading,
    encoding: &'static Encoding,
    conditions: Vec<Condition>,
    mapping: Mapping,
    selection: Selection,
    progress: &'a Progress,
    /// The memory budget, which is known only once the inputs are listed.
    pub budget: Arc<Budget>,
    /// The calling program's feeds. An input that has a feed's name reads that feed.
    pub feeds: &'a [Arc<Feed>],
    /// The size of all that a run reads, of which each large file gets its share of the threads.
    pub all_input_bytes: OnceLock<u64>,
    buffers: Arc<BufferPool>,
    separator_seen: AtomicBool,
    records_seen: AtomicBool,
}

impl<'a> Reader<'a> {
    /// Checks the settings, and reads nothing yet.
    pub fn new(reading: &'a Reading, progress: &'a Progress) -> Result<Self> {
        Ok(Self {
            reading,
            encoding: reading.text_encoding()?,
            conditions: reading.r#where.iter().map(|text| text.parse()).collect::<Result<_>>()?,
            mapping: Mapping::new(reading)?,
            selection: Selection::new(reading)?,
            progress,
            budget: Budget::unlimited(),
            feeds: &[],
            all_input_bytes: OnceLock::new(),
            buffers: Arc::default(),
            separator_seen: AtomicBool::new(false),
            records_seen: AtomicBool::new(false),
        })
    }

    /// A reader whose records give [`Outcome::Items`]: those of these fields, or with none, of all.
    pub fn of_benchmarks(
        reading: &'a Reading,
        fields: &[String],
        progress: &'a Progress,
    ) -> Result<Self> {
        let reader = Self::new(reading, progress)?;
        Ok(Self { mapping: reader.mapping.for_benchmarks(fields), ..reader })
    }

    /// A field of benchmarks that is named, and has had no text so far.
    pub fn unseen_benchmark_field(&self) -> Option<&str> {
        self.mapping.benchmark_fields.as_ref()?.first_unseen()
    }

    /// Gives the reader the run's budget, and the buffers that all its readers share.
    pub fn join_run(&mut self, budget: &Arc<Budget>, buffers: &Arc<BufferPool>) {
        (self.budget, self.buffers) = (budget.clone(), buffers.clone());
    }

    /// Hands out the task's pieces in order, until `emit` fails.
    pub fn read(&self, Task { label, part }: Task, emit: Emit) -> Result<(), Stop> {
        let file = &mut FileReader { reader: self, label: &label, emit };
        match part {
            Part::Whole(Stored::Fed(feed)) => fed::read(file, &feed),
            Part::Whole(stored) => file.read_stored(&stored),
            Part::Slice(stored, slice) => file.read_slice(&stored, slice.tasks),
            Part::Lines(stored, format, range) => file.read_lines(&stored, format, range),
            Part::RowGroup(group) => group.read(file),
            Part::ZipMembers(members) => members.read(file),
        }
    }

    /// The first flag that is set and needs fields, which a bare text does not have.
    fn flag_for_fields(&self) -> Option<&'static str> {
        let flags = [
            ("--where", !self.conditions.is_empty()),
            ("--text-template", self.reading.text_template.is_some()),
            ("--prompt-field", self.reading.prompt_field.is_some()),
            ("--prompt-template", self.reading.prompt_template.is_some()),
            ("--chat", self.reading.is_chat()),
        ];
        flags.into_iter().find_map(|(flag, is_set)| is_set.then_some(flag))
    }

    /// Tells what was passed over since the last call.
    pub fn report_passed_over(&self) {
        self.selection.take_notes().into_iter().for_each(|words| self.progress.notice(words));
    }

    /// A notice for each setting that has had no effect so far.
    pub fn idle_settings(&self) -> Vec<String> {
        let mut idle = self.idle_globs();
        if self.reading.names_text() && !self.records_seen.load(Relaxed) {
            let words =
                "--text-field had no effect, since all was read as plain text; see --input-format";
            idle.push(words.into());
        }
        let separator =
            self.reading.separator.as_ref().filter(|_| !self.separator_seen.load(Relaxed));
        idle.extend(
            separator.map(|text| format!("--separator {} divided no plain text", quoted(text))),
        );
        idle
    }

    /// A notice for each glob that has matched nothing, which is known before anything is read.
    pub fn idle_globs(&self) -> Vec<String> {
        self.selection.idle_globs().collect()
    }
}
