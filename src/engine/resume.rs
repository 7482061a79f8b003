//! Takes a job from wherever an earlier run left it to a published dataset.

use std::time::{Duration, Instant};

use super::Summary;
use super::destination::Destination;
use crate::base::words::counted;
use crate::encode::SegmentSource;
use crate::encode::identity::Identity;
use crate::io::disk;
use crate::io::paths::shown;
use crate::job::{Amount, Job, files};
use crate::output::folder::{self, Folder};
use crate::work::{Log, WorkFolder};
use crate::{Dataset, Error, Manifest, Result};

/// A signal ends a run within two seconds, of which saving its log may take so much.
const SAVING_TIME_AFTER_SIGNAL: Duration = Duration::from_millis(1000);

/// Calls `stage` unless the dataset is there already, and publishes what that has staged.
pub(super) fn publish(
    source: &dyn SegmentSource,
    mut destination: Destination,
    stage: impl Fn(&Log, &Folder, &Identity) -> Result<Summary> + Sync,
) -> Result<Summary> {
    let (job, identity) = (&source.job(), &source.identity());
    destination.protect(&source.paths())?;
    destination.lock_bucket(job.progress)?;
    let summary = match destination.finished_dataset(identity, job.config.overwrite)? {
        Some(manifest) => {
            if WorkFolder::remove_finished(&destination.work, &identity.job_key())? {
                destination.folder.clear_staged()?;
            }
            if let Some(upload) = &destination.upload {
                upload.remove_list()?;
            }
            match destination.is_just_built() {
                true => all_resumed(manifest),
                false => Summary { already_built: true, ..Summary::of(manifest) },
            }
        }
        None => {
            destination.evict_job(job.config.overwrite, None)?;
            destination.check_free(source)?;
            let mut run =
                Run { source, job, identity, destination: &mut destination, stage: &stage };
            job.in_pool(|| run.build_and_upload())?
        }
    };
    if destination.upload.is_some() {
        let local = destination.folder.root().to_owned();
        drop(destination);
        disk::remove_folder(&local)?;
    }
    Ok(summary)
}

/// The summary of a dataset whose files an earlier run has finished.
fn all_resumed(manifest: Manifest) -> Summary {
    Summary { resumed_documents: manifest.documents.written, ..Summary::of(manifest) }
}

struct Run<'a> {
    source: &'a dyn SegmentSource,
    job: &'a Job<'a>,
    identity: &'a Identity<'a>,
    destination: &'a mut Destination,
    stage: &'a (dyn Fn(&Log, &Folder, &Identity) -> Result<Summary> + Sync),
}

impl Run<'_> {
    fn build_and_upload(&mut self) -> Result<Summary> {
        let (Job { budget, progress, .. }, stamp) = (self.job, self.identity.stamp());
        let mut built = self.built_for_upload()?;
        // An input that cannot be read twice allows no second attempt.
        let mut may_retain_ids = self.identity.unversioned.is_none();
        let summary = loop {
            match built {
                Some(summary) => break summary,
                None => built = self.attempt(&mut may_retain_ids)?,
            }
        };
        if let Some(upload) = &self.destination.upload {
            let local = self.destination.folder.root();
            upload
                .publish(local, &summary.manifest, &stamp, budget, progress)
                .inspect_err(|_| self.tell_kept())?;
        }
        Ok(summary)
    }

    /// The dataset that an earlier run of this very job has built and not finished uploading.
    fn built_for_upload(&self) -> Result<Option<Summary>> {
        let (local, progress) = (self.destination.folder.root(), self.job.progress);
        if self.destination.upload.is_none() || !files::has_stamp(local, &self.identity.job_key())?
        {
            return Ok(None);
        }
        let whole =
            Dataset::open(local).ok().filter(|dataset| dataset.verify_checksums(progress).is_ok());
        progress.interrupt.check()?;
        if whole.is_some() {
            progress.notice(
                "resuming: an earlier run has built the dataset, so only the upload is left".into(),
            );
        }
        Ok(whole.map(|dataset| all_resumed(dataset.manifest().clone())))
    }

    /// Returns `None` if another attempt is to follow: the work of an earlier run has proved to be
    /// damaged, or the disk has filled up while the log retained its ids.
    fn attempt(&mut self, may_retain_ids: &mut bool) -> Result<Option<Summary>> {
        let (Job { budget, progress, .. }, identity) = (self.job, self.identity);
        let (job_key, mut work) = (
            identity.job_key(),
            WorkFolder::open(&self.destination.work, &identity.encoding_key(), progress)?,
        );
        work.may_retain_ids = *may_retain_ids;
        work.note_job(&job_key)?;
        self.destination.folder.begin(&job_key, &progress.interrupt)?;
        let log = Log::open(work, identity.provenance(), self.source.unit(), budget, progress)?;
        self.tell_resumed(&log)?;

        let stamp = if self.destination.upload.is_some() { job_key } else { identity.stamp() };
        let published =
            (self.stage)(&log, &self.destination.folder, identity).and_then(|mut summary| {
                summary.manifest.revisions = identity.revisions.clone();
                progress.interrupt.check()?;
                self.destination.folder.publish(&summary.manifest, &stamp).map(|()| summary)
            });
        match &published {
            Ok(_) => log.discard(),
            Err(_) if log.folder.is_damaged() => {
                self.destination.folder.clear_staged()?;
                if log.is_resumed() && identity.unversioned.is_none() {
                    progress.notice("starting over: the unfinished work there is damaged".into());
                    return disk::remove_folder(log.folder.path()).map(|()| None);
                }
            }
            Err(_) if log.folder.is_spoiled() => self.destination.folder.clear_staged()?,
            // A quota does not show in the free space by which the log has decided.
            Err(error)
                if error.is_full_disk()
                    && log.folder.retains_ids()
                    && !folder::is_being_replaced(self.destination.folder.root()) =>
            {
                *may_retain_ids = false;
                return Ok(None);
            }
            Err(error) => {
                if matches!(error, Error::Interrupted) {
                    let started = Instant::now();
                    log.save(|| started.elapsed() < SAVING_TIME_AFTER_SIGNAL)?;
                    identity.tell_unversioned(progress);
                } else if log.is_past_its_start() && !error.is_full_disk() {
                    // The first error is the one to report. A later run checks what was saved.
                    let _ = log.save(|| progress.interrupt.check().is_ok());
                }
                if log.folder.is_kept() {
                    self.tell_kept();
                }
            }
        }
        published.map(Some)
    }

    fn tell_resumed(&self, log: &Log) -> Result<()> {
        let mut kept = Amount::default();
        log.each_done(|_, amount| kept = kept.plus(amount))?;
        if log.is_resumed() {
            let tokens =
                (kept.tokens > 0).then(|| format!(" and {}", counted(kept.tokens, "token")));
            let documents = counted(kept.documents, "document") + &tokens.unwrap_or_default();
            self.job.progress.notice(format!("resuming: kept {documents} from an earlier run"));
        }
        Ok(())
    }

    fn tell_kept(&self) {
        let destination = &*self.destination;
        let mut folder = shown(destination.unfinished());
        if let Some(staging) =
            destination.folder.kept_staging().filter(|_| destination.upload.is_none())
        {
            folder += &format!(" and {}", shown(&staging));
        }
        self.job
            .progress
            .notice(format!("the work so far is kept in {folder}, for the next run to take up"));
    }
}
