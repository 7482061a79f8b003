//! Keeps test or validation files from being trained on unawares, and versions of one corpus from
//! being mixed, going by the files' names.

use std::collections::BTreeSet;

use super::Mixed;
use crate::paths::SplitName;
use crate::source::{Expected, Reader};
use crate::words::{shell_word, some_of};
use crate::{Error, Result};

#[derive(Default)]
pub(in crate::source) struct Splits {
    /// The first of each split, among files of records and among plain texts.
    records: [Option<SplitName>; 3],
    plain: [Option<SplitName>; 3],
    has_unnamed_records: bool,
    /// Folders that hold splits of their own, as the hub's configurations do.
    configurations: BTreeSet<String>,
}

/// A train file and a held-out one, if there are both; and a sentence that says so.
fn mixed_pair(examples: &[Option<SplitName>; 3]) -> Option<([&SplitName; 2], String)> {
    let [train, val, test] = examples;
    let paths: Vec<_> = examples.iter().flatten().map(|example| example.path.as_str()).collect();
    let message = format!("holds files of several splits, such as {}", paths.join(" and "));
    Some(([train.as_ref()?, val.as_ref().or(test.as_ref())?], message))
}

impl Splits {
    /// Takes the next path. Returns whether it is the first record file of its split.
    pub fn add(&mut self, path: &str, expected: Expected) -> bool {
        let is_plain = matches!(expected, Expected::Format(format) if format.is_plain_text());
        let Some(example) = SplitName::of(path) else {
            self.has_unnamed_records |= !is_plain;
            return false;
        };
        if !is_plain && example.begins_part() && !example.folder().is_empty() {
            self.configurations.insert(example.folder().trim_end_matches('/').into());
        }
        let first =
            &mut if is_plain { &mut self.plain } else { &mut self.records }[example.split as usize];
        let is_first = first.is_none();
        first.get_or_insert(example);
        is_first && !is_plain
    }

    /// What is mixed in the folder whose paths begin with `prefix`.
    /// `is_one_configuration` if its README says so.
    pub(super) fn mixed(&self, prefix: &str, is_one_configuration: bool) -> Option<Mixed> {
        let typed = |path: &str| shell_word(&format!("{prefix}{path}"));
        if let folders @ [first, _, ..] = &Vec::from_iter(&self.configurations)[..]
            && !is_one_configuration
        {
            let (first, all) = (typed(first), typed("*"));
            return Some(Mixed {
                message: format!("holds several configurations: {}", some_of(folders, 30)),
                hint: format!("name one, as in {first}; or all of them with a glob, {all}"),
            });
        }
        let ([train, held_out], message) = mixed_pair(&self.records)?;
        let (train_glob, held_out_glob) = (train.glob(held_out), held_out.glob(train));
        let mut mixed = Mixed::splits(message, &[typed(&train_glob)], &[typed(&held_out_glob)]);
        if self.records[1].is_none() {
            let exclude = format!(
                "leave the test set out with --exclude {}, or ",
                shell_word(&held_out_glob)
            );
            mixed.hint.insert_str(0, &exclude);
        }
        Some(mixed)
    }

    /// What looks mixed, but is too often harmless to refuse.
    pub(in crate::source) fn doubt(&self) -> Option<String> {
        let held_out =
            self.records[1..].iter().flatten().next().filter(|_| self.has_unnamed_records);
        let among_others =
            held_out.map(|example| format!("holds {} among other files", example.path));
        let found = among_others.or_else(|| Some(mixed_pair(&self.plain)?.1))?;
        Some(format!("{found}; all are read together, unless --exclude leaves some out"))
    }
}

impl Reader<'_> {
    pub(in crate::source) fn refuse_mixed_archive(
        &self,
        name: &str,
        splits: &Splits,
    ) -> Result<()> {
        let Some(([train, held_out], message)) = mixed_pair(&splits.records) else {
            return Ok(());
        };
        let train = shell_word(&train.glob(held_out));
        let hint = format!("choose members, as in --include {train}; --include '*' reads them all");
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

    pub(in crate::source) fn note_doubt(&self, name: &str, splits: &Splits) {
        if let Some(doubt) = splits.doubt() {
            self.selection.note("splits may be mixed in", &format!("{name}, which {doubt}"));
        }
    }
}
