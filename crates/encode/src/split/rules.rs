//! The ways in which the relatives of GPT-4's pattern differ, read from a regular expression.
//!
//! Each of them is these alternatives, in this order:
//!
//! ```text
//! contraction | word | digits | symbols, and their tail | whitespace
//! ```

/// What a word is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Words {
    Letters,
    /// Combining marks count as letters, as in Qwen 3.5.
    LettersAndMarks,
    /// Upper case and then lower case, as in o200k. A contraction is part of the word before it.
    Cased,
}

/// The bytes that a run of symbols takes along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tail {
    None,
    Newlines,
    NewlinesAndSlashes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rules {
    pub words: Words,
    pub has_contractions: bool,
    /// The most digits in one pre-token: from one to four, or any number.
    pub max_digits: usize,
    pub tail: Tail,
    /// Whether whitespace at the end of the text is one pre-token, as in tiktoken's cl100k.
    pub joins_last_whitespace: bool,
}

/// The spellings of one part of the expression, with what each means.
type Spellings<T> = &'static [(&'static str, T)];

pub(super) const CONTRACTIONS: Spellings<bool> =
    &[("(?i:'s|'t|'re|'ve|'m|'ll|'d)|", true), ("'(?i:[sdmt]|ll|ve|re)|", true), ("", false)];

pub(super) const WORDS: Spellings<Words> = &[
    (r"[^\r\n\p{L}\p{N}]?\p{L}+|", Words::Letters),
    (r"[^\r\n\p{L}\p{N}]?+\p{L}+|", Words::Letters),
    (r"[^\r\n\p{L}\p{N}]?+\p{L}++|", Words::Letters),
    (r"[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|", Words::LettersAndMarks),
];

/// Each with whether its words take a contraction.
pub(super) const CASED_WORDS: Spellings<bool> = &[
    (
        concat!(
            r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+",
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?|",
            r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*",
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?|",
        ),
        true,
    ),
    (
        concat!(
            r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|",
            r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|",
        ),
        false,
    ),
];

pub(super) const DIGITS: Spellings<usize> = &[
    (r"\p{N}|", 1),
    (r"\p{N}{1}|", 1),
    (r"\p{N}{1,2}|", 2),
    (r"\p{N}{1,2}+|", 2),
    (r"\p{N}{1,3}|", 3),
    (r"\p{N}{1,3}+|", 3),
    (r"\p{N}{1,4}|", 4),
    (r"\p{N}+|", usize::MAX),
];

/// Each with whether it leaves out combining marks.
pub(super) const SYMBOLS: Spellings<bool> = &[
    (r" ?[^\s\p{L}\p{N}]++", false),
    (r" ?[^\s\p{L}\p{N}]+", false),
    (r" ?[^\s\p{L}\p{M}\p{N}]+", true),
];

pub(super) const TAILS: Spellings<Tail> = &[
    (r"[\r\n]*|", Tail::Newlines),
    (r"[\r\n]*+|", Tail::Newlines),
    (r"[\r\n/]*|", Tail::NewlinesAndSlashes),
    ("|", Tail::None),
];

/// Each with whether it joins the whitespace at the end of the text.
pub(super) const WHITESPACE: Spellings<bool> = &[
    (r"\s*[\r\n]+|\s+(?!\S)|\s+", false),
    (r"\s*[\r\n]|\s+(?!\S)|\s+", false),
    (r"\s++$|\s*[\r\n]|\s+(?!\S)|\s", true),
];

impl Rules {
    /// `None` unless all of `regex` is in spellings that we know.
    pub fn parse(mut regex: &str) -> Option<Self> {
        let rest = &mut regex;
        let (has_contractions, words) = match take(rest, CASED_WORDS) {
            Some(has_contractions) => (has_contractions, Words::Cased),
            None => (take(rest, CONTRACTIONS)?, take(rest, WORDS)?),
        };
        let (max_digits, symbols_lack_marks) = (take(rest, DIGITS)?, take(rest, SYMBOLS)?);
        let (tail, joins_last_whitespace) = (take(rest, TAILS)?, take(rest, WHITESPACE)?);
        (rest.is_empty() && symbols_lack_marks == (words == Words::LettersAndMarks))
            .then_some(Self { words, has_contractions, max_digits, tail, joins_last_whitespace })
    }
}

/// Moves past the first of `spellings` that `regex` begins with, and returns its meaning.
fn take<T: Copy>(regex: &mut &str, spellings: Spellings<T>) -> Option<T> {
    let &(spelling, meaning) =
        spellings.iter().find(|(spelling, _)| regex.starts_with(spelling))?;
    *regex = &regex[spelling.len()..];
    Some(meaning)
}
