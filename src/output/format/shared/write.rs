//! Makes a file in pieces on all threads, and appends those in order.

use std::io::{self, Write};
use std::ops::Range;

use super::piece::Piece;
use super::shard::{Shard, Stream};
use crate::Result;
use crate::base::failpoint::or_tiny;
use crate::base::parallel;
use crate::base::words::counted;
use crate::job::manifest::FileInfo;
use crate::output::folder::{self, Folder};

/// A piece of a file of records has at most about so many tokens.
const RECORD_PIECE_TOKENS: u64 = 1 << 18;
/// The memory for a token of such a piece: as it is kept, as it is written, and in the piece before.
const RECORD_TOKEN_BYTES: u64 = 24;
/// A record costs about as much memory as so many tokens.
const RECORD_TOKENS: u64 = 16;

pub(in crate::output) type Out<'a> = &'a mut (dyn Write + Send);

/// The most tokens that are made at once. A later run goes on within an array in steps of this.
pub(super) fn max_batch_tokens() -> u64 {
    or_tiny(1 << 26, 4096)
}

/// Stages the files of one shard, and lists them in order.
pub(crate) struct Files<'a> {
    pub(super) folder: Option<&'a Folder>,
    pub(in crate::output::format) written: Vec<FileInfo>,
    /// The file for the loss mask of the shard's array, which is written along with that.
    pub(super) mask_path: Option<String>,
    pub(super) mask: Option<FileInfo>,
}

impl<'a> Files<'a> {
    pub fn new(folder: Option<&'a Folder>, mask_path: Option<String>) -> Self {
        Self { folder, written: Vec::new(), mask_path, mask: None }
    }

    pub fn add(&mut self, path: &str, write: impl FnOnce(Out) -> io::Result<()>) -> Result<()> {
        self.written.push(folder::stage(self.folder, path, |out| write(out))?);
        Ok(())
    }

    /// The data file comes first, and any mask last.
    pub fn into_list(self) -> Vec<FileInfo> {
        self.written.into_iter().chain(self.mask).collect()
    }
}

/// A range of tokens that is made into bytes by itself, and the memory that this takes.
pub(super) struct Task<T> {
    pub tokens: Range<u64>,
    pub memory_bytes: u64,
    pub input: T,
}

impl Stream<'_> {
    /// The memory for the pieces of one file.
    fn pieces_bytes(&self) -> u64 {
        self.scratch_for_one_file().budget_bytes / 4
    }

    fn batch_tokens(&self) -> u64 {
        self.tokens.max_span().min(max_batch_tokens())
    }

    /// The tokens in a piece, so that two pieces for each thread fit in memory. It is only for files
    /// whose bytes do not depend on the size of their pieces.
    pub(super) fn piece_tokens(&self, token_bytes: u64, most_tokens: u64) -> u64 {
        let for_all = (self.pieces_bytes() / token_bytes).min(self.batch_tokens());
        let each = for_all / (2 * rayon::current_num_threads() as u64);
        each.clamp(or_tiny(1 << 14, 1 << 12), most_tokens)
    }

    /// The most pieces of this size in one of the batches of [`Self::in_batches`].
    pub(super) fn pieces_in_batch(&self, tokens: u64, memory_bytes: u64) -> u64 {
        let fitting = (self.pieces_bytes() / memory_bytes).min(self.batch_tokens() / tokens);
        fitting.clamp(1, 2 * rayon::current_num_threads() as u64)
    }

    /// Makes a batch of pieces on all threads while `append` takes the batch before.
    pub(super) fn in_batches<T: Send, P: Send>(
        &self,
        tasks: impl Iterator<Item = io::Result<Task<T>>>,
        make: impl Fn(Range<u64>, T) -> io::Result<P> + Sync,
        mut append: impl FnMut(Vec<P>) -> io::Result<()> + Send,
    ) -> io::Result<()> {
        let (mut tasks, mut made) = (tasks.peekable(), Vec::new());
        let (most_bytes, most_tokens) = (self.pieces_bytes(), self.batch_tokens());
        loop {
            let (mut batch, mut bytes) = (Vec::<Task<T>>::new(), 0);
            while let Some(task) = tasks.next_if(|task| match (task, batch.first()) {
                (Ok(task), Some(first)) => {
                    batch.len() < 2 * rayon::current_num_threads()
                        && bytes + task.memory_bytes <= most_bytes
                        && task.tokens.end - first.tokens.start <= most_tokens
                }
                _ => true,
            }) {
                let task = task?;
                bytes += task.memory_bytes;
                batch.push(task);
            }
            let Some((first, last)) = batch.first().zip(batch.last()) else {
                return append(made);
            };
            let tokens = first.tokens.start..last.tokens.end;
            let make_batch = || {
                self.tokens.prefetch(self.split, tokens.clone()).map_err(io::Error::other)?;
                parallel::map(batch, |task| make(task.tokens, task.input))
            };
            let (appended, next) = rayon::join(|| append(made), make_batch);
            made = appended.and(next)?;
            let progress = self.tokens.placement.progress;
            progress.advance((tokens.end - tokens.start) * self.unit().bytes() as u64);
        }
    }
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
    let size = shard.stream.piece_tokens(RECORD_TOKEN_BYTES, RECORD_PIECE_TOKENS);
    each_run(shard, size, RECORD_TOKEN_BYTES, make, append)
}

/// Appends what `make` makes of each run of about `size` tokens, given its number. That takes
/// `token_bytes` of memory for each token.
pub(in crate::output) fn each_run<T: Send>(
    shard: &Shard,
    size: u64,
    token_bytes: u64,
    make: impl Fn(usize, &Shard, Piece) -> io::Result<T> + Sync,
    mut append: impl FnMut(T) -> io::Result<()> + Send,
) -> io::Result<()> {
    let stream = shard.stream;
    let largest = size.saturating_add(stream.records().longest()).min(stream.layout().tokens.end);
    let what = format!("writing {} at a time", counted(largest, "token"));
    let free_bytes = stream.tokens.placement.scratch.budget_bytes;
    stream.budget.check_fits(free_bytes, &what, largest * token_bytes).map_err(io::Error::other)?;
    let tasks = shard.runs(size, size / RECORD_TOKENS).enumerate().map(|(number, run)| {
        let run = run.map_err(io::Error::other)?;
        let memory_bytes = run.len().max(run.record_count() * RECORD_TOKENS) * token_bytes;
        Ok(Task { tokens: run.tokens.clone(), memory_bytes, input: (number, run) })
    });
    let make = |tokens, (number, run): (usize, Shard)| make(number, &run, stream.piece(tokens)?);
    stream.in_batches(tasks, make, |made| made.into_iter().try_for_each(&mut append))
}

/// Converts a size to the narrower type that its format stores it in.
pub(in crate::output) fn narrow<T: TryFrom<u64>>(value: u64) -> io::Result<T> {
    let message = "it would be too large for its format; lower --shard-tokens, or cut documents with --seq-len";
    value.try_into().map_err(|_| io::Error::other(message))
}
