//! Refuses a reading setting that had no effect, such as a `--separator` that divides nothing. The
//! documents are then not those that the user meant.

use crate::base::progress::Progress;
use crate::input::Reader;
use crate::job::Reading;
use crate::work::segment::Amount;
use crate::{Error, Result};

/// A part of a job whose text has been read.
pub(crate) struct PartRead<'a> {
    pub reading: &'a Reading,
    pub limit: Amount,
    /// A sentence for each setting that had no effect on it.
    pub idle: Vec<String>,
}

/// A setting at the top of a recipe holds for every source, and need not have an effect on each.
/// Nor can a part that is read only up to a limit show that a setting has none.
pub(crate) fn refuse(parts: &[PartRead]) -> Result<()> {
    let (mut maybe_used, silent) = (Vec::new(), Progress::default());
    for PartRead { reading, limit, idle } in parts {
        // A reader that has read nothing yet lists every setting that can be idle.
        let given = Reader::new(reading, &silent)?.idle_settings().into_iter();
        maybe_used
            .extend(given.filter(|words| *limit != Amount::UNLIMITED || !idle.contains(words)));
    }
    match parts.iter().flat_map(|part| &part.idle).find(|words| !maybe_used.contains(words)) {
        Some(words) => Err(Error::usage(words, "check it against the inputs, or leave it out")),
        None => Ok(()),
    }
}
