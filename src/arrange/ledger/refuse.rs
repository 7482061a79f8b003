//! Stops a job whose counts show that its dataset would not be what the user meant.

use super::Ledger;
use crate::base::words::{counted, grouped};
use crate::filter::Reason;
use crate::job::{Job, Settings, SplitBy};
use crate::{Error, Result};

/// So many conversations may be too long for a row, unless `--long-chats` is given.
const MOST_LONG_PERCENT: u64 = 5;

const NOTHING_NEW: &str = "the datasets of --after have used up all that was read; add inputs, or raise any --max-tokens or --max-documents, which come first";

impl Ledger {
    /// Refuses a job that has lost too much, or that would write an empty split.
    pub(in crate::arrange) fn check_arranged(&self, job: &Job) -> Result<()> {
        self.refuse_many_long_chats(job.settings)?;
        self.refuse_empty_split(job)?;
        self.refuse_gaps_in_rows(job)
    }

    /// Rows that are kept as they came cannot lose a document.
    fn refuse_gaps_in_rows(&self, job: &Job) -> Result<()> {
        let left_out = self.documents.dropped.get(Reason::InValidation.key());
        let Some(&count) = left_out.filter(|_| job.outline.keeps_rows) else {
            return Ok(());
        };
        let documents = counted(count, "training document");
        Err(Error::usage(
            format!("val has the text of {documents}, in rows that would be kept as they are"),
            "pass --shuffle documents or --dedup exact, which leave those out and pack the rows anew",
        ))
    }

    pub fn refuse_no_documents(&self, settings: &Settings) -> Result<()> {
        if self.documents.text_bytes == 0 { Err(self.no_documents(settings)) } else { Ok(()) }
    }

    /// Leaving out the long conversations changes what a model learns, so the user must choose that.
    fn refuse_many_long_chats(&self, settings: &Settings) -> Result<()> {
        let long = self.documents.dropped.get(Reason::LongerThanRow.key()).copied().unwrap_or(0);
        let (all, limit) = (long + self.conversations, settings.conversation_limit());
        if settings.long_chats.is_some() || long * 100 <= all * MOST_LONG_PERCENT {
            return Ok(());
        }
        let (long, all) = (grouped(long), counted(all, "conversation"));
        let limit = counted(limit.unwrap_or(0), "token");
        Err(Error::usage(
            format!("{long} of {all} would be lost, since a row has only {limit}"),
            "raise --context or --seq-len; or pass --long-chats trim to end each with the last reply \
             that fits, or --long-chats drop to leave them out",
        ))
    }

    fn refuse_empty_split(&self, &Job { settings, outline, .. }: &Job) -> Result<()> {
        let ([train, val], written) = (self.arranged, self.documents.written);
        let split = match (train.tokens == 0, val.tokens == 0) {
            (true, true) => return Err(self.no_documents(settings)),
            (true, false) => "train",
            // Rows are held out later.
            (false, true)
                if outline.has_val
                    && !(settings.split_by == SplitBy::Sequence && settings.holds_out()) =>
            {
                "val"
            }
            _ => return Ok(()),
        };
        let hint = match (split, settings.split_by) {
            ("train", _) if self.known_documents > 0 => NOTHING_NEW,
            ("val", _) if self.known_documents > 0 && !settings.holds_out() => {
                "a dataset of --after has trained on every validation text; give other texts"
            }
            ("train", _) if self.documents.dropped.contains_key(Reason::InValidation.key()) => {
                "every training text is in the validation input too; give other texts for one"
            }
            ("train", _)
                if self.documents.dropped.contains_key(Reason::NearDuplicate.key())
                    && !settings.holds_out() =>
            {
                "every training text is a near copy of a validation text; give other texts for one"
            }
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

    fn no_documents(&self, settings: &Settings) -> Error {
        let dropped = self.documents.dropped.iter();
        let dropped: String =
            dropped.map(|(reason, &count)| format!(", {} {reason}", grouped(count))).collect();
        let mut message = format!(
            "there is no text to write: {} read{dropped}",
            counted(self.documents.read, "record")
        );
        let has_dropped = |reason: Reason| self.documents.dropped.contains_key(reason.key());
        let mut hint = if self.known_documents > 0 {
            NOTHING_NEW
        } else if self.filtered > 0 {
            "loosen --min-words, --filter, --where or another filter; a record must pass all"
        } else if has_dropped(Reason::Contaminated) {
            "check that --decontaminate names a benchmark, and not the inputs themselves"
        } else if has_dropped(Reason::LongerThanRow) {
            "raise --context or --seq-len: a conversation is never cut"
        } else if has_dropped(Reason::WhereNull) {
            "check the field that --where names: no record has a value there"
        } else if settings.cleaning.max_tokens.is_some() {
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
