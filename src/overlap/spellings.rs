//! The ways in which a document may spell the texts of a benchmark's items, as hashed words.

use std::convert::Infallible;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::ngram_index::NGRAM_WORDS;
use super::words::each_piece;
use crate::base::hash::mixed;
use crate::base::parallel;

/// A shorter run of words may well be a name, a title or a stock phrase.
pub(super) const TELLING_WORDS: usize = 13;
/// A list with more entries is no list of choices.
const MAX_CHOICES: usize = 26;
/// A longer question is found without its answer, and whether or not its blank is filled in.
const LONG_QUESTION_BYTES: usize = 300;

#[derive(Serialize, Deserialize)]
pub(crate) struct BenchmarkFile {
    pub name: String,
    pub items: Vec<BenchmarkItem>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct BenchmarkItem {
    pub line: u64,
    pub question: String,
    /// Each of its other fields: one text, or a list such as the choices.
    pub others: Vec<Vec<String>>,
}

impl From<&str> for BenchmarkItem {
    fn from(question: &str) -> Self {
        Self { question: question.into(), ..Self::default() }
    }
}

impl BenchmarkItem {
    pub fn text_bytes(&self) -> usize {
        self.question.len() + self.others.iter().flatten().map(String::len).sum::<usize>()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// The question; or if that is too short to search for, the question and what may follow it.
    Question,
    Other,
}

pub(super) struct Spelling {
    pub file: u32,
    pub item: u32,
    pub role: Role,
    /// These stand for the words of the text as it is written, and of the whole item.
    pub text_hash: u64,
    pub item_hash: u64,
    /// Where its words are among those of all spellings. It has at least one 8-gram.
    pub words: Range<usize>,
}

/// They are in the order of their items.
#[derive(Default)]
pub(super) struct Spellings {
    pub all: Vec<Spelling>,
    pub words: Vec<u64>,
}

impl Spellings {
    pub fn of(files: &[BenchmarkFile]) -> Self {
        let items = Vec::from_iter(files.iter().zip(0..).flat_map(|(file, file_number)| {
            file.items.iter().zip(0..).map(move |(item, number)| (item, [file_number, number]))
        }));
        let Ok(parts) = parallel::map(items.chunks(1024), |items| {
            let mut part = Self::default();
            items.iter().for_each(|&(item, numbers)| part.add_item(item, numbers));
            Ok::<_, Infallible>(part)
        });
        let mut joined = Self::default();
        joined.words.reserve_exact(parts.iter().map(|part| part.words.len()).sum());
        for Self { all, words } in parts {
            let before = joined.words.len();
            joined.all.extend(all.into_iter().map(|own| Spelling {
                words: before + own.words.start..before + own.words.end,
                ..own
            }));
            joined.words.extend(words);
        }
        joined
    }

    fn add_item(
        &mut self,
        BenchmarkItem { question, others, .. }: &BenchmarkItem,
        place: [u32; 2],
    ) {
        let first = self.all.len();
        let answers = if needs_answer(question, others) { answers(others) } else { Vec::new() };
        if answers.is_empty() {
            self.add_text(question, Role::Question, place);
        }
        for answer in answers {
            self.add_text(&format!("{question}\n{answer}"), Role::Question, place);
        }
        if question.len() < LONG_QUESTION_BYTES
            && let Some((before, after)) = question.split_once('_')
        {
            let after = after.trim_start_matches('_');
            let is_blank = !before.ends_with(char::is_alphanumeric)
                && !after.starts_with(char::is_alphanumeric);
            let fillers = others.iter().flatten().filter(|text| is_blank && is_short(text));
            for filler in fillers.take(MAX_CHOICES) {
                self.add_text(&[before, filler, after].concat(), Role::Question, place);
            }
        }
        for texts in others {
            let mut has_short_text = false;
            for text in texts.iter().filter(|text| !is_label(text)) {
                has_short_text |= self.add_text(text, Role::Other, place) < TELLING_WORDS;
            }
            if has_short_text && texts.len() > 1 {
                self.add_text(&texts.join("\n"), Role::Other, place);
            }
        }
        let item_hash = self.all[first..].iter().map(|own| own.text_hash).fold(0, mixed);
        self.all[first..].iter_mut().for_each(|own| own.item_hash = item_hash);
    }

    /// Returns how many words it has as it is written.
    fn add_text(&mut self, text: &str, role: Role, [file, item]: [u32; 2]) -> usize {
        // Whoever removes punctuation may join the parts of a word, as in "dont".
        let mut joined = text.to_owned();
        joined.retain(|c| !c.is_ascii_punctuation() && !matches!(c, '‘' | '’' | '–' | '—'));
        let [as_written, joined] = [text, &joined].map(words_of);
        let text_hash = as_written.iter().copied().fold(0, mixed);
        let ways = [Some(&as_written), (joined != as_written).then_some(&joined)];
        for spelled in ways.into_iter().flatten().filter(|words| words.len() >= NGRAM_WORDS) {
            let words = self.words.len()..self.words.len() + spelled.len();
            self.words.extend(spelled);
            self.all.push(Spelling { file, item, role, text_hash, item_hash: 0, words });
        }
        as_written.len()
    }
}

/// Whether a question is so short, or so general, that other texts than its item may have it.
fn needs_answer(question: &str, others: &[Vec<String>]) -> bool {
    /// About eleven Chinese characters, and thirteen English words.
    const SHORT_BYTES: usize = 32;
    const GENERAL_BYTES: usize = 70;
    let points_at_choices = || {
        let question = question.to_lowercase();
        ["following", "of these", "下列", "以下"].iter().any(|cue| question.contains(cue))
    };
    let has_choices =
        others.iter().flatten().count() > 2 || others.iter().any(|list| list.len() > 1);
    let is_general =
        || question.len() < SHORT_BYTES || (question.len() < GENERAL_BYTES && points_at_choices());
    (has_choices && is_general())
        || (question.len() < LONG_QUESTION_BYTES && words_of(question).len() < NGRAM_WORDS)
}

fn is_short(text: &str) -> bool {
    words_of(text).len() < TELLING_WORDS
}

/// What may follow a question: any short field, or the choices, as a page would mark them.
fn answers(others: &[Vec<String>]) -> Vec<String> {
    let (single, lists): (Vec<_>, Vec<_>) = others.iter().partition(|texts| texts.len() == 1);
    let single = Vec::from_iter(single.into_iter().flatten().cloned());
    // A table has a column for each choice, and may end with the letter of the right one.
    let columns = match &single[..] {
        [choices @ .., letter] if letter.trim().len() == 1 => choices,
        choices => choices,
    };
    let lists = lists.into_iter().map(Vec::as_slice).chain([columns]);
    let in_a_row = lists.filter(|list| (2..=MAX_CHOICES).contains(&list.len())).flat_map(|list| {
        let marked = |first: char| {
            String::from_iter(
                list.iter().zip(first..).map(|(choice, mark)| format!("{mark} {choice}\n")),
            )
        };
        [list.join("\n"), marked('A'), marked('1')]
    });
    let short = single.iter().filter(|text| is_short(text)).take(MAX_CHOICES);
    let labelled =
        short.flat_map(|answer| ["", "A ", "Answer "].map(|label| label.to_owned() + answer));
    labelled.chain(in_a_row).collect()
}

fn words_of(text: &str) -> Vec<u64> {
    let mut words = Vec::new();
    each_piece::<false>(text, 1, |piece| words.extend(piece.words));
    words
}

/// Whether a text is an id, a path, a URL or one word.
pub(crate) fn is_label(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}
