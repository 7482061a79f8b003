//! Keeps a bucket's folder for one job of a cluster, whose tasks send their files straight there.
//!
//! A job can wait in a queue for days with no process to renew a [lease](super::lease), so its
//! reservation does not expire. It is an object that holds the path of the job's plan. Only the
//! holder of the lease changes it, and a task reads it before each of its files appears.

use std::path::{Path, PathBuf};

use crate::io::remote::Bucket;
use crate::{Error, Result};

const RESERVATION_PATH: &str = ".tokmill/job";

pub(crate) struct Reservation {
    bucket: Bucket,
    key: String,
    /// The folder's URL, for messages.
    folder: PathBuf,
}

impl Reservation {
    pub(super) fn new(bucket: &Bucket, prefix: &str, folder: &Path) -> Self {
        let key = format!("{prefix}{RESERVATION_PATH}");
        Self { bucket: bucket.clone(), key, folder: folder.into() }
    }

    /// The path of the plan that the folder is reserved for.
    pub fn plan(&self) -> Result<Option<String>> {
        let plan = Bucket::wait(self.bucket.get(&self.key))?;
        Ok(plan.map(|plan| String::from_utf8_lossy(&plan).into()))
    }

    /// Fails unless the folder is reserved for this plan.
    pub async fn check(&self, plan: &str) -> Result<()> {
        if self.bucket.get(&self.key).await?.as_deref() == Some(plan.as_bytes()) {
            return Ok(());
        }
        let message = "another run has taken over this folder since the job was planned";
        let hint = "write to another folder, or run the build again with --overwrite";
        Err(Error::output(&self.folder, message, hint))
    }

    pub fn set(&self, plan: &str) -> Result<()> {
        Bucket::wait(self.bucket.put(&self.key, plan.to_owned().into()))
    }

    /// Does nothing if the folder is reserved for another plan.
    pub fn end(&self, plan: &str) -> Result<()> {
        if self.plan()?.as_deref() != Some(plan) {
            return Ok(());
        }
        Bucket::wait(self.bucket.remove_if_present(&self.key))
    }
}
