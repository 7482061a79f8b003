//! The layout of the hub's conversion of a dataset to Parquet: `CONFIGURATION/SPLIT/0000.parquet`.

use std::collections::BTreeSet;

use super::Mixed;
use crate::base::progress::Progress;
use crate::base::url::scheme;
use crate::base::words::{shell_word, some_of};
use crate::input::Input;
use crate::io::paths::{is_pattern, shown};
use crate::{Error, Result};

/// The hub converts only the first 5 GB of a large split, and puts this before the split's name.
const PARTIAL_PREFIX: &str = "partial-";

/// Refuses the files of a partly converted split, unless the user has spelled out its folder in
/// `typed`. A plain local path does not count, since a shell's glob may have spelled it.
pub(super) fn check_partial(typed: &str, inputs: &[Input], progress: &Progress) -> Result<()> {
    let is_spelled_out = typed.split(['/', '\\']).any(|part| part.starts_with(PARTIAL_PREFIX));
    let is_asked_for = is_spelled_out && (is_pattern(typed) || scheme(typed).is_some());
    for folder in BTreeSet::from_iter(inputs.iter().filter_map(partial_folder)) {
        let message = "holds only the start of a split, which the hub has partly converted";
        if !is_asked_for {
            let hint = format!(
                "read the dataset's own files, as hf://datasets/OWNER/NAME with no revision; or to \
                 read only this part, give {}",
                shell_word(&format!("{}/*", globset::escape(&folder)))
            );
            return Err(Error::input(&folder, message, hint));
        }
        progress.notice(format!("{folder} {message}"));
    }
    Ok(())
}

/// The folder of a file such as `en/partial-train/0000.parquet`.
fn partial_folder(input: &Input) -> Option<String> {
    let number = input.name().strip_suffix(".parquet")?.rsplit('/').next()?;
    if number.len() != 4 || !number.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    // A relative path need not have the folder's name.
    let absolute = input.path().and_then(|path| std::path::absolute(path).ok());
    let path = absolute.map_or_else(|| input.name().into(), |path| shown(&path));
    let (folder, _) = path.rsplit_once('/')?;
    folder.rsplit('/').next()?.starts_with(PARTIAL_PREFIX).then(|| folder.into())
}

/// The conversion has no card that declares its configurations, but each has a folder at the top.
pub(super) fn mixed_configurations(root: &str, inputs: &[Input]) -> Option<Mixed> {
    let folders =
        inputs.iter().filter_map(|input| input.name().strip_prefix(root)?.split_once('/'));
    let names = Vec::from_iter(BTreeSet::from_iter(folders.map(|(name, _)| name)));
    (names.len() > 1).then(|| {
        Mixed::configurations(
            format!("has several configurations: {}", some_of(&names, 30)),
            format!("name one, as in {}", shell_word(&format!("{root}{}", names[0]))),
        )
    })
}
