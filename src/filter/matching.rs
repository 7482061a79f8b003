//! `--drop-matching`. The expressions take time linear in the text, whatever they are.

use regex::Regex;

use super::{Filter, Verdict};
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
        if ["", "a", &"Line 0 is é.\n".repeat(100_000)].iter().all(|text| regex.is_match(text)) {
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
        Verdict::by_first_of([(self.0.is_match(text), "drop_matching")])
    }
}
