//! What a run tells its front end while it works. The run writes and the front end polls.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Starting,
    /// Counts bytes of input, as stored.
    Encoding,
    /// Counts bytes of ids, as they are held.
    Loading,
    /// The same.
    Writing,
}

#[derive(Default)]
pub(crate) struct Progress {
    /// The phase, and its bytes in all where known.
    phase: Mutex<(Phase, Option<u64>)>,
    done_bytes: AtomicU64,
    notices: Mutex<Vec<String>>,
}

impl Progress {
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
    #[cfg(feature = "cli")]
    pub fn position(&self) -> (Phase, u64, Option<u64>) {
        let current = self.phase.lock().unwrap();
        (current.0, self.done_bytes.load(Relaxed), current.1)
    }

    /// Something that the user should know, but that does not stop the run.
    pub fn notice(&self, message: String) {
        self.notices.lock().unwrap().push(message);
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
        self.progress.inspect(|progress| progress.advance(read as u64));
        Ok(read)
    }
}

impl<R: Seek> Seek for Counting<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.inner.seek(to)
    }
}
