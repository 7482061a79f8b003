//! Sections of a file, in frames that are each checked before they are used.
//!
//! ```text
//! section:  | 16 KiB | checksum: u64 | 16 KiB | checksum | ... | the rest | checksum |
//! ```

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};

use bytemuck::Pod;

use super::SharedStore;
use crate::Result;
use crate::base::error::IoContext;
use crate::base::hash;
use crate::io::disk::{LET_GO_BYTES, Output, let_go};
use crate::io::spill::SpillVec;

pub(super) const FRAME_BYTES: usize = 16 << 10;
const CHECKSUM_BYTES: usize = 8;
const STORED_FRAME_BYTES: usize = FRAME_BYTES + CHECKSUM_BYTES;

/// The bytes that a section of this length takes in its file.
pub(super) fn stored_bytes(bytes: u64) -> u64 {
    bytes + bytes.div_ceil(FRAME_BYTES as u64) * CHECKSUM_BYTES as u64
}

/// Writes one section. Several can take turns at a file.
pub(super) struct Framer {
    offset: u64,
    /// What lies before this is on its way to the disk.
    sent: u64,
    /// Whole frames, and then the start of one.
    buffer: Vec<u8>,
    buffer_bytes: usize,
    pub bytes: u64,
}

impl Framer {
    pub fn new(offset: u64, buffer_bytes: usize) -> Self {
        let buffer_bytes = (buffer_bytes / STORED_FRAME_BYTES).clamp(1, 16) * STORED_FRAME_BYTES;
        Self { offset, sent: offset, buffer: Vec::new(), buffer_bytes, bytes: 0 }
    }

    pub fn write(&mut self, file: &mut Output, mut bytes: &[u8]) -> io::Result<()> {
        self.bytes += bytes.len() as u64;
        while !bytes.is_empty() {
            self.buffer.reserve_exact(self.buffer_bytes - self.buffer.len());
            let frame_left = FRAME_BYTES - self.buffer.len() % STORED_FRAME_BYTES;
            let taken;
            (taken, bytes) = bytes.split_at(frame_left.min(bytes.len()));
            self.buffer.extend_from_slice(taken);
            if taken.len() == frame_left {
                self.seal();
            }
            if self.buffer.len() == self.buffer_bytes {
                self.flush(file)?;
            }
        }
        Ok(())
    }

    fn seal(&mut self) {
        let frame = &self.buffer[self.buffer.len() / STORED_FRAME_BYTES * STORED_FRAME_BYTES..];
        if !frame.is_empty() {
            self.buffer.extend(hash::of_bytes(frame).to_le_bytes());
        }
    }

    fn flush(&mut self, file: &mut Output) -> io::Result<()> {
        file.0.seek(SeekFrom::Start(self.offset))?;
        file.write_all(&self.buffer)?;
        self.offset += self.buffer.len() as u64;
        self.buffer.clear();
        if let unsent @ LET_GO_BYTES.. = self.offset - self.sent {
            let_go(&file.0, std::mem::replace(&mut self.sent, self.offset), unsent);
        }
        Ok(())
    }

    pub fn finish(mut self, file: &mut Output) -> io::Result<()> {
        self.seal();
        self.flush(file)
    }
}

/// Reads a section of a task output, or several that follow one another.
pub(crate) struct Section<'a> {
    pub(super) store: &'a SharedStore,
    pub(super) name: &'a str,
    pub(super) body: Box<dyn Read + Send>,
    /// What is left of each section after the frame that is held.
    pub(super) lengths: VecDeque<u64>,
    pub(super) frame: Vec<u8>,
    pub(super) taken: usize,
}

impl Section<'_> {
    /// The next bytes, up to `most`. There are none only at the end.
    fn next(&mut self, most: u64) -> Result<&[u8]> {
        if self.is_at_end()? {
            return Ok(&[]);
        }
        let start = self.taken;
        self.taken += most.min((self.frame.len() - start) as u64) as usize;
        Ok(&self.frame[start..self.taken])
    }

    fn is_at_end(&mut self) -> Result<bool> {
        while self.taken == self.frame.len() {
            match self.lengths.pop_front() {
                None => return Ok(true),
                Some(0) => {}
                Some(left) => {
                    let bytes = left.min(FRAME_BYTES as u64);
                    self.lengths.push_front(left - bytes);
                    self.load(bytes as usize)?;
                }
            }
        }
        Ok(false)
    }

    fn load(&mut self, bytes: usize) -> Result<()> {
        self.frame.resize(bytes + CHECKSUM_BYTES, 0);
        match self.body.read_exact(&mut self.frame) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                return Err(self.store.damaged(self.name));
            }
            Err(error) => return Err(error).context("read it", self.store.path(self.name)),
            Ok(()) => {}
        }
        if self.frame[bytes..] != hash::of_bytes(&self.frame[..bytes]).to_le_bytes() {
            return Err(self.store.damaged(self.name));
        }
        self.frame.truncate(bytes);
        self.taken = 0;
        Ok(())
    }

    /// Calls `visit` with exactly so many bytes, a run at a time.
    pub fn pass(
        &mut self,
        mut bytes: u64,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        while bytes > 0 {
            let run = self.next(bytes)?;
            if run.is_empty() {
                return Err(self.store.damaged(self.name));
            }
            bytes -= run.len() as u64;
            visit(run)?;
        }
        Ok(())
    }

    /// Fills `out` with the next bytes.
    pub fn read(&mut self, out: &mut [u8]) -> Result<()> {
        let mut filled = 0;
        self.pass(out.len() as u64, |run| {
            out[filled..][..run.len()].copy_from_slice(run);
            filled += run.len();
            Ok(())
        })
    }

    pub fn append(&mut self, bytes: u64, out: &mut Vec<u8>) -> Result<()> {
        self.pass(bytes, |run| {
            out.extend_from_slice(run);
            Ok(())
        })
    }

    pub fn bytes_left(&self) -> u64 {
        self.lengths.iter().sum::<u64>() + (self.frame.len() - self.taken) as u64
    }

    /// Appends all of it.
    pub fn into_list(mut self, out: &mut SpillVec<u8>) -> Result<()> {
        self.pass(self.bytes_left(), |run| out.extend(run))
    }

    pub fn into_bytes(mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.bytes_left() as usize);
        self.append(self.bytes_left(), &mut bytes).map(|()| bytes)
    }

    /// `None` at the end.
    pub fn value<T: Pod>(&mut self) -> Result<Option<T>> {
        if self.is_at_end()? {
            return Ok(None);
        }
        let mut value = T::zeroed();
        self.read(bytemuck::bytes_of_mut(&mut value)).map(|()| Some(value))
    }

    pub fn each<T: Pod>(mut self, mut visit: impl FnMut(T) -> Result<()>) -> Result<()> {
        while let Some(value) = self.value()? {
            visit(value)?;
        }
        Ok(())
    }
}
