//! A local journal of how far each upload has got.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::journal::append_line;
use crate::Result;
use crate::base::error::IoContext;
use crate::io::stored::read_if_present;
use crate::job::manifest::FileInfo;

#[derive(Serialize, Deserialize)]
pub(super) enum Event {
    /// The id of an upload in parts.
    Begun(String),
    /// A part's number and id.
    Part(usize, String),
    /// The store's tag for the whole file.
    Done(Option<String>),
}

/// What earlier runs have done with one content of one file.
#[derive(Default)]
pub(super) struct Earlier {
    pub upload: Option<String>,
    pub parts: BTreeMap<usize, String>,
    pub tag: Option<String>,
}

pub(super) struct Uploaded {
    path: PathBuf,
    /// What earlier runs have done, by each file's path and checksum.
    pub earlier: HashMap<(String, String), Earlier>,
    length: Mutex<u64>,
}

impl Uploaded {
    pub fn read(path: PathBuf) -> Result<Self> {
        let (lines, mut earlier) = (read_if_present(&path)?.unwrap_or_default(), HashMap::new());
        for (file, event) in lines.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice) {
            let state: &mut Earlier = earlier.entry(file).or_default();
            match event {
                Event::Begun(id) => *state = Earlier { upload: Some(id), ..Earlier::default() },
                Event::Part(number, id) => drop(state.parts.insert(number, id)),
                Event::Done(tag) => *state = Earlier { tag, ..Earlier::default() },
            }
        }
        Ok(Self { path, earlier, length: Mutex::new(lines.len() as u64) })
    }

    pub fn of(&self, file: &FileInfo) -> Option<&Earlier> {
        self.earlier.get(&(file.path.clone(), file.xxh128.clone()))
    }

    pub fn add(&self, file: &FileInfo, event: Event) -> Result<()> {
        let line = serde_json::json!([[file.path, file.xxh128], event]);
        append_line(&self.path, &mut self.length.lock().unwrap(), line)
            .context("write it", &self.path)
    }
}
