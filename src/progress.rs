//! What a run tells its front end while it works. The run writes and the front end polls.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Starting,
    /// Counts bytes of input, as stored.
    Encoding,
    /// Counts bytes of output.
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

    pub fn advance(&self, bytes: usize) {
        self.done_bytes.fetch_add(bytes as u64, Relaxed);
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
