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
use crate::base::file_checksum::BlockSums;
use crate::base::ranges::ranges;
use crate::io::direct::ALIGNMENT;
use crate::io::memory::Slab;
use crate::job::Dtype;
use crate::output::folder::StagedFile;

const MAX_PIECE_TOKENS: u64 = 1 << 21;
const HUGE_PAGE_BYTES: u64 = 2 << 20;
/// The memory for each token of a piece whose code points must become ids, besides its buffer.
const CODE_POINT_BYTES: u64 = 5;

/// A buffer with the ids of these tokens at its start, and any mask after the space for all ids.
struct ArrayPiece {
    tokens: Range<u64>,
    buffer: Slab<u8>,
    /// For the checksums of the ids and of the mask.
    sums: [BlockSums; 2],
}

/// How the pieces of one array are made.
struct Array<'a> {
    stream: &'a Stream<'a>,
    dtype: Dtype,
    id_bytes: u64,
    piece_tokens: u64,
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
        let (stream, array) = (shard.stream, Array::new(shard.stream, dtype));
        let mut ids = StagedFile::open(self.folder, path)?;
        let mut mask =
            self.mask_path.as_ref().map(|path| StagedFile::open(self.folder, path)).transpose()?;
        if ids.bytes() == 0 {
            ids.change(|file| write_header(file))?;
        }
        let ids_done = (ids.bytes() - header_bytes) / array.id_bytes;
        let done = mask.as_ref().map_or(ids_done, |mask| mask.bytes().min(ids_done));
        let offset_of = |token: u64| header_bytes + (token - shard.tokens.start) * array.id_bytes;

        // The first piece ends where a block of the file does.
        let first = shard.tokens.start + done;
        let to_block = offset_of(first).wrapping_neg() % ALIGNMENT as u64 / array.id_bytes;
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
            let blocks = batch
                .iter()
                .map(|piece| (array.ids_in(&piece.buffer, &piece.tokens), &piece.sums[0]))
                .collect();
            ids.change(|file| file.append_blocks(offset_of(start), blocks))?;
            if let Some(mask) = &mut mask {
                let blocks = batch
                    .iter()
                    .map(|piece| (array.mask_in(&piece.buffer), &piece.sums[1]))
                    .collect();
                mask.change(|file| file.append_blocks(start - shard.tokens.start, blocks))?;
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
            |tokens, ()| {
                let buffer = array.fill(tokens.clone())?;
                let sums = [
                    BlockSums::of(offset_of(tokens.start), array.ids_in(&buffer, &tokens)),
                    BlockSums::of(tokens.start - shard.tokens.start, array.mask_in(&buffer)),
                ];
                Ok(ArrayPiece { tokens, buffer, sums })
            },
            |batch| append(batch).map_err(io::Error::other),
        );
        ids.change(|_| appended)?;
        self.written.push(ids.finish()?);
        self.mask = mask.map(StagedFile::finish).transpose()?;
        Ok(())
    }
}

impl<'a> Array<'a> {
    fn new(stream: &'a Stream, dtype: Dtype) -> Self {
        let id_bytes = Self::id_bytes(stream, dtype);
        let most_tokens = stream.piece_tokens(Self::token_bytes(stream, dtype), MAX_PIECE_TOKENS);
        // A buffer of whole huge pages takes far fewer faults, and less work in a direct write.
        let huge_page_tokens = HUGE_PAGE_BYTES / id_bytes;
        let piece_tokens = match most_tokens {
            tokens if tokens >= huge_page_tokens => tokens - tokens % huge_page_tokens,
            tokens if tokens >= huge_page_tokens / 2 => huge_page_tokens,
            tokens => tokens - tokens % ALIGNMENT as u64,
        };
        Self { stream, dtype, id_bytes, piece_tokens }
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

    fn ids_in<'b>(&self, buffer: &'b [u8], tokens: &Range<u64>) -> &'b [u8] {
        &buffer[..((tokens.end - tokens.start) * self.id_bytes) as usize]
    }

    fn mask_in<'b>(&self, buffer: &'b [u8]) -> &'b [u8] {
        &buffer[self.mask_offset()..]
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

    fn fill(&self, tokens: Range<u64>) -> io::Result<Slab<u8>> {
        let (stream, unit) = (self.stream, self.stream.unit());
        let capacity = self.buffer_bytes(self.piece_tokens);
        let spare = stream.spare_buffers.lock().unwrap().pop();
        let mut buffer = spare.map_or_else(|| Slab::new(capacity), Ok).map_err(io::Error::other)?;
        buffer.set_len(self.buffer_bytes(tokens.end - tokens.start));
        let (mut ids, mask) = buffer.split_at_mut(self.mask_offset());
        let mut mask = mask.iter_mut();
        let mut append = |run: &[u8]| {
            let own = ids.split_off_mut(..run.len() / unit.bytes() * self.id_bytes as usize);
            convert(unit, run, self.dtype, own.expect("the buffer holds a whole piece"));
            if unit.has_mask {
                unit.mask(run).zip(&mut mask).for_each(|(byte, out)| *out = byte);
            }
        };
        match stream.ids_of_codes {
            Some(_) => append(&stream.piece(tokens.clone())?.units),
            None => stream
                .tokens
                .gather(stream.split, tokens.clone(), append)
                .map_err(io::Error::other)?,
        }
        Ok(buffer)
    }
}
