//! Dedup, the split, the mix and the shuffle of documents, across lanes.

use super::lane::{HASHES, Lane, Letter, Outbox, scaled};
use super::ranking::{Ranked, Sample, first_reaching};
use super::report::{sizes, sums};
use crate::Result;
use crate::arrange::{
    Arrangement, Documents, Duplicates, Hashed, Mix, Numbering, Rule, each_hashed, sampling_key,
    without_copies,
};
use crate::job::SplitBy;
use crate::work::layout::{Item, Layout, Placed};

pub(super) fn send_hashes(lane: &mut Lane) -> Result<()> {
    let ([train, val], mut outbox) = (lane.take_splits()?, lane.outbox::<Hashed>()?);
    let all = Arrangement { train, val };
    each_hashed(&all, |hashed| outbox.push(scaled(hashed.hash[0], HASHES, lane.count), hashed))?;
    lane.splits = [all.train, all.val];
    lane.send(outbox)
}

/// Tells each copy's lane of it.
pub(super) fn compare(lane: &mut Lane) -> Result<()> {
    let (mut duplicates, mut outbox, home) =
        (Duplicates::new(lane.job.settings.dedup), lane.outbox::<u64>()?, lane.home());
    lane.receive()?.each(|hashed| match duplicates.copy(hashed) {
        Some(number) => outbox.push(home(number), number),
        None => Ok(()),
    })?;
    lane.send(outbox)
}

pub(super) fn drop_copies(lane: &mut Lane) -> Result<()> {
    let (copies, [train, val]) = (lane.receive()?.into_list()?, lane.take_splits()?);
    let facts = lane.ledger.facts.take();
    let all = without_copies(
        Arrangement { train, val },
        &copies,
        lane.job.settings.dedup,
        lane.scratch,
        &mut lane.ledger.recounter(facts.as_ref()),
    )?;
    (lane.splits, lane.ledger.facts) =
        ([all.train, all.val], facts.filter(|_| lane.job.settings.has_amounts()));
    Ok(())
}

/// Takes the lane's documents of both splits. Also returns the end of their keys and places.
fn documents<'a, 'l: 'a>(
    lane: &mut Lane<'l>,
    numbering: &'a Numbering,
) -> Result<([Documents<'a>; 2], u128)> {
    let (settings, [train, val]) = (lane.job.settings, lane.take_splits()?);
    let most = lane.whole[0].size.parts.max(lane.whole[1].size.parts);
    lane.job.check_room_to_arrange(most, lane.scratch)?;
    let [train, val] = [(0, train), (1, val)].map(|(split, layout)| {
        let (whole, before) = (lane.whole[split].size, lane.earlier[split].size.parts);
        Documents::new(whole, before, layout, numbering, settings, lane.scratch)
    });
    Ok(([train?, val?], if settings.split_by == SplitBy::Numpy { most.into() } else { HASHES }))
}

/// For holding out a count of tokens.
pub(super) fn send_places(lane: &mut Lane) -> Result<()> {
    let (numbering, mut outbox) = (lane.ledger.numbering.clone(), lane.outbox::<Ranked>()?);
    let (all, end) = documents(lane, &numbering)?;
    all[0].each(|placed, _, place| {
        outbox.push(scaled(place, end, lane.count), [0, place, 0, placed.item.length])
    })?;
    lane.splits = all.map(Documents::into_layout);
    lane.send(outbox)
}

/// Holds documents out. Unless they are mixed first, it also sends them to be shuffled.
pub(super) fn split(lane: &mut Lane) -> Result<()> {
    let (numbering, settings) = (lane.ledger.numbering.clone(), lane.job.settings);
    let ([all, given], end) = documents(lane, &numbering)?;
    let place_after = |tokens| {
        Ok(first_reaching(lane, tokens)?.map_or(u64::MAX, |[place, _]| place.saturating_add(1)))
    };
    let (rule, mut outbox) = (all.rule(place_after)?, lane.outbox()?);
    let shuffles = settings.shuffle.has_documents() && settings.sources.is_empty();
    for (documents, rule, is_held_out, split) in
        [(&all, rule, false, 0), (&all, rule, true, 1), (&given, Rule::NONE, false, 1)]
    {
        documents.choose(rule, is_held_out, &mut |key, item| match shuffles {
            true => outbox.push(
                scaled(key, end, lane.count),
                Letter { split, key, arrival: item.number, item },
            ),
            false => lane.splits[split as usize].push(item),
        })?;
    }
    lane.report.available = lane.ledger.tokens_by_source(&lane.splits[0])?;
    if shuffles { lane.send(outbox) } else { Ok(()) }
}

pub(super) fn send_samples(lane: &mut Lane) -> Result<()> {
    let (numbering, mut outbox) = (&lane.ledger.numbering, lane.outbox::<Ranked>()?);
    lane.splits[0].each(|Placed { item, .. }| {
        let (source, key) =
            (numbering.source_of(&item), sampling_key(numbering, lane.job.settings, &item));
        outbox.push(
            scaled(key, HASHES, lane.count),
            [source.unwrap_or(0) as u64, key, item.number, item.length],
        )
    })?;
    lane.send(outbox)
}

/// Sends each copy of each document to the lane that has its place in the order.
pub(super) fn mix(lane: &mut Lane) -> Result<()> {
    let (numbering, settings, lanes) =
        (&lane.ledger.numbering.clone(), lane.job.settings, lane.count);
    let available = sums(&lane.inbox.reports, settings.sources.len(), |report| &report.available);
    let mix = Mix::new(&available, numbering, settings)?;
    let samples = mix.amounts.iter().enumerate().map(|(source, &(_, rest))| {
        let sample = Sample::new(lane, source, rest)?;
        mix.check_sample(source, sample.is_empty).map(|()| sample)
    });
    let samples = samples.collect::<Result<Vec<_>>>()?;
    let is_sampled = |source: usize, item: &Item| {
        Ok(samples[source].has([sampling_key(numbering, settings, item), item.number]))
    };

    let ([train, val], mut outbox) = (lane.take_splits()?, lane.outbox()?);
    let (facts, mut taken) = (lane.ledger.facts.take(), vec![0; available.len()]);
    let (shuffles, in_turn) = (settings.shuffle.has_documents(), InTurn::new(&mix, numbering));
    mix.copy(&train, is_sampled, &mut lane.ledger.recounter(facts.as_ref()), &mut |key, item| {
        let source = numbering.source_of(&item).unwrap_or(0);
        taken[source] += item.length;
        let receiver =
            if shuffles { scaled(key, HASHES, lanes) } else { in_turn.lane(source, &item, lanes) };
        outbox.push(receiver, Letter { split: 0, key, arrival: numbering.original(&item), item })
    })?;
    lane.report.taken = taken;
    match shuffles {
        true => send_val(&val, numbering, lane, &mut outbox)?,
        false => lane.splits[1] = val,
    }
    lane.send(outbox)
}

fn send_val(
    val: &Layout,
    numbering: &Numbering,
    lane: &Lane,
    outbox: &mut Outbox<Letter>,
) -> Result<()> {
    val.each(|Placed { item, .. }| {
        let key = numbering.key(lane.job.settings.seed, &item, 0);
        outbox.push(
            scaled(key, HASHES, lane.count),
            Letter { split: 1, key, arrival: item.number, item },
        )
    })
}

/// The order of a mix that is not shuffled: each source in turn, an epoch at a time.
struct InTurn<'a> {
    numbering: &'a Numbering,
    /// Each source's first place, and its places in an epoch.
    sources: Vec<[u64; 2]>,
    places: u64,
}

impl<'a> InTurn<'a> {
    fn new(mix: &Mix, numbering: &'a Numbering) -> Self {
        // The stretches for training come first, one for each source.
        let first = |source: usize| {
            numbering.stretches.get(source).map_or(numbering.count, |stretch| stretch.0)
        };
        let (mut sources, mut places) = (Vec::new(), 0);
        for (source, &(epochs, rest)) in mix.amounts.iter().enumerate() {
            let documents = first(source + 1) - first(source);
            sources.push([places, documents]);
            places += documents * (epochs + u64::from(rest > 0));
        }
        Self { numbering, sources, places }
    }

    fn lane(&self, source: usize, item: &Item, lanes: usize) -> usize {
        let ([first, documents], copy) = (self.sources[source], item.number / self.numbering.count);
        scaled(first + copy * documents + self.numbering.place_of(item), self.places.into(), lanes)
    }
}

pub(super) fn note_arranged(lane: &mut Lane) -> Result<()> {
    lane.report.arranged = lane.splits.each_ref().map(Layout::size);
    Ok(())
}

pub(super) fn check_arranged(lane: &mut Lane) -> Result<()> {
    let (reports, job) = (&lane.inbox.reports, lane.job);
    lane.task
        .ledger(reports, lane.scratch)?
        .refuse_empty(sizes(reports, |report| report.arranged), job.has_val)
}
