//! Unfinished work: where encoded documents wait until they are written, and what a later run can
//! take up of that.
//!
//! ```text
//! key                 stands for the version, the tokenizer and the settings that decide encoding
//! job                 stands for all settings and the inputs, as the last run had them
//! N.ids, N.records    a chunk of the log: segments in the order that they were finished
//! spread.json         which chunks have been moved to the buckets
//! buckets/N           the tokens of one stretch of the output, in any order
//! ```
//!
//! All of it has checksums, so none of it has to be synced to be safe. Only the version that wrote
//! it reads it.

mod buckets;
mod chunk;
pub(crate) mod dropped;
pub(crate) mod index;
pub(crate) mod layout;
mod log;
pub(crate) mod moves;
mod recover;
mod sealed;
pub(crate) mod segment;
mod spread;
mod tokens;
mod windows;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(crate) use log::{Log, Provenance};
pub(crate) use sealed::{InputOrder, LoggedSegment, SealedLog};
pub(crate) use tokens::{Deliver, Placement, Tokens};

use crate::base::progress::Progress;
use crate::io::disk;
use crate::io::stored::read_if_present;
use crate::{Error, Result};

const KEY_NAME: &str = "key";
const JOB_NAME: &str = "job";

/// It is removed when it is dropped, unless it holds something to take up.
pub(crate) struct WorkFolder {
    path: PathBuf,
    is_kept: AtomicBool,
    is_damaged: AtomicBool,
    is_spoiled: AtomicBool,
    /// Whether the log's ids may stay once they are in the buckets, and whether they do.
    pub may_retain_ids: bool,
    retains_ids: AtomicBool,
}

impl WorkFolder {
    /// Keeps what is there only if it has this key.
    pub fn open(path: &Path, key: &str, progress: &Progress) -> Result<Self> {
        let is_ours = holds(&path.join(KEY_NAME), key)?;
        let is_kept = is_ours == Some(true);
        if !is_kept {
            if is_ours.is_some() && !chunk::numbers_in(path)?.is_empty() {
                progress.notice(
                    "starting over: the unfinished work there was read or tokenized with other \
                     settings, or by another version"
                        .into(),
                );
            }
            disk::remove_folder(path)?;
        }
        disk::make_folder(path)?;
        let folder = Self {
            path: path.into(),
            is_kept: is_kept.into(),
            is_damaged: false.into(),
            is_spoiled: false.into(),
            may_retain_ids: false,
            retains_ids: false.into(),
        };
        if !is_kept {
            disk::replace(&path.join(KEY_NAME), key.as_bytes(), false)?;
        }
        Ok(folder)
    }

    pub fn note_job(&self, job: &str) -> Result<()> {
        disk::replace(&self.path.join(JOB_NAME), job.as_bytes(), false)
    }

    /// Clears up after a run that was stopped just as it was done. Returns whether no other job has
    /// its work there.
    pub fn remove_finished(path: &Path, job: &str) -> Result<bool> {
        if holds(&path.join(JOB_NAME), job)? == Some(false) {
            return Ok(false);
        }
        disk::remove_folder(path).map(|()| true)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_kept(&self) -> bool {
        self.is_kept.load(Relaxed) && !self.is_damaged() && !self.is_spoiled()
    }

    pub fn keep(&self, is_kept: bool) {
        self.is_kept.store(is_kept, Relaxed);
    }

    /// Rules out that any later run takes up this work.
    pub fn spoil(&self) {
        self.is_spoiled.store(true, Relaxed);
    }

    pub fn is_spoiled(&self) -> bool {
        self.is_spoiled.load(Relaxed)
    }

    /// Decides whether the log keeps its ids beside `buckets_bytes` of buckets. A later run can then
    /// take the log up under another seed, split or format. The disk must have space to spare.
    fn retain_ids_if_free(&self, buckets_bytes: u64) -> bool {
        let has_space =
            || disk::free_bytes(&self.path).is_some_and(|free| free / 3 > buckets_bytes);
        self.retains_ids.store(self.may_retain_ids && self.is_kept() && has_space(), Relaxed);
        self.retains_ids()
    }

    pub fn retains_ids(&self) -> bool {
        self.retains_ids.load(Relaxed)
    }

    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Relaxed)
    }

    fn unreadable(&self, path: &Path, source: io::Error) -> Error {
        match source.kind() {
            ErrorKind::NotFound | ErrorKind::UnexpectedEof => self.damaged(),
            _ => Error::Io { path: path.into(), action: "read it", source },
        }
    }

    pub fn damaged(&self) -> Error {
        self.is_damaged.store(true, Relaxed);
        Error::output(
            &self.path,
            "temporary files there have changed or are gone",
            "check the disk, and that nothing cleans that folder; then run the command again",
        )
    }
}

/// `None` if there is no such file.
fn holds(path: &Path, content: &str) -> Result<Option<bool>> {
    Ok(read_if_present(path)?.map(|found| found == content.as_bytes()))
}

impl Drop for WorkFolder {
    fn drop(&mut self) {
        if !self.is_kept() {
            // The next run checks whatever is left.
            let _ = disk::remove_folder(&self.path);
        }
    }
}
