//! How far a job has got, as the files in its store tell.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::Serialize;

use super::exchange::TaskReport;
use super::failure::{Failure, is_lasting};
use super::plan::{FAILED, GIVEN, PLAN_NAME, Plan, SHOWN, encoded};
use super::shared::{SharedStore, TaskOutput};
use super::steps::{FINISH, steps};
use crate::base::hash::Checksum;
use crate::base::progress::Progress;
use crate::io::paths::shown;
use crate::{Error, Result, Summary};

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

    /// For each step that is not done, the errors with this ending that its missing tasks have.
    fn errors(&self, names: &HashSet<String>, ending: &str) -> Vec<Vec<String>> {
        let unfinished = self.steps_with(names).into_iter().filter(|step| !step.missing.is_empty());
        let errors_of = |step: StepState| {
            let all = step.missing.iter().map(|&task| self.plan.failure(&step.name, task, ending));
            all.filter(|name| names.contains(name)).collect()
        };
        unfinished.map(errors_of).collect()
    }

    /// The errors that have not been shown. Later steps have failed only for want of the first.
    fn new_errors(&self, names: &HashSet<String>) -> Vec<String> {
        self.errors(names, FAILED).into_iter().next().unwrap_or_default()
    }

    /// Whether a task has failed, and has not succeeded since.
    pub(super) fn has_failed(&self, names: &HashSet<String>) -> bool {
        !(self.new_errors(names).is_empty() && self.errors(names, SHOWN).concat().is_empty())
    }

    /// The error of the first task that has failed, and whether it would fail in the same way again.
    /// The tasks count as not run then, and so do any that they blame.
    pub fn take_failure(&self) -> Result<Option<(Error, bool)>> {
        let names = HashSet::from_iter(self.store.names()?);
        let mut failures = Vec::new();
        for name in self.new_errors(&names) {
            if let Some(failure) = Failure::read(&self.store, &name)? {
                failure.save(&self.store, &(name.trim_end_matches(FAILED).to_owned() + SHOWN))?;
                failures.push(failure);
            }
        }

        let blamed = HashSet::<_>::from_iter(failures.iter().flat_map(|failure| &failure.blamed));
        let given = self.plan.name(GIVEN);
        // The relay holds a copy of the encode tasks' reports, so it must run again if any of them does.
        let blames_encoding = blamed.iter().any(|name| name.starts_with(&encoded("")));
        let is_forgotten = |name: &String| {
            (blamed.contains(name) && *name != given)
                || name.ends_with(FAILED)
                || (blames_encoding && *name == self.plan.output_name("encode-relay", 0))
        };
        self.store.remove(&Vec::from_iter(names.into_iter().filter(is_forgotten)))?;
        let first = failures.into_iter().next().map(Failure::into_error);
        let would_recur = first.as_ref().is_some_and(is_lasting);
        Ok(first.map(|error| (error, would_recur)))
    }

    /// An error that was taken earlier, of a task that is still to be done.
    pub fn last_failure(&self) -> Result<Option<Error>> {
        let shown = self.errors(&HashSet::from_iter(self.store.names()?), SHOWN).concat();
        let failure = shown.first().map(|name| Failure::read(&self.store, name)).transpose()?;
        Ok(failure.flatten().map(Failure::into_error))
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
