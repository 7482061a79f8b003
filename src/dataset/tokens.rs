//! Reads ids and loss masks, in any format.

use std::ops::Range;
use std::path::Path;

use super::{Dataset, check_position, read_error};
use crate::format::{Hint, Start, TokenFormat, Visit};
use crate::manifest::FileInfo;
use crate::paths::shown;
use crate::words::{counted, grouped};
use crate::{Error, Result, Split};

impl Dataset {
    /// The ids at these positions in the split.
    pub fn ids(&self, split: Split, tokens: Range<u64>) -> Result<Vec<u32>> {
        let mut all = Vec::new();
        self.scan(split, tokens, |ids, _| all.extend(ids))?;
        Ok(all)
    }

    /// Whether to train on each token at these positions; `None` if the dataset has no loss mask.
    pub fn loss_mask(&self, split: Split, tokens: Range<u64>) -> Result<Option<Vec<bool>>> {
        let mut all = Vec::new();
        self.scan(split, tokens, |ids, mask| {
            all.extend((0..ids.len()).map(|at| mask.is_none_or(|mask| mask[at] != 0)))
        })?;
        Ok(self.manifest.settings.reading.loss_mask.then_some(all))
    }

    fn scan(
        &self,
        split: Split,
        tokens: Range<u64>,
        mut visit: impl FnMut(&[u32], Option<&[u8]>),
    ) -> Result<()> {
        let (info, _) = (self.split(split)?, self.tokenizer_info()?);
        if !tokens.is_empty() {
            check_position(split, "token", tokens.end - 1, info.tokens)?;
        }
        let (mut file_start, mut records_before) = (0, 0_u64);
        for (file, count) in info.files.iter().filter_map(|file| Some((file, file.tokens?))) {
            let wanted = tokens.start.max(file_start)..tokens.end.min(file_start + count);
            if !wanted.is_empty() {
                // A file of records is entered at one. So is an array then, which does no harm.
                let (record, mut at) = match (file.records, self.manifest.settings.seq_len) {
                    (None, _) => (0, wanted.start),
                    (_, Some(row)) => (wanted.start / row, wanted.start / row * row),
                    (_, None) => self
                        .document_at(split, wanted.start)?
                        .map_or((0, 0), |found| (found.number, found.tokens.start)),
                };
                let start = Start {
                    token: at.saturating_sub(file_start),
                    record: record.saturating_sub(records_before),
                };
                self.scan_file(file, start, &mut |ids, mask| {
                    let [from, to] = [wanted.start, wanted.end]
                        .map(|bound| bound.saturating_sub(at).min(ids.len() as u64) as usize);
                    visit(&ids[from..to], mask.map(|mask| &mask[from..to]));
                    at += ids.len() as u64;
                    at < wanted.end
                })?;
                if at < wanted.end {
                    return Err(Error::damaged(&self.root.join(&file.path), "is cut short"));
                }
            }
            (file_start, records_before) =
                (file_start + count, records_before.saturating_add(file.records.unwrap_or(0)));
        }
        Ok(())
    }

    /// Visits all of a split in order.
    pub(crate) fn scan_all(&self, split: Split, visit: Visit) -> Result<()> {
        self.split(split)?.files.iter().try_for_each(|file| self.scan_whole(file, visit))
    }

    /// Visits all of a data file, and checks that it has as many tokens as the manifest says.
    pub(super) fn scan_whole(&self, file: &FileInfo, visit: Visit) -> Result<()> {
        let (Some(listed), mut tokens) = (file.tokens, 0) else {
            return Ok(());
        };
        self.scan_file(file, Start::default(), &mut |ids, mask| {
            tokens += ids.len() as u64;
            tokens <= listed && visit(ids, mask)
        })?;
        if tokens != listed {
            let message = format!(
                "has {}, but the manifest says {}",
                counted(tokens, "token"),
                grouped(listed)
            );
            return Err(Error::damaged(&self.root.join(&file.path), message));
        }
        Ok(())
    }

    pub(super) fn format(&self) -> Result<(&'static dyn TokenFormat, Hint)> {
        let vocab_size = self.tokenizer_info()?.vocab_size;
        let dtype = self.foreign.as_ref().map_or(self.manifest.dtype, |foreign| foreign.dtype);
        Ok((
            self.manifest.format.tokens().expect("it has a tokenizer for its ids"),
            Hint { dtype, vocab_size, is_from_manifest: !self.is_foreign() },
        ))
    }

    /// Also checks that each id is in the vocabulary.
    pub(super) fn scan_file(&self, file: &FileInfo, start: Start, visit: Visit) -> Result<()> {
        let ((format, hint), path) = (self.format()?, self.root.join(&file.path));
        let mask = match self.is_foreign() {
            // The dataset's top is the file's own folder, or the one above that.
            true => std::path::absolute(&path).ok().and_then(|path| {
                let mask_under = |top: &Path| {
                    Some(top.join(format.mask_path(&shown(path.strip_prefix(top).ok()?))?))
                };
                path.ancestors().skip(1).take(2).filter_map(mask_under).find(|mask| mask.exists())
            }),
            false => format
                .mask_path(&file.path)
                .filter(|_| self.manifest.settings.reading.loss_mask)
                .map(|mask| self.root.join(mask)),
        };
        let mut highest = 0;
        let mut checked = |ids: &[u32], mask: Option<&[u8]>| {
            highest = ids.iter().copied().fold(0, u32::max);
            u64::from(highest) < hint.vocab_size && visit(ids, mask)
        };
        let scanned = format
            .open(&path, hint)
            .and_then(|opened| opened.scan(start, mask.as_deref(), &mut checked));
        scanned.map_err(|error| read_error(&path, error))?;
        if u64::from(highest) >= hint.vocab_size {
            return Err(Error::damaged(&path, format!("holds id {highest}, past the vocabulary")));
        }
        Ok(())
    }
}
