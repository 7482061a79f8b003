//! Makes a tokenizer.json of a vocab.txt, or of a vocab.json and its merges.txt.
//!
//! These files do not say how to split text. That is in the code of the class which the
//! configuration names, so a class that we do not know is refused.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tokmill_encode::{Source, named_regex};

use super::files::{Configuration, DeclaredToken};
use crate::base::words::{counted, grouped, quoted};
use crate::{Error, Result};

pub(super) const VOCAB_TXT: &str = "vocab.txt";
pub(super) const VOCAB_JSON: &str = "vocab.json";
pub(super) const MERGES_FILE: &str = "merges.txt";

const LIKE_BERT: [&str; 6] =
    ["bert", "distilbert", "electra", "mobilebert", "squeezebert", "convbert"];
const LIKE_ROBERTA: [&str; 4] = ["roberta", "bart", "longformer", "led"];
const LIKE_GPT2: [&str; 3] = ["gpt2", "gpt_neo", "gptj"];

type Ids = BTreeMap<String, u32>;

fn refuse(name: &str, problem: impl ToString) -> Error {
    let hint = "save a tokenizer.json with transformers: AutoTokenizer.from_pretrained(...).save_pretrained(...)";
    Error::tokenizer(name, problem, hint)
}

/// Such as `bert` for `BertTokenizerFast`.
fn family(config: &Configuration) -> Option<String> {
    let class = config.get("tokenizer_class").as_str().or(config.get("model_type").as_str())?;
    Some(class.trim_end_matches("Fast").trim_end_matches("Tokenizer").to_ascii_lowercase())
}

fn unknown_family(name: &str, family: &str) -> Error {
    refuse(
        name,
        format!(
            "has no tokenizer.json, and tokmill does not know how {} splits text",
            quoted(family)
        ),
    )
}

pub(super) fn word_piece(
    name: &str,
    lines: &str,
    config: &Configuration,
    added: Option<Value>,
) -> Result<Source> {
    if let Some(family) = family(config).filter(|family| !LIKE_BERT.contains(&&**family)) {
        return Err(unknown_family(name, &family));
    }
    // A token's id is its line, so blank lines count.
    let lines = lines.trim_end().lines().map(str::trim_end).zip(0..);
    let ids: Ids = lines
        .filter(|(token, _)| !token.is_empty())
        .map(|(token, id)| (token.into(), id))
        .collect();
    // A model's embeddings may have some rows to spare.
    let expected = config.get("vocab_size").as_u64().unwrap_or(0);
    check_whole(name, VOCAB_TXT, ids.len(), expected as usize, "its configuration")?;
    let special = ["unk", "cls", "sep", "pad", "mask"].map(|role| {
        match config.token(&format!("{role}_token")) {
            Some(DeclaredToken::Text(text)) => text,
            _ => format!("[{}]", role.to_uppercase()),
        }
    });
    let [unknown, first, last] = [0, 1, 2].map(|at| with_id(name, &special[at], &ids));
    let is_cased = || ids.keys().any(|token| token.starts_with(|c: char| c.is_ascii_uppercase()));
    let file = json!({
        "version": "1.0",
        "added_tokens": added_tokens(&special, &ids, config, added),
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": true,
            "handle_chinese_chars": config.get("tokenize_chinese_chars").as_bool().unwrap_or(true),
            "strip_accents": config.get("strip_accents").as_bool(),
            "lowercase": config.get("do_lower_case").as_bool().unwrap_or_else(|| !is_cased()),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": first?, "sep": last?},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
        "model": {
            "type": "WordPiece",
            "unk_token": unknown?.0,
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": ids,
        },
    });
    Ok(Source::Json(file.to_string()))
}

pub(super) fn byte_level(
    name: &str,
    vocabulary: &str,
    merges: &str,
    config: &Configuration,
    added: Option<Value>,
) -> Result<Source> {
    let ids: Ids = serde_json::from_str(vocabulary)
        .map_err(|error| refuse(name, format!("{VOCAB_JSON}: {error}")))?;
    if !ids.contains_key("Ġ") || merges.contains("</w>\n") {
        return Err(refuse(
            name,
            "has no tokenizer.json, and its vocabulary is not of GPT-2's kind",
        ));
    }
    let looks_like_roberta = ["<s>", "</s>"].iter().all(|&token| ids.contains_key(token));
    let family =
        family(config).unwrap_or(if looks_like_roberta { "roberta" } else { "gpt2" }.into());
    let bytes = |splits: bool| {
        let adds_space = config.get("add_prefix_space") == true;
        json!({"type": "ByteLevel", "add_prefix_space": adds_space, "trim_offsets": true, "use_regex": splits})
    };
    let merges = merges
        .lines()
        .map(str::trim_end)
        .filter(|line| !line.is_empty() && !line.starts_with("#version"));
    // All tokens but the bytes and a few special ones come from a merge.
    let merges: Vec<_> = merges.collect();
    check_whole(name, MERGES_FILE, merges.len(), ids.len().saturating_sub(256), VOCAB_JSON)?;
    let mut file = json!({
        "version": "1.0",
        "pre_tokenizer": bytes(true),
        "decoder": bytes(true),
        "model": {"type": "BPE", "vocab": ids, "merges": merges},
    });
    let mut special = vec!["<|endoftext|>"];
    match &*family {
        family if LIKE_GPT2.contains(&family) => {}
        family if LIKE_ROBERTA.contains(&family) => {
            special = vec!["<s>", "</s>", "<unk>", "<pad>", "<mask>"];
            let [first, last] = ["<s>", "</s>"].map(|token| with_id(name, token, &ids));
            file["post_processor"] = json!({"type": "BertProcessing", "cls": first?, "sep": last?});
        }
        "qwen2" => {
            let split = json!({"type": "Split", "pattern": {"Regex": named_regex("qwen")}, "behavior": "Isolated", "invert": false});
            file["normalizer"] = json!({"type": "NFC"});
            file["pre_tokenizer"] =
                json!({"type": "Sequence", "pretokenizers": [split, bytes(false)]});
        }
        family => return Err(unknown_family(name, family)),
    }
    file["added_tokens"] = added_tokens(&special, &ids, config, added);
    Ok(Source::Json(file.to_string()))
}

/// Nothing else shows that one of these files was cut short.
fn check_whole(name: &str, file: &str, lines: usize, expected: usize, source: &str) -> Result<()> {
    if lines + 128 >= expected - expected / 20 {
        return Ok(());
    }
    let message = format!(
        "{file} has {}, but {source} calls for about {}",
        counted(lines as u64, "line"),
        grouped(expected as u64)
    );
    Err(Error::tokenizer(name, message, "it may be cut short; download it again"))
}

fn with_id<'a>(name: &str, token: &'a str, ids: &Ids) -> Result<(&'a str, u32)> {
    let id = ids
        .get(token)
        .ok_or_else(|| refuse(name, format!("its vocabulary lacks {}", quoted(token))))?;
    Ok((token, *id))
}

/// Those of `special` that it has, those of added_tokens.json, and those of the configuration.
fn added_tokens(
    special: &[impl AsRef<str>],
    ids: &Ids,
    config: &Configuration,
    added: Option<Value>,
) -> Value {
    let token = |id: u32, content: &str, is_special: bool| {
        let token = json!({
            "id": id, "content": content, "special": is_special, "normalized": !is_special,
            "lstrip": content == "<mask>", "rstrip": false, "single_word": false,
        });
        (id, token)
    };
    let own = special
        .iter()
        .filter_map(|text| Some(token(*ids.get(text.as_ref())?, text.as_ref(), true)));
    let listed = added.iter().filter_map(Value::as_object).flatten().filter_map(|(text, id)| {
        Some(token(id.as_u64()?.try_into().ok()?, text, config.names_special(text)))
    });
    let described = config.get("added_tokens_decoder").as_object().into_iter().flatten();
    let described = described.filter_map(|(id, given)| {
        let (id, mut token) = token(id.parse().ok()?, given["content"].as_str()?, false);
        token.as_object_mut()?.extend(given.as_object()?.clone());
        Some((id, token))
    });
    listed.chain(own).chain(described).collect::<BTreeMap<_, _>>().into_values().collect()
}
