//! The output folder or bucket: its lock, the files that are staged there, and how new files take their place.

mod journal;
mod lease;
mod local;
mod reservation;
mod staged;
mod swap;
mod transfer;
mod upload;
mod uploaded;

use std::path::Path;

pub(crate) use local::{Folder, IN_USE};
pub(crate) use reservation::Reservation;
pub(crate) use staged::{StagedFile, stage};
pub(crate) use upload::Upload;

use crate::Error;

/// Whether a run was stopped while it put new files in place, so that those there may be of both.
pub(crate) fn is_being_replaced(folder: &Path) -> bool {
    swap::Swap::is_pending(folder)
}

fn in_use(folder: &Path) -> Error {
    Error::output(folder, IN_USE, "wait for it to end, or write to another folder")
}

/// The error for a file that is in the way of a new one, and that tokmill did not write.
fn not_ours(file: &Path) -> Error {
    let hint = "pass --overwrite to replace it, or write to another folder";
    Error::output(file, "exists, and no manifest names it", hint)
}
