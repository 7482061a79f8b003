//! A local file that must stay as it was found. Else a file that is still being downloaded would lose
//! its end, and one that is edited would give a mix of two versions.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::io::paths::shown;
use crate::{Error, Result};

/// What the system tells of a file that an edit changes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct FileState {
    pub(super) size: u64,
    modified: Option<SystemTime>,
    /// No program can set this time, so it tells even of an edit that puts `modified` back.
    #[cfg(unix)]
    touched: (i64, i64),
    #[cfg(not(unix))]
    touched: Option<SystemTime>,
}

impl FileState {
    pub(super) fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let touched = {
            use std::os::unix::fs::MetadataExt;
            (metadata.ctime(), metadata.ctime_nsec())
        };
        #[cfg(not(unix))]
        let touched = metadata.created().ok();
        Self { size: metadata.len(), modified: metadata.modified().ok(), touched }
    }

    pub(super) fn versions(self) -> Option<[String; 2]> {
        let modified = self.modified?.duration_since(UNIX_EPOCH).unwrap_or_default();
        Some([modified.as_nanos().to_string(), format!("{:?}", self.touched)])
    }

    pub(super) fn check(self, path: &Path, now: &Metadata) -> Result<()> {
        if Self::of(now) == self { Ok(()) } else { Err(Error::changed(&shown(path))) }
    }
}

pub(super) struct Steady {
    pub file: File,
    pub path: Arc<Path>,
    /// The file's state when it was found; `None` for a pipe.
    pub found: Option<FileState>,
}

impl Read for Steady {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read(buffer)?;
        if let Some(found) = self.found {
            found.check(&self.path, &self.file.metadata()?).map_err(io::Error::other)?;
        }
        Ok(read)
    }
}
