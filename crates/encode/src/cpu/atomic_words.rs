//! Memory for a table that threads share.

use std::ops::Deref;
use std::sync::atomic::AtomicU64;

use memmap2::MmapRaw;

use crate::table::zeroed_pages;

/// Words that begin as zeros, in huge pages where the system has them.
pub(crate) struct AtomicWords {
    memory: MmapRaw,
    len: usize,
}

impl AtomicWords {
    /// As many as the next power of two from `len`.
    pub fn new(len: usize) -> Self {
        let len = len.next_power_of_two();
        Self { memory: zeroed_pages::<u64>(len).into(), len }
    }
}

impl Deref for AtomicWords {
    type Target = [AtomicU64];

    #[inline(always)]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned to a page, writable, at least `len` words long, and lives as
        // long as `self`. Any bits are a valid word, and nothing reaches them but through this slice.
        unsafe { std::slice::from_raw_parts(self.memory.as_mut_ptr().cast(), self.len) }
    }
}
