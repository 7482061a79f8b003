//! Writing files in pieces, on all threads.

use std::io::{self, Write};
use std::ops::Range;

use rayon::prelude::*;

use super::shard::{PIECE_TOKENS, Shard};
use crate::Result;
use crate::config::Dtype;
use crate::manifest::FileInfo;
use crate::store::Folder;

pub(in crate::format) type Out<'a> = &'a mut (dyn Write + Send);

/// Stages files, and lists them in order.
pub(crate) struct Files<'a> {
    folder: &'a Folder,
    pub written: Vec<FileInfo>,
}

impl<'a> Files<'a> {
    pub fn new(folder: &'a Folder) -> Self {
        Self { folder, written: Vec::new() }
    }

    pub fn add(&mut self, path: &str, write: impl FnOnce(Out) -> io::Result<()>) -> Result<()> {
        self.written.push(self.folder.stage(path, write)?);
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
        self.add(path, |out| {
            out.write_all(header)?;
            in_pieces(shard, out, |piece, bytes| shard.stream.append(piece, dtype, bytes))
        })
    }

    pub fn add_mask(&mut self, path: &str, shard: &Shard) -> Result<()> {
        self.add(path, |out| {
            in_pieces(shard, out, |piece, bytes| shard.stream.append_mask(piece, bytes))
        })
    }
}

fn in_pieces(
    shard: &Shard,
    out: Out,
    make: impl Fn(Range<u64>, &mut Vec<u8>) + Sync,
) -> io::Result<()> {
    let make = |piece| {
        let mut bytes = Vec::new();
        make(piece, &mut bytes);
        bytes
    };
    in_order(ranges(shard.tokens.clone(), PIECE_TOKENS), make, |bytes| out.write_all(&bytes))
}

/// Writes what `make` appends for each record of `shard`. Its last argument is scratch space.
pub(in crate::format) fn each_record(
    shard: &Shard,
    out: Out,
    make: impl Fn(Range<u64>, &mut Vec<u8>, &mut Vec<u8>) + Sync,
) -> io::Result<()> {
    let make = |records: Range<usize>| {
        let (mut bytes, mut scratch) =
            (Vec::with_capacity(4 * PIECE_TOKENS.min(shard.len()) as usize), Vec::new());
        records.for_each(|number| make(shard.stream.record(number), &mut bytes, &mut scratch));
        bytes
    };
    in_order(shard.runs(PIECE_TOKENS / 2), make, |bytes| out.write_all(&bytes))
}

/// Makes a few pieces side by side while the last few are appended in order.
pub(crate) fn in_order<P: Send, T: Send>(
    mut pieces: impl Iterator<Item = P>,
    make: impl Fn(P) -> T + Sync,
    mut append: impl FnMut(T) -> io::Result<()> + Send,
) -> io::Result<()> {
    let mut made = Vec::new();
    loop {
        let next: Vec<_> = pieces.by_ref().take(2 * rayon::current_num_threads()).collect();
        if next.is_empty() && made.is_empty() {
            return Ok(());
        }
        let appended;
        (appended, made) = rayon::join(
            || made.into_iter().try_for_each(&mut append),
            || next.into_par_iter().with_max_len(1).map(&make).collect(),
        );
        appended?;
    }
}

pub(crate) fn ranges(whole: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    let starts = whole.clone().step_by(size.try_into().unwrap_or(usize::MAX));
    starts.map(move |start| start..whole.end.min(start.saturating_add(size)))
}

/// For a size that the format has only so many bits for.
pub(in crate::format) fn narrow<T: TryFrom<u64>>(value: u64) -> io::Result<T> {
    let message = "it would be too large for its format; lower --shard-tokens, or cut documents with --seq-len";
    value.try_into().map_err(|_| io::Error::other(message))
}
