//! Goes through the documents of a split on all threads, and gives the results in order.

use std::ops::Range;

use super::Dataset;
use crate::base::failpoint::or_tiny;
use crate::base::parallel;
use crate::base::progress::Interrupt;
use crate::work::index::Entry;
use crate::{Result, Split};

/// The ids of a block of an array stay in the processor's cache. Any other file takes a while to open.
const ARRAY_BLOCK_TOKENS: u64 = 1 << 17;
const BLOCK_TOKENS: u64 = 1 << 21;
const MAX_SAMPLED_BLOCK_TOKENS: u64 = 4 * BLOCK_TOKENS;
const BLOCK_DOCUMENTS: usize = 1 << 13;
/// Each thread gets so many blocks before the results so far are given out.
const BLOCKS_AT_ONCE: usize = 16;

/// How much of a split is read.
#[derive(Clone, Copy)]
pub(crate) enum Coverage {
    Whole,
    /// One block in every `stride`, and of a very long document only its beginning.
    Sample {
        stride: usize,
    },
}

/// Documents in a row.
pub(crate) struct Block {
    first_number: u64,
    places: Vec<(Range<u64>, Entry)>,
    /// These reach from the first document to the last. A dataset of text has none.
    ids: Vec<u32>,
}

pub(crate) struct BlockDocument<'a> {
    pub number: u64,
    /// The position of its first token in the split.
    pub start: u64,
    pub entry: &'a Entry,
    pub ids: &'a [u32],
}

impl Block {
    fn span(&self) -> Range<u64> {
        let ends = self.places.first().zip(self.places.last());
        ends.map_or(0..0, |((first, _), (last, _))| first.start..last.end)
    }

    /// The documents of a dataset of text.
    pub fn stored_texts(&self, dataset: &Dataset, split: Split) -> Result<Vec<String>> {
        let places = Vec::from_iter(self.places.iter().map(|(place, _)| place.clone()));
        dataset.stored_texts(split, self.first_number, &places)
    }

    pub fn documents(&self) -> impl Iterator<Item = BlockDocument<'_>> {
        let origin = self.span().start;
        self.places.iter().zip(self.first_number..).map(move |((place, entry), number)| {
            let [start, end] =
                [place.start, place.end].map(|at| self.ids.len().min((at - origin) as usize));
            let ids = &self.ids[start..end];
            BlockDocument { number, start: place.start, entry, ids }
        })
    }
}

impl Dataset {
    /// Calls `work` with each block that `coverage` takes in, and then `visit` with its result.
    pub(crate) fn each_block<T: Send>(
        &self,
        split: Split,
        coverage: Coverage,
        interrupt: &Interrupt,
        work: impl Fn(&Block) -> Result<T> + Sync,
        mut visit: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let is_array = self.split(split)?.token_files().next().map(|file| self.is_array(file));
        let is_local_array = is_array.transpose()? == Some(true) && !super::is_url(&self.root);
        let size = or_tiny(if is_local_array { ARRAY_BLOCK_TOKENS } else { BLOCK_TOKENS }, 300);
        let (stride, most_tokens) = match coverage {
            Coverage::Whole => (1, u64::MAX),
            Coverage::Sample { stride } => (stride, MAX_SAMPLED_BLOCK_TOKENS),
        };
        let (mut entries, mut next_number) = (self.entries(split)?.peekable(), 0);
        let next_block = || {
            let (first_number, places, ids) = (next_number, Vec::new(), Vec::new());
            let mut block = Block { first_number, places, ids };
            let is_full = |block: &Block| {
                block.span().end - block.span().start >= size
                    || block.places.len() == BLOCK_DOCUMENTS
            };
            entries.peek()?;
            while !is_full(&block)
                && let Some(entry) = entries.next()
            {
                match interrupt.check().and(entry) {
                    Ok(place) => block.places.push(place),
                    Err(error) => return Some(Err(error)),
                }
            }
            next_number += block.places.len() as u64;
            Some(Ok(block))
        };
        let is_wanted =
            |(number, block): &(usize, Result<Block>)| number % stride == 0 || block.is_err();
        let mut blocks = std::iter::from_fn(next_block).enumerate().filter(is_wanted);
        let read_and_work = |mut block: Block| {
            if self.manifest.dtype.is_some() {
                let Range { start, end } = block.span();
                block.ids = self.ids(split, start..end.min(start.saturating_add(most_tokens)))?;
            }
            work(&block)
        };
        loop {
            let some = blocks.by_ref().take(BLOCKS_AT_ONCE * rayon::current_num_threads());
            let some = some.map(|(_, block)| block).collect::<Result<Vec<_>>>()?;
            if some.is_empty() {
                return Ok(());
            }
            parallel::map(some, read_and_work)?.into_iter().try_for_each(&mut visit)?;
        }
    }
}
