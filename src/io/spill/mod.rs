//! Lists and sorts that hold a bounded amount in memory, and the rest in files with no name. The
//! system removes those however the run ends.

mod mail;
mod sort;
#[cfg(test)]
mod tests;
mod vec;

use std::path::Path;
use std::sync::Arc;

pub(crate) use mail::{Mail, Outbox, each_message, sorted_mail};
pub(crate) use sort::Sorter;
pub(crate) use vec::{SpillVec, Values};

use crate::base::progress::Interrupt;

/// Where lists and sorts spill to, and how much memory they have between them. One sort takes half
/// of that memory, and each of up to eight lists a sixteenth.
#[derive(Clone)]
pub(crate) struct Scratch {
    folder: Arc<Path>,
    pub budget_bytes: u64,
    /// The budget before it was divided among those that work side by side.
    pub undivided_bytes: u64,
    interrupt: Interrupt,
}

impl Scratch {
    pub fn new(folder: &Path, budget_bytes: u64, interrupt: &Interrupt) -> Self {
        let (folder, interrupt) = (folder.into(), interrupt.clone());
        Self { folder, budget_bytes, undivided_bytes: budget_bytes, interrupt }
    }

    /// Scratch space for work that has no folder and no cap of its own.
    pub fn of_system() -> Self {
        Self::new(&std::env::temp_dir(), 32 << 20, &Interrupt::default())
    }

    pub fn with_memory(&self, budget_bytes: u64) -> Self {
        Self { budget_bytes, ..self.clone() }
    }

    /// The share of each of `users` that work side by side.
    pub fn divided_by(&self, users: usize) -> Self {
        self.with_memory(self.budget_bytes / users as u64)
    }

    /// How many values fit in one `divisor`-th of the budget. It is never fewer than four.
    fn holds<T>(&self, divisor: u64) -> usize {
        let bytes =
            crate::base::failpoint::or_tiny(self.budget_bytes, self.budget_bytes.min(32 << 10));
        (usize::try_from(bytes / divisor).unwrap_or(usize::MAX) / size_of::<T>()).max(4)
    }
}
