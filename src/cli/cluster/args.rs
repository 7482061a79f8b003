//! The flags for clusters.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use crate::Error;
use crate::base::choice::choice;
use crate::cli::values::{choice, replace, set, size};
use crate::engine::cluster::{MAX_TASKS, Resources};

choice! {
    /// What runs a job's tasks.
    Engine {
        /// This machine's threads.
        Local = "local",
        /// A Ray cluster.
        Ray = "ray",
        /// Slurm's job arrays.
        Slurm = "slurm",
    }
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Clusters")]
pub(crate) struct EngineArgs {
    /// What runs the job; the output is the same for all [default: local]
    ///
    /// On a cluster, -j and --memory are for each task, which by default has one thread. The output,
    /// and any --work-dir folder, must be where all workers reach it. See docs/cluster.md.
    #[arg(long, value_parser = choice::<Engine>(), ignore_case = true)]
    pub engine: Option<Engine>,
    /// Tasks in each step [default: by the size of the input and of the cluster]
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..=MAX_TASKS as u64))]
    pub tasks: Option<usize>,
    /// Ray: how often a task is tried again if its worker or its storage fails [default: 3]
    #[arg(long, value_name = "N")]
    pub retries: Option<u16>,
    /// Ray: a custom resource that each task needs, such as ssd=1; repeatable
    #[arg(long, value_name = "NAME=AMOUNT", value_parser = resource)]
    pub ray_resource: Vec<(String, f64)>,
    /// Slurm: the partition
    #[arg(long, value_name = "NAME")]
    pub partition: Option<String>,
    /// Slurm: the account
    #[arg(long, value_name = "NAME")]
    pub account: Option<String>,
    /// Slurm: the time limit of each task, such as 4:00:00
    #[arg(long, value_name = "LIMIT")]
    pub time: Option<String>,
    /// Slurm: the most tasks that run at once
    #[arg(long, value_name = "N")]
    pub array_limit: Option<NonZeroUsize>,
    /// Slurm: another option for sbatch, such as qos=low or exclusive; repeatable
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    pub sbatch: Vec<String>,
    /// Slurm: save the plan, and print the script that would submit it
    #[arg(long)]
    pub print_scripts: bool,
    /// Slurm: show the progress until the job has ended
    #[arg(long)]
    pub wait: bool,
}

fn resource(text: &str) -> Result<(String, f64), &'static str> {
    let (name, amount) = text.split_once('=').unwrap_or((text, "1"));
    let amount =
        amount.trim().parse().ok().filter(|amount: &f64| *amount > 0.0 && amount.is_finite());
    Ok((name.trim().into(), amount.ok_or("give a name and an amount above 0, such as ssd=1")?))
}

impl EngineArgs {
    /// Overrides `all` by each flag that was given.
    pub fn apply(self, all: &mut Self) {
        set(&mut all.engine, self.engine);
        set(&mut all.tasks, self.tasks);
        set(&mut all.retries, self.retries);
        replace(&mut all.ray_resource, self.ray_resource);
        set(&mut all.partition, self.partition);
        set(&mut all.account, self.account);
        set(&mut all.time, self.time);
        set(&mut all.array_limit, self.array_limit);
        replace(&mut all.sbatch, self.sbatch);
        all.print_scripts |= self.print_scripts;
        all.wait |= self.wait;
    }

    /// Refuses a flag for a cluster if the job would run here. With --engine given, those of another
    /// may be left over from a recipe.
    pub fn check(&self) -> Result<(), Error> {
        let (any, ray, slurm) = ("ray or --engine slurm", "ray", "slurm");
        let flags = [
            ("--print-scripts", self.print_scripts && self.engine != Some(Engine::Slurm), slurm),
            ("--tasks", self.tasks.is_some(), any),
            ("--retries", self.retries.is_some(), ray),
            ("--ray-resource", !self.ray_resource.is_empty(), ray),
            ("--partition", self.partition.is_some(), slurm),
            ("--account", self.account.is_some(), slurm),
            ("--time", self.time.is_some(), slurm),
            ("--array-limit", self.array_limit.is_some(), slurm),
            ("--sbatch", !self.sbatch.is_empty(), slurm),
        ];
        let checked = if self.engine.is_some() { &flags[..1] } else { &flags };
        match checked.iter().find(|(_, is_given, _)| *is_given) {
            Some((flag, _, engine)) => Err(Error::usage(
                format!("{flag} needs --engine {engine}"),
                "add that, or leave the flag out",
            )),
            None => Ok(()),
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct TaskArgs {
    /// The path or URL that `tokmill plan` has printed
    pub plan: PathBuf,
    /// One of its steps. All tasks of the steps before it must be done
    pub step: String,
    /// Which task of that step, from 0
    pub task: usize,
    /// Threads to use [default: 1]
    #[arg(short = 'j', long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// The most memory to use, such as 8G [default: 2G a thread]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory: Option<u64>,
    /// Show no progress
    #[arg(short, long)]
    pub quiet: bool,
}

impl TaskArgs {
    pub fn resources(&self) -> Resources {
        Resources { threads: self.threads, memory: self.memory }
    }
}
