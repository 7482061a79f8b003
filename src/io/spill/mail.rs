//! Values that one partition sends to the others, grouped by receiver as they are added.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::{Scratch, Sorter, SpillVec};
use crate::Result;

/// A receiver's values are spilled and read back in blocks of at most this size.
const MAX_BLOCK_BYTES: usize = 64 << 10;

/// The contents of an [`Outbox`], as bytes.
pub(crate) struct Mail {
    block_bytes: usize,
    /// The blocks of all receivers, in the order in which they filled up.
    full_blocks: SpillVec<u8>,
    receivers: Vec<Receiver>,
}

#[derive(Clone, Default)]
struct Receiver {
    block_numbers: Vec<u32>,
    open_block: Vec<u8>,
}

pub(crate) struct Outbox<T>(Mail, PhantomData<T>);

impl<T: Pod> Outbox<T> {
    pub fn new(receivers: usize, scratch: &Scratch) -> Result<Self> {
        let block_values =
            (scratch.holds::<T>(32) / receivers).clamp(1, MAX_BLOCK_BYTES / size_of::<T>());
        let mail = Mail {
            block_bytes: block_values * size_of::<T>(),
            full_blocks: SpillVec::new(scratch)?,
            receivers: vec![Receiver::default(); receivers],
        };
        Ok(Self(mail, PhantomData))
    }

    #[inline]
    pub fn push(&mut self, receiver: usize, value: T) -> Result<()> {
        self.append(receiver, bytemuck::bytes_of(&value))
    }

    /// `bytes` must fit in the receiver's open block.
    #[inline]
    fn append(&mut self, receiver: usize, bytes: &[u8]) -> Result<()> {
        let Mail { block_bytes, full_blocks, receivers } = &mut self.0;
        let Receiver { block_numbers, open_block } = &mut receivers[receiver];
        open_block.extend_from_slice(bytes);
        if open_block.len() == *block_bytes {
            block_numbers.push((full_blocks.len() / *block_bytes as u64) as u32);
            full_blocks.extend(open_block)?;
            open_block.clear();
        }
        Ok(())
    }

    pub fn into_mail(self) -> Mail {
        self.0
    }
}

/// Stands before each message: the count of its numbers, and of the bytes that follow those.
type MessageHeader = [u32; 2];

impl Outbox<u8> {
    /// Sends something of any length, for [`each_message`] to read.
    pub fn push_message(&mut self, receiver: usize, numbers: &[u64], bytes: &[u8]) -> Result<()> {
        let header: MessageHeader = [numbers.len() as u32, bytes.len() as u32];
        for mut part in [bytemuck::bytes_of(&header), bytemuck::cast_slice(numbers), bytes] {
            while !part.is_empty() {
                let space = self.0.block_bytes - self.0.receivers[receiver].open_block.len();
                let fitting;
                (fitting, part) = part.split_at(space.min(part.len()));
                self.append(receiver, fitting)?;
            }
        }
        Ok(())
    }
}

/// Calls `visit` with the numbers and the bytes of each message in the blocks that `each_block` gives.
pub(crate) fn each_message(
    each_block: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>,
    mut visit: impl FnMut(&[u64], &[u8]) -> Result<()>,
) -> Result<()> {
    let (mut unread, mut numbers) = (Vec::new(), Vec::new());
    each_block(&mut |block| {
        unread.extend_from_slice(block);
        let mut rest = &unread[..];
        while let Some((header, body)) = rest.split_at_checked(size_of::<MessageHeader>()) {
            let [count, bytes] = bytemuck::pod_read_unaligned::<MessageHeader>(header);
            let number_bytes = count as usize * size_of::<u64>();
            let Some((message, after)) = body.split_at_checked(number_bytes + bytes as usize)
            else {
                break;
            };
            numbers.clear();
            numbers.extend(
                message[..number_bytes].as_chunks().0.iter().copied().map(u64::from_ne_bytes),
            );
            visit(&numbers, &message[number_bytes..])?;
            rest = after;
        }
        unread.drain(..unread.len() - rest.len());
        Ok(())
    })
}

impl Mail {
    pub fn bytes_for(&self, receiver: usize) -> u64 {
        let Receiver { block_numbers, open_block } = &self.receivers[receiver];
        block_numbers.len() as u64 * self.block_bytes as u64 + open_block.len() as u64
    }

    /// Calls `visit` with blocks of whole values, in the order in which they were sent.
    pub fn each_block(
        &self,
        receiver: usize,
        visit: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let Receiver { block_numbers, open_block } = &self.receivers[receiver];
        let mut block = Vec::new();
        for &number in block_numbers {
            block.resize(self.block_bytes, 0);
            self.full_blocks.read(u64::from(number) * self.block_bytes as u64, &mut block)?;
            visit(&block)?;
        }
        visit(open_block)
    }
}

/// Puts one receiver's values in a sorter. `each_block` gives `bytes` of them, in whole values.
pub(crate) fn sorted_mail<T: Pod + Ord + Send>(
    bytes: u64,
    scratch: &Scratch,
    each_block: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>,
) -> Result<Sorter<T>> {
    let mut sorter = Sorter::new(scratch, bytes / size_of::<T>() as u64)?;
    each_block(&mut |block| {
        let mut values = block.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned);
        values.try_for_each(|value| sorter.push(value))
    })?;
    Ok(sorter)
}
