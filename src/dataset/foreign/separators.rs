//! Where documents end in files that do not record it.

use crate::dataset::Dataset;
use crate::io::memory::Budget;
use crate::job::manifest::FileInfo;
use crate::output::format::{Opened, Start};
use crate::{Result, Tokenizer};

#[derive(Clone, Copy)]
pub(super) enum Separators {
    /// This id ends each document.
    Last(Option<u32>),
    /// This id begins each document.
    First(u32),
    /// This id both begins and ends each document.
    Both(u32),
}

impl Separators {
    /// Whether a document that has so many tokens and this last one ends before `next`.
    pub fn ends_before(self, tokens: u64, last: u32, next: u32) -> bool {
        match self {
            Self::Last(eos) => Some(last) == eos,
            Self::First(bos) => next == bos,
            Self::Both(both) => last == both && tokens > 1,
        }
    }

    /// What stands before each document and what after, given any EOS that all of them end with.
    pub fn frame(self, common_eos: Option<u32>) -> [Option<u32>; 2] {
        match self {
            Self::Last(eos) => [None, eos],
            Self::First(bos) => [Some(bos), common_eos],
            Self::Both(both) => [Some(both); 2],
        }
    }
}

impl Dataset {
    /// The BOS and EOS to look for. A chat model's makers end a document with one token, and other
    /// programs with its declared EOS, so the first ids tell which of the two these files have.
    pub(super) fn ends(&self, tokenizer: &Tokenizer) -> Result<[Option<u32>; 2]> {
        let [bos, eos] = tokenizer.declared_ends();
        let Some(separator) = tokenizer.separator_id()?.filter(|&id| Some(id) != eos) else {
            return Ok([bos, eos]);
        };
        let first = self.manifest.splits.values().find_map(|split| split.files.first());
        let ids = first.map_or(Ok(Vec::new()), |file| self.first_ids(file, 0))?;
        let declared = eos.filter(|eos| ids.contains(eos) && !ids.contains(&separator));
        Ok([bos, declared.or(Some(separator))])
    }

    /// Tells from how the splits begin where separators stand. One rule holds for all splits, since
    /// a split can begin in the middle of a document.
    pub(super) fn separators(&self, [bos, eos]: [Option<u32>; 2]) -> Result<Separators> {
        let hint = self.hint_for(&self.root)?;
        let mut ends_with_eos = false;
        for files in self.manifest.splits.values().map(|split| &split.files) {
            let (first, last) = (&files[0], &files[files.len() - 1]);
            let Opened::Array { tokens, .. } = self.open_file(last)? else { break };
            ends_with_eos |=
                self.first_ids(last, tokens.saturating_sub(1))?.first().copied() == eos;

            let ids = self.first_ids(first, 0)?;
            let has_gaps = ids.len() >= 16
                && ids.chunks_exact(2).all(|pair| pair[1] == 0)
                && ids.iter().any(|&id| id > 0xff);
            if has_gaps && hint.dtype.is_some() {
                let message = "has 0 for every second id, as uint32 does when read as uint16";
                return Err(self.damaged(&first.path, message));
            }
            if let [opener, rest @ ..] = &ids[..]
                && [bos, eos].contains(&Some(*opener))
            {
                let next = rest.iter().position(|id| id == opener);
                let is_doubled =
                    next.is_some_and(|at| rest.get(at + 1).is_none_or(|id| id == opener));
                return Ok(if is_doubled {
                    Separators::Both(*opener)
                } else {
                    Separators::First(*opener)
                });
            }
        }
        Ok(bos
            .filter(|_| self.token_format().has_separators_first() && !ends_with_eos)
            .map_or(Separators::Last(eos), Separators::First))
    }

    /// The first run of ids in a file from the position `token` on.
    fn first_ids(&self, file: &FileInfo, token: u64) -> Result<Vec<u32>> {
        let mut first = Vec::new();
        let start = Start { token, ..Start::default() };
        self.scan_file(file, start, &Budget::unlimited(), &mut |ids, _| {
            first = ids.into();
            false
        })?;
        Ok(first)
    }
}
