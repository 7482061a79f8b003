//! The calls of `sbatch` that submit a plan's missing tasks, as arrays that wait for one another.

use std::num::NonZeroUsize;
use std::path::Path;

use super::HOST;
use crate::Result;
use crate::base::error::IoContext;
use crate::base::words::shell_word;
use crate::cli::request::Request;
use crate::engine::cluster::{SavedPlan, StepState};
use crate::io::paths::shown;

/// The tasks of a step whose numbers are `first` more than the array's indexes.
struct Array<'a> {
    step: &'a str,
    first: usize,
    tasks: &'a [usize],
}

pub(super) struct Sbatch {
    /// What the names of its jobs begin with.
    prefix: String,
    /// The options that every array is submitted with.
    options: Vec<String>,
    /// The shell code that starts a task, up to the name of its step.
    command: String,
    limit: Option<NonZeroUsize>,
    max_array_tasks: usize,
}

impl Sbatch {
    pub fn new(
        Request { config, engine, .. }: &Request,
        saved: &SavedPlan,
        logs: &Path,
        max_array_tasks: usize,
    ) -> Result<Self> {
        let threads = config.threads.map_or(1, usize::from);
        let named = [
            ("output", Some(log_pattern(&shown(logs)))),
            ("open-mode", Some("append".into())),
            ("kill-on-invalid-dep", Some("yes".into())),
            ("cpus-per-task", Some(threads.to_string())),
            ("mem", config.memory.map(|bytes| format!("{}M", bytes.div_ceil(1 << 20)))),
            ("partition", engine.partition.clone()),
            ("account", engine.account.clone()),
            ("time", engine.time.clone()),
        ];
        let named =
            named.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        let others = engine
            .sbatch
            .iter()
            .map(|one| if one.starts_with('-') { one.clone() } else { format!("--{one}") });

        let mut words = match HOST.get() {
            Some(host) => host.program.clone(),
            None => {
                vec![shown(&std::env::current_exe().context("find it", "the tokmill command")?)]
            }
        };
        words.extend(["task".into(), format!("--threads={threads}")]);
        words.extend(config.memory.map(|bytes| format!("--memory={bytes}")));
        words.push(shown(&saved.path()));
        Ok(Self {
            prefix: format!("tokmill-{}-", saved.labels().join("-")),
            options: ["--parsable".into()].into_iter().chain(named).chain(others).collect(),
            command: shell_line(&words),
            limit: engine.array_limit,
            max_array_tasks,
        })
    }

    /// Calls `submit` with the arguments for each array, and with what it must wait for; that
    /// returns its job id. The first two steps also wait for `running`, however those end.
    pub fn submit(
        &self,
        steps: &[StepState],
        running: &[Vec<String>; 2],
        mut submit: impl FnMut(Vec<String>, Option<String>) -> Result<String>,
    ) -> Result<Vec<String>> {
        let (mut all, mut before) = (Vec::new(), Vec::new());
        for (at, step) in steps.iter().filter(|step| !step.missing.is_empty()).enumerate() {
            let mut own = Vec::<String>::new();
            let size = self.max_array_tasks;
            for tasks in step.missing.chunk_by(|one, other| one / size == other / size) {
                let mut ended = running.get(at).cloned().unwrap_or_default();
                // Slurm's limit holds for each array by itself.
                ended.extend(own.last().filter(|_| self.limit.is_some()).cloned());
                let waits = [("afterok", &before), ("afterany", &ended)]
                    .into_iter()
                    .filter(|(_, ids)| !ids.is_empty());
                let waits =
                    Vec::from_iter(waits.map(|(kind, ids)| format!("{kind}:{}", ids.join(":"))));
                let array = Array { step: &step.name, first: tasks[0] / size * size, tasks };
                own.push(submit(
                    self.arguments(&array),
                    (!waits.is_empty()).then(|| format!("--dependency={}", waits.join(","))),
                )?);
            }
            all.extend(own.clone());
            before = own;
        }
        Ok(all)
    }

    fn arguments(&self, Array { step, first, tasks }: &Array) -> Vec<String> {
        let runs = tasks.chunk_by(|one, next| one + 1 == *next);
        let indexes = runs.map(|run| format!("{}-{}", run[0] - first, run[run.len() - 1] - first));
        let limit = self.limit.map(|limit| format!("%{limit}")).unwrap_or_default();
        let own = [
            format!("--job-name={}{step}.{first}", self.prefix),
            format!("--array={}{limit}", Vec::from_iter(indexes).join(",")),
            format!("--wrap=exec {} {step} $(({first} + SLURM_ARRAY_TASK_ID))", self.command),
        ];
        [&self.options[..], &own].concat()
    }

    /// A script for `sh` that submits these steps.
    pub fn script(&self, steps: &[StepState]) -> Result<String> {
        let (mut script, mut count) = (String::from("#!/bin/sh\nset -e\n"), 0);
        self.submit(steps, &Default::default(), |arguments, dependency| {
            count += 1;
            let dependency = dependency.map(|words| format!("\"{words}\" ")).unwrap_or_default();
            script += &format!("\njob{count}=$(sbatch {dependency}{})\n", shell_line(&arguments));
            // The name of the cluster may follow the id.
            Ok(format!("${{job{count}%;*}}"))
        })?;
        Ok(script)
    }
}

/// Slurm expands each % of the path, unless that has a backslash; then the tasks share one file.
fn log_pattern(folder: &str) -> String {
    match folder.contains('\\') {
        true => format!("{}/all.log", folder.replace('\\', r"\\")),
        false => format!("{}/%x-%A_%a.log", folder.replace('%', "%%")),
    }
}

fn shell_line(words: &[String]) -> String {
    Vec::from_iter(words.iter().map(|word| shell_word(word))).join(" ")
}
