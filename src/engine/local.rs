//! The steps of a job on this machine's threads.

use std::sync::OnceLock;

use super::Summary;
use super::dropped::JoinedDrops;
use super::finish::{self, JoinedLists, Written};
use crate::arrange::threads::{self, Arranged};
use crate::base::parallel;
use crate::base::progress::Phase;
use crate::encode::characters::Characters;
use crate::encode::collector::{Collector, Watch};
use crate::encode::{Remarks, SegmentSource, idle};
use crate::job::Job;
use crate::job::manifest::FileInfo;
use crate::output::folder::Folder;
use crate::output::write::Writer;
use crate::work::index::{self, FILE_ENTRIES, Origins};
use crate::work::{InputOrder, Log, Placement, SealedLog, Tokens};
use crate::{Error, Result, Split};

/// So many threads can spare a core for the self-check while they arrange. Fewer have one free only
/// while they wait for the disk.
const MANY_THREADS: usize = 8;

/// What the encoding step leaves besides the log.
#[derive(Default)]
pub(super) struct Encoded {
    /// The first failure in each input group, which counts unless a limit is met before it.
    pub failures: Vec<Option<Error>>,
    pub remarks: Remarks,
}

pub(super) fn encode(
    source: &dyn SegmentSource,
    job: &Job,
    log: &Log,
    watch: Watch,
) -> Result<Encoded> {
    let collector = Collector::new(log, job, watch)?;
    let remarks = source.fill(&collector)?;
    match collector.finish() {
        Ok(failures) => Ok(Encoded { failures, remarks }),
        Err(error) => source.check_put_off(&remarks, log).and(Err(error)),
    }
}

/// Takes the documents in the log to staged files. With no folder, the files are only measured.
pub(super) fn arrange_and_write(
    source: &dyn SegmentSource,
    job: &Job,
    log: &Log,
    Encoded { failures, remarks }: Encoded,
    folder: Option<&Folder>,
) -> Result<Summary> {
    let checked = OnceLock::new();
    let check = || _ = checked.get_or_init(|| source.check_put_off(&remarks, log));
    let stage = || stage(source, job, log, failures, &remarks, folder, &check);
    let checks_at_once = !remarks.put_off.is_empty() && job.budget.threads() >= MANY_THREADS;
    let summary = if checks_at_once { parallel::with_background(stage, check) } else { stage() };
    // If staging has failed before the write, the log may still be kept for the next run.
    check();
    checked.into_inner().expect("it was just checked").and(summary)
}

/// `check` compares the samples that were put off. It runs while the files are written, if not before.
fn stage(
    source: &dyn SegmentSource,
    job: &Job,
    log: &Log,
    failures: Vec<Option<Error>>,
    remarks: &Remarks,
    folder: Option<&Folder>,
    check: &(dyn Fn() + Sync),
) -> Result<Summary> {
    job.progress.begin(Phase::Arranging, None);
    let scratch = &log.scratch(job.progress);
    log.read(|log| {
        let order = checked_order(job, log, failures, remarks)?;
        let mut arranged = threads::arrange(job, log, &order, scratch)?;
        let mut side_lists = arranged.side_lists.drain(..);
        let lists = JoinedLists::new(source, job, &arranged.overview, scratch, |_| {
            Ok(side_lists.next().expect("each partition has its lists"))
        })?;
        drop(side_lists);
        let mut drops = JoinedDrops::new(job, &arranged.overview, scratch)?;
        arranged.dropped.drain(..).try_for_each(|list| drops.append(&list))?;

        let ledger = &arranged.overview.ledger;
        let characters = Characters::of(ledger, job)?;
        let (writer, vocabulary) = finish::writer(source, job, characters.as_ref(), folder)?;
        let write = || write(writer, log, &arranged, &lists.origins);
        let written = match remarks.put_off.is_empty() {
            true => write()?,
            false => parallel::with_background(write, check)?,
        };
        let manifest =
            finish::manifest(source, writer, vocabulary, ledger.clone(), lists, drops, written)?;
        Ok(Summary {
            resumed_documents: ledger.resumed_documents,
            ..Summary::with_remarks(manifest, remarks)
        })
    })
}

/// Puts the log in input order, unless reading has failed or a setting has had no effect on it.
pub(super) fn checked_order(
    job: &Job,
    log: &SealedLog,
    failures: Vec<Option<Error>>,
    remarks: &Remarks,
) -> Result<InputOrder> {
    let mut order =
        log.input_order(&job.outline.groups, failures, &log.log.scratch(job.progress))?;
    if let Some(failure) = order.groups.iter_mut().find_map(|(_, failure)| failure.take()) {
        return Err(failure);
    }
    // A resumed run skips records, so it cannot tell that a setting had no effect. For the same
    // reason, the next run must not take up the work of one that is refused here.
    if !log.log.is_resumed() {
        let notices =
            idle::check(job, &remarks.idle_settings).inspect_err(|_| log.log.folder.spoil())?;
        notices.into_iter().for_each(|notice| job.progress.notice(notice));
    }
    Ok(order)
}

/// Writes all shards, and the index beside them.
fn write(
    writer: Writer,
    log: &SealedLog,
    arranged: &Arranged,
    origins: &Origins,
) -> Result<Written> {
    let (layouts, unit, progress) = (&arranged.layouts, log.log.unit, writer.job.progress);
    let shards = writer.shards(layouts, &arranged.overview.numbering)?;
    let scratch = &log.log.scratch(progress);
    let count = shards.each_ref().map(Vec::len);
    writer.check_count(count, scratch.budget_bytes)?;
    if let Some(folder) = writer.folder.filter(|_| log.log.folder.is_kept()) {
        folder.keep_staged();
    }
    let placement = Placement { layouts, unit, padding: &writer.padding(unit), scratch, progress };
    let tokens = Tokens::of_log(log, &placement)?;
    let (shards, index) = rayon::join(
        || writer.write_shards(&tokens, origins, shards, [0; 2], count),
        || parallel::map(Split::ALL, |split| write_index(writer, arranged, split)),
    );
    Ok(Written { shards: shards?, index_files: index?.concat(), masked_tokens: tokens.masked })
}

/// Each partition writes the files of a split's index that begin in its stretch.
fn write_index(writer: Writer, arranged: &Arranged, split: Split) -> Result<Vec<FileInfo>> {
    let layout = &arranged.layouts[split as usize];
    let files = parallel::map(layout.stretches.iter().enumerate(), |(partition, stretch)| {
        let earlier = arranged.overview.stretches_of(partition)[split as usize];
        let entry_numbers = earlier.size.parts..earlier.size.parts + stretch.size.parts;
        let files =
            entry_numbers.start.div_ceil(FILE_ENTRIES)..entry_numbers.end.div_ceil(FILE_ENTRIES);
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let items = layout.range(layout.first_items[partition]..layout.item_count());
        let mut entries = index::entries(items, earlier.last_document_end);
        let passed = (files.start * FILE_ENTRIES - entry_numbers.start) as usize;
        entries.by_ref().take(passed).try_for_each(|entry| entry.map(drop))?;
        writer.write_index(split, files, entries)
    })?;
    Ok(files.concat())
}
