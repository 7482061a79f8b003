//! Decides whether the fast path provably covers a tokenizer.json, and reads it if so.

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::json::{Declined, File, Text};
use crate::added::AddedToken;
use crate::fast::Definition;
use crate::merge::{ID_LIMIT, Merge, NO_MERGE};
use crate::split::Pattern;
use crate::vocabulary::{Vocabulary, read_spelled_byte};

type Ids<'a> = HashMap<Text<'a>, u32>;

fn not_covered<T>(reason: impl Into<String>) -> Result<T, Declined> {
    Err(Declined::NotCovered(reason.into()))
}

pub(super) fn definition(file: &File) -> Result<Definition, Declined> {
    let model = &file.model;
    let (None | Some("BPE"), Some(merges)) = (model.kind.as_deref(), model.merges) else {
        return not_covered("its model is not BPE");
    };
    let affixes = [&model.continuing_subword_prefix, &model.end_of_word_suffix];
    if affixes.into_iter().flatten().any(|affix| !affix.is_empty()) {
        return not_covered("its tokens mark the start or end of a word");
    }
    let pattern = pattern(&file.pre_tokenizer)?;
    let nfc = match steps(&file.normalizer, "normalizers") {
        [] => false,
        [only] if only["type"] == "NFC" => true,
        _ => return not_covered("its normalizer is not plain NFC"),
    };

    let ids: Ids = serde_json::from_str(model.vocab.get()).map_err(broken)?;
    check_added(&file.added_tokens, &ids)?;
    let vocabulary = vocabulary(&ids, &file.added_tokens)?;
    let byte_ids = vocabulary
        .byte_ids()
        .or_else(|byte| not_covered(format!("its vocabulary lacks the byte {byte:#04x}")))?;
    let whole_tokens = match model.ignore_merges {
        Some(true) => vocabulary.tokens().map(|(id, bytes)| (bytes.into(), id)).collect(),
        _ => HashMap::default(),
    };
    let merges = read_merges(merges.get(), &ids)?;
    let added = file.added_tokens.clone();
    Ok(Definition { pattern, nfc, vocabulary, byte_ids, merges, whole_tokens, added })
}

fn broken(error: serde_json::Error) -> Declined {
    Declined::Broken(format!("in its model: {error}"))
}

/// A component, or the members of a `Sequence` of them.
fn steps<'a>(component: &'a Value, key: &str) -> &'a [Value] {
    match &component[key] {
        _ if component.is_null() => &[],
        Value::Array(members) if component["type"] == "Sequence" => members,
        _ => std::slice::from_ref(component),
    }
}

fn pattern(pre_tokenizer: &Value) -> Result<Pattern, Declined> {
    let is_byte_level = |step: &Value, splits: bool| {
        step["type"] == "ByteLevel"
            && step["add_prefix_space"] == false
            && step["use_regex"].as_bool().unwrap_or(true) == splits
    };
    let isolates = |step: &Value| {
        step["type"] == "Split" && step["behavior"] == "Isolated" && step["invert"] == false
    };
    let pattern = match steps(pre_tokenizer, "pretokenizers") {
        [only] if is_byte_level(only, true) => Some(Pattern::Gpt2),
        [split, bytes] if isolates(split) && is_byte_level(bytes, false) => {
            split["pattern"]["Regex"].as_str().and_then(Pattern::recognize)
        }
        _ => None,
    };
    pattern.map_or_else(|| not_covered("it splits text in a way of its own"), Ok)
}

/// The reference ignores the ids of added tokens and numbers them itself, so the two must agree.
fn check_added(added: &[AddedToken], ids: &Ids) -> Result<(), Declined> {
    let mut new_ids = ids.len() as u32..;
    let mut seen = HashSet::default();
    for token in added {
        let id = ids.get(token.content.as_str()).copied().or_else(|| new_ids.next());
        if id != Some(token.id) || token.content.is_empty() || !seen.insert(&token.content) {
            return not_covered("its added tokens are not numbered in order");
        }
        if token.single_word {
            return not_covered("it has an added token that matches whole words only");
        }
    }
    Ok(())
}

fn vocabulary(ids: &Ids, added: &[AddedToken]) -> Result<Vocabulary, Declined> {
    let mut vocabulary = Vocabulary::default();
    let mut bytes = Vec::new();
    for (Text(spelling), &id) in ids {
        if id >= ID_LIMIT || !vocabulary.bytes(id).is_empty() {
            return not_covered("its ids are very large or repeated");
        }
        bytes.clear();
        bytes.extend(spelling.chars().map_while(read_spelled_byte));
        if bytes.len() == spelling.chars().count() && !bytes.is_empty() {
            vocabulary.set(id, &bytes);
        } else if !added.iter().any(|token| token.id == id) {
            return not_covered("it has tokens that are not made of bytes");
        }
    }
    Ok(vocabulary)
}

/// Merges are written as `"left right"` or as `["left", "right"]`.
fn read_merges(json: &str, ids: &Ids) -> Result<Vec<Merge>, Declined> {
    let mut joined = String::new();
    let mut merge = |left: &str, right: &str| {
        joined.clear();
        joined.extend([left, right]);
        match [left, right, &joined].map(|token| ids.get(token).copied()) {
            [Some(left), Some(right), Some(merged)] => Ok(Merge { left, right, merged }),
            _ => Err(Declined::Broken(format!(
                "the merge of {left:?} and {right:?} needs a token that is not in its vocabulary"
            ))),
        }
    };
    let merges: Vec<_> = if let Ok(lines) = serde_json::from_str::<Vec<Text>>(json) {
        let lines = lines.iter().filter(|Text(line)| !line.starts_with("#version"));
        let pairs = lines.map(|Text(line)| line.split_once(' ').unwrap_or((line, "")));
        pairs.map(|(left, right)| merge(left, right)).collect::<Result<_, _>>()?
    } else {
        let pairs: Vec<(Text, Text)> = serde_json::from_str(json).map_err(broken)?;
        pairs.iter().map(|(left, right)| merge(&left.0, &right.0)).collect::<Result<_, _>>()?
    };
    if merges.len() >= NO_MERGE as usize {
        return not_covered("it has millions of merges");
    }
    Ok(merges)
}
