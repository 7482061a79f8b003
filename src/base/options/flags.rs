//! Makes flags of the rows of an [`options!`](super::options) table, and sets its fields from them.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, value_parser};

use super::values;
use crate::base::choice::Choice;

pub(crate) trait Options {
    fn flags() -> Vec<Flag>;

    /// Overrides each field whose flag was given.
    fn apply(&mut self, matches: &ArgMatches);
}

/// The sections of the help, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Heading {
    None,
    Reading,
    Cleaning,
    Mixing,
    Tokenizing,
    Splitting,
    Rows,
    Writing,
    Running,
    Clusters,
}

#[derive(Clone)]
pub(crate) struct Flag {
    pub heading: Heading,
    pub arg: Arg,
}

impl Flag {
    pub fn new<T: FlagValue>(field: &'static str, doc: &str, heading: Heading) -> Self {
        let paragraphs = doc.trim().split("\n\n").map(|lines| lines.trim().replace("\n ", " "));
        let (paragraphs, id) = (Vec::from_iter(paragraphs), field.trim_start_matches("r#"));
        let title = match heading {
            Heading::Cleaning => "Cleaning and filters".into(),
            Heading::Splitting => "Splitting and shuffling".into(),
            one_word => format!("{one_word:?}"),
        };
        let arg = Arg::new(id).long(id.replace('_', "-")).help(&paragraphs[0]);
        let arg = if paragraphs.len() > 1 { arg.long_help(paragraphs.join("\n\n")) } else { arg };
        Self {
            heading,
            arg: T::configure(if heading == Heading::None { arg } else { arg.help_heading(title) }),
        }
    }
}

pub(crate) fn is_given(id: &str, matches: &ArgMatches) -> bool {
    matches.try_contains_id(id).is_ok()
        && matches.value_source(id) == Some(ValueSource::CommandLine)
}

pub(crate) fn set<T: FlagValue>(value: &mut T, field: &str, matches: &ArgMatches) {
    let id = field.trim_start_matches("r#");
    if is_given(id, matches) {
        *value = T::from_words(matches.get_many(id).into_iter().flatten().cloned().collect());
    }
}

/// The type of a field that a flag can set.
pub(crate) trait FlagValue {
    /// What the flag's parser makes of one word.
    type Word: Clone + Send + Sync + 'static;

    /// Gives the flag its parser, and says whether it can be repeated.
    fn configure(arg: Arg) -> Arg;

    /// There is at least one word.
    fn from_words(words: Vec<Self::Word>) -> Self;
}

/// Implements [`FlagValue`] for a type that is made from one word, or with `[]` from all.
macro_rules! flag_value {
    ($type:ty, [$word:ty], $configure:expr, $from_words:expr) => {
        impl $crate::base::options::flags::FlagValue for $type {
            type Word = $word;

            fn configure(arg: clap::Arg) -> clap::Arg {
                ($configure as fn(clap::Arg) -> clap::Arg)(arg)
            }

            fn from_words(words: Vec<$word>) -> Self {
                ($from_words as fn(Vec<$word>) -> Self)(words)
            }
        }
    };
    ($type:ty, $configure:expr) => {
        $crate::base::options::flags::flag_value!($type, [$type], $configure, |mut words| words
            .remove(0));
    };
}
pub(crate) use flag_value;

flag_value!(bool, |arg| arg.action(ArgAction::SetTrue));
flag_value!(u16, |arg| arg.value_parser(value_parser!(u16)));
flag_value!(u64, |arg| arg.value_parser(values::count));
flag_value!(f64, |arg| arg.value_parser(values::share));
flag_value!(usize, |arg| arg.value_parser(value_parser!(usize)));
flag_value!(NonZeroUsize, |arg| arg.value_parser(value_parser!(NonZeroUsize)));
flag_value!(String, |arg| arg);
flag_value!(PathBuf, |arg| arg.value_parser(value_parser!(PathBuf)));
flag_value!(Vec<String>, [String], |arg| arg.action(ArgAction::Append), |words| words);

impl<T: Choice> FlagValue for T {
    type Word = T;

    fn configure(arg: Arg) -> Arg {
        arg.value_parser(values::choice::<T>()).ignore_case(true)
    }

    fn from_words(words: Vec<T>) -> Self {
        words[0]
    }
}

/// Words with commas between. `none` stands for no choice, so that it can override a preset or recipe.
impl<T: Choice> FlagValue for Vec<T> {
    type Word = String;

    fn configure(arg: Arg) -> Arg {
        let words = Vec::from_iter(T::WORDS.iter().map(|&(word, _)| word).chain(["none"]));
        arg.action(ArgAction::Append).value_delimiter(',').value_parser(words).ignore_case(true)
    }

    fn from_words(words: Vec<String>) -> Self {
        words.iter().filter_map(|word| T::from_word(word).ok()).collect()
    }
}

impl<T: FlagValue> FlagValue for Option<T> {
    type Word = T::Word;

    fn configure(arg: Arg) -> Arg {
        T::configure(arg)
    }

    fn from_words(words: Vec<T::Word>) -> Self {
        Some(T::from_words(words))
    }
}
