//! The flags for clusters.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::ArgAction;
use clap::builder::RangedU64ValueParser;

use crate::Error;
use crate::base::choice::choice;
use crate::base::options::flags::flag_value;
use crate::base::options::options;
use crate::base::options::values::size;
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

options! {
    pub(crate) struct EngineArgs {
        /// What runs the job; the output is the same for all [default: local]
        ///
        /// On a cluster, -j and --memory are for each task, which by default has one thread. The output,
        /// and any --work-dir folder, must be where all workers reach it. See docs/cluster.md.
        pub engine: Option<Engine> => [Clusters, "ENGINE"],
        /// Tasks in each step [default: by the size of the input and of the cluster]
        pub tasks: Option<usize> => [Clusters, "N",
            value_parser(RangedU64ValueParser::<usize>::new().range(1..=MAX_TASKS as u64))],
        /// Ray: how often a task is tried again if its worker or its storage fails [default: 3]
        pub retries: Option<u16> => [Clusters, "N"],
        /// Ray: a custom resource that each task needs, such as ssd=1; repeatable
        pub ray_resource: Vec<(String, f64)> => [Clusters, "NAME=AMOUNT", value_parser(resource)],
        /// Slurm: the partition
        pub partition: Option<String> => [Clusters, "NAME"],
        /// Slurm: the account
        pub account: Option<String> => [Clusters, "NAME"],
        /// Slurm: the time limit of each task, such as 4:00:00
        pub time: Option<String> => [Clusters, "LIMIT"],
        /// Slurm: the most tasks that run at once
        pub array_limit: Option<NonZeroUsize> => [Clusters, "N"],
        /// Slurm: another option for sbatch, such as qos=low or exclusive; repeatable
        pub sbatch: Vec<String> => [Clusters, "OPTION", allow_hyphen_values(true)],
        /// Slurm: save the plan, and print the script that would submit it
        pub print_scripts: bool => [Clusters],
        /// Slurm: show the progress until the job has ended
        pub wait: bool => [Clusters],
    }
}

flag_value!(Vec<(String, f64)>, [(String, f64)], |arg| arg.action(ArgAction::Append), |all| all);

fn resource(text: &str) -> Result<(String, f64), &'static str> {
    let (name, amount) = text.split_once('=').unwrap_or((text, "1"));
    let amount =
        amount.trim().parse().ok().filter(|amount: &f64| *amount > 0.0 && amount.is_finite());
    Ok((name.trim().into(), amount.ok_or("give a name and an amount above 0, such as ssd=1")?))
}

impl EngineArgs {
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
