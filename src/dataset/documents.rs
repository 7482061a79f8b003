//! Where each document lies, from the index.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use super::{Dataset, check_position, read_error};
use crate::format::Kind;
use crate::index::{self, ENTRY_BYTES, Entry, ORIGINS_PATH, Origins};
use crate::words::grouped;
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
        let (mut low, mut high) = (0, info.documents);
        while low < high {
            let middle = low + (high - low) / 2;
            if self.entry(split, middle)?.end <= token {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        let document = (low < info.documents).then(|| self.document(split, low)).transpose()?;
        Ok(document.filter(|document| document.tokens.contains(&token)))
    }

    /// The text of the document at this place in the split: as it is stored, or decoded with its
    /// frame.
    pub fn text(&self, split: Split, number: u64) -> Result<String> {
        let (place, _) = self.place(split, number)?;
        let (Kind::Text(format), [file]) =
            (self.manifest.format.kind(), &self.split(split)?.files[..])
        else {
            return self.decode(&self.ids(split, place)?);
        };
        let (path, mut line) = (self.root.join(&file.path), Vec::new());
        let read =
            open_at(&path, place.start)?.take(place.end - place.start).read_to_end(&mut line);
        read.map_err(|error| read_error(&path, error))?;
        format.read(&line).ok_or_else(|| {
            Error::damaged(&path, format!("has no document at byte {}", place.start))
        })
    }

    /// The whole index of a split, checked to be in order and to fit the split.
    pub(crate) fn entries(&self, split: Split) -> Result<Vec<Entry>> {
        if let Some(foreign) = &self.foreign {
            return Ok(foreign.entries[&split].clone());
        }
        let path = self.root.join(index::path(split));
        let bytes = fs::read(&path).map_err(|error| read_error(&path, error))?;
        let entries: Vec<_> = bytes.as_chunks().0.iter().copied().map(Entry::from_bytes).collect();
        let mut end = 0;
        for (entry, number) in entries.iter().zip(0..) {
            end = self.checked_place(split, number, end, entry)?.end;
        }
        let (units, padding) = (self.units(split)?, self.manifest.tokens.padding);
        if entries.len() as u64 != self.split(split)?.documents || units - end > padding {
            return Err(Error::damaged(
                &path,
                format!("ends at {}, but the split at {}", grouped(end), grouped(units)),
            ));
        }
        Ok(entries)
    }

    pub(crate) fn origins(&self) -> Result<Origins> {
        let path = self.root.join(ORIGINS_PATH);
        match &self.foreign {
            Some(foreign) => Ok(foreign.origins.clone()),
            None => fs::read(&path).map(Origins::from).map_err(|error| read_error(&path, error)),
        }
    }

    fn place(&self, split: Split, number: u64) -> Result<(Range<u64>, Entry)> {
        check_position(split, "document", number, self.split(split)?.documents)?;
        let last_end = number
            .checked_sub(1)
            .map_or(Ok(0), |last| self.entry(split, last).map(|entry| entry.end))?;
        let entry = self.entry(split, number)?;
        Ok((self.checked_place(split, number, last_end, &entry)?, entry))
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
            return Err(Error::damaged(
                &self.root.join(index::path(split)),
                format!("entry {number} is out of order"),
            ));
        }
        Ok(start..entry.end)
    }

    fn entry(&self, split: Split, number: u64) -> Result<Entry> {
        if let Some(foreign) = &self.foreign {
            return Ok(foreign.entries[&split][number as usize]);
        }
        let (path, mut bytes) = (self.root.join(index::path(split)), [0; ENTRY_BYTES]);
        let read =
            open_at(&path, number.saturating_mul(ENTRY_BYTES as u64))?.read_exact(&mut bytes);
        read.map(|()| Entry::from_bytes(bytes)).map_err(|error| read_error(&path, error))
    }

    /// What the index counts: a split's tokens, or the bytes of its text.
    fn units(&self, split: Split) -> Result<u64> {
        let info = self.split(split)?;
        Ok(self
            .manifest
            .dtype
            .map_or(info.files.first().map_or(0, |file| file.bytes), |_| info.tokens))
    }

    fn origin(&self, offset: u64) -> Result<String> {
        if let Some(foreign) = &self.foreign {
            return Ok(foreign.origins.name_at(offset));
        }
        let (path, mut line) = (self.root.join(ORIGINS_PATH), Vec::new());
        let read = BufReader::new(open_at(&path, offset)?).read_until(b'\n', &mut line);
        read.map_err(|error| read_error(&path, error))?;
        serde_json::from_slice(&line)
            .map_err(|_| Error::damaged(&path, format!("has no name at byte {offset}")))
    }
}

fn open_at(path: &Path, offset: u64) -> Result<File> {
    let file =
        File::open(path).and_then(|mut file| file.seek(SeekFrom::Start(offset)).map(|_| file));
    file.map_err(|error| read_error(path, error))
}
