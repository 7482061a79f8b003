//! How often each document of each source is trained on.
//!
//! A source is used whole for each full epoch. For the rest, its documents are taken in an order that
//! the seed gives, each one that still fits.

use std::ops::Range;

use super::{Numbering, Ordered, Recount, Sink};
use crate::base::words::{counted, grouped, quoted};
use crate::io::spill::{Scratch, Sorter, SpillVec};
use crate::job::{Settings, Source};
use crate::work::layout::{Item, Layout, Placed};
use crate::work::segment::Reason;
use crate::{Error, Result};

const MAX_EPOCHS: f64 = 1000.0;
/// Stands for the copy in the key that samples, so that it is unrelated to the shuffle's.
const SAMPLING: u64 = u64::MAX;

/// The tokens that each source is to give, if they have so many.
pub(crate) fn targets(settings: &Settings, available: &[u64]) -> Result<Vec<u64>> {
    let sources = || settings.sources.iter().zip(available.iter().map(|&tokens| tokens as f64));
    if let Some((source, _)) = sources().find(|&(_, tokens)| tokens == 0.0) {
        let hint = "check its inputs and filters, and that --dedup, --val and --seq-len leave some";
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

/// Where each source's documents are among all, and their tokens.
fn stretches(
    train: &Layout,
    numbering: &Numbering,
    count: usize,
) -> Result<Vec<(Range<u64>, u64)>> {
    let mut stretches = vec![(0..0, 0); count];
    for (placed, at) in train.items.all().zip(0..) {
        let item = placed?.item;
        if let Some((places, tokens)) =
            numbering.source_of(&item).map(|source| &mut stretches[source])
        {
            *places = if places.start == places.end { at } else { places.start }..at + 1;
            *tokens += item.length;
        }
    }
    Ok(stretches)
}

pub(crate) fn sampling_key(numbering: &Numbering, settings: &Settings, item: &Item) -> u64 {
    numbering.key(settings.seed, item, SAMPLING)
}

/// What each source is to give.
pub(crate) struct Mix<'a> {
    numbering: &'a Numbering,
    settings: &'a Settings,
    /// Its full epochs, and the tokens that are sampled besides.
    pub amounts: Vec<(u64, u64)>,
}

impl<'a> Mix<'a> {
    pub fn new(
        available: &[u64],
        numbering: &'a Numbering,
        settings: &'a Settings,
    ) -> Result<Self> {
        let targets = targets(settings, available)?.into_iter().zip(available);
        let amounts = targets.map(|(target, tokens)| (target / tokens, target % tokens)).collect();
        Ok(Self { numbering, settings, amounts })
    }

    /// Refuses a source that would give nothing.
    pub fn check_sample(&self, source: usize, is_empty: bool) -> Result<()> {
        let ((0, tokens), true) = (self.amounts[source], is_empty) else {
            return Ok(());
        };
        let message = format!(
            "source {} is to give {}, but each of its documents is longer",
            quoted(&self.settings.sources[source].name),
            counted(tokens, "token")
        );
        Err(Error::Empty { message, hint: "raise its share, or --total-tokens".into() })
    }

    /// Hands out each copy of each document. `is_sampled` is given its source too.
    pub fn copy(
        &self,
        train: &Layout,
        mut is_sampled: impl FnMut(usize, &Item) -> Result<bool>,
        recount: Recount,
        sink: Sink,
    ) -> Result<()> {
        let Self { numbering, settings, amounts } = self;
        train.each(|Placed { item, .. }| {
            let source = numbering.source_of(&item).expect("a mix trains on its sources alone");
            let copies = amounts[source].0 + u64::from(is_sampled(source, &item)?);
            recount(&item, copies, Reason::Unsampled)?;
            (0..copies).try_for_each(|copy| {
                let key = match settings.shuffle.has_documents() {
                    true => numbering.key(settings.seed, &item, copy),
                    false => (source as u64) << 32 | copy,
                };
                sink(key, Item { number: item.number + copy * numbering.count, ..item })
            })
        })
    }
}

/// `train` is in input order. Returns the copies in their order, and the tokens that each source has.
pub(super) fn mix(
    train: Layout,
    numbering: &Numbering,
    settings: &Settings,
    scratch: &Scratch,
    recount: Recount,
) -> Result<(Layout, Vec<u64>)> {
    let stretches = stretches(&train, numbering, settings.sources.len())?;
    let available = Vec::from_iter(stretches.iter().map(|&(_, tokens)| tokens));
    let mix = Mix::new(&available, numbering, settings)?;
    // Each choice is made before the shuffle takes its memory.
    let (mut chosen, mut expected) = (SpillVec::new(&scratch.with_memory(scratch.room / 4))?, 0);
    for (source, ((places, _), &(epochs, rest))) in stretches.iter().zip(&mix.amounts).enumerate() {
        let (before, key) = (chosen.len(), |item: &_| sampling_key(numbering, settings, item));
        sample(&train, places.clone(), rest, key, scratch, &mut chosen)?;
        mix.check_sample(source, chosen.len() == before)?;
        expected += epochs * (places.end - places.start);
    }
    let (mut mixed, mut chosen) =
        (Ordered::new(true, expected + chosen.len(), scratch)?, chosen.all());
    let mut next = chosen.next().transpose()?;
    let is_sampled = |_, item: &Item| {
        let is_next = next == Some(item.number);
        if is_next {
            next = chosen.next().transpose()?;
        }
        Ok(is_next)
    };
    mix.copy(&train, is_sampled, recount, &mut |key, item| mixed.push(key, item))?;
    drop(train);
    Ok((mixed.finish()?, available))
}

/// Appends the numbers, in order, of documents that have up to `room` tokens between them.
fn sample(
    train: &Layout,
    places: Range<u64>,
    mut room: u64,
    key: impl Fn(&Item) -> u64,
    scratch: &Scratch,
    out: &mut SpillVec<u64>,
) -> Result<()> {
    if room == 0 {
        return Ok(());
    }
    let (half, count) = (&scratch.with_memory(scratch.room / 2), places.end - places.start);
    let (mut by_key, mut chosen) = (Sorter::new(half, count)?, Sorter::new(half, count)?);
    for placed in train.items.values(places) {
        let item = placed?.item;
        by_key.push([key(&item), item.number, item.length])?;
    }
    by_key.each(|[_, number, length]| match room.checked_sub(length) {
        Some(left) => {
            room = left;
            chosen.push(number)
        }
        None => Ok(()),
    })?;
    chosen.each(|number| out.push(number))
}
