//! Keeps test or validation files from being trained on unawares, and versions of one corpus from
//! being mixed, going by the names of record files.

use std::collections::BTreeSet;

use super::Mixed;
use crate::source::{Expected, Reader};
use crate::words::{shell_word, some_of};
use crate::{Error, Result};

const TRAIN_WORDS: [&str; 2] = ["train", "training"];
const VAL_WORDS: [&str; 6] = ["validation", "valid", "val", "dev", "eval", "evaluation"];
const TEST_WORDS: [&str; 2] = ["test", "testing"];

/// The first path that is named for a split, and a glob for all that are named so.
struct Example {
    path: String,
    glob: String,
}

#[derive(Default)]
pub(in crate::source) struct Splits {
    train: Option<Example>,
    val: Option<Example>,
    test: Option<Example>,
    /// Folders that hold splits of their own, as the hub's configurations do.
    configurations: BTreeSet<String>,
}

impl Splits {
    /// Takes the next path. Returns whether it is the first of its split.
    pub fn add(&mut self, path: &str, expected: Expected) -> bool {
        if !matches!(expected, Expected::Format(format) if !format.is_plain_text()) {
            return false;
        }
        let splits = [
            (&mut self.train, &TRAIN_WORDS[..]),
            (&mut self.val, &VAL_WORDS),
            (&mut self.test, &TEST_WORDS),
        ];
        // Train comes first, since a word in every name, as in `dev_posts_train`, names no split.
        let Some((example, (depth, start))) =
            splits.into_iter().find_map(|(example, words)| Some((example, named(path, words)?)))
        else {
            return false;
        };
        if depth > 0 && !start.starts_with('*') {
            self.configurations.insert(path.split('/').take(depth).collect::<Vec<_>>().join("/"));
        }
        let is_first = example.is_none();
        example.get_or_insert_with(|| Example {
            path: path.into(),
            glob: format!("{}{start}*", "*/".repeat(depth)),
        });
        is_first
    }

    fn several_splits(&self) -> Option<(String, [&str; 2])> {
        let (train, held_out) =
            self.train.as_ref().zip(self.val.as_ref().or(self.test.as_ref()))?;
        let paths = [&self.train, &self.val, &self.test]
            .into_iter()
            .flatten()
            .map(|example| example.path.as_str());
        let message = format!(
            "holds files of several splits, such as {}",
            paths.collect::<Vec<_>>().join(" and ")
        );
        Some((message, [&train.glob, &held_out.glob]))
    }

    /// What is mixed in the folder whose paths begin with `prefix`.
    /// `is_one_configuration` if its README says so.
    pub(super) fn mixed(&self, prefix: &str, is_one_configuration: bool) -> Option<Mixed> {
        let typed = |path: &str| shell_word(&format!("{prefix}{path}"));
        if let folders @ [first, _, ..] = &Vec::from_iter(&self.configurations)[..]
            && !is_one_configuration
        {
            return Some(Mixed {
                message: format!("holds several configurations: {}", some_of(folders, 30)),
                hint: format!(
                    "name one, as in {}; or all of them with a glob, {}",
                    typed(first),
                    typed("*")
                ),
            });
        }
        let (message, [train, held_out]) = self.several_splits()?;
        Some(Mixed::splits(message, &[typed(train)], &[typed(held_out)]))
    }
}

/// If a part of `path` has one of `words` in it: how deep, and how a glob for that part begins.
fn named(path: &str, words: &[&str]) -> Option<(usize, String)> {
    path.split('/').enumerate().find_map(|(depth, part)| {
        let mut found = part.split(|c: char| !c.is_alphabetic());
        let word = found.find(|found| words.iter().any(|word| word.eq_ignore_ascii_case(found)))?;
        Some((depth, format!("{}{word}", if part.starts_with(word) { "" } else { "*" })))
    })
}

impl Reader<'_> {
    pub(in crate::source) fn refuse_mixed_archive(
        &self,
        name: &str,
        splits: &Splits,
    ) -> Result<()> {
        let Some((message, [train, _])) = splits.several_splits() else {
            return Ok(());
        };
        let hint = format!(
            "choose members, as in --include {}; --include '*' reads them all",
            shell_word(train)
        );
        self.refuse(name, Mixed { message, hint })
    }

    /// What `--include` names is always read, so then this is only pointed out.
    pub(super) fn refuse(&self, name: &str, Mixed { message, hint }: Mixed) -> Result<()> {
        if !self.selection.has_include() {
            return Err(Error::input(name, message, hint));
        }
        self.progress
            .notice(format!("what --include names in {name} {message}; all are read together"));
        Ok(())
    }
}
