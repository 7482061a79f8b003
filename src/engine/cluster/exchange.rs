//! A partition's task: it takes its state and its mail from the outputs of the step before, does
//! its work, and leaves a new output.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::shared::{Inbox, TaskOutput, TaskOutputWriter};
use super::steps::{Before, ENCODE, PartitionWork};
use super::task::Task;
use super::{deliver, encode, write};
use crate::Result;
use crate::arrange::partition::{Exchange, Outgoing, Partition, State};
use crate::arrange::ranking::RankedItem;
use crate::arrange::report::{Overview, Report};
use crate::arrange::steps::{COUNT, LIMIT, PLACE};
use crate::encode::{Remarks, idle};
use crate::io::spill::Scratch;
use crate::job::Job;
use crate::job::manifest::FileInfo;
use crate::output::write::ShardFiles;
use crate::work::LoggedSegment;
use crate::work::layout::Item;

const SPLIT_KEYS: [&str; 2] = ["train", "val"];
const FACTS_KEY: &str = "facts";
const KNOWN_KEY: &str = "known";
const RANKED_KEY: &str = "ranked";
pub(super) const ORIGINS_KEY: &str = "origins";
pub(super) const SKIPPED_KEY: &str = "skipped";
pub(super) const DROPPED_KEY: &str = "dropped";
/// Mail is read in blocks of about this size.
const BLOCK_BYTES: usize = 64 << 10;

/// What a task tells all tasks of the next step.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct TaskReport {
    pub partition: Report,
    pub notices: Vec<String>,
    pub remarks: Remarks,
    /// For each share, a failure in reading that counts unless its group meets a limit before it.
    pub failures: Vec<Option<Failure>>,
    /// How many shards of each split it writes.
    pub shard_counts: [usize; 2],
    pub shards: ShardFiles,
    pub index_files: [Vec<FileInfo>; 2],
    pub masked_tokens: u64,
    /// From the last task: what stands for the manifest that it has published.
    pub manifest: Option<String>,
}

impl TaskReport {
    pub fn written_files(&self) -> Vec<&FileInfo> {
        self.shards.iter().flatten().chain(&self.index_files).flatten().collect()
    }

    /// Moves the partitions' own reports out of `reports`.
    pub fn overview(job: &Job, reports: &mut [Self]) -> Overview {
        let mut overview = Overview::default();
        overview.update(
            job,
            reports.iter_mut().map(|one| std::mem::take(&mut one.partition)).collect(),
        );
        overview
    }
}

pub(super) struct FileExchange<'a> {
    pub task: &'a Task<'a>,
    before: Before,
    pub inbox: Inbox<'a, TaskReport>,
    /// The partition's own output from the step before.
    pub kept: TaskOutput<'a, TaskReport>,
}

impl Exchange for FileExchange<'_> {
    fn each_segment(
        &self,
        share: usize,
        visit: &mut dyn FnMut(LoggedSegment) -> Result<bool>,
    ) -> Result<()> {
        encode::each_segment(&self.task.output_of(ENCODE, self.task.number)?, share, visit)
    }

    fn mail_bytes(&self) -> u64 {
        self.inbox.bytes()
    }

    fn read_mail(
        &self,
        value_bytes: usize,
        visit: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut block = vec![0; BLOCK_BYTES.next_multiple_of(value_bytes)];
        self.inbox.mail(|mut mail| {
            while let bytes @ 1.. = mail.bytes_left().min(block.len() as u64) as usize {
                mail.read(&mut block[..bytes])?;
                visit(&block[..bytes])?;
            }
            Ok(())
        })
    }

    fn each_ranked(
        &self,
        owner: usize,
        range: Range<u64>,
        visit: &mut dyn FnMut(RankedItem),
    ) -> Result<()> {
        let (output, item_bytes) =
            (self.task.output_of(self.before.name, owner)?, size_of::<RankedItem>() as u64);
        let mut list =
            output.kept_range(RANKED_KEY, range.start * item_bytes..range.end * item_bytes)?;
        for _ in range {
            list.value()?.into_iter().for_each(&mut *visit);
        }
        Ok(())
    }
}

pub(super) fn run_partition(
    task: &Task,
    job: &Job,
    before: Before,
    work: PartitionWork,
) -> Result<()> {
    let (Task { plan, store, number, .. }, relay_name) = (*task, before.relay_name());
    let [sender, relay] =
        [before.name, &relay_name].map(|step| move |at| plan.output_name(step, at));
    let mut inbox = before.grid.inbox(number, store, sender, relay)?;
    let (overview, scratch) = (TaskReport::overview(job, &mut inbox.reports), &task.scratch(job));
    let exchange =
        FileExchange { task, before, inbox, kept: TaskOutput::open(store, sender(number))? };
    let mut partition =
        Partition::begin(job, scratch, &overview, &exchange, number, exchange.load_state(scratch)?);
    let (mut report, mut output) =
        (exchange.inbox.reports[number].clone(), TaskOutputWriter::new(store)?);
    match work {
        PartitionWork::Arrange(step) => {
            match step.name {
                LIMIT => exchange.refuse_failures(&overview)?,
                COUNT => drop(idle_notices(task, job, &exchange.inbox.reports)?),
                _ => {}
            }
            step.run(&mut partition)?;
            if step.name == PLACE {
                deliver::send_items(&mut partition, task)?;
            }
        }
        PartitionWork::Spread => {
            report.shard_counts = deliver::spread(&mut partition, &exchange, &mut output)?
        }
        PartitionWork::Write => write::write(&mut partition, &exchange, &mut report)?,
    }
    let (state, outgoing);
    (state, report.partition, outgoing) = partition.end()?;
    save(&state, outgoing, overview.reports.len(), scratch, &mut output)?;
    task.complete(output, report)
}

/// Refuses a setting that had no effect on the listing, nor in any task.
pub(super) fn idle_notices(task: &Task, job: &Job, reports: &[TaskReport]) -> Result<Vec<String>> {
    let of_tasks = reports.iter().flat_map(|report| &report.remarks.idle_settings);
    idle::check(job, task.plan.idle_settings.iter().chain(of_tasks))
}

impl FileExchange<'_> {
    fn load_state(&self, scratch: &Scratch) -> Result<State> {
        let mut state = State::new(scratch)?;
        for (layout, key) in state.splits.iter_mut().zip(SPLIT_KEYS) {
            self.kept.kept(key)?.each(|item: Item| layout.push(item))?;
        }
        self.kept.kept(KNOWN_KEY)?.each(|known| state.known.push(known))?;
        self.kept.kept(FACTS_KEY)?.each(|facts| state.facts.push(facts)).map(|()| state)
    }

    /// All partitions fail if reading has failed in one, so that nothing is built on what it left.
    fn refuse_failures(&self, overview: &Overview) -> Result<()> {
        for (number, report) in self.inbox.reports.iter().enumerate() {
            let shares = overview.reports[number].surveys.iter().zip(&overview.starts[number]);
            for ((survey, start), failure) in shares.zip(&report.failures) {
                if let Some(failure) = failure.clone().filter(|_| !start.meets_limit_within(survey))
                {
                    self.task.store.blame(&self.task.plan.output_name(ENCODE, number));
                    return Err(failure.into_error());
                }
            }
        }
        Ok(())
    }
}

fn save(
    state: &State,
    outgoing: Outgoing,
    partitions: usize,
    scratch: &Scratch,
    output: &mut TaskOutputWriter,
) -> Result<()> {
    for (layout, key) in state.splits.iter().zip(SPLIT_KEYS) {
        output.keep(key, |out| {
            let mut items = layout.iter().map(|placed| placed.map_err(std::io::Error::other));
            items.try_for_each(|placed| out.write_all(bytemuck::bytes_of(&placed?.item)))
        })?;
    }
    output.keep_list(FACTS_KEY, &state.facts)?;
    output.keep_list(KNOWN_KEY, &state.known)?;
    if let Some(ranked) = &outgoing.ranked {
        output.keep_list(RANKED_KEY, ranked)?;
    }
    if let Some(lists) = &outgoing.side_lists {
        output.keep_list(ORIGINS_KEY, &lists.origins)?;
        output.keep_list(SKIPPED_KEY, &lists.skipped)?;
    }
    if let Some(dropped) = &outgoing.dropped {
        output.keep_list(DROPPED_KEY, dropped)?;
    }
    let Some(mail) = outgoing.mail else { return Ok(()) };
    let lengths = (0..partitions).map(|receiver| mail.bytes_for(receiver)).collect();
    output.mail(lengths, scratch.budget_bytes / 4, |post| {
        (0..partitions)
            .try_for_each(|receiver| mail.each_block(receiver, &mut |block| post(receiver, block)))
    })
}
