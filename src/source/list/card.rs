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

use super::Mixed;
use crate::paths;
use crate::words::{shell_word, some_of};

pub(super) struct Card {
    configurations: Vec<Configuration>,
}

struct Configuration {
    name: String,
    files: Vec<Files>,
}

struct Files {
    /// `None` where the card leaves it to the files' names.
    split: Option<String>,
    glob: String,
    matcher: globset::GlobMatcher,
}

/// One value, or each of a list.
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
    pub fn mixed(&self, root: &str, paths: &[String]) -> Option<Mixed> {
        let present = |configuration: &'_ Configuration| {
            let is_present = |files: &Files| paths.iter().any(|path| files.matcher.is_match(path));
            (0..configuration.files.len())
                .filter(|&at| is_present(&configuration.files[at]))
                .collect::<Vec<_>>()
        };
        // The globs of the training split, and those of the first other one.
        let inputs = |configuration: &Configuration| {
            let files: Vec<_> =
                present(configuration).into_iter().map(|at| &configuration.files[at]).collect();
            let is_val = |files: &&&Files| {
                files
                    .split
                    .as_ref()
                    .is_some_and(|split| split.contains("val") || split.contains("dev"))
            };
            let train = files
                .iter()
                .find(|files| files.split.as_deref() == Some("train"))
                .unwrap_or(&files[0]);
            let others = || files.iter().filter(|files| files.split != train.split);
            [Some(train), others().find(is_val).or(others().next())].map(|chosen| {
                let globs = files
                    .iter()
                    .filter(|files| chosen.is_some_and(|chosen| chosen.split == files.split));
                globs.map(|files| shell_word(&format!("{root}{}", files.glob))).collect::<Vec<_>>()
            })
        };
        let configurations: Vec<_> =
            self.configurations.iter().filter(|one| !present(one).is_empty()).collect();
        let Some(only) = configurations.iter().find(|one| paths.iter().all(|path| one.has(path)))
        else {
            let listed =
                configurations.iter().map(|one| format!("{} ({})", one.name, one.files[0].glob));
            return Some(Mixed {
                message: format!(
                    "holds several configurations: {}",
                    some_of(&Vec::from_iter(listed), 30)
                ),
                hint: format!(
                    "name one by its files, as in tokmill build {}",
                    inputs(configurations.first()?)[0].join(" ")
                ),
            });
        };
        let [train, held_out] = inputs(only);
        let mut splits: Vec<_> =
            present(only).into_iter().filter_map(|at| only.files[at].split.as_ref()).collect();
        splits.dedup();
        let message = format!("holds several splits: {}", some_of(&splits, 30));
        (!held_out.is_empty()).then(|| Mixed::splits(message, &train, &held_out))
    }
}
