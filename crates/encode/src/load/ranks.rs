//! tiktoken's rank files: a line for each token, with its bytes in Base64 and its id.
//!
//! Tokens that were declared beside such a file follow it in a dataset's copy. Each is a line with
//! the JSON object that a tokenizer.json would list under `added_tokens`.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::Purpose;
use super::extend::misplaced;
use super::known::Known;
use crate::added::AddedToken;
use crate::merge::ID_LIMIT;
use crate::model::{ByteBpe, Model};
use crate::normalize::Step;
use crate::pipeline::{Definition, Splitter};
use crate::split::{self, Pattern, RegexSplitter};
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
    let mut listed = Vec::<AddedToken>::new();
    for (line, number) in file.lines().zip(1..).filter(|(line, _)| !line.trim_ascii().is_empty()) {
        let refuse = |problem| Err(Error::new(format!("line {number} {problem}")));
        match parse_line(line, &mut token) {
            None => match serde_json::from_str::<AddedToken>(line) {
                Ok(added) if added.id < ID_LIMIT && !added.content.is_empty() => listed.push(added),
                _ => return refuse("is not a token in Base64 and its rank"),
            },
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
    let (mut added, declared) = known.map(Known::special_tokens).unwrap_or_default();
    for token in listed {
        let ranked = vocabulary.bytes(token.id);
        if !ranked.is_empty() && ranked != token.content.as_bytes() {
            return Err(misplaced(&token));
        }
        // A model may have given a reserved token a name of its own.
        added.retain(|own| own.id != token.id && own.content != token.content);
        added.push(token);
    }
    let mut definition = define(vocabulary, pattern, added, purpose, ByteBpe::from_ranks)?;
    if known.is_some_and(|known| known.composes) {
        definition.normalizer.push(Step::Nfc);
    }
    Ok((definition, declared))
}

pub(super) fn with_added(file: &str, tokens: &[AddedToken]) -> String {
    let lines = tokens.iter().map(|token| format!("{}\n", serde_json::json!(token)));
    format!("{}\n{}", file.trim_end(), String::from_iter(lines))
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
        None => Splitter::Regex(RegexSplitter::new(regex)?.into()),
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
