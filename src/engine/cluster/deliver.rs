//! Gets each item, its tokens and its entry of the index to the tasks that write them.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::encode::TOKENS_KEY;
use super::exchange::FileExchange;
use super::shared::TaskOutputWriter;
use super::steps::ENCODE;
use super::task::Task;
use super::write::{index_key, take_layouts, with_writer};
use crate::arrange::partition::Partition;
use crate::arrange::per_source;
use crate::base::ranges::range_of;
use crate::io::spill::{Sorter, SpillVec};
use crate::output::format::Cut;
use crate::work::index::{self, Entry, FILE_ENTRIES};
use crate::work::layout::{Item, Placed};
use crate::work::moves::{Move, MoveReader};
use crate::{Result, Split};

/// The kinds of [`Delivery`]: an item for the task that writes it, the same for the task that has
/// its tokens, and its entry for the task that writes that file of the index.
const ITEM: u16 = 0;
const MOVE: u16 = 1;
const ENTRY: u16 = 2;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Delivery {
    kind: u16,
    split: u16,
    /// The task that writes the item.
    writer: u32,
    end: u64,
    item: Item,
}

/// Stands before tokens in the mail.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RunHeader {
    pub split: u64,
    pub place: u64,
    pub length: u64,
}

/// Which task writes which tokens of a split. Each has whole shards.
struct Writers {
    tasks: usize,
    shard_tokens: u64,
    /// Shards begin only at multiples of this; or if `None`, only where an item does.
    step: Option<u64>,
    /// Where the last record or token begins.
    last_start: u64,
    /// The task that writes all that it holds, since that is the validation of whole sources.
    holder: Option<usize>,
}

impl Writers {
    fn new(split: usize, (cut, shard_tokens): (Cut, u64), partition: &Partition) -> Self {
        let whole = partition.whole[split];
        let holder = per_source::applies(partition, split).then_some(partition.number);
        let step = partition.job.settings.seq_len.or((cut != Cut::Records).then_some(1));
        let last_start =
            step.map_or(whole.last_item_start, |step| whole.size.tokens.saturating_sub(step));
        Self { tasks: partition.count(), shard_tokens, step, last_start, holder }
    }

    /// Calls `visit` with each task that writes some of an item, and the tokens that it does.
    fn divide(
        &self,
        mut tokens: Range<u64>,
        mut visit: impl FnMut(usize, Range<u64>) -> Result<()>,
    ) -> Result<()> {
        if let Some(holder) = self.holder {
            return visit(holder, tokens);
        }
        let shards = self.last_start / self.shard_tokens + 1;
        let task_at = |start: u64| {
            range_of(start.min(self.last_start) / self.shard_tokens, shards.into(), self.tasks)
        };
        let Some(step) = self.step else {
            return visit(task_at(tokens.start), tokens);
        };
        loop {
            let task = task_at(tokens.start / step * step);
            let next_shard =
                (u128::from(shards) * (task as u128 + 1)).div_ceil(self.tasks as u128) as u64;
            let end = match next_shard < shards {
                true => tokens.end.min((next_shard * self.shard_tokens).next_multiple_of(step)),
                false => tokens.end,
            };
            visit(task, tokens.start..end)?;
            tokens.start = end;
            if tokens.is_empty() {
                return Ok(());
            }
        }
    }
}

pub(super) fn send_items(partition: &mut Partition, task: &Task) -> Result<()> {
    let shardings = with_writer(partition, task, None, |writer| {
        Ok(Split::ALL.map(|split| writer.sharding(split)))
    })?;
    let (mut outbox, overview) = (partition.outbox()?, partition.overview);
    for (split, layout) in partition.take_splits()?.iter().enumerate() {
        let writers = Writers::new(split, shardings[split], partition);
        let mut send = |receiver, kind, writer: usize, end, item| {
            outbox.push(
                receiver,
                Delivery { kind, split: split as u16, writer: writer as u32, end, item },
            )
        };
        layout.each(|placed @ Placed { item, .. }| {
            let start = placed.place().start;
            writers.divide(placed.place(), |writer, tokens| {
                let part = item.slice(tokens.start - start..tokens.end - start);
                send(writer, ITEM, writer, tokens.end, part)?;
                if !item.is_padding() && part.length > 0 {
                    send(
                        overview.home_of(overview.numbering.original(&item)),
                        MOVE,
                        writer,
                        tokens.end,
                        part,
                    )?;
                }
                Ok(())
            })
        })?;
        let earlier = partition.earlier[split];
        for (entry, number) in
            index::entries(layout.iter(), earlier.last_document_end).zip(earlier.size.parts..)
        {
            let Entry { end, padding_before, offset, origin, line, hash } = entry?;
            let item = Item { padding_before, offset, origin, line, hash, ..Item::default() };
            let writer = (number / FILE_ENTRIES) as usize % partition.count();
            send(writer, ENTRY, writer, end, item)?;
        }
    }
    partition.send(outbox)
}

/// Takes the items that this task writes, and sends the tokens that it has encoded to their
/// writers. Returns how many shards of each split it writes.
pub(super) fn spread(
    partition: &mut Partition,
    exchange: &FileExchange,
    output: &mut TaskOutputWriter,
) -> Result<[usize; 2]> {
    let (scratch, unit_bytes) = (partition.scratch, exchange.task.plan.unit().bytes() as u64);
    let mut moves = Sorter::new(scratch, exchange.inbox.bytes() / size_of::<Delivery>() as u64)?;
    let (mut entries, mut lengths) =
        ([SpillVec::new(scratch)?, SpillVec::new(scratch)?], vec![0; partition.count()]);
    let mut take = |Delivery { kind, split, writer, end, item }| {
        let Item { address, length, padding_before, offset, origin, line, hash, .. } = item;
        let layout = &mut partition.state.splits[usize::from(split)];
        match kind {
            ITEM => {
                layout.start = end - length - layout.size.tokens;
                layout.push(item)
            }
            MOVE => {
                lengths[writer as usize] += size_of::<RunHeader>() as u64 + length * unit_bytes;
                moves.push(Move {
                    address,
                    length,
                    place: end - length,
                    split: split.into(),
                    writer,
                })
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
    exchange.inbox.mail(|mail| mail.each(&mut take))?;
    for (split, entries) in entries.into_iter().enumerate() {
        output.keep_list(&index_key(split), &entries)?;
    }
    let layouts = take_layouts(partition)?;
    let numbering = &partition.overview.numbering;
    let shards =
        with_writer(partition, exchange.task, None, |writer| writer.shards(&layouts, numbering))?;
    partition.state.splits = layouts.map(|mut joined| joined.stretches.remove(0));
    send_tokens(moves, lengths, exchange.task, scratch.budget_bytes / 4, output)?;
    Ok(shards.map(|shards| shards.len()))
}

/// Each writer gets `lengths` bytes of mail.
fn send_tokens(
    moves: Sorter<Move>,
    lengths: Vec<u64>,
    task: &Task,
    memory_bytes: u64,
    output: &mut TaskOutputWriter,
) -> Result<()> {
    let (encoded, unit_bytes) = (task.output_of(ENCODE, task.number)?, task.plan.unit().bytes());
    let mut tokens = encoded.kept(TOKENS_KEY)?;
    let all_bytes = tokens.bytes_left();
    let mut read = |address: u64, block: &mut [u8]| {
        task.progress.interrupt.check()?;
        let offset = address * unit_bytes as u64;
        match offset.checked_sub(all_bytes - tokens.bytes_left()) {
            Some(gap) => tokens.pass(gap, |_| Ok(()))?,
            None => tokens = encoded.kept_range(TOKENS_KEY, offset..all_bytes)?,
        }
        tokens.read(block)
    };
    let mut reader = MoveReader::new(unit_bytes);
    output.mail(lengths, memory_bytes, |post| {
        moves.each(|next @ Move { length, place, split, writer, .. }| {
            post(
                writer as usize,
                bytemuck::bytes_of(&RunHeader { split: split.into(), place, length }),
            )?;
            reader.read(&next, all_bytes / unit_bytes as u64, &mut read, |_, run| {
                post(writer as usize, run)
            })
        })
    })
}
