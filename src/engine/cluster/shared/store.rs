//! A folder or a bucket that all tasks share. A file appears there whole, or not at all.

use std::fs::File;
use std::io::ErrorKind::{NotFound, StaleNetworkFileHandle};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tempfile::TempPath;
use walkdir::WalkDir;

use crate::base::error::IoContext;
use crate::io::disk::{self, Output, ReadOnce};
use crate::io::paths::shown;
use crate::io::remote::{Bucket, Tree};
use crate::io::stored::read_if_present;
use crate::{Error, Result};

const REMOVALS_AT_ONCE: usize = 32;

pub(crate) struct SharedStore {
    root: PathBuf,
    /// With what its keys begin with.
    bucket: Option<(Bucket, String)>,
    blamed: Mutex<Vec<String>>,
}

/// A file that is not in the store yet.
pub(super) struct Draft {
    pub file: Output,
    pub path: TempPath,
}

impl SharedStore {
    pub fn open(root: &Path) -> Result<Self> {
        let bucket = Bucket::of_path(root)?
            .map(|(bucket, key)| Ok::<_, Error>((bucket.patient()?, key + "/")));
        Ok(Self { root: root.into(), bucket: bucket.transpose()?, blamed: Mutex::default() })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn is_local(&self) -> bool {
        self.bucket.is_none()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        if self.is_local() {
            self.root.join(name)
        } else {
            format!("{}/{name}", shown(&self.root)).into()
        }
    }

    /// Says that the task which left this file must be run again.
    pub fn blame(&self, name: &str) {
        self.blamed.lock().unwrap().push(name.into());
    }

    pub fn blamed(&self) -> Vec<String> {
        self.blamed.lock().unwrap().clone()
    }

    pub fn damaged(&self, name: &str) -> Error {
        self.blame(name);
        let hint = "run the same build again, which makes them anew";
        Error::output(&self.path(name), "the files of this task have changed or are gone", hint)
    }

    /// Only the planner makes folders, so that a late task leaves nothing once the job is done.
    pub fn make_folder(&self, name: &str) -> Result<()> {
        if self.is_local() { disk::make_folder(&self.path(name)) } else { Ok(()) }
    }

    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match &self.bucket {
            Some((bucket, prefix)) => Bucket::wait(bucket.get(&format!("{prefix}{name}"))),
            None => read_if_present(&self.path(name)),
        }
    }

    /// Reads a range of a file, with one request.
    pub(super) fn open_range(
        &self,
        name: &str,
        range: Range<u64>,
    ) -> io::Result<Box<dyn Read + Send>> {
        match &self.bucket {
            _ if range.is_empty() => Ok(Box::new(io::empty())),
            Some((bucket, prefix)) => {
                let file = bucket.known_file(&format!("{prefix}{name}"), range.end, None);
                Ok(Arc::new(file.map_err(io::Error::other)?).open(range))
            }
            None => Ok(Box::new(ReadOnce::open(&self.path(name), range)?)),
        }
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        if let Some((bucket, prefix)) = &self.bucket {
            return Bucket::wait(bucket.put(&format!("{prefix}{name}"), bytes.to_vec().into()));
        }
        let mut draft = self.draft()?;
        draft.file.write_all(bytes).context("write it", self.path(name))?;
        self.put(name, draft)
    }

    pub(super) fn draft(&self) -> Result<Draft> {
        let folder = if self.is_local() { self.root.clone() } else { std::env::temp_dir() };
        let made = tempfile::Builder::new().make_in(&folder, |path| File::create_new(path));
        let (file, path) = made.context("write a temporary file there", &folder)?.into_parts();
        Ok(Draft { file: Output(file), path })
    }

    pub(super) fn put(&self, name: &str, Draft { file, path }: Draft) -> Result<()> {
        drop(file);
        match &self.bucket {
            Some((bucket, prefix)) => {
                Bucket::wait(bucket.put_file(&format!("{prefix}{name}"), &path, async { Ok(()) }))
            }
            None => disk::rename(&path, &self.path(name)),
        }
    }

    /// Of all its files.
    pub fn names(&self) -> Result<Vec<String>> {
        if let Some((bucket, prefix)) = &self.bucket {
            let found = bucket.find(prefix.trim_end_matches('/'))?.into_iter();
            return Ok(found
                .filter_map(|(key, _)| Some(key.strip_prefix(prefix)?.into()))
                .collect());
        }
        let mut names = Vec::new();
        for found in WalkDir::new(&self.root) {
            match found.map_err(io::Error::from) {
                // Running tasks make and remove files all the while.
                Err(error) if matches!(error.kind(), NotFound | StaleNetworkFileHandle) => {}
                Ok(file) if file.file_type().is_file() => {
                    names.extend(file.path().strip_prefix(&self.root).ok().map(shown));
                }
                other => drop(other.context("read it", &self.root)?),
            }
        }
        Ok(names)
    }

    pub fn remove(&self, names: &[String]) -> Result<()> {
        let Some((bucket, prefix)) = &self.bucket else {
            return names.iter().try_for_each(|name| disk::remove_if_present(&self.path(name)));
        };
        let remove =
            async |name: &String| bucket.remove_if_present(&format!("{prefix}{name}")).await;
        Bucket::wait(Bucket::each(names, REMOVALS_AT_ONCE, remove))
    }

    pub fn remove_all_but(&self, is_kept: impl Fn(&str) -> bool) -> Result<()> {
        self.remove(&Vec::from_iter(self.names()?.into_iter().filter(|name| !is_kept(name))))
    }

    pub fn clear(&self) -> Result<()> {
        if self.is_local() {
            disk::remove_folder(&self.root)
        } else {
            self.remove_all_but(|_| false)
        }
    }
}
