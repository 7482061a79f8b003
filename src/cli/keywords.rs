//! Reads named values as the flags of the same names, so that the two cannot drift apart.

use std::sync::LazyLock;

use clap::builder::ArgAction;
use clap::{Arg, CommandFactory, FromArgMatches};

use super::args::{Args, Command};
use crate::base::words::quoted;
use crate::{Error, Result};

/// Flags that only say how the command prints.
const NOT_KEYWORDS: [&str; 2] = ["json", "help"];

/// It is built once, since a recipe may have thousands of sources.
static COMMAND: LazyLock<clap::Command> = LazyLock::new(|| {
    let mut command = Args::command();
    command.build();
    command
});

/// What is given for an option.
pub enum Value {
    /// For one that is on or off.
    Switch(bool),
    /// As it would be typed, but with no escapes.
    Word(String),
    /// For one that can be repeated.
    Words(Vec<String>),
}

/// Options by name. An underscore stands for a dash.
pub type Keywords = Vec<(String, Value)>;

/// The options of a subcommand, by the names of their flags.
pub(super) fn known(subcommand: &str) -> Vec<(String, &'static Arg)> {
    let all = COMMAND.find_subcommand(subcommand).expect("it is one of ours").get_arguments();
    let all = all.filter_map(|arg| Some((arg.get_long()?.to_owned(), arg)));
    all.filter(|(flag, _)| !NOT_KEYWORDS.contains(&&**flag)).collect()
}

pub(crate) fn parse(subcommand: &str, inputs: Vec<String>, keywords: Keywords) -> Result<Command> {
    let (known, mut line) = (known(subcommand), vec!["tokmill".into(), subcommand.into()]);
    if inputs.is_empty() && !keywords.iter().any(|(key, _)| key == "recipe") {
        return Err(Error::usage("there are no inputs", "name a file, folder or glob"));
    }
    let mut turned_off = Vec::new();
    for (key, value) in keywords {
        let found = known.iter().find(|(flag, _)| *flag == key.replace('_', "-"));
        let names = || known.iter().map(|(flag, _)| flag.replace('-', "_")).collect();
        let (flag, arg) = found.ok_or_else(|| unknown("option", &key, names()))?;
        let typed = flags(&key, flag, arg, value)?;
        // The command line has no way to say false, or to give an empty list.
        if typed.is_empty() {
            turned_off.push(flag.clone());
        }
        line.extend(typed);
    }
    let matches =
        COMMAND.clone().try_get_matches_from(line.into_iter().chain(["--".into()]).chain(inputs));
    let args = matches.and_then(|matches| Args::from_arg_matches(&matches));
    let mut command = args.map(|args| args.command).map_err(|error| {
        let shown = error.render().to_string();
        let paragraph = shown.trim_start_matches("error: ").split("\n\n").next().unwrap_or(&shown);
        let message = Vec::from_iter(paragraph.lines().map(str::trim)).join(" ");
        Error::usage(message, format!("tokmill {subcommand} --help explains each option"))
    })?;
    match &mut command {
        Command::Build(args) | Command::Plan(args) => args.turned_off = turned_off,
        Command::TrainTokenizer(args) => args.turned_off = turned_off,
        _ => {}
    }
    Ok(command)
}

fn flags(key: &str, flag: &str, arg: &Arg, value: Value) -> Result<Vec<String>> {
    let is_switch = arg.get_num_args().is_some_and(|count| count.min_values() == 0);
    let with = |word: String| match flag {
        "separator" => format!("--{flag}={}", word.replace('\\', r"\\")),
        _ => format!("--{flag}={word}"),
    };
    match (value, arg.get_action()) {
        (Value::Switch(is_on), ArgAction::SetTrue) => {
            Ok(Vec::from_iter(is_on.then(|| format!("--{flag}"))))
        }
        (Value::Switch(is_on), _) if is_switch => Ok(vec![with(is_on.to_string())]),
        _ if is_switch => Err(Error::usage(format!("{key} is on or off"), "give it true or false")),
        (Value::Word(word), _) => Ok(vec![with(word)]),
        (Value::Words(words), _) if words.is_empty() && flag == "clean" => {
            Ok(vec![with("none".into())])
        }
        (Value::Words(words), ArgAction::Append) => Ok(words.into_iter().map(with).collect()),
        (value, _) => {
            let given = if matches!(value, Value::Words(_)) { "a list" } else { "true or false" };
            let choices = arg.get_possible_values();
            let hint = match Vec::from_iter(choices.iter().map(|word| word.get_name())).join(", ") {
                none if none.is_empty() => arg.get_help().map(ToString::to_string),
                choices => Some(format!("give one of {choices}")),
            };
            Err(Error::usage(format!("{key} takes a value, not {given}"), hint.unwrap_or_default()))
        }
    }
}

pub(super) fn unknown(noun: &str, key: &str, known: Vec<String>) -> Error {
    let likeness =
        |name: &&String| (strsim::jaro_winkler(&key.to_lowercase(), name) * 1000.0) as u32;
    let hint = match known.iter().max_by_key(likeness).filter(|name| likeness(name) > 800) {
        Some(nearest) => format!("did you mean {nearest}?"),
        None => format!("the {noun}s are {}", known.join(", ")),
    };
    Error::usage(format!("there is no {noun} {}", quoted(key)), hint)
}
