//! Replaces one dataset with another, so that a manifest never names a file that is not whole.
//!
//! The plan is saved only once every new file is synced. From then on the swap is bound to happen:
//! each step can be repeated, and the next run finishes what a crash left undone.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::staged::staged_path;
use crate::io::disk::{self, remove_if_present, sync_folder};
use crate::io::stored::{self, read_if_present};
use crate::job::files::{MANIFEST_PATH, stays_inside};
use crate::job::manifest::FileInfo;
use crate::{Error, Manifest, Result};

const PLAN_PATH: &str = ".tokmill/staging/plan";

#[derive(Serialize, Deserialize)]
pub(super) struct Swap {
    /// Old files that no new file replaces.
    pub remove: Vec<String>,
    /// The final paths of the staged files. The last is the manifest.
    pub publish: Vec<String>,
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
        let json = serde_json::to_vec(self).expect("lists of strings are valid JSON");
        disk::replace(&root.join(PLAN_PATH), &json, true)
    }

    /// Carries out what an earlier run began, unless a new file has changed since. Returns whether it did.
    pub fn take_up(&self, root: &Path) -> Result<bool> {
        let is_whole = |json: Vec<u8>| {
            let manifest = serde_json::from_slice::<Manifest>(&json);
            manifest.is_ok_and(|manifest| manifest.files().all(|file| is_intact(root, file)))
        };
        if read_if_present(&staged_path(root, MANIFEST_PATH))?.is_none_or(is_whole) {
            return self.carry_out(root).map(|()| true);
        }
        // With the old manifest gone, no later run could tell that these files are ours.
        if !root.join(MANIFEST_PATH).exists() {
            let mut paths = self.remove.iter().chain(&self.publish);
            paths.try_for_each(|path| remove_if_present(&root.join(path)))?;
        }
        remove_if_present(&root.join(PLAN_PATH)).map(|()| false)
    }

    pub fn carry_out(&self, root: &Path) -> Result<()> {
        if staged_path(root, MANIFEST_PATH).exists() {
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
            folders.iter().try_for_each(|folder| disk::make_folder(&root.join(folder)))?;
            let mut others = self.publish[..self.publish.len() - 1].iter();
            others.try_for_each(|path| name_file(root, path))?;
            folders.iter().try_for_each(|folder| sync_folder(&root.join(folder)))?;
            sync_folder(root)?;
            name_file(root, MANIFEST_PATH)?;
            sync_folder(root)?;
        }
        remove_if_present(&root.join(PLAN_PATH))
    }
}

/// Whether a file has its checksum, whether it is still staged or already has its name.
fn is_intact(root: &Path, info: &FileInfo) -> bool {
    let checksum = |path: &Path| stored::checksum(path, |_| Ok(()));
    let found =
        checksum(&staged_path(root, &info.path)).or_else(|_| checksum(&root.join(&info.path)));
    found.is_ok_and(|found| found == info.xxh128)
}

fn name_file(root: &Path, path: &str) -> Result<()> {
    let (staged, path) = (staged_path(root, path), root.join(path));
    if !staged.exists() && path.exists() { Ok(()) } else { disk::rename(&staged, &path) }
}

/// The folders that lead to these paths, each before those within it.
fn folders_of(paths: &[String]) -> BTreeSet<&str> {
    paths.iter().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end])).collect()
}
