//! A list of fixed capacity, in memory that comes straight from the system. Unlike a `Vec`'s, it is
//! sure to go back there when it is dropped, which the cap relies on. Only a
//! [small list](Slab::for_list) comes from the allocator.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::base::words::sized;
use crate::{Error, Result};

const MAX_HEAP_BYTES: usize = 1 << 20;
/// A slab on the heap is zeroed so many words ahead of its values.
const GROWTH_WORDS: usize = 256;

pub(crate) struct Slab<T> {
    memory: Memory,
    capacity: usize,
    len: usize,
    values: PhantomData<T>,
}

enum Memory {
    /// Its pages are taken only as they are written to.
    Mapped(MmapMut),
    /// It grows as it is written to. Its words are aligned for any value.
    Heap(Vec<u128>),
}

impl<T: Pod> Slab<T> {
    /// A slab that comes from the allocator if it is small. Threads that map and unmap many small
    /// lists would wait for each other in the system.
    pub fn for_list(capacity: usize) -> Result<Self> {
        match capacity.saturating_mul(size_of::<T>()) {
            ..=MAX_HEAP_BYTES => {
                Ok(Self { memory: Memory::Heap(Vec::new()), capacity, len: 0, values: PhantomData })
            }
            _ => Self::new(capacity),
        }
    }

    pub fn new(capacity: usize) -> Result<Self> {
        let slab = Self::with_small_pages(capacity)?;
        // Huge pages spare most page faults. The system may ignore the hint.
        #[cfg(target_os = "linux")]
        if let Memory::Mapped(memory) = &slab.memory
            && memory.len() >= 2 << 20
        {
            let _ = memory.advise(memmap2::Advice::HugePage);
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
        Ok(Self { memory: Memory::Mapped(memory), capacity, len: 0, values: PhantomData })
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
        if let Memory::Heap(words) = &mut self.memory
            && size_of_val(&words[..]) < len * size_of::<T>()
        {
            Self::grow(words, len, self.capacity);
        }
    }

    #[cold]
    fn grow(words: &mut Vec<u128>, len: usize, capacity: usize) {
        let [wanted, most] =
            [len, capacity].map(|values| (values * size_of::<T>()).div_ceil(size_of::<u128>()));
        words.reserve_exact(most - words.len());
        words.resize((wanted + GROWTH_WORDS).min(most), 0);
    }
}

impl<T: Pod> Deref for Slab<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        let bytes = match &self.memory {
            Memory::Mapped(bytes) => &bytes[..],
            Memory::Heap(words) => bytemuck::cast_slice(words),
        };
        bytemuck::cast_slice(&bytes[..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Slab<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        let bytes = match &mut self.memory {
            Memory::Mapped(bytes) => &mut bytes[..],
            Memory::Heap(words) => bytemuck::cast_slice_mut(words),
        };
        bytemuck::cast_slice_mut(&mut bytes[..self.len * size_of::<T>()])
    }
}
