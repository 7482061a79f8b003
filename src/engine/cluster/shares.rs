//! Divides the inputs among the lanes, in order and about evenly.

use serde::{Deserialize, Serialize};

use crate::base::progress::Progress;
use crate::base::words::sized;
use crate::encode::build::Build;
use crate::encode::source::Part;
use crate::input::{Input, SavedInput, Slice};
use crate::{Dataset, Result};

/// What a file costs besides its bytes.
const FILE_BYTES: u64 = 4 << 10;
/// What a token of a dataset costs, against a byte of text.
const TOKEN_BYTES: u64 = 2;
/// A smaller file does not hold up a job for long.
const NOTICED_BYTES: u64 = 1 << 30;

/// What a lane has of one part.
#[derive(Serialize, Deserialize)]
pub(super) struct Share {
    pub part: usize,
    /// Empty if it has the part's datasets.
    pub inputs: Vec<SavedInput>,
    /// Those of all that it reads, as the job's identity has them.
    pub stamps: Vec<u64>,
}

fn cost(input: &Input) -> u64 {
    input.size().unwrap_or(0) + FILE_BYTES
}

fn cost_of_datasets(build: &Build, part: &Part) -> u64 {
    let tokens = |dataset: &Dataset| dataset.split(part.split).map_or(0, |split| split.tokens);
    build.prepared(part.source).datasets.iter().map(tokens).sum::<u64>() * TOKEN_BYTES
}

pub(super) fn total_bytes(build: &Build, parts: &[Part]) -> u64 {
    let of_part =
        |part: &Part| part.inputs.iter().map(cost).sum::<u64>() + cost_of_datasets(build, part);
    parts.iter().map(of_part).sum::<u64>().max(1)
}

pub(super) fn divide(
    build: &Build,
    parts: &[Part],
    stamps: &[u64],
    lanes: usize,
    progress: &Progress,
) -> Result<Vec<Vec<Share>>> {
    let (total, mut done) = (total_bytes(build, parts), 0);
    let even_bytes = total / lanes as u64;
    // Each piece goes to the lane that its middle falls in.
    let mut lane_of = |bytes: u64| {
        done += bytes;
        super::lane::scaled(done - bytes.div_ceil(2), total.into(), lanes)
    };
    let mut shares = Vec::from_iter((0..lanes).map(|_| Vec::<Share>::new()));
    for (number, part) in parts.iter().enumerate() {
        let [first, end] = [part.extent.positions.start[0], part.extent.positions.end[0]];
        let stamps = &stamps[first as usize..end as usize];
        if part.inputs.is_empty() {
            let share = Share { part: number, inputs: Vec::new(), stamps: stamps.into() };
            shares[lane_of(cost_of_datasets(build, part))].push(share);
        }
        for (input, &stamp) in part.inputs.iter().zip(stamps) {
            progress.interrupt.check()?;
            let (reader, is_large) =
                (&build.prepared(part.source).reader, cost(input) > even_bytes / 4);
            let pieces = match is_large.then(|| reader.divide(input)).flatten() {
                Some(sizes) => slices(&sizes, cost(input), &mut lane_of),
                None => vec![(lane_of(cost(input)), None)],
            };
            if pieces.len() == 1 && cost(input) > NOTICED_BYTES.max(4 * even_bytes) {
                let (name, size) = (input.name(), sized(cost(input)));
                progress
                    .notice(format!("{name} cannot be divided, so one task reads all its {size}"));
            }
            for (lane, slice) in pieces {
                let own = &mut shares[lane];
                if own.last().is_none_or(|last| last.part != number) {
                    own.push(Share { part: number, inputs: Vec::new(), stamps: Vec::new() });
                }
                let share = own.last_mut().expect("there is one");
                share.inputs.push(input.save(slice)?);
                share.stamps.push(stamp);
            }
        }
    }
    Ok(shares)
}

/// Each with its lane. `sizes` are those of the tasks of a file that has this cost.
fn slices(
    sizes: &[u64],
    cost: u64,
    lane_of: &mut impl FnMut(u64) -> usize,
) -> Vec<(usize, Option<Slice>)> {
    let (mut slices, mut left) = (Vec::<(usize, Option<Slice>)>::new(), cost);
    for (task, &bytes) in sizes.iter().enumerate() {
        let counted = if task + 1 == sizes.len() { left } else { bytes.min(left) };
        left -= counted;
        match (lane_of(counted), slices.last_mut()) {
            (lane, Some((last, Some(slice)))) if lane == *last => {
                (slice.tasks.end, slice.bytes) = (task + 1, slice.bytes + bytes);
            }
            (lane, _) => slices.push((lane, Some(Slice { tasks: task..task + 1, bytes }))),
        }
    }
    slices
}
