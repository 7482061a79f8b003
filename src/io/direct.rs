//! Writes large blocks straight from our memory to the disk, several at a time.
//!
//! An ordinary write copies into the page cache while it holds the file's lock, so one file takes
//! no more than one core can copy. A direct write copies nothing, and shares the lock.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Mutex;

use super::disk::Output;

/// A direct write's address, offset and length must be multiples of this.
pub(crate) const ALIGNMENT: usize = 4096;
/// So many writes are under way at once. They wait for the disk, so they have threads of their own.
const QUEUE_DEPTH: usize = 4;

/// A second handle on a file that is being written.
pub(crate) struct DirectFile(Output);

impl DirectFile {
    /// `None` where the system or the file system has no direct writes.
    #[cfg(target_os = "linux")]
    pub fn open(path: &Path) -> Option<Self> {
        use rustix::fs::{Mode, OFlags};
        let flags = OFlags::WRONLY | OFlags::DIRECT | OFlags::CLOEXEC;
        Some(Self(Output(rustix::fs::open(path, flags, Mode::empty()).ok()?.into())))
    }

    #[cfg(not(target_os = "linux"))]
    pub fn open(_: &Path) -> Option<Self> {
        None
    }

    /// Writes `blocks` one after the other from `offset` on, while this thread runs `meanwhile`.
    /// What is not aligned goes through `buffered`, the file's ordinary handle.
    pub fn write_blocks(
        &self,
        buffered: &Output,
        offset: u64,
        blocks: &[&[u8]],
        meanwhile: impl FnOnce(),
    ) -> io::Result<()> {
        let mut end = offset;
        let writes = Vec::from_iter(blocks.iter().map(|&block| {
            end += block.len() as u64;
            (end - block.len() as u64, block)
        }));
        // Writes that extend a file take turns, so it gets its size first. A failure shows in them.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fallocate(
            &buffered.0,
            rustix::fs::FallocateFlags::empty(),
            offset,
            end - offset,
        );
        let queue = Mutex::new(writes.into_iter());
        let drain_queue = || loop {
            let Some((offset, block)) = queue.lock().unwrap().next() else { return Ok(()) };
            self.write_block(buffered, offset, block)?;
        };
        std::thread::scope(|scope| {
            // This thread does the writes of any that cannot start.
            let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, drain_queue).ok();
            let writers = Vec::from_iter((0..QUEUE_DEPTH.min(blocks.len())).filter_map(spawn));
            meanwhile();
            drain_queue()?;
            writers.into_iter().try_for_each(|writer| writer.join().expect("a write cannot panic"))
        })
    }

    fn write_block(&self, buffered: &Output, offset: u64, block: &[u8]) -> io::Result<()> {
        let is_aligned = offset.is_multiple_of(ALIGNMENT as u64)
            && block.as_ptr().addr().is_multiple_of(ALIGNMENT);
        let mut direct_bytes = if is_aligned { block.len() - block.len() % ALIGNMENT } else { 0 };
        match self.0.write_at(offset, &block[..direct_bytes]) {
            // Some file systems accept the flag, and then need a coarser alignment.
            Err(error) if error.kind() == ErrorKind::InvalidInput => direct_bytes = 0,
            outcome => outcome?,
        }
        buffered.write_at(offset + direct_bytes as u64, &block[direct_bytes..])
    }
}
