//! A list of fixed capacity, in memory that comes straight from the system. Unlike a `Vec`'s, it is
//! sure to go back there when it is dropped, which the cap relies on.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::base::words::sized;
use crate::{Error, Result};

pub(crate) struct Slab<T> {
    /// Its pages are taken only as they are written to.
    memory: MmapMut,
    capacity: usize,
    len: usize,
    values: PhantomData<T>,
}

impl<T: Pod> Slab<T> {
    pub fn new(capacity: usize) -> Result<Self> {
        let slab = Self::with_small_pages(capacity)?;
        // Huge pages spare most page faults. The system may ignore the hint.
        #[cfg(target_os = "linux")]
        if slab.memory.len() >= 2 << 20 {
            let _ = slab.memory.advise(memmap2::Advice::HugePage);
        }
        Ok(slab)
    }

    /// A slab of which little may be used, so that a huge page would be mostly waste.
    pub fn with_small_pages(capacity: usize) -> Result<Self> {
        let bytes = capacity.saturating_mul(size_of::<T>());
        let memory = MmapMut::map_anon(bytes).map_err(|error| Error::Memory {
            message: format!("the system refuses {} of memory: {error}", sized(bytes as u64)),
            hint: "lower --memory".into(),
        })?;
        Ok(Self { memory, capacity, len: 0, values: PhantomData })
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn spare_capacity(&self) -> usize {
        self.capacity - self.len
    }

    /// The values must fit in the capacity.
    pub fn extend(&mut self, values: &[T]) {
        let start = self.len;
        self.set_len(start + values.len());
        self[start..].copy_from_slice(values);
    }

    /// What comes into view is whatever was last there, or zeros.
    pub fn set_len(&mut self, len: usize) {
        assert!(len <= self.capacity, "a slab does not grow");
        self.len = len;
    }
}

impl<T: Pod> Deref for Slab<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.memory[..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Slab<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.memory[..self.len * size_of::<T>()])
    }
}
