//! A special token that the user names, written `TEXT` or `TEXT=ID`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[cfg(feature = "cli")]
use crate::base::options::flags::flag_value;

/// A special token to add to a vocabulary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct SpecialToken {
    /// How the token is spelled, such as `<|endoftext|>`.
    pub text: String,
    /// The token's id, if the user chose it.
    pub id: Option<u32>,
}

impl FromStr for SpecialToken {
    type Err = String;

    /// The id is the digits after the last `=`. Any other `=` is part of the text.
    fn from_str(word: &str) -> Result<Self, String> {
        let is_number = |id: &str| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_digit());
        let (text, id) = match word.rsplit_once('=') {
            Some((text, id)) if is_number(id) => {
                (text, Some(id.parse().map_err(|_| format!("the id {id} does not fit 32 bits"))?))
            }
            _ => (word, None),
        };
        if text.is_empty() {
            return Err("expected a token's text, such as <|pad|> or <|pad|>=50257".into());
        }
        Ok(Self { text: text.into(), id })
    }
}

impl fmt::Display for SpecialToken {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.id {
            Some(id) => write!(formatter, "{}={id}", self.text),
            None => formatter.write_str(&self.text),
        }
    }
}

impl TryFrom<String> for SpecialToken {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        word.parse()
    }
}

impl From<SpecialToken> for String {
    fn from(token: SpecialToken) -> Self {
        token.to_string()
    }
}

#[cfg(feature = "cli")]
flag_value!(
    Vec<SpecialToken>,
    [SpecialToken],
    |arg| arg.action(clap::ArgAction::Append).value_parser(SpecialToken::from_str),
    |words| words
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_the_digits_after_the_last_equals_sign() {
        for (word, text, id) in [
            ("<|pad|>", "<|pad|>", None),
            ("<|pad|>=7", "<|pad|>", Some(7)),
            ("a=1=2", "a=1", Some(2)),
            ("<x=y>", "<x=y>", None),
            ("==", "==", None),
            ("a=+1", "a=+1", None),
        ] {
            let token = SpecialToken { text: text.into(), id };
            assert_eq!(word.parse(), Ok(token.clone()));
            assert_eq!(serde_json::to_value(&token).unwrap(), word);
            assert_eq!(serde_json::from_value::<SpecialToken>(word.into()).unwrap(), token);
        }
        for word in ["", "=5", "a=4294967296"] {
            assert!(word.parse::<SpecialToken>().is_err(), "{word}");
        }
    }
}
