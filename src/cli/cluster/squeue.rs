//! Reads what `squeue` says about the jobs for one output.

use std::collections::BTreeSet;

use crate::base::words::quoted;
use crate::{Error, Result};

/// Each line has an array's id, a task's index, its state, why it waits, and the job's name.
pub(super) const ARGUMENTS: [&str; 5] =
    ["--me", "--all", "--noheader", "--array", "--format=%F|%K|%T|%r|%j"];

/// A task that waits or runs.
pub(super) struct Queued {
    pub job: String,
    pub step: String,
    pub task: usize,
}

#[derive(Default)]
pub(super) struct Queue {
    /// The tasks of the current plan.
    pub tasks: Vec<Queued>,
    /// The jobs of an earlier plan for the same output, and those that can never start.
    pub stale_jobs: BTreeSet<String>,
}

struct Line<'a> {
    queued: Queued,
    state: &'a str,
    reason: &'a str,
    plan_label: &'a str,
}

impl Queue {
    /// Fails on a line that may name one of our jobs and cannot be read. Passing over it would make a
    /// running task look lost, and the steps after it would then be cancelled.
    pub fn parse(listed: &str, [output_label, plan_label]: &[String; 2]) -> Result<Self> {
        let prefix = format!("tokmill-{output_label}-");
        let mut queue = Self::default();
        // A line in another format may have cut the job's name short, as squeue does by default.
        let may_be_ours = |text: &&str| {
            text.contains(&prefix) || (text.contains("tokmill-") && text.split('|').count() < 5)
        };
        for text in listed.lines().filter(may_be_ours) {
            let line = Line::parse(text, &prefix).ok_or_else(|| {
                let message = format!("cannot read this line of its answer: {}", quoted(text));
                let hint = "no job was cancelled; check that squeue is Slurm's own command and no \
                            wrapper, or pass --print-scripts";
                Error::output("squeue".as_ref(), message, hint)
            })?;
            if line.state == "COMPLETING" {
                continue;
            }
            if line.plan_label == plan_label && line.reason != "DependencyNeverSatisfied" {
                queue.tasks.push(line.queued);
            } else {
                queue.stale_jobs.insert(line.queued.job);
            }
        }
        Ok(queue)
    }
}

impl<'a> Line<'a> {
    /// After `prefix`, a job's name is `PLAN-STEP.FIRST_TASK`.
    fn parse(text: &'a str, prefix: &str) -> Option<Self> {
        let [job, index, state, reason, name] = Vec::from_iter(text.split('|').map(str::trim))[..]
        else {
            return None;
        };
        let (plan_label, rest) = name.strip_prefix(prefix)?.split_once('-')?;
        let (step, first_task) = rest.split_once('.')?;
        let task = first_task.parse::<usize>().ok()?.checked_add(index.parse().ok()?)?;
        let job = job.parse::<u64>().ok()?.to_string();
        Some(Self { queued: Queued { job, step: step.into(), task }, state, reason, plan_label })
    }
}
