//! How the tasks of a cluster pass data on, through nothing but shared files.
//!
//! Each task leaves one [output](task_output), with what it keeps for itself and with mail for the
//! tasks of the next step. [Relays](relay) sort that mail, so that no task reads from all others.

mod frames;
mod relay;
mod store;
mod task_output;
mod writer;

pub(crate) use frames::Section;
pub(crate) use relay::{Grid, Inbox, Traffic};
pub(crate) use store::SharedStore;
pub(crate) use task_output::TaskOutput;
pub(crate) use writer::TaskOutputWriter;
