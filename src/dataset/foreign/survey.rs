//! Reads a dataset with no manifest once, and finds its documents, frame, rows and masks.
//!
//! Documents are what the format's own index or records say. Without those, separators tell.

use std::path::Path;
use std::sync::Arc;

use super::separators::Separators;
use crate::base::hash::{self, Checksum};
use crate::base::progress::Progress;
use crate::dataset::{Dataset, read_error};
use crate::io::memory::Budget;
use crate::io::spill::{Scratch, SpillVec};
use crate::job::manifest::{FileInfo, SplitInfo};
use crate::output::format::{Numbers, Opened, Start};
use crate::work::index::{Entry, Origins};
use crate::{Error, Result, Tokenizer};

/// Gathers one split's documents from its ids.
struct Documents {
    entries: SpillVec<Entry>,
    /// Once there is one, entries are lost.
    failure: Option<Error>,
    /// The end of the last document, and the fewest and the most tokens of any.
    last_end: u64,
    lengths: (u64, u64),
    tokens: u64,
    /// Of the open document: its hash so far, its first and last id, and its file and number there.
    hash: Checksum,
    edges: Option<[u32; 2]>,
    source: (u64, u64),
    /// Of the file that is being read: its name, and how many documents have begun in it.
    file: (u64, u64),
    /// The first and the last id of every document so far, while they are all the same.
    common_edges: Option<[Option<u32>; 2]>,
}

impl Documents {
    fn new() -> Result<Self> {
        let (failure, last_end, tokens, hash, edges, source, file, common_edges) =
            Default::default();
        let (entries, lengths) = (SpillVec::new(&Scratch::of_system())?, (u64::MAX, 0));
        Ok(Self {
            entries,
            failure,
            last_end,
            lengths,
            tokens,
            hash,
            edges,
            source,
            file,
            common_edges,
        })
    }

    fn add(&mut self, ids: &[u32]) {
        let (Some(&first), Some(&last)) = (ids.first(), ids.last()) else { return };
        if self.edges.is_none() {
            self.file.1 += 1;
            self.source = self.file;
        }
        self.edges = Some([self.edges.map_or(first, |[first, _]| first), last]);
        self.hash.add_ids(ids);
        self.tokens += ids.len() as u64;
    }

    fn close(&mut self) {
        match self.edges.take() {
            Some(edges) => {
                let common = self.common_edges.unwrap_or(edges.map(Some));
                self.common_edges =
                    Some([0, 1].map(|end| common[end].filter(|&id| id == edges[end])));
            }
            None => {
                self.file.1 += 1;
                self.source = self.file;
            }
        }
        let ((origin, line), end) = (self.source, self.tokens);
        let hash = hash::halves(std::mem::take(&mut self.hash).value());
        let length = end - std::mem::replace(&mut self.last_end, end);
        self.lengths = (self.lengths.0.min(length), self.lengths.1.max(length));
        if self.failure.is_none() {
            let entry = Entry { end, padding_before: 0, offset: 0, origin, line, hash };
            self.failure = self.entries.push(entry).err();
        }
    }

    fn add_separated(&mut self, mut ids: &[u32], separators: Separators) {
        while let [first, ..] = *ids {
            let open = |documents: &Self| documents.tokens - documents.last_end;
            if self.edges.is_some_and(|[_, last]| separators.ends_before(open(self), last, first)) {
                self.close();
            }
            let mut pairs = ids.windows(2).zip(open(self) + 1..);
            let last =
                pairs.position(|(pair, tokens)| separators.ends_before(tokens, pair[0], pair[1]));
            let part;
            (part, ids) = ids.split_at(last.map_or(ids.len(), |last| last + 1));
            self.add(part);
        }
    }
}

/// What all files so far have shown.
struct Survey {
    origins: Origins,
    has_masks: bool,
    is_by_separators: bool,
    dtype: Option<crate::job::Dtype>,
}

impl Dataset {
    pub(super) fn survey(
        &mut self,
        tokenizer: &Tokenizer,
        budget: &Arc<Budget>,
        progress: &Progress,
    ) -> Result<()> {
        let (origins, declared) = (Origins::new(&Scratch::of_system())?, self.ends(tokenizer)?);
        let mut survey = Survey { origins, has_masks: false, is_by_separators: false, dtype: None };
        let separators = self.separators(declared)?;
        let (mut splits, mut all) = (self.manifest.splits.clone(), Vec::new());
        for (&split, SplitInfo { files, documents: count, tokens, .. }) in &mut splits {
            let mut documents = Documents::new()?;
            for file in files {
                self.survey_file(file, &mut documents, separators, &mut survey, budget)?;
            }
            if documents.edges.is_some() {
                documents.close();
            }
            documents.failure.take().map_or(Ok(()), Err)?;
            (*count, *tokens) = (documents.entries.len(), documents.tokens);
            all.push((split, documents));
        }

        let count: u64 = all.iter().map(|(_, found)| found.entries.len()).sum();
        let longest = all.iter().map(|(_, found)| found.lengths.1).max().unwrap_or(0);
        let mut settings = self.manifest.settings.clone();
        settings.seq_len = Some(longest).filter(|_| {
            !survey.is_by_separators
                && count > 1
                && all.iter().all(|(_, found)| found.lengths.0 >= longest)
        });
        settings.seq_len = settings.seq_len.filter(|_| settings.check_rows().is_ok());
        settings.reading.loss_mask = survey.has_masks;
        let in_all = |end: usize, id: Option<u32>| {
            id.filter(|_| {
                all.iter()
                    .all(|(_, found)| found.common_edges.is_some_and(|edges| edges[end] == id))
            })
        };
        let frame = match survey.is_by_separators {
            false => [in_all(0, declared[0]).or(in_all(0, declared[1])), in_all(1, declared[1])],
            true if count > all.len() as u64 => separators.frame(in_all(1, declared[1])),
            true => [None, in_all(1, declared[1])],
        };
        if survey.is_by_separators
            && count <= all.len() as u64
            && declared[1].is_some()
            && frame[1].is_none()
        {
            let name = &tokenizer.name;
            progress.notice(format!("{} has no separator of {name}, so each split is one document; check -t and --dtype", self.name()));
        }
        let [before, after] = frame.map(Vec::from_iter);

        let manifest = &mut self.manifest;
        let written = splits.values().map(|split| split.tokens).sum::<u64>();
        let frame = written.min(count * (before.len() + after.len()) as u64);
        splits
            .values_mut()
            .for_each(|split| split.rows = settings.seq_len.map(|_| split.documents));
        (manifest.documents.read, manifest.documents.written) = (count, count);
        (manifest.tokens.written, manifest.tokens.frame, manifest.tokens.text) =
            (written, frame, written - frame);
        manifest.tokenizer =
            Some(tokenizer.info_with_frame(&before, &after, tokenizer.declared_pad()));
        (manifest.splits, manifest.settings, manifest.dtype) = (splits, settings, survey.dtype);
        let foreign = self.foreign.as_mut().expect("only these are surveyed");
        (foreign.entries, foreign.origins) = (
            all.into_iter().map(|(split, found)| (split, found.entries)).collect(),
            survey.origins,
        );
        Ok(())
    }

    fn survey_file(
        &self,
        file: &mut FileInfo,
        documents: &mut Documents,
        separators: Separators,
        survey: &mut Survey,
        budget: &Arc<Budget>,
    ) -> Result<()> {
        let path = self.root.join(&file.path);
        let (format, hint) = self.format_of(&path)?;
        let unreadable = |error| read_error(&path, error);
        let (is_array, ends, dtype) = match format.open(&path, hint).map_err(unreadable)? {
            Opened::Array { tokens, id_type, .. } => {
                let ends = format.document_ends(&path, tokens).map_err(unreadable)?;
                (
                    true,
                    ends.map(|ends| checked_ends(ends, tokens, &path)).transpose()?,
                    id_type.dtype(),
                )
            }
            Opened::Records(_) => (false, None, format.dtypes()[0]),
        };
        let is_by_separators = is_array && ends.is_none();
        (survey.dtype, survey.is_by_separators) =
            (Some(dtype), survey.is_by_separators || is_by_separators);
        if !is_by_separators && documents.edges.is_some() {
            documents.close();
        }
        documents.file = (survey.origins.offset_of(&crate::io::paths::shown(&path))?, 0);

        let (start, entries_before) = (documents.tokens, documents.entries.len());
        let mut failure = None;
        let ends = ends
            .iter()
            .flat_map(SpillVec::all)
            .map_while(|end| end.map_err(|error| failure = Some(error)).ok());
        let mut ends = ends.map(|end| start + end).peekable();
        self.scan_file(file, Start::default(), budget, &mut |mut ids, mask| {
            survey.has_masks |= mask.is_some();
            while let Some(end) = ends.next_if(|&end| end <= documents.tokens + ids.len() as u64) {
                documents.add(
                    ids.split_off(..(end - documents.tokens) as usize)
                        .expect("the end is within them"),
                );
                documents.close();
            }
            if is_by_separators {
                documents.add_separated(ids, separators)
            } else {
                documents.add(ids)
            }
            if !is_array {
                documents.close();
            }
            true
        })?;
        // Those of a file with no tokens.
        ends.for_each(|_| documents.close());
        failure.map_or(Ok(()), Err)?;
        file.bytes = path.metadata().map_err(unreadable)?.len();
        file.tokens = Some(documents.tokens - start);
        file.records = (!is_array).then_some(documents.entries.len() - entries_before);
        Ok(())
    }
}

fn checked_ends(listed: Numbers, tokens: u64, path: &Path) -> Result<SpillVec<u64>> {
    let (mut ends, mut last) = (SpillVec::new(&Scratch::of_system())?, 0);
    let differs =
        || Error::damaged(path, format!("has {tokens} tokens, which is not what its index says"));
    for end in listed {
        let end = end.map_err(|error| read_error(path, error))?;
        if end < std::mem::replace(&mut last, end) {
            return Err(differs());
        }
        ends.push(end)?;
    }
    if last == tokens { Ok(ends) } else { Err(differs()) }
}
