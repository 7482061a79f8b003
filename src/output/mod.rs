//! Output.

pub(crate) mod finish;
pub(crate) mod folder;
pub(crate) mod format;
pub(crate) mod write;
