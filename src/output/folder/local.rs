//! An output folder, held by one run at a time. It may hold other files, which are left alone.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::journal::Journal;
use super::staged::{STAGING_FOLDER, StagedFile, staged_path};
use super::swap::Swap;
use crate::base::error::IoContext;
use crate::base::progress::Interrupt;
use crate::io::disk;
use crate::job::files::{MANIFEST_PATH, SIDE_FOLDER, STAMP_PATH, replaceable_manifest};
use crate::job::manifest::FileInfo;
use crate::{Error, Manifest, Result};

pub(crate) const IN_USE: &str = "another run is writing to this folder";
const LOCK_PATH: &str = ".tokmill/lock";

pub(crate) struct Folder {
    root: PathBuf,
    overwrite: bool,
    /// The dataset that is there now.
    old: Option<Manifest>,
    /// The canonical paths of the inputs that lie in this folder.
    pub inputs: HashSet<PathBuf>,
    /// Whether that dataset was put in place just now, for a run that was stopped while it did so.
    pub has_finished_swap: bool,
    journal: Option<Journal>,
    /// The final paths of the staged files.
    staged: Mutex<Vec<String>>,
    /// Folders that this run made, innermost first. They go again if it publishes nothing.
    made: Vec<PathBuf>,
    /// The system releases this lock however the run ends.
    _lock: File,
}

impl Folder {
    pub fn lock(root: &Path, overwrite: bool) -> Result<Self> {
        let side_folder = root.join(SIDE_FOLDER);
        let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
        let made = side_folder.ancestors().take_while(is_missing).map(PathBuf::from).collect();
        fs::create_dir_all(&side_folder).context("make this folder", root)?;
        let _lock = take_lock(root)?;
        let mut folder = Self {
            root: root.into(),
            overwrite,
            old: None,
            has_finished_swap: false,
            journal: None,
            inputs: HashSet::new(),
            staged: Mutex::default(),
            made,
            _lock,
        };

        if let Some(swap) = Swap::unfinished(root)? {
            folder.has_finished_swap = swap.take_up(root)?;
            folder.clear_staged()?;
        }
        folder.old = replaceable_manifest(root, overwrite)?;
        Ok(folder)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Must come before any file is staged. The staged files of an earlier run of this job stay.
    pub fn begin(&mut self, identity: &str, interrupt: &Interrupt) -> Result<()> {
        self.staged.get_mut().unwrap().clear();
        Journal::open(&self.root, identity, interrupt).map(|journal| self.journal = Some(journal))
    }

    /// Has the files that are staged from now on outlast a run that fails.
    pub fn keep_staged(&self) {
        self.journal().begin();
    }

    /// The folder of staged files, if they outlast a run that fails.
    pub fn kept_staging(&self) -> Option<PathBuf> {
        self.journal.as_ref().is_some_and(Journal::is_begun).then(|| self.root.join(STAGING_FOLDER))
    }

    pub fn clear_staged(&mut self) -> Result<()> {
        self.journal = None;
        disk::remove_folder(&self.root.join(STAGING_FOLDER))
    }

    fn journal(&self) -> &Journal {
        self.journal.as_ref().expect("staging has begun")
    }

    /// The dataset that is there now.
    pub fn old_manifest(&self) -> Option<&Manifest> {
        self.old.as_ref()
    }

    fn old_files(&self) -> impl Iterator<Item = &FileInfo> {
        self.old.iter().flat_map(Manifest::files)
    }

    /// Keeps these files from being replaced or removed, even under `--overwrite`.
    pub fn protect<'a>(&mut self, inputs: impl Iterator<Item = &'a Path>) -> Result<()> {
        let root = self.root.canonicalize().context("read it", &self.root)?;
        self.inputs = inputs
            .filter_map(|path| path.canonicalize().ok())
            .filter(|path| path.starts_with(&root))
            .collect();
        self.old_files().try_for_each(|file| self.check_is_no_input(&file.path))
    }

    fn check_is_no_input(&self, path: &str) -> Result<()> {
        let target = self.root.join(path);
        if target.canonicalize().is_ok_and(|target| self.inputs.contains(&target)) {
            return Err(Error::output(
                &target,
                "is an input, and would be lost",
                "write to another folder",
            ));
        }
        Ok(())
    }

    /// Refuses a name that would replace somebody else's file.
    pub fn check_free(&self, path: &str) -> Result<()> {
        self.check_is_no_input(path)?;
        let target = self.root.join(path);
        let hint = "move it, or write to another folder";
        if target.is_dir() {
            return Err(Error::output(&target, "is a folder", hint));
        }
        if let Some(file) = target.ancestors().skip(1).find(|folder| folder.is_file()) {
            return Err(Error::output(
                file,
                "is a file, but the format needs a folder there",
                hint,
            ));
        }
        if !self.overwrite && !path.starts_with(SIDE_FOLDER) && target.exists() {
            return Err(super::not_ours(&target));
        }
        Ok(())
    }

    /// Opens the file that will be `path` in the dataset.
    pub(super) fn open_staged<'a>(&'a self, path: &'a str) -> Result<StagedFile<'a>> {
        self.check_free(path)?;
        self.staged.lock().unwrap().push(path.into());
        self.journal().open_file(&self.root, path)
    }

    /// Where the file that will be `path` is staged.
    pub fn staged_file(&self, path: &str) -> PathBuf {
        staged_path(&self.root, path)
    }

    /// Stages a file that was written and synced elsewhere on this disk. Returns whether it is
    /// there; or was, and has been staged or published by an earlier run.
    pub fn adopt(&self, file: &FileInfo, from: &Path) -> Result<bool> {
        let staged = self.staged_file(&file.path);
        let is_whole = |path: &Path| path.metadata().is_ok_and(|found| found.len() == file.bytes);
        self.check_free(&file.path)?;
        self.journal().make_lasting().context("write it", &self.root)?;
        if is_whole(from) {
            disk::rename(from, &staged)?;
        }
        self.staged.lock().unwrap().push(file.path.clone());
        Ok(is_whole(&staged) || self.old_files().any(|old| old == file))
    }

    fn write(&self, path: &str, bytes: &[u8]) -> Result<FileInfo> {
        super::stage(Some(self), path, |out| out.write_all(bytes))
    }

    /// Replaces the old dataset with the staged files, which must all be finished.
    pub fn publish(&mut self, manifest: &Manifest, stamp: &str) -> Result<()> {
        self.plan_swap(manifest, stamp)?.carry_out(&self.root)?;
        self.old = Some(manifest.clone());
        self.clear_staged()
    }

    fn plan_swap(&self, manifest: &Manifest, stamp: &str) -> Result<Swap> {
        let json = serde_json::to_string_pretty(manifest).expect("a manifest is valid JSON") + "\n";
        self.write(STAMP_PATH, stamp.as_bytes())?;
        self.write(MANIFEST_PATH, json.as_bytes())?;
        let publish = self.staged.lock().unwrap().clone();
        let replaced: HashSet<_> = publish.iter().collect();
        let old_paths = self.old_files().map(|file| &file.path);
        let remove = old_paths.filter(|path| !replaced.contains(path)).cloned().collect();
        let swap = Swap { remove, publish };
        swap.save(&self.root)?;
        Ok(swap)
    }
}

fn take_lock(root: &Path) -> Result<File> {
    let path = root.join(LOCK_PATH);
    let file = File::create(&path).context("write it", &path)?;
    match file.try_lock() {
        // A run that failed may have removed the file after we opened it.
        Ok(()) if path.exists() => Ok(file),
        Ok(()) | Err(TryLockError::WouldBlock) => Err(super::in_use(root)),
        // Cluster file systems are often mounted without locks.
        Err(TryLockError::Error(error)) if error.kind() == io::ErrorKind::Unsupported => Ok(file),
        Err(TryLockError::Error(error)) => Err(error).context("lock it", &path),
    }
}

impl Drop for Folder {
    /// Tidies up as far as it can; the next run clears whatever is left.
    fn drop(&mut self) {
        if Swap::is_pending(&self.root) {
            return;
        }
        if self.journal.as_ref().is_some_and(|journal| !journal.is_begun()) {
            let _ = self.clear_staged();
        }
        let side_files = fs::read_dir(self.root.join(SIDE_FOLDER)).map_or(0, Iterator::count);
        if !self.made.is_empty() && side_files == 1 {
            let _ = fs::remove_file(self.root.join(LOCK_PATH));
            let _ = self.made.iter().try_for_each(fs::remove_dir);
        }
    }
}
