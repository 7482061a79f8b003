//! A run writes, renames and syncs its files through here, so that tests can break each such change.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, IoSlice, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::base::error::IoContext;
use crate::base::failpoint::before_change;
use crate::base::parallel;

/// Less is not worth a call of [`let_go`].
pub(crate) const LET_GO_BYTES: u64 = 8 << 20;

/// A file that is being written.
pub(crate) struct Output(pub File);

impl Output {
    /// Keeps the first `bytes` of the file, which is made if it is missing, and goes on from there.
    pub fn after(path: &Path, bytes: u64) -> io::Result<Self> {
        before_change(|| ())?;
        let mut file = OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
        // Some file systems flush a file that was cut to nothing as soon as it is closed.
        if file.seek(SeekFrom::End(0))? != bytes {
            file.set_len(bytes)?;
            file.seek(SeekFrom::Start(bytes))?;
        }
        Ok(Self(file))
    }

    /// Several threads can write to different ranges of one file so.
    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        before_change(|| drop(write_all_at(&self.0, offset, &bytes[..bytes.len() / 2])))?;
        write_all_at(&self.0, offset, bytes)
    }

    pub fn sync(&self) -> io::Result<()> {
        before_change(|| ())?;
        self.0.sync_all()
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        before_change(|| drop(self.0.write(&bytes[..bytes.len() / 2])))?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes some bytes to a file, which is made if it is missing, and closes it. So any number of files
/// can be in use.
pub(crate) fn write_at(path: &Path, offset: u64, bytes: &[u8]) -> Result<()> {
    write_gathered(path, offset, &mut [IoSlice::new(bytes)])
}

/// The same for `runs`, which follow one another in the file.
pub(crate) fn write_gathered(path: &Path, offset: u64, mut runs: &mut [IoSlice]) -> Result<()> {
    let mut write = || {
        let mut file = OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        before_change(|| drop(file.write(&runs[0][..runs[0].len() / 2])))?;
        while !runs.is_empty() {
            match file.write_vectored(runs) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut runs, written),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    };
    write().context("write it", path)
}

fn write_all_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::write_all_at(file, bytes, offset);
    #[cfg(windows)]
    {
        let mut done = 0;
        while done < bytes.len() {
            let at = offset + done as u64;
            match std::os::windows::fs::FileExt::seek_write(file, &bytes[done..], at)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                written => done += written,
            }
        }
        Ok(())
    }
}

/// Several threads can read one file so, but none may write to it meanwhile.
pub(crate) fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset);
    #[cfg(windows)]
    {
        let mut done = 0;
        while done < bytes.len() {
            let at = offset + done as u64;
            match std::os::windows::fs::FileExt::seek_read(file, &mut bytes[done..], at)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                read => done += read,
            }
        }
        Ok(())
    }
}

/// Has the disk start on these bytes now, and frees the memory of those that it has already.
#[cfg(target_os = "linux")]
pub(crate) fn let_go(file: &File, offset: u64, bytes: u64) {
    // A final sync then finds little left to do. And the next write uses the freed pages again, which
    // in a virtual machine is several times faster than new ones.
    if let Ok(bytes) = bytes.try_into() {
        let _ = rustix::fs::fadvise(file, offset, Some(bytes), rustix::fs::Advice::DontNeed);
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn let_go(_: &File, _: u64, _: u64) {}

/// Reads a range of a file, and [lets go](let_go) of what it has passed.
pub(crate) struct ReadOnce {
    file: File,
    held_from: u64,
    left: Range<u64>,
}

impl ReadOnce {
    pub fn open(path: &Path, range: Range<u64>) -> io::Result<Self> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(range.start))?;
        Ok(Self { file, held_from: range.start, left: range })
    }
}

impl Read for ReadOnce {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = (&self.file).take(self.left.end - self.left.start).read(buffer)?;
        self.left.start += read as u64;
        if let passed @ LET_GO_BYTES.. = self.left.start - self.held_from {
            let_go(&self.file, std::mem::replace(&mut self.held_from, self.left.start), passed);
        }
        Ok(read)
    }
}

pub(crate) fn make_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).context("make this folder", path)
}

pub(crate) fn rename(from: &Path, to: &Path) -> Result<()> {
    before_change(|| ()).and_then(|()| fs::rename(from, to)).context("put it in place", to)
}

/// Gives the file this content in one step. With `syncs`, that outlasts a loss of power.
pub(crate) fn replace(path: &Path, bytes: &[u8], syncs: bool) -> Result<()> {
    let (draft, folder) = (path.with_extension("draft"), path.parent().unwrap_or(path));
    let written = Output::after(&draft, 0).and_then(|mut file| {
        file.write_all(bytes).and_then(|()| if syncs { file.sync() } else { Ok(()) })
    });
    written.context("write it", &draft)?;
    let sync_names = || if syncs { sync_folder(folder) } else { Ok(()) };
    sync_names()?;
    rename(&draft, path)?;
    sync_names()
}

fn unless_missing(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

pub(crate) fn remove_if_present(path: &Path) -> Result<()> {
    unless_missing(before_change(|| ()).and_then(|()| fs::remove_file(path)))
        .context("remove it", path)
}

/// Removes files on all threads of the pool, since freeing their cached pages takes a while.
pub(crate) fn remove_all(paths: &[PathBuf]) -> Result<()> {
    parallel::map(paths, |path| remove_if_present(path)).map(drop)
}

/// The free bytes on the disk that has this folder, or will have it.
pub(crate) fn free_bytes(folder: &Path) -> Option<u64> {
    let folder = std::path::absolute(folder).ok()?;
    folder.ancestors().find_map(|folder| fs4::available_space(folder).ok())
}

pub(crate) fn remove_folder(path: &Path) -> Result<()> {
    unless_missing(fs::remove_dir_all(path)).context("remove it", path)
}

pub(crate) fn sync_if_present(path: &Path) -> Result<()> {
    let file = OpenOptions::new().write(true).open(path);
    unless_missing(file.and_then(|file| Output(file).sync())).context("sync it", path)
}

/// Makes the names in a folder durable. Windows has no such call, and logs renames itself.
pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    if !cfg!(unix) {
        return Ok(());
    }
    match File::open(folder).and_then(|folder| Output(folder).sync()) {
        // Some network file systems cannot sync a folder.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Ok(())
        }
        other => other.context("sync it", folder),
    }
}
