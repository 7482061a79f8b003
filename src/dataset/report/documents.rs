//! What the index of documents shows: their lengths, their order, and what the splits share.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::base::progress::Interrupt;
use crate::base::ranges::cut_at_multiples;
use crate::io::spill::{Scratch, Sorter};
use crate::work::index::Entry;
use crate::{Dataset, Result, Split};

/// The output is shown in so many stretches.
const STRETCHES: u64 = 50;
/// With no sources, the input is divided into so many groups.
const INPUT_GROUPS: usize = 6;
/// The groups' bounds and the lengths' median go by about so many documents.
const SAMPLED: u64 = 20_000;
const SAMPLES: usize = 6;

#[derive(Serialize)]
pub(super) struct IndexReport {
    lengths: BTreeMap<Split, Lengths>,
    /// The names of the sources; or else of parts of the input, by where each begins.
    groups: Vec<String>,
    /// How many tokens each group has in each stretch of the first split.
    order: Vec<Vec<u64>>,
    /// The documents of val whose text is in train too, if there are both.
    shared: Option<u64>,
    #[serde(skip)]
    pub samples: Vec<(Split, u64)>,
}

#[derive(Serialize)]
struct Lengths {
    /// The least length of each bin, and its documents. Each is twice as wide as the last.
    bins: Vec<(u64, u64)>,
    shortest: u64,
    median: u64,
    longest: u64,
}

pub(super) fn survey(dataset: &Dataset, interrupt: &Interrupt) -> Result<IndexReport> {
    let (manifest, first) = (dataset.manifest(), dataset.splits().next().unwrap_or(Split::Train));
    let (mut lengths, mut places) = (BTreeMap::new(), Vec::new());
    for split in dataset.splits() {
        let (found, sampled) = measure(dataset, split, interrupt)?;
        lengths.insert(split, found);
        places = if split == first { sampled } else { places };
    }
    places.sort_unstable();
    let mut bounds =
        Vec::from_iter(places.iter().copied().step_by(places.len().div_ceil(INPUT_GROUPS).max(1)));
    bounds.dedup();
    let groups: Vec<_> = match &manifest.sources[..] {
        [] => bounds
            .iter()
            .map(|&(origin, line)| Ok(format!("from {}:{line}", dataset.origin(origin)?)))
            .collect::<Result<_>>()?,
        sources => sources.iter().map(|source| source.name.clone()).collect(),
    };
    let group_of = |entry: &Entry| match manifest.sources.is_empty() {
        true => {
            Some(bounds.partition_point(|&bound| bound <= (entry.origin, entry.line)).max(1) - 1)
        }
        false => manifest.source_of(entry.origin),
    };

    let width = dataset.units(first)?.div_ceil(STRETCHES).max(1);
    let mut order = vec![vec![0; groups.len()]; dataset.units(first)?.div_ceil(width) as usize];
    let (mut samples, each) =
        (vec![Vec::new(); groups.len()], SAMPLES.div_ceil(groups.len().max(1)));
    for (entry, number) in dataset.entries(first)?.zip(0..) {
        let (place, entry) = interrupt.check().and(entry)?;
        let Some(group) = group_of(&entry) else { continue };
        if samples[group].len() < each && entry.offset == 0 {
            samples[group].push((first, number));
        }
        for part in cut_at_multiples(place, width).filter(|part| !part.is_empty()) {
            order[(part.start / width) as usize][group] += part.end - part.start;
        }
    }
    let shared = (manifest.splits.len() > 1).then(|| shared(dataset, interrupt)).transpose()?;
    Ok(IndexReport { lengths, groups, order, shared, samples: samples.concat() })
}

/// Measures a split's documents. Also returns where in the input a sample of them were.
fn measure(
    dataset: &Dataset,
    split: Split,
    interrupt: &Interrupt,
) -> Result<(Lengths, Vec<(u64, u64)>)> {
    let every = dataset.split(split)?.documents.div_ceil(SAMPLED).max(1);
    let (mut counts, mut sampled, mut places) = ([0; 65], Vec::new(), Vec::new());
    let (mut shortest, mut longest) = (u64::MAX, 0);
    for (entry, number) in dataset.entries(split)?.zip(0..) {
        let (place, entry) = interrupt.check().and(entry)?;
        let length = place.end - place.start;
        counts[bin_of(length)] += 1;
        (shortest, longest) = (shortest.min(length), longest.max(length));
        if number % every == 0 {
            sampled.push(length);
            places.push((entry.origin, entry.line));
        }
    }
    sampled.sort_unstable();
    let (median, shortest) =
        (sampled.get(sampled.len() / 2).copied().unwrap_or(0), shortest.min(longest));
    let bins =
        (bin_of(shortest)..=bin_of(longest)).map(|bin| (((1_u128 << bin) / 2) as u64, counts[bin]));
    Ok((Lengths { bins: bins.collect(), shortest, median, longest }, places))
}

fn bin_of(length: u64) -> usize {
    (u64::BITS - length.leading_zeros()) as usize
}

fn shared(dataset: &Dataset, interrupt: &Interrupt) -> Result<u64> {
    let count = dataset.manifest().splits.values().map(|split| split.documents).sum();
    let mut hashes = Sorter::new(&Scratch::of_system(), count)?;
    for split in dataset.splits() {
        for entry in dataset.entries(split)? {
            let [low, high] = interrupt.check().and(entry)?.1.hash;
            hashes.push([low, high, split as u64])?;
        }
    }
    let (mut last_of_train, mut shared) = (None, 0);
    hashes.each(|[hash @ .., split]: [u64; 3]| {
        match split == Split::Train as u64 {
            true => last_of_train = Some(hash),
            false => shared += u64::from(last_of_train == Some(hash)),
        }
        Ok(())
    })?;
    Ok(shared)
}
