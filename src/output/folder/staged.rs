//! Files that are being written under names that no loader matches.

use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::Folder;
use super::journal::Journal;
use crate::Result;
use crate::base::error::IoContext;
use crate::base::failpoint::or_tiny;
use crate::base::file_checksum::{BlockSums, FileChecksum};
use crate::base::hash::Checksum;
use crate::io::direct::DirectFile;
use crate::io::disk::{self, Output};
use crate::job::manifest::FileInfo;

pub(super) const STAGING_FOLDER: &str = ".tokmill/staging";
pub(super) const BUFFER_BYTES: usize = 256 << 10;
/// Less than this is not worth a direct write, which waits for the disk.
const MIN_DIRECT_BYTES: usize = 1 << 20;
const WRITE_BACK_BYTES: u64 = 2 << 20;
/// So far behind the end of a file, pages that have reached the disk are given back.
const RELEASE_BYTES: u64 = 32 << 20;

pub(super) fn staged_path(root: &Path, path: &str) -> PathBuf {
    root.join(STAGING_FOLDER).join(Checksum::of(path.as_bytes()).hex())
}

impl Journal {
    /// Opens the file that will be `path`, with as much as an earlier run has left of it.
    pub fn open_file<'a>(&'a self, root: &Path, path: &'a str) -> Result<StagedFile<'a>> {
        let (staged, final_path) = (staged_path(root, path), root.join(path));
        let opened = self.kept(&staged, path).and_then(|kept| {
            let (bytes, checksum, is_whole) = match kept {
                Some(((info, is_whole), checksum)) => (info.bytes, checksum, *is_whole),
                None => Default::default(),
            };
            Ok((Summed { file: Some(Output::after(&staged, bytes)?), bytes, checksum }, is_whole))
        });
        let (summed, is_whole) = opened.context("write it", &final_path)?;
        let out = BufWriter::with_capacity(BUFFER_BYTES, summed);
        Ok(StagedFile { out, path, final_path, staged: Some((staged, self)), is_whole })
    }
}

/// Stages a file in `folder`, unless an earlier run has. With no folder, it only measures the file.
pub(crate) fn stage(
    folder: Option<&Folder>,
    path: &str,
    write: impl FnOnce(&mut StagedFile) -> io::Result<()>,
) -> Result<FileInfo> {
    let mut file = StagedFile::open(folder, path)?;
    if !file.is_whole {
        file.change(write)?;
    }
    file.finish()
}

pub(crate) struct StagedFile<'a> {
    out: BufWriter<Summed>,
    path: &'a str,
    /// The name that messages give it.
    final_path: PathBuf,
    /// Where it is written, and the journal there; `None` if it is only measured.
    staged: Option<(PathBuf, &'a Journal)>,
    /// Whether an earlier run has finished it.
    is_whole: bool,
}

impl<'a> StagedFile<'a> {
    pub fn open(folder: Option<&'a Folder>, path: &'a str) -> Result<Self> {
        if let Some(folder) = folder {
            return folder.open_staged(path);
        }
        let out =
            BufWriter::new(Summed { file: None, bytes: 0, checksum: FileChecksum::default() });
        Ok(Self { out, path, final_path: path.into(), staged: None, is_whole: false })
    }

    /// Its length. At first that is what an earlier run wrote up to a [checkpoint](Self::checkpoint).
    pub fn bytes(&self) -> u64 {
        self.out.get_ref().bytes + self.out.buffer().len() as u64
    }

    /// Names this file in any error of `work`.
    pub fn change<T>(&mut self, work: impl FnOnce(&mut Self) -> io::Result<T>) -> Result<T> {
        work(self).context("write it", &self.final_path)
    }

    /// Appends what the file still lacks of `blocks`, which belong at `offset`. Large blocks go
    /// [straight to the disk](DirectFile), while this thread adds them to the checksum.
    /// `sums` are of runs of the blocks, in order.
    pub fn append_blocks<'s>(
        &mut self,
        offset: u64,
        mut blocks: Vec<&[u8]>,
        sums: impl Iterator<Item = &'s BlockSums>,
    ) -> io::Result<()> {
        let mut had = (self.bytes() - offset) as usize;
        for block in &mut blocks {
            let skipped = had.min(block.len());
            (*block, had) = (&block[skipped..], had - skipped);
        }
        let added: usize = blocks.iter().map(|block| block.len()).sum();
        let staged = self.staged.as_ref().filter(|_| added >= or_tiny(MIN_DIRECT_BYTES, 1));
        let Some(direct) = staged.and_then(|(path, _)| DirectFile::open(path)) else {
            return blocks.iter().try_for_each(|block| self.out.write_all(block));
        };
        self.out.flush()?;
        let Summed { file, bytes, checksum } = self.out.get_mut();
        let file = file.as_mut().expect("a staged file is open");
        direct.write_blocks(file, *bytes, &blocks, || checksum.add_all(&blocks, sums))?;
        *bytes += added as u64;
        file.0.seek(SeekFrom::Start(*bytes)).map(drop)
    }

    /// Lets a later run go on from here.
    pub fn checkpoint(&mut self) -> io::Result<()> {
        if !self.is_whole && self.staged.as_ref().is_some_and(|(_, journal)| journal.is_begun()) {
            self.sync(false)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<FileInfo> {
        self.change(|file| file.sync(true))
    }

    fn sync(&mut self, is_whole: bool) -> io::Result<FileInfo> {
        self.out.flush()?;
        let Summed { file, bytes, checksum } = self.out.get_ref();
        let (path, xxh128) = (self.path.into(), checksum.hex());
        let line = (
            FileInfo { path, bytes: *bytes, tokens: None, records: None, source: None, xxh128 },
            is_whole,
        );
        if let Some((file, (_, journal))) =
            file.as_ref().zip(self.staged.as_ref()).filter(|_| !self.is_whole)
        {
            file.sync()?;
            journal.add(&line)?;
        }
        Ok(line.0)
    }
}

impl Write for StagedFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes)
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.out.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Summed {
    file: Option<Output>,
    bytes: u64,
    checksum: FileChecksum,
}

impl Write for Summed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.as_mut().map_or(Ok(bytes.len()), |file| file.write(bytes))?;
        self.checksum.add(&bytes[..written]);
        // Whole blocks only: a page that is on its way to the disk may be slow to write to again.
        let [from, to] =
            [self.bytes, self.bytes + written as u64].map(|at| at - at % WRITE_BACK_BYTES);
        if let Some(Output(file)) = self.file.as_ref().filter(|_| from < to) {
            let from = from.saturating_sub(RELEASE_BYTES);
            disk::let_go(file, from, to - from);
        }
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
