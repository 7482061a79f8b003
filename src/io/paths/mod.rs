//! What finding text and finding token files have in common.

pub(crate) mod file_list;
mod glob;
mod shards;
mod split_name;

use std::path::{Path, PathBuf};

pub(crate) use glob::{expand, is_pattern, matcher, no_match};
pub(crate) use shards::check_shards;
pub(crate) use split_name::{NamedSplit, SplitName};

use crate::base::error::IoContext;
use crate::base::url::scheme;
use crate::{Error, Result};

/// Whether any part of a relative path is hidden.
pub(crate) fn is_hidden(path: &str) -> bool {
    let litter = ["__macosx", "thumbs.db", "desktop.ini"];
    path.split('/').any(|part| {
        let is_dotted = part.starts_with('.') && part != "." && part != "..";
        is_dotted || litter.iter().any(|name| part.eq_ignore_ascii_case(name))
    })
}

/// A path with `/` on every system, so that order and side files are the same everywhere.
pub(crate) fn shown(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

/// A path or URL that holds in another folder, with no slash at its end.
pub(crate) fn absolute(path: &Path) -> Result<PathBuf> {
    match scheme(&shown(path)) {
        Some(_) => Ok(shown(path).trim_end_matches('/').into()),
        None => Ok(std::path::absolute(path).context("read it", path)?.components().collect()),
    }
}

pub(crate) fn walk_error(root: &Path, error: walkdir::Error) -> Error {
    let path = error.path().unwrap_or(root).to_owned();
    match error.into_io_error() {
        Some(source) => Error::Io { path, action: "read it", source },
        None => {
            Error::input(&shown(&path), "is a link to a folder that holds it", "remove the link")
        }
    }
}
