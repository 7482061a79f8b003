//! Reads a dataset with no manifest once, and finds its documents, frame, rows and masks.
//!
//! Documents are what the format's own index or records say. Without those, separators tell.

use std::path::Path;
use std::sync::Arc;

use super::separators::Separators;
use crate::base::hash::{self, Checksum};
use crate::base::progress::Progress;
use crate::dataset::{Dataset, ReadContext};
use crate::io::memory::Budget;
use crate::io::spill::{Scratch, SpillVec};
use crate::job::manifest::{FileInfo, SplitInfo};
use crate::output::format::{Numbers, Opened, Start};
use crate::work::index::{Entry, Origins};
use crate::{Error, Result, Tokenizer};

/// Gathers one split's documents from its ids.
struct Documents {
    entries: SpillVec<Entry>,
    /// The first error in keeping an entry. Later entries are lost.
    failure: Option<Error>,
    /// The end of the last document, and the fewest and the most tokens of any.
    last_end: u64,
    lengths: (u64, u64),
    tokens: u64,
    /// The document that has begun and not yet ended.
    open: Option<OpenDocument>,
    /// The offset of the current file's name, and how many documents have begun in that file.
    file: (u64, u64),
    /// The first and the last id of every document so far, while they are all the same.
    common_edges: Option<[Option<u32>; 2]>,
}

struct OpenDocument {
    hash: Checksum,
    /// Its first id and its last so far, once it has any.
    edges: Option<[u32; 2]>,
    origin: u64,
    line: u64,
}

impl Documents {
    fn new() -> Result<Self> {
        let (failure, last_end, tokens, open, file, common_edges) = Default::default();
        let (entries, lengths) = (SpillVec::new(&Scratch::of_system())?, (u64::MAX, 0));
        Ok(Self { entries, failure, last_end, lengths, tokens, open, file, common_edges })
    }

    /// Takes the open document, or else begins the file's next.
    fn take_or_begin(&mut self) -> OpenDocument {
        self.open.take().unwrap_or_else(|| {
            self.file.1 += 1;
            let (origin, line) = self.file;
            OpenDocument { hash: Checksum::default(), edges: None, origin, line }
        })
    }

    fn add(&mut self, ids: &[u32]) {
        let (Some(&first), Some(&last)) = (ids.first(), ids.last()) else { return };
        let mut open = self.take_or_begin();
        open.edges = Some([open.edges.map_or(first, |[first, _]| first), last]);
        open.hash.add_ids(ids);
        self.open = Some(open);
        self.tokens += ids.len() as u64;
    }

    fn close(&mut self) {
        let OpenDocument { hash, edges, origin, line } = self.take_or_begin();
        if let Some(edges) = edges {
            let common = self.common_edges.unwrap_or(edges.map(Some));
            self.common_edges = Some([0, 1].map(|end| common[end].filter(|&id| id == edges[end])));
        }
        let (end, hash) = (self.tokens, hash::halves(hash.value()));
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
            let edges = self.open.as_ref().and_then(|open| open.edges);
            if edges.is_some_and(|[_, last]| separators.ends_before(open(self), last, first)) {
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
            if documents.open.is_some() {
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
        for split in splits.values_mut() {
            split.rows = settings.seq_len.map(|_| split.documents);
        }
        (manifest.documents.read, manifest.documents.written) = (count, count);
        (manifest.tokens.written, manifest.tokens.frame, manifest.tokens.text) =
            (written, frame, written - frame);
        manifest.tokenizer =
            Some(tokenizer.info_with_frame(&before, &after, tokenizer.declared_pad()));
        (manifest.splits, manifest.settings, manifest.dtype) = (splits, settings, survey.dtype);
        let foreign = self.foreign.as_mut().expect("only these are surveyed");
        foreign.entries = all.into_iter().map(|(split, found)| (split, found.entries)).collect();
        foreign.origins = survey.origins;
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
        let format = self.token_format();
        let (is_array, ends, dtype) = match self.open_file(file)? {
            Opened::Array { tokens, id_type, .. } => {
                let ends = format.document_ends(&path, tokens).reading(&path)?;
                let ends = ends.map(|ends| checked_ends(ends, tokens, &path)).transpose()?;
                (true, ends, id_type.dtype())
            }
            Opened::Records(_) => (false, None, format.dtypes()[0]),
        };
        let is_by_separators = is_array && ends.is_none();
        survey.dtype = Some(dtype);
        survey.is_by_separators |= is_by_separators;
        if !is_by_separators && documents.open.is_some() {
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
        // A file with no tokens is never visited, but may list empty documents.
        ends.for_each(|_| documents.close());
        failure.map_or(Ok(()), Err)?;
        file.bytes = path.metadata().reading(&path)?.len();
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
        let end = end.reading(path)?;
        if end < std::mem::replace(&mut last, end) {
            return Err(differs());
        }
        ends.push(end)?;
    }
    if last == tokens { Ok(ends) } else { Err(differs()) }
}
