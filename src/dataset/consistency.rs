//! Checks what a manifest says of its files, beyond their sizes and checksums. The manifest has no
//! checksum of its own, and every reader believes it.

use std::collections::HashSet;

use super::Dataset;
use crate::base::progress::Interrupt;
use crate::base::words::{counted, grouped};
use crate::io::memory::Budget;
use crate::job::files::{MANIFEST_PATH, ORIGINS_PATH};
use crate::job::manifest::{FileInfo, TokenInfo};
use crate::job::{Format, Trainer};
use crate::output::format::Opened;
use crate::work::index::{self, FILE_ENTRIES};
use crate::{Result, Split};

impl Dataset {
    /// Fails unless the manifest `holds`. `problem` says what the files show instead.
    fn require(&self, holds: bool, problem: impl FnOnce() -> String) -> Result<()> {
        if holds {
            return Ok(());
        }
        Err(self.damaged(MANIFEST_PATH, format!("contradicts the files: {}", problem())))
    }

    fn require_count(&self, what: &str, found: u64, listed: u64) -> Result<()> {
        self.require(found == listed, || {
            format!("{what} are {}, but it says {}", grouped(found), grouped(listed))
        })
    }

    /// Reads a data file whole. Returns how many of its tokens the loss mask leaves out.
    pub(super) fn check_data_file(&self, file: &FileInfo, interrupt: &Interrupt) -> Result<u64> {
        if file.tokens.is_none() {
            return Ok(0);
        }
        let (settings, name) = (&self.manifest.settings, &file.path);
        let (mut records, mut masked, mut has_mask, mut has_rows) = (0, 0, false, true);
        self.scan_rest(file, 0, &Budget::unlimited(), &mut |ids, mask| {
            records += 1;
            masked += mask.unwrap_or_default().iter().filter(|&&byte| byte == 0).count() as u64;
            has_mask |= mask.is_some();
            has_rows &= settings.seq_len.is_none_or(|row| row == ids.len() as u64);
            interrupt.check().is_ok()
        })?;
        // Parquet's labels show padding with no mask, and axolotl's are its only mask.
        let is_in_labels = self.manifest.format == Format::Parquet
            && (has_mask || settings.trainer == Some(Trainer::Axolotl));
        masked *= u64::from(settings.has_mask());
        self.require(has_mask == settings.has_mask() || is_in_labels, || {
            format!("{name} has {} loss mask", if has_mask { "a" } else { "no" })
        })?;

        match self.open_file(file)? {
            Opened::Array { id_type, .. } => {
                let dtype = id_type.dtype();
                self.require(Some(dtype) == self.manifest.dtype, || format!("{name} has {dtype}"))?;
            }
            Opened::Records(_) => {
                self.require(has_rows, || format!("{name} has rows of another length"))?;
                let listed = file.records.unwrap_or(0);
                self.require_count(&format!("the records of {name}"), records, listed)?;
            }
        }
        Ok(masked)
    }

    /// Checks the totals, once each file has passed. `masked` is the sum for all data files.
    pub(super) fn check_totals(&self, masked: u64, interrupt: &Interrupt) -> Result<()> {
        self.check_listed()?;
        let mut padding = 0;
        for split in self.splits() {
            padding += self.check_index(split, interrupt)?;
        }
        self.require_count("the tokens of padding", padding, self.manifest.tokens.padding)?;
        self.require_count("the masked tokens", masked, self.manifest.tokens.masked)?;
        if self.manifest.format.is_tokenized() {
            self.check_tokenizer()?;
            self.check_frame()?;
        }
        Ok(())
    }

    /// Checks that every file that is read is listed, since it would otherwise escape the
    /// checksums.
    fn check_listed(&self) -> Result<()> {
        let listed: HashSet<_> = self.paths().collect();
        let mut needed = vec![self.root.join(ORIGINS_PATH)];
        for (&split, info) in &self.manifest.splits {
            let firsts = (0..info.documents).step_by(FILE_ENTRIES as usize);
            // A count of documents that is absurd must not take forever.
            let firsts = firsts.take(listed.len() + 1);
            needed.extend(firsts.map(|first| self.root.join(index::path(split, first))));
            needed.extend(info.token_files().filter_map(|file| self.mask_path(file)));
        }
        needed.iter().try_for_each(|path| {
            self.require(listed.contains(path), || format!("it does not list {}", path.display()))
        })
    }

    /// Checks a split's index, and returns how many of its tokens are in no document.
    fn check_index(&self, split: Split, interrupt: &Interrupt) -> Result<u64> {
        let (sources, units) = (&self.manifest.sources, self.units(split)?);
        let (mut of_sources, mut padding) = (vec![0; sources.len()], units);
        let (mut end, mut first_gap) = (0, None);
        let mut files = self.split(split)?.token_files().filter(|file| file.source.is_some());
        let (mut file, mut file_end) = (None, 0);
        for entry in self.entries(split)? {
            let (place, entry) = interrupt.check().and(entry)?;
            padding -= place.end - place.start;
            first_gap = first_gap.or((end < place.start).then_some(end));
            end = place.end;
            while file_end < place.end
                && let Some(next) = files.next()
            {
                (file, file_end) = (Some(next), file_end + next.tokens.unwrap_or(0));
            }
            if let Some(FileInfo { path, source: Some(name), .. }) =
                file.filter(|_| !place.is_empty())
            {
                self.require(self.manifest.source_name(entry.origin) == Some(name), || {
                    format!("{path} has documents that are not of source {name}")
                })?;
            }
            if let Some(source) = self.manifest.source_of(entry.origin) {
                of_sources[source] += place.end - place.start;
            }
        }
        if let Some(at) = first_gap.or((end < units).then_some(end)) {
            let (ids, pad) = (self.ids(split, at..at + 1)?, self.tokenizer_info()?.pad);
            self.require(ids.first() == pad.as_ref(), || {
                format!("{split} is padded with {ids:?}")
            })?;
        }
        if split == Split::Train {
            for (source, found) in sources.iter().zip(of_sources) {
                let what = format!("the tokens of source {}", source.name);
                self.require_count(&what, found, source.tokens)?;
            }
        }
        Ok(padding)
    }

    fn check_tokenizer(&self) -> Result<()> {
        let (listed, tokenizer) = (self.tokenizer_info()?, self.tokenizer()?);
        self.require(tokenizer.vocab_size() == listed.vocab_size, || {
            format!("its tokenizer has {}", counted(tokenizer.vocab_size(), "id"))
        })?;
        self.require(tokenizer.fingerprint() == listed.fingerprint, || {
            "its tokenizer has another fingerprint".into()
        })
    }

    /// Looks at the first document, if the counts say that every document has the whole frame.
    fn check_frame(&self) -> Result<()> {
        let (manifest, info) = (&self.manifest, self.tokenizer_info()?);
        let frame_tokens = (info.before.len() + info.after.len()) as u64;
        let are_all_framed = manifest.sources.is_empty()
            && manifest.conversations.is_empty()
            && manifest.documents.divided == 0
            && manifest.tokens.cut == 0
            && manifest.documents.written.checked_mul(frame_tokens) == Some(manifest.tokens.frame);
        if !are_all_framed || frame_tokens == 0 {
            return Ok(());
        }
        let (place, _) = self.place(Split::Train, 0)?;
        let has = |frame: &[TokenInfo], start: u64| -> Result<bool> {
            let ids = self.ids(Split::Train, start..place.end.min(start + frame.len() as u64))?;
            Ok(frame.iter().map(|token| token.id).eq(ids))
        };
        let after_start = place.end.saturating_sub(info.after.len() as u64);
        self.require(has(&info.before, place.start)? && has(&info.after, after_start)?, || {
            "the first document has another BOS or EOS".into()
        })
    }
}
