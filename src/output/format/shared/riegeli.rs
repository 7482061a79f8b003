//! Riegeli's chunks and blocks, the container under ArrayRecord. Integers are little-endian `u64`.
//!
//! ```text
//! chunk:         | hash of the next 32 | data length | hash of data | kind: 1, records: 7 | their bytes | data
//! block header:  | hash of the next 16 | distance from the chunk's start | distance to its end |
//! records' data: | codec: 1 | varint: length of sizes | a varint size for each record | the records |
//! ```
//!
//! A block header stands at every multiple of 64 KiB, and interrupts whatever is there.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use highway::{HighwayHash, HighwayHasher, Key};

use super::allowance::{Allowance, Decoding};
use super::example;
use super::read::{invalid, number, require, take};
use super::wire::{encode_varint, varint};
use super::write::Out;
use crate::io::spill::{Scratch, SpillVec};
use crate::io::stored::Stored;

pub(in crate::output) const BLOCK_BYTES: u64 = 1 << 16;
const BLOCK_HEADER_BYTES: u64 = 24;
const CHUNK_HEADER_BYTES: u64 = 40;
const BROTLI_WINDOW_BYTES: u64 = 16 << 20;
const CHUNK: &str = "a chunk of records";
const WRONG_HASH: &str = "a chunk has the wrong hash";

fn hasher() -> HighwayHasher {
    let (first, second) = (u64::from_le_bytes(*b"Riegeli/"), u64::from_le_bytes(*b"records\n"));
    HighwayHasher::new(Key([first, second, first, second]))
}

fn hash(bytes: &[u8]) -> u64 {
    hasher().hash64(bytes)
}

/// The hash of `words`, followed by the words themselves.
fn sealed(words: &[u64]) -> Vec<u8> {
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    [&hash(&bytes).to_le_bytes(), &bytes[..]].concat()
}

/// A whole chunk. Any thread can make one, since it does not depend on its place.
pub(in crate::output) fn chunk(kind: u8, records: u64, record_bytes: u64, data: &[u8]) -> Vec<u8> {
    [&sealed(&[data.len() as u64, hash(data), records << 8 | u64::from(kind), record_bytes]), data]
        .concat()
}

/// An uncompressed chunk of records.
pub(in crate::output) fn records_chunk(records: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let (mut sizes, mut data) = (Vec::new(), vec![0]);
    records.iter().for_each(|record| encode_varint(record.as_ref().len() as u64, &mut sizes));
    encode_varint(sizes.len() as u64, &mut data);
    data.extend(sizes);
    let records_start = data.len();
    records.iter().for_each(|record| data.extend_from_slice(record.as_ref()));
    chunk(b'r', records.len() as u64, (data.len() - records_start) as u64, &data)
}

/// An uncompressed chunk that may have more records than memory can hold.
pub(in crate::output) struct LongChunk {
    sizes: SpillVec<u8>,
    records: SpillVec<u8>,
    count: u64,
}

impl LongChunk {
    pub fn new(scratch: &Scratch) -> crate::Result<Self> {
        Ok(Self { sizes: SpillVec::new(scratch)?, records: SpillVec::new(scratch)?, count: 0 })
    }

    pub fn push(&mut self, record: &[u8]) -> io::Result<()> {
        let mut size = Vec::new();
        encode_varint(record.len() as u64, &mut size);
        self.count += 1;
        self.sizes
            .extend(&size)
            .and_then(|()| self.records.extend(record))
            .map_err(io::Error::other)
    }

    fn each_block(&self, mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let mut start = vec![0];
        encode_varint(self.sizes.len(), &mut start);
        visit(&start)?;
        self.sizes.each_block(&mut visit, io::Error::other)?;
        self.records.each_block(visit, io::Error::other)
    }
}

pub(in crate::output) struct Writer<'a> {
    pub out: Out<'a>,
    pub position: u64,
}

impl Writer<'_> {
    /// Appends a chunk, and returns where it starts.
    pub fn append(&mut self, chunk: &[u8]) -> io::Result<u64> {
        let place = self.place(chunk.len() as u64);
        self.write(chunk, &place).map(|()| place.start)
    }

    pub fn append_long(&mut self, chunk: &LongChunk) -> io::Result<u64> {
        let (mut bytes, mut hasher) = (0, hasher());
        chunk.each_block(|block| {
            bytes += block.len() as u64;
            hasher.append(block);
            Ok(())
        })?;
        let place = self.place(CHUNK_HEADER_BYTES + bytes);
        let kind = chunk.count << 8 | u64::from(b'r');
        self.write(&sealed(&[bytes, hasher.finalize64(), kind, chunk.records.len()]), &place)?;
        chunk.each_block(|block| self.write(block, &place)).map(|()| place.start)
    }

    /// The bytes that the next chunk will take up, with the block headers that will interrupt it.
    fn place(&self, chunk_bytes: u64) -> Range<u64> {
        let (start, usable) = (self.position, BLOCK_BYTES - BLOCK_HEADER_BYTES);
        let headers = (chunk_bytes + (start + usable - 1) % BLOCK_BYTES) / usable;
        start..start + chunk_bytes + BLOCK_HEADER_BYTES * headers
    }

    fn write(&mut self, mut bytes: &[u8], chunk: &Range<u64>) -> io::Result<()> {
        while !bytes.is_empty() {
            if self.position.is_multiple_of(BLOCK_BYTES) {
                self.out.write_all(&sealed(&[
                    self.position - chunk.start,
                    chunk.end - self.position,
                ]))?;
                self.position += BLOCK_HEADER_BYTES;
            }
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(room(self.position) as usize));
            self.out.write_all(part)?;
            self.position += part.len() as u64;
        }
        Ok(())
    }

    pub fn pad_to_block(&mut self) -> io::Result<()> {
        let zeros = match room(self.position) {
            BLOCK_BYTES => return Ok(()),
            room @ CHUNK_HEADER_BYTES.. => room - CHUNK_HEADER_BYTES,
            room => room + BLOCK_BYTES - BLOCK_HEADER_BYTES - CHUNK_HEADER_BYTES,
        };
        self.append(&chunk(b'p', 0, 0, &vec![0; zeros as usize])).map(drop)
    }
}

/// The bytes up to the next block.
fn room(position: u64) -> u64 {
    BLOCK_BYTES - position % BLOCK_BYTES
}

/// Reads chunks, passing over block headers.
pub(in crate::output) struct Reader<R> {
    file: BufReader<R>,
    position: u64,
}

impl<R: Read> Read for Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position.is_multiple_of(BLOCK_BYTES) {
            self.position += take(&mut self.file, BLOCK_HEADER_BYTES)?.len() as u64;
        }
        let read = self.file.by_ref().take(room(self.position)).read(buffer)?;
        self.position += read as u64;
        Ok(read)
    }
}

/// What a chunk's header says.
struct Header {
    data_bytes: u64,
    data_hash: u64,
    records: u64,
}

impl<R: Read + Seek> Reader<R> {
    pub fn new(file: R) -> Self {
        Self { file: BufReader::new(file), position: 0 }
    }

    /// Goes to the data of the chunk that starts at `offset`.
    fn enter(&mut self, offset: u64) -> io::Result<Header> {
        require(offset < 1 << 62, "a chunk lies past the end")?;
        if offset != self.position {
            self.position = self.file.seek(SeekFrom::Start(offset))?;
        }
        let header = take(&mut *self, CHUNK_HEADER_BYTES)?;
        let word = |index: usize| number(&header[8 * index..], 8);
        require(word(0)? == hash(&header[8..]), "a chunk's header has the wrong hash")?;
        require(header[24] == b'r', "a chunk is transposed, or holds no records")?;
        Ok(Header { data_bytes: word(1)?, data_hash: word(2)?, records: word(3)? >> 8 })
    }

    /// Calls `visit` with each record of the chunk that starts at `offset`, for as long as it wants
    /// more. Returns whether it still does.
    pub fn each_record(
        &mut self,
        offset: u64,
        allowance: &Allowance,
        mut visit: impl FnMut(&[u8]) -> io::Result<bool>,
    ) -> io::Result<bool> {
        let header = self.enter(offset)?;
        let _claim = allowance.hold(CHUNK, header.data_bytes)?;
        let data = take(&mut *self, header.data_bytes)?;
        require(header.data_hash == hash(&data), WRONG_HASH)?;
        for record in records_in([&data[..]; 2], header.records, allowance)? {
            if !visit(&record?)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The records of a chunk that has more than memory may hold.
pub(in crate::output) fn long_records(
    file: &Stored,
    offset: u64,
    allowance: &Allowance,
) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>> + use<>> {
    let open = || {
        let mut reader = Reader::new(file.cursor());
        reader.enter(offset).map(|header| (reader.take(header.data_bytes), header))
    };
    let ((mut data, header), mut hasher) = (open()?, hasher());
    io::copy(&mut data, &mut hasher)?;
    require(header.data_hash == hasher.finalize64(), WRONG_HASH)?;
    records_in([open()?.0, open()?.0], header.records, allowance)
}

/// Takes a chunk's data twice, to read the sizes beside the records.
fn records_in<'a, R: Read + 'a>(
    [mut sizes, mut joined]: [R; 2],
    count: u64,
    allowance: &Allowance,
) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>> + use<'a, R>> {
    let start =
        |data: &mut dyn Read| io::Result::Ok((number(&mut *data, 1)? as u8, read_varint(data)?));
    let ((codec, sizes_bytes), _) = (start(&mut sizes)?, start(&mut joined)?);
    io::copy(&mut joined.by_ref().take(sizes_bytes), &mut io::sink())?;
    let mut sizes = decompressed(codec, sizes.take(sizes_bytes), allowance)?;
    let mut joined = decompressed(codec, joined, allowance)?;
    let mut claim = allowance.hold("a record", 0)?;
    Ok((0..count).map(move |_| {
        let bytes = read_varint(&mut sizes)?;
        claim.grow_to(bytes.saturating_mul(example::GROWTH)).map_err(io::Error::other)?;
        take(&mut joined, bytes)
    }))
}

fn read_varint(reader: &mut dyn Read) -> io::Result<u64> {
    let mut bytes = [0; 10];
    for byte in &mut bytes {
        *byte = number(&mut *reader, 1)? as u8;
        if *byte < 0x80 {
            break;
        }
    }
    varint(&mut &bytes[..])
}

fn decompressed<'a>(
    codec: u8,
    mut part: impl Read + 'a,
    allowance: &Allowance,
) -> io::Result<Box<dyn Read + 'a>> {
    if codec == 0 {
        return Ok(Box::new(part));
    }
    let bytes = read_varint(&mut part)?;
    Ok(match codec {
        b'z' => Box::new(BufReader::new(allowance.unzstd(part)?.take(bytes))),
        b'b' => {
            let _claim = allowance.hold(CHUNK, bytes.min(BROTLI_WINDOW_BYTES))?;
            let decoder = brotli::Decompressor::new(part, 4096).take(bytes);
            Box::new(BufReader::new(Decoding { decoder, _claim }))
        }
        b's' => {
            let (_claim, mut packed) =
                (allowance.hold(CHUNK, bytes.saturating_mul(2))?, Vec::new());
            part.take(bytes.saturating_mul(2).saturating_add(64)).read_to_end(&mut packed)?;
            // Snappy cannot shrink anything so much, and its decoder allocates all at once.
            let unpacked = snap::raw::decompress_len(&packed)?;
            require(
                unpacked as u64 == bytes && unpacked <= 64 * packed.len(),
                "a chunk is not Snappy's",
            )?;
            let decoder = io::Cursor::new(snap::raw::Decoder::new().decompress_vec(&packed)?);
            Box::new(Decoding { decoder, _claim })
        }
        _ => return Err(invalid("a chunk has an unknown codec")),
    })
}
