//! Has Ray run each step's tasks. Ray itself is reached through Python.

use std::collections::BTreeSet;

use super::{HOST, show_tasks, task_failure};
use crate::base::progress::Progress;
use crate::cli::request::Request;
use crate::engine::cluster::{self, Planned, SavedPlan, StepState};
use crate::io::paths::shown;
use crate::io::remote::{URLS_VARIABLE, private_urls};
use crate::{Error, Result, Summary};

const USUAL_RETRIES: u16 = 3;

/// What each task asks of Ray.
pub struct Needs {
    /// The cores for each task.
    pub threads: usize,
    /// The bytes of memory for each task.
    pub memory: Option<u64>,
    /// The amount of each custom resource, by name.
    pub resources: Vec<(String, f64)>,
    /// How often a task is tried again after its first attempt.
    pub retries: u16,
    /// The variables to set while the task runs.
    pub environment: Vec<(String, String)>,
}

/// A value, or a message and a hint.
pub type Answer<T> = Result<T, [String; 2]>;

/// A connection to a cluster. Dropping it cancels its tasks.
pub trait Ray {
    /// How many tasks can run at once.
    fn slots(&self) -> Answer<usize>;

    /// Submits these tasks of a step.
    fn start(&self, plan: &str, step: &str, tasks: &[usize]) -> Answer<()>;

    /// Waits briefly. Returns the tasks that have ended, each with why if it has failed.
    fn wait(&self) -> Answer<Vec<(usize, Option<String>)>>;

    /// Cancels these tasks.
    fn cancel(&self, tasks: &[usize]) -> Answer<()>;
}

fn answered<T>(answer: Answer<T>) -> Result<T> {
    answer.map_err(|[message, hint]| Error::usage(message, hint))
}

pub(super) fn run(
    Request { config, engine, .. }: &Request,
    progress: &Progress,
) -> Result<Box<Summary>> {
    let host = HOST.get().ok_or_else(|| {
        let hint = "pip install \"tokmill[ray]\", and use the tokmill command that comes with that";
        Error::usage("--engine ray needs Python, and this tokmill was built without it", hint)
    })?;
    let urls = private_urls(config.settings.all_inputs().map(String::as_str))?;
    let needs = Needs {
        threads: config.threads.map_or(1, Into::into),
        memory: config.memory,
        resources: engine.ray_resource.clone(),
        retries: engine.retries.unwrap_or(USUAL_RETRIES),
        environment: vec![(URLS_VARIABLE.into(), urls.join("\n"))],
    };
    // The host connects to Ray only once this is used.
    let ray = answered((host.ray)(&needs))?;
    let saved = match cluster::plan(config, engine.tasks, || answered(ray.slots()), progress)? {
        Planned::Built(summary) => return Ok(summary),
        Planned::Saved(saved) => saved,
    };
    saved.take_failure()?;
    if answered(ray.slots())? == 0 {
        progress.notice("no node of the Ray cluster has what a task needs; waiting for one".into());
    }
    let steps = saved.steps()?;
    show_tasks(&steps, progress);
    if let (_, done @ 1.., _) = progress.position() {
        progress.notice(format!("resuming: an earlier run has done {done} of the tasks"));
    }
    steps.iter().try_for_each(|step| run_step(&*ray, &saved, step, progress))?;
    saved.close(progress).map(Box::new)
}

fn run_step(ray: &dyn Ray, saved: &SavedPlan, step: &StepState, progress: &Progress) -> Result<()> {
    answered(ray.start(&shown(&saved.path()), &step.name, &step.missing))?;
    let (mut left, mut first_failed) = (BTreeSet::from_iter(step.missing.iter().copied()), None);
    while !left.is_empty() {
        progress.interrupt.check()?;
        for (task, failure) in answered(ray.wait())? {
            match failure {
                _ if !left.remove(&task) => {}
                None => progress.advance(1),
                // An earlier task may yet fail, and its error would come first in the input.
                Some(cause) => {
                    answered(ray.cancel(&Vec::from_iter(left.split_off(&task))))?;
                    first_failed = Some((task, cause));
                }
            }
        }
    }
    let Some((task, cause)) = first_failed else {
        return Ok(());
    };
    let message = format!("task {task} of step {} has failed on Ray: {cause}", step.name);
    let hint = "check that every node has this tokmill and can reach that path; then run the command again";
    task_failure(saved, Error::output(&saved.path(), message, hint))
}
