//! How the tasks of a cluster pass data on, through nothing but shared files.
//!
//! Each task leaves one [parcel](parcel), with what it keeps for itself and with mail for the tasks
//! of the next step. [Relays](relay) sort that mail in between, so that no task reads from all others.

mod frames;
mod packer;
mod parcel;
mod relay;
mod shelf;

pub(crate) use frames::Section;
pub(crate) use packer::Packer;
pub(crate) use parcel::Parcel;
pub(crate) use relay::{Grid, Inbox, Mail};
pub(crate) use shelf::Shelf;
