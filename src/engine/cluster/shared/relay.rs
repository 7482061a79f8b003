//! Gets mail from each of n tasks to each of n others with some n√n reads, and not n².
//!
//! Senders and receivers are each put in groups. One relay for each pair of groups reads what the one
//! has for the other, and sorts it by receiver. It also passes the senders' reports on.

use std::ops::Range;

use rayon::prelude::*;
use serde::de::DeserializeOwned;

use super::{Section, SharedStore, TaskOutput, TaskOutputWriter};
use crate::Result;
use crate::base::failpoint::or_tiny;

/// Up to here, a relay's copy costs more than the reads that it spares.
const MAX_UNRELAYED_TASKS: usize = 16;

/// The most that a step sends to the next.
#[derive(Clone, Copy)]
pub(crate) enum Traffic {
    Reports,
    Records,
    Tokens,
}

/// The way from one step to the next.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub tasks: usize,
    pub traffic: Traffic,
}

impl Grid {
    /// The tasks in each group. Fewer relays read less often, but each has more to copy.
    fn group_tasks(self) -> usize {
        let tasks_for_each_relay = match self.traffic {
            Traffic::Reports => return self.tasks,
            Traffic::Records => 16,
            Traffic::Tokens => 4,
        };
        self.tasks.div_ceil((self.tasks / tasks_for_each_relay).isqrt().max(2))
    }

    fn groups(self) -> usize {
        self.tasks.div_ceil(self.group_tasks())
    }

    fn group(self, number: usize) -> Range<usize> {
        number * self.group_tasks()..self.tasks.min((number + 1) * self.group_tasks())
    }

    pub fn relays(self) -> usize {
        if self.tasks > or_tiny(MAX_UNRELAYED_TASKS, 4) { self.groups().pow(2) } else { 0 }
    }

    /// Does the work of one relay. Returns the senders' reports.
    pub fn relay<R: DeserializeOwned + Send>(
        self,
        number: usize,
        store: &SharedStore,
        sender: impl Fn(usize) -> String,
        output: &mut TaskOutputWriter,
        memory_bytes: u64,
    ) -> Result<Vec<R>> {
        let (senders, receivers) =
            (self.group(number / self.groups()), self.group(number % self.groups()));
        let outputs = open_all::<R>(store, senders.map(sender))?;
        let mut lengths = vec![0; receivers.len()];
        for sent in &outputs {
            let own = sent.mail_lengths(receivers.clone());
            lengths.iter_mut().zip(own).for_each(|(sum, length)| *sum += length);
        }
        output.mail(lengths, memory_bytes, |post| {
            outputs.iter().try_for_each(|sent| {
                let mut mail = sent.mail(receivers.clone())?;
                let mut lengths = sent.mail_lengths(receivers.clone()).iter().enumerate();
                lengths.try_for_each(|(receiver, &length)| {
                    mail.pass(length, |run| post(receiver, run))
                })
            })
        })?;
        Ok(outputs.into_iter().flat_map(|sent| sent.reports).collect())
    }

    /// `sender` and `relay` give the name of each one's task output.
    pub fn inbox<R: DeserializeOwned + Send>(
        self,
        receiver: usize,
        store: &SharedStore,
        sender: impl Fn(usize) -> String,
        relay: impl Fn(usize) -> String,
    ) -> Result<Inbox<'_, R>> {
        let (group, within) = (receiver / self.group_tasks(), receiver % self.group_tasks());
        let (mut outputs, place) = match self.relays() {
            0 => (open_all(store, (0..self.tasks).map(sender))?, receiver),
            all => (open_all(store, (group..all).step_by(self.groups()).map(relay))?, within),
        };
        let reports = outputs.iter_mut().flat_map(|sent| sent.reports.drain(..)).collect();
        Ok(Inbox { outputs, place, reports })
    }
}

fn open_all<R: DeserializeOwned + Send>(
    store: &SharedStore,
    names: impl Iterator<Item = String>,
) -> Result<Vec<TaskOutput<'_, R>>> {
    Vec::from_iter(names).into_par_iter().map(|name| TaskOutput::open(store, name)).collect()
}

/// What one task gets from the step before.
pub(crate) struct Inbox<'a, R> {
    outputs: Vec<TaskOutput<'a, R>>,
    /// Which receiver of those outputs this task is.
    place: usize,
    /// The reports of all senders, in order.
    pub reports: Vec<R>,
}

impl<R> Inbox<'_, R> {
    pub fn bytes(&self) -> u64 {
        self.outputs.iter().flat_map(|sent| sent.mail_lengths(self.place..self.place + 1)).sum()
    }

    /// Calls `read` with the mail, in the order of its senders.
    pub fn mail(&self, mut read: impl FnMut(Section) -> Result<()>) -> Result<()> {
        self.outputs.iter().try_for_each(|sent| read(sent.mail(self.place..self.place + 1)?))
    }
}
