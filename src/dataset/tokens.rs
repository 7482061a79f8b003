//! Reads ids and loss masks, in any format.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::{Dataset, ReadContext, check_count, check_position};
use crate::io::memory::Budget;
use crate::io::paths::shown;
use crate::job::manifest::FileInfo;
use crate::output::format::{Allowance, Hint, IdType, Opened, Start, TokenFormat, Visit};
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
        let (_, mask) = self.ids_and_mask(split, tokens)?;
        Ok(mask.map(|mask| mask.into_iter().map(|byte| byte != 0).collect()))
    }

    pub(crate) fn ids_and_mask(
        &self,
        split: Split,
        tokens: Range<u64>,
    ) -> Result<(Vec<u32>, Option<Vec<u8>>)> {
        let (mut all, mut masks) = (Vec::new(), self.manifest.settings.has_mask().then(Vec::new));
        self.scan(split, tokens, |ids, mask| {
            all.extend(ids);
            if let Some(masks) = &mut masks {
                masks.extend(mask.unwrap_or_default());
                masks.resize(all.len(), 1);
            }
        })?;
        Ok((all, masks))
    }

    pub(crate) fn scan(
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
        for (number, file) in info.files.iter().enumerate() {
            let count = file.tokens.unwrap_or(0);
            let wanted = tokens.start.max(file_start)..tokens.end.min(file_start + count);
            if !wanted.is_empty() {
                // Reading starts where a record does. An array need not, but it does no harm.
                let (record, mut at) = match (file.records, self.manifest.settings.seq_len) {
                    (None, _) => (0, wanted.start),
                    (_, Some(row)) => (wanted.start / row, wanted.start / row * row),
                    (_, None) => self
                        .places_in(split, wanted.clone())?
                        .next()
                        .transpose()?
                        .map_or((0, 0), |(number, place)| (number, place.start)),
                };
                let record = record.saturating_sub(records_before);
                let offsets = self.offsets_from(split, number, record)?;
                let start = Start { token: at.saturating_sub(file_start), record, offsets };
                self.scan_file(file, start, &Budget::unlimited(), &mut |ids, mask| {
                    let [from, to] = [wanted.start, wanted.end]
                        .map(|bound| bound.saturating_sub(at).min(ids.len() as u64) as usize);
                    visit(&ids[from..to], mask.map(|mask| &mask[from..to]));
                    at += ids.len() as u64;
                    at < wanted.end
                })?;
                if at < wanted.end {
                    return Err(self.damaged(&file.path, "is cut short"));
                }
            }
            (file_start, records_before) =
                (file_start + count, records_before.saturating_add(file.records.unwrap_or(0)));
        }
        Ok(())
    }

    /// The offsets from `record` on in the split's file of this number, if its format uses any.
    fn offsets_from(&self, split: Split, number: usize, record: u64) -> Result<Option<&[u64]>> {
        if record == 0 {
            return Ok(None);
        }
        let files = &self.split(split)?.files;
        let kept = &self.kept.record_offsets[split as usize];
        let kept = &kept.get_or_init(|| files.iter().map(|_| OnceLock::new()).collect())[number];
        let path = self.root.join(&files[number].path);
        if kept.get().is_none() {
            let _ = kept.set(self.token_format().record_offsets(&path).reading(&path)?);
        }
        match kept.get().and_then(Option::as_deref) {
            Some(all) if record >= all.len() as u64 => Err(Error::damaged(&path, "is cut short")),
            all => Ok(all.map(|all| &all[record as usize..])),
        }
    }

    /// Where a data file's ids begin, and NumPy's code for them, if they are one array on this machine.
    pub(crate) fn array_in(&self, file: &FileInfo) -> Result<Option<(u64, String)>> {
        if super::is_url(&self.root) {
            return Ok(None);
        }
        Ok(match self.open_file(file)? {
            Opened::Array { tokens, .. } if Some(tokens) != file.tokens => {
                return Err(self.damaged(&file.path, "has other tokens than the manifest says"));
            }
            Opened::Array { offset, id_type, .. } => Some((offset, id_type.numpy_code())),
            _ => None,
        })
    }

    /// Visits a split from this token to its end. A scan that `visit` breaks off ends in an error.
    pub(crate) fn scan_from(
        &self,
        split: Split,
        mut token: u64,
        budget: &Arc<Budget>,
        visit: Visit,
    ) -> Result<()> {
        for file in &self.split(split)?.files {
            match token.checked_sub(file.tokens.unwrap_or(0)).filter(|_| token > 0) {
                Some(later) => token = later,
                None => self.scan_rest(file, std::mem::take(&mut token), budget, visit)?,
            }
        }
        Ok(())
    }

    /// Whether a data file can be read from any token on, with no look at those before.
    pub(crate) fn is_array(&self, file: &FileInfo) -> Result<bool> {
        Ok(matches!(self.open_file(file)?, Opened::Array { .. }))
    }

    /// Visits a data file from its token `first` on, and checks that it has as many as the manifest says.
    pub(super) fn scan_rest(
        &self,
        file: &FileInfo,
        first: u64,
        budget: &Arc<Budget>,
        visit: Visit,
    ) -> Result<()> {
        let Some(listed) = file.tokens else { return Ok(()) };
        let mut tokens = if first > 0 && self.is_array(file)? { first } else { 0 };
        self.scan_file(
            file,
            Start { token: tokens, ..Start::default() },
            budget,
            &mut |ids, mask| {
                let skipped = first.saturating_sub(tokens).min(ids.len() as u64) as usize;
                tokens += ids.len() as u64;
                tokens <= listed && visit(&ids[skipped..], mask.map(|mask| &mask[skipped..]))
            },
        )?;
        check_count(&self.root.join(&file.path), "token", tokens, listed)
    }

    pub(super) fn open_file(&self, file: &FileInfo) -> Result<Opened> {
        let path = self.root.join(&file.path);
        // For a dataset of text, this fails before `token_format` could panic.
        let hint = self.hint_for(&path)?;
        self.token_format().open(&path, hint).reading(&path)
    }

    pub(super) fn token_format(&self) -> &'static dyn TokenFormat {
        self.manifest.format.tokens().expect("only a dataset of tokens is read for its ids")
    }

    /// What is known of the data file at `path` from outside it.
    pub(super) fn hint_for(&self, path: &Path) -> Result<Hint> {
        let vocab_size = self.tokenizer_info()?.vocab_size;
        let (dtype, listed_type) = match &self.foreign {
            Some(foreign) => {
                let listed = foreign.listed_types.get(&path.with_file_name(""));
                (foreign.dtype, listed.copied().flatten())
            }
            None => (self.manifest.dtype, self.manifest.dtype.map(IdType::from)),
        };
        Ok(Hint { dtype, vocab_size, listed_type })
    }

    /// The file that has the loss mask of a data file, if there is one.
    pub(crate) fn mask_path(&self, file: &FileInfo) -> Option<PathBuf> {
        let format = self.manifest.format.tokens()?;
        if !self.is_foreign() {
            let path = format.mask_path(&file.path)?;
            return self.manifest.settings.has_mask().then(|| self.root.join(path));
        }
        // The dataset's top is the file's own folder, or the one above that.
        let path = std::path::absolute(self.root.join(&file.path)).ok()?;
        let mask_under =
            |top: &Path| Some(top.join(format.mask_path(&shown(path.strip_prefix(top).ok()?))?));
        path.ancestors().skip(1).take(2).filter_map(mask_under).find(|mask| mask.exists())
    }

    /// Visits a data file from `start` on, and checks that each id is in the vocabulary.
    pub(super) fn scan_file(
        &self,
        file: &FileInfo,
        start: Start,
        budget: &Arc<Budget>,
        visit: Visit,
    ) -> Result<()> {
        let path = self.root.join(&file.path);
        let vocab_size = self.tokenizer_info()?.vocab_size;
        let mask = self.mask_path(file);
        let mut highest = 0;
        let mut checked = |ids: &[u32], mask: Option<&[u8]>| {
            highest = ids.iter().copied().fold(0, u32::max);
            u64::from(highest) < vocab_size && visit(ids, mask)
        };
        let allowance = Allowance::new(budget, &path);
        let opened = self.open_file(file)?;
        opened.scan(start, mask.as_deref(), &allowance, &mut checked).reading(&path)?;
        if u64::from(highest) >= vocab_size {
            return Err(Error::damaged(&path, format!("holds id {highest}, past the vocabulary")));
        }
        Ok(())
    }
}
