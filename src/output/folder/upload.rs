//! Copies a finished dataset to a bucket, the manifest last.
//!
//! A bucket cannot rename, so the old manifest goes first. Meanwhile a list there says which files
//! are ours, so that a later run on any machine can replace or remove them.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;

use super::Reservation;
use super::lease::Lease;
use super::transfer::Transfer;
use super::uploaded::Uploaded;
use crate::base::error::IoContext;
use crate::base::progress::{Phase, Progress};
use crate::base::words::{counted, sized};
use crate::io::memory::Budget;
use crate::io::remote::{Bucket, MIN_PART_BYTES, Tree, part_bytes};
use crate::io::stored::read_if_present;
use crate::job::files::{
    MANIFEST_PATH, SIDE_FOLDER, STAMP_PATH, replaceable_manifest, stays_inside,
};
use crate::job::manifest::FileInfo;
use crate::{Manifest, Result};

const LIST_PATH: &str = ".tokmill/uploading";
const PROBE_PATH: &str = ".tokmill/probe";
/// The journal of uploads, which is in the local folder.
const JOURNAL_PATH: &str = ".tokmill/uploaded";
const MAX_AT_ONCE: u64 = 8;

pub(crate) struct Upload {
    pub(super) url: PathBuf,
    pub(super) bucket: Bucket,
    /// What the keys begin with.
    prefix: String,
    overwrite: bool,
    /// The dataset that is there now.
    pub old: Option<Manifest>,
    /// The files of the old dataset, and of any upload that was stopped.
    ours: BTreeSet<String>,
    /// The new files that the tasks of a cluster have sent.
    sent: BTreeSet<String>,
    /// A run holds this before it changes the folder. A cluster's task has the reservation instead.
    lease: Option<Lease>,
}

impl Upload {
    /// Reads what the bucket's folder holds. Returns `None` if `output` is no URL.
    pub fn open(output: &Path, overwrite: bool) -> Result<Option<Self>> {
        let Some((bucket, key)) = Bucket::of_path(output)? else {
            return Ok(None);
        };
        let mut upload = Self {
            url: output.into(),
            bucket: bucket.patient()?,
            prefix: if key.is_empty() { key } else { key + "/" },
            overwrite,
            old: None,
            ours: BTreeSet::new(),
            sent: BTreeSet::new(),
            lease: None,
        };
        upload.read_folder()?;
        Ok(Some(upload))
    }

    fn read_folder(&mut self) -> Result<()> {
        self.old = replaceable_manifest(&self.url, self.overwrite)?;
        let list = read_if_present(&self.url.join(LIST_PATH))?.unwrap_or_default();
        self.ours = serde_json::from_slice(&list).unwrap_or_default();
        self.ours.retain(|path| stays_inside(path));
        self.ours.extend(self.old.iter().flat_map(Manifest::files).map(|file| file.path.clone()));
        Ok(())
    }

    /// Keeps all other runs out. `local` is this run's own work folder, which it has locked.
    pub fn lock(&mut self, local: &Path, progress: &Progress) -> Result<()> {
        self.lease = Some(Lease::acquire(&self.url, local, progress)?);
        // Another run may have changed the folder since it was opened.
        self.read_folder()
    }

    pub(super) fn lease(&self) -> &Lease {
        self.lease.as_ref().expect("a folder is locked before a dataset is published there")
    }

    pub fn reservation(&self) -> Reservation {
        Reservation::new(&self.bucket, &self.prefix, &self.url)
    }

    /// Fails unless the folder is reserved for the cluster's job with this plan.
    pub fn check_reserved_for(&self, plan: &str) -> Result<()> {
        Bucket::wait(self.reservation().check(plan))
    }

    /// The URLs of the files in the folder that tokmill wrote.
    pub fn urls(&self) -> HashSet<String> {
        let paths = self.ours.iter().map(String::as_str).chain([MANIFEST_PATH]);
        paths.map(|path| format!("{}{}", self.bucket.root(), self.key(path))).collect()
    }

    pub(super) fn key(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }

    /// Refuses, before any work, a bucket that cannot be written to or names that are taken.
    pub fn check(&self, paths: &[String]) -> Result<()> {
        self.check_all_free(paths)?;
        Bucket::wait(async {
            self.bucket.put(&self.key(PROBE_PATH), Bytes::new()).await?;
            self.bucket.remove_if_present(&self.key(PROBE_PATH)).await
        })
    }

    pub fn check_all_free(&self, paths: &[String]) -> Result<()> {
        Bucket::wait(Bucket::each(paths, MAX_AT_ONCE as usize, |path| self.check_free(path)))
    }

    async fn check_free(&self, path: &str) -> Result<()> {
        let may_replace =
            self.overwrite || self.ours.contains(path) || path.starts_with(SIDE_FOLDER);
        if may_replace || self.bucket.look(&self.key(path)).await?.is_none() {
            return Ok(());
        }
        Err(super::not_ours(&self.url.join(path)))
    }

    async fn list(&self, paths: &BTreeSet<String>) -> Result<()> {
        self.bucket.put(&self.key(LIST_PATH), serde_json::json!(paths).to_string().into()).await
    }

    /// Removes the list of our files, which a manifest makes needless.
    pub fn remove_list(&self) -> Result<()> {
        Bucket::wait(self.bucket.remove_if_present(&self.key(LIST_PATH)))
    }

    /// Takes these names for its own, so that a later run can replace or remove the files.
    pub fn claim(&mut self, paths: impl IntoIterator<Item = String>) -> Result<()> {
        self.ours.extend(paths.into_iter().filter(|path| stays_inside(path)));
        Bucket::wait(self.list(&self.ours))
    }

    /// Removes the old dataset's manifest, so that its files can be replaced.
    pub fn retire_old(&mut self) -> Result<()> {
        self.claim([])?;
        Bucket::wait(self.bucket.remove_if_present(&self.key(MANIFEST_PATH)))
    }

    /// Sends one file for a task of the job with this plan.
    pub fn send(&self, path: &str, local: &Path, plan: &str) -> Result<()> {
        Bucket::wait(self.bucket.put_file(&self.key(path), local, self.reservation().check(plan)))
    }

    /// Takes these files as [sent](Self::send). Returns whether all are there.
    pub fn adopt(&mut self, files: &[&FileInfo]) -> Result<bool> {
        self.ours.extend(files.iter().map(|file| file.path.clone()));
        self.sent.extend(files.iter().map(|file| file.path.clone()));
        let there = AtomicU64::new(0);
        let look = async |file: &&FileInfo| {
            let found = self.bucket.look(&self.key(&file.path)).await?;
            there.fetch_add(found.is_some_and(|(bytes, _)| bytes == file.bytes).into(), Relaxed);
            Ok(())
        };
        Bucket::wait(Bucket::each(files, MAX_AT_ONCE as usize, look))?;
        Ok(there.into_inner() == files.len() as u64)
    }

    /// Replaces the old dataset with the one in the folder `local`.
    pub fn publish(
        &self,
        local: &Path,
        manifest: &Manifest,
        stamp: &str,
        budget: &Budget,
        progress: &Progress,
    ) -> Result<()> {
        let largest_part = part_bytes(manifest.files().map(|file| file.bytes).max().unwrap_or(0));
        let room = budget.free_bytes(0);
        budget.check_fits(
            room,
            &format!("a part of {} to upload", sized(largest_part)),
            largest_part,
        )?;
        let at_once = (room / 2 / largest_part).min(MAX_AT_ONCE) as usize;
        let (journal, kept_bytes) = (Uploaded::read(local.join(JOURNAL_PATH))?, AtomicU64::new(0));
        let transfer = Transfer { upload: self, local, journal, at_once, progress, kept_bytes };
        let new: BTreeSet<_> = manifest.files().map(|file| file.path.clone()).collect();
        let lease = self.lease();
        let remove = async |path: &str| {
            lease.check().await?;
            self.bucket.remove_if_present(&self.key(path)).await
        };
        let json =
            fs::read(local.join(MANIFEST_PATH)).context("read it", local.join(MANIFEST_PATH))?;

        progress.begin(Phase::Uploading, Some(manifest.files().map(|file| file.bytes).sum()));
        Bucket::wait(async {
            Bucket::each(&new, at_once, |path| self.check_free(path)).await?;
            lease.confirm().await?;
            self.list(&(&self.ours | &new)).await?;
            remove(MANIFEST_PATH).await?;
            Bucket::each(self.ours.difference(&new), at_once, |path| remove(path)).await?;
            transfer.drop_stale_parts(manifest).await;
            let unsent = manifest.files().filter(|file| !self.sent.contains(&file.path));
            let (small, large): (Vec<_>, _) = unsent.partition(|file| file.bytes <= MIN_PART_BYTES);
            Bucket::each(small, at_once, |file| transfer.file(file)).await?;
            Bucket::each(large, 1, |file| transfer.file(file)).await?;
            lease.confirm().await?;
            self.bucket.put(&self.key(STAMP_PATH), stamp.to_owned().into()).await?;
            self.bucket.put(&self.key(MANIFEST_PATH), json.into()).await
        })?;
        if let kept @ 1.. = transfer.kept_bytes.into_inner() {
            progress.notice(format!("an earlier run had uploaded {}", counted(kept, "byte")));
        }
        self.remove_list()
    }
}
