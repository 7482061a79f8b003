//! Accounts for every record of the segments, in input order, up to any limit.

mod sources;

use std::collections::BTreeSet;

use crate::arrange::{Arrangement, Numbering};
use crate::config::{Settings, Source, SplitBy};
use crate::index::Origins;
use crate::layout::{Item, Layout};
use crate::manifest::{DocumentCounts, SourceInfo, TokenCounts};
use crate::progress::Progress;
use crate::segment::{Amount, Dropped, Extent, Reason, Record, Segment, Skipped};
use crate::spill::{Scratch, Sorter, Tape};
use crate::store::SKIPPED_PATH;
use crate::words::{counted, grouped};
use crate::work::{Log, Logged};
use crate::{Error, Result};
use sources::Facts;
#[cfg(feature = "cli")]
pub(super) use sources::tell_epochs;

pub(super) struct Ledger<'a> {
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
    pub skipped: Tape<u8>,
    skipped_count: u64,
    first_skipped: Option<Error>,
    pub sources: Vec<SourceInfo>,
    numbering: Numbering,
    /// Of each document, if any may yet be left out or repeated.
    facts: Option<Tape<Facts>>,
    /// What the origins of records that know theirs are counted from.
    first_origin: u64,
}

/// Cuts `segment` where it meets `limit`, and returns whether it does.
fn cut_at_limit(segment: &mut Segment, total: &mut Amount, limit: Amount) -> bool {
    for at in 0..segment.records.len() {
        *total = total.plus(Amount { documents: 1, tokens: segment.records[at].tokens });
        if total.meets(limit) {
            let is_too_long = total.tokens > limit.tokens;
            segment.truncate(at + usize::from(!is_too_long), is_too_long);
            return true;
        }
    }
    false
}

impl<'a> Ledger<'a> {
    pub fn new(settings: &'a Settings, origins: Origins, scratch: Scratch) -> Result<Self> {
        let named =
            |source: &Source| SourceInfo { name: source.name.clone(), ..Default::default() };
        let facts = settings.selects().then(|| Tape::new(&scratch.with_room(scratch.room / 4)));
        Ok(Self {
            settings,
            sources: settings.sources.iter().map(named).collect(),
            numbering: Numbering::default(),
            facts: facts.transpose()?,
            first_origin: 0,
            documents: DocumentCounts::default(),
            tokens: TokenCounts::default(),
            resumed: 0,
            origins,
            characters: BTreeSet::new(),
            skipped: Tape::new(&scratch)?,
            skipped_count: 0,
            first_skipped: None,
            scratch,
        })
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
        self.resolve_into(log, inputs, limit, failure, None, &mut layout).map(|()| layout)
    }

    fn resolve_into(
        &mut self,
        log: &Log,
        inputs: &Extent,
        limit: Amount,
        failure: Option<Error>,
        source: Option<usize>,
        layout: &mut Layout,
    ) -> Result<()> {
        self.numbering.stretches.push((self.numbering.count, source));
        let (mut total, mut last_input, mut lines_before) = (Amount::default(), 0, 0);
        log.replay(inputs.positions.clone(), failure, &self.scratch.clone(), |logged| {
            let Logged { mut segment, input, address, is_from_earlier_run } = logged;
            if std::mem::replace(&mut last_input, input) != input {
                lines_before = 0;
            }
            let is_last = cut_at_limit(&mut segment, &mut total, limit);
            self.resumed += if is_from_earlier_run { segment.records.len() as u64 } else { 0 };
            let line_breaks = segment.line_breaks;
            self.enter(segment, address, lines_before, layout)?;
            lines_before += line_breaks;
            Ok(!is_last)
        })
    }

    fn enter(
        &mut self,
        segment: Segment,
        mut address: u64,
        lines_before: u64,
        layout: &mut Layout,
    ) -> Result<()> {
        if let Some(mut error) = segment.failure {
            if let Error::Input { line: Some(line), .. } = &mut error {
                *line += lines_before;
            }
            return Err(error);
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
        self.first_skipped.get_or_insert(Error::Input { path, line, message, hint });
        self.skipped_count += 1;
        self.skipped.extend(format!("{entry}\n").as_bytes())
    }

    /// Refuses an empty split, and points out what the user may not expect.
    pub fn check_splits(
        &self,
        arrangement: &Arrangement,
        has_val: bool,
        progress: &Progress,
    ) -> Result<()> {
        self.refuse_empty(arrangement, has_val)?;
        if let Some(first) = &self.first_skipped {
            let count = counted(self.skipped_count, "error");
            progress
                .notice(format!("skipped {count}, listed in {SKIPPED_PATH}; the first is {first}"));
        }
        if arrangement.val.parts > 0
            && (!self.settings.val_input.is_empty() || !self.sources.is_empty())
            && let count @ 1.. = self.shared_texts(arrangement)?
        {
            let documents = counted(count, "training document");
            let held = if self.settings.val_input.is_empty() { "val" } else { "--val-input" };
            progress.notice(format!(
                "{held} also holds the text of {documents}; --dedup exact leaves those out"
            ));
        }
        Ok(())
    }

    /// How many training documents have the text of a validation document.
    fn shared_texts(&self, Arrangement { train, val }: &Arrangement) -> Result<u64> {
        let mut hashes = Sorter::new(&self.scratch, train.parts + val.parts)?;
        for (layout, is_train) in [(val, 0), (train, 1)] {
            for placed in layout.items.all() {
                let [low, high] = placed?.item.hash;
                hashes.push([low, high, is_train])?;
            }
        }
        let (mut last_of_val, mut shared) = (None, 0);
        hashes.each(|[hash @ .., is_train]: [u64; 3]| {
            match is_train {
                0 => last_of_val = Some(hash),
                _ => shared += u64::from(last_of_val == Some(hash)),
            }
            Ok(())
        })?;
        Ok(shared)
    }

    /// Accounts for what splitting and packing have made of the documents. Without `may_cut`, each
    /// is one item still.
    pub fn close(&mut self, splits: &[&Layout], may_cut: bool) -> Result<()> {
        let sum = |count: fn(&Layout) -> u64| splits.iter().copied().map(count).sum::<u64>();
        let (parts, tokens) = (sum(|split| split.parts), &mut self.tokens);
        if self.settings.format.is_tokenized() {
            (tokens.written, tokens.padding) =
                (sum(|split| split.length), sum(|split| split.padding));
            tokens.cut = tokens.text + tokens.frame + tokens.padding - tokens.written;
        }
        let written = if may_cut { self.distinct_documents(splits, parts)? } else { parts };
        if let cut @ 1.. = self.documents.written - written {
            self.documents.dropped.insert(Reason::Cut.key().into(), cut);
        }
        (self.documents.written, self.documents.divided) = (written, parts - written);
        Ok(())
    }

    fn distinct_documents(&self, splits: &[&Layout], parts: u64) -> Result<u64> {
        let mut numbers = Sorter::new(&self.scratch, parts)?;
        for placed in splits.iter().flat_map(|split| split.items.all()) {
            let item = placed?.item;
            if !item.is_padding() {
                numbers.push(item.number)?;
            }
        }
        let (mut last, mut count) = (None, 0);
        numbers.each(|number| {
            count += u64::from(last.replace(number) != Some(number));
            Ok(())
        })?;
        Ok(count)
    }

    pub fn refuse_no_documents(&self) -> Result<()> {
        if self.documents.text_bytes == 0 { Err(self.no_documents()) } else { Ok(()) }
    }

    fn refuse_empty(&self, arrangement: &Arrangement, has_val: bool) -> Result<()> {
        let (settings, written) = (self.settings, self.documents.written);
        let split = match (arrangement.train.length == 0, arrangement.val.length == 0) {
            (true, true) => return Err(self.no_documents()),
            (true, false) => "train",
            // Rows are held out later.
            (false, true)
                if has_val && !(settings.split_by == SplitBy::Sequence && settings.holds_out()) =>
            {
                "val"
            }
            _ => return Ok(()),
        };
        let hint = match (split, settings.split_by) {
            _ if !settings.holds_out() => "check that both kinds of input hold text",
            ("val", SplitBy::Document) => {
                "raise --val, or use --split-by tail for a few long texts"
            }
            (_, SplitBy::Document) => "lower --val, or use --split-by tail for a few long texts",
            ("val", _) => "raise --val",
            _ => "lower --val",
        };
        let message = format!(
            "the {split} split would be empty, with {} in all",
            counted(written, "document")
        );
        Err(Error::Empty { message, hint: hint.into() })
    }

    fn no_documents(&self) -> Error {
        let dropped = self.documents.dropped.iter();
        let dropped: String =
            dropped.map(|(reason, &count)| format!(", {} {reason}", grouped(count))).collect();
        let mut message = format!(
            "there is no text to write: {} read{dropped}",
            counted(self.documents.read, "record")
        );
        let has_dropped = |reasons: &[Reason]| {
            reasons.iter().any(|reason| self.documents.dropped.contains_key(reason.key()))
        };
        let mut hint = if has_dropped(&[Reason::Where, Reason::MinWords, Reason::MinTokens]) {
            "loosen --min-words, --min-tokens or --where; a record must meet every condition"
        } else if has_dropped(&[Reason::LongerThanRow]) {
            "raise --seq-len: a conversation is never cut"
        } else if has_dropped(&[Reason::WhereNull]) {
            "check the field that --where names: no record has a value there"
        } else if self.settings.cleaning.max_tokens.is_some() {
            "the first document may not fit: raise --max-tokens, since documents are kept whole"
        } else if self.documents.read == 0 {
            "check that the inputs hold records, and any --include and --exclude"
        } else {
            "check the inputs, and that --text-field names the text"
        };
        if let Some(first) = &self.first_skipped {
            message += &format!("; the first error is {first}");
            hint = first.hint();
        }
        Error::Empty { message, hint: hint.into() }
    }
}
