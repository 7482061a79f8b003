//! The files that tokmill keeps beside a dataset's data files, and how its manifest is read.

use std::path::{Component, Path};

use super::manifest::FORMAT_VERSION;
use crate::io::stored::read_if_present;
use crate::{Error, Manifest, Result};

pub(crate) const MANIFEST_PATH: &str = "manifest.json";
/// Holds side files and the run's own state. Loaders pass over it, since it is hidden.
pub(crate) const SIDE_FOLDER: &str = ".tokmill";
/// Where a cluster keeps its unfinished work, unless it is given another place.
pub(crate) const CLUSTER_FOLDER: &str = ".tokmill/cluster";
/// One of these holds the tokenizer, unless it is built in, so that a dataset decodes anywhere.
pub(crate) const TOKENIZER_PATHS: [&str; 4] = [
    ".tokmill/tokenizer.json",
    ".tokmill/tokenizer.tiktoken",
    ".tokmill/tekken.json",
    ".tokmill/tokenizer.model",
];
/// Stands for the sizes and times of the inputs, which may not be in the manifest.
pub(crate) const STAMP_PATH: &str = ".tokmill/stamp";
/// What `--on-error skip` passed over.
pub(crate) const SKIPPED_PATH: &str = ".tokmill/skipped.jsonl";
/// The [list](crate::work::dropped) of all dropped records, if there are any.
pub(crate) const DROPPED_PATH: &str = ".tokmill/dropped";

/// The names of the input files, as the [index](crate::work::index) describes them.
pub(crate) const ORIGINS_PATH: &str = ".tokmill/origins";

/// The manifest in `folder`, if it has one.
pub(crate) fn read_manifest(folder: &Path) -> Result<Option<Manifest>> {
    #[derive(serde::Deserialize)]
    struct Version {
        format_version: u32,
    }

    let path = folder.join(MANIFEST_PATH);
    let Some(json) = read_if_present(&path)? else {
        return Ok(None);
    };
    let unreadable = |error| Error::damaged(&path, format!("not a tokmill manifest: {error}"));
    let Version { format_version } = serde_json::from_slice(&json).map_err(unreadable)?;
    if format_version != FORMAT_VERSION {
        let message = format!("has format version {format_version}, and not {FORMAT_VERSION}");
        return Err(Error::Dataset { path, message, hint: "use a newer tokmill".into() });
    }
    let manifest: Manifest = serde_json::from_slice(&json).map_err(unreadable)?;
    if let Some(file) = manifest.files().find(|file| !stays_inside(&file.path)) {
        return Err(Error::damaged(&path, format!("names {:?}, outside its folder", file.path)));
    }
    Ok(Some(manifest))
}

/// The dataset that a run would replace. With `overwrite`, a damaged one counts as none.
pub(crate) fn replaceable_manifest(folder: &Path, overwrite: bool) -> Result<Option<Manifest>> {
    match read_manifest(folder) {
        Err(Error::Dataset { path, .. })
            if read_if_present(&folder.join(STAMP_PATH))?.is_none() =>
        {
            let hint = "write to another folder, or move that file away";
            Err(Error::output(&path, "was not written by tokmill", hint))
        }
        Err(Error::Dataset { .. }) if overwrite => Ok(None),
        other => other,
    }
}

/// Whether the dataset in `folder` was published with this stamp.
pub(crate) fn has_stamp(folder: &Path, stamp: &str) -> Result<bool> {
    Ok(read_if_present(&folder.join(STAMP_PATH))?.as_deref() == Some(stamp.as_bytes()))
}

/// Whether a path from a manifest is safe to read or remove.
pub(crate) fn stays_inside(path: &str) -> bool {
    !path.is_empty()
        && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
}
