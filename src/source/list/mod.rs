//! Turns the inputs as typed into files: in the given order, and in byte order of their paths
//! within a folder or glob.

mod glob;
mod names;
mod splits;

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::Input;
use crate::config::{InputFormat, Reading, Settings};
use crate::error::IoContext;
use crate::progress::Progress;
use crate::store::{self, MANIFEST_PATH, SIDE_FOLDER};
use crate::words::{counted, some_of};
use crate::{Error, Result};
use names::Named;

/// The training inputs, then those of `--val-input`.
pub(crate) fn list(settings: &Settings, output: &Path, progress: &Progress) -> Result<Vec<Input>> {
    let mut lister = Lister {
        reading: &settings.reading,
        is_val: true,
        output: output_files(output),
        val_files: HashSet::new(),
        passed_over: BTreeMap::new(),
    };
    let val = lister.all(&settings.val_input)?;
    lister.val_files =
        val.iter().filter_map(|input| input.path.as_ref()?.canonicalize().ok()).collect();
    lister.is_val = false;
    let mut inputs = lister.all(&settings.inputs)?;
    inputs.extend(val);
    lister.describe_passed_over().into_iter().for_each(|message| progress.notice(message));
    Ok(inputs)
}

/// What tokmill wrote to the output folder, which may lie among the inputs.
fn output_files(output: &Path) -> HashSet<PathBuf> {
    let (Ok(root), Ok(Some(manifest))) = (output.canonicalize(), store::read_manifest(output))
    else {
        return output.join(SIDE_FOLDER).canonicalize().into_iter().collect();
    };
    let paths = manifest.files().map(|file| file.path.as_str()).chain([MANIFEST_PATH, SIDE_FOLDER]);
    paths.map(|path| root.join(path)).collect()
}

struct Lister<'a> {
    reading: &'a Reading,
    is_val: bool,
    /// These two hold canonical paths.
    output: HashSet<PathBuf>,
    val_files: HashSet<PathBuf>,
    /// The names that were passed over, by the reason.
    passed_over: BTreeMap<&'static str, Vec<String>>,
}

impl Lister<'_> {
    fn all(&mut self, typed: &[String]) -> Result<Vec<Input>> {
        let mut inputs = Vec::new();
        for typed in typed {
            let found = self.one(typed)?;
            if found.is_empty() {
                let seen = self.describe_passed_over().into_iter().map(|part| format!("; {part}"));
                let message = format!("holds no file to read{}", seen.collect::<String>());
                return Err(Error::input(typed, message, names::FORMAT_HINT));
            }
            inputs.extend(found);
        }
        Ok(inputs)
    }

    fn one(&mut self, typed: &str) -> Result<Vec<Input>> {
        let path = Path::new(typed);
        if typed == "-" {
            let (name, format, is_val) = ("<stdin>".into(), self.pipe_format(), self.is_val);
            return Ok(vec![Input {
                name,
                path: None,
                size: None,
                modified: None,
                format,
                is_val,
            }]);
        }
        let paths = match fs::metadata(path) {
            Ok(_) => vec![path.to_owned()],
            Err(_) if glob::is_pattern(typed) => {
                let matches = glob::expand(typed)?;
                matches.into_iter().filter(|path| !is_among(path, &self.output)).collect()
            }
            Err(error) if error.kind() == std::io::ErrorKind::NotFound || typed.contains("://") => {
                let hint = "give a local file, a folder, a glob in quotes, or - for standard input";
                return Err(Error::input(typed, "no such file or folder", hint));
            }
            Err(error) => return Err(error).context("read it", path),
        };
        let mut inputs = Vec::new();
        for path in paths {
            let metadata = fs::metadata(&path).context("read it", &path)?;
            if metadata.is_dir() {
                inputs.extend(self.folder(&path)?);
            } else {
                inputs.push(self.named_file(path, &metadata)?);
            }
        }
        inputs.sort_by(|a, b| a.name.cmp(&b.name).then_with(|| a.path.cmp(&b.path)));
        Ok(inputs)
    }

    fn named_file(&self, path: PathBuf, metadata: &Metadata) -> Result<Input> {
        let format = match self.format_of(&path) {
            Named::Format(format) => format,
            _ if !metadata.is_file() => self.pipe_format(),
            Named::Unknown if self.reading.separator.is_some() => InputFormat::Text,
            other => return Err(other.refusal(&shown(&path))),
        };
        Ok(self.input(path, metadata, format))
    }

    fn folder(&mut self, root: &Path) -> Result<Vec<Input>> {
        let mut inputs = Vec::new();
        let mut entries = WalkDir::new(root).min_depth(1).follow_links(true).into_iter();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Err(error) if error.path().is_some_and(names::is_hidden) => continue,
                other => other.map_err(|error| walk_error(root, error))?,
            };
            let (path, kind) = (entry.path(), entry.file_type());
            let is_ours = is_among(path, &self.output) || is_among(path, &self.val_files);
            let reason = match self.format_of(path) {
                _ if is_ours => None,
                _ if names::is_hidden(path) => Some("hidden"),
                _ if kind.is_dir() => continue,
                _ if names::describes_dataset(path) => Some("describing the dataset"),
                Named::Format(format) if kind.is_file() => {
                    let metadata = entry.metadata().map_err(|error| walk_error(root, error))?;
                    inputs.push(self.input(entry.into_path(), &metadata, format));
                    continue;
                }
                unread @ Named::Unread(_) => return Err(unread.refusal(&shown(path))),
                Named::Format(_) | Named::Unknown => Some("of unknown kind"),
            };
            if let Some(reason) = reason {
                self.passed_over.entry(reason).or_default().push(shown(path));
            }
            if kind.is_dir() {
                entries.skip_current_dir();
            }
        }
        splits::refuse_mixed(root, &inputs)?;
        Ok(inputs)
    }

    fn input(&self, path: PathBuf, metadata: &Metadata, format: InputFormat) -> Input {
        Input {
            name: shown(&path).into(),
            path: Some(path),
            size: metadata.is_file().then_some(metadata.len()),
            modified: metadata.modified().ok(),
            format,
            is_val: self.is_val,
        }
    }

    fn format_of(&self, path: &Path) -> Named {
        self.reading.input_format.map_or_else(|| Named::of(path), Named::Format)
    }

    /// A pipe has no extension to go by.
    fn pipe_format(&self) -> InputFormat {
        let separated = self.reading.separator.as_ref().map(|_| InputFormat::Text);
        self.reading.input_format.or(separated).unwrap_or(InputFormat::Jsonl)
    }

    fn describe_passed_over(&mut self) -> Vec<String> {
        let describe = |(reason, names): (&&str, &mut Vec<String>)| {
            names.sort_unstable();
            let count = counted(names.len() as u64, "file");
            format!("passed over {count} as {reason}: {}", some_of(names, 5))
        };
        self.passed_over.iter_mut().map(describe).collect()
    }
}

fn is_among(path: &Path, canonical: &HashSet<PathBuf>) -> bool {
    !canonical.is_empty() && path.canonicalize().is_ok_and(|path| canonical.contains(&path))
}

/// With `/` on every system, so that order and side files are the same everywhere.
fn shown(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

fn walk_error(root: &Path, error: walkdir::Error) -> Error {
    let path = error.path().unwrap_or(root).to_owned();
    match error.into_io_error() {
        Some(source) => Error::Io { path, action: "read it", source },
        None => {
            Error::input(&shown(&path), "is a link to a folder that holds it", "remove the link")
        }
    }
}
