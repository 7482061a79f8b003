//! Where a run works, and where its dataset goes.

use std::path::{Path, PathBuf};

use crate::error::IoContext;
use crate::hash::Checksum;
use crate::paths::shown;
use crate::store::{Folder, SIDE_FOLDER, Upload};
use crate::{Config, Error, Manifest, Result};

pub(super) struct Destination {
    /// The output folder. For a bucket, the local one that the dataset is built in first.
    pub folder: Folder,
    pub upload: Option<Upload>,
    /// For the log and all other temporary files.
    pub work: PathBuf,
    output: PathBuf,
}

/// Several jobs can share a `--work-dir`.
pub(super) fn own_folder(work_dir: &Path, output: &str) -> PathBuf {
    work_dir.join(format!("tokmill-work-{}", &Checksum::of(output.as_bytes()).hex()[..16]))
}

impl Destination {
    /// Refuses a file where a folder belongs.
    pub fn check(Config { output, work_dir, .. }: &Config) -> Result<()> {
        for (flag, folder) in [("-o", Some(output)), ("--work-dir", work_dir.as_ref())] {
            if let Some(file) = folder.filter(|folder| folder.exists() && !folder.is_dir()) {
                let hint = format!("give {flag} a folder; the files go inside it");
                return Err(Error::output(file, "is a file", &hint));
            }
        }
        Ok(())
    }

    pub fn open(config @ Config { output, work_dir, overwrite, .. }: &Config) -> Result<Self> {
        Self::check(config)?;
        let inside = |folder: &Folder| folder.root().join(SIDE_FOLDER).join("work");
        if let Some(upload) = Upload::open(output, *overwrite)? {
            let work_dir = work_dir.as_deref().unwrap_or(Path::new(""));
            let root = own_folder(work_dir, shown(output).trim_end_matches('/'));
            let folder = Folder::lock(&root, true).map_err(|mut error| {
                if let Error::Output { path, .. } = &mut error {
                    path.clone_from(output);
                }
                error
            })?;
            return Ok(Self {
                work: inside(&folder),
                folder,
                upload: Some(upload),
                output: output.clone(),
            });
        }
        let folder = Folder::lock(output, *overwrite)?;
        let work = match work_dir {
            Some(work_dir) => {
                own_folder(work_dir, &shown(&output.canonicalize().context("read it", output)?))
            }
            None => inside(&folder),
        };
        Ok(Self { folder, upload: None, work, output: output.clone() })
    }

    /// The folder that holds nothing but unfinished work.
    pub fn unfinished(&self) -> &Path {
        if self.upload.is_some() { self.folder.root() } else { &self.work }
    }

    /// Whether the dataset was put in place just now, for a run that was stopped while it did so.
    pub fn is_just_built(&self) -> bool {
        self.folder.has_finished_swap && self.upload.is_none()
    }

    /// The dataset that is there now.
    pub fn old_manifest(&self) -> Option<&Manifest> {
        self.upload.as_ref().map_or(self.folder.old_manifest(), |upload| upload.old.as_ref())
    }

    /// A bucket cannot swap files, so a dataset there would be gone once the upload begins.
    pub fn protect_in_bucket(&self, inputs: &[PathBuf]) -> Result<()> {
        let side_folder = self.output.join(SIDE_FOLDER);
        if self.upload.is_some() && inputs.iter().any(|path| path.starts_with(&side_folder)) {
            let (message, hint) = ("is an input, and would be lost", "write to another folder");
            return Err(Error::output(&self.output, message, hint));
        }
        Ok(())
    }

    /// Refuses, before any work, to replace somebody else's files.
    pub fn check_free(&self, paths: &[String]) -> Result<()> {
        match &self.upload {
            Some(upload) => upload.check(paths),
            None => paths.iter().try_for_each(|path| self.folder.check_free(path)),
        }
    }
}
