//! A part of the log: the units of some segments back to back, and a record of each segment.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable};

use super::segment::Position;
use crate::Result;
use crate::base::error::IoContext;
use crate::base::failpoint::or_tiny;
use crate::base::hash;
use crate::base::ranges::ranges;
use crate::io::disk;
use crate::io::memory::Slab;

/// An address is a chunk's number, and then so many bits for a unit within it.
pub(super) const OFFSET_BITS: u32 = 40;

/// The chunk of an address, and the unit within it.
pub(super) fn split_address(address: u64) -> (u64, u64) {
    (address >> OFFSET_BITS, address % (1 << OFFSET_BITS))
}

/// Stands before the rest of a segment in `N.records`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    /// The checksum of all that follows it, up to the next header.
    pub checksum: u64,
    pub body_bytes: u64,
    pub start: Position,
    pub end: Position,
    pub input_stamp: u64,
    pub documents: u64,
    pub tokens: u64,
    pub line_breaks: u64,
    pub ids_at: u64,
    pub ids_bytes: u64,
    pub ids_checksum: u64,
    pub has_failed: u32,
    pub has_skips: u32,
}

impl Header {
    pub const BYTES: usize = size_of::<Self>();

    /// Puts this at the start of `record`, whose body is there already.
    pub fn seal(mut self, record: &mut [u8]) {
        self.body_bytes = (record.len() - Self::BYTES) as u64;
        record[..Self::BYTES].copy_from_slice(bytemuck::bytes_of(&self));
        let checksum = hash::of_bytes(&record[8..]);
        record[..8].copy_from_slice(&checksum.to_ne_bytes());
    }
}

pub(crate) struct Chunk {
    pub number: u64,
    pub ids: Spool,
    pub records: Spool,
}

/// The chunks that have files in `folder`, in order.
pub(super) fn numbers_in(folder: &Path) -> Result<Vec<u64>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        other => other.context("read it", folder)?,
    };
    let mut numbers = Vec::new();
    for entry in entries {
        let name = entry.context("read it", folder)?.file_name();
        let number = name.to_str().and_then(|name| name.split_once('.')?.0.parse::<u64>().ok());
        numbers.extend(number.filter(|number| number.leading_zeros() > OFFSET_BITS));
    }
    numbers.sort_unstable();
    numbers.dedup();
    Ok(numbers)
}

impl Chunk {
    pub fn on_disk(folder: &Path, number: u64) -> Self {
        let [ids, records] = ["ids", "records"].map(|extension| Spool {
            path: folder.join(format!("{number}.{extension}")),
            memory: None,
            len: 0,
            saved: 0,
        });
        Self { number, ids, records }
    }

    /// The bytes of ids and of records that a chunk takes, unless one segment has more.
    fn usual_bytes() -> [usize; 2] {
        or_tiny([64 << 20, 16 << 20], [6000, 6000])
    }

    /// The memory for the ids and the records of a chunk whose first segment has so many bytes.
    pub fn memory(ids_bytes: usize, record_bytes: usize) -> Result<[Slab<u8>; 2]> {
        let [usual_ids, usual_records] = Self::usual_bytes();
        let ids = Slab::new(usual_ids.max(ids_bytes))?;
        // Most jobs have too few bytes of records to fill a huge page.
        let new_slab =
            if record_bytes > ids_bytes / 8 { Slab::new } else { Slab::with_small_pages };
        Ok([ids, new_slab(usual_records.max(record_bytes))?])
    }

    pub fn has_space_for(&self, ids: &[u8], record: &[u8]) -> bool {
        let [ids_bytes, records_bytes] = Self::usual_bytes().map(|bytes| bytes as u64);
        self.ids.len + ids.len() as u64 <= ids_bytes
            && self.records.len + record.len() as u64 <= records_bytes
    }

    /// Ids come first, so that a record on disk has them there too.
    pub fn spools(&mut self) -> [&mut Spool; 2] {
        [&mut self.ids, &mut self.records]
    }

    /// The header and body at this offset, if they are whole.
    pub(super) fn record_at(&self, offset: u64) -> Result<Option<(Header, Cow<'_, [u8]>)>> {
        let Some(left) = self.records.len.checked_sub(offset + Header::BYTES as u64) else {
            return Ok(None);
        };
        let mut header = Header::zeroed();
        self.records.read(offset, bytemuck::bytes_of_mut(&mut header))?;
        if let Some(memory) = &self.records.memory {
            // This run has made it, so it needs no check.
            let body = &memory[offset as usize + Header::BYTES..][..header.body_bytes as usize];
            return Ok(Some((header, body.into())));
        }
        let mut record = vec![0; Header::BYTES + header.body_bytes.min(left) as usize];
        self.records.read(offset, &mut record)?;
        let is_whole = hash::of_bytes(&record[8..]) == header.checksum;
        record.drain(..Header::BYTES);
        Ok(is_whole.then_some((header, record.into())))
    }
}

/// Bytes that are in memory, in a file, or both.
pub(crate) struct Spool {
    pub path: PathBuf,
    pub memory: Option<Slab<u8>>,
    pub len: u64,
    saved: u64,
}

impl Spool {
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.memory {
            Some(memory) => memory.extend(bytes),
            None if bytes.is_empty() => {}
            None => disk::write_at(&self.path, self.len, bytes)?,
        }
        self.len += bytes.len() as u64;
        Ok(())
    }

    /// Writes the bytes that are only in memory to the file.
    pub fn save(&mut self) -> Result<()> {
        if let Some(memory) = self.memory.as_ref().filter(|_| self.saved < self.len) {
            disk::write_at(&self.path, self.saved, &memory[self.saved as usize..])?;
            self.saved = self.len;
        }
        Ok(())
    }

    /// [Lets go](disk::let_go) of the file's cached pages.
    pub fn let_go(&self) {
        if let Ok(file) = File::open(&self.path) {
            disk::let_go(&file, 0, self.len);
        }
    }

    pub fn copy(&self, place: Range<u64>, out: &mut dyn Write) -> Result<()> {
        let copied = match &self.memory {
            _ if place.is_empty() => Ok(()),
            Some(memory) => out.write_all(&memory[place.start as usize..place.end as usize]),
            None => ranges(place, 1 << 20).try_for_each(|block| {
                let mut bytes = vec![0; (block.end - block.start) as usize];
                self.read(block.start, &mut bytes).map_err(io::Error::other)?;
                out.write_all(&bytes)
            }),
        };
        copied.context("copy it", &self.path)
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let Some(memory) = &self.memory else {
            let read = File::open(&self.path).and_then(|file| disk::read_at(&file, offset, bytes));
            return read.context("read it", &self.path);
        };
        bytes.copy_from_slice(&memory[offset as usize..][..bytes.len()]);
        Ok(())
    }
}
