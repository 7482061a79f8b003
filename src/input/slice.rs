//! Inputs as the tasks of a cluster get them: listed already, and if they are large, in slices.

use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Fault, FileReader, Input, Label, Part, Piece, Reader, Stop};
use crate::base::error::IoContext;
use crate::io::remote::SavedFile;
use crate::io::stored::Stored;
use crate::job::OnError;
use crate::{Error, Result};

/// Some of the tasks that a file divides into.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Slice {
    pub tasks: Range<usize>,
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedInput {
    label: Label,
    place: Place,
    pub slice: Option<Slice>,
}

#[derive(Serialize, Deserialize)]
enum Place {
    File { path: PathBuf, size: Option<u64>, modified: Option<String> },
    Remote(SavedFile),
}

fn modified(stored: &Stored) -> Option<String> {
    stored.versions().map(|[modified, _]| modified)
}

impl Input {
    /// Describes the input for a cluster's plan. The input must be a file.
    pub fn save(&self, slice: Option<Slice>) -> Result<SavedInput> {
        let place = match &self.stored {
            Stored::Remote(file) => Place::Remote(file.as_ref().into()),
            stored => {
                let path = stored.path().expect("a plan has only files");
                let path = std::path::absolute(path).context("read it", path)?;
                Place::File { path, size: stored.size(), modified: modified(stored) }
            }
        };
        Ok(SavedInput { label: self.label.clone(), place, slice })
    }
}

impl SavedInput {
    pub fn open(self) -> Result<Input> {
        let Self { label, place, slice } = self;
        let stored = match place {
            Place::Remote(file) => Stored::Remote(file.open()?.into()),
            Place::File { path, size, modified: then } => {
                let stored = Stored::at(&path).map_err(|error| {
                    let message = format!("cannot be read on this worker: {error}");
                    Error::input(&label.name, message, "all workers need it under the same path")
                })?;
                // Machines may see one time with more or fewer digits.
                let seconds =
                    |nanos: Option<String>| Some(nanos?.parse::<u128>().ok()? / 1_000_000_000);
                if stored.size() != size || seconds(modified(&stored)) != seconds(then) {
                    let hint = "run the same build again, which plans anew";
                    let message = "has changed since the job was planned";
                    return Err(Error::input(&label.name, message, hint));
                }
                stored
            }
        };
        Ok(Input { label, stored, slice })
    }
}

impl FileReader<'_> {
    pub fn read_slice(&mut self, stored: &Stored, tasks: Range<usize>) -> Result<(), Stop> {
        let mut numbers = 0..;
        let emit = &mut |piece| match piece {
            Piece::Task(_) if !numbers.next().is_some_and(|at| tasks.contains(&at)) => Ok(()),
            piece => (self.emit)(piece),
        };
        FileReader { reader: self.reader, label: self.label, emit }.read_stored(stored)
    }
}

impl Reader<'_> {
    /// The bytes of each task that `input` divides into; `None` if it is read in one go.
    pub fn divide(&self, Input { label, stored, .. }: &Input) -> Option<Vec<u64>> {
        let mut sizes = Vec::new();
        let emit = &mut |piece| match piece {
            Piece::Task(task) => {
                sizes.push(task.counted_bytes());
                Ok(())
            }
            _ => Err(Stop::Unwanted),
        };
        let read = FileReader { reader: self, label, emit }.read_by_ranges(stored);
        (read?.is_ok() && sizes.len() > 1).then_some(sizes)
    }

    /// The line breaks before a slice. It reads all of that, so it is for errors alone; and it stops
    /// at any earlier error, since a wrong setting has every task ask this.
    pub fn line_breaks_before(&self, Input { label, stored, slice }: &Input) -> Result<u64> {
        let (Some(slice), mut count) = (slice, 0) else {
            return Ok(0);
        };
        let stops =
            |fault: &Fault| fault.reason.is_none() || self.reading.on_error == OnError::Fail;
        let mut pass = |piece| {
            match piece {
                Piece::LineBreaks(more) => count += more,
                Piece::Batch(batch) => self.records(batch, &mut |record| match record.outcome {
                    Err(fault) if stops(&fault) => Err(fault.error),
                    _ => Ok(()),
                })?,
                Piece::Fault(_) | Piece::Task(_) => {}
            }
            Ok(())
        };
        let emit = &mut |piece| match piece {
            Piece::Task(task) if matches!(task.part, Part::Lines(..)) => self.read(task, &mut pass),
            _ => Err(Stop::Unwanted),
        };
        let mut file = FileReader { reader: self, label, emit };
        match file.read_slice(stored, 0..slice.tasks.start) {
            Err(Stop::Fault(fault)) => Err(fault.error.lines_later(count)),
            _ => Ok(count),
        }
    }
}
