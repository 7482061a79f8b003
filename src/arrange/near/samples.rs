//! Fetches the beginnings of the first few near-duplicates and of their originals, for the report.

use serde::{Deserialize, Serialize};

use super::{each_with_sketch, number_of};
use crate::Result;
use crate::arrange::partition::Partition;
use crate::arrange::report::Overview;
use crate::io::spill::SpillVec;
use crate::work::dropped::SAMPLES;

/// A dropped document, and then its original.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SamplePair {
    pub numbers: [u64; 2],
    pub excerpts: [Option<String>; 2],
}

/// Replaces the partition's own first pairs by those of the whole job, with the excerpts that it has.
pub(in crate::arrange) fn quote(partition: &mut Partition) -> Result<()> {
    let all = partition.overview.reports.iter().flat_map(|report| &report.near_samples);
    let mut pairs = Vec::from_iter(all.take(SAMPLES).cloned());
    let mut own = Vec::from_iter(pairs.iter().flat_map(|pair| pair.numbers));
    own.retain(|&number| partition.overview.home_of(number) == partition.number);
    own.sort_unstable();
    let mut wanted = SpillVec::new(partition.scratch)?;
    wanted.extend(&own)?;
    each_with_sketch(
        partition,
        &wanted,
        |&number| number,
        |_, turn, sketch| {
            let sides =
                pairs.iter_mut().flat_map(|pair| pair.numbers.iter().zip(&mut pair.excerpts));
            for (_, excerpt) in sides.filter(|&(&number, _)| number == number_of(turn)) {
                *excerpt = Some(sketch.excerpt());
            }
            Ok(())
        },
    )?;
    partition.report.near_samples = if own.is_empty() { Vec::new() } else { pairs };
    Ok(())
}

/// The excerpts of the job's first pairs, once all partitions have [quoted](quote) theirs.
pub(crate) fn excerpts(overview: &Overview) -> [[Option<String>; 2]; SAMPLES] {
    let excerpt = |pair: usize, side: usize| {
        let mut reports = overview.reports.iter();
        reports.find_map(|report| report.near_samples.get(pair)?.excerpts[side].clone())
    };
    std::array::from_fn(|pair| [0, 1].map(|side| excerpt(pair, side)))
}
