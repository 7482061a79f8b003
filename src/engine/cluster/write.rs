//! A task writes its shards and its files of the index.

use std::path::PathBuf;

use super::deliver::RunHeader;
use super::exchange::{FileExchange, ORIGINS_KEY, TaskReport};
use super::plan::{Plan, json, stands_for};
use super::steps::ORIGINS;
use super::task::Task;
use crate::arrange::numbering::Numbering;
use crate::arrange::partition::Partition;
use crate::base::error::IoContext;
use crate::base::hash::Checksum;
use crate::base::ranges::ranges;
use crate::encode::characters::Characters;
use crate::io::disk;
use crate::io::spill::SpillVec;
use crate::job::manifest::FileInfo;
use crate::output::folder::{Folder, Upload};
use crate::output::format::Target;
use crate::output::write::Writer;
use crate::work::index::Origins;
use crate::work::layout::JoinedLayout;
use crate::work::{Deliver, Placement, Tokens, WorkFolder};
use crate::{Result, Split};

/// Tokens are taken from the mail so many at a time.
const BLOCK_UNITS: u64 = 1 << 16;

pub(super) fn index_key(split: usize) -> String {
    format!("index {split}")
}

/// Where a file for a folder waits, once it is written and synced.
pub(super) fn written_path(plan: &Plan, file: &FileInfo) -> PathBuf {
    plan.written_folder().join(Checksum::of(file.path.as_bytes()).hex())
}

/// Lends the job's writer to `work`. It needs no tokenizer but that of `-t char`.
pub(super) fn with_writer<T>(
    partition: &Partition,
    task: &Task,
    folder: Option<&Folder>,
    work: impl FnOnce(Writer) -> Result<T>,
) -> Result<T> {
    let (job, characters) =
        (partition.job, Characters::of(&partition.overview.ledger, partition.job)?);
    let info =
        characters.as_ref().map(|found| found.vocabulary().info).or(task.plan.tokenizer.as_ref());
    let target = Target::new(job.settings, info.expect("a job has a tokenizer or its characters"))?;
    work(Writer {
        job,
        target,
        alphabet: characters.as_ref().map(|found| &found.alphabet[..]),
        folder,
    })
}

pub(super) fn take_layouts(partition: &mut Partition) -> Result<[JoinedLayout; 2]> {
    Ok(partition.take_splits()?.map(|stretch| JoinedLayout::new(vec![stretch])))
}

/// Lists the written files in `report`.
pub(super) fn write(
    partition: &mut Partition,
    exchange: &FileExchange,
    report: &mut TaskReport,
) -> Result<()> {
    let (task, plan) = (exchange.task, exchange.task.plan);
    let upload = Upload::open(&plan.output, plan.overwrite)?;
    let place = if upload.is_some() { task.folder.into() } else { plan.written_folder() };
    let attempt = tempfile::tempdir_in(&place).context("make a temporary folder there", &place)?;
    let mut folder = Folder::lock(attempt.path(), true)?;
    folder.begin(&plan.job_key, &task.progress.interrupt)?;

    let layouts = take_layouts(partition)?;
    with_writer(partition, task, Some(&folder), |writer| {
        stage(writer, &layouts, &partition.overview.numbering, exchange, report)
    })?;
    let files = report.written_files();
    match upload {
        _ if task.is_done()? => Ok(()),
        Some(upload) => send(task, upload, &files, &folder),
        None => files.iter().try_for_each(|file| {
            disk::rename(&folder.staged_file(&file.path), &written_path(plan, file))
        }),
    }
}

fn stage(
    writer: Writer,
    layouts: &[JoinedLayout; 2],
    numbering: &Numbering,
    exchange: &FileExchange,
    report: &mut TaskReport,
) -> Result<()> {
    let (task, reports) = (exchange.task, &exchange.inbox.reports);
    let (scratch, unit) = (&task.scratch(writer.job), task.plan.unit());
    let shards_of = |reports: &[TaskReport]| {
        [0, 1].map(|split| reports.iter().map(|one| one.shard_counts[split]).sum())
    };
    let (first, count) = (shards_of(&reports[..task.number]), shards_of(reports));
    writer.check_count(count, scratch.budget_bytes)?;

    let mut origins = Origins::new(scratch)?;
    if writer.target.is_some_and(|target| target.format().names_origins()) {
        task.output_of(ORIGINS, 0)?.kept(ORIGINS_KEY)?.into_list(&mut origins.bytes)?;
    }
    let placement = Placement {
        layouts,
        unit,
        padding: &writer.padding(unit),
        scratch,
        progress: task.progress,
    };
    let work = WorkFolder::open(&task.folder.join("tokens"), "", task.progress)?;
    let tokens =
        Tokens::received(&placement, &work, |deliver| receive(exchange, &placement, deliver))?;
    let shards = writer.shards(layouts, numbering)?;
    report.shards = writer.write_shards(&tokens, &origins, shards, first, count)?;
    report.masked_tokens = tokens.masked;
    for (at, split) in Split::ALL.into_iter().enumerate() {
        let mut entries = SpillVec::new(scratch)?;
        exchange.kept.kept(&index_key(at))?.each(|entry| entries.push(entry))?;
        let numbers = (task.number as u64..).step_by(reports.len());
        report.index_files[at] = writer.write_index(split, numbers, entries.all())?;
    }
    Ok(())
}

fn receive(exchange: &FileExchange, placement: &Placement, deliver: Deliver) -> Result<()> {
    let mut units = Vec::new();
    exchange.inbox.mail(|mut mail| {
        while let Some(RunHeader { split, place, length }) = mail.value()? {
            placement.progress.interrupt.check()?;
            for tokens in ranges(place..place + length, BLOCK_UNITS) {
                units.clear();
                mail.append(
                    (tokens.end - tokens.start) * placement.unit.bytes() as u64,
                    &mut units,
                )?;
                deliver(placement.place_of(split as usize, tokens.start), &units)?;
            }
        }
        Ok(())
    })
}

/// A bucket cannot rename, so the files go straight to their names.
fn send(task: &Task, mut upload: Upload, files: &[&FileInfo], folder: &Folder) -> Result<()> {
    let (plan, store) = (task.plan, task.store);
    upload.check_reserved_for(&plan.path(store))?;
    let paths = Vec::from_iter(files.iter().map(|file| file.path.clone()));
    let claim = format!("claims/{}.{}", plan.job, task.number);
    // Once they are claimed, what is there under these names is from another attempt.
    if let Err(error) = upload.check_all_free(&paths)
        && store.read(&claim)?.is_none()
    {
        return Err(error);
    }
    store.write(&claim, &json(&paths)?)?;
    if upload.old.is_some() && upload.old.as_ref().map(stands_for) == plan.old_manifest {
        upload.retire_old()?;
    }
    paths.iter().try_for_each(|path| {
        task.progress.interrupt.check()?;
        upload.send(path, &folder.staged_file(path), &plan.path(store))
    })
}
