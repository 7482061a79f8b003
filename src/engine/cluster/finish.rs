//! The last step: takes in the tasks' files, and publishes the manifest.

use std::collections::HashSet;
use std::path::Path;

use super::exchange::{DROPPED_KEY, ORIGINS_KEY, SKIPPED_KEY, TaskReport, idle_notices};
use super::plan::{PLAN_NAME, stands_for, written_root};
use super::planner::open_destination;
use super::shared::{SharedStore, TaskOutputWriter};
use super::steps::{FINISH, WRITE};
use super::task::Task;
use super::write::written_path;
use crate::arrange::partition::SideLists;
use crate::arrange::report::Overview;
use crate::arrange::steps::{COUNT, steps};
use crate::base::parallel;
use crate::base::words::counted;
use crate::encode::build::Build;
use crate::encode::characters::Characters;
use crate::encode::{Remarks, SegmentSource};
use crate::engine::destination::Destination;
use crate::engine::dropped::JoinedDrops;
use crate::engine::finish::{self, JoinedLists, Written};
use crate::io::disk;
use crate::io::spill::SpillVec;
use crate::job::Job;
use crate::output::folder::Folder;
use crate::{Error, Manifest, Result};

/// Each task may have notices of its own about its inputs, so only so many are shown.
const MAX_NOTICES: usize = 30;

/// The reports of a step's tasks, and the overview that follows from them.
fn reports_of(task: &Task, job: &Job, step: &str) -> Result<(Vec<TaskReport>, Overview)> {
    let outputs =
        parallel::map(0..task.plan.partitions.len(), |number| task.output_of(step, number))?;
    let mut reports = Vec::from_iter(outputs.into_iter().flat_map(|output| output.reports));
    let overview = TaskReport::overview(job, &mut reports);
    Ok((reports, overview))
}

fn joined_lists(task: &Task, build: &Build, job: &Job, overview: &Overview) -> Result<JoinedLists> {
    let scratch = &task.scratch(job);
    let outputs =
        parallel::map(0..task.plan.partitions.len(), |number| task.output_of(COUNT, number))?;
    JoinedLists::new(build, job, overview, scratch, |partition| {
        let (mut origins, mut skipped) = (SpillVec::new(scratch)?, SpillVec::new(scratch)?);
        outputs[partition].kept(ORIGINS_KEY)?.into_list(&mut origins)?;
        outputs[partition].kept(SKIPPED_KEY)?.into_list(&mut skipped)?;
        Ok(SideLists { origins, skipped })
    })
}

fn joined_drops(task: &Task, job: &Job, overview: &Overview) -> Result<JoinedDrops> {
    let (scratch, partitions) = (&task.scratch(job), 0..task.plan.partitions.len());
    let mut drops = JoinedDrops::new(job, overview, scratch)?;
    for step in steps(job.settings, job.outline).iter().filter(|step| step.lists_drops) {
        for output in parallel::map(partitions.clone(), |number| task.output_of(step.name, number))?
        {
            let mut list = SpillVec::new(scratch)?;
            output.kept(DROPPED_KEY)?.into_list(&mut list)?;
            drops.append(&list)?;
        }
    }
    Ok(drops)
}

/// Saves the origins for a format whose shards name them.
pub(super) fn save_origins(task: &Task) -> Result<()> {
    let (build, mut output) = (task.build()?, TaskOutputWriter::new(task.store)?);
    let job = &task.job(build.job().budget);
    let lists =
        job.in_pool(|| joined_lists(task, &build, job, &reports_of(task, job, COUNT)?.1))?;
    output.keep_list(ORIGINS_KEY, &lists.origins.bytes)?;
    task.complete(output, TaskReport::default())
}

pub(super) fn finish(task: &Task) -> Result<()> {
    let (build, plan) = (task.build()?, task.plan);
    let job = &task.job(build.job().budget);
    let (mut destination, _local) = open_destination(task.config, task.progress)?;
    let (reports, overview) = job.in_pool(|| reports_of(task, job, WRITE))?;
    let is_new =
        destination.old_manifest().is_some_and(|old| Some(stands_for(old)) != plan.old_manifest);
    let was_there = is_new && !plan.overwrite;
    if !was_there {
        if let Some(upload) = &destination.upload {
            upload.check_reserved_for(&plan.path(task.store))?;
        }
        job.in_pool(|| publish(task, &build, job, &reports, overview, &mut destination))?;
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
    let report = TaskReport {
        notices: [notices, idle_notices(task, job, &reports)?].concat(),
        manifest: destination
            .folder
            .old_manifest()
            .filter(|_| !was_there)
            .or(destination.old_manifest())
            .map(stands_for),
        remarks: Remarks {
            checked_samples: reports.iter().map(|report| report.remarks.checked_samples).sum(),
            ..reports[0].remarks.clone()
        },
        ..TaskReport::default()
    };
    task.complete(TaskOutputWriter::new(task.store)?, report)?;
    destination.end_reservation(&plan.path(task.store))?;
    // These tell a late task, and whoever asks next, that the job is done.
    let kept = [plan.name(PLAN_NAME), plan.output_name(FINISH, 0)];
    task.store
        .remove_all_but(|name| kept.iter().any(|own| own == name) || name.starts_with("logs/"))?;
    clear_written(&plan.output)
}

/// Whether an earlier attempt has published the dataset that is there.
fn is_ours(task: &Task, reports: &[TaskReport], destination: &Destination) -> bool {
    let written = reports.iter().flat_map(TaskReport::written_files);
    let there = destination.old_manifest().into_iter().flat_map(Manifest::files);
    let there = HashSet::<_>::from_iter(there.map(|file| (&file.path, &file.xxh128)));
    crate::job::files::has_stamp(&task.plan.output, &task.plan.stamp).is_ok_and(|has| has)
        && written.into_iter().all(|file| there.contains(&(&file.path, &file.xxh128)))
}

fn publish(
    task: &Task,
    build: &Build,
    job: &Job,
    reports: &[TaskReport],
    overview: Overview,
    destination: &mut Destination,
) -> Result<()> {
    let plan = task.plan;
    destination.folder.inputs = task.given("protected")?;
    destination.folder.begin(&plan.job_key, &job.progress.interrupt)?;
    let mut lost = None;
    for (partition, report) in reports.iter().enumerate() {
        let files = report.written_files();
        let are_there = match &mut destination.upload {
            Some(upload) => upload.adopt(&files)?,
            None => files.iter().try_fold(true, |all, file| {
                destination.folder.adopt(file, &written_path(plan, file)).map(|one| all && one)
            })?,
        };
        if !are_there {
            lost = Some(task.store.damaged(&plan.output_name(WRITE, partition)));
        }
    }
    lost.map_or(Ok(()), Err)?;
    let manifest = stage(task, build, job, reports, overview, &destination.folder)?;
    let manifest = Manifest { revisions: plan.revisions.clone(), ..manifest };
    destination.folder.publish(&manifest, &plan.stamp)?;
    let local = destination.folder.root();
    destination.upload.iter().try_for_each(|upload| {
        upload.publish(local, &manifest, &plan.stamp, job.budget, job.progress)
    })
}

/// Stages the lists and the side files, and returns the manifest.
fn stage(
    task: &Task,
    build: &Build,
    job: &Job,
    reports: &[TaskReport],
    overview: Overview,
    folder: &Folder,
) -> Result<Manifest> {
    let (lists, characters) =
        (joined_lists(task, build, job, &overview)?, Characters::of(&overview.ledger, job)?);
    let (writer, vocabulary) = finish::writer(build, job, characters.as_ref(), Some(folder))?;
    // The tasks have taken turns at the files of the index.
    let index_files = |split: usize| {
        (0..).map_while(move |number| {
            reports[number % reports.len()].index_files[split].get(number / reports.len())
        })
    };
    let written = Written {
        shards: [0, 1]
            .map(|split| reports.iter().flat_map(|report| report.shards[split].clone()).collect()),
        index_files: index_files(0).chain(index_files(1)).cloned().collect(),
        masked_tokens: reports.iter().map(|report| report.masked_tokens).sum(),
    };
    let drops = joined_drops(task, job, &overview)?;
    finish::manifest(build, writer, vocabulary, overview.ledger, lists, drops, written)
}

/// Removes all that a job has kept beside its dataset.
pub(super) fn clear(store: &SharedStore, output: &Path) -> Result<()> {
    store.clear().and_then(|()| clear_written(output))
}

pub(super) fn clear_written(output: &Path) -> Result<()> {
    if output.is_dir() { disk::remove_folder(&written_root(output)) } else { Ok(()) }
}
