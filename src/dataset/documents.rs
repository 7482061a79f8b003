//! Where each document lies, from the index.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::{Dataset, ReadContext, check_position, is_url};
use crate::base::ranges::cut_at_multiples;
use crate::base::words::grouped;
use crate::io::disk::read_at;
use crate::io::stored;
use crate::job::files::ORIGINS_PATH;
use crate::output::format::Kind;
use crate::work::index::{self, ENTRY_BYTES, Entry, FILE_ENTRIES, Origins};
use crate::{Error, Result, Split};

/// Where a document lies in its split, and where it came from. One that a split or packing has cut
/// apart is several of these.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Document {
    /// Its place in the split, from 0.
    pub number: u64,
    /// The positions of its tokens in the split, frame included; empty if it holds text.
    pub tokens: Range<u64>,
    /// How many tokens of the document are in earlier parts.
    pub offset: u64,
    /// The input file that held it. A member follows the name of its archive, after a slash.
    pub source: String,
    /// The line there that it begins on, or its row in a Parquet or Arrow file; from 1.
    pub line: u64,
}

impl Dataset {
    /// The document at this place in the split, from 0.
    pub fn document(&self, split: Split, number: u64) -> Result<Document> {
        let (place, Entry { origin, line, offset, .. }) = self.place(split, number)?;
        let tokens = self.manifest.dtype.map_or(0..0, |_| place);
        Ok(Document { number, tokens, offset: offset.into(), source: self.origin(origin)?, line })
    }

    /// The document that holds the token at this position in the split, from 0; `None` for padding.
    pub fn document_at(&self, split: Split, token: u64) -> Result<Option<Document>> {
        let (info, _) = (self.split(split)?, self.tokenizer_info()?);
        check_position(split, "token", token, info.tokens)?;
        let found = self.places_in(split, token..token + 1)?.next().transpose()?;
        found.map(|(number, _)| self.document(split, number)).transpose()
    }

    /// The number and place of each document that has some of these tokens.
    pub(crate) fn places_in(
        &self,
        split: Split,
        tokens: Range<u64>,
    ) -> Result<impl Iterator<Item = Result<(u64, Range<u64>)>>> {
        let count = self.split(split)?.documents;
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = low + (high - low) / 2;
            if self.entry(split, middle)?.end <= tokens.start {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        let places = (low..count).map(move |number| Ok((number, self.place(split, number)?.0)));
        Ok(places
            .take_while(move |found| !matches!(found, Ok((_, place)) if place.start >= tokens.end)))
    }

    /// The text of the document at this place in the split: as it is stored, or decoded with its
    /// frame.
    pub fn text(&self, split: Split, number: u64) -> Result<String> {
        let (place, _) = self.place(split, number)?;
        match self.manifest.format.is_tokenized() {
            true => self.decode(&self.ids(split, place)?),
            false => Ok(self.stored_texts(split, number, &[place])?.remove(0)),
        }
    }

    /// In a format of text, the documents from the number `first` on, which have these places.
    pub(super) fn stored_texts(
        &self,
        split: Split,
        first: u64,
        places: &[Range<u64>],
    ) -> Result<Vec<String>> {
        let Kind::Text(format) = self.manifest.format.kind() else {
            unreachable!("only a dataset of text has stored texts")
        };
        let (mut texts, mut record, mut bytes_before) = (Vec::new(), first, 0_u64);
        for file in &self.split(split)?.files {
            let (left, records) = (&places[texts.len()..], file.records.unwrap_or(u64::MAX));
            let own = &left[..records.saturating_sub(record).min(left.len() as u64) as usize];
            if !own.is_empty() {
                let within = |at: u64| at.saturating_sub(bytes_before);
                let own =
                    Vec::from_iter(own.iter().map(|place| within(place.start)..within(place.end)));
                let path = self.root.join(&file.path);
                let found = format.read(&path, record, &own).reading(&path)?;
                texts.extend(found.ok_or_else(|| {
                    Error::damaged(&path, format!("lacks document {record} or a later one"))
                })?);
            }
            (record, bytes_before) =
                (record.saturating_sub(records), bytes_before.saturating_add(file.bytes));
        }
        match texts.len() == places.len() {
            true => Ok(texts),
            false => Err(Error::damaged(
                &self.root,
                format!("has no file with document {}", first + texts.len() as u64),
            )),
        }
    }

    /// The whole index of a split, each entry with its place. It is checked to be in order and to
    /// fit the split.
    pub(crate) fn entries(
        &self,
        split: Split,
    ) -> Result<impl Iterator<Item = Result<(Range<u64>, Entry)>>> {
        self.entries_from(split, 0)
    }

    /// The same from the entry of this number on.
    pub(crate) fn entries_from(
        &self,
        split: Split,
        first: u64,
    ) -> Result<impl Iterator<Item = Result<(Range<u64>, Entry)>>> {
        let count = self.split(split)?.documents;
        let stored: Box<dyn Iterator<Item = Result<Entry>>> = match &self.foreign {
            Some(foreign) => Box::new(foreign.entries[&split].values(first..count)),
            None => {
                Box::new(cut_at_multiples(first..count, FILE_ENTRIES).flat_map(move |numbers| {
                    entries_in(
                        self.root.join(index::path(split, numbers.start)),
                        numbers.start % FILE_ENTRIES,
                    )
                }))
            }
        };
        let (units, mut end) = (self.units(split)?, self.end_before(split, first)?);
        // The `None` after the last entry stands for the end of the index.
        let check = move |(entry, number): (Option<Result<Entry>>, u64)| match entry {
            Some(entry) => Some(entry.and_then(|entry| {
                let place = self.checked_place(split, number, end, &entry)?;
                end = place.end;
                Ok((place, entry))
            })),
            None if number == count && units - end <= self.manifest.tokens.padding => None,
            None => {
                let message =
                    format!("ends at {}, but the split at {}", grouped(end), grouped(units));
                Some(Err(self.damaged(index::path(split, count.saturating_sub(1)), message)))
            }
        };
        Ok(stored.map(Some).chain([None]).zip(first..).filter_map(check))
    }

    /// Appends the names of the inputs that the index points to.
    pub(crate) fn copy_origins(&self, to: &mut Origins) -> Result<()> {
        let (path, start) = (self.root.join(ORIGINS_PATH), to.bytes.len());
        let conversations = self.manifest.conversations.iter();
        to.conversations.extend(conversations.map(|ends| ends.map(|at| at.saturating_add(start))));
        if let Some(foreign) = &self.foreign {
            return to.bytes.extend_from(&foreign.origins.bytes, 0..self.origins_bytes());
        }
        stored::each_block(&path, |bytes| to.bytes.extend(bytes)).reading(&path)
    }

    /// Calls `visit` with each name that the index can point to, and the offset of that name.
    pub(crate) fn each_origin(&self, mut visit: impl FnMut(u64, &str) -> Result<()>) -> Result<()> {
        let (path, mut offset) = (self.root.join(ORIGINS_PATH), 0);
        for line in BufReader::new(stored::open_at(&path, 0).reading(&path)?).split(b'\n') {
            let line = line.reading(&path)?;
            visit(offset, &name_in(&line, &path, offset)?)?;
            offset += line.len() as u64 + 1;
        }
        Ok(())
    }

    pub(crate) fn place(&self, split: Split, number: u64) -> Result<(Range<u64>, Entry)> {
        check_position(split, "document", number, self.split(split)?.documents)?;
        let (last_end, entry) = (self.end_before(split, number)?, self.entry(split, number)?);
        Ok((self.checked_place(split, number, last_end, &entry)?, entry))
    }

    /// Where the entry before the one of this number ends.
    pub(crate) fn end_before(&self, split: Split, number: u64) -> Result<u64> {
        number.checked_sub(1).map_or(Ok(0), |last| self.entry(split, last).map(|entry| entry.end))
    }

    fn checked_place(
        &self,
        split: Split,
        number: u64,
        last_end: u64,
        entry: &Entry,
    ) -> Result<Range<u64>> {
        let start = last_end.saturating_add(entry.padding_before.into());
        if start > entry.end || entry.end > self.units(split)? {
            let message = format!("entry {number} is out of order");
            return Err(self.damaged(index::path(split, number), message));
        }
        Ok(start..entry.end)
    }

    fn entry(&self, split: Split, number: u64) -> Result<Entry> {
        if let Some(foreign) = &self.foreign {
            return foreign.entries[&split].get(number);
        }
        let path = self.root.join(index::path(split, number));
        let start = number % FILE_ENTRIES * ENTRY_BYTES as u64;
        if is_url(&path) {
            let mut file = stored::open_at(&path, start).reading(&path)?;
            file.plan(start..start.saturating_add(ENTRY_BYTES as u64));
            return read_entry(file, &path);
        }
        let (kept, mut bytes) = (&self.kept.indexes[split as usize], [0; ENTRY_BYTES]);
        let read = match kept.get((number / FILE_ENTRIES) as usize) {
            Some(kept) => {
                let open = || File::open(&path).map(|file| kept.get_or_init(|| file));
                kept.get().map_or_else(open, Ok).and_then(|file| read_at(file, start, &mut bytes))
            }
            None => File::open(&path).and_then(|file| read_at(&file, start, &mut bytes)),
        };
        read.map(|()| Entry::from_bytes(bytes)).reading(&path)
    }

    /// What the index counts: a split's tokens, or the bytes of its text.
    pub(crate) fn units(&self, split: Split) -> Result<u64> {
        let info = self.split(split)?;
        Ok(match &info.files[..] {
            _ if self.manifest.dtype.is_some() => info.tokens,
            [lines] if lines.records.is_none() => lines.bytes,
            // Only the index knows the length of compressed text.
            _ => self.entry(split, info.documents.saturating_sub(1))?.end,
        })
    }

    pub(crate) fn origin(&self, offset: u64) -> Result<String> {
        if let Some(foreign) = &self.foreign {
            return foreign.origins.name_at(offset);
        }
        let (path, mut line) = (self.root.join(ORIGINS_PATH), Vec::new());
        let file = stored::open_at(&path, offset).reading(&path)?;
        BufReader::new(file).read_until(b'\n', &mut line).reading(&path)?;
        name_in(&line, &path, offset)
    }
}

fn name_in(line: &[u8], path: &Path, offset: u64) -> Result<String> {
    serde_json::from_slice(line)
        .map_err(|_| Error::damaged(path, format!("has no name at byte {offset}")))
}

fn entries_in(path: PathBuf, first: u64) -> Box<dyn Iterator<Item = Result<Entry>>> {
    match stored::open_at(&path, first * ENTRY_BYTES as u64).reading(&path) {
        Ok(file) => {
            let stored = file.size() / ENTRY_BYTES as u64;
            let mut file = BufReader::with_capacity(64 << 10, file);
            Box::new((first..stored).map(move |_| read_entry(&mut file, &path)))
        }
        Err(error) => Box::new([Err(error)].into_iter()),
    }
}

fn read_entry(mut file: impl Read, path: &Path) -> Result<Entry> {
    let mut bytes = [0; ENTRY_BYTES];
    file.read_exact(&mut bytes).reading(path)?;
    Ok(Entry::from_bytes(bytes))
}
