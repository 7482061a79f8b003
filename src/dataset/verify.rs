//! Checks a dataset's files against its manifest.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use super::{Dataset, ReadContext, check_count};
use crate::base::progress::{Phase, Progress};
use crate::base::words::some_of;
use crate::io::stored;
use crate::job::manifest::FileInfo;
use crate::{Error, Result};

impl Dataset {
    /// Reads every file, and checks its size, its checksum, and that its ids, rows, masks and
    /// document boundaries are as the manifest says. The error names every damaged file.
    pub fn verify(&self) -> Result<()> {
        self.verify_with(&Progress::default())
    }

    pub(crate) fn verify_with(&self, progress: &Progress) -> Result<()> {
        // A dataset with no manifest was read whole to be opened.
        if self.is_foreign() {
            return Ok(());
        }
        let sizes = self.manifest.files().map(|file| file.bytes);
        progress.begin(Phase::Checking, Some(sizes.fold(0, u64::saturating_add)));
        let masked = AtomicU64::new(0);
        let checked = self.check_each(|file| {
            self.verify_checksum(file, progress)?;
            masked.fetch_add(self.check_data_file(file, &progress.interrupt)?, Relaxed);
            Ok(())
        });
        progress.interrupt.check().and(checked)?;
        self.check_totals(masked.into_inner(), &progress.interrupt)
    }

    pub(crate) fn verify_checksums(&self, progress: &Progress) -> Result<()> {
        if self.is_foreign() {
            return Ok(());
        }
        // The run's progress does not count the bytes that are read here.
        let uncounted = Progress::stopped_by(&progress.interrupt);
        self.check_each(|file| self.verify_checksum(file, &uncounted))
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

    pub(super) fn verify_checksum(&self, info: &FileInfo, progress: &Progress) -> Result<()> {
        check_size(&self.root, info)?;
        let path = self.root.join(&info.path);
        let advance = |bytes| {
            progress.advance(bytes);
            progress.interrupt.check()
        };
        if stored::checksum(&path, advance).reading(&path)? != info.xxh128 {
            return Err(Error::damaged(&path, "has changed: its checksum is not the manifest's"));
        }
        Ok(())
    }
}

/// Checks that a file is there with the size that the manifest gives.
pub(crate) fn check_size(root: &Path, info: &FileInfo) -> Result<()> {
    let path = root.join(&info.path);
    check_count(&path, "byte", stored::open(&path).reading(&path)?.size(), info.bytes)
}
