//! Sets of files that are named as `data-00001-of-00004.arrow` is.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::base::words::{grouped, shell_word};

/// A count that is among these may be a year, as in `best-10-of-2020.txt`.
const YEARS: Range<u64> = 1900..2048;

/// The name of a set of shards, the number of one and their count, from `data-00001-of-00004.arrow`.
fn shard_of(name: &str) -> Option<[&str; 3]> {
    let (before, after) = name.rsplit_once("-of-")?;
    let (set, number) =
        before.split_at(before.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let count = &after[..after.bytes().take_while(u8::is_ascii_digit).count()];
    (!number.is_empty() && !count.is_empty()).then_some([set, number, count])
}

/// The set and the count of each name that is a shard's. A count is taken for a year if no other file
/// of its set has it, and the number before it is shorter and begins with no zero.
fn shards<'a>(names: impl Iterator<Item = &'a str>) -> impl Iterator<Item = (&'a str, &'a str)> {
    let (all, mut files) = (Vec::from_iter(names.filter_map(shard_of)), BTreeMap::<_, u64>::new());
    all.iter().for_each(|&[set, _, count]| *files.entry((set, count)).or_default() += 1);
    let is_of_year = move |&[set, number, count]: &[&'a str; 3]| {
        count.len() == 4
            && count.parse().is_ok_and(|year| YEARS.contains(&year))
            && number.len() < 4
            && !number.starts_with('0')
            && files[&(set, count)] == 1
    };
    all.into_iter().filter(move |name| !is_of_year(name)).map(|[set, _, count]| (set, count))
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
