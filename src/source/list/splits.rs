//! Keeps a folder's test or validation files from being trained on unawares.

use std::path::Path;

use super::shown;
use crate::config::InputFormat;
use crate::source::Input;
use crate::words::shell_word;
use crate::{Error, Result};

const TRAIN_WORDS: [&str; 2] = ["train", "training"];
const VAL_WORDS: [&str; 5] = ["validation", "valid", "val", "dev", "eval"];
const TEST_WORDS: [&str; 2] = ["test", "testing"];

/// Refuses a folder whose record files are named for both training and another split.
pub(super) fn refuse_mixed(root: &Path, inputs: &[Input]) -> Result<()> {
    let is_record_file =
        |input: &&Input| !matches!(input.format, InputFormat::Text | InputFormat::Lines);
    let paths = inputs.iter().filter(is_record_file).filter_map(|input| input.path.as_ref());
    let mut paths: Vec<_> =
        paths.filter_map(|path| path.strip_prefix(root).ok()).map(shown).collect();
    paths.sort_unstable();
    let named_for =
        |words: &[&str]| paths.iter().find_map(|path| Some((path, glob_for(path, words)?)));
    let (Some(train), Some(held_out)) =
        (named_for(&TRAIN_WORDS), named_for(&VAL_WORDS).or_else(|| named_for(&TEST_WORDS)))
    else {
        return Ok(());
    };
    // A word in every name, as in `dev_posts_train`, names no split.
    if paths.iter().all(|path| glob_for(path, &TRAIN_WORDS).is_some()) {
        return Ok(());
    }
    let typed = |glob: &str| shell_word(&shown(&root.join(glob)));
    Err(Error::input(
        &shown(root),
        format!("holds files of several splits, such as {} and {}", train.0, held_out.0),
        format!(
            "read them apart: tokmill build {} --val-input {}",
            typed(&train.1),
            typed(&held_out.1)
        ),
    ))
}

/// If a part of `path` has one of `words` in it, a glob for the paths that have it there too.
fn glob_for(path: &str, words: &[&str]) -> Option<String> {
    path.split('/').enumerate().find_map(|(depth, part)| {
        let mut found = part.split(|c: char| !c.is_alphabetic());
        let word = found.find(|found| words.iter().any(|word| word.eq_ignore_ascii_case(found)))?;
        let before = if part.starts_with(word) { "" } else { "*" };
        Some(format!("{}{before}{word}*", "*/".repeat(depth)))
    })
}
