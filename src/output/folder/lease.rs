//! Keeps two runs from writing one folder of a bucket at once, by an object that a conditional put
//! makes there.
//!
//! A store does not notice that a process has died, so the holder rewrites the object every few
//! seconds. Another run watches the object, and takes it over once it has stayed the same for a
//! minute. No two machines' clocks are ever compared.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use object_store::UpdateVersion;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use crate::base::failpoint::or_tiny;
use crate::base::progress::Progress;
use crate::io::disk;
use crate::io::remote::{Bucket, Conditional};
use crate::io::stored::read_if_present;
use crate::{Error, Result};

const LEASE_PATH: &str = ".tokmill/lease";
/// This file in the local work folder names the run that last took the lease from there. That run
/// has ended if the next can lock the work folder, so the next need not wait for the lease to
/// expire.
const LAST_RUN_PATH: &str = ".tokmill/last-run";

/// A holder changes no file once it has missed so many renewals.
const TRUSTED_RENEWALS: u32 = 4;
/// A lease that has missed so many renewals is of a run that has died.
const EXPIRY_RENEWALS: u32 = 12;
/// A run that ends waits no longer than this for the store to remove its lease.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(20);

fn renewal_interval() -> Duration {
    or_tiny(Duration::from_secs(5), Duration::from_millis(500))
}

#[derive(Serialize, Deserialize)]
struct Record {
    run: String,
    /// Makes each renewal differ from the one before.
    renewals: u64,
}

/// A run's hold on a folder, which is released when it is dropped.
pub(super) struct Lease {
    holder: Arc<Holder>,
    heartbeat: JoinHandle<()>,
    last_run_file: PathBuf,
}

struct Holder {
    bucket: Bucket,
    key: String,
    /// The folder's URL, for messages.
    folder: PathBuf,
    run: String,
    state: Mutex<State>,
}

struct State {
    renewals: u64,
    /// Unlike an `Instant`, this clock goes on while the machine sleeps.
    renewed_at: SystemTime,
    /// False once the store has shown that it lacks conditional puts.
    has_conditions: bool,
}

impl Lease {
    /// Fails if another run renews the lease, and waits for it to expire if none does. `local` is
    /// this run's work folder, which it has locked.
    pub fn acquire(folder: &Path, local: &Path, progress: &Progress) -> Result<Self> {
        let (bucket, key) = Bucket::of_path(folder)?.expect("the folder is in a bucket");
        let random = RandomState::new().hash_one((std::process::id(), SystemTime::now()));
        let state = State { renewals: 0, renewed_at: SystemTime::now(), has_conditions: true };
        let holder = Arc::new(Holder {
            bucket: bucket.patient()?,
            key: format!("{key}/{LEASE_PATH}").trim_start_matches('/').into(),
            folder: folder.into(),
            run: format!("{random:016x}"),
            state: Mutex::new(state),
        });
        let last_run_file = local.join(LAST_RUN_PATH);
        let last_run = read_if_present(&last_run_file)?.unwrap_or_default();
        loop {
            let expired = holder.wait_until_free(&String::from_utf8_lossy(&last_run), progress)?;
            // The patient client would retry for a minute if the store lacks conditional puts.
            let take =
                async { holder.write(&bucket, expired, &mut *holder.state.lock().await).await };
            if Bucket::wait(take)? {
                break;
            }
            pause(progress)?;
        }
        let heartbeat = Bucket::spawn(holder.clone().keep_renewing());
        let lease = Self { holder, heartbeat, last_run_file };
        disk::replace(&lease.last_run_file, lease.holder.run.as_bytes(), false)?;
        Ok(lease)
    }

    /// Fails if another run may have taken over. It asks the store only if renewals have stalled.
    pub async fn check(&self) -> Result<()> {
        self.holder.renew(TRUSTED_RENEWALS * renewal_interval()).await
    }

    /// Fails if another run has taken over, and always asks the store.
    pub async fn confirm(&self) -> Result<()> {
        self.holder.renew(Duration::ZERO).await
    }

    async fn release(&self) -> Result<()> {
        // A renewal that is under way could otherwise arrive after the removal.
        let _no_renewal = self.holder.state.lock().await;
        self.heartbeat.abort();
        if self.holder.own_version().await?.is_some() {
            self.holder.bucket.remove_if_present(&self.holder.key).await?;
        }
        disk::remove_if_present(&self.last_run_file)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // If the store cannot be reached, the lease is left to expire.
        let _ = Bucket::wait(async { tokio::time::timeout(RELEASE_TIMEOUT, self.release()).await });
        self.heartbeat.abort();
    }
}

fn pause(progress: &Progress) -> Result<()> {
    std::thread::sleep(renewal_interval() / 10);
    progress.interrupt.check()
}

fn is_of_run(content: &[u8], run: &str) -> bool {
    serde_json::from_slice::<Record>(content).is_ok_and(|record| record.run == run)
}

impl Holder {
    /// Returns the version of the object that is to be replaced, if there is one.
    fn wait_until_free(
        &self,
        ended_run: &str,
        progress: &Progress,
    ) -> Result<Option<UpdateVersion>> {
        let (started, mut first_seen) = (Instant::now(), None);
        while let Some((content, version)) = Bucket::wait(self.bucket.get_versioned(&self.key))? {
            if *first_seen.get_or_insert_with(|| content.clone()) != content {
                return Err(super::in_use(&self.folder));
            }
            let has_expired = started.elapsed() > EXPIRY_RENEWALS * renewal_interval();
            if has_expired || is_of_run(&content, ended_run) {
                return Ok(Some(version));
            }
            if started.elapsed() > TRUSTED_RENEWALS * renewal_interval() {
                progress.notice(
                    "the run that has locked the output seems to have died; waiting up to a \
                     minute for its lock to expire"
                        .into(),
                );
            }
            pause(progress)?;
        }
        Ok(None)
    }

    /// The version of the object, if it is still this run's.
    async fn own_version(&self) -> Result<Option<UpdateVersion>> {
        let found = self.bucket.get_versioned(&self.key).await?;
        Ok(found.filter(|(content, _)| is_of_run(content, &self.run)).map(|(_, version)| version))
    }

    async fn keep_renewing(self: Arc<Self>) {
        loop {
            tokio::time::sleep(renewal_interval()).await;
            // The run learns of a failure from its next check.
            let _ = self.renew(Duration::ZERO).await;
        }
    }

    /// Does nothing if the last renewal is more recent than `max_age`.
    async fn renew(&self, max_age: Duration) -> Result<()> {
        let mut state = self.state.lock().await;
        if state.renewed_at.elapsed().is_ok_and(|age| age < max_age) {
            return Ok(());
        }
        if let Some(version) = self.own_version().await?
            && self.write(&self.bucket, Some(version), &mut state).await?
        {
            return Ok(());
        }
        state.renewed_at = SystemTime::UNIX_EPOCH;
        let hint = "wait for that run to end, or write to another folder";
        Err(Error::output(&self.folder, "another run has taken over this folder", hint))
    }

    /// Replaces this version of the object, or makes the object. Returns whether it is ours now.
    async fn write(
        &self,
        bucket: &Bucket,
        replaced: Option<UpdateVersion>,
        state: &mut State,
    ) -> Result<bool> {
        state.renewals += 1;
        let record = Record { run: self.run.clone(), renewals: state.renewals };
        let (json, started) =
            (Bytes::from(serde_json::json!(record).to_string()), SystemTime::now());
        let outcome = match state.has_conditions {
            true => bucket.put_if(&self.key, json.clone(), replaced).await?,
            false => Conditional::Unsupported,
        };
        let is_ours = match outcome {
            Conditional::Written => true,
            // The client repeats a request whose answer was lost, and then conflicts with itself.
            Conditional::Conflict => self.own_version().await?.is_some(),
            // Two runs can then both write. The earlier finds that out by its next renewal.
            Conditional::Unsupported => {
                state.has_conditions = false;
                bucket.put(&self.key, json).await?;
                self.own_version().await?.is_some()
            }
        };
        if is_ours {
            state.renewed_at = started;
        }
        Ok(is_ours)
    }
}
