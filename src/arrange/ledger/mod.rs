//! Accounts for every record. Each partition keeps a ledger, and their sum is the job's.

mod close;
mod recount;
mod refuse;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub(crate) use close::tell_epochs;
pub(crate) use recount::Facts;
pub(super) use recount::Recounter;

use crate::io::spill::SpillVec;
use crate::job::manifest::{DocumentCounts, TokenCounts};
use crate::job::{InputGroup, Job};
use crate::work::layout::Size;
use crate::work::segment::{Dropped, Segment, Skipped};
use crate::{Result, Split};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub documents: DocumentCounts,
    pub tokens: TokenCounts,
    /// The documents that an earlier run encoded.
    pub resumed_documents: u64,
    /// For `-t char`: every character that was read.
    pub characters: BTreeSet<char>,
    /// The conversations that were kept when they were read.
    conversations: u64,
    /// The records that a filter or `--where` has dropped.
    filtered: u64,
    /// How many errors `--on-error skip` passed over, and the first of them.
    skipped_count: u64,
    first_skipped: Option<Skipped>,
    /// In the recipe's order. A partition's list ends with the last source that it has met.
    pub(super) sources: Vec<SourceCounts>,
    /// The size of each split before packing, and as it is written.
    pub(super) arranged: [Size; 2],
    pub placed: [Size; 2],
    /// The documents of which some part is written, if any may have been cut.
    pub(super) distinct_documents: u64,
    /// The documents whose text a dataset of `--after` has.
    pub(super) known_documents: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct SourceCounts {
    read: u64,
    dropped: BTreeMap<String, u64>,
    /// The size of its text, as that was read for training.
    text_bytes: u64,
    text_tokens: u64,
    /// The tokens that it has for training, and those that the mix takes.
    pub available_tokens: u64,
    pub mixed_tokens: u64,
    /// Its tokens in each split, as that is written.
    pub written_tokens: [u64; 2],
}

fn add_drop(dropped: &mut BTreeMap<String, u64>, reason: &str, count: u64) {
    match dropped.get_mut(reason) {
        Some(sum) => *sum += count,
        None => drop(dropped.insert(reason.into(), count)),
    }
}

fn add_drops(sum: &mut BTreeMap<String, u64>, more: &BTreeMap<String, u64>) {
    more.iter().for_each(|(reason, &count)| add_drop(sum, reason, count));
}

impl SourceCounts {
    fn add(&mut self, more: &Self) {
        self.read += more.read;
        add_drops(&mut self.dropped, &more.dropped);
        self.text_bytes += more.text_bytes;
        self.text_tokens += more.text_tokens;
        self.available_tokens += more.available_tokens;
        self.mixed_tokens += more.mixed_tokens;
        self.written_tokens =
            [0, 1].map(|split| self.written_tokens[split] + more.written_tokens[split]);
    }
}

impl Ledger {
    /// The ledgers must be in the order of their partitions.
    pub fn sum<'a>(job: &Job, ledgers: impl Iterator<Item = &'a Self>) -> Self {
        let sources = vec![SourceCounts::default(); job.settings.sources.len()];
        let mut sum = Self { sources, ..Self::default() };
        ledgers.for_each(|ledger| sum.add(ledger));
        sum
    }

    pub(super) fn source(&mut self, number: usize) -> &mut SourceCounts {
        if number >= self.sources.len() {
            self.sources.resize_with(number + 1, SourceCounts::default);
        }
        &mut self.sources[number]
    }

    pub(super) fn available_tokens(&self) -> Vec<u64> {
        self.sources.iter().map(|source| source.available_tokens).collect()
    }

    /// Counts the records of a segment, and lists those that were errors in `skipped_lines`.
    pub fn enter(
        &mut self,
        segment: Segment,
        lines_before: u64,
        is_from_earlier_run: bool,
        skipped_lines: &mut SpillVec<u8>,
    ) -> Result<()> {
        let kept = segment.records.len() as u64;
        self.documents.read += kept;
        self.resumed_documents += if is_from_earlier_run { kept } else { 0 };
        self.characters.extend(segment.characters.iter().map(|&(character, _)| character));
        for record in &segment.records {
            self.conversations += u64::from(record.is_conversation);
            self.count(record.into(), record.length, 1);
        }
        for Dropped { reason, is_by_filter, count, skipped, .. } in segment.drops {
            self.filtered += if is_by_filter { count } else { 0 };
            self.documents.read += count;
            add_drop(&mut self.documents.dropped, &reason, count);
            if let Some(mut skipped) = skipped {
                skipped.line = skipped.line.map(|line| line + lines_before);
                let Skipped { path, line, message, .. } = &*skipped;
                let entry = serde_json::json!({"file": path, "line": line, "reason": reason, "message": message});
                skipped_lines.extend(format!("{entry}\n").as_bytes())?;
                self.skipped_count += 1;
                self.first_skipped.get_or_insert(*skipped);
            }
        }
        Ok(())
    }

    /// Adds what has been entered for a share of `group`, also to the counts of its source.
    pub(super) fn add_share(&mut self, share: &Self, group: &InputGroup) {
        self.add(share);
        let Some(source) = group.source.map(|number| self.source(number)) else { return };
        source.read += share.documents.read;
        add_drops(&mut source.dropped, &share.documents.dropped);
        if group.split == Split::Train {
            source.text_bytes += share.documents.text_bytes;
            source.text_tokens += share.tokens.text;
        }
    }

    /// Adds the counts of documents that come after all that this has.
    fn add(&mut self, more: &Self) {
        let (documents, others) = (&mut self.documents, &more.documents);
        for (sum, count) in [
            (&mut documents.read, others.read),
            (&mut documents.repeated, others.repeated),
            (&mut documents.written, others.written),
            (&mut documents.with_special_text, others.with_special_text),
            (&mut documents.with_lone_surrogates, others.with_lone_surrogates),
            (&mut documents.with_line_breaks_replaced, others.with_line_breaks_replaced),
            (&mut documents.with_dropped_bytes, others.with_dropped_bytes),
            (&mut documents.dropped_bytes, others.dropped_bytes),
            (&mut documents.with_reasoning_left_out, others.with_reasoning_left_out),
            (&mut documents.trimmed, others.trimmed),
            (&mut documents.text_bytes, others.text_bytes),
            (&mut self.tokens.text, more.tokens.text),
            (&mut self.tokens.frame, more.tokens.frame),
            (&mut self.resumed_documents, more.resumed_documents),
            (&mut self.conversations, more.conversations),
            (&mut self.filtered, more.filtered),
            (&mut self.skipped_count, more.skipped_count),
            (&mut self.distinct_documents, more.distinct_documents),
            (&mut self.known_documents, more.known_documents),
        ] {
            *sum += count;
        }
        add_drops(&mut documents.dropped, &others.dropped);
        self.characters.extend(&more.characters);
        self.first_skipped = self.first_skipped.take().or_else(|| more.first_skipped.clone());
        for split in 0..2 {
            self.arranged[split] = self.arranged[split].plus(more.arranged[split]);
            self.placed[split] = self.placed[split].plus(more.placed[split]);
        }
        for (number, source) in more.sources.iter().enumerate() {
            self.source(number).add(source);
        }
    }
}
