//! Writes trained tokens as a tokenizer.json.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{Tokens, TrainingPattern};
use crate::split::GPT2_REGEX;

/// All that a trained tokenizer.json holds.
pub struct TokenizerFile<'a> {
    /// They get the ids that the special tokens leave, in order.
    pub tokens: &'a Tokens,
    /// How it splits text.
    pub pattern: &'a TrainingPattern,
    /// Each special token's id and text, in the order of the ids.
    pub special: &'a [(u32, String)],
    /// The special token that goes before each text.
    pub bos: Option<&'a str>,
}

#[derive(Serialize)]
struct File<'a> {
    version: &'static str,
    truncation: (),
    padding: (),
    added_tokens: Vec<Value>,
    normalizer: (),
    pre_tokenizer: Value,
    post_processor: Value,
    decoder: Value,
    model: Model<'a>,
}

#[derive(Serialize)]
struct Model<'a> {
    r#type: &'static str,
    dropout: (),
    unk_token: (),
    continuing_subword_prefix: (),
    end_of_word_suffix: (),
    fuse_unk: bool,
    byte_fallback: bool,
    ignore_merges: bool,
    #[serde(serialize_with = "with_ids")]
    vocab: Vec<&'a str>,
    merges: Vec<[&'a str; 2]>,
}

fn with_ids<S: Serializer>(vocab: &[&str], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(vocab.iter().zip(0_u32..))
}

fn byte_level(use_regex: bool) -> Value {
    json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": use_regex})
}

impl TokenizerFile<'_> {
    /// The file's text.
    pub fn json(&self) -> String {
        let spellings = self.tokens.spellings();
        let spelled = |token: u32| spellings[token as usize].as_str();
        let (mut ordinary, mut vocab) = (spellings.iter().map(String::as_str), Vec::new());
        for (id, text) in self.special {
            vocab.extend(ordinary.by_ref().take(*id as usize - vocab.len()));
            vocab.push(text.as_str());
        }
        vocab.extend(ordinary);
        let added_token = |(id, text): &(u32, String)| {
            json!({
                "id": id, "content": text, "single_word": false, "lstrip": false, "rstrip": false,
                "normalized": false, "special": true,
            })
        };
        let file = File {
            version: "1.0",
            truncation: (),
            padding: (),
            added_tokens: self.special.iter().map(added_token).collect(),
            normalizer: (),
            pre_tokenizer: self.pre_tokenizer(),
            post_processor: self.post_processor(),
            decoder: byte_level(true),
            model: Model {
                r#type: "BPE",
                dropout: (),
                unk_token: (),
                continuing_subword_prefix: (),
                end_of_word_suffix: (),
                fuse_unk: false,
                byte_fallback: false,
                ignore_merges: false,
                vocab,
                merges: self.tokens.merges.iter().map(|pair| pair.map(spelled)).collect(),
            },
        };
        serde_json::to_string(&file).expect("it has only plain values") + "\n"
    }

    fn pre_tokenizer(&self) -> Value {
        let regex = &self.pattern.regex;
        if regex == GPT2_REGEX {
            return byte_level(true);
        }
        let split = json!({"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": false});
        json!({"type": "Sequence", "pretokenizers": [split, byte_level(false)]})
    }

    fn post_processor(&self) -> Value {
        let Some((id, bos)) = self.special.iter().find(|(_, text)| Some(&**text) == self.bos)
        else {
            return byte_level(true);
        };
        let start = |type_id: u32| json!({"SpecialToken": {"id": bos, "type_id": type_id}});
        let text = |id: &str, type_id: u32| json!({"Sequence": {"id": id, "type_id": type_id}});
        json!({
            "type": "TemplateProcessing",
            "single": [start(0), text("A", 0)],
            "pair": [start(0), text("A", 0), start(1), text("B", 1)],
            "special_tokens": {bos: {"id": bos, "ids": [id], "tokens": [bos]}},
        })
    }
}
