//! Checks that a manifest agrees with itself.

use crate::Manifest;
use crate::job::manifest::{SplitInfo, TokenizerInfo};

impl Manifest {
    /// The first fact that the manifest states in two ways that disagree.
    pub(super) fn contradiction(&self) -> Option<&'static str> {
        let (settings, row) = (&self.settings, self.settings.seq_len);
        let has_rows = |split: &SplitInfo| match row.zip(split.rows) {
            Some((row, rows)) => row.checked_mul(rows) == Some(split.tokens),
            None => row.is_none() && split.rows.is_none(),
        };
        let has_records = |split: &SplitInfo| {
            let mut files = split.files.iter().filter_map(|file| file.records.zip(file.tokens));
            match row {
                Some(row) => {
                    files.all(|(records, tokens)| row.checked_mul(records) == Some(tokens))
                }
                None => {
                    let records = files.map(|(records, _)| records).reduce(u64::saturating_add);
                    records.is_none_or(|records| records == split.documents)
                }
            }
        };
        let has_frame = |info: &TokenizerInfo| {
            let ends = [info.before.first(), info.after.last()];
            ends.map(|token| token.map(|token| token.id)) == [info.bos, info.eos]
        };
        let has_dtype = |dtype| {
            settings.dtype.is_none_or(|asked| asked == dtype)
                && self.format.tokens().is_some_and(|format| format.dtypes().contains(&dtype))
        };
        let facts = [
            (self.format == settings.format, "its format is not that of its settings"),
            (self.dtype.is_none_or(has_dtype), "its dtype does not fit its format and settings"),
            (self.splits.values().all(has_rows), "a split's tokens are not its rows times seq-len"),
            (
                self.splits.values().all(has_records),
                "the records of a split's files are not its rows or documents",
            ),
            (self.tokenizer.iter().all(has_frame), "its bos and eos are not those of its frame"),
            (settings.has_mask() || self.tokens.masked == 0, "it has masked tokens, but no mask"),
        ];
        facts.into_iter().find(|(holds, _)| !holds).map(|(_, problem)| problem)
    }

    /// The first sum that does not hold.
    pub(super) fn imbalance(&self) -> Option<&'static str> {
        fn sum(counts: impl IntoIterator<Item = u64>) -> u128 {
            counts.into_iter().map(u128::from).sum()
        }
        let (documents, tokens, splits) = (&self.documents, &self.tokens, self.splits.values());
        let accounted = sum(documents.dropped.values().copied().chain([documents.written]));
        let in_files = |split: &SplitInfo| sum(split.files.iter().filter_map(|file| file.tokens));
        let sums = [
            (
                sum([documents.read, documents.repeated]) == accounted,
                "records read are not those written and dropped",
            ),
            (
                sum([documents.written, documents.divided])
                    == sum(splits.clone().map(|split| split.documents)),
                "documents written are not those in the splits",
            ),
            (
                sum([tokens.written, tokens.cut])
                    == sum([tokens.text, tokens.frame, tokens.padding]),
                "tokens written and cut are not those of text, frames and padding",
            ),
            (
                sum([tokens.written]) == sum(splits.clone().map(|split| split.tokens)),
                "tokens written are not those in the splits",
            ),
            (
                splits.clone().all(|split| sum([split.tokens]) == in_files(split)),
                "the tokens of a split are not those in its files",
            ),
        ];
        sums.into_iter().find(|(holds, _)| !holds).map(|(_, problem)| problem)
    }
}
