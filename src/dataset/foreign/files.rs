//! Finds the data files of a dataset with no manifest, their format, and their splits.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::base::progress::Progress;
use crate::base::words::{counted, some_of};
use crate::dataset::ReadContext;
use crate::io::paths::{self, NamedSplit, SplitName, shown};
use crate::io::stored;
use crate::job::Format;
use crate::job::files::CLUSTER_FOLDER;
use crate::{Error, Result, Split};

const HEAD_BYTES: u64 = 16;

pub(super) struct DataFiles {
    pub root: PathBuf,
    pub format: Format,
    /// The paths of each split's files, relative to `root` and in reading order.
    pub splits: BTreeMap<Split, Vec<String>>,
}

/// `all_typed` is one folder, file, glob or prefix; or several files of one folder.
pub(super) fn find(all_typed: &[&Path], progress: &Progress) -> Result<DataFiles> {
    let typed = all_typed[0];
    let refuse = |message: String, hint: &str| Error::Dataset {
        path: typed.into(),
        message,
        hint: hint.into(),
    };
    let (root, mut candidates) = candidates(typed)?;
    candidates.extend(all_typed[1..].iter().map(PathBuf::from));
    let mut files = Vec::new();
    for path in candidates {
        let head = stored::read_range(&path, 0..HEAD_BYTES).reading(&path)?;
        let relative = shown(path.strip_prefix(&root).unwrap_or(&path));
        files.extend(Format::of_file(&path, &head).map(|format| (relative, format)));
    }
    if all_typed.len() == 1 {
        files.sort_by_cached_key(|(path, _)| in_counting_order(path));
    }
    let Some((first, format)) = files.first().cloned() else {
        let hint = match [CLUSTER_FOLDER, ".tokmill/work"].iter().any(|own| root.join(own).exists())
        {
            true => "a build there is unfinished; run its command again to go on",
            false => {
                "give a folder that tokmill wrote, or token files. Text needs tokmill build first; and a \
                 folder that `datasets` saved needs writing with its to_parquet"
            }
        };
        return Err(refuse(
            "has no manifest.json, and no token files of a known format".into(),
            hint,
        ));
    };
    if let Some((other, other_format)) = files.iter().find(|(_, other)| *other != format) {
        let message = format!(
            "holds files of several formats: {first} is {format}, but {other} is {other_format}"
        );
        return Err(refuse(
            message,
            "name those of one format with a glob; or a file may be damaged",
        ));
    }
    if typed.is_dir() {
        check_lists(&root, format, &files)?;
    }

    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (path, _) in files {
        by_name.entry(named_split(&root, &path)).or_default().push(path);
    }
    let train = by_name.remove(&NamedSplit::Train).map(|files| (Split::Train, files));
    let val = by_name.pop_first().map(|(_, files)| (Split::Val, files));
    for unread in by_name.values() {
        progress.notice(format!(
            "passed over {} of a test split: {}",
            counted(unread.len() as u64, "file"),
            some_of(unread, 5)
        ));
    }
    Ok(DataFiles { root, format, splits: train.into_iter().chain(val).collect() })
}

/// The split that a file's name gives, or else the nearest folder that is named only for a split.
fn named_split(root: &Path, path: &str) -> NamedSplit {
    let name = path.rsplit('/').next().unwrap_or(path);
    // What follows `-of-00004` is not the split's name.
    let by_name = SplitName::of(name.split("-of-").next().unwrap_or(name));
    let whole = root.join(path);
    let depth = if root.as_os_str().is_empty() { 1 } else { path.matches('/').count().max(1) };
    let mut folders =
        whole.ancestors().skip(1).take(depth).filter_map(|folder| folder.file_name()?.to_str());
    let by_folder =
        || folders.find_map(|folder| SplitName::of(folder).filter(|name| name.is_whole_path()));
    by_name.or_else(by_folder).map_or(NamedSplit::Train, |name| name.split)
}

/// The files that `typed` stands for, and the folder that they are named from.
fn candidates(typed: &Path) -> Result<(PathBuf, Vec<PathBuf>)> {
    let prefixed = typed.with_added_extension("bin");
    let (root, tops) = match typed {
        _ if typed.is_dir() => (typed.to_owned(), vec![typed.to_owned()]),
        _ if typed.exists() || prefixed.exists() => {
            let file = if typed.exists() { typed.to_owned() } else { prefixed };
            // Megatron's index stands for its data.
            let file = if file.extension().is_some_and(|last| last == "idx") {
                file.with_extension("bin")
            } else {
                file
            };
            (file.parent().unwrap_or(Path::new("")).to_owned(), vec![file])
        }
        _ if paths::is_pattern(&shown(typed)) => (PathBuf::new(), paths::expand(&shown(typed))?),
        _ => {
            let hint = "give the local folder of a dataset, or its files".into();
            let path = crate::base::url::without_credentials(&shown(typed)).into();
            return Err(Error::Dataset { path, message: "no such folder or file".into(), hint });
        }
    };
    let mut files = Vec::new();
    for top in tops {
        let is_seen = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !paths::is_hidden(&entry.file_name().to_string_lossy())
        };
        for entry in WalkDir::new(&top).follow_links(true).into_iter().filter_entry(is_seen) {
            let entry = entry.map_err(|error| paths::walk_error(&top, error))?;
            files.extend(entry.file_type().is_file().then(|| entry.into_path()));
        }
    }
    Ok((root, files))
}

/// Refuses a folder whose own list, or whose files' names, have other files than it holds.
fn check_lists(root: &Path, format: Format, files: &[(String, Format)]) -> Result<()> {
    let incomplete = paths::check_shards(files.iter().map(|(path, _)| path.as_str()));
    if let Some([problem, _]) = incomplete.map_or_else(Some, |mut problems| problems.pop()) {
        return Err(Error::damaged(root, problem));
    }
    let mut counts = BTreeMap::<_, usize>::new();
    for (path, _) in files {
        *counts.entry(root.join(path).with_file_name("")).or_default() += 1;
    }
    for (folder, found) in counts {
        let listed = format.tokens().map_or(Ok(None), |format| format.listed_files(&folder));
        if let Some(listed) = listed.reading(&folder)?.filter(|&listed| listed != found) {
            let found = counted(found as u64, "data file");
            let message = format!("has {found}, but its index.json lists {listed}");
            return Err(Error::damaged(&folder, message));
        }
    }
    Ok(())
}

/// A key by which `chunk-2` comes before `chunk-10`.
fn in_counting_order(path: &str) -> Vec<u8> {
    let runs =
        path.as_bytes().chunk_by(|before, after| before.is_ascii_digit() == after.is_ascii_digit());
    let padded =
        |run: &[u8]| if run[0].is_ascii_digit() { 20_usize.saturating_sub(run.len()) } else { 0 };
    runs.flat_map(|run| std::iter::repeat_n(b'0', padded(run)).chain(run.iter().copied())).collect()
}
