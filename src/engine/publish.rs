//! Takes a job from wherever an earlier run left it to a published dataset.

use super::destination::Destination;
use super::forecast::Forecast;
use super::identity::Identity;
use super::{Job, Summary};
use crate::base::words::counted;
use crate::io::disk;
use crate::io::paths::shown;
use crate::output::folder::{self, Folder};
use crate::output::format::Target;
use crate::output::write::Writer;
use crate::work::segment::{Amount, Unit};
use crate::work::{Log, WorkFolder};
use crate::{Dataset, Error, Manifest, Result};

/// What `build` or `convert` has to do.
pub(crate) struct Goal<'a> {
    pub identity: Identity<'a>,
    pub target: Option<Target<'a>>,
    pub unit: Unit,
}

impl Job<'_> {
    /// `stage` fills the log and stages the files, if they are needed. It returns their manifest, and
    /// how many of the documents were in the log already.
    pub(crate) fn publish(
        &self,
        mut destination: Destination,
        goal: &Goal,
        stage: impl Fn(&Log, &Forecast, &Folder) -> Result<(Manifest, u64)> + Send,
    ) -> Result<Summary> {
        destination.lock_bucket(self.progress)?;
        let finished = self.finished_dataset(&destination, &goal.identity)?;
        let is_just_built = destination.is_just_built();
        let already_built = finished.is_some() && !is_just_built;
        let (manifest, resumed_documents) = match finished {
            Some(manifest) => {
                if WorkFolder::remove_finished(&destination.work, &goal.identity.of_job())? {
                    destination.folder.clear_staged()?;
                }
                destination.upload.iter().try_for_each(folder::Upload::remove_list)?;
                let resumed = if is_just_built { manifest.documents.written } else { 0 };
                (manifest, resumed)
            }
            None => {
                destination.evict_job(self.config.overwrite, None)?;
                let writer = Writer { job: self, target: goal.target, folder: None };
                destination.check_free(&writer.first_paths())?;
                let destination = &mut destination;
                self.in_pool(move || self.build_and_upload(destination, goal, stage))?
            }
        };
        if destination.upload.is_some() {
            let local = destination.folder.root().to_owned();
            drop(destination);
            disk::remove_folder(&local)?;
        }
        Ok(Summary { already_built, resumed_documents, ..Summary::of(manifest) })
    }

    /// The dataset that is there, if it is this one. A different one needs `--overwrite`.
    pub(crate) fn finished_dataset(
        &self,
        destination: &Destination,
        identity: &Identity,
    ) -> Result<Option<Manifest>> {
        let (output, overwrite) = (&self.config.output, self.config.overwrite);
        let Some(old) =
            destination.old_manifest().filter(|_| !overwrite || destination.is_just_built())
        else {
            return Ok(None);
        };
        let hint =
            "a folder holds one dataset: write to another, or pass --overwrite to remove this one";
        match identity.difference(output, old)? {
            None => Ok(Some(old.clone())),
            Some(_) if overwrite => Ok(None),
            Some(how) => Err(Error::output(output, format!("holds a dataset that {how}"), hint)),
        }
    }

    fn build_and_upload(
        &self,
        destination: &mut Destination,
        goal: &Goal,
        stage: impl Fn(&Log, &Forecast, &Folder) -> Result<(Manifest, u64)>,
    ) -> Result<(Manifest, u64)> {
        let identity = &goal.identity;
        let built = match self.built_for_upload(destination, identity)? {
            Some(manifest) => (manifest.clone(), manifest.documents.written),
            None => match self.attempt(destination, goal, &stage)? {
                Some(built) => built,
                None => {
                    self.progress
                        .notice("starting over: the unfinished work there is damaged".into());
                    self.attempt(destination, goal, &stage)?.expect("no work is left to take up")
                }
            },
        };
        if let Some(upload) = &destination.upload {
            let local = destination.folder.root();
            upload
                .publish(local, &built.0, &identity.stamp(), self.budget, self.progress)
                .inspect_err(|_| self.tell_kept(destination))?;
        }
        Ok(built)
    }

    /// The dataset that an earlier run of this very job built and did not finish uploading.
    fn built_for_upload(
        &self,
        destination: &Destination,
        identity: &Identity,
    ) -> Result<Option<Manifest>> {
        let local = destination.folder.root();
        if destination.upload.is_none() || !crate::job::files::has_stamp(local, &identity.of_job())?
        {
            return Ok(None);
        }
        let is_whole = |dataset: &Dataset| dataset.verify_checksums(self.progress).is_ok();
        let whole = Dataset::open(local).ok().filter(is_whole);
        self.progress.interrupt.check()?;
        if whole.is_some() {
            self.progress.notice(
                "resuming: an earlier run has built the dataset, so only the upload is left".into(),
            );
        }
        Ok(whole.map(|dataset| dataset.manifest().clone()))
    }

    /// `None` if the work that an earlier run left proves to be damaged. That is gone then.
    fn attempt(
        &self,
        destination: &mut Destination,
        goal @ Goal { identity, unit, .. }: &Goal,
        stage: impl Fn(&Log, &Forecast, &Folder) -> Result<(Manifest, u64)>,
    ) -> Result<Option<(Manifest, u64)>> {
        let (job, progress) = (identity.of_job(), self.progress);
        let work = WorkFolder::open(&destination.work, &identity.work_key(), progress)?;
        work.note_job(&job)?;
        destination.folder.begin(&job, &progress.interrupt)?;
        let log = Log::open(work, identity.sources(), *unit, self.budget, progress)?;
        self.tell_resumed(&log)?;

        let stamp = if destination.upload.is_some() { job } else { identity.stamp() };
        let forecast = Forecast::new(self, goal, destination.folder.root());
        let staged = stage(&log, &forecast, &destination.folder);
        let published = staged.and_then(|(manifest, resumed)| {
            let manifest = Manifest { revisions: identity.revisions.clone(), ..manifest };
            progress.interrupt.check()?;
            destination.folder.publish(&manifest, &stamp).map(|()| (manifest, resumed))
        });
        match &published {
            Ok(_) => log.folder.keep(false),
            Err(_) if log.folder.is_damaged() => {
                destination.folder.clear_staged()?;
                if log.is_resumed() {
                    return disk::remove_folder(log.folder.path()).map(|()| None);
                }
            }
            Err(error) => {
                if matches!(error, Error::Interrupted) {
                    log.save()?;
                    self.tell_unversioned(identity);
                }
                if log.folder.is_kept() {
                    self.tell_kept(destination);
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
            self.progress.notice(format!("resuming: kept {documents} from an earlier run"));
        }
        Ok(())
    }

    fn tell_kept(&self, destination: &Destination) {
        let mut folder = shown(destination.unfinished());
        if let Some(staging) =
            destination.folder.kept_staging().filter(|_| destination.upload.is_none())
        {
            folder += &format!(" and {}", shown(&staging));
        }
        self.progress
            .notice(format!("the work so far is kept in {folder}, for the next run to take up"));
    }

    pub(crate) fn tell_unversioned(&self, identity: &Identity) {
        if let Some(name) = &identity.unversioned {
            self.progress.notice(format!(
                "{name} cannot be resumed, since nothing tells whether it is the same next time; \
                 a run that is stopped reads it all again"
            ));
        }
    }
}
