//! One lane's state during a step: taken from its last task_output, and left in a new one.

use bytemuck::{Pod, Zeroable};

use super::report::{Report, Stretch};
use super::shared::{Inbox, TaskOutput, TaskOutputWriter};
use super::steps::{Action, Before, WRITE};
use super::survey::{self, Start};
use super::task::Task;
use crate::Result;
use crate::arrange::ledger::Ledger;
use crate::engine::Job;
use crate::io::spill::{Scratch, Sorter, SpillVec};
use crate::work::layout::{Item, Layout, Placed};

const SPLIT_KEYS: [&str; 2] = ["train", "val"];

/// An item on its way to another lane. Letters sort by split, key and arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Letter {
    pub split: u64,
    pub key: u64,
    pub arrival: u64,
    pub item: Item,
}

/// Which of so many lanes has `value`, if they share the values below `end` evenly.
pub(super) fn scaled(value: u64, end: u128, lanes: usize) -> usize {
    ((u128::from(value) * lanes as u128 / end.max(1)) as usize).min(lanes - 1)
}

/// The end for values that are hashes.
pub(super) const HASHES: u128 = 1 << 64;

/// Values for other lanes. A step sends one such at most.
pub(super) struct Outbox<T> {
    receivers: SpillVec<u16>,
    values: SpillVec<T>,
    lengths: Vec<u64>,
}

impl<T: Pod> Outbox<T> {
    pub fn push(&mut self, lane: usize, value: T) -> Result<()> {
        self.lengths[lane] += size_of::<T>() as u64;
        self.receivers.push(lane as u16)?;
        self.values.push(value)
    }
}

pub(super) struct Lane<'a> {
    pub task: &'a Task<'a>,
    pub job: &'a Job<'a>,
    pub scratch: &'a Scratch,
    pub number: usize,
    pub count: usize,
    pub before: Before,
    pub inbox: Inbox<'a, Report>,
    /// Its own, from the step before.
    pub kept: TaskOutput<'a, Report>,
    pub output_writer: TaskOutputWriter<'a>,
    pub report: Report,
    pub ledger: Ledger<'a>,
    /// Where the documents of each lane begin, and its share of each part.
    pub starts: Vec<Vec<Start>>,
    pub splits: [Layout; 2],
    /// Of each split as the step began: what lies before this lane, and all of it.
    pub earlier: [Stretch; 2],
    pub whole: [Stretch; 2],
}

impl<'a> Lane<'a> {
    pub fn run(task: &'a Task, job: &'a Job, before: Before, actions: &[Action]) -> Result<()> {
        let scratch = task.scratch(job);
        let mut lane = Lane::load(task, job, &scratch, before)?;
        actions.iter().try_for_each(|action| action(&mut lane))?;
        lane.save()
    }

    fn load(task: &'a Task, job: &'a Job, scratch: &'a Scratch, before: Before) -> Result<Self> {
        let (Task { plan, store, number, .. }, relay_name) = (*task, before.relay_name());
        let [sender, relay] =
            [before.name, &relay_name].map(|step| move |at| plan.task_output(step, at));
        let inbox = before.grid.inbox::<Report>(number, store, sender, relay)?;
        let (kept, reports) = (TaskOutput::open(store, sender(number))?, &inbox.reports[..]);
        let [earlier, whole] = [&reports[..number], reports]
            .map(|lanes| [0, 1].map(|split| Stretch::joined(lanes, split)));
        let [train, val] = [0, 1].map(|split| {
            let mut layout = Layout::starting_at(earlier[split].size.tokens, scratch)?;
            kept.kept(SPLIT_KEYS[split])?
                .each(|placed: Placed| layout.push(placed.item))
                .map(|()| layout)
        });

        let mut ledger = task.ledger(&reports[number..=number], scratch)?;
        let starts = survey::starts(plan, reports, &mut ledger.numbering);
        ledger.first_number = starts[number].first().map_or(0, |start| start.number);
        if let Some(facts) = &mut ledger.facts {
            kept.kept("facts")?.each(|found| facts.push(found))?;
        }
        Ok(Self {
            task,
            job,
            scratch,
            number,
            count: reports.len(),
            before,
            output_writer: TaskOutputWriter::new(store)?,
            report: reports[number].clone(),
            splits: [train?, val?],
            inbox,
            kept,
            ledger,
            starts,
            earlier,
            whole,
        })
    }

    fn save(mut self) -> Result<()> {
        for (split, layout) in self.splits.iter().enumerate().filter(|_| self.task.step != WRITE) {
            self.output_writer.keep_list(SPLIT_KEYS[split], &layout.items)?;
            self.report.stretches[split] = Stretch::of(layout)?;
        }
        self.ledger
            .facts
            .iter()
            .try_for_each(|facts| self.output_writer.keep_list("facts", facts))?;
        self.report.tally = self.ledger.tally();
        self.task.complete(self.output_writer, self.report)
    }

    /// Leaves both splits empty.
    pub fn take_splits(&mut self) -> Result<[Layout; 2]> {
        let empty = [Layout::new(self.scratch)?, Layout::new(self.scratch)?];
        Ok(std::mem::replace(&mut self.splits, empty))
    }

    /// The lane that encoded the document with each number.
    pub fn home(&self) -> impl Fn(u64) -> usize + use<> {
        let firsts = self
            .starts
            .iter()
            .enumerate()
            .filter_map(|(lane, own)| Some((own.first()?.number, lane)));
        let firsts = Vec::from_iter(firsts);
        move |number| firsts[firsts.partition_point(|&(first, _)| first <= number) - 1].1
    }

    pub fn outbox<T: Pod>(&self) -> Result<Outbox<T>> {
        let (receivers, values) = (SpillVec::new(self.scratch)?, SpillVec::new(self.scratch)?);
        Ok(Outbox { receivers, values, lengths: vec![0; self.count] })
    }

    pub fn send<T: Pod>(&mut self, Outbox { receivers, values, lengths }: Outbox<T>) -> Result<()> {
        self.output_writer.mail(lengths, self.scratch.room / 4, |post| {
            let mut all = receivers.all().zip(values.all());
            all.try_for_each(|(lane, value)| post(lane?.into(), bytemuck::bytes_of(&value?)))
        })
    }

    /// All its mail, to be gone through in sorted order.
    pub fn receive<T: Pod + Ord + Send>(&self) -> Result<Sorter<T>> {
        let mut sorter = Sorter::new(self.scratch, self.inbox.bytes() / size_of::<T>() as u64)?;
        self.inbox.mail(|mail| mail.each(|value| sorter.push(value))).map(|()| sorter)
    }

    /// Adds the items of its letters to its splits.
    pub fn receive_in_order(&mut self) -> Result<()> {
        self.receive()?.each(|letter: Letter| self.splits[letter.split as usize].push(letter.item))
    }
}
