//! `--drop-matching`. The expressions take time linear in the text, whatever they are.

use regex::Regex;

use super::{Filter, Match, Verdict};
use crate::base::words::quoted;
use crate::{Error, Result};

pub(super) struct DropMatching(Regex);

impl DropMatching {
    pub fn new(expression: &str) -> Result<Self> {
        let refuse = |problem: &str, hint| {
            Error::usage(format!("--drop-matching {} {problem}", quoted(expression)), hint)
        };
        let regex = Regex::new(expression).map_err(|error| {
            // The lines before the last repeat the expression.
            let described = error.to_string();
            let cause = described.lines().last().unwrap_or_default().trim_start_matches("error: ");
            let hint = "put a backslash before a mark that stands for itself, as in 'C\\+\\+'";
            refuse(&format!("is no regular expression: {cause}"), hint)
        })?;
        let matches_short_texts = regex.is_match("") && regex.is_match("a");
        if matches_short_texts && regex.is_match(&"Line 0 is é.\n".repeat(100_000)) {
            return Err(refuse(
                "matches any text",
                "check it for an empty choice, or a * or ? too many",
            ));
        }
        Ok(Self(regex))
    }
}

impl Filter for DropMatching {
    fn judge_text(&self, text: &str) -> Verdict {
        let Some(found) = self.0.find(text) else { return Verdict::Keep };
        let characters_before = bytecount::num_chars(&text.as_bytes()[..found.start()]);
        Verdict::DropFor("drop_matching", vec![Match::Character(characters_before as u64 + 1)])
    }

    fn rule(&self) -> &str {
        super::excerpt(self.0.as_str())
    }

    /// An expression may be there to keep secrets out of the dataset, so no sample shows its match.
    fn showable_bytes(&self, text: &str) -> usize {
        self.0.find(text).map_or(text.len(), |found| found.start())
    }
}
