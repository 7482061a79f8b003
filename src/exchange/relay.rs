//! Gets mail from each of n tasks to each of n others with some n√n reads, and not n².
//!
//! Senders and receivers are each put in groups. One relay for each pair of groups reads what the one
//! has for the other, and sorts it by receiver. It also passes the senders' reports on.

use std::ops::Range;

use rayon::prelude::*;
use serde::de::DeserializeOwned;

use super::{Packer, Parcel, Section, Shelf};
use crate::Result;
use crate::failpoint::or_tiny;

/// Up to here, a relay's copy costs more than the reads that it spares.
const MAX_UNRELAYED_TASKS: usize = 16;

/// What a step sends, besides its reports.
#[derive(Clone, Copy)]
pub(crate) enum Mail {
    None,
    Records,
    Tokens,
}

/// The way from one step to the next.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub tasks: usize,
    pub mail: Mail,
}

impl Grid {
    /// The tasks in each group. Fewer relays read less often, but each has more to copy.
    fn group_tasks(self) -> usize {
        let tasks_for_each_relay = match self.mail {
            Mail::None => return self.tasks,
            Mail::Records => 16,
            Mail::Tokens => 4,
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
        shelf: &Shelf,
        sender: impl Fn(usize) -> String,
        packer: &mut Packer,
        room: u64,
    ) -> Result<Vec<R>> {
        let (senders, receivers) =
            (self.group(number / self.groups()), self.group(number % self.groups()));
        let parcels = open_all::<R>(shelf, senders.map(sender))?;
        let mut lengths = vec![0; receivers.len()];
        for parcel in &parcels {
            let own = parcel.mail_lengths(receivers.clone());
            lengths.iter_mut().zip(own).for_each(|(sum, length)| *sum += length);
        }
        packer.mail(lengths, room, |post| {
            parcels.iter().try_for_each(|parcel| {
                let mut mail = parcel.mail(receivers.clone())?;
                let mut lengths = parcel.mail_lengths(receivers.clone()).iter().enumerate();
                lengths.try_for_each(|(receiver, &length)| {
                    mail.pass(length, |run| post(receiver, run))
                })
            })
        })?;
        Ok(parcels.into_iter().flat_map(|parcel| parcel.reports).collect())
    }

    /// `sender` and `relay` give the name of each one's parcel.
    pub fn inbox<R: DeserializeOwned + Send>(
        self,
        receiver: usize,
        shelf: &Shelf,
        sender: impl Fn(usize) -> String,
        relay: impl Fn(usize) -> String,
    ) -> Result<Inbox<'_, R>> {
        let (group, within) = (receiver / self.group_tasks(), receiver % self.group_tasks());
        let (mut parcels, place) = match self.relays() {
            0 => (open_all(shelf, (0..self.tasks).map(sender))?, receiver),
            all => (open_all(shelf, (group..all).step_by(self.groups()).map(relay))?, within),
        };
        let reports = parcels.iter_mut().flat_map(|parcel| parcel.reports.drain(..)).collect();
        Ok(Inbox { parcels, place, reports })
    }
}

fn open_all<R: DeserializeOwned + Send>(
    shelf: &Shelf,
    names: impl Iterator<Item = String>,
) -> Result<Vec<Parcel<'_, R>>> {
    Vec::from_iter(names).into_par_iter().map(|name| Parcel::open(shelf, name)).collect()
}

/// What one task gets from the step before.
pub(crate) struct Inbox<'a, R> {
    parcels: Vec<Parcel<'a, R>>,
    place: usize,
    /// Of all senders, in order.
    pub reports: Vec<R>,
}

impl<R> Inbox<'_, R> {
    pub fn bytes(&self) -> u64 {
        self.parcels.iter().flat_map(|parcel| parcel.mail_lengths(self.place..self.place + 1)).sum()
    }

    /// Calls `read` with the mail, in the order of its senders.
    pub fn mail(&self, mut read: impl FnMut(Section) -> Result<()>) -> Result<()> {
        self.parcels.iter().try_for_each(|parcel| read(parcel.mail(self.place..self.place + 1)?))
    }
}
