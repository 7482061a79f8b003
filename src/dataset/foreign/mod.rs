//! Datasets that other programs wrote. One pass over the files finds what a manifest would say.

mod files;
mod separators;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::{Dataset, Foreign, ReadContext, SIDE_FOLDER, is_url};
use crate::base::progress::Progress;
use crate::io::memory::Budget;
use crate::io::spill::Scratch;
use crate::job::files::MANIFEST_PATH;
use crate::job::manifest::{FORMAT_VERSION, FileInfo, SplitInfo, TokenizerInfo};
use crate::job::{CHAR_NAME, Dtype, Settings};
use crate::output::folder;
use crate::tokenizer::{IDS_PREFIX, META_PATH};
use crate::work::index::Origins;
use crate::{Error, Manifest, Result, Tokenizer};
use files::DataFiles;

/// What the user says of files that do not say it themselves.
#[derive(Clone, Copy)]
pub(crate) struct Unrecorded<'a> {
    pub tokenizer: Option<&'a Tokenizer>,
    pub dtype: Option<Dtype>,
}

impl Dataset {
    /// Opens each input. Bare files in a row that a shell's glob may have named are one dataset,
    /// since a document can run from one into the next.
    pub(crate) fn open_all(
        typed: &[String],
        unrecorded: Unrecorded,
        mut budget_left: impl FnMut() -> Result<Arc<Budget>>,
        progress: &Progress,
    ) -> Result<Vec<Self>> {
        let paths: Vec<_> = typed.iter().map(Path::new).collect();
        let are_siblings = |one: &&Path, other: &&Path| {
            let is_alike = one.parent() == other.parent() && one.extension() == other.extension();
            is_alike
                && one.is_file()
                && other.is_file()
                && one.extension().is_none_or(|last| last != "idx")
        };
        paths
            .chunk_by(are_siblings)
            .map(|paths| Self::open_any(paths, unrecorded, &budget_left()?, progress))
            .collect()
    }

    /// Opens a folder with a manifest; or else a folder, files, glob or Megatron prefix without.
    pub(crate) fn open_any(
        paths: &[&Path],
        unrecorded: Unrecorded,
        budget: &Arc<Budget>,
        progress: &Progress,
    ) -> Result<Self> {
        let path = paths[0];
        // A copy that lacks the hidden folder can still be read as bare files.
        let has_manifest = path.join(MANIFEST_PATH).exists()
            && (path.join(SIDE_FOLDER).exists()
                || (unrecorded.tokenizer.is_none()
                    && crate::job::files::read_manifest(path).is_ok()));
        if has_manifest || is_url(path) || folder::is_being_replaced(path) {
            return Self::open(path).map(Self::watched);
        }
        let DataFiles { root, format, splits } = files::find(paths, progress)?;
        let name = path.to_string_lossy().into_owned();
        let is_other =
            |given: &&Tokenizer| given.name != CHAR_NAME && !given.name.starts_with(IDS_PREFIX);
        if let Some(given) = unrecorded.tokenizer.filter(is_other)
            && root.join(META_PATH).exists()
            && Tokenizer::for_dataset(CHAR_NAME, None, &root.join(META_PATH))
                .is_ok_and(|listed| listed.fingerprint() != given.fingerprint())
        {
            return Err(Error::usage(
                format!("{name} has a {META_PATH} of characters, but -t is {}", given.name),
                format!("pass -t char; or remove the {META_PATH}, if it is of other files"),
            ));
        }
        let Some(tokenizer) = unrecorded.tokenizer else {
            let first = splits.values().flatten().next().map(|file| root.join(file));
            let recorded = first.and_then(|path| format.tokens()?.tokenizer_name(&path));
            return Err(Error::Dataset {
                path: path.into(),
                message: format!(
                    "has no manifest.json to name the tokenizer of its {format} files"
                ),
                hint: format!(
                    "name it, as in -t {}; for what tokmill built, give the whole folder, and if the \
                     run was stopped, run it again",
                    recorded.as_deref().unwrap_or("gpt2")
                ),
            });
        };
        let mut listed_types = BTreeMap::new();
        for folder in splits.values().flatten().map(|path| root.join(path).with_file_name("")) {
            if let Some(format) = format.tokens().filter(|_| !listed_types.contains_key(&folder)) {
                listed_types.insert(folder.clone(), format.listed_type(&folder).reading(&folder)?);
            }
        }
        let file = |path: String| FileInfo {
            source: None,
            path,
            bytes: 0,
            tokens: Some(0),
            records: None,
            xxh128: String::new(),
        };
        let split = |paths: Vec<String>| SplitInfo {
            documents: 0,
            tokens: 0,
            rows: None,
            files: paths.into_iter().map(file).collect(),
        };
        let manifest = Manifest {
            format_version: FORMAT_VERSION,
            format,
            dtype: unrecorded.dtype,
            tokenizer: Some(tokenizer.info_with_frame(&[], &[], tokenizer.declared_pad())),
            documents: Default::default(),
            tokens: Default::default(),
            splits: splits.into_iter().map(|(name, paths)| (name, split(paths))).collect(),
            sources: Vec::new(),
            after: Vec::new(),
            rewritings: Vec::new(),
            benchmarks: Vec::new(),
            classifiers: Default::default(),
            conversations: Vec::new(),
            has_bare_ids: false,
            side_files: Vec::new(),
            settings: Settings {
                format,
                tokenizer: tokenizer.name.clone(),
                special_token: tokenizer.given_special.clone(),
                ..Settings::default()
            },
            revisions: BTreeMap::new(),
        };
        let (entries, origins) = (BTreeMap::new(), Origins::new(&Scratch::of_system())?);
        let foreign =
            Some(Foreign { name, entries, origins, dtype: unrecorded.dtype, listed_types });
        let mut dataset = Self::new(root, manifest, foreign).watched();
        if tokenizer.name == CHAR_NAME {
            dataset.tokenizer = tokenizer.with(Default::default())?.into();
        }
        dataset.survey(tokenizer, budget, progress).map_err(|mut error| {
            if let Error::Dataset { hint, .. } = &mut error {
                *hint =
                    "check -t and --dtype; if they are right, restore the file from a copy".into();
            }
            error
        })?;
        Ok(dataset)
    }

    /// The tokenizers that the manifest or the files' own metadata name.
    pub(crate) fn tokenizer_names(&self) -> BTreeSet<String> {
        match self.manifest.format.tokens().filter(|_| self.is_foreign()) {
            Some(format) => self.paths().filter_map(|path| format.tokenizer_name(&path)).collect(),
            None => {
                let is_public = |info: &&TokenizerInfo| {
                    info.revision.is_some() || Tokenizer::is_built_in(&info.name)
                };
                let public = self.manifest.tokenizer.iter().filter(is_public);
                public.map(|info| info.name.clone()).collect()
            }
        }
    }
}
