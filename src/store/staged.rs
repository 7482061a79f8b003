//! A file that is being written under a name that no loader matches.

use std::fs::File;
use std::io::{self, Write};

use crate::hash::Checksum;
use crate::manifest::FileInfo;

const WRITE_BACK_BYTES: u64 = 2 << 20;

pub(super) struct StagedFile {
    file: File,
    bytes: u64,
    checksum: Checksum,
}

impl StagedFile {
    pub fn new(file: File) -> Self {
        Self { file, bytes: 0, checksum: Checksum::default() }
    }

    /// Syncs the file. It takes the name `path` when the dataset is published.
    pub fn finish(self, path: &str) -> io::Result<FileInfo> {
        self.file.sync_all()?;
        Ok(FileInfo {
            path: path.into(),
            bytes: self.bytes,
            tokens: None,
            records: None,
            xxh128: self.checksum.hex(),
        })
    }
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.checksum.add(&bytes[..written]);
        // Whole blocks only: a page that is on its way to the disk may be slow to write to again.
        let [from, to] =
            [self.bytes, self.bytes + written as u64].map(|at| at - at % WRITE_BACK_BYTES);
        if from < to {
            start_write_back(&self.file, from, to - from);
        }
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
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
