//! Which files of a folder or archive are read, and a record of those that are not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use globset::{GlobBuilder, GlobSet};

use super::names;
use crate::config::{InputFormat, Reading};
use crate::source::stream::Compression;
use crate::source::{Expected, Label};
use crate::words::{counted, grouped, quoted};
use crate::{Error, Result};

pub(in crate::source) const UNKNOWN_KIND: &str = "of unknown kind";
const TITLES: &str = "";
const NAMES_SHOWN: usize = 5;

pub(in crate::source) struct Selection {
    input_format: Option<InputFormat>,
    has_separator: bool,
    include: Globs,
    /// Those of `include` that spell out a leading dot. As in a shell, no others match hidden files.
    include_hidden: Globs,
    exclude: Globs,
    /// By the reason: how many, and the first names.
    passed_over: Mutex<BTreeMap<&'static str, (u64, BTreeSet<String>)>>,
}

struct Globs {
    /// For the path within a folder or archive.
    within: GlobSet,
    /// For the path as it was typed, with the folder's own name.
    whole: GlobSet,
}

impl Globs {
    fn new<'a>(flag: &str, globs: impl IntoIterator<Item = &'a String>) -> Result<Self> {
        let (mut within, mut whole) = (GlobSet::builder(), GlobSet::builder());
        let refuse = |problem: String| {
            Error::usage(format!("{flag} {problem}"), "give a glob in quotes, such as '*.py'")
        };
        for typed in globs {
            let glob = typed.replace(std::path::MAIN_SEPARATOR, "/");
            let glob = glob.trim_start_matches("./").trim_end_matches('/');
            let build = |glob: String| {
                let built =
                    GlobBuilder::new(&glob).literal_separator(true).case_insensitive(true).build();
                built.map_err(|error| refuse(format!("{}: {}", quoted(typed), error.kind())))
            };
            let anywhere = glob.strip_prefix('/').map_or(format!("**/{glob}"), Into::into);
            for below in ["", "/**"] {
                within.add(build(format!("{anywhere}{below}"))?);
                if glob.contains('/') {
                    whole.add(build(format!("{glob}{below}"))?);
                }
            }
        }
        let [within, whole] =
            [within, whole].map(|set| set.build().map_err(|error| refuse(error.to_string())));
        Ok(Self { within: within?, whole: whole? })
    }

    fn matches(&self, name: &str, path: &str) -> bool {
        self.within.is_match(path) || self.whole.is_match(name.trim_start_matches("./"))
    }
}

impl Selection {
    pub fn new(reading: &Reading) -> Result<Self> {
        Ok(Self {
            input_format: reading.input_format,
            has_separator: reading.separator.is_some(),
            include: Globs::new("--include", &reading.include)?,
            include_hidden: Globs::new(
                "--include",
                reading.include.iter().filter(|glob| names::is_hidden(glob)),
            )?,
            exclude: Globs::new("--exclude", &reading.exclude)?,
            passed_over: Mutex::default(),
        })
    }

    pub fn has_include(&self) -> bool {
        !self.include.within.is_empty()
    }

    fn by_name(&self, name: &str) -> Option<Expected> {
        let named = names::expected(name);
        self.input_format
            .filter(|_| named != Some(Expected::Archive))
            .map(Expected::Format)
            .or(named)
    }

    /// A file that was named outright or by a glob, and so is always read.
    pub fn named(&self, name: &str, is_pipe: bool) -> Label {
        let expected = self.by_name(name).unwrap_or(match (self.has_separator, is_pipe) {
            (true, _) => Expected::Format(InputFormat::Text),
            (false, true) => Expected::Format(InputFormat::Jsonl),
            (false, false) => Expected::Unknown,
        });
        Label { name: name.into(), expected, depth: 0, is_included: false, is_counted: true }
    }

    /// Whether a folder at `path` within another can hold anything to read.
    pub(super) fn enters(&self, name: &str, path: &str) -> bool {
        let is_hidden = names::is_hidden(path) && self.include_hidden.within.is_empty();
        if is_hidden {
            self.pass_over("hidden", name);
        }
        !is_hidden && !self.exclude.matches(name, path)
    }

    /// The label of the file at `path` within a folder or archive, if it is to be read.
    /// `in_included` says that `--include` named the archive.
    pub fn choose(&self, name: &str, path: &str, in_included: bool) -> Option<Label> {
        let is_hidden = names::is_hidden(path);
        let is_named =
            if is_hidden { &self.include_hidden } else { &self.include }.matches(name, path);
        let is_wanted = in_included || !self.has_include();
        let expected = match self.by_name(path) {
            _ if self.exclude.matches(name, path) => Err(None),
            expected if is_named => Ok(expected.unwrap_or(Expected::Format(InputFormat::Text))),
            _ if is_hidden => Err(Some("hidden")),
            Some(Expected::Archive) => Ok(Expected::Archive),
            _ if names::describes_dataset(path) => Err(Some("describing the dataset")),
            Some(expected) if is_wanted => Ok(expected),
            _ if Compression::is_claimed_by(path) && names::expected(path).is_none() => {
                Ok(Expected::MaybeArchive)
            }
            _ => Err(Some(UNKNOWN_KIND)),
        };
        if let Err(Some(reason)) = expected
            && is_wanted
        {
            self.pass_over(reason, name);
        }
        let is_included = is_named || in_included;
        Some(Label { expected: expected.ok()?, is_included, ..self.named(name, false) })
    }

    pub fn pass_over(&self, reason: &'static str, name: &str) {
        let mut passed_over = self.passed_over.lock().unwrap();
        let (count, first) = passed_over.entry(reason).or_default();
        *count += 1;
        first.insert(name.into());
        if first.len() > NAMES_SHOWN {
            first.pop_last();
        }
    }

    /// Notes that rows above a table's header were not read as records.
    pub fn note_title(&self, name_and_title: &str) {
        self.pass_over(TITLES, name_and_title);
    }

    /// A sentence for each reason.
    pub fn take_passed_over(&self) -> Vec<String> {
        let describe = |(reason, (count, first)): (&str, (u64, BTreeSet<String>))| {
            let more = match count - first.len() as u64 {
                0 => String::new(),
                more => format!(" and {} more", grouped(more)),
            };
            let (files, first) = (counted(count, "file"), Vec::from_iter(first).join(", "));
            match reason {
                TITLES => {
                    format!("passed over the title above the header in {files}: {first}{more}")
                }
                _ => format!("passed over {files} as {reason}: {first}{more}"),
            }
        };
        std::mem::take(&mut *self.passed_over.lock().unwrap()).into_iter().map(describe).collect()
    }
}
