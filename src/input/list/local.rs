//! Files, folders and globs on this machine.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{Folder, Lister};
use crate::base::error::IoContext;
use crate::input::Input;
use crate::io::paths::{self, shown, walk_error};
use crate::io::stored::Stored;
use crate::job::files::{MANIFEST_PATH, SIDE_FOLDER};
use crate::{Error, Result};

/// What tokmill wrote to the output folder, which may lie among the inputs. Paths are canonical.
pub(super) fn output_files(output: &Path) -> HashSet<PathBuf> {
    let (Ok(root), Ok(Some(manifest))) =
        (output.canonicalize(), crate::job::files::read_manifest(output))
    else {
        return output.join(SIDE_FOLDER).canonicalize().into_iter().collect();
    };
    let paths = manifest.files().map(|file| file.path.as_str()).chain([MANIFEST_PATH, SIDE_FOLDER]);
    paths.map(|path| root.join(path)).collect()
}

impl Lister<'_> {
    pub(super) fn local(&self, typed: &str) -> Result<Vec<Input>> {
        let paths = match fs::metadata(typed) {
            Ok(_) => vec![typed.into()],
            Err(_) if paths::is_pattern(typed) => paths::expand(typed)?
                .into_iter()
                .filter(|path| !is_among(path, &self.listing.output))
                .collect(),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidFilename) =>
            {
                let hint =
                    "give a file, a folder, a glob in quotes, a URL, or - for standard input";
                return Err(Error::input(typed, "no such file or folder", hint));
            }
            Err(error) => return Err(error).context("read it", typed),
        };
        let mut inputs = Vec::new();
        for path in paths {
            let metadata = fs::metadata(&path).context("read it", &path)?;
            if metadata.is_dir() {
                inputs.extend(self.checked(self.walk(&path)?)?);
            } else {
                let label = self.reader.selection.named(&shown(&path), !metadata.is_file());
                inputs.push(Input::whole(label, Stored::local(&path, &metadata)));
            }
        }
        Ok(inputs)
    }

    fn walk(&self, root: &Path) -> Result<Folder> {
        let selection = &self.reader.selection;
        let within = |path: &Path| shown(path.strip_prefix(root).unwrap_or(path));
        let mut inputs = Vec::new();
        let mut entries = WalkDir::new(root).min_depth(1).follow_links(true).into_iter();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                // A broken link is nothing to us unless it would be read.
                Err(error)
                    if error.path().is_some_and(|path| {
                        let (name, path) = (shown(path), within(path));
                        paths::is_hidden(&path)
                            || !selection.enters(&name, &path)
                            || (selection.has_include()
                                && selection.choose(&name, &path, false).is_none())
                    }) =>
                {
                    continue;
                }
                other => other.map_err(|error| walk_error(root, error))?,
            };
            let (path, name) = (entry.path(), shown(entry.path()));
            let is_taken =
                is_among(path, &self.listing.output) || is_among(path, &self.listing.val_files);
            if entry.file_type().is_dir() {
                let is_built = !is_taken
                    && path.join(MANIFEST_PATH).exists()
                    && path.join(SIDE_FOLDER).exists();
                if is_built {
                    selection.pass_over("another dataset that tokmill built", &name);
                }
                if is_taken || is_built || !selection.enters(&name, &within(path)) {
                    entries.skip_current_dir();
                }
            } else if is_taken {
                selection.leave_out(&name);
            } else if !entry.file_type().is_file() {
                selection.pass_over(super::UNKNOWN_KIND, &name);
            } else if !selection.has_include() && is_of_tokenizer(path) {
                selection.pass_over("a tokenizer's file", &name);
            } else if let Some(label) = selection.choose(&name, &within(path), false) {
                // On Windows, the size that a folder lists may be an old one.
                let metadata = fs::metadata(path).context("read it", path)?;
                inputs.push(Input::whole(label, Stored::local(path, &metadata)));
            }
        }
        let prefix = shown(&root.join(""));
        let readme = root.join("README.md");
        let readme = readme.is_file().then(|| Stored::File { path: readme.into(), found: None });
        Ok(Folder { card_root: prefix.clone(), prefix, inputs, readme })
    }
}

/// A vocabulary is often trained into the folder of its corpus.
fn is_of_tokenizer(path: &Path) -> bool {
    let names = ["tokenizer.json", "tokenizer_config.json"];
    names.iter().any(|name| path.ends_with(name))
        && names.iter().all(|name| path.with_file_name(name).exists())
}

fn is_among(path: &Path, canonical: &HashSet<PathBuf>) -> bool {
    !canonical.is_empty() && path.canonicalize().is_ok_and(|path| canonical.contains(&path))
}
