//! Refuses a reading setting that had no effect, such as a `--separator` that divides nothing. The
//! documents are then not those that the user meant.

use std::collections::{BTreeMap, HashSet};

use crate::base::progress::Progress;
use crate::input::Reader;
use crate::job::Job;
use crate::{Error, Result};

/// For input groups of text, each with its number: a sentence for each setting that had no effect.
pub(crate) type IdleSettings = Vec<(usize, Vec<String>)>;

/// `found` may have several lists for a group, each from a reader that saw some of its inputs.
/// Returns a notice for each setting that was idle only in places.
///
/// A setting at the top of a recipe holds for every source, and need not have an effect on each.
/// Nor can a group that is read only up to a limit show that a setting has none.
pub(crate) fn check<'a>(
    job: &Job,
    found: impl IntoIterator<Item = &'a (usize, Vec<String>)>,
) -> Result<Vec<String>> {
    // The groups of one source, or of none, are read with the same settings.
    let mut by_source = BTreeMap::<_, (Vec<String>, bool)>::new();
    for (group, sentences) in found {
        let group = &job.outline.groups[*group];
        let (idle, has_limit) =
            by_source.entry(group.source).or_insert_with(|| (sentences.clone(), false));
        idle.retain(|sentence| sentences.contains(sentence));
        *has_limit |= group.has_limit();
    }
    let (mut maybe_used, silent) = (HashSet::new(), Progress::default());
    for (&source, (idle, has_limit)) in &by_source {
        // A reader that has read nothing yet lists every setting that can be idle.
        let given = Reader::new(job.reading_of(source), &silent)?.idle_settings().into_iter();
        maybe_used.extend(given.filter(|sentence| *has_limit || !idle.contains(sentence)));
    }
    let idle = Vec::from_iter(by_source.into_values().flat_map(|(idle, _)| idle));
    match idle.iter().find(|&sentence| !maybe_used.contains(sentence)) {
        Some(sentence) => {
            Err(Error::usage(sentence, "check it against the inputs, or leave it out"))
        }
        None => Ok(idle),
    }
}
