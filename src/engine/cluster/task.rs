//! Runs one task of a plan.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::exchange::{TaskReport, run_partition};
use super::failure::Failure;
use super::plan::{
    BENCHMARKS_KEY, FAILED, GIVEN, Plan, classifier_key, stamp_of_datasets, template_key,
};
use super::shared::{SharedStore, TaskOutput, TaskOutputWriter};
use super::steps::{self, Before, FINISH, Step, Work};
use super::{encode, finish};
use crate::base::error::IoContext;
use crate::base::progress::Progress;
use crate::base::words::{counted, quoted};
use crate::encode::build::Build;
use crate::encode::supplier::Supplier;
use crate::io::memory::{Budget, Process};
use crate::io::spill::Scratch;
use crate::job::Job;
use crate::overlap::BenchmarkFile;
use crate::tokenizer::SavedTokenizer;
use crate::{Config, Error, Result, Tokenizer};

/// The memory for each thread, unless `--memory` is given. Several tasks may share a machine, and none knows of the others.
const THREAD_BYTES: u64 = 2 << 30;
/// Stands for inputs that have been listed, so that nothing looks for them again.
const LISTED: &str = "<listed>";

/// What one task may use.
#[derive(Clone, Copy)]
pub(crate) struct Resources {
    pub threads: Option<NonZeroUsize>,
    pub memory: Option<u64>,
}

#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    pub plan: &'a Plan,
    pub store: &'a SharedStore,
    pub step: &'a str,
    pub number: usize,
    /// It has the paths that a worker reads, in place of those that were typed.
    pub config: &'a Config,
    /// A temporary folder on this machine, for this attempt alone.
    pub folder: &'a Path,
    pub progress: &'a Progress,
}

pub(super) fn temporary_folder() -> Result<TempDir> {
    tempfile::tempdir().context("make a temporary folder there", std::env::temp_dir())
}

/// Returns false if it was done already.
pub(crate) fn run_task(
    path: &Path,
    step: &str,
    number: usize,
    resources: Resources,
    progress: &Progress,
) -> Result<bool> {
    let (plan, store) = &Plan::open(path)?;
    let Step { work, .. } = find(plan, step, number)?;
    let folder = temporary_folder()?;
    let config = &config(plan, folder.path(), resources);
    let task = Task { plan, store, step, number, config, folder: folder.path(), progress };
    if task.is_done()? {
        return Ok(false);
    }
    let outcome = match work {
        Work::Encode => encode::encode(&task),
        Work::Partition(before, work) => {
            task.with_job(|job| run_partition(&task, job, before, work))
        }
        Work::Relay(before) => task.with_job(|job| task.relay(job, before)),
        Work::Origins => finish::save_origins(&task),
        Work::Finish => finish::finish(&task),
    };
    match outcome {
        Ok(()) => Ok(true),
        Err(Error::Interrupted) => Err(Error::Interrupted),
        // Another attempt has overtaken this one, and may have cleared up.
        Err(_) if task.is_done().is_ok_and(|is_done| is_done) => Ok(false),
        Err(error) => {
            // If that fails too, the scheduler's log still has the error.
            let _ = Failure::of(&error, store.blamed())
                .save(store, &plan.failure(step, number, FAILED));
            Err(error)
        }
    }
}

fn find(plan: &Plan, name: &str, number: usize) -> Result<Step> {
    let mut all = steps::steps(plan);
    let Some(at) = all.iter().position(|step| step.name == name) else {
        let names = Vec::from_iter(all.iter().map(|step| &*step.name)).join(", ");
        return Err(Error::usage(
            format!("the plan has no step {}", quoted(name)),
            format!("its steps are {names}"),
        ));
    };
    let step = all.swap_remove(at);
    if number >= step.tasks {
        let message =
            format!("step {name} has {}, and no task {number}", counted(step.tasks as u64, "task"));
        return Err(Error::usage(message, "tasks count from 0"));
    }
    Ok(step)
}

fn config(plan: &Plan, folder: &Path, Resources { threads, memory }: Resources) -> Config {
    let (mut settings, threads) = (plan.settings.clone(), threads.unwrap_or(NonZeroUsize::MIN));
    for (source, datasets) in settings.sources.iter_mut().zip(&plan.datasets) {
        source.inputs = if datasets.is_empty() { vec![LISTED.into()] } else { datasets.clone() };
    }
    let readings = settings.sources.iter_mut().map(|source| &mut source.reading);
    for (number, reading) in [&mut settings.reading].into_iter().chain(readings).enumerate() {
        reading.chat_template.iter_mut().for_each(|path| *path = folder.join(template_key(number)));
    }
    let memory = memory.or_else(|| {
        let (usual, limit) =
            (THREAD_BYTES.saturating_mul(threads.get() as u64), Process::now().memory_limit()?);
        Some(usual.min(limit / 4 * 3))
    });
    let (threads, overwrite) = (Some(threads), plan.overwrite);
    Config { settings, threads, memory, overwrite, ..Config::new([""; 0], &plan.output) }
}

impl<'a> Task<'a> {
    pub fn is_done(&self) -> Result<bool> {
        let exists = |step, number| {
            self.store.read(&self.plan.output_name(step, number)).map(|label| label.is_some())
        };
        Ok(exists(self.step, self.number)? || exists(FINISH, 0)?)
    }

    pub fn job<'j>(&'j self, budget: &'j Arc<Budget>) -> Job<'j> {
        let Self { plan: Plan { settings, outline, .. }, config, progress, .. } = *self;
        Job { config, settings, outline, budget, progress }
    }

    fn with_job(&self, work: impl FnOnce(&Job) -> Result<()> + Send) -> Result<()> {
        let budget = self.config.budget(&mut Process::now())?;
        let job = &self.job(&budget);
        job.in_pool(|| work(job))
    }

    /// Scratch space for a task that keeps no log.
    pub fn scratch(&self, job: &Job) -> Scratch {
        Scratch::new(self.folder, job.budget.free_bytes(0), &self.progress.interrupt)
    }

    /// The job's build, with the plan's copies of the files that it names. The planner has given its notices.
    pub fn build(&self) -> Result<Build<'a>> {
        for (number, reading) in self.config.settings.all_readings().enumerate() {
            if let Some(path) = &reading.chat_template {
                std::fs::write(path, self.given_bytes(&template_key(number))?)
                    .context("write it", path)?;
            }
        }
        let mut build = Build::with_supplier(self.config, self, self.progress)?;
        if stamp_of_datasets(&build) != self.plan.datasets_stamp {
            let message = "a tokenized source has changed since the job was planned";
            return Err(Error::output(
                &self.plan.output,
                message,
                "run the same build again, which plans anew",
            ));
        }
        self.progress.forget_notices();
        build.setup.outline = self.plan.outline.clone();
        build.divide_memory().map(|()| build)
    }

    fn given_bytes(&self, key: &str) -> Result<Vec<u8>> {
        TaskOutput::<()>::open(self.store, self.plan.name(GIVEN))?.kept(key)?.into_bytes()
    }

    pub fn given<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        serde_json::from_slice(&self.given_bytes(key)?)
            .map_err(|_| self.store.damaged(&self.plan.name(GIVEN)))
    }

    /// What a partition left after a step.
    pub fn output_of(&self, step: &str, partition: usize) -> Result<TaskOutput<'a, TaskReport>> {
        TaskOutput::open(self.store, self.plan.output_name(step, partition))
    }

    fn relay(&self, job: &Job, before: Before) -> Result<()> {
        let (mut output, sender) =
            (TaskOutputWriter::new(self.store)?, |at| self.plan.output_name(before.name, at));
        let reports = before.grid.relay::<TaskReport>(
            self.number,
            self.store,
            sender,
            &mut output,
            job.budget.free_bytes(0) / 2,
        )?;
        self.send(output, &reports)
    }

    pub fn complete(&self, output: TaskOutputWriter, mut report: TaskReport) -> Result<()> {
        report.notices.extend(self.progress.notices());
        self.send(output, &[report])
    }

    /// A file that is being read stays as it is, if another attempt has been quicker.
    fn send(&self, output: TaskOutputWriter, reports: &[TaskReport]) -> Result<()> {
        self.progress.interrupt.check()?;
        if self.is_done()? {
            Ok(())
        } else {
            output.send(&self.plan.output_name(self.step, self.number), reports)
        }
    }
}

impl Supplier for Task<'_> {
    fn tokenizer(&self) -> Result<Tokenizer> {
        let file = self.given_bytes("tokenizer file")?;
        self.given::<SavedTokenizer>("tokenizer")?.load(file, &self.plan.settings)
    }

    fn classifier(&self, name: &str) -> Result<Vec<u8>> {
        self.given_bytes(&classifier_key(name))
    }

    fn benchmarks(&self) -> Result<Vec<BenchmarkFile>> {
        self.given(BENCHMARKS_KEY)
    }
}
