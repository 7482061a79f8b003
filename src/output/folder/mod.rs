//! The output folder or bucket: its lock, the files that are staged there, and how new files take their place.

mod lease;
mod local;
mod reservation;
mod staged;
mod swap;
mod upload;
mod uploaded;

use std::path::Path;

pub(crate) use local::{Folder, IN_USE};
pub(crate) use reservation::Reservation;
pub(crate) use staged::{StagedFile, stage};
pub(crate) use upload::Upload;

/// Whether a run was stopped while it put new files in place, so that those there may be of both.
pub(crate) fn is_being_replaced(folder: &Path) -> bool {
    swap::Swap::is_pending(folder)
}
