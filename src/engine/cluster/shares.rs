//! Divides the inputs among the partitions, in order and about evenly.

use serde::{Deserialize, Serialize};

use crate::base::progress::Progress;
use crate::base::ranges::range_of;
use crate::base::words::sized;
use crate::encode::build::Build;
use crate::encode::source::PreparedSource;
use crate::input::{Input, SavedInput, Slice};
use crate::{Dataset, Result, Split};

/// What a file costs besides its bytes.
const FILE_BYTES: u64 = 4 << 10;
/// What a token of a dataset costs, against a byte of text.
const TOKEN_BYTES: u64 = 2;
/// A smaller file does not hold up a job for long.
const NOTICED_BYTES: u64 = 1 << 30;

/// What a partition has of one input group.
#[derive(Serialize, Deserialize)]
pub(super) struct Share {
    pub group: usize,
    /// Its files. There are none if the group's inputs are tokenized.
    pub inputs: Vec<SavedInput>,
    /// The stamp of each input that it reads, as the job's identity has it.
    pub stamps: Vec<u64>,
}

fn cost(input: &Input) -> u64 {
    input.size().unwrap_or(0) + FILE_BYTES
}

fn cost_of_datasets(source: &PreparedSource, split: Split) -> u64 {
    let tokens = |dataset: &Dataset| dataset.split(split).map_or(0, |split| split.tokens);
    source.datasets.iter().map(tokens).sum::<u64>() * TOKEN_BYTES
}

pub(super) fn total_bytes(build: &Build) -> u64 {
    let costs = build.groups().map(|(group, source, inputs)| {
        inputs.iter().map(cost).sum::<u64>() + cost_of_datasets(source, group.split)
    });
    costs.sum::<u64>().max(1)
}

pub(super) fn divide(
    build: &Build,
    stamps: &[u64],
    partitions: usize,
    progress: &Progress,
) -> Result<Vec<Vec<Share>>> {
    let (total, mut done) = (total_bytes(build), 0);
    let even_bytes = total / partitions as u64;
    // Each piece goes to the partition that its middle falls in.
    let mut partition_of = |bytes: u64| {
        done += bytes;
        range_of(done - bytes.div_ceil(2), total.into(), partitions)
    };
    let mut shares = Vec::from_iter((0..partitions).map(|_| Vec::<Share>::new()));
    for (number, (group, source, inputs)) in build.groups().enumerate() {
        let stamps = &stamps[group.inputs.clone()];
        if inputs.is_empty() {
            let share = Share { group: number, inputs: Vec::new(), stamps: stamps.into() };
            shares[partition_of(cost_of_datasets(source, group.split))].push(share);
        }
        for (input, &stamp) in inputs.iter().zip(stamps) {
            progress.interrupt.check()?;
            let (reader, is_large) = (&source.reader, cost(input) > even_bytes / 4);
            let pieces = match is_large.then(|| reader.divide(input)).flatten() {
                Some(sizes) => slices(&sizes, cost(input), &mut partition_of),
                None => vec![(partition_of(cost(input)), None)],
            };
            if pieces.len() == 1 && cost(input) > NOTICED_BYTES.max(4 * even_bytes) {
                let (name, size) = (input.name(), sized(cost(input)));
                progress
                    .notice(format!("{name} cannot be divided, so one task reads all its {size}"));
            }
            for (partition, slice) in pieces {
                let own = &mut shares[partition];
                if own.last().is_none_or(|last| last.group != number) {
                    own.push(Share { group: number, inputs: Vec::new(), stamps: Vec::new() });
                }
                let share = own.last_mut().expect("there is one");
                share.inputs.push(input.save(slice)?);
                share.stamps.push(stamp);
            }
        }
    }
    Ok(shares)
}

/// Divides a file of this cost, whose tasks have these sizes. Each slice comes with its partition.
fn slices(
    sizes: &[u64],
    cost: u64,
    partition_of: &mut impl FnMut(u64) -> usize,
) -> Vec<(usize, Option<Slice>)> {
    let (mut slices, mut left) = (Vec::<(usize, Option<Slice>)>::new(), cost);
    for (task, &bytes) in sizes.iter().enumerate() {
        let counted = if task + 1 == sizes.len() { left } else { bytes.min(left) };
        left -= counted;
        match (partition_of(counted), slices.last_mut()) {
            (partition, Some((last, Some(slice)))) if partition == *last => {
                (slice.tasks.end, slice.bytes) = (task + 1, slice.bytes + bytes);
            }
            (partition, _) => {
                slices.push((partition, Some(Slice { tasks: task..task + 1, bytes })))
            }
        }
    }
    slices
}
