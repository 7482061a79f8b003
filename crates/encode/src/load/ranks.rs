//! tiktoken's rank files: a line for each token, with its bytes in Base64 and its id.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::Purpose;
use super::known::Known;
use crate::added::AddedToken;
use crate::merge::ID_LIMIT;
use crate::model::{ByteBpe, Model};
use crate::pipeline::{Definition, Splitter};
use crate::split::{self, Pattern};
use crate::tokens::{Spelling, Tokens};
use crate::vocabulary::Vocabulary;
use crate::{Declared, Error};

pub(crate) fn is_rank_file(file: &str) -> bool {
    let first = file.lines().find(|line| !line.trim().is_empty());
    first.and_then(|line| parse_line(line, &mut Vec::new())).is_some()
}

fn parse_line(line: &str, token: &mut Vec<u8>) -> Option<u32> {
    let (encoded, rank) = line.trim_ascii().split_once([' ', '\t'])?;
    decode(encoded, token).then(|| rank.trim_ascii().parse().ok())?
}

pub(super) fn decode(encoded: &str, token: &mut Vec<u8>) -> bool {
    token.clear();
    BASE64_STANDARD.decode_vec(encoded, token).is_ok() && !token.is_empty()
}

pub(super) fn read(
    file: &str,
    pattern: Option<&str>,
    purpose: Purpose,
) -> Result<(Definition, Declared), Error> {
    let (mut vocabulary, mut token) = (Vocabulary::default(), Vec::new());
    for (line, number) in file.lines().zip(1..).filter(|(line, _)| !line.trim_ascii().is_empty()) {
        let refuse = |problem| Err(Error::new(format!("line {number} {problem}")));
        match parse_line(line, &mut token) {
            None => return refuse("is not a token in Base64 and its rank"),
            Some(ID_LIMIT..) => {
                return refuse("has a rank above 2,097,150, the highest that is taken");
            }
            Some(id) if !vocabulary.bytes(id).is_empty() => return refuse("repeats a rank"),
            Some(id) => vocabulary.set(id, &token),
        }
    }
    let known = Known::recognize(&vocabulary);
    if known.is_none() {
        check(&vocabulary)?;
    }
    let pattern = pattern.or(known.map(|known| known.pattern)).ok_or(Error::NeedsPattern)?;
    let (special, declared) = known.map(Known::special_tokens).unwrap_or_default();
    Ok((define(vocabulary, pattern, special, purpose, ByteBpe::from_ranks)?, declared))
}

pub(super) fn check(vocabulary: &Vocabulary) -> Result<(), Error> {
    if let Some(byte) = vocabulary.byte_ids().iter().position(Option::is_none) {
        return Err(Error::new(format!("it has no token for the byte {byte:#04x}")));
    }
    let mut seen = foldhash::HashSet::default();
    match vocabulary.tokens().find(|&(_, bytes)| !seen.insert(bytes)) {
        Some((id, _)) => Err(Error::new(format!("token {id} is the same as an earlier one"))),
        None => Ok(()),
    }
}

/// `pattern` is a regular expression, or the name of one.
pub(super) fn define(
    vocabulary: Vocabulary,
    pattern: &str,
    special: Vec<AddedToken>,
    purpose: Purpose,
    model: impl FnOnce(&Vocabulary) -> ByteBpe,
) -> Result<Definition, Error> {
    let regex = split::named_regex(pattern).unwrap_or(pattern);
    let splitter = match Pattern::recognize(&[regex]).filter(|_| purpose == Purpose::Speed) {
        Some(pattern) => Splitter::Pattern(pattern),
        None => Splitter::Regex(compile(regex)?.into()),
    };
    let model = match purpose {
        Purpose::Speed => Model::Bytes(model(&vocabulary)),
        Purpose::Oracle => {
            Model::Tiktoken(vocabulary.tokens().map(|(id, bytes)| (bytes.into(), id)).collect())
        }
    };
    let tokens = Tokens::new(vocabulary, Spelling::Bytes, &special);
    Ok(Definition {
        normalizer: Vec::new(),
        spacing: Vec::new(),
        splitter,
        model,
        tokens,
        added: special,
    })
}

fn compile(pattern: &str) -> Result<fancy_regex::Regex, Error> {
    let regex = fancy_regex::Regex::new(pattern)
        .map_err(|error| Error::BadPattern(format!("is no regular expression: {error}")))?;
    // Any word is a regular expression, so this is what catches a misspelled name.
    if split::by_regex(&regex, "It's 12 o'clock,  café 中文!\n").any(|pretoken| pretoken.is_err())
    {
        return Err(Error::BadPattern("does not match all parts of a text".into()));
    }
    Ok(regex)
}

pub(super) fn slow_reason(splitter: &Splitter) -> Option<String> {
    matches!(splitter, Splitter::Regex(_))
        .then(|| "its split pattern is not one of those built in".into())
}
