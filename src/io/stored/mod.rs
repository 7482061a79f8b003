//! Where a file's bytes are, and how to get at a range of them.

mod cursor;
mod pages;
mod ranges;
mod steady;

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, Bytes};

pub(crate) use cursor::Cursor;
pub(crate) use pages::{HeaderReader, PageHeader, Pages};
pub(crate) use ranges::Ranges;

use super::feed::Feed;
use super::remote::{Body, Bucket, RemoteFile};
use crate::Result;
use crate::base::error::IoContext;
use crate::base::hash::Checksum;
use steady::{FileState, Steady};

#[derive(Clone)]
pub(crate) enum Stored {
    Stdin,
    /// A local file, and its state when it was found. A pipe has no state.
    File {
        path: Arc<Path>,
        found: Option<FileState>,
    },
    Remote(Arc<RemoteFile>),
    /// A member of an archive.
    Memory(Bytes),
    /// Records that the caller feeds in, which have no bytes to read.
    Fed(Arc<Feed>),
}

/// Opens the file at a path, which may be a URL in a bucket.
pub(crate) fn open(path: &Path) -> io::Result<Cursor> {
    Ok(Stored::at(path)?.cursor())
}

pub(crate) fn open_at(path: &Path, offset: u64) -> io::Result<Cursor> {
    let mut cursor = open(path)?;
    cursor.seek(SeekFrom::Start(offset)).map(|_| cursor)
}

pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let (stored, mut bytes) = (Stored::at(path)?, Vec::new());
    bytes.try_reserve_exact(stored.size().unwrap_or(0) as usize)?;
    stored.open(0..u64::MAX)?.read_to_end(&mut bytes).map(|_| bytes)
}

/// Reads these bytes of a file, or fewer if it ends before.
pub(crate) fn read_range(path: &Path, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    Stored::at(path)?.open(range)?.read_to_end(&mut bytes).map(|_| bytes)
}

/// Calls `visit` with all of a file, a block at a time. The error holds any that `visit` returns.
pub(crate) fn each_block(
    path: &Path,
    mut visit: impl FnMut(&[u8]) -> Result<()>,
) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(1 << 20, Stored::at(path)?.open(0..u64::MAX)?);
    while let bytes @ [_, ..] = reader.fill_buf()? {
        visit(bytes).map_err(io::Error::other)?;
        let read = bytes.len();
        reader.consume(read);
    }
    Ok(())
}

/// The checksum of a file, as a manifest lists it. `advance` is told the size of each block.
pub(crate) fn checksum(path: &Path, advance: impl Fn(u64) -> Result<()>) -> io::Result<String> {
    let mut checksum = Checksum::default();
    each_block(path, |bytes| {
        checksum.add(bytes);
        advance(bytes.len() as u64)
    })?;
    Ok(checksum.hex())
}

impl Stored {
    /// Finds the file at `path`, which may be a URL in a bucket.
    pub fn at(path: &Path) -> io::Result<Self> {
        match Bucket::of_path(path).map_err(io::Error::other)? {
            Some((bucket, key)) => {
                let file = bucket.file(&key).map_err(io::Error::other)?;
                Ok(Self::Remote(file.ok_or(io::ErrorKind::NotFound)?.into()))
            }
            None => {
                let found = Some(FileState::of(&path.metadata()?));
                Ok(Self::File { path: path.into(), found })
            }
        }
    }

    /// A file or a pipe on this machine.
    pub fn local(path: &Path, metadata: &Metadata) -> Self {
        Self::File { path: path.into(), found: metadata.is_file().then(|| FileState::of(metadata)) }
    }

    /// Fails for a local file that is no longer as it was found. One that is gone cannot mislead.
    pub fn check_unchanged(&self) -> crate::Result<()> {
        match self {
            Self::File { path, found: Some(found) } => {
                path.metadata().map_or(Ok(()), |now| found.check(path, &now))
            }
            _ => Ok(()),
        }
    }

    pub fn size(&self) -> Option<u64> {
        match self {
            Self::Stdin | Self::Fed(_) => None,
            Self::File { found, .. } => found.map(|found| found.size),
            Self::Remote(file) => file.size,
            Self::Memory(bytes) => Some(bytes.len() as u64),
        }
    }

    pub fn path(&self) -> Option<&Path> {
        if let Self::File { path, .. } = self { Some(path) } else { None }
    }

    /// Two marks of the file's version, or `None` if there is no telling, as for a pipe. The first is its
    /// time of modification or its ETag. The second also shows an edit that restores the first.
    pub fn versions(&self) -> Option<[String; 2]> {
        match self {
            Self::File { found, .. } => found.and_then(FileState::versions),
            Self::Remote(file) => Some([file.version.clone()?, String::new()]),
            _ => None,
        }
    }

    /// Whether reading can begin anywhere, and more than once.
    pub fn has_ranges(&self) -> bool {
        match self {
            Self::Remote(file) => file.has_ranges,
            other => other.size().is_some(),
        }
    }

    /// Reads a range, which may reach past the end.
    pub fn open(&self, range: Range<u64>) -> io::Result<Body> {
        Ok(match self {
            Self::Stdin => Box::new(io::stdin()),
            Self::Fed(_) => return Err(io::ErrorKind::Unsupported.into()),
            Self::File { path, found } => {
                let mut file = File::open(path)?;
                if range.start > 0 {
                    file.seek(SeekFrom::Start(range.start))?;
                }
                let file = Steady { file, path: path.clone(), found: *found };
                Box::new(file.take(range.end - range.start))
            }
            Self::Remote(file) => file.open(range),
            Self::Memory(bytes) => {
                let [start, end] =
                    [range.start, range.end].map(|at| at.min(bytes.len() as u64) as usize);
                Box::new(bytes.slice(start..end).reader())
            }
        })
    }

    /// A reader that can seek. The file must [have ranges](Self::has_ranges).
    pub fn cursor(&self) -> Cursor {
        Cursor::new(self.clone())
    }
}

/// The content of a file that need not exist.
pub(crate) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match read(path) {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(None)
        }
        other => other.map(Some).context("read it", path),
    }
}
