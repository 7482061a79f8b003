//! Says how much of each staged file is synced, so that a later run of the same job keeps that.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::staged::{BUFFER_BYTES, STAGING_FOLDER};
use crate::Result;
use crate::base::file_checksum::FileChecksum;
use crate::base::progress::Interrupt;
use crate::io::disk::{self, Output};
use crate::io::stored::read_if_present;
use crate::job::manifest::FileInfo;

/// A line of the journal: a file as far as it is synced, and whether that is all of it.
pub(super) type Line = (FileInfo, bool);

pub(super) struct Journal {
    path: PathBuf,
    earlier: HashMap<String, Line>,
    /// Its length, once it is being added to.
    length: Mutex<Option<u64>>,
    interrupt: Interrupt,
}

impl Journal {
    /// Removes the staged files of any other job.
    pub fn open(root: &Path, identity: &str, interrupt: &Interrupt) -> Result<Self> {
        let folder = root.join(STAGING_FOLDER);
        let path = folder.join(format!("{identity}.journal"));
        let lines = read_if_present(&path)?;
        if lines.is_none() {
            disk::remove_folder(&folder)?;
            disk::make_folder(&folder)?;
        }
        let earlier = lines.iter().flat_map(|lines| lines.split(|&byte| byte == b'\n'));
        let earlier = earlier.filter_map(|line| serde_json::from_slice::<Line>(line).ok());
        let earlier = earlier.map(|line| (line.0.path.clone(), line)).collect();
        let length = Mutex::new(lines.map(|lines| lines.len() as u64));
        Ok(Self { path, earlier, length, interrupt: interrupt.clone() })
    }

    pub fn begin(&self) {
        self.length.lock().unwrap().get_or_insert(0);
    }

    /// Has all staged files outlast this run, even one that is killed.
    pub fn make_lasting(&self) -> io::Result<()> {
        let mut length = self.length.lock().unwrap();
        if length.is_none() {
            Output::after(&self.path, *length.insert(0))?;
        }
        Ok(())
    }

    pub fn is_begun(&self) -> bool {
        self.length.lock().unwrap().is_some()
    }

    pub fn add(&self, line: &Line) -> io::Result<()> {
        if let Some(length) = &mut *self.length.lock().unwrap() {
            append_line(&self.path, length, serde_json::json!(line))?;
        }
        Ok(())
    }

    /// What an earlier run has left of a file, if that is unchanged.
    pub fn kept(&self, staged: &Path, path: &str) -> io::Result<Option<(&Line, FileChecksum)>> {
        let Some((line, file)) =
            self.earlier.get(path).and_then(|line| Some((line, File::open(staged).ok()?)))
        else {
            return Ok(None);
        };
        let (mut left, mut checksum) = (file.take(line.0.bytes), FileChecksum::default());
        let mut buffer = vec![0; BUFFER_BYTES];
        while let read @ 1.. = left.read(&mut buffer)? {
            self.interrupt.check().map_err(io::Error::other)?;
            checksum.add(&buffer[..read]);
        }
        Ok((checksum.hex() == line.0.xxh128).then_some((line, checksum)))
    }
}

/// Adds a line to a journal that has `length` bytes.
pub(super) fn append_line(
    path: &Path,
    length: &mut u64,
    line: serde_json::Value,
) -> io::Result<()> {
    // The line before may have been cut short.
    let line = format!("\n{line}");
    Output::after(path, *length)?.write_all(line.as_bytes())?;
    *length += line.len() as u64;
    Ok(())
}
