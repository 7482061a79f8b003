//! What a run tells its front end while it works. The run writes and the front end polls.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Starting,
    /// Counts bytes of a dataset, or of the work that an earlier run left.
    Checking,
    /// Counts bytes of input, as stored.
    Encoding,
    /// The same.
    Sampling,
    /// The same, for texts that wait in the log to be counted.
    Reading,
    /// The same, or the bytes of those texts.
    Counting,
    /// Counts the merges of a vocabulary.
    Merging,
    /// Counts bytes of ids, as they are held.
    Loading,
    /// Counts nothing.
    Arranging,
    /// Counts bytes of ids, as they are held.
    Spreading,
    /// The same.
    Writing,
    /// Counts bytes of files.
    Uploading,
    /// Counts the tasks of a cluster.
    Running,
}

/// Asks a run to stop, by holding anything but 0. The command puts a signal's number there.
#[derive(Clone, Default)]
pub(crate) struct Interrupt(pub Arc<AtomicUsize>);

impl Interrupt {
    pub fn check(&self) -> Result<()> {
        if self.0.load(Relaxed) == 0 { Ok(()) } else { Err(Error::Interrupted) }
    }
}

#[derive(Default)]
pub(crate) struct Progress {
    /// The phase, and its bytes in all where known.
    phase: Mutex<(Phase, Option<u64>)>,
    done_bytes: AtomicU64,
    notices: Mutex<Vec<String>>,
    pub interrupt: Interrupt,
}

impl Progress {
    pub fn stopped_by(interrupt: &Interrupt) -> Self {
        Self { interrupt: interrupt.clone(), ..Self::default() }
    }

    pub fn begin(&self, phase: Phase, total_bytes: Option<u64>) {
        let mut current = self.phase.lock().unwrap();
        *current = (phase, total_bytes);
        self.done_bytes.store(0, Relaxed);
    }

    pub fn advance(&self, bytes: u64) {
        self.done_bytes.fetch_add(bytes, Relaxed);
    }

    /// A reader that advances by what is read, if `is_counted`.
    pub fn counting<R>(&self, inner: R, is_counted: bool) -> Counting<'_, R> {
        Counting { inner, progress: is_counted.then_some(self) }
    }

    /// The phase, its bytes done, and its bytes in all.
    pub fn position(&self) -> (Phase, u64, Option<u64>) {
        let current = self.phase.lock().unwrap();
        (current.0, self.done_bytes.load(Relaxed), current.1)
    }

    /// Something that the user should know, but that does not stop the run.
    pub fn notice(&self, message: String) {
        let mut notices = self.notices.lock().unwrap();
        if !notices.contains(&message) {
            notices.push(message);
        }
    }

    pub fn forget_notices(&self) {
        self.notices.lock().unwrap().clear();
    }

    pub fn notices(&self) -> Vec<String> {
        self.notices.lock().unwrap().clone()
    }
}

pub(crate) struct Counting<'a, R> {
    inner: R,
    progress: Option<&'a Progress>,
}

impl<R: Read> Read for Counting<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        if let Some(progress) = self.progress {
            progress.advance(read as u64);
        }
        Ok(read)
    }
}

impl<R: Seek> Seek for Counting<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.inner.seek(to)
    }
}
