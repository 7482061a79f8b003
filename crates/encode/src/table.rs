//! An array that is read at random. With small pages most reads would also miss the TLB, so it
//! asks for huge ones.

use std::alloc::{Layout, handle_alloc_error};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;

const HUGE_PAGE_BYTES: usize = 2 << 20;

pub(crate) struct Table<T> {
    memory: MmapMut,
    len: usize,
    values: PhantomData<T>,
}

impl<T: Pod> Table<T> {
    /// Zeros, as many as the next power of two from `len`.
    pub fn new(len: usize) -> Self {
        Self::exact(len.next_power_of_two())
    }

    /// Exactly `len` zeros, of which only the pages that are written take memory.
    pub fn with_small_pages(len: usize) -> Self {
        let layout = layout_of::<T>(len);
        let memory =
            MmapMut::map_anon(layout.size()).unwrap_or_else(|_| handle_alloc_error(layout));
        Self { memory, len, values: PhantomData }
    }

    /// Exactly `len` zeros.
    pub fn exact(len: usize) -> Self {
        Self { memory: zeroed_pages::<T>(len), len, values: PhantomData }
    }
}

fn layout_of<T>(len: usize) -> Layout {
    Layout::array::<T>(len).expect("tables are far smaller than the address space")
}

/// Memory for at least `len` values.
pub(crate) fn zeroed_pages<T>(len: usize) -> MmapMut {
    let layout = layout_of::<T>(len);
    let is_large = layout.size() >= HUGE_PAGE_BYTES / 2;
    let bytes =
        if is_large { layout.size().next_multiple_of(HUGE_PAGE_BYTES) } else { layout.size() };
    let memory = MmapMut::map_anon(bytes).unwrap_or_else(|_| handle_alloc_error(layout));
    #[cfg(target_os = "linux")]
    if is_large {
        let _only_a_hint = memory.advise(memmap2::Advice::HugePage);
    }
    memory
}

impl<T: Pod> Deref for Table<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.memory[..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Table<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.memory[..self.len * size_of::<T>()])
    }
}
