//! The last step: adds up the lanes' reports, and publishes the manifest.

use std::collections::HashSet;
use std::path::Path;

use rayon::prelude::*;

use super::plan::{PLAN_NAME, stands_for, written_root};
use super::planner::open_destination;
use super::report::{Report, sizes, sums};
use super::shared::{SharedStore, TaskOutput, TaskOutputWriter};
use super::steps::{COUNT, FINISH, WRITE};
use super::survey::{SKIPPED_KEY, origins_key};
use super::task::Task;
use super::write::{ORIGINS_KEY, written_path};
use crate::arrange::ledger::Ledger;
use crate::base::words::counted;
use crate::encode::build::Build;
use crate::encode::characters::Characters;
use crate::engine::Job;
use crate::engine::destination::Destination;
use crate::io::disk;
use crate::job::manifest::FileInfo;
use crate::output::finish::target;
use crate::output::write::{SPLITS, Writer};
use crate::{Error, Manifest, Result};

/// Each lane may have some of its own about its inputs.
const MAX_NOTICES: usize = 30;

fn task_outputs<'a>(task: &Task<'a>, step: &str) -> Result<Vec<TaskOutput<'a, Report>>> {
    (0..task.plan.lanes.len()).into_par_iter().map(|lane| task.task_output(step, lane)).collect()
}

/// Joins the lanes' lists of origins, and of what they skipped.
fn join_lists(task: &Task, build: &Build, ledger: &mut Ledger) -> Result<()> {
    let counted = task_outputs(task, COUNT)?;
    for (number, planned) in task.plan.parts.iter().enumerate() {
        ledger.with_origins(&planned.part(), build.prepared(planned.source), |ledger| {
            counted.iter().try_for_each(|task_output| {
                let mut shares = task_output.reports.iter().flat_map(|report| &report.surveys);
                let share = shares.position(|survey| survey.part == number);
                share.iter().try_for_each(|&at| {
                    task_output.kept(&origins_key(at))?.into_list(&mut ledger.origins.bytes)
                })
            })
        })?;
    }
    counted
        .iter()
        .try_for_each(|task_output| task_output.kept(SKIPPED_KEY)?.into_list(&mut ledger.skipped))
}

/// For a format whose shards name them.
pub(super) fn save_origins(task: &Task) -> Result<()> {
    let (build, mut output_writer) = (task.build()?, TaskOutputWriter::new(task.store)?);
    let job = build.job();
    let mut ledger = task.ledger(&[], &task.scratch(&job))?;
    job.in_pool(|| join_lists(task, &build, &mut ledger))?;
    output_writer.keep_list(ORIGINS_KEY, &ledger.origins.bytes)?;
    task.complete(output_writer, Report::default())
}

pub(super) fn finish(task: &Task) -> Result<()> {
    let (build, plan) = (task.build()?, task.plan);
    let job = &task.job(build.job().budget);
    let (mut destination, _local) = open_destination(task.config, task.progress)?;
    let reports = job
        .in_pool(|| task_outputs(task, WRITE))?
        .into_iter()
        .flat_map(|task_output| task_output.reports);
    let reports = Vec::from_iter(reports);
    let is_new =
        destination.old_manifest().is_some_and(|old| Some(stands_for(old)) != plan.old_manifest);
    let was_there = is_new && !plan.overwrite;
    if !was_there {
        if let Some(upload) = &destination.upload {
            upload.check_reserved_for(&plan.path(task.store))?;
        }
        job.in_pool(|| publish(task, &build, job, &reports, &mut destination))?;
    } else if !is_ours(task, &reports, &destination) {
        let hint = "write to another folder, or pass --overwrite to remove it";
        return Err(Error::output(
            &plan.output,
            "has got another dataset since the job was planned",
            hint,
        ));
    }

    let mut notices = Vec::from_iter(reports.iter().flat_map(|report| report.notices.clone()));
    notices.sort();
    notices.dedup();
    if let more @ 1.. = notices.len().saturating_sub(MAX_NOTICES) {
        notices.truncate(MAX_NOTICES);
        notices.push(format!("the tasks gave {}", counted(more as u64, "more notice")));
    }
    let report = Report {
        notices: [notices, super::idle::notices(plan, &reports)].concat(),
        manifest: destination
            .folder
            .old_manifest()
            .filter(|_| !was_there)
            .or(destination.old_manifest())
            .map(stands_for),
        slow_engine_reason: reports[0].slow_engine_reason.clone(),
        checked_samples: reports.iter().map(|report| report.checked_samples).sum(),
        ..Report::default()
    };
    task.complete(TaskOutputWriter::new(task.store)?, report)?;
    destination.end_reservation(&plan.path(task.store))?;
    // These tell a late task, and whoever asks next, that the job is done.
    let kept = [plan.name(PLAN_NAME), plan.task_output(FINISH, 0)];
    task.store
        .remove_all_but(|name| kept.iter().any(|own| own == name) || name.starts_with("logs/"))?;
    clear_written(&plan.output)
}

/// Whether an earlier attempt has published the dataset that is there.
fn is_ours(task: &Task, reports: &[Report], destination: &Destination) -> bool {
    let written = reports.iter().flat_map(Report::written_files);
    let there = destination.old_manifest().into_iter().flat_map(Manifest::files);
    let there = HashSet::<_>::from_iter(there.map(|file| (&file.path, &file.xxh128)));
    crate::job::files::has_stamp(&task.plan.output, &task.plan.stamp).is_ok_and(|has| has)
        && written.into_iter().all(|file| there.contains(&(&file.path, &file.xxh128)))
}

fn publish(
    task: &Task,
    build: &Build,
    job: &Job,
    reports: &[Report],
    destination: &mut Destination,
) -> Result<()> {
    let plan = task.plan;
    destination.folder.inputs = task.given("protected")?;
    destination.folder.begin(&plan.identity, &job.progress.interrupt)?;
    let mut lost = None;
    for (lane, report) in reports.iter().enumerate() {
        let files = report.written_files();
        let are_there = match &mut destination.upload {
            Some(upload) => upload.adopt(&files)?,
            None => files.iter().try_fold(true, |all, file| {
                destination.folder.adopt(file, &written_path(plan, file)).map(|one| all && one)
            })?,
        };
        if !are_there {
            lost = Some(task.store.damaged(&plan.task_output(WRITE, lane)));
        }
    }
    lost.map_or(Ok(()), Err)?;
    let manifest = stage(task, build, job, reports, destination)?;
    let manifest = Manifest { revisions: plan.revisions.clone(), ..manifest };
    destination.folder.publish(&manifest, &plan.stamp)?;
    let local = destination.folder.root();
    destination.upload.iter().try_for_each(|upload| {
        upload.publish(local, &manifest, &plan.stamp, job.budget, job.progress)
    })
}

/// Writes the lists and side files.
fn stage(
    task: &Task,
    build: &Build,
    job: &Job,
    reports: &[Report],
    destination: &Destination,
) -> Result<Manifest> {
    let (mut ledger, progress) = (task.ledger(reports, &task.scratch(job))?, job.progress);
    join_lists(task, build, &mut ledger)?;
    let by_source =
        |of: &dyn Fn(&Report) -> &Vec<u64>| sums(reports, job.settings.sources.len(), of);
    ledger.note_mix(
        &by_source(&|report| &report.available),
        &by_source(&|report| &report.taken),
        progress,
    )?;
    ledger.tell_skipped(progress);
    let placed = sizes(reports, |report| report.placed);
    ledger.close(placed, Some(reports.iter().map(|report| report.distinct_documents).sum()));
    ledger
        .close_sources([0, 1].map(|split| by_source(&|report| &report.by_source[split])), progress);

    let characters =
        build.vocabulary().is_none().then(|| Characters::of(&ledger, job)).transpose()?;
    let vocabulary = characters.as_ref().map(Characters::vocabulary).or(build.vocabulary());
    let vocabulary = vocabulary.expect("it is one or the other");
    let writer = Writer {
        job,
        target: target(job.settings, vocabulary.info)?,
        folder: Some(&destination.folder),
    };
    let shards = (0..1 + usize::from(job.has_val))
        .map(|split| Vec::from_iter(reports.iter().flat_map(|report| report.files[split].clone())));
    let shards = Vec::from_iter(shards);
    writer.warn(shards.iter().map(|all| all.iter().filter_map(|files| files[0].tokens).collect()));
    let splits = shards
        .into_iter()
        .enumerate()
        .map(|(at, shards)| Ok((SPLITS[at], writer.close_split(placed[at], shards)?)));
    let splits = splits.collect::<Result<_>>()?;
    writer.manifest(
        ledger,
        vocabulary,
        splits,
        [0, 1].into_iter().flat_map(|split| index_files(reports, split)).collect(),
    )
}

/// In order. The lanes have taken turns at them.
fn index_files(reports: &[Report], split: usize) -> impl Iterator<Item = FileInfo> {
    (0..).map_while(move |number| {
        reports[number % reports.len()].index_files[split].get(number / reports.len()).cloned()
    })
}

/// Removes all that a job has kept beside its dataset.
pub(super) fn clear(store: &SharedStore, output: &Path) -> Result<()> {
    store.clear().and_then(|()| clear_written(output))
}

pub(super) fn clear_written(output: &Path) -> Result<()> {
    if output.is_dir() { disk::remove_folder(&written_root(output)) } else { Ok(()) }
}
