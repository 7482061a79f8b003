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

/// What lies beside an older vocabulary file.
pub(super) struct OlderFiles<'a> {
    /// The tokenizer's name, as the user gave it.
    pub name: &'a str,
    pub config: &'a Configuration,
    /// The content of added_tokens.json.
    pub added: Option<Value>,
}

impl OlderFiles<'_> {
    fn refuse(&self, problem: impl ToString) -> Error {
        let hint = "save a tokenizer.json with transformers: AutoTokenizer.from_pretrained(...).save_pretrained(...)";
        Error::tokenizer(self.name, problem, hint)
    }

    /// The family of the tokenizer's class, such as `bert` for `BertTokenizerFast`.
    fn family(&self) -> Option<String> {
        let class = ["tokenizer_class", "model_type"]
            .iter()
            .find_map(|key| self.config.get(key).as_str())?;
        Some(class.trim_end_matches("Fast").trim_end_matches("Tokenizer").to_ascii_lowercase())
    }

    fn unknown_family(&self, family: &str) -> Error {
        let family = quoted(family);
        self.refuse(format!(
            "has no tokenizer.json, and tokmill does not know how {family} splits text"
        ))
    }

    pub fn word_piece(&self, lines: &str) -> Result<Source> {
        if let Some(family) = self.family().filter(|family| !LIKE_BERT.contains(&&**family)) {
            return Err(self.unknown_family(&family));
        }
        // A token's id is its line, so blank lines count.
        let lines = lines.trim_end().lines().map(str::trim_end).zip(0..);
        let ids: Ids = lines
            .filter(|(token, _)| !token.is_empty())
            .map(|(token, id)| (token.into(), id))
            .collect();
        // A model's embeddings may have some rows to spare.
        let expected = self.config.get("vocab_size").as_u64().unwrap_or(0);
        self.check_whole(VOCAB_TXT, ids.len(), expected as usize, "its configuration")?;
        let special = ["unk", "cls", "sep", "pad", "mask"].map(|role| {
            match self.config.token(&format!("{role}_token")) {
                Some(DeclaredToken::Text(text)) => text,
                _ => format!("[{}]", role.to_uppercase()),
            }
        });
        let [unknown, first, last] = [0, 1, 2].map(|at| self.with_id(&special[at], &ids));
        let is_cased =
            || ids.keys().any(|token| token.starts_with(|c: char| c.is_ascii_uppercase()));
        let file = json!({
            "version": "1.0",
            "added_tokens": self.added_tokens(&special, &ids),
            "normalizer": {
                "type": "BertNormalizer",
                "clean_text": true,
                "handle_chinese_chars": self.config.get("tokenize_chinese_chars").as_bool().unwrap_or(true),
                "strip_accents": self.config.get("strip_accents").as_bool(),
                "lowercase": self.config.get("do_lower_case").as_bool().unwrap_or_else(|| !is_cased()),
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

    pub fn byte_level(&self, vocabulary: &str, merges: &str) -> Result<Source> {
        let ids: Ids = serde_json::from_str(vocabulary)
            .map_err(|error| self.refuse(format!("{VOCAB_JSON}: {error}")))?;
        if !ids.contains_key("Ġ") || merges.contains("</w>\n") {
            return Err(
                self.refuse("has no tokenizer.json, and its vocabulary is not of GPT-2's kind")
            );
        }
        let looks_like_roberta = ["<s>", "</s>"].iter().all(|&token| ids.contains_key(token));
        let family =
            self.family().unwrap_or(if looks_like_roberta { "roberta" } else { "gpt2" }.into());
        let bytes = |splits: bool| {
            let adds_space = self.config.get("add_prefix_space") == true;
            json!({"type": "ByteLevel", "add_prefix_space": adds_space, "trim_offsets": true, "use_regex": splits})
        };
        let merges = merges
            .lines()
            .map(str::trim_end)
            .filter(|line| !line.is_empty() && !line.starts_with("#version"));
        // All tokens but the bytes and a few special ones come from a merge.
        let merges: Vec<_> = merges.collect();
        self.check_whole(MERGES_FILE, merges.len(), ids.len().saturating_sub(256), VOCAB_JSON)?;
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
                let [first, last] = ["<s>", "</s>"].map(|token| self.with_id(token, &ids));
                file["post_processor"] =
                    json!({"type": "BertProcessing", "cls": first?, "sep": last?});
            }
            "qwen2" => {
                let split = json!({"type": "Split", "pattern": {"Regex": named_regex("qwen")}, "behavior": "Isolated", "invert": false});
                file["normalizer"] = json!({"type": "NFC"});
                file["pre_tokenizer"] =
                    json!({"type": "Sequence", "pretokenizers": [split, bytes(false)]});
            }
            family => return Err(self.unknown_family(family)),
        }
        file["added_tokens"] = self.added_tokens(&special, &ids);
        Ok(Source::Json(file.to_string()))
    }

    /// Refuses a file with too few lines, since nothing else shows that it was cut short.
    fn check_whole(&self, file: &str, lines: usize, expected: usize, source: &str) -> Result<()> {
        if lines + 128 >= expected - expected / 20 {
            return Ok(());
        }
        let message = format!(
            "{file} has {}, but {source} calls for about {}",
            counted(lines as u64, "line"),
            grouped(expected as u64)
        );
        Err(Error::tokenizer(self.name, message, "it may be cut short; download it again"))
    }

    fn with_id<'a>(&self, token: &'a str, ids: &Ids) -> Result<(&'a str, u32)> {
        let id = ids
            .get(token)
            .ok_or_else(|| self.refuse(format!("its vocabulary lacks {}", quoted(token))))?;
        Ok((token, *id))
    }

    /// The added tokens: each of `special` that `ids` has, and all that the other files declare.
    fn added_tokens(&self, special: &[impl AsRef<str>], ids: &Ids) -> Value {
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
        let listed = self.config.listed_tokens(&self.added).flatten();
        let listed = listed.map(|listed| token(listed.id, &listed.content, listed.special));
        let described =
            self.config.get(super::added::DECODER_KEY).as_object().into_iter().flatten();
        let described = described.filter_map(|(id, given)| {
            let (id, mut token) = token(id.parse().ok()?, given["content"].as_str()?, false);
            token.as_object_mut()?.extend(given.as_object()?.clone());
            Some((id, token))
        });
        listed.chain(own).chain(described).collect::<BTreeMap<_, _>>().into_values().collect()
    }
}
