//! The documents that a person should look at before training.

use std::cmp::Reverse;

use serde::Serialize;

use super::dropped::beginning;
use crate::base::progress::Interrupt;
use crate::dataset::blocks::{Block, BlockDocument, Coverage};
use crate::dataset::spelling::SpellingTable;
use crate::io::spill::{Scratch, Sorter};
use crate::{Dataset, Document, Result, Split};

const SHOWN: usize = 5;
/// Of a larger split, an even sample of about so many tokens is read.
const MAX_TOKENS: u64 = 1 << 30;
/// A shorter document's bytes per token say little, and so does a shorter run.
const LEAST_TOKENS: usize = 50;
const LEAST_RUN: usize = 16;

#[derive(Default, Serialize)]
pub(super) struct Outliers {
    is_sample: bool,
    /// The bytes per token of all that was read, and the documents with the fewest and the most.
    mean: f64,
    fewest: Vec<Outlier>,
    most: Vec<Outlier>,
    runs: Vec<Outlier>,
    repeated: Vec<Outlier>,
}

#[derive(Serialize)]
struct Outlier {
    document: u64,
    file: String,
    line: u64,
    /// Its bytes per token, the length of its run, or how often its text occurs.
    measure: f64,
    /// Its beginning, or the token of its run.
    text: String,
    /// The position of its run.
    token: Option<u64>,
}

/// The greatest few of many values.
struct Greatest<T>(Vec<T>);

impl<T: Ord> Greatest<T> {
    fn add(&mut self, value: T) {
        let place = self.0.partition_point(|kept| *kept > value);
        if place < SHOWN {
            self.0.insert(place, value);
            self.0.truncate(SHOWN);
        }
    }
}

/// What one document's tokens show.
#[derive(Clone, Copy)]
struct Measured {
    number: u64,
    tokens: usize,
    bytes: u64,
    /// The length of its longest run of one token, where that begins in the split, and the token.
    run: (usize, u64, u32),
}

pub(super) fn find(dataset: &Dataset, interrupt: &Interrupt) -> Result<Outliers> {
    let Some(split) = dataset.splits().next() else { return Ok(Outliers::default()) };
    let outlier = |number: u64, measure: f64| {
        let Document { source: file, line, .. } = dataset.document(split, number)?;
        let text = beginning(dataset, split, number)?;
        Ok(Outlier { document: number, file, line, measure, text, token: None })
    };
    let repeated = most_repeated(dataset, split, interrupt)?.into_iter();
    let repeated = repeated.map(|(count, Reverse(number))| outlier(number, count as f64));
    let repeated = repeated.collect::<Result<_>>()?;
    if dataset.manifest().dtype.is_none() {
        return Ok(Outliers { repeated, ..Outliers::default() });
    }

    let table = SpellingTable::new(dataset.tokenizer()?);
    let stride = dataset.split(split)?.tokens.div_ceil(MAX_TOKENS).max(1) as usize;
    let (mut fewest, mut most, mut runs) =
        (Greatest(Vec::new()), Greatest(Vec::new()), Greatest(Vec::new()));
    let (mut all_tokens, mut all_bytes) = (0, 0);
    let work =
        |block: &Block| Ok(Vec::from_iter(block.documents().map(|one| measure(&one, &table))));
    dataset.each_block(split, Coverage::Sample { stride }, interrupt, work, |all| {
        for Measured { number, tokens, bytes, run: (length, start, id) } in all {
            (all_tokens, all_bytes) = (all_tokens + tokens as u64, all_bytes + bytes);
            if tokens >= LEAST_TOKENS {
                let thousandths = 1000 * bytes / tokens as u64;
                fewest.add((Reverse(thousandths), Reverse(number)));
                most.add((thousandths, Reverse(number)));
            }
            if length >= LEAST_RUN {
                runs.add((length, Reverse(start), id, number));
            }
        }
        Ok(())
    })?;
    let of_ratio =
        |(thousandths, Reverse(number)): (u64, _)| outlier(number, thousandths as f64 / 1000.0);
    let of_run = |(length, Reverse(start), id, number): (usize, _, _, _)| {
        let text = dataset.decode(&[id; LEAST_RUN])?;
        Ok(Outlier { text, token: Some(start), ..outlier(number, length as f64)? })
    };
    let fewest = fewest.0.into_iter().map(|(Reverse(thousandths), number)| (thousandths, number));
    Ok(Outliers {
        is_sample: stride > 1,
        mean: all_bytes as f64 / all_tokens.max(1) as f64,
        fewest: fewest.map(of_ratio).collect::<Result<_>>()?,
        most: most.0.into_iter().map(of_ratio).collect::<Result<_>>()?,
        runs: runs.0.into_iter().map(of_run).collect::<Result<_>>()?,
        repeated,
    })
}

fn measure(
    &BlockDocument { number, start, ids, .. }: &BlockDocument,
    table: &SpellingTable,
) -> Measured {
    let (mut run, mut at) = ((0, start, 0), 0);
    // Only one token in every `LEAST_RUN / 2` is compared. A long run covers two neighbours among those.
    while let Some(&[first, .., last]) = ids.get(at..=at + LEAST_RUN / 2) {
        let mut next = at + LEAST_RUN / 2;
        if first == last {
            let run_start =
                ids[..at].iter().rposition(|&id| id != first).map_or(0, |other| other + 1);
            let length = ids[run_start..].iter().take_while(|&&id| id == first).count();
            if length > run.0 {
                run = (length, start + run_start as u64, first);
            }
            next = next.max(run_start + length);
        }
        at = next;
    }
    Measured { number, tokens: ids.len(), bytes: table.text_bytes(ids), run }
}

/// How often each of the commonest texts is in the input, and the number of one document that has it.
/// The copies that a mix has made of one record count once.
fn most_repeated(
    dataset: &Dataset,
    split: Split,
    interrupt: &Interrupt,
) -> Result<Vec<(u64, Reverse<u64>)>> {
    let mut documents = Sorter::new(&Scratch::of_system(), dataset.split(split)?.documents)?;
    let has_copies = dataset.manifest().documents.repeated > 0;
    for (entry, number) in dataset.entries(split)?.zip(0..) {
        let (_, entry) = interrupt.check().and(entry)?;
        if entry.offset == 0 {
            documents.push([entry.hash[0], entry.hash[1], entry.origin, entry.line, number])?;
        }
    }
    let (mut commonest, mut last, mut current) = (Greatest(Vec::new()), None, (0, Reverse(0)));
    documents.each(|[hash @ .., origin, line, number]: [u64; 5]| {
        match last.replace((hash, origin, line)) {
            Some(same) if has_copies && same == (hash, origin, line) => {}
            Some((last_hash, ..)) if last_hash == hash => current.0 += 1,
            _ => commonest.add(std::mem::replace(&mut current, (1, Reverse(number)))),
        }
        Ok(())
    })?;
    commonest.add(current);
    Ok(commonest.0.into_iter().filter(|&(count, _)| count > 1).collect())
}
