//! Writes a shard's ids back to back, and its loss mask beside them, in one pass over its tokens.
//!
//! The threads fill buffers that are aligned with the file's blocks, so that those can be written
//! at their offsets with no further copy. They also take the sums for its checksum.

use std::io;
use std::ops::Range;

use super::piece::convert;
use super::shard::{Shard, Stream};
use super::write::{Files, Out, Task, max_batch_tokens};
use crate::Result;
use crate::base::failpoint::or_tiny;
use crate::base::file_checksum::BlockSums;
use crate::base::parallel;
use crate::base::ranges::ranges;
use crate::io::direct::ALIGNMENT;
use crate::io::memory::Slab;
use crate::job::Dtype;
use crate::output::folder::StagedFile;

const MAX_PIECE_TOKENS: u64 = 1 << 21;
/// A piece is filled and summed in slices of this size, each a task. A slice is still in the
/// processor's cache when it is summed, and no thread is left with much once the others are done.
const SLICE_BYTES: u64 = 256 << 10;
const HUGE_PAGE_BYTES: u64 = 2 << 20;
/// The memory for each token of a piece whose code points must become ids, besides its buffer.
const CODE_POINT_BYTES: u64 = 5;

/// A buffer with the ids of these tokens at its start, and any mask after the space for all ids.
struct ArrayPiece {
    tokens: Range<u64>,
    buffer: Slab<u8>,
    /// For each slice, the sums of its ids and of its mask.
    sums: Vec<[BlockSums; 2]>,
}

/// How the pieces of one array are made.
struct Array<'a> {
    stream: &'a Stream<'a>,
    dtype: Dtype,
    id_bytes: u64,
    piece_tokens: u64,
    header_bytes: u64,
    first_token: u64,
}

impl Files<'_> {
    /// Adds a file of `header`, and then the shard's ids.
    pub fn add_array(
        &mut self,
        path: &str,
        header: &[u8],
        shard: &Shard,
        dtype: Dtype,
    ) -> Result<()> {
        self.add_array_after(path, header.len() as u64, |out| out.write_all(header), shard, dtype)
    }

    /// As [`Self::add_array`], for a header that is too large to hold.
    pub fn add_array_after(
        &mut self,
        path: &str,
        header_bytes: u64,
        write_header: impl FnOnce(Out) -> io::Result<()>,
        shard: &Shard,
        dtype: Dtype,
    ) -> Result<()> {
        let (stream, array) = (shard.stream, Array::new(shard, header_bytes, dtype));
        let mut ids = StagedFile::open(self.folder, path)?;
        let mut mask =
            self.mask_path.as_ref().map(|path| StagedFile::open(self.folder, path)).transpose()?;
        if ids.bytes() == 0 {
            ids.change(|file| write_header(file))?;
        }
        let ids_done = (ids.bytes() - header_bytes) / array.id_bytes;
        let done = mask.as_ref().map_or(ids_done, |mask| mask.bytes().min(ids_done));

        // The first piece ends where a block of the file does.
        let first = shard.tokens.start + done;
        let to_block = array.offset_of(first).wrapping_neg() % ALIGNMENT as u64 / array.id_bytes;
        let aligned = (first + to_block).min(shard.tokens.end);
        let pieces = ranges(first..aligned, array.piece_tokens)
            .chain(ranges(aligned..shard.tokens.end, array.piece_tokens));
        let memory_bytes = array.piece_tokens * Array::token_bytes(stream, dtype);
        array.map_buffers(shard.tokens.end - first, memory_bytes)?;
        let tasks = pieces.map(|tokens| Ok(Task { tokens, memory_bytes, input: () }));

        let mut last_checkpoint = first;
        let mut append = |batch: Vec<ArrayPiece>| {
            let Some((first, last)) = batch.first().zip(batch.last()) else { return Ok(()) };
            let Range { start, end } = first.tokens.start..last.tokens.end;
            let blocks = Vec::from_iter(batch.iter().map(|piece| array.ids_in(piece)));
            let sums = batch.iter().flat_map(|piece| &piece.sums);
            ids.change(|file| {
                file.append_blocks(array.offset_of(start), blocks, sums.clone().map(|[own, _]| own))
            })?;
            if let Some(mask) = &mut mask {
                let blocks = batch.iter().map(|piece| array.mask_in(piece)).collect();
                let (offset, sums) = (start - shard.tokens.start, sums.map(|[_, own]| own));
                mask.change(|file| file.append_blocks(offset, blocks, sums))?;
            }
            stream
                .spare_buffers
                .lock()
                .unwrap()
                .extend(batch.into_iter().map(|piece| piece.buffer));
            if end - last_checkpoint >= max_batch_tokens() && end < shard.tokens.end {
                last_checkpoint = end;
                mask.iter_mut()
                    .chain([&mut ids])
                    .try_for_each(|file| file.change(StagedFile::checkpoint))?;
                // Files that are written beside this one may still need earlier tokens.
                if stream.files_at_once == 1 {
                    stream.tokens.release(stream.split, end)?;
                }
            }
            Ok::<_, crate::Error>(())
        };
        let appended = stream.in_batches(
            tasks,
            |tokens, ()| array.make(tokens),
            |batch| append(batch).map_err(io::Error::other),
        );
        ids.change(|_| appended)?;
        self.written.push(ids.finish()?);
        self.mask = mask.map(StagedFile::finish).transpose()?;
        Ok(())
    }
}

impl<'a> Array<'a> {
    fn new(shard: &'a Shard, header_bytes: u64, dtype: Dtype) -> Self {
        let (stream, first_token) = (shard.stream, shard.tokens.start);
        let id_bytes = Self::id_bytes(stream, dtype);
        let most_tokens = stream.piece_tokens(Self::token_bytes(stream, dtype), MAX_PIECE_TOKENS);
        // A buffer of whole huge pages takes far fewer faults, and less work in a direct write.
        let huge_page_tokens = HUGE_PAGE_BYTES / id_bytes;
        let piece_tokens = match most_tokens {
            tokens if tokens >= huge_page_tokens => tokens - tokens % huge_page_tokens,
            tokens if tokens >= huge_page_tokens / 2 => huge_page_tokens,
            tokens => tokens - tokens % ALIGNMENT as u64,
        };
        Self { stream, dtype, id_bytes, piece_tokens, header_bytes, first_token }
    }

    /// Text is written a byte at a time, whatever the type.
    fn id_bytes(stream: &Stream, dtype: Dtype) -> u64 {
        stream.unit().width.map_or(1, |_| dtype.width().bytes() as u64)
    }

    /// The memory for each token of a piece: two buffers, since one is filled while one is written.
    fn token_bytes(stream: &Stream, dtype: Dtype) -> u64 {
        let buffer_bytes = Self::id_bytes(stream, dtype) + u64::from(stream.unit().has_mask);
        2 * buffer_bytes + if stream.ids_of_codes.is_some() { CODE_POINT_BYTES } else { 0 }
    }

    fn mask_offset(&self) -> usize {
        (self.piece_tokens * self.id_bytes) as usize
    }

    fn ids_in<'p>(&self, ArrayPiece { tokens, buffer, .. }: &'p ArrayPiece) -> &'p [u8] {
        &buffer[..((tokens.end - tokens.start) * self.id_bytes) as usize]
    }

    fn mask_in<'p>(&self, piece: &'p ArrayPiece) -> &'p [u8] {
        &piece.buffer[self.mask_offset()..]
    }

    /// Where the id of a token is in its file.
    fn offset_of(&self, token: u64) -> u64 {
        self.header_bytes + (token - self.first_token) * self.id_bytes
    }

    fn buffer_bytes(&self, tokens: u64) -> usize {
        self.mask_offset() + if self.stream.unit().has_mask { tokens as usize } else { 0 }
    }

    /// Maps the buffers for so many tokens before the threads start, since one that maps memory
    /// holds up the others. A buffer takes no memory until it is used.
    fn map_buffers(&self, tokens: u64, piece_bytes: u64) -> Result<()> {
        let in_two_batches = 2 * self.stream.pieces_in_batch(self.piece_tokens, piece_bytes);
        let mut spare = self.stream.spare_buffers.lock().unwrap();
        while (spare.len() as u64) < in_two_batches.min(tokens / self.piece_tokens) {
            spare.insert(0, Slab::new(self.buffer_bytes(self.piece_tokens))?);
        }
        Ok(())
    }

    fn make(&self, tokens: Range<u64>) -> io::Result<ArrayPiece> {
        let spare = self.stream.spare_buffers.lock().unwrap().pop();
        let new = || Slab::new(self.buffer_bytes(self.piece_tokens));
        let mut buffer = spare.map_or_else(new, Ok).map_err(io::Error::other)?;
        buffer.set_len(self.buffer_bytes(tokens.end - tokens.start));
        let (mut ids, mut mask) = buffer.split_at_mut(self.mask_offset());
        let slices =
            ranges(tokens.clone(), or_tiny(SLICE_BYTES / self.id_bytes, 1500)).map(|own| {
                let count = (own.end - own.start) as usize;
                let ids = ids.split_off_mut(..count * self.id_bytes as usize);
                let mask = mask.split_off_mut(..count).unwrap_or_default();
                (own, ids.expect("the buffer holds a whole piece"), mask)
            });
        let sums = parallel::map(slices, |(own, ids, mask)| {
            self.fill(own.clone(), ids, mask)?;
            let mask_sums = BlockSums::of(own.start - self.first_token, mask);
            Ok::<_, io::Error>([BlockSums::of(self.offset_of(own.start), ids), mask_sums])
        })?;
        Ok(ArrayPiece { tokens, buffer, sums })
    }

    /// `ids` and any `mask` have just the space for these tokens.
    fn fill(&self, tokens: Range<u64>, mut ids: &mut [u8], mask: &mut [u8]) -> io::Result<()> {
        let (stream, unit, mut mask) = (self.stream, self.stream.unit(), mask.iter_mut());
        let mut append = |run: &[u8]| {
            let own = ids.split_off_mut(..run.len() / unit.bytes() * self.id_bytes as usize);
            convert(unit, run, self.dtype, own.expect("each token has its space"));
            if unit.has_mask {
                unit.mask(run).zip(&mut mask).for_each(|(byte, out)| *out = byte);
            }
        };
        match stream.ids_of_codes {
            Some(_) => stream.piece(tokens).map(|piece| append(&piece.units)),
            None => stream.tokens.gather(stream.split, tokens, append).map_err(io::Error::other),
        }
    }
}
