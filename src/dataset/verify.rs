//! Checks a dataset's files against its manifest.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use rayon::prelude::*;

use super::{Dataset, Index, read_error};
use crate::hash::Checksum;
use crate::index::{ENTRY_BYTES, Entry};
use crate::manifest::{FileInfo, SplitInfo};
use crate::words::{counted, grouped, some_of};
use crate::{Error, Result, Split};

const STEP: usize = 1 << 20;

impl Dataset {
    /// Reads every file, and checks its size, its checksum, and that its ids and document
    /// boundaries fit the manifest. The error names every damaged file.
    pub fn verify(&self) -> Result<()> {
        let files: Vec<_> = self.manifest.files().collect();
        let checked = files.par_iter().map(|file| (self.verify_file(file), &file.path));
        let failed: Vec<_> =
            checked.filter_map(|(result, path)| Some((result.err()?, path))).collect();
        let others: Vec<_> = failed.iter().skip(1).map(|&(_, path)| path).collect();
        if let Some((mut error, _)) = failed.into_iter().next() {
            if let Error::Dataset { message, .. } = &mut error
                && !others.is_empty()
            {
                *message += &format!("; also damaged: {}", some_of(&others, 20));
            }
            return Err(error);
        }
        self.manifest.splits.iter().try_for_each(|(&split, info)| self.verify_index(split, info))
    }

    fn verify_file(&self, info: &FileInfo) -> Result<()> {
        check_size(&self.root, info)?;
        let path = self.root.join(&info.path);
        let unreadable = |error| read_error(&path, error);
        let file = File::open(&path).map_err(unreadable)?;
        let (mut reader, mut checksum) =
            (BufReader::with_capacity(STEP, &file), Checksum::default());
        while let bytes @ [_, ..] = reader.fill_buf().map_err(unreadable)? {
            checksum.add(bytes);
            let read = bytes.len();
            reader.consume(read);
        }
        if checksum.hex() != info.xxh128 {
            return Err(Error::damaged(&path, "has changed: its checksum is not the manifest's"));
        }

        let (Ok((layout, dtype)), Some(tokenizer)) =
            (self.token_layout(), &self.manifest.tokenizer)
        else {
            return Ok(());
        };
        let (tokens, mut ids) = (info.tokens.unwrap_or(0), Vec::new());
        for start in (0..tokens).step_by(STEP) {
            ids.clear();
            let at = start..tokens.min(start + STEP as u64);
            layout.read(&file, dtype, at, &mut ids).map_err(unreadable)?;
            let highest = ids.iter().copied().max().unwrap_or(0);
            if u64::from(highest) >= tokenizer.vocab_size {
                return Err(Error::damaged(
                    &path,
                    format!("holds id {highest}, past the vocabulary"),
                ));
            }
        }
        Ok(())
    }

    fn verify_index(&self, split: Split, info: &SplitInfo) -> Result<()> {
        let Index { file, path } = Index::open(self, split)?;
        let (mut reader, mut bytes, mut end) = (BufReader::new(file), [0; ENTRY_BYTES], 0);
        for number in 0..info.documents {
            reader.read_exact(&mut bytes).map_err(|error| read_error(&path, error))?;
            let start = std::mem::replace(&mut end, Entry::from_bytes(bytes).end);
            if end < start {
                return Err(Error::damaged(&path, format!("entry {number} is out of order")));
            }
        }
        if end != self.units(info) {
            let (end, units) = (grouped(end), grouped(self.units(info)));
            return Err(Error::damaged(&path, format!("ends at {end}, but the split at {units}")));
        }
        Ok(())
    }
}

/// Checks that a file is there with the size that the manifest gives.
pub(crate) fn check_size(root: &Path, info: &FileInfo) -> Result<()> {
    let path = root.join(&info.path);
    let bytes = fs::metadata(&path).map_err(|error| read_error(&path, error))?.len();
    if bytes == info.bytes {
        return Ok(());
    }
    let (found, expected) = (counted(bytes, "byte"), grouped(info.bytes));
    Err(Error::damaged(&path, format!("has {found}, but the manifest says {expected}")))
}
