//! Reads a finished dataset: one with a manifest, or the bare files that another program wrote.

mod balance;
#[cfg(feature = "cli")]
mod blocks;
mod consistency;
mod documents;
pub(crate) mod dropped;
mod foreign;
mod pieces;
#[cfg(feature = "cli")]
pub(crate) mod report;
#[cfg(feature = "cli")]
pub(crate) mod search;
#[cfg(feature = "cli")]
mod spelling;
mod tokens;
mod verify;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub use documents::Document;
pub(crate) use foreign::Unrecorded;
pub(crate) use pieces::TokenText;
pub(crate) use verify::check_size;

use crate::base::url::is_url;
use crate::base::words::{counted, grouped};
use crate::io::spill::SpillVec;
use crate::io::stored::{self, Stored};
use crate::job::Dtype;
use crate::job::files::{MANIFEST_PATH, SIDE_FOLDER, TOKENIZER_PATHS};
use crate::job::manifest::{FileInfo, SplitInfo, TokenizerInfo};
use crate::output::format::IdType;
use crate::work::index::{Entry, Origins};
use crate::{Error, Manifest, Result, Split, Tokenizer};

/// A dataset that tokmill built. Opening it reads only its manifest.
pub struct Dataset {
    root: PathBuf,
    manifest: Manifest,
    tokenizer: OnceLock<Tokenizer>,
    foreign: Option<Foreign>,
    kept: Kept,
    /// Its files as they were found, if it is the input of a run.
    watched: Vec<Stored>,
}

const KEPT_INDEX_FILES: usize = 32;

/// What makes the next random read quick.
#[derive(Default)]
struct Kept {
    /// The first files of each split's index, kept open if they are on this machine.
    indexes: [[OnceLock<File>; KEPT_INDEX_FILES]; 2],
    /// Where the records begin in each file of each split.
    record_offsets: [OnceLock<Vec<RecordOffsets>>; 2],
}

type RecordOffsets = OnceLock<Option<Vec<u64>>>;

/// What stands in for the side files of a dataset that has no manifest.
struct Foreign {
    /// The dataset's name, as the user gave it.
    name: String,
    entries: BTreeMap<Split, SpillVec<Entry>>,
    origins: Origins,
    /// The type of ids that the user gave, for files that do not record one.
    dtype: Option<Dtype>,
    /// The type of ids that each folder's own list gives, if it gives one.
    listed_types: BTreeMap<PathBuf, Option<IdType>>,
}

impl Dataset {
    /// Opens the dataset in `folder`, which may be a bucket's URL, such as `s3://bucket/data`.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let hint = "give the folder that tokmill build wrote to; if that was stopped, run it again";
        Self::open_or(folder.as_ref(), hint)
    }

    /// `hint` says what to do if no dataset is there.
    pub(crate) fn open_or(folder: &Path, hint: &str) -> Result<Self> {
        let root = folder.to_owned();
        let Some(manifest) = crate::job::files::read_manifest(&root)? else {
            let message = match (root.is_dir() || is_url(&root), root.exists()) {
                (true, _) => "has no manifest.json, so it holds no finished dataset",
                (false, true) => "is a file",
                (false, false) => "no such folder",
            };
            return Err(Error::Dataset { path: root, message: message.into(), hint: hint.into() });
        };
        let damaged = |message: String| Err(Error::damaged(&root.join(MANIFEST_PATH), message));
        if let Some(problem) = manifest.imbalance() {
            return damaged(format!("its counts do not balance: {problem}"));
        }
        let has_ids = manifest.dtype.is_some() && manifest.tokenizer.is_some();
        if manifest.format.is_tokenized() != has_ids || manifest.settings.check_rows().is_err() {
            return damaged("its dtype, tokenizer or rows do not fit its format".into());
        }
        if let Some(problem) = manifest.contradiction() {
            return damaged(format!("contradicts itself: {problem}"));
        }
        Ok(Self::new(root, manifest, None))
    }

    fn new(root: PathBuf, manifest: Manifest, foreign: Option<Foreign>) -> Self {
        let (tokenizer, kept, watched) = Default::default();
        Self { root, manifest, tokenizer, foreign, kept, watched }
    }

    /// The error for a damaged file, whose path is relative to the dataset's folder.
    fn damaged(&self, path: impl AsRef<Path>, message: impl Into<String>) -> Error {
        Error::damaged(&self.root.join(path), message)
    }

    /// Notes how its local files stand, for [`Self::check_unchanged`]. A run opens each of them
    /// several times, and an edit in between would pass the checksums.
    pub(crate) fn watched(self) -> Self {
        let paths = self.paths().filter(|path| !is_url(path));
        Self { watched: paths.filter_map(|path| Stored::at(&path).ok()).collect(), ..self }
    }

    pub(crate) fn check_unchanged(&self) -> Result<()> {
        self.watched.iter().try_for_each(Stored::check_unchanged)
    }

    /// What it holds, and how it was made.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The text of `ids`, by the dataset's own tokenizer. It needs no network.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.tokenizer()?.decode(ids)
    }

    pub(crate) fn tokenizer(&self) -> Result<&Tokenizer> {
        if let Some(tokenizer) = self.tokenizer.get() {
            return Ok(tokenizer);
        }
        let TokenizerInfo { name, pattern, .. } = self.tokenizer_info()?;
        let copy =
            self.manifest.side_files.iter().find(|file| TOKENIZER_PATHS.contains(&&*file.path));
        let tokenizer = match copy.map(|file| self.root.join(&file.path)) {
            None if self.is_foreign() || Tokenizer::is_built_in(name) => {
                Tokenizer::load_with(name, pattern.as_deref(), Default::default())?
                    .with_special_tokens(&self.manifest.settings.special_token)?
            }
            None => return Err(self.damaged(MANIFEST_PATH, "lists no tokenizer file")),
            Some(path) => {
                let file = stored::read(&path).reading(&path)?;
                Tokenizer::from_copy(name, file, pattern.as_deref())?
            }
        };
        Ok(self.tokenizer.get_or_init(|| tokenizer))
    }

    pub(crate) fn tokenizer_info(&self) -> Result<&TokenizerInfo> {
        let format = self.manifest.format;
        self.manifest.tokenizer.as_ref().filter(|_| format.is_tokenized()).ok_or_else(|| {
            let message = format!("{} has format {format}, which holds no tokens", self.name());
            Error::usage(message, "inspect it by --document, or tokenize it with tokmill build")
        })
    }

    pub(crate) fn name(&self) -> String {
        self.foreign
            .as_ref()
            .map_or_else(|| self.root.to_string_lossy().into(), |foreign| foreign.name.clone())
    }

    /// What the paths in its manifest are relative to.
    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// The size of `.tokmill/origins`.
    pub(crate) fn origins_bytes(&self) -> u64 {
        let of_foreign = self.foreign.as_ref().map(|foreign| foreign.origins.bytes.len());
        of_foreign.or(self.manifest.origins_bytes()).unwrap_or(0)
    }

    pub(crate) fn is_foreign(&self) -> bool {
        self.foreign.is_some()
    }

    /// Whether some of its documents came as ids, so that the hash of their text is not known.
    pub(crate) fn has_bare_ids(&self) -> bool {
        let Manifest { has_bare_ids, documents, tokens, sources, .. } = &self.manifest;
        let lacks_text = tokens.text > 0
            && (documents.text_bytes == 0
                || sources.iter().any(|source| source.bytes_per_token.is_none()));
        *has_bare_ids || lacks_text || self.is_foreign()
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.manifest.files().map(|file| self.root.join(&file.path))
    }

    pub(crate) fn splits(&self) -> impl Iterator<Item = Split> {
        self.manifest.splits.keys().copied()
    }

    pub(crate) fn split(&self, split: Split) -> Result<&SplitInfo> {
        self.manifest.splits.get(&split).ok_or_else(|| {
            Error::usage(
                format!("the dataset has no {split} split"),
                "build it with --val to get one",
            )
        })
    }
}

impl SplitInfo {
    /// The files that hold its ids, without their indexes and masks.
    pub(crate) fn token_files(&self) -> impl Iterator<Item = &FileInfo> {
        self.files.iter().filter(|file| file.tokens.is_some())
    }
}

impl std::fmt::Debug for Dataset {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Dataset").field("root", &self.root).finish_non_exhaustive()
    }
}

pub(crate) fn check_position(split: Split, noun: &str, position: u64, count: u64) -> Result<()> {
    if position < count {
        return Ok(());
    }
    Err(Error::usage(
        format!("there is no {noun} {}: {split} has {}", grouped(position), counted(count, noun)),
        format!("give a number from 0 to {}", count.saturating_sub(1)),
    ))
}

/// Checks that a file has as many bytes or tokens as the manifest lists.
fn check_count(path: &Path, noun: &str, found: u64, listed: u64) -> Result<()> {
    if found == listed {
        return Ok(());
    }
    let (found, listed) = (counted(found, noun), grouped(listed));
    Err(Error::damaged(path, format!("has {found}, but the manifest says {listed}")))
}

/// Turns an error in reading one of a dataset's files into ours, which names the file.
trait ReadContext<T> {
    fn reading(self, path: &Path) -> Result<T>;
}

impl<T> ReadContext<T> for io::Result<T> {
    fn reading(self, path: &Path) -> Result<T> {
        self.map_err(|error| read_error(path, error))
    }
}

fn read_error(path: &Path, error: io::Error) -> Error {
    let error = match error.downcast() {
        Ok(ours) => return ours,
        Err(error) => error,
    };
    let lacks_side_folder =
        path.parent().is_some_and(|folder| folder.ends_with(SIDE_FOLDER) && !folder.exists());
    match error.kind() {
        io::ErrorKind::NotFound if lacks_side_folder && !is_url(path) => {
            let message = "is missing with its hidden folder, which `cp data/*` leaves behind; trainers do \
                           not need it, and -t reads the bare files";
            Error::damaged(path, message)
        }
        io::ErrorKind::NotFound => Error::damaged(path, "is missing"),
        io::ErrorKind::UnexpectedEof => Error::damaged(path, "is cut short"),
        _ if error.raw_os_error().is_some() => {
            Error::Io { path: path.into(), action: "read it", source: error }
        }
        io::ErrorKind::InvalidInput => Error::usage(
            format!("{}: does not record the type of its ids", path.display()),
            "give it with --dtype: as a rule uint16, or uint32 for a vocabulary of over 65,536",
        ),
        _ => Error::damaged(path, format!("is damaged: {error}")),
    }
}
