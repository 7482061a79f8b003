//! Reads a recipe: flags as keys of a TOML file, and sources with keys of their own.

use std::path::{Path, PathBuf};

use toml::{Table, Value as Toml};

use super::args::Command;
use super::keywords::{self, Keywords, Value};
use super::request::{BuildArgs, Request};
use crate::base::options::flags::Options;
use crate::base::options::values::fraction;
use crate::base::url::{scheme, without_credentials};
use crate::io::paths::{is_pattern, shown};
use crate::io::stored::read_if_present;
use crate::job::{Cleaning, Reading, Settings, Source};
use crate::{Error, Result, Tokenizer};

const OWN_KEYS: [&str; 4] = ["name", "inputs", "weight", "epochs"];
const PATH_KEYS: [&str; 7] =
    ["inputs", "val-input", "after", "decontaminate", "output", "work-dir", "chat-template"];
/// A source that has one key of a pair does not inherit the other.
const RIVAL_KEYS: [[&str; 2]; 2] =
    [["text-field", "text-template"], ["prompt-field", "prompt-template"]];

/// `complete` makes a request of the recipe's keys, or of one source's keys on top of those. The
/// keys that are `turned_off` are left out.
pub(super) fn read(
    path: &Path,
    turned_off: &[String],
    complete: impl Fn(BuildArgs) -> Request,
) -> Result<Request> {
    let within = |mut error: Error| {
        if let Error::Usage { message, .. } = &mut error {
            *message = format!("{}: {message}", without_credentials(&shown(path)));
        }
        error
    };
    let missing = || within(Error::usage("no such file", "give --recipe a TOML file"));
    let bytes = read_if_present(path)?.ok_or_else(missing)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let table = text.parse::<Table>().map_err(|error| {
        let before = &text[..error.span().map_or(0, |span| span.start)];
        let message =
            format!("{}:{}: {}", shown(path), 1 + before.matches('\n').count(), error.message());
        Error::usage(
            message,
            "mend the TOML; text goes in quotes, and a path with backslashes in single ones",
        )
    })?;
    request(table, path.parent().unwrap_or(path), turned_off, complete).map_err(within)
}

fn request(
    table: Table,
    folder: &Path,
    turned_off: &[String],
    complete: impl Fn(BuildArgs) -> Request,
) -> Result<Request> {
    let still_on = |mut keys: Table| {
        for key in turned_off {
            keys.remove(key);
            if key == "chat" {
                keys.remove("chat-template");
            }
        }
        keys
    };
    let flags = keywords::known("build");
    let all = flags.iter().map(|(flag, _)| flag.clone()).filter(|flag| flag != "recipe");
    let all = Vec::from_iter(all.chain(["inputs", "source"].map(String::from)));
    let of_sources = [Reading::flags(), Cleaning::flags()].concat().into_iter();
    let of_sources = of_sources.filter_map(|flag| flag.arg.get_long().map(String::from));
    let of_sources = Vec::from_iter(OWN_KEYS.map(String::from).into_iter().chain(of_sources));

    let misplaced = "move it under a [[source]]";
    let mut top = still_on(checked(table, &all, (&of_sources, misplaced), folder)?);
    let tables = match top.remove("source") {
        Some(Toml::Array(tables)) => tables,
        other => Vec::from_iter(other),
    };
    let source = |(given, number): (Toml, usize)| {
        let Toml::Table(table) = given else {
            return Err(Error::usage("source is no table", "begin each with [[source]]"));
        };
        let name = table.get("name").and_then(Toml::as_str).map_or(number.to_string(), Into::into);
        let source = Source::new(name, [""; 0]);
        let misplaced = "it holds for all sources; move it above the first [[source]]";
        let keys = checked(table, &of_sources, (&all, misplaced), folder)
            .and_then(|own| with_keys(source.clone(), still_on(own), &top));
        let (source, keys) = keys.map_err(|error| source.locate(error))?;
        let Settings { reading, cleaning, .. } = complete(keys).config.settings;
        Ok(Source { reading, cleaning, ..source })
    };
    let mut request = complete(parse(top.clone())?);
    request.config.settings.sources =
        tables.into_iter().zip(1..).map(source).collect::<Result<_>>()?;
    Ok(request)
}

/// With each key as its flag is spelled, and each path as seen from here.
fn checked(
    table: Table,
    known: &[String],
    (elsewhere, hint): (&[String], &str),
    folder: &Path,
) -> Result<Table> {
    let mut checked = Table::new();
    for (typed, value) in table {
        let key = typed.to_lowercase().replace('_', "-");
        if !known.contains(&key) && elsewhere.contains(&key) {
            return Err(Error::usage(format!("{typed} cannot stand here"), hint));
        } else if !known.contains(&key) {
            return Err(keywords::unknown("key", &typed, known.into()));
        }
        let is_file = |name: &str| !Tokenizer::is_built_in(name) && folder.join(name).exists();
        let may_be_hub_id = ["tokenizer", "classifier"].contains(&&*key);
        let is_path =
            PATH_KEYS.contains(&&*key) || may_be_hub_id && value.as_str().is_some_and(is_file);
        if checked.insert(key, if is_path { rebased(value, folder) } else { value }).is_some() {
            return Err(Error::usage(format!("{typed} is given twice"), "remove one"));
        }
    }
    Ok(checked)
}

fn rebased(value: Toml, folder: &Path) -> Toml {
    match value {
        Toml::Array(paths) => {
            Toml::Array(paths.into_iter().map(|one| rebased(one, folder)).collect())
        }
        Toml::String(typed) if typed != "-" && scheme(&typed).is_none() => {
            let (sign, path) = typed.split_at(usize::from(typed.starts_with('@')));
            // The folder's name is no part of a pattern.
            let plain = PathBuf::from(globset::escape(&shown(folder)));
            let folder =
                if is_pattern(path) && !folder.join(path).exists() { &plain } else { folder };
            let at_home = path.strip_prefix("~/").zip(std::env::home_dir());
            let path = at_home.map_or_else(|| folder.join(path), |(rest, home)| home.join(rest));
            format!("{sign}{}", shown(&path)).into()
        }
        other => other,
    }
}

fn with_keys(mut source: Source, mut own: Table, top: &Table) -> Result<(Source, BuildArgs)> {
    let [name, inputs, weight, epochs] = OWN_KEYS.map(|key| own.remove(key));
    source.inputs = inputs.map(|given| words("inputs", given)).transpose()?.unwrap_or_default();
    source.name = name.map(|name| word("name", name)).transpose()?.unwrap_or(source.name);
    (source.weight, source.epochs) = (number("weight", weight)?, number("epochs", epochs)?);
    let mut all = top.clone();
    if own.get("chat") == Some(&false.into()) {
        all.remove("chat-template");
    }
    for rivals in RIVAL_KEYS.iter().filter(|keys| keys.iter().any(|&key| own.contains_key(key))) {
        all.retain(|key, _| !rivals.contains(&key));
    }
    all.extend(own);
    Ok((source, parse(all)?))
}

/// `0.8`, `"0.8"` or `"80%"`.
fn number(key: &str, given: Option<Toml>) -> Result<Option<f64>> {
    let read = |given| {
        fraction(&word(key, given)?)
            .map_err(|_| Error::usage(format!("{key} is no number"), "give one such as 0.8 or 2"))
    };
    given.map(read).transpose()
}

fn parse(mut table: Table) -> Result<BuildArgs> {
    let inputs = table.remove("inputs").map(|given| words("inputs", given)).transpose()?;
    let value = |(key, given): (String, Toml)| {
        let value = match given {
            Toml::Boolean(is_on) => Value::Switch(is_on),
            list @ Toml::Array(_) => Value::Words(words(&key, list)?),
            one => Value::Word(word(&key, one)?),
        };
        Ok((key, value))
    };
    let mut keywords: Keywords = table.into_iter().map(value).collect::<Result<_>>()?;
    // With it, the parser asks for no inputs and no output.
    keywords.push(("recipe".into(), Value::Word("-".into())));
    match keywords::parse("build", inputs.unwrap_or_default(), keywords)? {
        Command::Build(args) => Ok(*args),
        _ => unreachable!("that is what was parsed"),
    }
}

fn words(key: &str, given: Toml) -> Result<Vec<String>> {
    match given {
        Toml::Array(list) => list.into_iter().map(|one| word(key, one)).collect(),
        one => Ok(vec![word(key, one)?]),
    }
}

fn word(key: &str, given: Toml) -> Result<String> {
    match given {
        Toml::String(text) => Ok(text),
        Toml::Integer(number) => Ok(number.to_string()),
        Toml::Float(number) => Ok(number.to_string()),
        other => {
            let message = format!("{key} cannot be of type {}", other.type_str());
            Err(Error::usage(message, "give it a string or a number"))
        }
    }
}
