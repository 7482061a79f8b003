//! Accounts for every record of the segments, in input order, up to any limit.

mod remarks;
mod sources;
mod tally;

use std::collections::BTreeSet;

use super::Numbering;
use crate::io::spill::{Scratch, Sorter, SpillVec};
use crate::job::manifest::{DocumentCounts, SourceInfo, TokenCounts};
use crate::job::{Settings, Source};
use crate::work::index::Origins;
use crate::work::layout::{Item, Layout, Size};
use crate::work::segment::{Amount, Dropped, Extent, Reason, Record, Segment, Skipped};
use crate::work::{Log, Logged};
use crate::{Error, Result};
use sources::Facts;
pub(crate) use sources::tell_epochs;
pub(crate) use tally::Tally;

pub(crate) struct Ledger<'a> {
    settings: &'a Settings,
    pub scratch: Scratch,
    pub documents: DocumentCounts,
    pub tokens: TokenCounts,
    /// The documents that an earlier run encoded.
    pub resumed: u64,
    pub origins: Origins,
    /// For `-t char`.
    pub characters: BTreeSet<char>,
    /// JSON Lines: what `--on-error skip` passed over.
    pub skipped: SpillVec<u8>,
    /// How many conversations were kept when they were read.
    conversations: u64,
    skipped_count: u64,
    first_skipped: Option<Skipped>,
    pub sources: Vec<SourceInfo>,
    /// The bytes and the tokens of each one's text, as it was read for training.
    texts: Vec<[u64; 2]>,
    pub numbering: Numbering,
    /// Of each document, if any may yet be left out or repeated.
    pub facts: Option<SpillVec<Facts>>,
    /// Whether validation documents may come from another input than the training ones.
    may_leak: bool,
    /// The number of the first document in `facts`. On a cluster, other tasks have the ones before.
    pub first_number: u64,
    /// What the origins of records that know theirs are counted from.
    pub first_origin: u64,
}

/// How far the segments of some inputs have been gone through.
#[derive(Clone, Copy)]
pub(crate) struct ReadPosition {
    pub limit: Amount,
    pub total: Amount,
    pub input: u32,
    /// In that input.
    pub line_breaks: u64,
}

impl ReadPosition {
    pub fn to(limit: Amount) -> Self {
        Self { limit, total: Amount::default(), input: 0, line_breaks: 0 }
    }

    pub fn is_at_limit(&self) -> bool {
        self.total.meets(self.limit)
    }

    /// Cuts the next segment where it meets the limit. Returns the line breaks before it.
    pub fn pass(&mut self, input: u32, segment: &mut Segment) -> u64 {
        if std::mem::replace(&mut self.input, input) != input {
            self.line_breaks = 0;
        }
        for at in 0..segment.records.len() {
            self.total =
                self.total.plus(Amount { documents: 1, tokens: segment.records[at].tokens });
            if self.is_at_limit() {
                let is_too_long = self.total.tokens > self.limit.tokens;
                segment.truncate(at + usize::from(!is_too_long), is_too_long);
                break;
            }
        }
        self.line_breaks += segment.line_breaks;
        self.line_breaks - segment.line_breaks
    }
}

fn facts_list(scratch: &Scratch) -> Result<SpillVec<Facts>> {
    SpillVec::new(&scratch.with_memory(scratch.room / 4))
}

impl<'a> Ledger<'a> {
    pub fn new(settings: &'a Settings, origins: Origins, scratch: Scratch) -> Result<Self> {
        let named =
            |source: &Source| SourceInfo { name: source.name.clone(), ..Default::default() };
        let may_leak = !settings.val_input.is_empty() || !settings.sources.is_empty();
        let facts = (settings.selects() || may_leak).then(|| facts_list(&scratch));
        Ok(Self {
            settings,
            sources: settings.sources.iter().map(named).collect(),
            texts: vec![[0; 2]; settings.sources.len()],
            numbering: Numbering::default(),
            facts: facts.transpose()?,
            may_leak,
            first_number: 0,
            first_origin: 0,
            documents: DocumentCounts::default(),
            tokens: TokenCounts::default(),
            resumed: 0,
            origins,
            characters: BTreeSet::new(),
            skipped: SpillVec::new(&scratch)?,
            conversations: 0,
            skipped_count: 0,
            first_skipped: None,
            scratch,
        })
    }

    /// For a job that merges datasets, where one may train on another's validation texts. It comes
    /// before any document is entered.
    pub fn expect_leaks(&mut self) -> Result<()> {
        (self.may_leak, self.facts) = (true, Some(facts_list(&self.scratch)?));
        Ok(())
    }

    /// The documents of `inputs` up to `limit`, with their lines counted from the start of each
    /// file; or else `failure`, if that comes before it.
    pub fn resolve(
        &mut self,
        log: &Log,
        inputs: &Extent,
        limit: Amount,
        failure: Option<Error>,
    ) -> Result<Layout> {
        let mut layout = Layout::new(&self.scratch)?;
        self.numbering.stretches.push((self.numbering.count, None));
        self.replay(log, inputs, ReadPosition::to(limit), failure, &mut layout).map(|()| layout)
    }

    pub fn replay(
        &mut self,
        log: &Log,
        inputs: &Extent,
        mut reach: ReadPosition,
        failure: Option<Error>,
        layout: &mut Layout,
    ) -> Result<()> {
        log.replay(inputs.positions.clone(), failure, &self.scratch.clone(), |logged| {
            self.take(logged, &mut reach, layout)
        })
    }

    /// Returns whether more are wanted.
    pub fn take(
        &mut self,
        logged: Logged,
        reach: &mut ReadPosition,
        layout: &mut Layout,
    ) -> Result<bool> {
        let Logged { mut segment, input, address, is_from_earlier_run } = logged;
        let lines_before = reach.pass(input, &mut segment);
        self.resumed += if is_from_earlier_run { segment.records.len() as u64 } else { 0 };
        self.enter(segment, address, lines_before, layout).map(|()| !reach.is_at_limit())
    }

    fn enter(
        &mut self,
        segment: Segment,
        mut address: u64,
        lines_before: u64,
        layout: &mut Layout,
    ) -> Result<()> {
        if let Some(error) = segment.failure {
            return Err(error.lines_later(lines_before));
        }
        let offsets = segment.origins.iter().map(|name| self.origins.offset_of(name));
        let offsets = offsets.collect::<Result<Vec<_>>>()?;
        self.characters.extend(segment.characters.iter().map(|&(character, _)| character));
        for record in &segment.records {
            let Record { hash, origin, length, offset, padding_before, .. } = *record;
            let origin = if offsets.is_empty() {
                self.first_origin + origin
            } else {
                offsets[origin as usize]
            };
            let (number, line) = (self.numbering.count, record.line + lines_before);
            layout.push(Item {
                number,
                address,
                length,
                origin,
                line,
                hash,
                offset,
                padding_before,
            })?;
            address += length;
            self.documents.read += 1;
            self.numbering.count += 1;
            self.conversations += u64::from(record.is_conversation);
            self.count(record.into(), length, 1);
            self.facts.iter_mut().try_for_each(|facts| facts.push(record.into()))?;
        }
        for Dropped { reason, count, skipped, .. } in segment.drops {
            self.documents.read += count;
            *self.documents.dropped.entry(reason.key().into()).or_default() += count;
            if let Some(skipped) = skipped {
                self.list_skipped(reason.key(), *skipped, lines_before)?;
            }
        }
        Ok(())
    }

    fn list_skipped(&mut self, reason: &str, skipped: Skipped, lines_before: u64) -> Result<()> {
        let Skipped { path, line, message, hint } = skipped;
        let line = line.map(|line| line + lines_before);
        let entry =
            serde_json::json!({"file": path, "line": line, "reason": reason, "message": message});
        self.first_skipped.get_or_insert(Skipped { path, line, message, hint });
        self.skipped_count += 1;
        self.skipped.extend(format!("{entry}\n").as_bytes())
    }

    /// Accounts for what splitting and packing have made of the documents. `distinct` is how many
    /// are left, if any may have been cut.
    pub fn close(&mut self, [train, val]: [Size; 2], distinct: Option<u64>) {
        let (parts, tokens) = (train.parts + val.parts, &mut self.tokens);
        if self.settings.format.is_tokenized() {
            (tokens.written, tokens.padding) =
                (train.tokens + val.tokens, train.padding + val.padding);
            tokens.cut = tokens.text + tokens.frame + tokens.padding - tokens.written;
        }
        let written = distinct.unwrap_or(parts);
        if let cut @ 1.. = self.documents.written - written {
            self.documents.dropped.insert(Reason::Cut.key().into(), cut);
        }
        (self.documents.written, self.documents.divided) = (written, parts - written);
    }

    pub fn distinct_documents(&self, splits: &[&Layout]) -> Result<u64> {
        let mut numbers = Sorter::new(&self.scratch, splits.iter().map(|split| split.parts).sum())?;
        for placed in splits.iter().flat_map(|split| split.items.all()) {
            let item = placed?.item;
            if !item.is_padding() {
                numbers.push(item.number)?;
            }
        }
        numbers.count_distinct()
    }
}
