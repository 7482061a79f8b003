//! Turns inputs into records of text.
//!
//! Reading has two halves. [`Reader::read`] does what must be done in order, such as decompressing,
//! and hands out batches. [`Reader::records`] does the rest for one batch, on any thread.

mod batch;
mod json;
mod list;
mod stream;

use std::ops::{ControlFlow, Range};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use encoding_rs::Encoding;

pub(crate) use batch::{Batch, RawRecord, Text};
pub(crate) use list::list;

use crate::config::{InputFormat, Reading};
use crate::progress::Progress;
use crate::segment::Reason;
use crate::{Error, Result};
use batch::Divider;
use stream::Buffers;

/// A plain file of lines is read in ranges of this size, so that no one thread reads all of it.
const RANGE_BYTES: u64 = 16 << 20;

/// A file, or standard input.
pub(crate) struct Input {
    /// As messages and the dataset name it.
    pub name: Arc<str>,
    /// `None` for standard input.
    pub path: Option<PathBuf>,
    /// `None` for a pipe.
    pub size: Option<u64>,
    pub modified: Option<SystemTime>,
    pub format: InputFormat,
    /// Whether it came from `--val-input`.
    pub is_val: bool,
}

/// An input, or the lines of it that begin in a range of bytes.
pub(crate) struct Task<'a> {
    pub input: &'a Input,
    pub range: Option<Range<u64>>,
}

impl Task<'_> {
    pub fn begins_input(&self) -> bool {
        self.range.as_ref().is_none_or(|range| range.start == 0)
    }
}

/// Something that could not be read.
#[derive(Debug)]
pub(crate) struct Fault {
    pub error: Error,
    /// How it is counted under `--on-error skip`; `None` if it stops the run even then.
    pub reason: Option<Reason>,
}

impl Fault {
    fn unreadable(error: Error) -> Self {
        Self { error, reason: Some(Reason::UnreadableFile) }
    }

    pub fn on_line(mut self, number: u64) -> Self {
        if let Error::Input { line, .. } = &mut self.error {
            *line = Some(number);
        }
        self
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { error, reason: None }
    }
}

pub(crate) struct Reader<'a> {
    reading: &'a Reading,
    encoding: &'static Encoding,
    progress: &'a Progress,
    buffers: Buffers,
}

impl<'a> Reader<'a> {
    pub fn new(reading: &'a Reading, progress: &'a Progress) -> Result<Self> {
        let encoding = reading.text_encoding()?;
        Ok(Self { reading, encoding, progress, buffers: Buffers::default() })
    }

    /// The tasks that read `inputs`, in order. They do not depend on the number of threads.
    pub fn plan<'i>(&self, inputs: &'i [Input]) -> Vec<Task<'i>> {
        let mut tasks = Vec::new();
        for input in inputs {
            let has_lines = self.divider(input.format) == Divider::Newline;
            match input.size {
                Some(size) if size > RANGE_BYTES && has_lines && self.is_plain_utf8(input) => {
                    let starts = (0..size).step_by(RANGE_BYTES as usize);
                    let ranges = starts.map(|start| start..size.min(start + RANGE_BYTES));
                    tasks.extend(ranges.map(|range| Task { input, range: Some(range) }));
                }
                _ => tasks.push(Task { input, range: None }),
            }
        }
        tasks
    }

    /// Hands out the task's batches in order, until `emit` breaks. Returns the line breaks read.
    pub fn read(
        &self,
        task: &Task,
        emit: &mut dyn FnMut(Batch) -> ControlFlow<()>,
    ) -> Result<u64, Fault> {
        let text = self.open(task)?;
        self.read_batches(text, &task.input.name, task.input.format, emit)
    }

    fn divider(&self, format: InputFormat) -> Divider<'a> {
        match (format, &self.reading.separator) {
            (InputFormat::Jsonl | InputFormat::Lines, _) => Divider::Newline,
            (InputFormat::Text, Some(separator)) => Divider::Separator(separator),
            (InputFormat::Text, None) => Divider::None,
        }
    }

    fn too_long(&self, name: &str) -> Error {
        let limit = crate::words::counted(self.reading.max_document_bytes, "byte");
        Error::input(
            name,
            format!("a document is longer than the limit of {limit}"),
            "divide it with --separator or --input-format lines, or raise --max-document-bytes",
        )
    }
}
