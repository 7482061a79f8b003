//! A lane writes its shards and its files of the index.

use std::path::PathBuf;

use super::lane::Lane;
use super::plan::{Plan, json, stands_for};
use super::report::Report;
use super::spread::RunHeader;
use super::steps::ORIGINS;
use crate::Result;
use crate::base::error::IoContext;
use crate::base::hash::Checksum;
use crate::encode::characters::{Characters, ids_of_codes};
use crate::io::disk;
use crate::io::spill::SpillVec;
use crate::job::manifest::FileInfo;
use crate::output::finish::{padding, target};
use crate::output::folder::{Folder, Upload};
use crate::output::format::{Place, Target};
use crate::output::write::{SPLITS, Writer};
use crate::work::index::Origins;
use crate::work::{Deliver, Placing, Tokens, WorkFolder};

pub(super) const ORIGINS_KEY: &str = "origins";

pub(super) fn index_key(split: usize) -> String {
    format!("index {split}")
}

/// Where a file for a folder waits, once it is written and synced.
pub(super) fn written_path(plan: &Plan, file: &FileInfo) -> PathBuf {
    plan.written_folder().join(Checksum::of(file.path.as_bytes()).hex())
}

/// `work` is also given the alphabet of `-t char`.
pub(super) fn with_target<T>(
    lane: &Lane,
    work: impl FnOnce(Option<Target>, Option<&[char]>) -> Result<T>,
) -> Result<T> {
    let plan = lane.task.plan;
    let find = || Characters::of(&lane.task.ledger(&lane.inbox.reports, lane.scratch)?, lane.job);
    let characters = plan.tokenizer.is_none().then(find).transpose()?;
    let info = characters.as_ref().map(|found| found.vocabulary().info).or(plan.tokenizer.as_ref());
    let target = target(&plan.settings, info.expect("it is one or the other"))?;
    work(target, characters.as_ref().map(|found| &found.alphabet[..]))
}

pub(super) fn write(lane: &mut Lane) -> Result<()> {
    let (task, plan) = (lane.task, lane.task.plan);
    let upload = Upload::open(&plan.output, plan.overwrite)?;
    let place = if upload.is_some() { task.folder.into() } else { plan.written_folder() };
    let attempt = tempfile::tempdir_in(&place).context("make a temporary folder there", &place)?;
    let mut folder = Folder::lock(attempt.path(), true)?;
    folder.begin(&plan.identity, &task.progress.interrupt)?;

    let mut report = lane.report.clone();
    lane.ledger.tokens.masked = with_target(lane, |target, alphabet| {
        stage(lane, Writer { job: lane.job, target, folder: Some(&folder) }, alphabet, &mut report)
    })?;
    let files = report.written_files();
    match upload {
        _ if task.is_done()? => {}
        Some(upload) => send(lane, upload, &files, &folder)?,
        None => files.iter().try_for_each(|file| {
            disk::rename(&folder.staged_file(&file.path), &written_path(plan, file))
        })?,
    }
    lane.report = report;
    Ok(())
}

/// Lists the files in `report`, and returns how many of their tokens are masked.
fn stage(
    lane: &Lane,
    writer: Writer,
    alphabet: Option<&[char]>,
    report: &mut Report,
) -> Result<u64> {
    let (Lane { task, job, scratch, .. }, unit) = (lane, lane.task.plan.unit());
    let shards_of = |reports: &[Report]| {
        [0, 1].map(|split| reports.iter().map(|one| one.shards[split]).sum::<usize>())
    };
    let (first, count) =
        (shards_of(&lane.inbox.reports[..lane.number]), shards_of(&lane.inbox.reports));
    writer.check_count(count[0] + count[1], scratch.room)?;

    let mut origins = Origins::new(scratch)?;
    if writer.target.is_some_and(|target| target.format().names_origins()) {
        task.task_output(ORIGINS, 0)?.kept(ORIGINS_KEY)?.into_list(&mut origins.bytes)?;
    }
    let padding = writer.target.map(|target| padding(target.tokenizer, alphabet, unit));
    let (layouts, padding) = (&lane.splits.each_ref(), &padding.unwrap_or_default());
    let placing = Placing { layouts, padding, scratch, progress: job.progress };
    let work = WorkFolder::open(&task.folder.join("tokens"), "", job.progress)?;
    let tokens =
        Tokens::received(&placing, unit, &work, |deliver| receive(lane, &placing, deliver))?;
    let ids_of_codes = alphabet.filter(|_| writer.target.is_some()).map(ids_of_codes);
    for (at, stream) in
        writer.streams(&tokens, &origins, ids_of_codes.as_deref()).iter().enumerate()
    {
        let place =
            Place { split: SPLITS[at], number: first[at], count: count[at], val_count: count[1] };
        report.files[at] = writer.write_shards(&writer.shards(stream)?, place)?;
        let mut entries = SpillVec::new(scratch)?;
        lane.kept.kept(&index_key(at))?.each(|entry| entries.push(entry))?;
        let numbers = (lane.number as u64..).step_by(lane.count);
        report.index_files[at] = writer.write_index(SPLITS[at], numbers, entries.all())?;
    }
    Ok(tokens.masked)
}

fn receive(lane: &Lane, placing: &Placing, deliver: Deliver) -> Result<()> {
    const MOST_UNITS: u64 = 1 << 16;
    let (unit_bytes, mut units) = (lane.task.plan.unit().bytes() as u64, Vec::new());
    lane.inbox.mail(|mut mail| {
        while let Some([split, start, length]) = mail.value::<RunHeader>()? {
            lane.job.progress.interrupt.check()?;
            for tokens in crate::base::ranges::ranges(start..start + length, MOST_UNITS) {
                units.clear();
                mail.append((tokens.end - tokens.start) * unit_bytes, &mut units)?;
                deliver(placing.place_of(split as usize, tokens.start), &units)?;
            }
        }
        Ok(())
    })
}

/// A bucket cannot rename, so the files go straight to their names.
fn send(lane: &Lane, mut upload: Upload, files: &[&FileInfo], folder: &Folder) -> Result<()> {
    let (plan, store) = (lane.task.plan, lane.task.store);
    upload.check_reserved_for(&plan.path(store))?;
    let paths = Vec::from_iter(files.iter().map(|file| file.path.clone()));
    let claim = format!("claims/{}.{}", plan.job, lane.number);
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
        lane.job.progress.interrupt.check()?;
        upload.send(path, &folder.staged_file(path), &plan.path(store))
    })
}
