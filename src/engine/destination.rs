//! Where a run works, and where its dataset goes.

use std::path::{Path, PathBuf};

use super::cluster::shared::SharedStore;
use crate::base::error::IoContext;
use crate::base::hash::Checksum;
use crate::base::progress::Progress;
use crate::encode::SegmentSource;
use crate::encode::identity::Identity;
use crate::input::Listing;
use crate::io::paths::shown;
use crate::job::files::SIDE_FOLDER;
use crate::output::folder::{Folder, Upload};
use crate::output::write::Writer;
use crate::{Config, Error, Manifest, Result};

pub(crate) struct Destination {
    /// It is dropped before `folder`, where its lease keeps a file.
    pub upload: Option<Upload>,
    /// The output folder. For a bucket, the local one that the dataset is built in first.
    pub folder: Folder,
    /// For the log and all other temporary files.
    pub work: PathBuf,
    output: PathBuf,
}

/// Several jobs can share a `--work-dir`.
pub(crate) fn own_folder(work_dir: &Path, output: &str) -> PathBuf {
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

    /// Keeps other runs out of a bucket's folder. A local folder is locked when it is opened.
    pub fn lock_bucket(&mut self, progress: &Progress) -> Result<()> {
        match &mut self.upload {
            Some(upload) => upload.lock(self.folder.root(), progress),
            None => Ok(()),
        }
    }

    /// Ends the reservation of a cluster's job on a bucket's folder, so that its tasks send no more.
    /// That needs `overwrite`. A job whose files are in `own_work_folder` is left as it is.
    pub fn evict_job(&mut self, overwrite: bool, own_work_folder: Option<&Path>) -> Result<()> {
        let Some(reservation) = self.upload.as_ref().map(Upload::reservation) else {
            return Ok(());
        };
        let is_own =
            |plan: &String| own_work_folder.is_some_and(|own| Path::new(plan).starts_with(own));
        let Some(plan) = reservation.plan()?.filter(|plan| !is_own(plan)) else {
            return Ok(());
        };
        if !overwrite {
            let message = format!("a cluster's unfinished job writes to this folder ({plan})");
            let hint = "run that job's command to finish it, or pass --overwrite to give it up";
            return Err(Error::output(&self.output, message, hint));
        }
        reservation.end(&plan)?;
        // A plan's path is `STORE/JOB/plan.json`.
        match Path::new(&plan).ancestors().nth(2) {
            Some(root) => self.take_claims(&SharedStore::open(root)?),
            None => Ok(()),
        }
    }

    /// Frees a bucket's folder once the job with this plan is done.
    pub fn end_reservation(&self, plan: &str) -> Result<()> {
        self.upload.as_ref().map_or(Ok(()), |upload| upload.reservation().end(plan))
    }

    /// Takes the files that tasks have sent to a bucket for our own, whichever plan they were of.
    /// They are then replaced or removed, and none stays behind for a trainer's glob to find.
    pub fn take_claims(&mut self, store: &SharedStore) -> Result<()> {
        let Some(upload) = &mut self.upload else {
            return Ok(());
        };
        let mut paths = Vec::new();
        for name in store.names()?.iter().filter(|name| name.starts_with("claims/")) {
            let list = store.read(name)?.unwrap_or_default();
            paths.extend(serde_json::from_slice::<Vec<String>>(&list).unwrap_or_default());
        }
        if paths.is_empty() { Ok(()) } else { upload.claim(paths) }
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

    /// Finds inputs, and passes over this destination's own files and those in `work`.
    pub fn listing(&self, work: &Path) -> Listing {
        Listing::new(
            self.folder.root(),
            work,
            self.upload.as_ref().map(Upload::urls).unwrap_or_default(),
        )
    }

    /// Keeps these input files from being replaced or removed.
    pub fn protect(&mut self, inputs: &[PathBuf]) -> Result<()> {
        // A bucket cannot swap files, so a dataset there would be gone once the upload begins.
        let side_folder = self.output.join(SIDE_FOLDER);
        if self.upload.is_some() && inputs.iter().any(|path| path.starts_with(&side_folder)) {
            let (message, hint) = ("is an input, and would be lost", "write to another folder");
            return Err(Error::output(&self.output, message, hint));
        }
        self.folder.protect(inputs.iter().map(PathBuf::as_path))
    }

    /// The dataset that is there, if it has this identity. A different one needs `overwrite`.
    pub fn finished_dataset(
        &self,
        identity: &Identity,
        overwrite: bool,
    ) -> Result<Option<Manifest>> {
        let Some(old) = self.old_manifest().filter(|_| !overwrite || self.is_just_built()) else {
            return Ok(None);
        };
        let hint =
            "a folder holds one dataset: write to another, or pass --overwrite to remove this one";
        match identity.difference(&self.output, old)? {
            None => Ok(Some(old.clone())),
            Some(_) if overwrite => Ok(None),
            Some(how) => {
                Err(Error::output(&self.output, format!("holds a dataset that {how}"), hint))
            }
        }
    }

    /// Refuses, before any work, to replace somebody else's files with the job's first ones.
    pub fn check_free(&self, source: &dyn SegmentSource) -> Result<()> {
        let job = &source.job();
        let paths =
            Writer { job, target: source.target()?, alphabet: None, folder: None }.first_paths();
        match &self.upload {
            Some(upload) => upload.check(&paths),
            None => paths.iter().try_for_each(|path| self.folder.check_free(path)),
        }
    }
}
