//! One partition during one step.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::earlier::Known;
use super::ledger::{Facts, Recounter};
use super::ranking::RankedItem;
use super::report::{Overview, Report, Stretch};
use crate::Result;
use crate::base::ranges::range_of;
use crate::io::spill::{Mail, Outbox, Scratch, Sorter, SpillVec, each_message, sorted_mail};
use crate::job::Job;
use crate::work::LoggedSegment;
use crate::work::layout::{Item, Layout};

/// How a partition gets what earlier steps have left for it: from memory that spills on one
/// machine, and from shared files on a cluster.
pub(crate) trait Exchange {
    /// Calls `visit` with the segments of one of the partition's shares, while it wants more.
    fn each_segment(
        &self,
        share: usize,
        visit: &mut dyn FnMut(LoggedSegment) -> Result<bool>,
    ) -> Result<()>;

    /// How much mail the step before has sent to the partition.
    fn mail_bytes(&self) -> u64;

    /// Calls `visit` with that mail, in blocks of whole values. It can be read only once.
    fn read_mail(
        &self,
        value_bytes: usize,
        visit: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()>;

    /// Calls `visit` with a range of the list that `owner` has ranked in the step before.
    fn each_ranked(
        &self,
        owner: usize,
        range: Range<u64>,
        visit: &mut dyn FnMut(RankedItem),
    ) -> Result<()>;
}

/// What a partition keeps from one step to the next.
pub(crate) struct State {
    pub splits: [Layout; 2],
    /// One for each of its own documents, for as long as any may yet be left out or repeated.
    pub facts: SpillVec<Facts>,
    /// For `--after`, and for as long as `facts`.
    pub known: SpillVec<Known>,
}

impl State {
    pub fn new(scratch: &Scratch) -> Result<Self> {
        let splits = [Layout::new(scratch)?, Layout::new(scratch)?];
        Ok(Self {
            splits,
            facts: SpillVec::new(&scratch.divided_by(4))?,
            known: SpillVec::new(&scratch.divided_by(4))?,
        })
    }
}

/// What a step leaves for other partitions, or for the end of the job.
#[derive(Default)]
pub(crate) struct Outgoing {
    pub mail: Option<Mail>,
    pub ranked: Option<SpillVec<RankedItem>>,
    pub side_lists: Option<SideLists>,
    /// The [list](crate::work::dropped) of the records that the step has dropped.
    pub dropped: Option<SpillVec<u8>>,
}

/// One partition's part of two side files.
pub(crate) struct SideLists {
    pub origins: SpillVec<u8>,
    /// JSON Lines that list what `--on-error skip` passed over.
    pub skipped: SpillVec<u8>,
}

/// An item on its way to its place in an order. These sort by list, key and tie-breaker.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(super) struct KeyedItem {
    /// The number of its split; raised by that of its source, if those are kept apart.
    pub list: u64,
    pub key: u64,
    pub tie_breaker: u64,
    pub item: Item,
}

pub(crate) struct Partition<'a> {
    pub job: &'a Job<'a>,
    pub scratch: &'a Scratch,
    pub overview: &'a Overview,
    pub exchange: &'a dyn Exchange,
    pub number: usize,
    pub state: State,
    pub report: Report,
    pub outgoing: Outgoing,
    /// What the partitions before this one held of each split as the step began.
    pub earlier: [Stretch; 2],
    /// The same for all partitions.
    pub whole: [Stretch; 2],
}

impl<'a> Partition<'a> {
    pub fn begin(
        job: &'a Job<'a>,
        scratch: &'a Scratch,
        overview: &'a Overview,
        exchange: &'a dyn Exchange,
        number: usize,
        mut state: State,
    ) -> Self {
        let [earlier, whole] =
            [number, overview.reports.len()].map(|end| overview.stretches_of(end));
        for (layout, before) in state.splits.iter_mut().zip(earlier) {
            layout.start = before.size.tokens;
        }
        let (report, outgoing) = (overview.reports[number].clone(), Outgoing::default());
        Self { job, scratch, overview, exchange, number, state, report, outgoing, earlier, whole }
    }

    pub fn end(mut self) -> Result<(State, Report, Outgoing)> {
        for (stretch, layout) in self.report.stretches.iter_mut().zip(&self.state.splits) {
            *stretch = Stretch::of(layout)?;
        }
        Ok((self.state, self.report, self.outgoing))
    }

    /// How many partitions the job has.
    pub fn count(&self) -> usize {
        self.overview.reports.len()
    }

    /// The partition that gets `value`, if all share the values below `end` evenly.
    pub(super) fn owner_of(&self, value: u64, end: u128) -> usize {
        range_of(value, end, self.count())
    }

    /// Leaves both splits empty.
    pub fn take_splits(&mut self) -> Result<[Layout; 2]> {
        let empty = [Layout::new(self.scratch)?, Layout::new(self.scratch)?];
        Ok(std::mem::replace(&mut self.state.splits, empty))
    }

    /// Runs `work`, which may leave out or repeat the partition's own documents in input order, and
    /// hands on the list of those that it has left out.
    pub(super) fn recount(
        &mut self,
        work: impl FnOnce(&mut Recounter, &mut [Layout; 2], &SpillVec<Known>) -> Result<()>,
    ) -> Result<()> {
        let Self { state, report, overview, scratch, number, .. } = self;
        let mut recounter =
            Recounter::new(&mut report.ledger, &state.facts, overview, *number, scratch)?;
        work(&mut recounter, &mut state.splits, &state.known)?;
        self.outgoing.dropped = Some(recounter.dropped.into_bytes()?);
        Ok(())
    }

    pub fn outbox<T: Pod>(&self) -> Result<Outbox<T>> {
        Outbox::new(self.count(), self.scratch)
    }

    /// Ends an action by sending its mail.
    pub fn send<T: Pod>(&mut self, outbox: Outbox<T>) -> Result<()> {
        let earlier = self.outgoing.mail.replace(outbox.into_mail());
        assert!(earlier.is_none(), "a step sends one outbox at most");
        Ok(())
    }

    /// All the mail of the step before, to be gone through in sorted order.
    pub(super) fn receive<T: Pod + Ord + Send>(&self) -> Result<Sorter<T>> {
        let exchange = self.exchange;
        sorted_mail(exchange.mail_bytes(), self.scratch, |visit| {
            exchange.read_mail(size_of::<T>(), visit)
        })
    }

    /// Calls `visit` with each [message](Outbox::push_message) in the mail, in the order of their senders.
    pub(super) fn each_message(
        &self,
        visit: impl FnMut(&[u64], &[u8]) -> Result<()>,
    ) -> Result<()> {
        each_message(|take| self.exchange.read_mail(1, take), visit)
    }
}

/// Adds the items in the mail to the splits, in the order of their keys.
pub(super) fn receive_in_order(partition: &mut Partition) -> Result<()> {
    let sorted = partition.receive()?;
    sorted.each(|KeyedItem { list, item, .. }| {
        partition.state.splits[usize::from(list > 0)].push(item)
    })
}
