//! Settles the open documents, in the order of their turns. Each is dropped if it matches an open
//! one that has been kept. All lists spill, so any number of them fits.

use bytemuck::{Pod, Zeroable};

use super::{KEYS, ReceivedSketches, each_with_sketch, item_of, keys_of, number_of};
use crate::Result;
use crate::arrange::dedup::{Duplicate, Original, drop_duplicates};
use crate::arrange::partition::Partition;
use crate::filter::Reason;
use crate::io::spill::{Sorter, SpillVec};
use crate::overlap::{Banding, Sketch};

/// The partition that does this work.
const SETTLER: usize = 0;
/// A document is compared with so many of the last that were kept in each of its buckets.
const COMPARED_MEMBERS: usize = 4;
/// Stands for no place in the list of open documents.
const NONE: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct OpenDocument {
    turn: u64,
    origin: u64,
    line: u64,
    sketch: u64,
}

/// An open document whose turn has passed.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Settled {
    document: OpenDocument,
    /// 0 or 1.
    is_kept: u64,
    /// For each of its buckets, the place of the last document before it that was kept.
    kept_before: [u64; KEYS],
}

/// Says which document is just before another in one of its buckets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct Link {
    place: u64,
    key_number: u64,
    place_before: u64,
}

/// `open` has the numbers of some of the partition's own documents, in order.
pub(super) fn send_open(partition: &mut Partition, open: &SpillVec<u64>) -> Result<()> {
    let mut outbox = partition.outbox()?;
    each_with_sketch(
        partition,
        open,
        |&number| number,
        |number, turn, sketch| {
            let item = item_of(partition, number)?;
            outbox.push_message(SETTLER, &[turn, item.origin, item.line], sketch.without_excerpt())
        },
    )?;
    partition.send(outbox)
}

/// Tells the partition of each open document that is to be dropped.
pub(in crate::arrange) fn settle(partition: &mut Partition) -> Result<()> {
    let (scratch, least) = (partition.scratch, partition.job.settings.least_similarity());
    let mut sketches = ReceivedSketches::new(partition)?;
    let most = partition.exchange.mail_bytes() / size_of::<OpenDocument>() as u64;
    let mut documents = Sorter::new(scratch, most)?;
    partition.each_message(|numbers, sketch| {
        let sketch = sketches.push(sketch)?;
        documents.push(OpenDocument {
            turn: numbers[0],
            origin: numbers[1],
            line: numbers[2],
            sketch,
        })
    })?;
    let documents = documents.into_list()?;
    let links = links(partition, &documents, &mut sketches)?;

    let (mut links, mut settled) = (links.all().peekable(), SpillVec::<Settled>::new(scratch)?);
    let (mut outbox, mut own_sketch) = (partition.outbox()?, Vec::new());
    for (document, place) in documents.all().zip(0..) {
        let (document, mut kept_before) = (document?, [NONE; KEYS]);
        let is_later = |link: &Link| link.place != place;
        while let Some(link) = links.next_if(|next| !next.as_ref().is_ok_and(is_later)) {
            let Link { key_number, place_before, .. } = link?;
            let (before, key_number) = (settled.get(place_before)?, key_number as usize);
            kept_before[key_number] =
                if before.is_kept == 1 { place_before } else { before.kept_before[key_number] };
        }
        sketches.get(document.sketch)?.without_excerpt().clone_into(&mut own_sketch);
        let mut is_kept = true;
        for rival in rivals(&settled, kept_before)? {
            let similarity =
                Sketch::new(&own_sketch).similarity(sketches.get(rival.sketch)?, least);
            if let Some(similarity) = similarity {
                let (number, original) = (number_of(document.turn), number_of(rival.turn));
                let duplicate = Duplicate::new(
                    number,
                    similarity,
                    Original { number: original, origin: rival.origin, line: rival.line },
                );
                outbox.push(partition.overview.home_of(number), duplicate)?;
                is_kept = false;
                break;
            }
        }
        settled.push(Settled { document, is_kept: is_kept.into(), kept_before })?;
    }
    partition.send(outbox)
}

/// The links of all `documents`, in the order of those.
fn links(
    partition: &Partition,
    documents: &SpillVec<OpenDocument>,
    sketches: &mut ReceivedSketches,
) -> Result<SpillVec<Link>> {
    let (scratch, count) = (partition.scratch, documents.len() * KEYS as u64);
    let banding = Banding::new(partition.job.settings.least_similarity());
    let mut members = Sorter::new(scratch, count)?;
    for (document, place) in documents.all().zip(0..) {
        for (key, key_number) in keys_of(sketches.get(document?.sketch)?, banding).zip(0..) {
            members.push([key, key_number, place])?;
        }
    }
    let (members, mut last) = (members.into_list()?, None);
    let mut links = Sorter::new(scratch, count)?;
    for member in members.all() {
        let [key, key_number, place]: [u64; 3] = member?;
        if let Some((bucket, place_before)) = last.replace(([key, key_number], place))
            && bucket == [key, key_number]
        {
            links.push(Link { place, key_number, place_before })?;
        }
    }
    links.into_list()
}

/// The kept documents that one is compared with, the latest first.
fn rivals(settled: &SpillVec<Settled>, kept_before: [u64; KEYS]) -> Result<Vec<OpenDocument>> {
    let mut rivals = Vec::new();
    for (key_number, mut place) in kept_before.into_iter().enumerate() {
        for _ in 0..COMPARED_MEMBERS {
            if place != NONE {
                let kept = settled.get(place)?;
                rivals.push(kept.document);
                place = kept.kept_before[key_number];
            }
        }
    }
    rivals.sort_unstable_by(|one, other| other.cmp(one));
    rivals.dedup();
    Ok(rivals)
}

pub(in crate::arrange) fn drop_settled(partition: &mut Partition) -> Result<()> {
    let duplicates = partition.receive()?.into_list()?;
    drop_duplicates(partition, &duplicates, Reason::NearDuplicate)
}
