//! Sets of files that are named as `data-00001-of-00004.arrow` is.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::base::words::{grouped, shell_word};

/// A count that is among these may be a year, as in `best-10-of-2020.txt`.
const YEARS: Range<u64> = 1900..2100;

/// The name of a set of shards, the number of one and their count, from `data-00001-of-00004.arrow`.
fn shard_of(name: &str) -> Option<[&str; 3]> {
    let (before, after) = name.rsplit_once("-of-")?;
    let (set, number) =
        before.split_at(before.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let count = &after[..after.bytes().take_while(u8::is_ascii_digit).count()];
    (!number.is_empty() && !count.is_empty()).then_some([set, number, count])
}

/// The set and the count of each name that is a shard's. A count that may be a year is taken for one,
/// unless some file of its set has a number of as many digits.
fn shards<'a>(names: impl Iterator<Item = &'a str>) -> impl Iterator<Item = (&'a str, &'a str)> {
    let all = Vec::from_iter(names.filter_map(shard_of));
    let is_sure = |[_, number, count]: &&[&str; 3]| {
        let is_year = count.len() == 4 && count.parse().is_ok_and(|year| YEARS.contains(&year));
        !is_year || number.len() == count.len()
    };
    let sets = BTreeSet::from_iter(all.iter().filter(is_sure).map(|&[set, ..]| set));
    all.into_iter().filter(move |[set, ..]| sets.contains(set)).map(|[set, _, count]| (set, count))
}

/// A message and a hint for each set of shards that is not whole. Saving again with fewer shards
/// leaves the old ones behind, which is the error.
pub(crate) fn check_shards<'a>(
    names: impl Iterator<Item = &'a str>,
) -> Result<Vec<[String; 2]>, [String; 2]> {
    let mut sets = BTreeMap::<_, (&str, u64)>::new();
    for (set, count) in shards(names) {
        let (first_count, found) = sets.entry(set).or_insert((count, 0));
        *found += 1;
        if *first_count != count {
            return Err([
                format!(
                    "holds shards of several saves: {set}*-of-{first_count} and {set}*-of-{count}"
                ),
                format!(
                    "find out which save is the older, and leave it out with --exclude {} or --exclude {}",
                    shell_word(&format!("*-of-{first_count}*")),
                    shell_word(&format!("*-of-{count}*"))
                ),
            ]);
        }
    }
    let incomplete = sets
        .into_iter()
        .filter(|(_, (count, found))| count.parse().is_ok_and(|count: u64| *found < count));
    Ok(incomplete
        .map(|(set, (count, found))| {
            let glob = shell_word(&format!("{set}*-of-{count}*"));
            [
                format!("holds only {} of the shards {set}*-of-{count}", grouped(found)),
                format!("fetch the others; or to read just these, name them with a glob, {glob}"),
            ]
        })
        .collect())
}
