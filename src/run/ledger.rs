//! Accounts for every record of the segments, in input order, up to any limit.

use std::collections::HashSet;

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
    frame_tokens: u64,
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
    pub fn new(settings: &'a Settings, frame_tokens: usize) -> Self {
        Self {
            settings,
            frame_tokens: frame_tokens as u64,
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
            self.documents.read += 1;
            self.documents.written += 1;
            self.documents.text_bytes += record.text_bytes;
            self.documents.with_special_text += u64::from(record.has_special_text);
            self.documents.with_lone_surrogates += u64::from(record.has_lone_surrogates);
            self.documents.with_line_breaks_replaced += u64::from(record.has_line_breaks_replaced);
            if is_tokenized {
                self.tokens.written += record.tokens;
                self.tokens.frame += self.frame_tokens;
                self.tokens.text += record.tokens - self.frame_tokens;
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
    pub fn close(&mut self, arrangement: &Arrangement, progress: &Progress) -> Result<()> {
        self.documents.divided = arrangement.divided.into();
        self.refuse_empty(arrangement)?;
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

    fn refuse_empty(&self, arrangement: &Arrangement) -> Result<()> {
        let is_empty = |items: &[Item]| items.iter().all(|item| item.payload.is_empty());
        let (settings, written) = (self.settings, self.documents.written);
        let split = match (is_empty(&arrangement.train), is_empty(&arrangement.val)) {
            (true, true) => return Err(self.no_documents()),
            (true, false) => "train",
            (false, true) if settings.has_val() => "val",
            _ => return Ok(()),
        };
        let hint = match (split, settings.split_by) {
            _ if !settings.val_input.is_empty() => "check that both kinds of input hold text",
            ("val", SplitBy::Document) => {
                "raise --val, or use --split-by tail for a few long texts"
            }
            (_, SplitBy::Document) => "lower --val, or use --split-by tail for a few long texts",
            ("val", SplitBy::Tail) => "raise --val",
            (_, SplitBy::Tail) => "lower --val",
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
