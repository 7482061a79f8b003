//! Runs the steps on this machine, with a partition for each thread. The exchange is memory that
//! spills, so a small job is one partition that serializes nothing.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use super::partition::{Exchange, Partition, SideLists, State};
use super::ranking::RankedItem;
use super::report::{Overview, Report};
use super::steps::steps;
use super::survey::{ReadPosition, Survey};
use crate::Result;
use crate::base::failpoint::or_tiny;
use crate::base::parallel;
use crate::io::memory::open_files_limit;
use crate::io::spill::{Mail, Scratch, SpillVec};
use crate::job::Job;
use crate::work::layout::JoinedLayout;
use crate::work::{InputOrder, LoggedSegment, SealedLog};

/// With fewer documents or less memory than this, a further partition costs more than it gains.
const MIN_PARTITION_DOCUMENTS: u64 = 2048;
const MIN_PARTITION_BYTES: u64 = 8 << 20;
/// A partition has about half so many files open if all its lists spill.
const PARTITION_FILES: usize = 16;

/// What the steps have made of a job's documents.
pub(crate) struct Arranged {
    pub layouts: [JoinedLayout; 2],
    pub overview: Overview,
    /// Those of each partition.
    pub side_lists: Vec<SideLists>,
    /// The lists of dropped records, by step and then by partition.
    pub dropped: Vec<SpillVec<u8>>,
}

/// The consecutive segments that a partition has of one input group.
struct Share {
    group: usize,
    segments: Range<u64>,
}

struct MemoryExchange<'a> {
    log: &'a SealedLog<'a>,
    order: &'a InputOrder,
    partition: usize,
    shares: &'a [Share],
    /// The mail of each sender, which is freed once all partitions have read it.
    mail: RefCell<Vec<Arc<Mail>>>,
    ranked: &'a [Option<SpillVec<RankedItem>>],
}

impl Exchange for MemoryExchange<'_> {
    fn each_segment(
        &self,
        share: usize,
        visit: &mut dyn FnMut(LoggedSegment) -> Result<bool>,
    ) -> Result<()> {
        self.log.each_segment(self.order, self.shares[share].segments.clone(), visit)
    }

    fn mail_bytes(&self) -> u64 {
        self.mail.borrow().iter().map(|mail| mail.bytes_for(self.partition)).sum()
    }

    fn read_mail(&self, _: usize, visit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.mail.take().into_iter().try_for_each(|mail| mail.each_block(self.partition, visit))
    }

    fn each_ranked(
        &self,
        owner: usize,
        range: Range<u64>,
        visit: &mut dyn FnMut(RankedItem),
    ) -> Result<()> {
        let list = self.ranked[owner].as_ref().expect("the step before has ranked");
        list.values(range).try_for_each(|item| item.map(&mut *visit))
    }
}

pub(crate) fn arrange(
    job: &Job,
    log: &SealedLog,
    order: &InputOrder,
    scratch: &Scratch,
) -> Result<Arranged> {
    let all_shares = divide(order, partition_count(order.documents, scratch))?;
    let scratch = &scratch.divided_by(all_shares.len());
    let mut overview = Overview::default();
    overview.update(job, parallel::map(&all_shares, |shares| survey(job, log, order, shares))?);
    let mut states = all_shares.iter().map(|_| State::new(scratch)).collect::<Result<Vec<_>>>()?;
    let (mut mail, mut ranked) = (Vec::new(), Vec::new());
    let (mut side_lists, mut dropped) = (Vec::new(), Vec::new());

    for step in steps(job.settings, job.outline) {
        let inboxes = vec![std::mem::take(&mut mail); states.len()];
        let ended = parallel::map(
            states.drain(..).zip(inboxes).enumerate(),
            |(number, (state, inbox))| {
                let (shares, mail, ranked) = (&all_shares[number][..], inbox.into(), &ranked[..]);
                let exchange =
                    MemoryExchange { log, order, partition: number, shares, mail, ranked };
                let mut partition =
                    Partition::begin(job, scratch, &overview, &exchange, number, state);
                step.run(&mut partition)?;
                partition.end()
            },
        )?;
        let mut reports = Vec::new();
        ranked.clear();
        for (state, report, outgoing) in ended {
            states.push(state);
            reports.push(report);
            mail.extend(outgoing.mail.map(Arc::new));
            ranked.push(outgoing.ranked);
            side_lists.extend(outgoing.side_lists);
            dropped.extend(outgoing.dropped);
        }
        overview.update(job, reports);
    }
    let splits = states.into_iter().map(|State { splits: [train, val], .. }| (train, val));
    let layouts = <[_; 2]>::from(splits.unzip()).map(JoinedLayout::new);
    Ok(Arranged { layouts, overview, side_lists, dropped })
}

fn partition_count(documents: u64, scratch: &Scratch) -> usize {
    let worthwhile = (documents / or_tiny(MIN_PARTITION_DOCUMENTS, 20))
        .min(scratch.budget_bytes / MIN_PARTITION_BYTES);
    let possible = rayon::current_num_threads().min(open_files_limit() / PARTITION_FILES);
    (worthwhile as usize).min(possible).max(1)
}

/// Gives each partition consecutive segments that have about as many documents as the others'.
fn divide(order: &InputOrder, partitions: usize) -> Result<Vec<Vec<Share>>> {
    let (mut all, mut start) = (Vec::new(), 0);
    for next in 1..=partitions {
        let documents = order.documents * next as u64 / partitions as u64;
        let end = order
            .segments
            .partition_point(|one| next == partitions || one.documents_before < documents)?;
        let shares = order.groups.iter().enumerate().map(|(group, (segments, _))| Share {
            group,
            segments: segments.start.max(start)..segments.end.min(end),
        });
        all.push(shares.filter(|share| !share.segments.is_empty()).collect());
        start = end;
    }
    Ok(all)
}

fn survey(job: &Job, log: &SealedLog, order: &InputOrder, shares: &[Share]) -> Result<Report> {
    let surveys = shares.iter().map(|Share { group, segments }| {
        let input_of = |segment| order.segments.get(segment).map(|found| found.input);
        let continues_input =
            segments.start > 0 && input_of(segments.start - 1)? == input_of(segments.start)?;
        let position = ReadPosition::new(job.outline.groups[*group].limit);
        Survey::new(*group, continues_input, position, |visit| {
            log.each_segment(order, segments.clone(), visit)
        })
    });
    Ok(Report { surveys: surveys.collect::<Result<_>>()?, ..Report::default() })
}
