//! tiktoken's rank files: a line for each token, with its bytes in Base64 and its id.
//!
//! Tokens that were declared beside such a file follow it in a dataset's copy. Each is a line with
//! the JSON object that a tokenizer.json would list under `added_tokens`. A line such as
//! `{"pattern": "…"}` says that the file describes the whole tokenizer, even if we know its ranks.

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

#[derive(serde::Deserialize)]
#[serde(untagged)]
enum JsonLine {
    Added(AddedToken),
    Whole { pattern: String },
}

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
    let (mut listed, mut own_pattern) = (Vec::new(), None);
    for (line, number) in file.lines().zip(1..).filter(|(line, _)| !line.trim_ascii().is_empty()) {
        let refuse = |problem| Err(Error::new(format!("line {number} {problem}")));
        match parse_line(line, &mut token) {
            None => match serde_json::from_str(line) {
                Ok(JsonLine::Added(AddedToken { id: ID_LIMIT.., content, .. })) => {
                    return Err(Error::new(format!(
                        "{content:?} has an id above 2,097,150, the highest that is taken"
                    )));
                }
                Ok(JsonLine::Added(added)) if !added.content.is_empty() => listed.push(added),
                Ok(JsonLine::Whole { pattern }) => own_pattern = Some(pattern),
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
    let is_misplaced = |token: &&AddedToken| {
        let ranked = vocabulary.bytes(token.id);
        !ranked.is_empty() && ranked != token.content.as_bytes()
    };
    if let Some(token) = listed.iter().find(is_misplaced) {
        return Err(misplaced(token));
    }
    let (mut added, mut declared) = known.map(Known::special_tokens).unwrap_or_default();
    let known = known.filter(|_| own_pattern.is_none());
    if own_pattern.is_some() {
        // The maker's BOS, EOS and pad token hold only if the file has those very tokens.
        for role in [&mut declared.bos, &mut declared.eos, &mut declared.pad] {
            let has = |own: &AddedToken| {
                listed.iter().any(|one| (one.id, &one.content) == (own.id, &own.content))
            };
            *role = role.filter(|&id| added.iter().any(|own| own.id == id && has(own)));
        }
        added.clear();
    }
    // A model may have given a reserved token a name of its own.
    let ids = foldhash::HashSet::from_iter(listed.iter().map(|token| token.id));
    let texts = foldhash::HashSet::from_iter(listed.iter().map(|token| token.content.clone()));
    added.retain(|own| !ids.contains(&own.id) && !texts.contains(&own.content));
    added.extend(listed);
    let pattern = pattern.or(own_pattern.as_deref()).or(known.map(|known| known.pattern));
    let pattern = pattern.ok_or(Error::NeedsPattern)?;
    let mut definition = define(vocabulary, pattern, added, purpose, ByteBpe::from_ranks)?;
    if known.is_some_and(|known| known.composes) {
        definition.normalizer.push(Step::Nfc);
    }
    Ok((definition, declared))
}

pub(super) fn with_added(file: &str, tokens: &[AddedToken]) -> String {
    let lines = tokens.iter().map(|token| format!("{}\n", serde_json::json!(token)));
    let is_replaced = |line: &&str| {
        let old = line.starts_with('{').then(|| serde_json::from_str::<AddedToken>(line).ok());
        old.flatten().is_some_and(|old| {
            tokens.iter().any(|new| new.id == old.id || new.content == old.content)
        })
    };
    let kept = file.trim_end().split_inclusive('\n').filter(|line| !is_replaced(line));
    format!("{}\n{}", String::from_iter(kept).trim_end(), String::from_iter(lines))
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
