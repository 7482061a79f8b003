//! Reads a finished log back in the order of the input.

use std::collections::HashMap;
use std::io::Write;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::Log;
use super::chunk::{Chunk, OFFSET_BITS, split_address};
use super::log::SegmentEntry;
use super::segment::{Extent, Position, Segment};
use crate::io::disk;
use crate::io::spill::{Scratch, Sorter, SpillVec};
use crate::job::{Amount, InputGroup};
use crate::{Error, Result};

pub(crate) struct SealedLog<'a> {
    pub log: &'a Log,
    /// In the order of their numbers.
    pub(super) chunks: Vec<&'a Chunk>,
}

/// A segment as it comes back, with its payload left in the log.
pub(crate) struct LoggedSegment<'a> {
    pub segment: Segment,
    /// What [`Segment::to_bytes`] has put after the rest.
    pub sketch_bytes: &'a [u8],
    /// The number of its input, counted from the first of the segments that are being read.
    pub input: u32,
    pub address: u64,
    pub is_from_earlier_run: bool,
}

impl LoggedSegment<'_> {
    /// The sketch of each record, which may be empty; or none at all.
    pub fn sketches(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = self.sketch_bytes;
        std::iter::from_fn(move || {
            let (length, after) = rest.split_first_chunk()?;
            rest = after;
            rest.split_off(..usize::from(u16::from_le_bytes(*length)))
        })
    }
}

/// A segment's place in the log.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct SegmentRef {
    chunk: u64,
    offset: u64,
    pub input: u64,
    /// The documents in all segments before it.
    pub documents_before: u64,
}

/// The segments that count, in input order: those of each group up to its limit or first failure.
pub(crate) struct InputOrder {
    pub segments: SpillVec<SegmentRef>,
    pub documents: u64,
    /// For each group, its range of `segments`, and any failure that comes before its limit. The
    /// list ends early after a failure in a group that has no limit.
    pub groups: Vec<(Range<u64>, Option<Error>)>,
}

/// Follows one group's segments, each of which begins where the one before ends.
struct Chain {
    left: Range<Position>,
    limit: Amount,
    total: Amount,
    input: u32,
    /// In that input, before the next segment.
    line_breaks: u64,
    has_failed: bool,
}

impl Chain {
    fn new(group: &InputGroup) -> Self {
        let (left, total) = (Extent::of_inputs(group.inputs.clone()).positions, Amount::default());
        Self { left, limit: group.limit, total, input: 0, line_breaks: 0, has_failed: false }
    }

    fn is_whole(&self) -> bool {
        self.left.is_empty() || self.total.meets(self.limit)
    }

    /// Returns whether `entry` is the next segment.
    fn follow(&mut self, entry: &SegmentEntry) -> bool {
        if entry.start != self.left.start || self.is_whole() || self.has_failed {
            return false;
        }
        if std::mem::replace(&mut self.input, entry.start[0]) != self.input {
            self.line_breaks = 0;
        }
        self.total = self.total.plus(entry.amount());
        self.has_failed = entry.has_failed != 0;
        if !self.has_failed {
            self.left.start = entry.end;
            self.line_breaks += entry.line_breaks;
        }
        true
    }
}

impl SealedLog<'_> {
    /// `failures` has the first failure that reading met in each group, if any.
    pub fn input_order(
        &self,
        groups: &[InputGroup],
        failures: Vec<Option<Error>>,
        scratch: &Scratch,
    ) -> Result<InputOrder> {
        let mut sorter = Sorter::new(scratch, self.log.segment_count())?;
        self.log.entries.lock().unwrap().all().try_for_each(|entry| sorter.push(entry?))?;
        let sorted = sorter.into_list()?;
        let (mut entries, mut failures) = (sorted.all().peekable(), failures.into_iter());
        let mut order =
            InputOrder { segments: SpillVec::new(scratch)?, documents: 0, groups: Vec::new() };
        for group in groups {
            let (mut chain, first) = (Chain::new(group), order.segments.len());
            let is_later = |entry: &SegmentEntry| entry.start[0] as usize >= group.inputs.end;
            while let Some(entry) = entries.next_if(|next| !next.as_ref().is_ok_and(is_later)) {
                let entry = entry?;
                if chain.follow(&entry) {
                    let [chunk, offset] = entry.age.map(|flipped| !flipped);
                    let (input, documents_before) = (chain.input.into(), order.documents);
                    order.segments.push(SegmentRef { chunk, offset, input, documents_before })?;
                    order.documents += entry.documents;
                }
            }
            let failure = match failures.next().flatten() {
                _ if chain.is_whole() => None,
                Some(failure) => Some(failure.lines_later(chain.line_breaks)),
                None => return Err(self.log.folder.damaged()),
            };
            let ends_the_job = failure.is_some() && !group.has_limit();
            order.groups.push((first..order.segments.len(), failure));
            if ends_the_job {
                break;
            }
        }
        Ok(order)
    }

    /// Calls `visit` with these segments of `order`, for as long as it wants more.
    pub fn each_segment(
        &self,
        order: &InputOrder,
        numbers: Range<u64>,
        visit: &mut dyn FnMut(LoggedSegment) -> Result<bool>,
    ) -> Result<()> {
        let mut first_input = None;
        for place in order.segments.values(numbers) {
            let SegmentRef { chunk, offset, input, .. } = place?;
            let damaged = || self.log.folder.damaged();
            let (header, body) = self.chunk(chunk).record_at(offset)?.ok_or_else(damaged)?;
            let (segment, sketch_bytes) =
                postcard::take_from_bytes(&body).map_err(|_| damaged())?;
            let wants_more = visit(LoggedSegment {
                segment,
                sketch_bytes,
                input: (input - *first_input.get_or_insert(input)) as u32,
                address: chunk << OFFSET_BITS | (header.ids_at / self.log.unit.bytes() as u64),
                is_from_earlier_run: self
                    .log
                    .earlier
                    .last()
                    .is_some_and(|last| chunk <= last.number),
            })?;
            if !wants_more {
                break;
            }
        }
        Ok(())
    }

    fn chunk(&self, number: u64) -> &Chunk {
        self.chunks[self.chunks.partition_point(|chunk| chunk.number < number)]
    }

    /// Copies so many units from this address to `out`.
    pub fn copy(&self, address: u64, units: u64, out: &mut dyn Write) -> Result<()> {
        let ((chunk, first), unit_bytes) = (split_address(address), self.log.unit.bytes() as u64);
        self.chunk(chunk).ids.copy(first * unit_bytes..(first + units) * unit_bytes, out)
    }

    /// Copies the units of segments, each given by its address and its length, to `out`. The file
    /// of each chunk is removed after its last use.
    pub fn drain(&self, segments: &SpillVec<[u64; 2]>, out: &mut dyn Write) -> Result<()> {
        let mut last_uses = HashMap::new();
        for (segment, at) in segments.all().zip(0_u64..) {
            last_uses.insert(split_address(segment?[0]).0, at);
        }
        for (segment, at) in segments.all().zip(0..) {
            let [address, units] = segment?;
            self.copy(address, units, out)?;
            let chunk = split_address(address).0;
            if last_uses[&chunk] == at {
                disk::remove_if_present(&self.chunk(chunk).ids.path)?;
            }
        }
        Ok(())
    }
}
