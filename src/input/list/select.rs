//! Which files of a folder or archive are read, and a record of those that are not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use globset::{GlobBuilder, GlobSet};

use super::names;
use crate::base::words::{counted, grouped, quoted};
use crate::input::stream::Compression;
use crate::input::{Expected, Label};
use crate::io::paths;
use crate::job::{InputFormat, Reading};
use crate::{Error, Result};

pub(in crate::input) const UNKNOWN_KIND: &str = "of unknown kind";
const NAMES_SHOWN: usize = 5;

pub(in crate::input) struct Selection {
    input_format: Option<InputFormat>,
    has_separator: bool,
    include: Globs,
    /// The `--include` globs with a leading dot. As in a shell, no others match hidden files.
    include_hidden: Globs,
    exclude: Globs,
    shards_left_out: Mutex<Vec<String>>,
    /// How many files each kind of note is about, and the first names. The key is the note's words.
    notes: Mutex<BTreeMap<Words, (u64, BTreeSet<String>)>>,
}

type Words = (&'static str, Option<&'static str>);

struct Globs {
    /// Each glob as it was typed, and whether it has matched.
    typed: Vec<(String, AtomicBool)>,
    /// One set matches the path within a folder or archive, and one the whole path.
    /// Each set has two globs for each typed one: for the file, and for a folder above it.
    sets: [GlobSet; 2],
}

impl Globs {
    fn new<'a>(flag: &str, globs: impl IntoIterator<Item = &'a String>) -> Result<Self> {
        let (mut within, mut whole) = (GlobSet::builder(), GlobSet::builder());
        let refuse = |problem: String| {
            Error::usage(format!("{flag} {problem}"), "give a glob in quotes, such as '*.py'")
        };
        let globs: Vec<_> =
            globs.into_iter().map(|glob| (glob.clone(), AtomicBool::new(false))).collect();
        for (typed, _) in &globs {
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
                // A path never is a lone slash.
                whole.add(build(if glob.contains('/') {
                    format!("{glob}{below}")
                } else {
                    "/".into()
                })?);
            }
        }
        let [within, whole] =
            [within, whole].map(|set| set.build().map_err(|error| refuse(error.to_string())));
        Ok(Self { typed: globs, sets: [within?, whole?] })
    }

    fn matches(&self, name: &str, path: &str) -> bool {
        let [within, whole] = &self.sets;
        let found = [within.matches(path), whole.matches(name.trim_start_matches("./"))].concat();
        found.iter().for_each(|at| self.typed[at / 2].1.store(true, Relaxed));
        !found.is_empty()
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
                reading.include.iter().filter(|glob| paths::is_hidden(glob)),
            )?,
            exclude: Globs::new("--exclude", &reading.exclude)?,
            shards_left_out: Mutex::default(),
            notes: Mutex::default(),
        })
    }

    pub fn has_include(&self) -> bool {
        !self.include.typed.is_empty()
    }

    fn by_name(&self, name: &str) -> Option<Expected> {
        let named = names::expected(name);
        self.input_format
            .filter(|_| named != Some(Expected::Archive))
            .map(Expected::Format)
            .or(named)
    }

    /// The label of a file that was named outright or by a glob, and so is always read.
    pub fn named(&self, name: &str, is_pipe: bool) -> Label {
        let expected = self.by_name(name).unwrap_or(match (self.has_separator, is_pipe) {
            (true, _) => Expected::Format(InputFormat::Text),
            (false, true) => Expected::Format(InputFormat::Jsonl),
            (false, false) => Expected::Unknown,
        });
        let fields_in_head = Vec::new();
        Label {
            name: name.into(),
            expected,
            depth: 0,
            is_included: false,
            is_counted: true,
            fields_in_head,
        }
    }

    /// Whether a folder at `path` within another can hold anything to read.
    pub(super) fn enters(&self, name: &str, path: &str) -> bool {
        let is_hidden = paths::is_hidden(path) && self.include_hidden.typed.is_empty();
        if is_hidden {
            self.pass_over("hidden", name);
        }
        !is_hidden && !self.exclude.matches(name, path)
    }

    /// The label of the file at `path` within a folder or archive, if it is to be read.
    /// `in_included` says that `--include` named the archive.
    pub fn choose(&self, name: &str, path: &str, in_included: bool) -> Option<Label> {
        let is_hidden = paths::is_hidden(path);
        let is_named = self.include.matches(name, path)
            && (!is_hidden || self.include_hidden.matches(name, path));
        let is_wanted = in_included || !self.has_include();
        let expected = match self.by_name(path) {
            _ if self.exclude.matches(name, path) => {
                self.leave_out(name);
                Err(None)
            }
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

    /// Notes a file that the user has excluded or held out.
    pub(super) fn leave_out(&self, name: &str) {
        if name.contains("-of-") {
            self.shards_left_out.lock().unwrap().push(name.into());
        }
    }

    /// The files that were excluded or held out since the last call, and that may be shards.
    pub(super) fn shards_left_out(&self) -> Vec<String> {
        std::mem::take(&mut self.shards_left_out.lock().unwrap())
    }

    pub fn pass_over(&self, reason: &'static str, name: &str) {
        self.add_note(("passed over", Some(reason)), name);
    }

    /// Notes a file for a notice that reads "`words` a, b and 3 more".
    pub fn note(&self, words: &'static str, name: &str) {
        self.add_note((words, None), name);
    }

    fn add_note(&self, words: Words, name: &str) {
        let mut notes = self.notes.lock().unwrap();
        let (count, first) = notes.entry(words).or_default();
        *count += 1;
        first.insert(name.into());
        if first.len() > NAMES_SHOWN {
            first.pop_last();
        }
    }

    /// A sentence for each kind of note so far.
    pub fn take_notes(&self) -> Vec<String> {
        let describe = |((words, reason), (count, first)): (Words, (u64, BTreeSet<String>))| {
            let more = match count - first.len() as u64 {
                0 => String::new(),
                more => format!(" and {} more", grouped(more)),
            };
            let first = Vec::from_iter(first).join(", ");
            match reason {
                Some(reason) => {
                    format!("{words} {} as {reason}: {first}{more}", counted(count, "file"))
                }
                None => format!("{words} {first}{more}"),
            }
        };
        std::mem::take(&mut *self.notes.lock().unwrap()).into_iter().map(describe).collect()
    }

    /// A sentence for each glob that has matched nothing.
    pub fn idle_globs(&self) -> impl Iterator<Item = String> {
        [("--include", &self.include), ("--exclude", &self.exclude)].into_iter().flat_map(
            |(flag, globs)| {
                let idle = globs.typed.iter().filter(|(_, has_matched)| !has_matched.load(Relaxed));
                idle.map(move |(glob, _)| {
                    format!(
                        "{flag} {} matched nothing that was read from a folder or archive",
                        quoted(glob)
                    )
                })
            },
        )
    }
}
