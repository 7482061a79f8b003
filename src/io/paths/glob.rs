//! Expands a glob as a Unix shell would, since Windows shells do not.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use walkdir::WalkDir;

use super::{is_hidden, shown, walk_error};
use crate::{Error, Result};

pub(crate) fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

/// Compiles a glob in which `*` stays within a folder. An error names `input`.
pub(crate) fn matcher(glob: &str, input: &str) -> Result<GlobMatcher> {
    let built = GlobBuilder::new(glob).literal_separator(true).build();
    Ok(built
        .map_err(|error| Error::input(input, error.kind().to_string(), "mend the glob"))?
        .compile_matcher())
}

pub(crate) fn no_match(input: &str) -> Error {
    let hint = "check the pattern; * stays within a folder, and ** reaches into those below";
    Error::input(input, "matches no file", hint)
}

/// The files and folders that match, but none that lies in another match.
pub(crate) fn expand(pattern: &str) -> Result<Vec<PathBuf>> {
    let parts: Vec<_> = Path::new(pattern).iter().map(|part| part.to_string_lossy()).collect();
    let fixed = parts.iter().take_while(|part| !is_pattern(part)).count();
    let base: PathBuf = parts[..fixed].iter().map(|part| part.as_ref()).collect();
    let wild = &parts[fixed..];
    let matcher = matcher(&wild.join("/"), pattern)?;
    let is_recursive = wild.iter().any(|part| part == "**");
    let wants_hidden = wild.iter().any(|part| part.starts_with('.'));

    let root = if fixed == 0 { Path::new(".") } else { &base };
    let depth = if is_recursive { usize::MAX } else { wild.len() };
    let walk = WalkDir::new(root).min_depth(1).max_depth(depth).follow_links(true).into_iter();
    let mut matches = Vec::new();
    let relative = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
    let is_match = |path: &Path| matcher.is_match(shown(&relative(path)));
    for entry in
        walk.filter_entry(|entry| wants_hidden || !is_hidden(&entry.file_name().to_string_lossy()))
    {
        match entry {
            // Under `**`, a folder's files match by themselves.
            Ok(entry) if is_recursive && entry.file_type().is_dir() => {}
            Ok(entry) if is_match(entry.path()) => matches.push(base.join(relative(entry.path()))),
            Ok(_) => {}
            // A broken link is nothing to us unless it matches.
            Err(error)
                if error.io_error().is_some_and(|io| io.kind() == std::io::ErrorKind::NotFound)
                    && (error.depth() == 0 || !error.path().is_some_and(is_match)) => {}
            Err(error) => return Err(walk_error(root, error)),
        }
    }
    if matches.is_empty() { Err(no_match(pattern)) } else { Ok(matches) }
}
