//! How far a job has got, as the files in its store tell.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::Serialize;

use super::exchange::TaskReport;
use super::failure::{Failure, is_lasting};
use super::plan::{FAILED, GIVEN, PLAN_NAME, Plan, encoded};
use super::shared::{SharedStore, TaskOutput};
use super::steps::{FINISH, steps};
use crate::base::hash::Checksum;
use crate::base::progress::Progress;
use crate::io::paths::shown;
use crate::{Error, Result, Summary};

const LAST_FAILURE: &str = "last.failed";

pub(crate) struct SavedPlan {
    plan: Plan,
    store: SharedStore,
}

#[derive(Serialize)]
pub(crate) struct StepState {
    pub name: String,
    pub phase: &'static str,
    pub tasks: usize,
    /// The tasks that are not done.
    pub missing: Vec<usize>,
}

impl SavedPlan {
    pub(super) fn new(plan: Plan, store: SharedStore) -> Self {
        Self { plan, store }
    }

    pub fn path(&self) -> PathBuf {
        self.store.path(&self.plan.name(PLAN_NAME))
    }

    /// Short words that stand for the output, and for this job of it.
    pub fn labels(&self) -> [String; 2] {
        let described = [shown(&self.plan.output), shown(&self.path())];
        described.map(|text| Checksum::of(text.as_bytes()).hex()[..8].into())
    }

    /// A folder that is removed with the job's files, if those are on a disk.
    pub fn folder_for_logs(&self) -> Option<PathBuf> {
        self.store.is_local().then(|| self.store.path("logs"))
    }

    /// The report of the last task of a finished job.
    pub(super) fn last_report(&self) -> Result<TaskReport> {
        let mut output = TaskOutput::open(&self.store, self.plan.output_name(FINISH, 0))?;
        Ok(output.reports.pop().unwrap_or_default())
    }

    pub fn steps(&self) -> Result<Vec<StepState>> {
        Ok(self.steps_with(&HashSet::from_iter(self.store.names()?)))
    }

    fn steps_with(&self, names: &HashSet<String>) -> Vec<StepState> {
        let is_finished = names.contains(&self.plan.output_name(FINISH, 0));
        let states = steps(&self.plan).into_iter().map(|step| {
            let is_missing = |&task: &usize| {
                !is_finished && !names.contains(&self.plan.output_name(&step.name, task))
            };
            let missing = (0..step.tasks).filter(is_missing).collect();
            StepState { phase: step.phase(), name: step.name, tasks: step.tasks, missing }
        });
        states.collect()
    }

    /// The error of the first task that has failed, and whether it would fail in the same way again.
    /// The tasks count as not run then, and so do any that they blame.
    pub fn take_failure(&self) -> Result<Option<(Error, bool)>> {
        let names = HashSet::from_iter(self.store.names()?);
        let states = self.steps_with(&names);
        // Later steps have failed only for want of this one.
        let step = states.iter().find(|step| !step.missing.is_empty());
        let failed = step
            .iter()
            .flat_map(|step| step.missing.iter().map(|&task| self.plan.failure(&step.name, task)));
        let failed = failed
            .filter(|name| names.contains(name))
            .map(|name| Failure::read(&self.store, &name));
        let failures = Vec::from_iter(failed.collect::<Result<Vec<_>>>()?.into_iter().flatten());

        let blamed = HashSet::<_>::from_iter(failures.iter().flat_map(|failure| &failure.blamed));
        let (last, given) = (self.plan.name(LAST_FAILURE), self.plan.name(GIVEN));
        // The relay of the first step has passed on what that said.
        let blames_encoding = blamed.iter().any(|name| name.starts_with(&encoded("")));
        let is_forgotten = |name: &String| {
            (blamed.contains(name) && *name != given)
                || (name.ends_with(FAILED) && *name != last)
                || (blames_encoding && *name == self.plan.output_name("encode-relay", 0))
        };
        failures.first().iter().try_for_each(|first| first.save(&self.store, &last))?;
        self.store.remove(&Vec::from_iter(names.into_iter().filter(is_forgotten)))?;
        let first = failures.into_iter().next().map(Failure::into_error);
        let would_recur = first.as_ref().is_some_and(is_lasting);
        Ok(first.map(|error| (error, would_recur)))
    }

    /// The error that was last taken.
    pub fn last_failure(&self) -> Result<Option<Error>> {
        Ok(Failure::read(&self.store, &self.plan.name(LAST_FAILURE))?.map(Failure::into_error))
    }

    /// Removes what is left of a finished job's files, and returns its summary.
    pub fn close(self, progress: &Progress) -> Result<Summary> {
        let output = &self.plan.output;
        let TaskReport { notices, remarks, .. } = self.last_report()?;
        notices.into_iter().for_each(|notice| progress.notice(notice));
        let manifest = crate::job::files::read_manifest(output)?
            .ok_or_else(|| Error::damaged(output, "has no manifest"))?;
        super::finish::clear(&self.store, output)?;
        Ok(Summary::with_remarks(manifest, &remarks))
    }
}
