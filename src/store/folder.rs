//! An output folder, held by one run at a time. It may hold other files, which are left alone.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::staged::StagedFile;
use super::swap::{STAGING_FOLDER, Swap, staged_path};
use super::{MANIFEST_PATH, SIDE_FOLDER, read_if_present, read_manifest};
use crate::error::IoContext;
use crate::manifest::FileInfo;
use crate::{Error, Manifest, Result};

const BUFFER_BYTES: usize = 256 << 10;
const LOCK_PATH: &str = ".tokmill/lock";
/// Stands for the sizes and times of the inputs, which may not be in the manifest.
const STAMP_PATH: &str = ".tokmill/stamp";

pub(crate) struct Folder {
    root: PathBuf,
    overwrite: bool,
    /// The dataset that is there now.
    old: Option<Manifest>,
    /// The canonical paths of the inputs that lie in this folder.
    inputs: HashSet<PathBuf>,
    /// The final path of each staged file, by its number.
    staged: Mutex<Vec<String>>,
    /// Folders that this run made, innermost first. They go again if it publishes nothing.
    made: Vec<PathBuf>,
    /// The system releases it however the run ends.
    _lock: File,
}

impl Folder {
    pub fn lock(root: &Path, overwrite: bool) -> Result<Self> {
        if root.exists() && !root.is_dir() {
            return Err(Error::output(
                root,
                "is a file",
                "give -o a folder; the files go inside it",
            ));
        }
        let side_folder = root.join(SIDE_FOLDER);
        let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
        let made = side_folder.ancestors().take_while(is_missing).map(PathBuf::from).collect();
        fs::create_dir_all(&side_folder).context("make this folder", root)?;
        let _lock = take_lock(root)?;
        let mut folder = Self {
            root: root.into(),
            overwrite,
            old: None,
            inputs: HashSet::new(),
            staged: Mutex::default(),
            made,
            _lock,
        };

        if let Some(swap) = Swap::unfinished(root)? {
            swap.carry_out(root)?;
        }
        let staging = root.join(STAGING_FOLDER);
        if staging.exists() {
            fs::remove_dir_all(&staging).context("remove it", &staging)?;
        }
        fs::create_dir(&staging).context("make this folder", &staging)?;
        folder.old = match read_manifest(root) {
            Err(Error::Dataset { path, .. }) if !root.join(STAMP_PATH).exists() => {
                let hint = "write to another folder, or move that file away";
                return Err(Error::output(&path, "was not written by tokmill", hint));
            }
            Err(Error::Dataset { .. }) if overwrite => None,
            other => other?,
        };
        Ok(folder)
    }

    /// The dataset that is there now.
    pub fn old_manifest(&self) -> Option<&Manifest> {
        self.old.as_ref()
    }

    /// Whether that dataset was published with this stamp.
    pub fn has_stamp(&self, stamp: &str) -> Result<bool> {
        Ok(read_if_present(&self.root.join(STAMP_PATH))?.as_deref() == Some(stamp.as_bytes()))
    }

    /// Keeps these files from being replaced or removed, even under `--overwrite`.
    pub fn protect<'a>(&mut self, inputs: impl Iterator<Item = &'a Path>) -> Result<()> {
        let root = self.root.canonicalize().context("read it", &self.root)?;
        self.inputs = inputs
            .filter_map(|path| path.canonicalize().ok())
            .filter(|path| path.starts_with(&root))
            .collect();
        self.old
            .iter()
            .flat_map(Manifest::files)
            .try_for_each(|file| self.check_is_no_input(&file.path))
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
        if target.is_dir() {
            return Err(Error::output(
                &target,
                "is a folder",
                "move it, or write to another folder",
            ));
        }
        if let Some(file) = target.ancestors().skip(1).find(|folder| folder.is_file()) {
            return Err(Error::output(
                file,
                "is a file, but the format needs a folder there",
                "move it, or write to another folder",
            ));
        }
        if !self.overwrite && !path.starts_with(SIDE_FOLDER) && target.exists() {
            let hint = "pass --overwrite to replace it, or write to another folder";
            return Err(Error::output(&target, "exists, and no manifest names it", hint));
        }
        Ok(())
    }

    /// Writes and syncs the file that will be `path` in the dataset.
    pub fn stage(
        &self,
        path: &str,
        write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()>,
    ) -> Result<FileInfo> {
        self.check_free(path)?;
        let number = {
            let mut staged = self.staged.lock().unwrap();
            staged.push(path.into());
            staged.len() - 1
        };
        let staged = File::create(staged_path(&self.root, number)).and_then(|file| {
            let mut out = BufWriter::with_capacity(BUFFER_BYTES, StagedFile::new(file));
            write(&mut out)?;
            out.into_inner()?.finish(path)
        });
        staged.context("write it", self.root.join(path))
    }

    pub fn write(&self, path: &str, bytes: &[u8]) -> Result<FileInfo> {
        self.stage(path, |out| out.write_all(bytes))
    }

    /// Replaces the old dataset with the staged files, which must all be finished.
    pub fn publish(self, manifest: &Manifest, stamp: &str) -> Result<()> {
        self.plan_swap(manifest, stamp)?.carry_out(&self.root)
    }

    fn plan_swap(&self, manifest: &Manifest, stamp: &str) -> Result<Swap> {
        let json = serde_json::to_string_pretty(manifest).expect("a manifest is valid JSON") + "\n";
        self.write(STAMP_PATH, stamp.as_bytes())?;
        self.write(MANIFEST_PATH, json.as_bytes())?;
        let publish = self.staged.lock().unwrap().clone();
        let replaced: HashSet<_> = publish.iter().collect();
        let old_paths = self.old.iter().flat_map(Manifest::files).map(|file| &file.path);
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
        Ok(()) | Err(TryLockError::WouldBlock) => Err(Error::output(
            root,
            "another run is writing to this folder",
            "wait for it to end, or write to another folder",
        )),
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
        let _ = fs::remove_dir_all(self.root.join(STAGING_FOLDER));
        if !self.made.is_empty() && !self.root.join(STAMP_PATH).exists() {
            let _ = fs::remove_file(self.root.join(LOCK_PATH));
            let _ = self.made.iter().try_for_each(fs::remove_dir);
        }
    }
}
