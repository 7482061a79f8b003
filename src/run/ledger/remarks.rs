//! What the user is told of the counts: refusals of what is empty, and notices.

use super::Ledger;
use crate::arrange::{Arrangement, Duplicates, each_hashed};
use crate::config::{Dedup, SplitBy};
use crate::layout::Size;
use crate::progress::Progress;
use crate::segment::Reason;
use crate::spill::Sorter;
use crate::store::SKIPPED_PATH;
use crate::words::{counted, grouped};
use crate::{Error, Result};

impl Ledger<'_> {
    pub fn tell_skipped(&self, progress: &Progress) {
        if let Some(first) = self.first_skipped.clone().map(Error::from) {
            let count = counted(self.skipped_count, "error");
            progress
                .notice(format!("skipped {count}, listed in {SKIPPED_PATH}; the first is {first}"));
        }
    }

    /// How many training documents have the text of one that came as validation.
    pub fn shared_texts(&self, all: &Arrangement) -> Result<u64> {
        let settings = self.settings;
        let has_given = !settings.val_input.is_empty() || !settings.sources.is_empty();
        if all.val.parts == 0 || !has_given || settings.dedup == Dedup::Exact {
            return Ok(0);
        }
        let mut by_hash = Sorter::new(&self.scratch, all.train.parts + all.val.parts)?;
        each_hashed(all, |hashed| by_hash.push(hashed))?;
        let mut duplicates = Duplicates::default();
        by_hash.each(|hashed| {
            duplicates.copy(hashed);
            Ok(())
        })?;
        Ok(duplicates.shared)
    }

    pub fn tell_shared_texts(&self, count: u64, progress: &Progress) {
        if count > 0 {
            let documents = counted(count, "training document");
            let held = if self.settings.val_input.is_empty() { "val" } else { "--val-input" };
            progress.notice(format!(
                "{held} also holds the text of {documents}; --dedup exact leaves those out"
            ));
        }
    }

    pub fn refuse_no_documents(&self) -> Result<()> {
        if self.documents.text_bytes == 0 { Err(self.no_documents()) } else { Ok(()) }
    }

    pub fn refuse_empty(&self, [train, val]: [Size; 2], has_val: bool) -> Result<()> {
        let (settings, written) = (self.settings, self.documents.written);
        let split = match (train.tokens == 0, val.tokens == 0) {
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
            message += &format!("; the first error is {}", Error::from(first.clone()));
            hint = &first.hint;
        }
        Error::Empty { message, hint: hint.into() }
    }
}
