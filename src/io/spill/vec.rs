//! A list that is added to at its end, and read anywhere.

use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;

use bytemuck::Pod;

use super::Scratch;
use crate::Result;
use crate::base::error::IoContext;
use crate::io::disk::{self, Output};
use crate::io::memory::Slab;

/// The file is read and written in blocks of this size.
const BLOCK_BYTES: usize = 256 << 10;

pub(crate) struct SpillVec<T> {
    scratch: Scratch,
    /// Holds the first values, once there are too many for memory.
    file: Option<Output>,
    in_file: u64,
    /// The values that follow those in the file.
    tail: Slab<T>,
}

impl<T: Pod> SpillVec<T> {
    pub fn new(scratch: &Scratch) -> Result<Self> {
        let tail = Slab::for_list(Self::block(scratch))?;
        Ok(Self { scratch: scratch.clone(), file: None, in_file: 0, tail })
    }

    fn block(scratch: &Scratch) -> usize {
        scratch.holds::<T>(16).min(BLOCK_BYTES / size_of::<T>())
    }

    pub fn len(&self) -> u64 {
        self.in_file + self.tail.len() as u64
    }

    pub fn push(&mut self, value: T) -> Result<()> {
        self.extend(&[value])
    }

    #[inline]
    pub fn extend(&mut self, values: &[T]) -> Result<()> {
        if values.len() > self.tail.spare_capacity() {
            return self.grow_or_spill(values);
        }
        self.tail.extend(values);
        Ok(())
    }

    /// Appends a range of another list.
    pub fn extend_from(&mut self, other: &Self, places: Range<u64>) -> Result<()> {
        let mut values = other.values(places);
        while !values.unread.is_empty() {
            values.read_block()?;
            self.extend(&values.block)?;
        }
        Ok(())
    }

    fn grow_or_spill(&mut self, values: &[T]) -> Result<()> {
        self.scratch.interrupt.check()?;
        let (wanted, most) = (self.tail.len() + values.len(), self.scratch.holds::<T>(16));
        if self.file.is_none() && wanted <= most {
            let mut larger = Slab::for_list(most.min(wanted.max(4 * self.tail.capacity())))?;
            larger.extend(&self.tail);
            larger.extend(values);
            self.tail = larger;
            return Ok(());
        }
        self.spill(values).context("write a temporary file there", &self.scratch.folder)?;
        if self.tail.capacity() > Self::block(&self.scratch) {
            self.tail = Slab::for_list(Self::block(&self.scratch))?;
        }
        Ok(())
    }

    fn spill(&mut self, values: &[T]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(Output(tempfile::tempfile_in(&self.scratch.folder)?)),
        };
        file.0.seek(SeekFrom::Start(self.in_file * size_of::<T>() as u64))?;
        file.write_all(bytemuck::cast_slice(&self.tail))?;
        file.write_all(bytemuck::cast_slice(values))?;
        self.in_file += (self.tail.len() + values.len()) as u64;
        self.tail.set_len(0);
        Ok(())
    }

    pub fn pop(&mut self) -> Result<Option<T>> {
        let Some(last) = self.len().checked_sub(1) else {
            return Ok(None);
        };
        let value = self.get(last)?;
        self.in_file = self.in_file.min(last);
        self.tail.set_len((last - self.in_file) as usize);
        Ok(Some(value))
    }

    pub fn get(&self, at: u64) -> Result<T> {
        let mut value = [T::zeroed()];
        self.read(at, &mut value).map(|()| value[0])
    }

    /// Fills `values` with those from `start` on, which must be there.
    pub fn read(&self, start: u64, values: &mut [T]) -> Result<()> {
        let from_file = self.in_file.saturating_sub(start).min(values.len() as u64);
        let (early, late) = values.split_at_mut(from_file as usize);
        if let Some(Output(file)) = self.file.as_ref().filter(|_| from_file > 0) {
            disk::read_at(file, start * size_of::<T>() as u64, bytemuck::cast_slice_mut(early))
                .context("read a temporary file there", &self.scratch.folder)?;
        }
        let first = start.saturating_sub(self.in_file) as usize;
        late.copy_from_slice(&self.tail[first..first + late.len()]);
        Ok(())
    }

    pub fn all(&self) -> Values<'_, T> {
        self.values(0..self.len())
    }

    pub fn values(&self, places: Range<u64>) -> Values<'_, T> {
        self.in_blocks(places, Self::block(&self.scratch))
    }

    /// Reads up to `most` values at a time.
    pub(super) fn in_blocks(&self, places: Range<u64>, most: usize) -> Values<'_, T> {
        Values { list: self, unread: places, block: Vec::new(), next: 0, most }
    }

    /// Calls `visit` with all values, a run at a time.
    pub fn each_block<E>(
        &self,
        mut visit: impl FnMut(&[T]) -> Result<(), E>,
        failed: impl Fn(crate::Error) -> E,
    ) -> Result<(), E> {
        let mut values = self.all();
        while !values.unread.is_empty() {
            values.read_block().map_err(&failed)?;
            visit(&values.block)?;
        }
        Ok(())
    }

    /// The first place whose value is not `is_before`. All such values come first.
    pub fn partition_point(&self, is_before: impl Fn(&T) -> bool) -> Result<u64> {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low + (high - low) / 2;
            (low, high) =
                if is_before(&self.get(middle)?) { (middle + 1, high) } else { (low, middle) };
        }
        Ok(low)
    }
}

impl SpillVec<u8> {
    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        self.each_block(|bytes| out.write_all(bytes), io::Error::other)
    }
}

pub(crate) struct Values<'a, T> {
    list: &'a SpillVec<T>,
    unread: Range<u64>,
    block: Vec<T>,
    next: usize,
    most: usize,
}

impl<T: Pod> Values<'_, T> {
    /// Blocks start small, since many readers want only a few values.
    fn read_block(&mut self) -> Result<()> {
        self.list.scratch.interrupt.check()?;
        let count = (4 * self.block.len()).max(128).min(self.most) as u64;
        let count = count.min(self.unread.end - self.unread.start);
        self.block.reserve_exact((count as usize).saturating_sub(self.block.len()));
        self.block.resize(count as usize, T::zeroed());
        self.list.read(self.unread.start, &mut self.block)?;
        (self.unread.start, self.next) = (self.unread.start + count, 0);
        Ok(())
    }
}

impl<T: Pod> Iterator for Values<'_, T> {
    type Item = Result<T>;

    #[inline]
    fn next(&mut self) -> Option<Result<T>> {
        if self.next == self.block.len() {
            if self.unread.is_empty() {
                return None;
            }
            if let Err(error) = self.read_block() {
                (self.unread, self.next) = (0..0, self.block.len());
                return Some(Err(error));
            }
        }
        self.next += 1;
        Some(Ok(self.block[self.next - 1]))
    }
}
