//! Hands the tasks of a plan to Ray or Slurm, or lists them for any other scheduler.

pub(crate) mod args;
pub(crate) mod ray;
mod sbatch;
mod slurm;
mod squeue;

use std::sync::OnceLock;
use std::time::Instant;

use serde_json::json;

use super::jobs::{Report, of_summary};
use super::request::Request;
use super::summary;
use crate::base::progress::{Phase, Progress};
use crate::base::terminal;
use crate::base::words::{counted, grouped, shell_word};
use crate::engine::Work;
use crate::engine::cluster::{self, Planned, SavedPlan, StepState};
use crate::io::paths::shown;
use crate::io::remote::{URLS_VARIABLE, private_urls};
use crate::{Error, Result, Summary};
use args::{Engine, TaskArgs};

/// How many tasks are taken to run at once, where nothing tells.
const USUAL_SLOTS: usize = 64;

/// What the command has when it runs within Python.
pub struct Host {
    /// The words that start this same command on another machine.
    pub program: Vec<String>,
    /// Connects to Ray.
    pub ray: fn(&ray::Needs) -> ray::Answer<Box<dyn ray::Ray>>,
}

pub(crate) static HOST: OnceLock<Host> = OnceLock::new();

/// How far a command has taken a job.
enum Outcome {
    Built(Box<Summary>),
    Pending(Report),
}

/// Hands a job to `engine`. With `None`, it saves the plan and does no more.
pub(super) fn run(
    engine: Option<Engine>,
    request: &Request,
    progress: &Progress,
) -> Result<Report> {
    let started = Instant::now();
    let outcome = match engine {
        Some(Engine::Ray) => ray::run(request, progress).map(Outcome::Built),
        Some(Engine::Slurm) => slurm::run(request, progress),
        _ => plan(request, progress),
    };
    Ok(match outcome? {
        Outcome::Pending(report) => report,
        Outcome::Built(summary) => {
            let summary =
                Summary { notices: progress.notices(), elapsed: started.elapsed(), ..*summary };
            let mut report = of_summary(Work::Build, &summary, &request.config.output);
            if engine != Some(Engine::Ray) && !summary.already_built {
                // Most of the time has passed outside this command.
                let title = format!("Built {}", terminal::line(&shown(&request.config.output)));
                report.text = report
                    .text
                    .split_once('\n')
                    .map_or(title.clone(), |(_, rest)| format!("{title}\n{rest}"));
            }
            if request.engine.print_scripts {
                report.text =
                    "#!/bin/sh\n# The dataset is built, so there is nothing to submit.\n".into();
            }
            report
        }
    })
}

/// Plans for a scheduler that does not tell how many tasks it runs at once.
fn plan_for_batch(
    Request { config, engine, .. }: &Request,
    progress: &Progress,
) -> Result<Planned> {
    let slots = || Ok(engine.array_limit.map_or(USUAL_SLOTS, Into::into));
    cluster::plan(config, engine.tasks, slots, progress)
}

fn plan(request: &Request, progress: &Progress) -> Result<Outcome> {
    let saved = match plan_for_batch(request, progress)? {
        Planned::Built(summary) => return Ok(Outcome::Built(summary)),
        Planned::Saved(saved) => saved,
    };
    check_earlier_failure(&saved, progress)?;
    tell_of_private_urls(request, progress)?;
    let path = terminal::line(&shell_word(&shown(&saved.path())));
    let after = format!(
        "Run all tasks of each step before the next, in any order and on any machine:\n  tokmill task {path} STEP TASK\n"
    );
    Ok(Outcome::Pending(pending(&saved, &saved.steps()?, &format!("Planned {path}"), &after, &[])))
}

/// Says how to pass private URLs to tasks that the user starts, since we cannot pass them.
fn tell_of_private_urls(request: &Request, progress: &Progress) -> Result<()> {
    if !private_urls(request.config.settings.all_inputs().map(String::as_str))?.is_empty() {
        progress.notice(format!(
            "the plan keeps no password or query of a URL; set {URLS_VARIABLE} for each task to \
             those URLs, one on each line, or to @FILE"
        ));
    }
    Ok(())
}

/// Tells of a task that has failed since the last command. One that may yet succeed is no error.
fn check_earlier_failure(saved: &SavedPlan, progress: &Progress) -> Result<()> {
    match saved.take_failure()? {
        Some((error, true)) => return Err(error),
        Some((error, false)) => {
            progress.notice(format!("a task has failed, and is to run again: {error}"))
        }
        None => {
            if let Some(error) = saved.last_failure()? {
                progress.notice(format!("a task has failed before: {error}"));
            }
        }
    }
    Ok(())
}

/// The error that a failed task has saved, or else the one that the scheduler's word gives.
fn task_failure(saved: &SavedPlan, of_scheduler: Error) -> Result<()> {
    Err(saved.take_failure()?.map_or(of_scheduler, |(error, _)| error))
}

/// Reports a job that is not done. `jobs` are the Slurm jobs that this command has submitted.
fn pending(
    saved: &SavedPlan,
    steps: &[StepState],
    title: &str,
    after: &str,
    jobs: &[String],
) -> Report {
    let row = |step: &StepState| {
        let done = grouped((step.tasks - step.missing.len()) as u64);
        (step.name.clone(), format!("{done} of {} done", counted(step.tasks as u64, "task")))
    };
    let table = summary::table(&Vec::from_iter(steps.iter().map(row)));
    let fields = json!({"plan": shown(&saved.path()), "steps": steps, "jobs": jobs});
    Report { text: format!("{title}\n{table}{after}"), fields }
}

/// Sets the bar to the tasks of all steps.
fn show_tasks(steps: &[StepState], progress: &Progress) {
    let all: usize = steps.iter().map(|step| step.tasks).sum();
    progress.begin(Phase::Running, Some(all as u64));
    progress.advance((all - steps.iter().map(|step| step.missing.len()).sum::<usize>()) as u64);
}

pub(crate) fn task(args: &TaskArgs, progress: &Progress) -> Result<Report> {
    let has_run = cluster::run_task(&args.plan, &args.step, args.task, args.resources(), progress)?;
    let state = if has_run { "is done" } else { "was done already" };
    Ok(Report {
        text: format!("Task {} of {} {state}\n", args.task, args.step),
        fields: has_run.into(),
    })
}
