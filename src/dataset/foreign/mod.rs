//! Datasets that other programs wrote. One pass over the files finds what a manifest would say.

mod files;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::OnceLock;

use super::{Dataset, Foreign};
use crate::config::{Dtype, Settings};
use crate::manifest::{FORMAT_VERSION, FileInfo, SplitInfo};
use crate::progress::Progress;
use crate::store::{self, MANIFEST_PATH};
use crate::{Error, Manifest, Result, Tokenizer};
use files::Found;

/// What the user says of files that do not say it themselves.
#[derive(Clone, Copy)]
pub(crate) struct Unrecorded<'a> {
    pub tokenizer: Option<&'a Tokenizer>,
    pub dtype: Option<Dtype>,
}

impl Dataset {
    /// Opens a folder with a manifest; or else a folder, file, glob or Megatron prefix without.
    pub(crate) fn open_any(
        path: &Path,
        unrecorded: Unrecorded,
        progress: &Progress,
    ) -> Result<Self> {
        let has_manifest = path.join(MANIFEST_PATH).exists()
            && (path.join(store::SIDE_FOLDER).exists() || store::read_manifest(path).is_ok());
        if has_manifest || store::is_being_replaced(path) {
            return Self::open(path);
        }
        let Found { root, format, splits } = files::find(path, progress)?;
        let name = path.to_string_lossy().into_owned();
        let Some(tokenizer) = unrecorded.tokenizer else {
            let first = splits.values().flatten().next().map(|file| root.join(file));
            let recorded = first.and_then(|path| format.tokens()?.tokenizer_name(&path));
            return Err(Error::Dataset {
                path: path.into(),
                message: format!(
                    "has no manifest.json to name the tokenizer of its {format} files"
                ),
                hint: format!(
                    "name it, as in -t {}; or if tokmill build was stopped, run it again",
                    recorded.as_deref().unwrap_or("gpt2")
                ),
            });
        };
        let file = |path: String| FileInfo {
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
            side_files: Vec::new(),
            settings: Settings { format, tokenizer: tokenizer.name.clone(), ..Settings::default() },
            revisions: BTreeMap::new(),
        };
        let (entries, origins) = Default::default();
        let foreign = Some(Foreign { name, entries, origins, dtype: unrecorded.dtype });
        let mut dataset = Self { root, manifest, tokenizer: OnceLock::new(), foreign };
        dataset.survey(tokenizer).map_err(|mut error| {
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
                let is_public = |info: &&crate::manifest::TokenizerInfo| {
                    info.revision.is_some() || Tokenizer::is_built_in(&info.name)
                };
                self.manifest
                    .tokenizer
                    .iter()
                    .filter(is_public)
                    .map(|info| info.name.clone())
                    .collect()
            }
        }
    }
}
