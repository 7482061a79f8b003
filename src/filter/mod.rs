//! How a document's text is cleaned, and which documents are kept. A filter is a file here, its
//! options in [`Cleaning`], and a line in [`Cleaning::filters`].

mod c4;
mod characters;
mod classifier;
pub(crate) mod clean;
mod fineweb;
mod gopher_quality;
mod gopher_repetition;
mod lines;
mod matching;
mod min_tokens;
mod reason;
mod rejection;
mod word_count;
mod words;

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use self::classifier::Model;
use self::clean::Clean;
pub(crate) use self::reason::Reason;
pub(crate) use self::rejection::{Match, Rejection, Score, excerpt};
use crate::Result;
use crate::base::choice::choice;
use crate::base::options::options;

choice! {
    /// A published set of rules for the quality of English web pages, as datatrove applies it.
    QualityFilter {
        /// Gopher's rules on the count, length and kind of words.
        GopherQuality = "gopher-quality",
        /// Gopher's rules on repeated lines and runs of words.
        GopherRepetition = "gopher-repetition",
        /// C4's rules, which also remove lines.
        C4 = "c4",
        /// The same as FineWeb applied them: a line need not end as a sentence does.
        C4FineWeb = "c4-fineweb",
        /// FineWeb's own rules on the shape of lines.
        FineWeb = "fineweb",
    }
}

options! {
    /// How texts are changed, and which are kept.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(default, rename_all = "kebab-case")]
    #[non_exhaustive]
    pub struct Cleaning {
        /// Change each text by these steps, in order and with commas between [default: none]
        ///
        /// trim strips both ends, blank-lines reduces three or more line feeds to two, whitespace makes
        /// each run of it one space, and lowercase is as in Python.
        pub clean: Vec<Clean> => [Cleaning, "STEPS"],
        /// A fastText model that scores each text for --keep-label: a .bin or .ftz file, or a hub id
        ///
        /// It may tell languages apart, or good text from bad. A hub id may end in the name of a file.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub classifier: Option<String> => [Cleaning, "MODEL"],
        /// Keep the documents for which the classifier gives this, such as 'en>=0.65'; repeatable
        ///
        /// It compares a label's score by >=, >, <= or <. A label by itself must be the likeliest. If
        /// several rules are given, one must hold.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub keep_label: Vec<String> => [Cleaning, "RULE"],
        /// Keep the documents that pass these quality filters, in order and with commas between
        ///
        /// The rules are for English. c4 and c4-fineweb also remove lines. FineWeb was made with
        /// gopher-repetition,gopher-quality,c4-fineweb,fineweb.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub filter: Vec<QualityFilter> => [Cleaning, "FILTERS"],
        /// Drop the documents in which this regular expression matches, after cleaning; repeatable
        ///
        /// Of conversations and prompts, only the replies and answers are searched.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub drop_matching: Vec<String> => [Cleaning, "REGEX"],
        /// Keep documents of at least so many words, after cleaning
        pub min_words: u64 => [Cleaning, "COUNT"],
        /// Keep documents of at most so many words, after cleaning
        #[serde(skip_serializing_if = "Option::is_none")]
        pub max_words: Option<u64> => [Cleaning, "COUNT"],
        /// Keep documents of at least so many tokens, after cleaning and without BOS and EOS
        pub min_tokens: u64 => [Cleaning, "COUNT"],
        /// Stop reading after so many documents that pass the filters
        pub max_documents: Option<u64> => [Cleaning, "COUNT"],
        /// Stop reading before the document that would pass so many tokens, with BOS and EOS
        pub max_tokens: Option<u64> => [Cleaning, "COUNT"],
    }
}

#[derive(PartialEq)]
pub(crate) enum Verdict {
    Keep,
    /// It is kept with this text, which is what later filters see.
    Rewrite(String),
    /// The manifest counts the document under this key.
    Drop(&'static str),
    /// The same, with what was found in it.
    DropFor(&'static str, Vec<Match>),
}

impl Verdict {
    /// Drops a document under the key of the first rule that it breaks, if it breaks any.
    fn by_first_of<const COUNT: usize>(rules: [(bool, &'static str); COUNT]) -> Self {
        let broken = rules.into_iter().find(|&(is_broken, _)| is_broken);
        broken.map_or(Self::Keep, |(_, key)| Self::Drop(key))
    }
}

/// Judges documents one by one, on any thread.
pub(crate) trait Filter: Send + Sync {
    /// Sees the cleaned text before it is tokenized. Of a conversation it sees the replies.
    fn judge_text(&self, _text: &str) -> Verdict {
        Verdict::Keep
    }

    /// Sees how many tokens the text has, without its frame.
    fn judge_tokens(&self, _tokens: u64) -> Verdict {
        Verdict::Keep
    }

    /// What the user gave it, if a job can have several filters that drop under one key.
    fn rule(&self) -> &str {
        ""
    }

    /// How much of a text may be shown as a sample.
    fn showable_bytes(&self, text: &str) -> usize {
        text.len()
    }

    /// The most memory that it takes for this text.
    fn working_bytes(&self, _text: &str) -> u64 {
        0
    }
}

/// The filters that are asked for. A document is counted under the first that drops it.
pub(crate) struct Filters(Vec<Box<dyn Filter>>);

impl Filters {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Why the filters drop `text`, if they do. They leave it as the last of them has seen it. Before
    /// each one runs, `claim` is told how much memory that needs.
    pub fn rejection(
        &self,
        text: &mut Cow<str>,
        mut claim: impl FnMut(u64) -> Result<()>,
    ) -> Result<Option<Rejection<'_>>> {
        let mut rewritten_bytes = 0;
        for filter in &self.0 {
            claim(rewritten_bytes + filter.working_bytes(text))?;
            match filter.judge_text(text) {
                Verdict::Keep => {}
                Verdict::Rewrite(new) if new.is_empty() => return Ok(Some(Reason::Empty.into())),
                Verdict::Rewrite(new) => {
                    (rewritten_bytes, *text) = (new.capacity() as u64, new.into())
                }
                Verdict::Drop(key) => return Ok(Some(Reason::Filter(key).into())),
                Verdict::DropFor(key, matches) => {
                    let (reason, rule) = (Reason::Filter(key), filter.rule());
                    return Ok(Some(Rejection { reason, rule, matches }));
                }
            }
        }
        Ok(None)
    }

    /// The beginning of a dropped text, as far as a dataset may keep it for a sample.
    pub fn excerpt<'a>(&self, text: &'a str) -> &'a str {
        let end = self.0.iter().map(|filter| filter.showable_bytes(text)).min();
        excerpt(&text[..end.unwrap_or(text.len())])
    }

    /// Why they drop a text of so many tokens, if they do.
    pub fn judge_tokens(&self, tokens: u64) -> Option<Reason> {
        self.0.iter().find_map(|filter| match filter.judge_tokens(tokens) {
            Verdict::Drop(key) | Verdict::DropFor(key, _) => Some(Reason::Filter(key)),
            Verdict::Keep | Verdict::Rewrite(_) => None,
        })
    }
}

impl QualityFilter {
    pub(crate) fn removes_lines(self) -> bool {
        matches!(self, Self::C4 | Self::C4FineWeb)
    }

    fn filter(self) -> Box<dyn Filter> {
        match self {
            Self::GopherQuality => Box::new(gopher_quality::GopherQuality),
            Self::GopherRepetition => Box::new(gopher_repetition::GopherRepetition),
            Self::C4 => Box::new(c4::C4::new(true)),
            Self::C4FineWeb => Box::new(c4::C4::new(false)),
            Self::FineWeb => Box::new(fineweb::FineWeb),
        }
    }
}

impl Cleaning {
    /// `model` is the classifier's. With `None` the classifier is left out: more documents pass, but each
    /// is rewritten in the same way.
    pub(crate) fn filters(&self, model: Option<Arc<Model>>) -> Result<Filters> {
        let mut filters = Vec::<Box<dyn Filter>>::new();
        if let Some(model) = model {
            filters.push(Box::new(classifier::Classifier::new(model, &self.keep_label)?));
        }
        filters.extend(self.filter.iter().map(|quality| quality.filter()));
        for expression in &self.drop_matching {
            filters.push(Box::new(matching::DropMatching::new(expression)?));
        }
        if self.min_words > 0 || self.max_words.is_some() {
            let (least, most) = (self.min_words, self.max_words);
            filters.push(Box::new(word_count::WordCount { least, most }));
        }
        if self.min_tokens > 0 {
            filters.push(Box::new(min_tokens::MinTokens(self.min_tokens)));
        }
        Ok(Filters(filters))
    }

    /// The flag of a filter that removes lines, if there is one.
    pub(crate) fn line_remover(&self) -> Option<String> {
        self.filter
            .iter()
            .find(|filter| filter.removes_lines())
            .map(|filter| format!("--filter {filter}"))
    }

    /// A flag that changes the text, if there is one.
    pub(crate) fn rewriter(&self) -> Option<String> {
        if self.clean.is_empty() { self.line_remover() } else { Some("--clean".into()) }
    }

    /// Whether texts must be tokenized even for a format of text.
    pub(crate) fn counts_tokens(&self) -> bool {
        self.min_tokens > 0 || self.max_tokens.is_some()
    }
}
