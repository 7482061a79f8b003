//! How often each document of each source is trained on.
//!
//! A source is used whole for each full epoch. For the rest, its documents are taken in an order that
//! the seed gives, each one that still fits.

use super::numbering::Numbering;
use super::partition::{KeyedItem, Partition};
use super::per_source;
use super::ranking::{Rank, RankedItem, Selection};
use crate::base::ranges::{HASH_END, range_of};
use crate::base::words::{counted, grouped, quoted};
use crate::filter::Reason;
use crate::job::{Settings, Source};
use crate::work::layout::{Item, Placed};
use crate::{Error, Result};

const MAX_EPOCHS: f64 = 1000.0;
/// Given to `sort_key` as the number of the copy, so that the order of sampling is independent of the shuffle.
const SAMPLING: u64 = u64::MAX;

/// The tokens that each source is to give, when each has `available` for training.
pub(crate) fn targets(settings: &Settings, available: &[u64]) -> Result<Vec<u64>> {
    let sources = || settings.sources.iter().zip(available.iter().map(|&tokens| tokens as f64));
    if let Some((source, _)) = sources().find(|&(_, tokens)| tokens == 0.0) {
        let hint = "check its inputs and filters, and that --dedup, --after, --val and --seq-len leave some";
        let message = format!("source {} has nothing to train on", quoted(&source.name));
        return Err(Error::Empty { message, hint: hint.into() });
    }
    let fixed = |source: &Source, tokens: f64| source.epochs.unwrap_or(1.0) * tokens;
    let weighted = || sources().filter_map(|(source, tokens)| Some((source.weight?, tokens)));
    let taken: f64 = sources()
        .filter(|(source, _)| source.weight.is_none())
        .map(|(one, all)| fixed(one, all))
        .sum();
    let for_each_weight = match settings.total_tokens {
        Some(total) if total as f64 <= taken => {
            let message = format!(
                "--total-tokens leaves none for the weights, since epochs take {}",
                grouped(taken as u64)
            );
            return Err(Error::usage(message, "raise it, or lower the epochs"));
        }
        Some(total) => (total as f64 - taken) / weighted().map(|(weight, _)| weight).sum::<f64>(),
        None => weighted().map(|(weight, tokens)| tokens / weight).fold(f64::MAX, f64::min),
    };
    let target = |(source, tokens): (&Source, f64)| {
        let wanted = source.weight.map_or(fixed(source, tokens), |weight| weight * for_each_weight);
        if wanted > MAX_EPOCHS * tokens {
            let message = format!(
                "would be used {:.0} times, and the limit is {MAX_EPOCHS}",
                wanted / tokens
            );
            return Err(
                source.locate(Error::usage(message, "lower its share, or give it more text"))
            );
        }
        Ok(wanted.round() as u64)
    };
    sources().map(target).collect()
}

/// The source of a training document, and the rank by which that source is sampled.
fn sampling_rank(numbering: &Numbering, seed: u64, item: &Item) -> (usize, Rank) {
    let source = numbering.source_of(item).expect("a mix trains on its sources alone");
    (source, [numbering.sort_key(seed, item, SAMPLING), item.number])
}

pub(super) fn send_for_ranking(partition: &mut Partition) -> Result<()> {
    let (seed, mut outbox) = (partition.job.settings.seed, partition.outbox()?);
    partition.state.splits[0].each(|Placed { item, .. }| {
        let (source, rank) = sampling_rank(&partition.overview.numbering, seed, &item);
        let ranked = RankedItem { list: source as u64, rank, weight: item.length };
        outbox.push(partition.owner_of(rank[0], HASH_END), ranked)
    })?;
    partition.send(outbox)
}

/// What one source gives to the mix.
struct Contribution {
    full_epochs: u64,
    /// The documents that are used once more.
    sample: Selection,
    /// In a mix that is not shuffled, each source has a run of places, an epoch at a time. These
    /// are its first place, and how many an epoch has.
    first_place: u64,
    epoch_places: u64,
}

/// Also returns how many places all sources have.
fn contributions(partition: &Partition) -> Result<(Vec<Contribution>, u64)> {
    let (settings, numbering) = (partition.job.settings, &partition.overview.numbering);
    let available = partition.overview.ledger.available_tokens();
    // The groups for training come first, one for each source.
    let first_number =
        |source: usize| numbering.groups.get(source).map_or(numbering.count, |group| group.0);
    let (mut all, mut places) = (Vec::new(), 0);
    for (source, (target, tokens)) in
        targets(settings, &available)?.into_iter().zip(available).enumerate()
    {
        let (full_epochs, sampled_tokens) = (target / tokens, target % tokens);
        let sample = Selection::new(partition, source, sampled_tokens)?;
        if full_epochs == 0 && sample.is_empty {
            let message = format!(
                "source {} is to give {}, but each of its documents is longer",
                quoted(&settings.sources[source].name),
                counted(target, "token")
            );
            return Err(Error::Empty {
                message,
                hint: "raise its share, or --total-tokens".into(),
            });
        }
        let epoch_places = first_number(source + 1) - first_number(source);
        all.push(Contribution { full_epochs, sample, first_place: places, epoch_places });
        places += epoch_places * target.div_ceil(tokens);
    }
    Ok((all, places))
}

/// Sends each copy of each document to the partition that has its place in the order.
pub(super) fn send_copies(partition: &mut Partition) -> Result<()> {
    let (Settings { seed, shuffle, .. }, numbering) =
        (partition.job.settings, &partition.overview.numbering);
    let ((contributions, places), count) = (contributions(partition)?, partition.count());
    let ([train, val], mut outbox) = (partition.take_splits()?, partition.outbox()?);
    partition.recount(|recounter, _, _| {
        train.each(|Placed { item, .. }| {
            let (source, rank) = sampling_rank(numbering, *seed, &item);
            let Contribution { full_epochs, sample, first_place, epoch_places } =
                &contributions[source];
            let copies = full_epochs + u64::from(sample.has(rank, item.length));
            match copies.checked_sub(1) {
                Some(further_copies) => recounter.repeat(&item, further_copies)?,
                None => recounter.leave_out(&item, Reason::Unsampled, Vec::new())?,
            }
            recounter.ledger.source(source).mixed_tokens += copies * item.length;
            (0..copies).try_for_each(|copy| {
                let (key, end) = match shuffle.has_documents() {
                    true => (numbering.sort_key(*seed, &item, copy), HASH_END),
                    false => (
                        first_place + copy * epoch_places + numbering.place_in_group(&item),
                        places.into(),
                    ),
                };
                let (tie_breaker, number) = (item.number, item.number + copy * numbering.count);
                let keyed = KeyedItem { list: 0, key, tie_breaker, item: Item { number, ..item } };
                outbox.push(range_of(key, end, count), keyed)
            })
        })
    })?;
    if !shuffle.has_documents() && !partition.job.settings.val_per_source {
        partition.state.splits[1] = val;
        return partition.send(outbox);
    }
    let mut source_of = per_source::follow_sources(numbering);
    val.each(|Placed { item, .. }| {
        let key = if shuffle.has_documents() { numbering.sort_key(*seed, &item, 0) } else { 0 };
        let keyed = KeyedItem { list: 1, key, tie_breaker: item.number, item };
        let (owner, keyed) = match partition.job.settings.val_per_source {
            true => per_source::address(partition, source_of(&item), keyed),
            false => (range_of(key, HASH_END, count), keyed),
        };
        outbox.push(owner, keyed)
    })?;
    partition.send(outbox)
}
