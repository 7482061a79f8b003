//! The last step: joins what the partitions have left into the side files and the manifest.

use std::io::Write;

use super::dropped::JoinedDrops;
use crate::arrange::ledger::Ledger;
use crate::arrange::partition::SideLists;
use crate::arrange::report::Overview;
use crate::encode::SegmentSource;
use crate::encode::characters::Characters;
use crate::io::spill::{Scratch, SpillVec};
use crate::job::files::{DROPPED_PATH, ORIGINS_PATH, SKIPPED_PATH};
use crate::job::manifest::{FORMAT_VERSION, FileInfo};
use crate::job::{CHAR_NAME, Format, Job};
use crate::output::folder::{self, Folder};
use crate::output::format::Target;
use crate::output::write::{ShardFiles, Writer};
use crate::tokenizer::{META_PATH, Vocabulary};
use crate::work::index::Origins;
use crate::{Dataset, Manifest, Result, Split};

/// The files that the writing step has staged.
pub(super) struct Written {
    pub shards: ShardFiles,
    pub index_files: Vec<FileInfo>,
    /// The tokens of documents that the loss mask leaves out.
    pub masked_tokens: u64,
}

/// The origins and the list of skipped errors, of all partitions.
pub(super) struct JoinedLists {
    pub origins: Origins,
    /// The range that each input group has of the origins.
    group_origins: Vec<[u64; 2]>,
    skipped: SpillVec<u8>,
}

impl JoinedLists {
    /// `lists_of` is called once for each partition, in order.
    pub fn new(
        source: &dyn SegmentSource,
        job: &Job,
        overview: &Overview,
        scratch: &Scratch,
        mut lists_of: impl FnMut(usize) -> Result<SideLists>,
    ) -> Result<Self> {
        let (mut origins, mut skipped) = (Origins::new(scratch)?, SpillVec::new(scratch)?);
        let mut group_origins = Vec::<[u64; 2]>::new();
        for (partition, report) in overview.reports.iter().enumerate() {
            let (own, mut copied) = (lists_of(partition)?, 0);
            for (survey, start) in report.surveys.iter().zip(&overview.starts[partition]) {
                if survey.group == group_origins.len() {
                    group_origins.push([origins.bytes.len(); 2]);
                    let datasets = source.datasets_of(survey.group);
                    datasets.iter().try_for_each(|dataset| dataset.copy_origins(&mut origins))?;
                }
                let share = copied..copied + start.origins_bytes(survey);
                copied = share.end;
                origins.bytes.extend_from(&own.origins, share)?;
                group_origins[survey.group][1] = origins.bytes.len();
            }
            skipped.extend_from(&own.skipped, 0..own.skipped.len())?;
        }
        let groups = job.outline.groups.iter().zip(&group_origins);
        origins
            .conversations
            .extend(groups.filter(|(group, _)| group.is_conversations).map(|(_, range)| range));
        origins.conversations.sort_by_key(|&[start, _]| start);
        Ok(Self { origins, group_origins, skipped })
    }
}

/// The writer of a job's files, and the vocabulary of their ids. `-t char` has its `characters`.
pub(super) fn writer<'a>(
    source: &'a dyn SegmentSource,
    job: &'a Job,
    characters: Option<&'a Characters>,
    folder: Option<&'a Folder>,
) -> Result<(Writer<'a>, Vocabulary<'a>)> {
    let vocabulary = characters.map(Characters::vocabulary).or(source.vocabulary());
    let vocabulary = vocabulary.expect("a job has a tokenizer or its characters");
    let (target, alphabet) =
        (Target::new(job.settings, vocabulary.info)?, characters.map(|all| &all.alphabet[..]));
    Ok((Writer { job, target, alphabet, folder }, vocabulary))
}

/// Stages the remaining side files, and returns the manifest. It has no revisions yet.
pub(super) fn manifest(
    source: &dyn SegmentSource,
    writer: Writer,
    vocabulary: Vocabulary,
    mut ledger: Ledger,
    lists: JoinedLists,
    drops: JoinedDrops,
    Written { shards, mut index_files, masked_tokens }: Written,
) -> Result<Manifest> {
    let (job, settings, info) = (writer.job, writer.job.settings, vocabulary.info);
    // The group of each source for training has the source's number.
    let sources = ledger.source_infos(job, |number| {
        (
            lists.group_origins[number],
            source.datasets_of(number).iter().map(Dataset::manifest).collect(),
        )
    })?;
    ledger.close(job, masked_tokens, info.pad == info.eos);
    let split_count = 1 + usize::from(job.outline.has_val);
    writer.warn(&shards[..split_count]);
    let splits = Split::ALL.into_iter().zip(shards).take(split_count);
    let splits = splits.map(|(split, shards)| {
        Ok((split, writer.close_split(ledger.placed[split as usize], shards)?))
    });
    let splits = splits.collect::<Result<_>>()?;
    index_files.extend(write_side_files(writer, vocabulary, &lists, &drops.list.into_bytes()?)?);
    let is_recorded =
        writer.target.is_some() || (settings.needs_tokens() && info.name != CHAR_NAME);
    Ok(Manifest {
        format_version: FORMAT_VERSION,
        format: settings.format,
        dtype: writer.target.map(|target| target.dtype),
        tokenizer: is_recorded.then(|| info.clone()),
        documents: ledger.documents,
        tokens: ledger.tokens,
        splits,
        sources,
        after: job.outline.earlier.datasets.clone(),
        rewritings: job.outline.rewritings.clone(),
        benchmarks: drops.benchmarks,
        classifiers: job.outline.classifiers.clone(),
        conversations: lists.origins.conversations,
        has_bare_ids: job.outline.has_bare_ids,
        side_files: index_files,
        settings: settings.without_credentials(),
        revisions: Default::default(),
    })
}

fn write_side_files(
    writer: Writer,
    Vocabulary { tokenizer, info }: Vocabulary,
    lists: &JoinedLists,
    dropped: &SpillVec<u8>,
) -> Result<Vec<FileInfo>> {
    let (folder, format) = (writer.folder, writer.job.settings.format);
    let write = |path, bytes: &[u8]| folder::stage(folder, path, |out| out.write_all(bytes));
    let mut files =
        vec![folder::stage(folder, ORIGINS_PATH, |out| lists.origins.bytes.write_to(out))?];
    if let Some((path, file)) = tokenizer.copy().filter(|_| format.is_tokenized()) {
        files.push(write(path, file)?);
    }
    if info.name == CHAR_NAME && format == Format::Bin {
        files.push(write(META_PATH, &tokenizer.meta_pickle())?);
    }
    for (path, list) in [(SKIPPED_PATH, &lists.skipped), (DROPPED_PATH, dropped)] {
        if list.len() > 0 {
            files.push(folder::stage(folder, path, |out| list.write_to(out))?);
        }
    }
    Ok(files)
}
