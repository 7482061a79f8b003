//! Turns the inputs as typed into files: in the given order, and in byte order of their paths
//! within a folder or glob.

mod card;
mod conversion;
mod local;
mod mixed;
mod names;
mod remote;
mod select;
mod splits;

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread::ScopedJoinHandle;

pub(super) use names::{is_of_unknown_kind, refuse_unread, unknown_kind};
pub(super) use select::{Selection, UNKNOWN_KIND};
pub(super) use splits::Splits;

use super::{Fault, Input, Reader};
use crate::base::url::{scheme, without_credentials};
use crate::base::words::shell_word;
use crate::io::paths::file_list::{self, Entry};
use crate::io::stored::Stored;
use crate::job::Reading;
use crate::{Error, Result};
use card::Card;
use mixed::{Mixed, MixedKind};

/// The hub's largest cards, with thousands of configurations, have a few megabytes.
const MAX_CARD_BYTES: u64 = 16 << 20;
/// Each URL costs a request before any reading, and a list can have thousands.
const REQUESTS_AT_ONCE: usize = 16;

/// What holds for all inputs of a run. Folders leave out what tokmill wrote, and what
/// `--val-input` names. Paths are canonical.
pub(crate) struct Listing {
    output: HashSet<PathBuf>,
    uploaded: HashSet<String>,
    val_files: HashSet<PathBuf>,
    val_names: HashSet<String>,
    /// The commit that each revision of a hub dataset is pinned to.
    revisions: Mutex<BTreeMap<String, String>>,
}

struct Lister<'a> {
    reader: &'a Reader<'a>,
    listing: &'a Listing,
}

/// The chosen files of a folder, here or in a bucket or repository.
struct Folder {
    /// What the names of all the files begin with.
    prefix: String,
    inputs: Vec<Input>,
    /// The README that may declare its configurations, and what the paths there are relative to.
    readme: Option<Stored>,
    card_root: String,
}

impl Listing {
    /// `work` is a folder with nothing but temporary files. `uploaded` has the URLs of the output.
    pub fn new(output: &Path, work: &Path, uploaded: HashSet<String>) -> Self {
        let (mut output, (val_files, val_names, revisions)) =
            (local::output_files(output), Default::default());
        output.extend(work.canonicalize());
        Self { output, uploaded, val_files, val_names, revisions }
    }

    /// Has folders and globs leave out these files too, which the run will replace.
    pub fn pass_over(&mut self, files: impl Iterator<Item = PathBuf>) {
        self.output.extend(files.filter_map(|file| file.canonicalize().ok()));
    }

    /// Finds the validation inputs. Call this before [`Self::find`], which leaves them out.
    pub fn find_val(&mut self, reader: &Reader, typed: &[String]) -> Result<Vec<Input>> {
        let val = Lister { reader, listing: self }.all(typed)?;
        for input in &val {
            match &input.stored {
                Stored::File { path, .. } => self.val_files.extend(path.canonicalize()),
                _ => drop(self.val_names.insert(input.name().into())),
            }
        }
        Ok(val)
    }

    pub fn find(&self, reader: &Reader, typed: &[String]) -> Result<Vec<Input>> {
        Lister { reader, listing: self }.all(typed).inspect(|_| reader.report_passed_over())
    }

    pub fn into_revisions(self) -> BTreeMap<String, String> {
        self.revisions.into_inner().unwrap()
    }
}

impl Lister<'_> {
    fn all(&self, typed: &[String]) -> Result<Vec<Input>> {
        let lists =
            typed.iter().map(|typed| file_list::expand(typed)).collect::<Result<Vec<_>>>()?;
        let (entries, mut inputs) = (lists.concat(), Vec::new());
        for entries in entries.chunks(REQUESTS_AT_ONCE) {
            let found: Vec<_> = std::thread::scope(|scope| {
                let ask = |entry: &Entry| {
                    let url = scheme(&entry.input).map(|_| entry.input.clone())?;
                    Some(scope.spawn(move || self.one(&url)))
                };
                let asked = Vec::from_iter(entries.iter().map(ask)).into_iter().zip(entries);
                let answer = |(asked, entry): (Option<ScopedJoinHandle<_>>, &Entry)| match asked {
                    Some(thread) => {
                        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                    }
                    None => self.one(&entry.input),
                };
                asked.map(answer).collect()
            });
            for (entry, found) in entries.iter().zip(found) {
                let found = found.and_then(|found| self.not_empty(&entry.input, found));
                inputs.extend(found.map_err(|error| entry.locate(error))?);
            }
        }
        Ok(inputs)
    }

    fn one(&self, typed: &str) -> Result<Vec<Input>> {
        if let Some(feed) = self.reader.feeds.iter().find(|feed| *feed.name == *typed) {
            let label = self.reader.selection.named(typed, true);
            return Ok(vec![Input::whole(label, Stored::Fed(feed.clone()))]);
        }
        let mut inputs = match scheme(typed) {
            Some(scheme) => self.remote(&scheme, typed)?,
            None if typed == "-" => {
                let label = self.reader.selection.named("<stdin>", true);
                vec![Input::whole(label, Stored::Stdin)]
            }
            None => self.local(typed).map_err(|mut error| {
                if let Error::Input { path, .. } = &mut error {
                    *path = crate::base::url::mistyped_without_credentials(path);
                }
                error
            })?,
        };
        inputs.sort_by(|a, b| a.name().cmp(b.name()).then_with(|| a.path().cmp(&b.path())));
        conversion::check_partial(typed, &inputs, self.reader.progress)?;
        Ok(inputs)
    }

    fn not_empty(&self, typed: &str, found: Vec<Input>) -> Result<Vec<Input>> {
        if !found.is_empty() {
            return Ok(found);
        }
        let selection = &self.reader.selection;
        let seen: String = selection.take_notes().iter().map(|part| format!("; {part}")).collect();
        let hint = match selection.has_include() {
            true => "check --include and --exclude, and put their globs in quotes",
            false => names::FORMAT_HINT,
        };
        Err(Error::input(&without_credentials(typed), format!("holds no file to read{seen}"), hint))
    }

    /// The folder's files, unless they are of several splits or configurations.
    fn checked(
        &self,
        Folder { prefix, mut inputs, readme, card_root }: Folder,
    ) -> Result<Vec<Input>> {
        inputs.sort_by(|a, b| a.name().cmp(b.name()));
        let card = read_card(readme, &card_root)?;
        let from_root = |input: &Input| input.name()[card_root.len()..].to_owned();
        let mut mixed = Vec::new();
        let is_declared = inputs.iter().any(|input| card.declares(&from_root(input)));
        if is_declared {
            let is_undeclared =
                |input: &mut Input| !input.label.is_included && !card.declares(&from_root(input));
            for input in inputs.extract_if(.., is_undeclared) {
                self.reader.selection.pass_over("in no configuration of the README", input.name());
            }
            let declared = inputs.iter().map(from_root).filter(|path| card.declares(path));
            mixed.extend(card.mixed(&card_root, &Vec::from_iter(declared)));
        }
        let (mut splits, names) = (Splits::default(), inputs.iter().map(Input::name));
        let paths = Vec::from_iter(names.clone().map(|name| &name[prefix.len()..]));
        for (path, input) in paths.iter().zip(&inputs) {
            splits.add(path, input.label.expected);
        }
        mixed.extend(splits.mixed_configurations(&prefix).filter(|_| !is_declared));
        let Reading { include, exclude, .. } = self.reader.reading;
        // A glob in a hint would also match the files that `--include` and `--exclude` leave out.
        mixed.extend(splits.mixed_splits(
            &prefix,
            &paths,
            include.is_empty() && exclude.is_empty(),
        ));
        // Shards that the user has left out or held out are not missing.
        let left_out = self.reader.selection.shards_left_out();
        let with_left_out = crate::io::paths::check_shards(
            names.clone().chain(left_out.iter().map(String::as_str)),
        );
        let lacks_shards = with_left_out.is_ok_and(|incomplete| !incomplete.is_empty());
        match crate::io::paths::check_shards(names) {
            Ok(incomplete) => {
                mixed.extend(incomplete.into_iter().filter(|_| lacks_shards).map(Mixed::files))
            }
            Err(several_saves) => mixed.push(Mixed::files(several_saves)),
        }
        if let Some([one, other]) = names::twins(paths.iter().copied()) {
            let exclude = shell_word(&format!("/{other}"));
            mixed.push(Mixed::files([
                format!("holds {one} and {other}, which may be the same documents"),
                format!("leave one out, as in --exclude {exclude}; or to read both, name the files, or a glob of them"),
            ]));
        }
        // The hints for splits give globs, to which the rules on files do not apply.
        mixed.sort_by_key(|mixed| mixed.kind != MixedKind::Files);
        let folder = prefix.trim_end_matches('/');
        mixed.into_iter().try_for_each(|mixed| self.reader.refuse(folder, mixed))?;
        self.reader.note_doubt(folder, &splits);
        Ok(inputs)
    }
}

fn read_card(readme: Option<Stored>, root: &str) -> Result<Card> {
    let mut bytes = Vec::new();
    if let Some(readme) = readme {
        let read = readme.open(0..MAX_CARD_BYTES).and_then(|mut body| body.read_to_end(&mut bytes));
        read.map_err(|error| Fault::from_io(&format!("{root}README.md"), "it", error).error)?;
    }
    Ok(Card::parse(&encoding_rs::UTF_8.decode(&bytes).0))
}
