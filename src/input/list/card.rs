//! The configurations and splits that a dataset's README declares, as the hub reads them.
//!
//! ```text
//! ---
//! configs:
//! - config_name: en
//!   data_files:
//!   - split: train
//!     path: en/train-*
//! ---
//! ```

use yaml_rust2::parser::Parser;
use yaml_rust2::{Event, Yaml, YamlLoader};

use super::mixed::{Mixed, MixedKind};
use crate::base::words::{shell_word, some_of};
use crate::io::paths::{self, NamedSplit, SplitName};

pub(super) struct Card {
    configurations: Vec<Configuration>,
}

struct Configuration {
    name: String,
    files: Vec<Files>,
}

struct Files {
    /// The split is `None` where the card leaves it to the files' names.
    split: Option<String>,
    glob: String,
    matcher: globset::GlobMatcher,
}

/// The elements of a list, or else the one value.
fn each(yaml: &Yaml) -> &[Yaml] {
    yaml.as_vec().map_or(std::slice::from_ref(yaml), Vec::as_slice)
}

fn word(yaml: &Yaml) -> Option<String> {
    match yaml {
        Yaml::String(text) | Yaml::Real(text) => Some(text.clone()),
        Yaml::Integer(number) => Some(number.to_string()),
        _ => None,
    }
}

impl Configuration {
    fn parse(yaml: &Yaml) -> Option<Self> {
        let folder = word(&yaml["data_dir"])
            .map(|folder| format!("{}/", folder.trim_end_matches('/')))
            .unwrap_or_default();
        let mut globs = Vec::new();
        for entry in each(&yaml["data_files"]) {
            let paths = if entry.is_hash() { each(&entry["path"]) } else { each(entry) };
            globs.extend(paths.iter().filter_map(word).map(|path| (word(&entry["split"]), path)));
        }
        if globs.is_empty() {
            globs.push((None, "**".into()));
        }
        let files = globs.into_iter().map(|(split, path)| {
            let glob = format!("{folder}{}", path.trim_start_matches("./"));
            Some(Files { split, matcher: paths::matcher(&glob, "").ok()?, glob })
        });
        Some(Self { name: word(&yaml["config_name"])?, files: files.collect::<Option<_>>()? })
    }

    fn has(&self, path: &str) -> bool {
        self.files.iter().any(|files| files.matcher.is_match(path))
    }
}

/// Loading recurses, and copies what an alias stands for. No real card needs much of either.
fn is_tame(yaml: &str) -> bool {
    let (mut parser, mut depth) = (Parser::new_from_str(yaml), 0);
    while depth < 16 {
        match parser.next_token() {
            Ok((Event::SequenceStart(..) | Event::MappingStart(..), _)) => depth += 1,
            Ok((Event::SequenceEnd | Event::MappingEnd, _)) => depth -= 1,
            Ok((Event::StreamEnd, _)) => return true,
            Ok((Event::Alias(_), _)) | Err(_) => break,
            Ok(_) => {}
        }
    }
    false
}

impl Card {
    /// A README with no such header, or a broken one, declares nothing.
    pub fn parse(readme: &str) -> Self {
        let mut lines = readme.trim_start().lines().map(str::trim_end);
        let has_header = lines.next() == Some("---");
        let header = lines.take_while(|&line| has_header && line != "---");
        let mut block = header.skip_while(|line| !line.starts_with("configs:"));
        let first = block.next();
        let rest = block.take_while(|line| !line.starts_with(char::is_alphabetic));
        let block = Vec::from_iter(first.into_iter().chain(rest)).join("\n");
        let yaml = is_tame(&block)
            .then(|| YamlLoader::load_from_str(&block).ok())
            .flatten()
            .unwrap_or_default();
        let listed = yaml.iter().flat_map(|yaml| each(&yaml["configs"]));
        Self { configurations: listed.filter_map(Configuration::parse).collect() }
    }

    /// Whether the file at `path` from the card's folder is in any configuration.
    pub fn declares(&self, path: &str) -> bool {
        self.configurations.iter().any(|configuration| configuration.has(path))
    }

    /// What is mixed among `paths`, which are all declared. `root` goes before a path to type it.
    pub fn mixed(&self, root: &str, paths: &[String]) -> Vec<Mixed> {
        let present = self.configurations.iter().map(|one| (one, one.splits_among(root, paths)));
        let present = Vec::from_iter(present.filter(|(_, splits)| !splits.is_empty()));
        if let Some((_, splits)) =
            present.iter().find(|(one, _)| paths.iter().all(|path| one.has(path)))
        {
            return Vec::from_iter(mixed_splits(splits));
        }
        let Some((_, first)) = present.first() else { return Vec::new() };
        let listed = present.iter().map(|(one, _)| format!("{} ({})", one.name, one.files[0].glob));
        let message =
            format!("holds several configurations: {}", some_of(&Vec::from_iter(listed), 30));
        let example = first.iter().find(|split| !split.is_held_out()).unwrap_or(&first[0]);
        let hint =
            format!("name one by its files, as in tokmill build {}", example.inputs.join(" "));
        let within = present.iter().find_map(|(_, splits)| mixed_splits(splits));
        [Mixed::configurations(message, hint)].into_iter().chain(within).collect()
    }
}

/// A declared split, and its files as a shell takes them.
struct Split<'a> {
    name: &'a str,
    named: Option<SplitName>,
    inputs: Vec<String>,
}

impl Split<'_> {
    fn is_held_out(&self) -> bool {
        self.named.as_ref().is_some_and(|named| named.split != NamedSplit::Train)
    }
}

impl Configuration {
    /// The configuration's splits that have any of `paths`, in the card's order.
    fn splits_among(&self, root: &str, paths: &[String]) -> Vec<Split<'_>> {
        let mut splits = Vec::<Split>::new();
        for files in
            self.files.iter().filter(|files| paths.iter().any(|path| files.matcher.is_match(path)))
        {
            let (name, input) = (
                files.split.as_deref().unwrap_or_default(),
                shell_word(&format!("{root}{}", files.glob)),
            );
            match splits.iter_mut().find(|split| split.name == name) {
                Some(split) => split.inputs.push(input),
                None => {
                    splits.push(Split { name, named: SplitName::of(name), inputs: vec![input] })
                }
            }
        }
        splits
    }
}

fn mixed_splits(splits: &[Split]) -> Option<Mixed> {
    let names = Vec::from_iter(splits.iter().map(|split| split.name));
    let message =
        (names.len() > 1).then(|| format!("holds several splits: {}", some_of(&names, 30)))?;
    let (held_out, others): (Vec<_>, Vec<_>) = splits.iter().partition(|split| split.is_held_out());
    let train = others.iter().find(|split| split.named.is_some()).or(others.first());
    // `train_sft` goes with `test_sft`, and validation is held out in preference to a test set.
    let rest = |split: &Split| split.named.as_ref().map(SplitName::without_word);
    let partner = held_out.iter().min_by_key(|split| {
        (
            train.is_none_or(|train| rest(train) != rest(split)),
            split.named.as_ref().map(|named| named.split),
        )
    });
    if let Some((train, partner)) = train.zip(partner) {
        return Some(Mixed::splits(message, &train.inputs, &partner.inputs));
    }
    let example = splits[0].inputs.join(" ");
    let hint = format!("name each that is wanted by its files, as in tokmill build {example}");
    let kind = if held_out.is_empty() { MixedKind::Configurations } else { MixedKind::Splits };
    Some(Mixed { kind, message, hint })
}
