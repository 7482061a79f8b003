//! Lists and sorts that hold a bounded amount in memory, and the rest in files with no name. The
//! system removes those however the run ends.

mod sort;
#[cfg(test)]
mod tests;
mod vec;

use std::path::Path;
use std::sync::Arc;

pub(crate) use sort::Sorter;
pub(crate) use vec::SpillVec;

use crate::base::progress::Interrupt;

/// Where lists and sorts spill to, and how much memory they have between them. One sort takes half
/// of that, and each of up to eight lists a sixteenth.
#[derive(Clone)]
pub(crate) struct Scratch {
    folder: Arc<Path>,
    pub room: u64,
    interrupt: Interrupt,
}

impl Scratch {
    pub fn new(folder: &Path, room: u64, interrupt: &Interrupt) -> Self {
        Self { folder: folder.into(), room, interrupt: interrupt.clone() }
    }

    /// For work that has no folder and no cap of its own.
    pub fn of_system() -> Self {
        Self::new(&std::env::temp_dir(), 32 << 20, &Interrupt::default())
    }

    pub fn with_memory(&self, room: u64) -> Self {
        Self { room, ..self.clone() }
    }

    /// How many values fit in this part of the room; at least a few.
    fn holds<T>(&self, part: u64) -> usize {
        let room = crate::base::failpoint::or_tiny(self.room, self.room.min(32 << 10));
        (usize::try_from(room / part).unwrap_or(usize::MAX) / size_of::<T>()).max(4)
    }
}
