//! How a document's text is cleaned, and which documents are kept. A filter is a file here, its
//! options in [`Cleaning`], and a line in [`Cleaning::filters`].

pub(crate) mod clean;
mod min_tokens;
mod min_words;
mod reason;

use serde::{Deserialize, Serialize};

use self::clean::Clean;
pub(crate) use self::reason::Reason;
use crate::base::options::options;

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
        /// Keep documents of at least so many words, after cleaning
        pub min_words: u64 => [Cleaning, "COUNT"],
        /// Keep documents of at least so many tokens, after cleaning and without BOS and EOS
        pub min_tokens: u64 => [Cleaning, "COUNT"],
        /// Stop reading after so many documents that pass the filters
        pub max_documents: Option<u64> => [Cleaning, "COUNT"],
        /// Stop reading before the document that would pass so many tokens, with BOS and EOS
        pub max_tokens: Option<u64> => [Cleaning, "COUNT"],
    }
}

pub(crate) enum Verdict {
    Keep,
    /// The manifest counts the document under this key.
    Drop(&'static str),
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
}

impl Cleaning {
    /// The filters that are asked for. A document is counted under the first that drops it.
    pub(crate) fn filters(&self) -> Vec<Box<dyn Filter>> {
        let mut filters = Vec::<Box<dyn Filter>>::new();
        if self.min_words > 0 {
            filters.push(Box::new(min_words::MinWords(self.min_words)));
        }
        if self.min_tokens > 0 {
            filters.push(Box::new(min_tokens::MinTokens(self.min_tokens)));
        }
        filters
    }

    /// Whether texts must be tokenized even for a format of text.
    pub(crate) fn counts_tokens(&self) -> bool {
        self.min_tokens > 0 || self.max_tokens.is_some()
    }
}
