//! A file that is being written under a name that no loader matches.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use crate::Result;
use crate::error::IoContext;
use crate::hash::Checksum;
use crate::manifest::FileInfo;

pub(crate) struct StagedFile {
    file: File,
    /// Where it will go, relative to the dataset.
    path: String,
    /// The same, for messages.
    shown_path: PathBuf,
    bytes: u64,
    checksum: Checksum,
}

impl StagedFile {
    pub(super) fn new(file: File, path: &str, shown_path: PathBuf) -> Self {
        Self { file, path: path.into(), shown_path, bytes: 0, checksum: Checksum::default() }
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.checksum.add(bytes);
        self.file.write_all(bytes).context("write it", &self.shown_path)?;
        start_write_back(&self.file, self.bytes, bytes.len() as u64);
        self.bytes += bytes.len() as u64;
        Ok(())
    }

    /// Syncs the file. It takes its name when the dataset is published.
    pub fn finish(self) -> Result<FileInfo> {
        self.file.sync_all().context("write it", &self.shown_path)?;
        Ok(FileInfo {
            path: self.path,
            bytes: self.bytes,
            tokens: None,
            xxh128: self.checksum.hex(),
        })
    }
}

/// Has the disk start on these bytes now, so that the final sync finds little left to do.
#[cfg(target_os = "linux")]
fn start_write_back(file: &File, offset: u64, bytes: u64) {
    // Linux answers this advice by starting to write dirty pages, and keeps those in its cache.
    let _ = rustix::fs::fadvise(file, offset, bytes.try_into().ok(), rustix::fs::Advice::DontNeed);
}

#[cfg(not(target_os = "linux"))]
fn start_write_back(_: &File, _: u64, _: u64) {}
