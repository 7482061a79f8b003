//! Submits what is neither done nor in Slurm's queue. The queue and the job's files are all its state.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::sbatch::Sbatch;
use super::squeue::{self, Queue, Queued};
use super::{
    Outcome, check_earlier_failure, pending, plan_for_batch, show_tasks, task_failure,
    tell_of_private_urls,
};
use crate::base::error::IoContext;
use crate::base::progress::Progress;
use crate::base::terminal;
use crate::base::words::{counted, quoted};
use crate::cli::meter::POLL;
use crate::cli::request::Request;
use crate::engine::cluster::{Planned, SavedPlan, StepState};
use crate::io::disk;
use crate::io::paths::shown;
use crate::io::remote::{URLS_VARIABLE, urls_variable};
use crate::{Error, Result};

/// Slurm's own default, for a script that is printed where there is no Slurm to ask.
const USUAL_MAX_ARRAY_SIZE: usize = 1001;
/// The first and the longest wait between looks at the queue. It grows, as all users share Slurm.
const WAITS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));

pub(super) fn run(request: &Request, progress: &Progress) -> Result<Outcome> {
    let engine = &request.engine;
    let max_array_tasks = match max_array_tasks() {
        Err(_) if engine.print_scripts => USUAL_MAX_ARRAY_SIZE,
        found => found?,
    };
    let saved = match plan_for_batch(request, progress)? {
        Planned::Built(summary) => return Ok(Outcome::Built(summary)),
        Planned::Saved(saved) => saved,
    };
    let logs = &folder_for_logs(&saved)?;
    let sbatch = Sbatch::new(request, &saved, logs, max_array_tasks)?;
    if engine.print_scripts {
        check_earlier_failure(&saved, progress)?;
        tell_of_private_urls(request, progress)?;
        let steps = saved.steps()?;
        let (mut report, script) = (pending(&saved, &steps, "", "", &[]), sbatch.script(&steps)?);
        (report.fields["script"], report.text) = (script.clone().into(), script);
        return Ok(Outcome::Pending(report));
    }
    let urls = urls_variable(request.config.settings.all_inputs().map(String::as_str))?;
    let jobs = submit(&saved, &sbatch, &urls, progress)?;
    if engine.wait {
        wait(&saved, logs, progress)?;
        return saved.close(progress).map(|summary| Outcome::Built(summary.into()));
    }
    let title = match jobs.len() {
        0 => "Slurm has all that is left; nothing to submit".into(),
        count => {
            format!("Submitted {} to Slurm, from {}", counted(count as u64, "job array"), jobs[0])
        }
    };
    let after = format!(
        "The same command shows the progress, and submits again what has failed. Logs are in {}\n",
        terminal::line(&shown(logs))
    );
    Ok(Outcome::Pending(pending(&saved, &saved.steps()?, &title, &after, &jobs)))
}

fn folder_for_logs(saved: &SavedPlan) -> Result<PathBuf> {
    let folder = saved
        .folder_for_logs()
        .unwrap_or_else(|| format!("tokmill-logs-{}", saved.labels()[0]).into());
    disk::make_folder(&folder)?;
    std::path::absolute(&folder).context("read it", &folder)
}

/// Returns the ids of the new jobs. Slurm passes `urls` on to their tasks in the environment.
fn submit(
    saved: &SavedPlan,
    sbatch: &Sbatch,
    urls: &str,
    progress: &Progress,
) -> Result<Vec<String>> {
    // The queue is read before the steps, so that a task which ends meanwhile is not taken for
    // lost.
    let queued = queue(saved)?;
    let is_queued = HashSet::<_>::from_iter(queued.iter().map(|one| (&*one.step, one.task)));
    let is_lost = |step: &StepState, task: usize| !is_queued.contains(&(&*step.name, task));
    let first_lost = |steps: &[StepState]| {
        steps.iter().position(|step| step.missing.iter().any(|&task| is_lost(step, task)))
    };
    if first_lost(&saved.steps()?).is_none() {
        return Ok(Vec::new());
    }
    check_earlier_failure(saved, progress)?;
    let mut steps = saved.steps()?;
    let Some(first) = first_lost(&steps) else {
        return Ok(Vec::new());
    };
    let jobs_of = |steps: &[StepState]| {
        let own = queued.iter().filter(|one| steps.iter().any(|step| step.name == one.step));
        Vec::from_iter(BTreeSet::from_iter(own.map(|one| one.job.clone())))
    };
    // The later steps wait for a job that has failed, or is gone.
    cancel(jobs_of(&steps[first + 1..]))?;
    let running = [jobs_of(&steps[..first]), jobs_of(&steps[first..=first])];
    let lost = steps[first].missing.iter().copied().filter(|&task| is_lost(&steps[first], task));
    steps[first].missing = lost.collect();
    sbatch.submit(&steps[first..], &running, |arguments, dependency| {
        let mut command = slurm_command("sbatch");
        command.args(dependency).args(arguments);
        if !urls.is_empty() {
            command.env(URLS_VARIABLE, urls);
        }
        job_id(&call(&mut command)?)
    })
}

/// Reads `ID` or `ID;CLUSTER`. A site's own messages may stand on other lines.
fn job_id(answer: &str) -> Result<String> {
    let mut ids = answer.lines().filter_map(|line| line.split(';').next()?.trim().parse().ok());
    ids.next_back().map(|id: u64| id.to_string()).ok_or_else(|| {
        let message = format!("gives no job id in its answer: {}", quoted(answer.trim()));
        let hint =
            "check that sbatch is Slurm's own command and no wrapper, or pass --print-scripts";
        Error::output("sbatch".as_ref(), message, hint)
    })
}

fn wait(saved: &SavedPlan, logs: &Path, progress: &Progress) -> Result<()> {
    let mut pause = WAITS.0;
    loop {
        let (is_idle, steps) = (queue(saved)?.is_empty(), saved.steps()?);
        show_tasks(&steps, progress);
        if is_idle {
            let Some(step) = steps.iter().find(|step| !step.missing.is_empty()) else {
                return Ok(());
            };
            let message = format!(
                "task {} of step {} was cancelled, or has passed a limit of Slurm's",
                step.missing[0], step.name
            );
            let hint = "see its log in that folder; the same command submits what is missing";
            return task_failure(saved, Error::output(logs, message, hint));
        }
        for _ in 0..pause.div_duration_f32(POLL) as u32 {
            if let Err(error) = progress.interrupt.check() {
                progress.notice("the jobs go on in Slurm".into());
                return Err(error);
            }
            std::thread::sleep(POLL);
        }
        pause = WAITS.1.min(pause.mul_f32(1.05));
    }
}

/// Lists the plan's queued tasks. It cancels an earlier plan's jobs, and any that can never start.
fn queue(saved: &SavedPlan) -> Result<Vec<Queued>> {
    let listed = call(slurm_command("squeue").args(squeue::ARGUMENTS))?;
    let Queue { tasks, stale_jobs } = Queue::parse(&listed, &saved.labels())?;
    cancel(Vec::from_iter(stale_jobs))?;
    Ok(tasks)
}

fn cancel(jobs: Vec<String>) -> Result<()> {
    if !jobs.is_empty() {
        call(slurm_command("scancel").arg("--quiet").args(jobs))?;
    }
    Ok(())
}

/// The most tasks that one array can have. No index may be as high as `MaxArraySize`.
fn max_array_tasks() -> Result<usize> {
    let config = call(slurm_command("scontrol").args(["show", "config"]))?;
    let number = |key| {
        let digits = config.split_once(key)?.1.trim_start_matches([' ', '=']);
        digits.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    };
    match ["MaxArraySize", "max_array_tasks"].into_iter().filter_map(number).min() {
        Some(0) => Err(Error::usage(
            "this Slurm allows no job arrays",
            "submit the tasks of `tokmill plan` yourself",
        )),
        found => Ok(found.unwrap_or(USUAL_MAX_ARRAY_SIZE)),
    }
}

/// Leaves out the variables with which users filter or reshape the answers of Slurm's commands. The
/// defaults for new jobs, such as `SBATCH_ACCOUNT`, still apply.
fn slurm_command(program: &str) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        let is_option =
            ["SQUEUE_", "SCANCEL_", "SCONTROL_"].iter().any(|own| text.starts_with(own));
        if is_option || text == "SBATCH_WAIT" {
            command.env_remove(name);
        }
    }
    command
}

fn call(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().map_err(|error| {
        let hint = "run this where Slurm's commands are, or pass --print-scripts";
        Error::usage(format!("cannot run {program}: {error}"), hint)
    })?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let hint = "mend that, and run the command again; what has been submitted stays";
        return Err(Error::output(program.as_ref(), Vec::from_iter(said.lines()).join("; "), hint));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
