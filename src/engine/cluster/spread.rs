//! Gets each item, its tokens and its entry of the index to the lanes that write them.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::encode::TOKENS_KEY;
use super::lane::{Lane, scaled};
use super::report::Stretch;
use super::shared::Section;
use super::steps::ENCODE;
use super::write::{index_key, with_target};
use crate::Result;
use crate::io::spill::{Sorter, SpillVec};
use crate::output::format::{Cut, Records};
use crate::output::write::{MAX_SHARDS, SPLITS, sharding};
use crate::work::index::{self, Entry, FILE_ENTRIES};
use crate::work::layout::{Item, Layout, Placed};

/// What lies before the tokens that are being sent is forgotten once it is so much.
const STALE_BYTES: usize = 256 << 10;

const ITEM: u16 = 0;
const MOVE: u16 = 1;
const ENTRY: u16 = 2;

/// An item for the lane that writes it, the same for the lane that has its tokens, or its entry for
/// the lane that writes that file of the index.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Order {
    kind: u16,
    split: u16,
    /// The lane that writes it.
    writer: u32,
    end: u64,
    item: Item,
}

/// Stands before tokens in the mail: their split, their place there, and their count.
pub(super) type RunHeader = [u64; 3];

/// Which lane writes which tokens of a split. Each has whole shards.
struct Writers {
    lanes: usize,
    shard_tokens: u64,
    /// Shards begin only at multiples of this; or if `None`, only where an item does.
    step: Option<u64>,
    /// Where the last record or token begins.
    last_start: u64,
}

impl Writers {
    fn new(whole: Stretch, (cut, shard_tokens): (Cut, u64), lane: &Lane) -> Self {
        let step = lane.job.settings.seq_len.or((cut != Cut::Records).then_some(1));
        let last_start =
            step.map_or(whole.last_start, |step| whole.size.tokens.saturating_sub(step));
        Self { lanes: lane.count, shard_tokens, step, last_start }
    }

    /// Calls `visit` with each lane that writes some of an item, and the tokens that it does.
    fn divide(
        &self,
        mut tokens: Range<u64>,
        mut visit: impl FnMut(usize, Range<u64>) -> Result<()>,
    ) -> Result<()> {
        let shards = self.last_start / self.shard_tokens + 1;
        let lane_at = |start: u64| {
            scaled(start.min(self.last_start) / self.shard_tokens, shards.into(), self.lanes)
        };
        let Some(step) = self.step else {
            return visit(lane_at(tokens.start), tokens);
        };
        loop {
            let lane = lane_at(tokens.start / step * step);
            let next_shard =
                (u128::from(shards) * (lane as u128 + 1)).div_ceil(self.lanes as u128) as u64;
            let end = match next_shard < shards {
                true => tokens.end.min((next_shard * self.shard_tokens).next_multiple_of(step)),
                false => tokens.end,
            };
            visit(lane, tokens.start..end)?;
            tokens.start = end;
            if tokens.is_empty() {
                return Ok(());
            }
        }
    }
}

fn shardings(lane: &Lane) -> Result<[(Cut, u64); 2]> {
    with_target(
        lane,
        |target, _| Ok(SPLITS.map(|split| sharding(lane.job.settings, target, split))),
    )
}

pub(super) fn place(lane: &mut Lane) -> Result<()> {
    let shardings = shardings(lane)?;
    let (mut outbox, home) = (lane.outbox::<Order>()?, lane.home());
    for (split, layout) in lane.take_splits()?.iter().enumerate() {
        lane.report.placed[split] = layout.size();
        lane.report.by_source[split] = lane.ledger.tokens_by_source(layout)?;
        let (writers, earlier) =
            (Writers::new(lane.whole[split], shardings[split], lane), lane.earlier[split]);
        let order = |kind, writer: usize, end, item| Order {
            kind,
            split: split as u16,
            writer: writer as u32,
            end,
            item,
        };
        layout.each(|placed @ Placed { item, .. }| {
            let start = placed.place().start;
            writers.divide(placed.place(), |writer, tokens| {
                let part = item.slice(tokens.start - start..tokens.end - start);
                outbox.push(writer, order(ITEM, writer, tokens.end, part))?;
                match item.is_padding() {
                    true => Ok(()),
                    false => outbox.push(
                        home(lane.ledger.numbering.original(&item)),
                        order(MOVE, writer, tokens.end, part),
                    ),
                }
            })
        })?;
        for (entry, number) in index::entries(layout, earlier.last_end).zip(earlier.size.parts..) {
            let Entry { end, padding_before, offset, origin, line, hash } = entry?;
            let item = Item { padding_before, offset, origin, line, hash, ..Item::default() };
            let writer = (number / FILE_ENTRIES) as usize % lane.count;
            outbox.push(writer, order(ENTRY, writer, end, item))?;
        }
    }
    lane.send(outbox)
}

/// An address, a length, the split and the place there, and the lane that writes it.
type Move = [u64; 5];

pub(super) fn spread(lane: &mut Lane) -> Result<()> {
    let (scratch, unit_bytes) = (lane.scratch, lane.task.plan.unit().bytes() as u64);
    let (half, expected) =
        (&scratch.with_memory(scratch.room / 2), lane.inbox.bytes() / size_of::<Order>() as u64);
    let (mut moves, mut numbers) =
        (Sorter::<Move>::new(half, expected)?, Sorter::new(half, expected)?);
    let (mut entries, mut lengths, mut longest) =
        ([SpillVec::new(scratch)?, SpillVec::new(scratch)?], vec![0; lane.count], 0);
    let mut take = |Order { kind, split, writer, end, item }| {
        let (layout, Item { address, length, padding_before, offset, origin, line, hash, .. }) =
            (&mut lane.splits[usize::from(split)], item);
        match kind {
            ITEM => {
                if layout.items.len() == 0 {
                    *layout = Layout::starting_at(end - length, scratch)?;
                }
                layout.push(item)
            }
            MOVE => {
                lengths[writer as usize] += size_of::<RunHeader>() as u64 + length * unit_bytes;
                longest = length.max(longest);
                moves.push([address, length, split.into(), end - length, writer.into()])?;
                numbers.push(item.number)
            }
            _ => entries[usize::from(split)].push(Entry {
                end,
                padding_before,
                offset,
                origin,
                line,
                hash,
            }),
        }
    };
    lane.inbox.mail(|mail| mail.each(&mut take))?;
    lane.report.distinct_documents = numbers.count_distinct()?;
    let shardings = shardings(lane)?;
    for (split, layout) in lane.splits.iter().enumerate() {
        let (cut, size) = shardings[split];
        lane.output_writer.keep_list(&index_key(split), &entries[split])?;
        let mut shards = Records { layout, seq_len: lane.job.settings.seq_len }
            .shards(cut, size)
            .take(MAX_SHARDS + 1);
        lane.report.shards[split] = shards.try_fold(0, |count, shard| shard.map(|_| count + 1))?;
    }

    lane.job.budget.check_fits(scratch.room, "the longest document", longest * unit_bytes)?;
    let encoded = lane.task.task_output(ENCODE, lane.number)?;
    let mut tokens = Window { section: encoded.kept(TOKENS_KEY)?, start: 0, bytes: Vec::new() };
    lane.output_writer.mail(lengths, scratch.room / 4, |post| {
        moves.each(|[address, length, split, place, writer]| {
            lane.job.progress.interrupt.check()?;
            post(writer as usize, bytemuck::bytes_of::<RunHeader>(&[split, place, length]))?;
            post(
                writer as usize,
                tokens.get(address * unit_bytes..(address + length) * unit_bytes)?,
            )
        })
    })
}

/// Reads a section straight through, for ranges that may overlap but never begin earlier.
struct Window<'a> {
    section: Section<'a>,
    start: u64,
    bytes: Vec<u8>,
}

impl Window<'_> {
    fn get(&mut self, range: Range<u64>) -> Result<&[u8]> {
        let end = self.start + self.bytes.len() as u64;
        if range.start >= end {
            self.section.pass(range.start - end, |_| Ok(()))?;
            self.bytes.clear();
            self.start = range.start;
        } else if let stale @ STALE_BYTES.. = (range.start - self.start) as usize
            && stale > self.bytes.len() / 2
        {
            self.bytes.drain(..stale);
            self.start = range.start;
        }
        self.section.append(range.end.saturating_sub(end.max(range.start)), &mut self.bytes)?;
        Ok(&self.bytes[(range.start - self.start) as usize..(range.end - self.start) as usize])
    }
}
