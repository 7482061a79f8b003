//! Writing files in pieces, on all threads.

use std::io::{self, Write};
use std::ops::Range;

use rayon::prelude::*;

use super::piece::Piece;
use super::shard::{Shard, Stream};
use crate::Result;
use crate::base::failpoint::or_tiny;
use crate::base::ranges::ranges;
use crate::base::words::counted;
use crate::job::Dtype;
use crate::job::manifest::FileInfo;
use crate::output::folder::{self, Folder, StagedFile};

/// Threads make a file in pieces of at most about so many tokens.
const PIECE_TOKENS: u64 = 1 << 19;
/// A later run goes on within a large file, at a multiple of so many tokens.
const STEP_TOKENS: u64 = 1 << 27;
/// The memory for a token of a piece: as it is kept, as it is written, and in the piece before.
const ARRAY_TOKEN_BYTES: u64 = 12;
const RECORD_TOKEN_BYTES: u64 = 24;
/// A record costs about as much memory as so many tokens.
const RECORD_TOKENS: u64 = 16;

pub(in crate::output) type Out<'a> = &'a mut (dyn Write + Send);

/// Stages files, and lists them in order.
pub(crate) struct Files<'a> {
    folder: Option<&'a Folder>,
    pub written: Vec<FileInfo>,
}

impl<'a> Files<'a> {
    pub fn new(folder: Option<&'a Folder>) -> Self {
        Self { folder, written: Vec::new() }
    }

    pub fn add(&mut self, path: &str, write: impl FnOnce(Out) -> io::Result<()>) -> Result<()> {
        self.written.push(folder::stage(self.folder, path, |out| write(out))?);
        Ok(())
    }

    /// A file of `header`, and then the shard's ids back to back.
    pub fn add_array(
        &mut self,
        path: &str,
        header: &[u8],
        shard: &Shard,
        dtype: Dtype,
    ) -> Result<()> {
        self.add_array_after(path, header.len() as u64, |out| out.write_all(header), shard, dtype)
    }

    /// The same, for a header that is too large to hold.
    pub fn add_array_after(
        &mut self,
        path: &str,
        header_bytes: u64,
        write_header: impl FnOnce(Out) -> io::Result<()>,
        shard: &Shard,
        dtype: Dtype,
    ) -> Result<()> {
        let Stream { tokens, number, .. } = *shard.stream;
        let id_bytes = tokens.unit.width.map_or(1, |_| dtype.width().bytes() as u64);
        let write = |out: &mut StagedFile| {
            if out.bytes() == 0 {
                write_header(out)?;
            }
            let first = shard.tokens.start + (out.bytes() - header_bytes) / id_bytes;
            for step in ranges(first..shard.tokens.end, or_tiny(STEP_TOKENS, 5000)) {
                in_pieces(shard.stream, step.clone(), out, true, |_, piece| {
                    piece.into_array(dtype)
                })?;
                if step.end < shard.tokens.end {
                    out.checkpoint()?;
                    // The mask is written afterwards, from the same units.
                    if !tokens.unit.has_mask {
                        tokens.release(number, step.end).map_err(io::Error::other)?;
                    }
                }
            }
            Ok(())
        };
        folder::stage(self.folder, path, write).map(|file| self.written.push(file))
    }

    pub fn add_mask(&mut self, path: &str, shard: &Shard) -> Result<()> {
        self.add(path, |out| {
            in_pieces(shard.stream, shard.tokens.clone(), out, false, |tokens, piece| {
                let mut mask = Vec::new();
                piece.append_mask(tokens, &mut mask);
                mask
            })
        })
    }
}

impl Stream<'_> {
    /// The memory for the pieces of one file.
    fn room(&self) -> u64 {
        self.tokens.placing.scratch.room / 8 * 3 / self.files_at_once as u64
    }

    /// Small enough for all threads to have some, where the size makes no difference to the file.
    fn piece_tokens(&self, token_bytes: u64) -> u64 {
        let each = self.room() / token_bytes / (2 * rayon::current_num_threads() as u64);
        each.clamp(1 << 14, PIECE_TOKENS)
    }

    fn advance(&self, tokens: &Range<u64>) {
        self.tokens
            .placing
            .progress
            .advance((tokens.end - tokens.start) * self.tokens.unit.bytes() as u64);
    }
}

fn in_pieces(
    stream: &Stream,
    tokens: Range<u64>,
    out: Out,
    is_counted: bool,
    make: impl Fn(Range<u64>, Piece) -> Vec<u8> + Sync,
) -> io::Result<()> {
    let make = |tokens: Range<u64>| {
        let piece = stream.piece(tokens.clone())?;
        if is_counted {
            stream.advance(&tokens);
        }
        Ok(make(tokens, piece))
    };
    let size = stream.piece_tokens(ARRAY_TOKEN_BYTES);
    let pieces = ranges(tokens, size).map(|piece| Ok((piece, size * ARRAY_TOKEN_BYTES)));
    in_order(pieces, stream.room(), make, |bytes| out.write_all(&bytes))
}

/// Appends what `make` makes of each record of `shard`, in runs. Its last argument is scratch space.
pub(in crate::output) fn each_record<T: Default + Send>(
    shard: &Shard,
    make: impl Fn(&Piece, Range<u64>, &mut T, &mut Vec<u8>) + Sync,
    append: impl FnMut(T) -> io::Result<()> + Send,
) -> io::Result<()> {
    let make = |_, run: &Shard, piece: Piece| {
        let (mut made, mut scratch) = Default::default();
        for place in run.places() {
            make(&piece, place?, &mut made, &mut scratch);
        }
        Ok(made)
    };
    let size = shard.stream.piece_tokens(RECORD_TOKEN_BYTES).min(PIECE_TOKENS / 2);
    each_run(shard, size, RECORD_TOKEN_BYTES, make, append)
}

/// Appends what `make` makes of each run of about `size` tokens, given its number. That takes
/// `token_bytes` of memory for each token.
pub(in crate::output) fn each_run<T: Send>(
    shard: &Shard,
    size: u64,
    token_bytes: u64,
    make: impl Fn(usize, &Shard, Piece) -> io::Result<T> + Sync,
    append: impl FnMut(T) -> io::Result<()> + Send,
) -> io::Result<()> {
    let stream = shard.stream;
    let largest = size.saturating_add(stream.records().longest()).min(stream.layout().end);
    let what = format!("writing {} at a time", counted(largest, "token"));
    let room = stream.tokens.placing.scratch.room;
    stream.budget.check_fits(room, &what, largest * token_bytes).map_err(io::Error::other)?;
    let runs = shard.runs(size, size / RECORD_TOKENS).enumerate().map(|(number, run)| {
        let run = run.map_err(io::Error::other)?;
        let bytes = run.len().max(run.record_count() * RECORD_TOKENS) * token_bytes;
        Ok(((number, run), bytes))
    });
    let make = |(number, run): (usize, Shard)| {
        stream.advance(&run.tokens);
        make(number, &run, stream.piece(run.tokens.clone())?)
    };
    in_order(runs, stream.room(), make, append)
}

/// Makes a few pieces side by side while the last few are appended in order. Each comes with the
/// memory that it takes.
fn in_order<P: Send, T: Send>(
    pieces: impl Iterator<Item = io::Result<(P, u64)>>,
    room: u64,
    make: impl Fn(P) -> io::Result<T> + Sync,
    mut append: impl FnMut(T) -> io::Result<()> + Send,
) -> io::Result<()> {
    let (mut pieces, mut made) = (pieces.peekable(), Vec::new());
    loop {
        let (mut next, mut bytes) = (Vec::new(), 0);
        while let Some(piece) = pieces.next_if(|piece| {
            let fits = piece.as_ref().is_ok_and(|(_, more)| bytes + more <= room);
            next.is_empty() || (fits && next.len() < 2 * rayon::current_num_threads())
        }) {
            let (piece, more) = piece?;
            bytes += more;
            next.push(piece);
        }
        if next.is_empty() && made.is_empty() {
            return Ok(());
        }
        let (appended, more) = rayon::join(
            || made.into_iter().try_for_each(&mut append),
            || next.into_par_iter().with_max_len(1).map(&make).collect::<io::Result<_>>(),
        );
        made = appended.and(more)?;
    }
}

/// For a size that the format has only so many bits for.
pub(in crate::output) fn narrow<T: TryFrom<u64>>(value: u64) -> io::Result<T> {
    let message = "it would be too large for its format; lower --shard-tokens, or cut documents with --seq-len";
    value.try_into().map_err(|_| io::Error::other(message))
}
