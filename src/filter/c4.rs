//! `--filter c4`: keeps the lines that look like sentences, and the documents that have enough of them.

use std::borrow::Cow;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::characters::{GeneralCategory, category, is_punctuation, is_terminator};
use super::clean::{self, is_space};
use super::lines::{length, lines};
use super::words::{self, words};
use super::{Filter, Verdict};

const MAX_WORD_LENGTH: usize = 1000;
const MIN_LINE_WORDS: usize = 3;
const MIN_SENTENCES: usize = 5;

/// Where a line has several of these, the first decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sign {
    Placeholder,
    Javascript,
    Code,
    Policy,
}

const SIGNS: [(&str, Sign); 9] = [
    ("lorem ipsum", Sign::Placeholder),
    ("javascript", Sign::Javascript),
    ("{", Sign::Code),
    ("cookie policy", Sign::Policy),
    ("privacy policy", Sign::Policy),
    ("terms of use", Sign::Policy),
    ("use cookies", Sign::Policy),
    ("use of cookies", Sign::Policy),
    ("uses cookies", Sign::Policy),
];

pub(super) struct C4 {
    /// Whether a line must end as a sentence does. FineWeb left this rule out.
    needs_line_ends: bool,
    signs: AhoCorasick,
}

impl C4 {
    pub fn new(needs_line_ends: bool) -> Self {
        let mut builder = AhoCorasick::builder();
        builder.ascii_case_insensitive(true).kind(Some(AhoCorasickKind::DFA));
        let signs = builder.build(SIGNS.map(|(phrase, _)| phrase)).expect("they are few and short");
        Self { needs_line_ends, signs }
    }

    /// The line without its citations, if it looks like running text.
    fn as_prose<'a>(&self, line: &'a str) -> Option<Cow<'a, str>> {
        clean::words(line).nth(MIN_LINE_WORDS - 1).filter(|_| !has_overlong_word(line))?;
        let line = without_citations(line);
        let has_end = line.ends_with(['.', '?', '!', '"', '\'']) && !line.ends_with("...");
        (has_end || !self.needs_line_ends).then_some(line)
    }
}

impl Filter for C4 {
    fn judge_text(&self, text: &str) -> Verdict {
        let (mut kept, mut sentences) = (String::with_capacity(text.len() + 1), 0);
        for line in lines(text).filter_map(|line| self.as_prose(line.trim_matches(is_space))) {
            match self
                .signs
                .find_overlapping_iter(&*line)
                .map(|found| SIGNS[found.pattern()].1)
                .min()
            {
                Some(Sign::Placeholder) => return Verdict::Drop("c4_lorem_ipsum"),
                Some(Sign::Code) => return Verdict::Drop("c4_curly_bracket"),
                Some(Sign::Javascript | Sign::Policy) => continue,
                None => kept.extend([&line, "\n"]),
            }
            if sentences < MIN_SENTENCES {
                sentences += 1 + later_sentences(&line).take(MIN_SENTENCES - sentences).count();
            }
        }
        if sentences < MIN_SENTENCES {
            return Verdict::Drop("c4_few_sentences");
        }
        kept.truncate(kept.trim_end_matches(is_space).len());
        kept.drain(..kept.len() - kept.trim_start_matches(is_space).len());
        Verdict::Rewrite(kept)
    }

    fn working_bytes(&self, text: &str) -> u64 {
        words::working_bytes(text) + 3 * text.len() as u64
    }
}

fn has_overlong_word(line: &str) -> bool {
    // Such a word covers one of these blocks whole, and few lines have a block with no space.
    let mut blocks = line.as_bytes().chunks_exact(MAX_WORD_LENGTH / 2);
    blocks.any(|block| !block.contains(&b' '))
        && clean::words(line).any(|word| length(word) > MAX_WORD_LENGTH)
}

/// Removes Wikipedia's notes in square brackets.
fn without_citations(line: &str) -> Cow<'_, str> {
    let is_digit = |character| category(character) == GeneralCategory::DecimalNumber;
    let (mut kept, mut done) = (String::new(), 0);
    for (at, _) in line.match_indices('[') {
        let note = &line[at + 1..];
        let after = ["edit", "citation needed"].iter().find_map(|words| note.strip_prefix(words));
        if let Some(rest) = after.unwrap_or(note.trim_start_matches(is_digit)).strip_prefix(']') {
            kept += &line[done..at];
            done = line.len() - rest.len();
        }
    }
    if done == 0 { line.into() } else { (kept + &line[done..]).into() }
}

/// The first word of each sentence but the first. As in spaCy, that is the next after a terminator
/// that is no punctuation.
fn later_sentences(line: &str) -> impl Iterator<Item = &str> {
    let mut has_ended = false;
    words(line).filter_map(move |word| {
        if word.length == 1 && word.text.starts_with(is_terminator) {
            has_ended = true;
        } else if has_ended && !word.text.chars().all(is_punctuation) {
            has_ended = false;
            return Some(word.text);
        }
        None
    })
}
