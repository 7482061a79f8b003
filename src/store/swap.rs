//! Replaces one dataset with another, so that a manifest never names a file that is not whole.
//!
//! The plan is saved only once every new file is synced. From then on the swap is bound to happen:
//! each step can be repeated, and the next run finishes what a crash left undone.

use std::collections::BTreeSet;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{MANIFEST_PATH, read_if_present, stays_inside};
use crate::error::IoContext;
use crate::{Error, Result};

pub(super) const STAGING_FOLDER: &str = ".tokmill/staging";
const PLAN_PATH: &str = ".tokmill/staging/plan";

#[derive(Serialize, Deserialize)]
pub(super) struct Swap {
    /// Old files that no new file replaces.
    pub remove: Vec<String>,
    /// The final paths of the staged files, by their numbers. The last is the manifest.
    pub publish: Vec<String>,
}

pub(super) fn staged_path(root: &Path, number: usize) -> PathBuf {
    root.join(STAGING_FOLDER).join(number.to_string())
}

impl Swap {
    /// The swap that an earlier run began.
    pub fn unfinished(root: &Path) -> Result<Option<Self>> {
        let path = root.join(PLAN_PATH);
        let Some(json) = read_if_present(&path)? else {
            return Ok(None);
        };
        let is_sound = |swap: &Self| {
            swap.publish.last().is_some_and(|last| last == MANIFEST_PATH)
                && swap.remove.iter().chain(&swap.publish).all(|path| stays_inside(path))
        };
        let swap = serde_json::from_slice(&json).ok().filter(is_sound);
        swap.map(Some).ok_or_else(|| {
            Error::output(&path, "is damaged", "remove it, and build again with --overwrite")
        })
    }

    pub fn is_pending(root: &Path) -> bool {
        root.join(PLAN_PATH).exists()
    }

    pub fn save(&self, root: &Path) -> Result<()> {
        let (path, staging) = (root.join(PLAN_PATH), root.join(STAGING_FOLDER));
        let draft = path.with_extension("draft");
        let json = serde_json::to_vec(self).expect("lists of strings are valid JSON");
        fs::File::create(&draft)
            .and_then(|mut file| file.write_all(&json).and_then(|()| file.sync_all()))
            .context("write it", &draft)?;
        sync_folder(&staging)?;
        fs::rename(&draft, &path).context("write it", &path)?;
        sync_folder(&staging)
    }

    pub fn carry_out(&self, root: &Path) -> Result<()> {
        let manifest_number = self.publish.len() - 1;
        if staged_path(root, manifest_number).exists() {
            remove_if_present(&root.join(MANIFEST_PATH))?;
            sync_folder(root)?;
            for path in &self.remove {
                remove_if_present(&root.join(path))?;
            }
            for folder in folders_of(&self.remove).iter().rev() {
                // It stays if it holds anything else.
                let _ = fs::remove_dir(root.join(folder));
            }
            let folders = folders_of(&self.publish);
            for folder in folders.iter().map(|folder| root.join(folder)) {
                fs::create_dir_all(&folder).context("make this folder", &folder)?;
            }
            (0..manifest_number).try_for_each(|number| self.name_file(root, number))?;
            folders.iter().try_for_each(|folder| sync_folder(&root.join(folder)))?;
            sync_folder(root)?;
            self.name_file(root, manifest_number)?;
            sync_folder(root)?;
        }
        remove_if_present(&root.join(PLAN_PATH))
    }

    fn name_file(&self, root: &Path, number: usize) -> Result<()> {
        let (staged, path) = (staged_path(root, number), root.join(&self.publish[number]));
        if !staged.exists() && path.exists() {
            return Ok(());
        }
        fs::rename(staged, &path).context("put it in place", &path)
    }
}

/// The folders that lead to these paths, each before those within it.
fn folders_of(paths: &[String]) -> BTreeSet<&str> {
    paths.iter().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end])).collect()
}

fn remove_if_present(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other.context("remove it", path),
    }
}

/// Makes the names in a folder durable. Windows has no such call, and logs renames itself.
fn sync_folder(folder: &Path) -> Result<()> {
    if !cfg!(unix) {
        return Ok(());
    }
    match fs::File::open(folder).and_then(|folder| folder.sync_all()) {
        // Some network file systems cannot sync a folder.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Ok(())
        }
        other => other.context("sync it", folder),
    }
}
