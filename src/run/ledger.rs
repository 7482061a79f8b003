//! Accounts for every record of the segments, in input order, up to any limit.

use std::collections::HashSet;

use tokmill_encode::Width;

use super::prefix::Amount;
use crate::arrange::Arrangement;
use crate::config::{Settings, SplitBy};
use crate::index::Origins;
use crate::manifest::{DocumentCounts, TokenCounts};
use crate::progress::Progress;
use crate::segment::{Dropped, Item, Reason, Segment};
use crate::store::SKIPPED_PATH;
use crate::words::{counted, grouped};
use crate::{Error, Result};

pub(super) struct Ledger<'a> {
    settings: &'a Settings,
    pub documents: DocumentCounts,
    pub tokens: TokenCounts,
    pub origins: Origins,
    /// JSON Lines: what `--on-error skip` passed over.
    pub skipped: Vec<u8>,
    first_skipped: Option<Error>,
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
    pub fn new(settings: &'a Settings) -> Self {
        Self {
            settings,
            documents: DocumentCounts::default(),
            tokens: TokenCounts::default(),
            origins: Origins::default(),
            skipped: Vec::new(),
            first_skipped: None,
        }
    }

    /// The segments up to `limit`, with their lines counted from the start of each file; or the
    /// first failure before it.
    pub fn resolve(
        &mut self,
        encoded: impl Iterator<Item = (usize, Segment)>,
        limit: Amount,
    ) -> Result<Vec<Segment>> {
        let (mut segments, mut total) = (Vec::new(), Amount::default());
        let (mut last_input, mut lines_before) = (0, 0);
        for (input, mut segment) in encoded {
            if std::mem::replace(&mut last_input, input) != input {
                lines_before = 0;
            }
            let is_last = cut_at_limit(&mut segment, &mut total, limit);
            self.enter(&mut segment, lines_before)?;
            lines_before += segment.line_breaks;
            segments.push(segment);
            if is_last {
                break;
            }
        }
        Ok(segments)
    }

    fn enter(&mut self, segment: &mut Segment, lines_before: u64) -> Result<()> {
        let in_file = |mut error: Error| {
            if let Error::Input { line: Some(line), .. } = &mut error {
                *line += lines_before;
            }
            error
        };
        if let Some(error) = segment.failure.take() {
            return Err(in_file(error));
        }
        let names = std::mem::take(&mut segment.origins);
        let offsets: Vec<_> = names.iter().map(|name| self.origins.offset_of(name)).collect();
        let is_tokenized = self.settings.format.is_tokenized();
        for record in &mut segment.records {
            record.origin = offsets[record.origin as usize];
            record.line += lines_before;
            record.number = self.documents.written as usize;
            self.documents.read += 1;
            self.documents.written += 1;
            self.documents.text_bytes += record.text_bytes;
            self.documents.with_special_text += u64::from(record.has_special_text);
            self.documents.with_lone_surrogates += u64::from(record.has_lone_surrogates);
            self.documents.with_line_breaks_replaced += u64::from(record.has_line_breaks_replaced);
            if is_tokenized {
                self.tokens.frame += u64::from(record.frame_tokens);
                self.tokens.text += record.tokens - u64::from(record.frame_tokens);
            }
        }
        for Dropped { reason, count, error, .. } in std::mem::take(&mut segment.drops) {
            self.documents.read += count;
            *self.documents.dropped.entry(reason.key().into()).or_default() += count;
            if let Some(error) = error {
                self.list_skipped(reason.key(), in_file(*error));
            }
        }
        Ok(())
    }

    fn list_skipped(&mut self, reason: &str, error: Error) {
        if let Error::Input { path, line, message, .. } = &error {
            let entry = serde_json::json!({"file": path, "line": line, "reason": reason, "message": message});
            self.skipped.extend(format!("{entry}\n").as_bytes());
        }
        self.first_skipped.get_or_insert(error);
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
            let count = counted(memchr::memchr_iter(b'\n', &self.skipped).count() as u64, "error");
            progress
                .notice(format!("skipped {count}, listed in {SKIPPED_PATH}; the first is {first}"));
        }
        if !self.settings.val_input.is_empty() {
            let val: HashSet<_> = arrangement.val.iter().map(|item| item.record.hash).collect();
            let shared = arrangement.train.iter().filter(|item| val.contains(&item.record.hash));
            if let count @ 1.. = shared.count() as u64 {
                progress.notice(format!(
                    "--val-input also holds the text of {}",
                    counted(count, "training document")
                ));
            }
        }
        Ok(())
    }

    /// Accounts for what splitting and packing have made of the documents.
    pub fn close(&mut self, splits: [&[Item]; 2], width: Width) {
        let (mut is_written, mut parts, tokens) =
            (vec![false; self.documents.written as usize], 0, &mut self.tokens);
        let (is_tokenized, has_masks) =
            (self.settings.format.is_tokenized(), self.settings.reading.loss_mask);
        for item in splits.into_iter().flatten() {
            let length = if is_tokenized { (item.payload.len() / width.bytes()) as u64 } else { 0 };
            tokens.written += length;
            if item.is_padding() {
                tokens.padding += length;
            } else {
                (is_written[item.record.number], parts) = (true, parts + 1);
                tokens.masked += memchr::memchr_iter(0, item.mask).count() as u64;
            }
        }
        tokens.masked += if has_masks { tokens.padding } else { 0 };
        tokens.cut = tokens.text + tokens.frame + tokens.padding - tokens.written;
        let written = is_written.into_iter().filter(|&is_written| is_written).count() as u64;
        if let cut @ 1.. = self.documents.written - written {
            self.documents.dropped.insert(Reason::Cut.key().into(), cut);
        }
        (self.documents.written, self.documents.divided) = (written, parts - written);
    }

    pub fn refuse_no_documents(&self) -> Result<()> {
        if self.documents.text_bytes == 0 { Err(self.no_documents()) } else { Ok(()) }
    }

    fn refuse_empty(&self, arrangement: &Arrangement, has_val: bool) -> Result<()> {
        let is_empty = |items: &[Item]| items.iter().all(|item| item.payload.is_empty());
        let (settings, written) = (self.settings, self.documents.written);
        let split = match (is_empty(&arrangement.train), is_empty(&arrangement.val)) {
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
