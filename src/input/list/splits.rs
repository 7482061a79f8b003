//! Keeps test or validation files from being trained on unawares, and versions of one corpus from
//! being mixed, going by the files' names.

use std::collections::{BTreeSet, HashMap};

use super::mixed::{Mixed, MixedKind};
use super::names;
use crate::Result;
use crate::base::words::{shell_word, some_of};
use crate::input::{Expected, Reader};
use crate::io::paths::{self, NamedSplit, SplitName};

/// The first path of each split.
type Examples = [Option<SplitName>; 3];

#[derive(Default)]
pub(in crate::input) struct Splits {
    /// The splits among files of records, where any word of a path counts.
    records: Examples,
    /// The splits among plain texts, by the rest of the name. Such names may be titles, so they
    /// count only if they differ in nothing else, as `wiki.train.txt` and `wiki.valid.txt` do.
    texts: HashMap<String, Examples>,
    /// The first two names in `texts` that are of a training split and a held-out one.
    text_twins: Option<[SplitName; 2]>,
    /// The first plain text of each split, whatever else its name holds.
    named_texts: Examples,
    has_unnamed_records: bool,
    has_unnamed_texts: bool,
    /// The first file of records, or folder of them, with no other name than a held-out split's.
    plainly_held_out: Option<SplitName>,
    /// Folders that hold splits of their own, as the hub's configurations do.
    configurations: BTreeSet<String>,
}

/// A train file and a held-out one, if there are both.
fn pair([train, val, test]: &Examples) -> Option<[&SplitName; 2]> {
    Some([train.as_ref()?, val.as_ref().or(test.as_ref())?])
}

/// Whether `glob` matches `path`, or a folder above it.
fn selects(glob: &globset::GlobMatcher, path: &str) -> bool {
    glob.is_match(path) || path.match_indices('/').any(|(end, _)| glob.is_match(&path[..end]))
}

impl Splits {
    /// Notes the split that the next path is named for.
    pub fn add(&mut self, path: &str, expected: Expected) {
        let is_plain = matches!(expected, Expected::Format(format) if format.is_plain_text());
        let Some(name) = SplitName::of(path) else {
            self.has_unnamed_records |= !is_plain;
            self.has_unnamed_texts |= is_plain;
            return;
        };
        if is_plain {
            if names::may_be_split_of_text(path) {
                self.named_texts[name.split as usize].get_or_insert_with(|| name.clone());
            }
            if names::may_be_split_of_text(path) && self.text_twins.is_none() {
                let (split, examples) =
                    (name.split, self.texts.entry(name.without_word()).or_default());
                examples[split as usize].get_or_insert(name);
                self.text_twins = pair(examples).map(|twins| twins.map(SplitName::clone));
            }
            return;
        }
        if name.begins_part() && !name.folder().is_empty() {
            self.configurations.insert(name.folder().trim_end_matches('/').into());
        }
        if name.split != NamedSplit::Train && name.is_whole_part() {
            self.plainly_held_out.get_or_insert(name.clone());
        }
        self.records[name.split as usize].get_or_insert(name);
    }

    /// A training file and a held-out one.
    fn mixed_pair(&self) -> Option<[&SplitName; 2]> {
        pair(&self.records).or(self.text_twins.as_ref().map(|twins| twins.each_ref()))
    }

    /// A held-out file among others that are named for no split.
    fn held_out_among_others(&self) -> Option<&SplitName> {
        self.plainly_held_out.as_ref().filter(|_| self.has_unnamed_records)
    }

    /// Says how the splits are mixed, if they are, and gives a held-out file.
    fn mixture(&self) -> Option<(String, &SplitName)> {
        match self.mixed_pair() {
            Some([train, held_out]) => {
                let (one, other) = (&train.path, &held_out.path);
                Some((
                    format!("holds files of several splits, such as {one} and {other}"),
                    held_out,
                ))
            }
            None => self.held_out_among_others().map(|one| (among_others(one), one)),
        }
    }

    fn is_mixed(&self) -> bool {
        self.mixed_pair().is_some() || self.held_out_among_others().is_some()
    }

    /// The configurations that are mixed, if there are several. `prefix` goes before a typed path.
    pub(super) fn mixed_configurations(&self, prefix: &str) -> Option<Mixed> {
        let folders @ [first, second, ..] = &Vec::from_iter(&self.configurations)[..] else {
            return None;
        };
        let [first, second] =
            [first, second].map(|folder| shell_word(&format!("{prefix}{folder}")));
        Some(Mixed::configurations(
            format!("holds several configurations: {}", some_of(folders, 30)),
            format!("name one, as in {first}; or each that is wanted, as in {first} {second}"),
        ))
    }

    /// The splits that are mixed among `all`, which are the paths that were added.
    pub(super) fn mixed_splits(
        &self,
        prefix: &str,
        all: &[&str],
        are_all_files: bool,
    ) -> Option<Mixed> {
        let typed = |path: &str| shell_word(&format!("{prefix}{path}"));
        let (message, held_out) = self.mixture()?;
        let Some([train, _]) = self.mixed_pair() else {
            let part = held_out.through_part();
            let hint = format!(
                "leave it out with --exclude {}, or hold it out with --val-input {}",
                shell_word(&format!("/{part}")),
                typed(part)
            );
            return Some(Mixed { kind: MixedKind::Splits, message, hint });
        };
        let (train_glob, held_out_glob) = (train.glob(held_out), held_out.glob(train));
        // A hint is given only if it selects the files of that split, and no others.
        let is_exact = |glob: &str, example: &SplitName| {
            let is_of_split =
                |path| SplitName::of(path).is_some_and(|name| name.split == example.split);
            paths::matcher(glob, "")
                .is_ok_and(|glob| all.iter().all(|path| selects(&glob, path) == is_of_split(path)))
        };
        let has_unnamed = all.iter().any(|path| SplitName::of(path).is_none());
        if has_unnamed
            || !are_all_files
            || !is_exact(&train_glob, train)
            || !is_exact(&held_out_glob, held_out)
        {
            let hint = "name the files to train on, or leave the others out with --exclude; and name \
                        those to hold out with --val-input";
            return Some(Mixed { kind: MixedKind::Splits, message, hint: hint.into() });
        }
        let mut mixed = Mixed::splits(message, &[typed(&train_glob)], &[typed(&held_out_glob)]);
        if held_out.split == NamedSplit::Test {
            let exclude = shell_word(&format!("/{held_out_glob}"));
            mixed
                .hint
                .insert_str(0, &format!("leave the test set out with --exclude {exclude}, or "));
        }
        Some(mixed)
    }

    /// A name such as `blood_test_results.csv` is too often harmless to refuse.
    fn doubt(&self) -> Option<String> {
        let has_others = self.has_unnamed_records
            || self.has_unnamed_texts
            || self.records[0].is_some()
            || self.named_texts[0].is_some();
        let of_records = self.records[1..]
            .iter()
            .flatten()
            .next()
            .filter(|_| self.has_unnamed_records || self.named_texts[0].is_some());
        let is_likely = |text: &&SplitName| {
            has_others && (text.is_whole_part() || self.named_texts[0].is_some())
        };
        let held_out = of_records.or(self.named_texts[1..].iter().flatten().find(is_likely))?;
        let found = (!self.is_mixed()).then(|| among_others(held_out))?;
        Some(format!("{found}; all are read together, unless --exclude leaves some out"))
    }
}

fn among_others(held_out: &SplitName) -> String {
    format!("holds {} among other files", held_out.path)
}

impl Reader<'_> {
    /// Adds the member at `path`, and fails if the archive's splits are mixed with that.
    pub(in crate::input) fn add_member(
        &self,
        archive: &str,
        path: &str,
        expected: Expected,
        splits: &mut Splits,
    ) -> Result<()> {
        let was_mixed = splits.is_mixed();
        splits.add(path, expected);
        let Some((message, held_out)) = (!was_mixed).then(|| splits.mixture()).flatten() else {
            return Ok(());
        };
        let hint = format!(
            "choose its members with --include, or leave out each held-out split, as in --exclude {}",
            shell_word(&format!("/{}", held_out.through_part()))
        );
        self.refuse(archive, Mixed { kind: MixedKind::Splits, message, hint })
    }

    pub(in crate::input) fn note_doubt(&self, name: &str, splits: &Splits) {
        if let Some(doubt) = splits.doubt() {
            self.selection.note("splits may be mixed in", &format!("{name}, which {doubt}"));
        }
    }
}
