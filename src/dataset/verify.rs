//! Checks a dataset's files against its manifest.

use std::io::{BufRead, BufReader};
use std::path::Path;

use rayon::prelude::*;

use super::{Dataset, read_error};
use crate::hash::Checksum;
use crate::manifest::FileInfo;
use crate::stored::{self, Stored};
use crate::words::{counted, grouped, some_of};
use crate::{Error, Result};

impl Dataset {
    /// Reads every file, and checks its size, its checksum, and that its ids and document
    /// boundaries fit the manifest. The error names every damaged file.
    pub fn verify(&self) -> Result<()> {
        // One with no manifest was read whole to be opened.
        if self.is_foreign() {
            return Ok(());
        }
        self.check_each(|file| {
            self.verify_checksum(file).and_then(|()| self.scan_whole(file, &mut |_, _| true))
        })?;
        self.splits()
            .try_for_each(|split| self.entries(split)?.try_for_each(|entry| entry.map(drop)))
    }

    pub(crate) fn verify_checksums(&self) -> Result<()> {
        if self.is_foreign() { Ok(()) } else { self.check_each(|file| self.verify_checksum(file)) }
    }

    fn check_each(&self, check: impl Fn(&FileInfo) -> Result<()> + Sync) -> Result<()> {
        let files: Vec<_> = self.manifest.files().collect();
        let failed: Vec<_> =
            files.par_iter().filter_map(|file| Some((check(file).err()?, &file.path))).collect();
        let others: Vec<_> = failed.iter().skip(1).map(|&(_, path)| path).collect();
        let Some((mut error, _)) = failed.into_iter().next() else {
            return Ok(());
        };
        if let Error::Dataset { message, .. } = &mut error
            && !others.is_empty()
        {
            *message += &format!("; also damaged: {}", some_of(&others, 20));
        }
        Err(error)
    }

    fn verify_checksum(&self, info: &FileInfo) -> Result<()> {
        check_size(&self.root, info)?;
        let path = self.root.join(&info.path);
        let mut checksum = Checksum::default();
        each_block(&path, |bytes| {
            checksum.add(bytes);
            Ok(())
        })?;
        if checksum.hex() != info.xxh128 {
            return Err(Error::damaged(&path, "has changed: its checksum is not the manifest's"));
        }
        Ok(())
    }
}

pub(super) fn each_block(path: &Path, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let unreadable = |error| read_error(path, error);
    let file = Stored::at(path).and_then(|file| file.open(0..u64::MAX)).map_err(unreadable)?;
    let mut reader = BufReader::with_capacity(1 << 20, file);
    while let bytes @ [_, ..] = reader.fill_buf().map_err(unreadable)? {
        visit(bytes)?;
        let read = bytes.len();
        reader.consume(read);
    }
    Ok(())
}

/// Checks that a file is there with the size that the manifest gives.
pub(crate) fn check_size(root: &Path, info: &FileInfo) -> Result<()> {
    let path = root.join(&info.path);
    let bytes = stored::open(&path).map_err(|error| read_error(&path, error))?.size();
    if bytes == info.bytes {
        return Ok(());
    }
    let (found, expected) = (counted(bytes, "byte"), grouped(info.bytes));
    Err(Error::damaged(&path, format!("has {found}, but the manifest says {expected}")))
}
