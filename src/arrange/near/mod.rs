//! `--dedup near`: leaves out each document that is similar to an earlier one which is kept.
//!
//! 1. [Candidates](candidates): documents that share a key of their sketches form a *bucket*, and
//!    each is paired with the first few of its bucket.
//! 2. [Verifying](verify): the sketches of each pair are compared. A document that matches no earlier
//!    one is kept, and whatever matches it is dropped. That settles nearly all, on all partitions.
//! 3. [Chains](chains): a document that matches only documents which have a match themselves is still
//!    open, as in a page that changes a little every day. One partition goes through those in order.
//!
//! The count of steps is fixed, and the work is linear however large a bucket is. Sketches stay in
//! the segments, and are read from there when a step needs them.

pub(super) mod candidates;
pub(super) mod chains;
pub(crate) mod samples;
pub(super) mod verify;

use bytemuck::Pod;

use super::earlier;
use super::partition::Partition;
use crate::io::spill::SpillVec;
use crate::overlap::{BANDS, Banding, Sketch};
use crate::work::layout::Item;
use crate::{Result, Split};

/// A document's keys: that of its letters, and then those of its bands.
const KEYS: usize = 1 + BANDS;
/// The bits of a document's number.
const NUMBER_BITS: u32 = 40;

/// The bits of a document's turn.
const TURN_BITS: u32 = NUMBER_BITS + 2;

/// Documents are judged in the order of their turns. Those that came as validation go first, and then
/// those that an earlier dataset has, so that any other copy gives way to them.
fn turn_of(number: u64, split: Split, is_known: bool) -> u64 {
    let rank = if split == Split::Val { 0 } else { 2 - u64::from(is_known) };
    rank << NUMBER_BITS | number
}

fn number_of(turn: u64) -> u64 {
    turn % (1 << NUMBER_BITS)
}

/// The lowest bit of a key says whether it is of a band.
fn keys_of(sketch: Sketch, banding: Banding) -> impl Iterator<Item = u64> {
    let of_bands = banding.keys(sketch).into_iter().flatten().map(|key| key | 1);
    [sketch.letters() as u64 & !1].into_iter().chain(of_bands)
}

/// One of a partition's own documents. Nothing may have been left out yet.
fn item_of(partition: &Partition, number: u64) -> Result<Item> {
    let place = number - partition.overview.starts[partition.number][0].number;
    let [train, val] = &partition.state.splits;
    let placed = match place.checked_sub(train.item_count()) {
        None => train.get(place),
        Some(place_in_val) => val.get(place_in_val),
    };
    placed.map(|placed| placed.item)
}

/// Calls `visit` with the turn and the sketch of each of the partition's own documents that has a
/// sketch, in the order of their numbers and for as long as it wants more.
fn each_sketch(
    partition: &Partition,
    mut visit: impl FnMut(u64, Sketch) -> Result<bool>,
) -> Result<()> {
    let Partition { job, overview, exchange, number, .. } = *partition;
    let shares = overview.reports[number].surveys.iter().zip(&overview.starts[number]);
    let (mut wants_more, mut known) = (true, earlier::lookup(&partition.state.known));
    for (share, (survey, start)) in shares.enumerate() {
        let split = job.outline.groups[survey.group].split;
        let mut numbers = start.number..start.number + survey.documents;
        if numbers.is_empty() || !wants_more {
            continue;
        }
        exchange.each_segment(share, &mut |logged| {
            job.progress.interrupt.check()?;
            let own_numbers =
                numbers.start..numbers.end.min(numbers.start + logged.segment.records.len() as u64);
            numbers.start = own_numbers.end;
            for (sketch, number) in logged.sketches().zip(own_numbers) {
                if wants_more && !sketch.is_empty() {
                    let turn = turn_of(number, split, known(number)?.is_some());
                    wants_more = visit(turn, Sketch::new(sketch))?;
                }
            }
            Ok(wants_more && !numbers.is_empty())
        })?;
    }
    Ok(())
}

/// Calls `visit` with each of the `wanted` values, and the turn and the sketch of its document.
/// `number` tells that document, and the values must be in its order.
fn each_with_sketch<T: Pod>(
    partition: &Partition,
    wanted: &SpillVec<T>,
    number: impl Fn(&T) -> u64,
    mut visit: impl FnMut(T, u64, Sketch) -> Result<()>,
) -> Result<()> {
    if wanted.len() == 0 {
        return Ok(());
    }
    let mut wanted = wanted.all().peekable();
    each_sketch(partition, |turn, sketch| {
        let is_other = |value: &T| number(value) != number_of(turn);
        while let Some(value) = wanted.next_if(|next| !next.as_ref().is_ok_and(is_other)) {
            visit(value?, turn, sketch)?;
        }
        Ok(wanted.peek().is_some())
    })
}

/// Sketches from other partitions, which are read back in any order.
struct ReceivedSketches {
    bytes: SpillVec<u8>,
    /// The one that was read last, and where it is.
    last: (Vec<u8>, Option<u64>),
}

impl ReceivedSketches {
    /// A sketch's place has its offset, and its length in so many low bits.
    const LENGTH_BITS: u32 = 12;

    fn new(partition: &Partition) -> Result<Self> {
        Ok(Self { bytes: SpillVec::new(partition.scratch)?, last: Default::default() })
    }

    /// Returns the sketch's place.
    fn push(&mut self, sketch: &[u8]) -> Result<u64> {
        assert!(sketch.len() < 1 << Self::LENGTH_BITS, "a sketch has about a kilobyte at most");
        let place = self.bytes.len() << Self::LENGTH_BITS | sketch.len() as u64;
        self.bytes.extend(sketch).map(|()| place)
    }

    fn get(&mut self, place: u64) -> Result<Sketch<'_>> {
        let (sketch, last_place) = &mut self.last;
        if last_place.replace(place) != Some(place) {
            sketch.resize((place % (1 << Self::LENGTH_BITS)) as usize, 0);
            self.bytes.read(place >> Self::LENGTH_BITS, sketch)?;
        }
        Ok(Sketch::new(sketch))
    }
}
