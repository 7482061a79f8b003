//! Reads a finished dataset.

mod verify;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub(crate) use verify::check_size;

use crate::config::Dtype;
use crate::format::{Layout, TokenLayout};
use crate::index::{self, ENTRY_BYTES, Entry};
use crate::manifest::SplitInfo;
use crate::store::{self, MANIFEST_PATH, SIDE_FOLDER, TOKENIZER_PATH};
use crate::words::{counted, grouped};
use crate::{Error, Manifest, Result, Split, Tokenizer};

/// A dataset that tokmill built. Opening it reads only its manifest.
pub struct Dataset {
    root: PathBuf,
    manifest: Manifest,
    layout: Layout,
    tokenizer: OnceLock<Tokenizer>,
}

/// Where a document lies in its split, and where it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Document {
    /// Its place in the split, from 0.
    pub number: u64,
    /// The positions of its tokens in the split, frame included; empty if it holds text.
    pub tokens: Range<u64>,
    /// The input file that held it. A member follows the name of its archive, after a slash.
    pub source: String,
    /// The line there that it begins on, or its row in a Parquet or Arrow file; from 1.
    pub line: u64,
}

impl Dataset {
    /// Opens the dataset in `folder`.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let root = folder.as_ref().to_owned();
        let Some(manifest) = store::read_manifest(&root)? else {
            let message = match (root.is_dir(), root.exists()) {
                (true, _) => "has no manifest.json, so it holds no finished dataset",
                (false, true) => "is a file",
                (false, false) => "no such folder",
            };
            let hint =
                "give the folder that tokmill build wrote to; if that was stopped, run it again";
            return Err(Error::Dataset { path: root, message: message.into(), hint: hint.into() });
        };
        if let Some(problem) = manifest.imbalance() {
            let message = format!("its counts do not balance: {problem}");
            return Err(Error::damaged(&root.join(MANIFEST_PATH), message));
        }
        let layout = manifest.format.layout(manifest.dtype, 0).ok();
        let is_sound = |layout: &Layout| {
            layout.dtype() == manifest.dtype
                && (manifest.dtype.is_none() || manifest.tokenizer.is_some())
        };
        let layout = layout.filter(is_sound).ok_or_else(|| {
            Error::damaged(
                &root.join(MANIFEST_PATH),
                "its dtype or tokenizer does not fit its format",
            )
        })?;
        Ok(Self { root, manifest, layout, tokenizer: OnceLock::new() })
    }

    /// What it holds, and how it was made.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The document at this place in the split, from 0.
    pub fn document(&self, split: Split, number: u64) -> Result<Document> {
        let (start, Entry { end, origin, line, .. }) = self.entry(split, number)?;
        let tokens = self.layout.dtype().map_or(0..0, |_| start..end);
        Ok(Document { number, tokens, source: self.origin(origin)?, line })
    }

    /// The text of the document at this place in the split: as it is stored, or decoded with its
    /// frame.
    pub fn text(&self, split: Split, number: u64) -> Result<String> {
        let (start, Entry { end, .. }) = self.entry(split, number)?;
        let (Layout::Text(layout), [file]) = (self.layout, &self.split(split)?.files[..]) else {
            return self.decode(&self.ids(split, start..end)?);
        };
        let (path, mut line) = (self.root.join(&file.path), Vec::new());
        open_at(&path, start)?
            .take(end - start)
            .read_to_end(&mut line)
            .map_err(|error| read_error(&path, error))?;
        layout
            .read(&line)
            .ok_or_else(|| Error::damaged(&path, format!("has no document at byte {start}")))
    }

    /// Where a document starts, and its entry.
    fn entry(&self, split: Split, number: u64) -> Result<(u64, Entry)> {
        let info = self.split(split)?;
        check_position(split, "document", number, info.documents)?;
        let index = Index::open(self, split)?;
        let start =
            number.checked_sub(1).map_or(Ok(0), |last| index.entry(last).map(|entry| entry.end))?;
        let entry = index.entry(number)?;
        if start > entry.end || entry.end > self.units(info) {
            return Err(Error::damaged(&index.path, format!("entry {number} is out of order")));
        }
        Ok((start, entry))
    }

    /// The document that holds the token at this position in the split, from 0.
    pub fn document_at(&self, split: Split, token: u64) -> Result<Document> {
        let (info, _) = (self.split(split)?, self.token_layout()?);
        check_position(split, "token", token, info.tokens)?;
        let index = Index::open(self, split)?;
        let (mut low, mut high) = (0, info.documents);
        while low < high {
            let middle = low + (high - low) / 2;
            if index.entry(middle)?.end <= token {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        if low == info.documents {
            return Err(Error::damaged(&index.path, "ends before the last token"));
        }
        self.document(split, low)
    }

    /// The ids at these positions in the split.
    pub fn ids(&self, split: Split, tokens: Range<u64>) -> Result<Vec<u32>> {
        let (info, (layout, dtype)) = (self.split(split)?, self.token_layout()?);
        if !tokens.is_empty() {
            check_position(split, "token", tokens.end - 1, info.tokens)?;
        }
        let (mut ids, mut file_start) = (Vec::new(), 0);
        for file in &info.files {
            let file_end = file_start + file.tokens.unwrap_or(0);
            let (start, end) = (tokens.start.max(file_start), tokens.end.min(file_end));
            if start < end {
                let (path, at) = (self.root.join(&file.path), start - file_start..end - file_start);
                File::open(&path)
                    .and_then(|file| layout.read(&file, dtype, at, &mut ids))
                    .map_err(|error| read_error(&path, error))?;
            }
            file_start = file_end;
        }
        Ok(ids)
    }

    /// The text of `ids`, by the dataset's own tokenizer. It needs no network.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        if let Some(tokenizer) = self.tokenizer.get() {
            return tokenizer.decode(ids);
        }
        self.token_layout()?;
        let name = self.manifest.tokenizer.as_ref().map_or("", |tokenizer| &tokenizer.name);
        let path = self.root.join(TOKENIZER_PATH);
        let tokenizer = match Tokenizer::is_built_in(name) {
            true => Tokenizer::load(name)?,
            false => {
                let json =
                    std::fs::read_to_string(&path).map_err(|error| read_error(&path, error))?;
                Tokenizer::from_json(name, json)?
            }
        };
        self.tokenizer.get_or_init(|| tokenizer).decode(ids)
    }

    pub(crate) fn split(&self, split: Split) -> Result<&SplitInfo> {
        self.manifest.splits.get(&split).ok_or_else(|| {
            Error::usage(
                format!("the dataset has no {split} split"),
                "build it with --val to get one",
            )
        })
    }

    fn token_layout(&self) -> Result<(&dyn TokenLayout, Dtype)> {
        match self.layout {
            Layout::Tokens(layout, dtype) => Ok((layout, dtype)),
            Layout::Text(_) => Err(Error::usage(
                format!("the dataset has format {}, which holds no tokens", self.manifest.format),
                "ask for a document",
            )),
        }
    }

    /// What the index counts: a split's tokens, or the bytes of its text.
    fn units(&self, info: &SplitInfo) -> u64 {
        match self.layout {
            Layout::Tokens(..) => info.tokens,
            Layout::Text(_) => info.files.first().map_or(0, |file| file.bytes),
        }
    }

    fn origin(&self, offset: u64) -> Result<String> {
        let path = self.root.join(index::ORIGINS_PATH);
        let mut line = Vec::new();
        let read = BufReader::new(open_at(&path, offset)?).read_until(b'\n', &mut line);
        read.map_err(|error| read_error(&path, error))?;
        serde_json::from_slice(&line)
            .map_err(|_| Error::damaged(&path, format!("has no name at byte {offset}")))
    }
}

impl std::fmt::Debug for Dataset {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Dataset").field("root", &self.root).finish_non_exhaustive()
    }
}

struct Index {
    file: File,
    path: PathBuf,
}

impl Index {
    fn open(dataset: &Dataset, split: Split) -> Result<Self> {
        let path = dataset.root.join(index::path(split));
        Ok(Self { file: File::open(&path).map_err(|error| read_error(&path, error))?, path })
    }

    fn entry(&self, number: u64) -> Result<Entry> {
        let (mut file, mut bytes) = (&self.file, [0; ENTRY_BYTES]);
        file.seek(SeekFrom::Start(number.saturating_mul(ENTRY_BYTES as u64)))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(|error| read_error(&self.path, error))?;
        Ok(Entry::from_bytes(bytes))
    }
}

fn open_at(path: &Path, offset: u64) -> Result<File> {
    let file =
        File::open(path).and_then(|mut file| file.seek(SeekFrom::Start(offset)).map(|_| file));
    file.map_err(|error| read_error(path, error))
}

fn check_position(split: Split, noun: &str, position: u64, count: u64) -> Result<()> {
    if position < count {
        return Ok(());
    }
    Err(Error::usage(
        format!("there is no {noun} {}: {split} has {}", grouped(position), counted(count, noun)),
        format!("give a number from 0 to {}", count.saturating_sub(1)),
    ))
}

fn read_error(path: &Path, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound
            if path
                .parent()
                .is_some_and(|folder| folder.ends_with(SIDE_FOLDER) && !folder.exists()) =>
        {
            Error::damaged(
                path,
                "is missing with its hidden folder, which `cp data/*` leaves behind; trainers do not need it",
            )
        }
        io::ErrorKind::NotFound => Error::damaged(path, "is missing"),
        io::ErrorKind::UnexpectedEof => Error::damaged(path, "is cut short"),
        _ => Error::Io { path: path.into(), action: "read it", source: error },
    }
}
