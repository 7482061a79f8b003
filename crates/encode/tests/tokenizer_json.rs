//! Tokenizer files against the `tokenizers` crate, on a small vocabulary trained here.

mod common;

use std::sync::LazyLock;

use common::{awkward, encode};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use tokenizers::models::TrainerWrapper;
use tokenizers::models::bpe::{BPE, BpeTrainerBuilder};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokmill_encode::{SpecialText, Template, Tokenizer};

const LLAMA3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// Trained with no splitting, so that its merges cross every boundary that a pattern should make.
static BASE: LazyLock<Value> = LazyLock::new(|| {
    let mut runner = TestRunner::new(awkward::seeded(0));
    let texts: Vec<_> =
        (0..400).map(|_| awkward::text().new_tree(&mut runner).unwrap().current()).collect();
    let mut tokenizer = tokenizers::Tokenizer::new(BPE::default());
    tokenizer.with_pre_tokenizer(Some(ByteLevel::new(false, true, false)));
    let trainer = BpeTrainerBuilder::new()
        .vocab_size(2500)
        .max_token_length(Some(8))
        .initial_alphabet(ByteLevel::alphabet().into_iter().collect());
    tokenizer.train(&mut TrainerWrapper::from(trainer.build()), texts.iter()).unwrap();
    let mut file = json!(tokenizer);
    file["pre_tokenizer"]["use_regex"] = json!(true);
    add(&mut file, "<|endoftext|>", &["special"]);
    file
});

fn add(file: &mut Value, content: &str, flags: &[&str]) {
    let vocabulary = file["model"]["vocab"].as_object().unwrap().clone();
    let added = file["added_tokens"].as_array_mut().unwrap();
    let new =
        added.iter().filter(|token| !vocabulary.contains_key(token["content"].as_str().unwrap()));
    let id = vocabulary.get(content).cloned().unwrap_or(json!(vocabulary.len() + new.count()));
    let mut token = json!({"id": id, "content": content});
    for flag in ["special", "normalized", "single_word", "lstrip", "rstrip"] {
        token[flag] = json!(flags.contains(&flag));
    }
    added.push(token);
}

fn split_by(file: &mut Value, regex: &str) {
    file["pre_tokenizer"] = json!({"type": "Sequence", "pretokenizers": [
        {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": false},
        {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": false},
    ]});
}

fn variant(change: impl FnOnce(&mut Value)) -> String {
    let mut file = BASE.clone();
    change(&mut file);
    file.to_string()
}

struct Case {
    name: &'static str,
    ours: Tokenizer,
    reference: tokenizers::Tokenizer,
}

fn cases(is_fast: bool, files: Vec<(&'static str, String)>) -> Vec<Case> {
    let modes =
        files.iter().flat_map(|file| [(file, SpecialText::Text), (file, SpecialText::Token)]);
    let case = |((name, json), mode): (&(&'static str, String), SpecialText)| {
        let ours = Tokenizer::from_json(json, mode).unwrap();
        assert_eq!(
            ours.reference_reason().is_none(),
            is_fast,
            "{name}: {:?}",
            ours.reference_reason()
        );
        let mut reference: tokenizers::Tokenizer = json.parse().unwrap();
        reference.set_encode_special_tokens(mode == SpecialText::Text);
        Case { name, ours, reference }
    };
    modes.map(case).collect()
}

static FAST: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let neox = |file: &mut Value| {
        file["normalizer"] = json!({"type": "NFC"});
        for content in ["    ", "   ", "  ", "e\u{301}a", "a."] {
            add(file, content, &["normalized"]);
        }
    };
    let stripping = |file: &mut Value| {
        add(file, "!?", &["lstrip"]);
        add(file, "CAPS", &["rstrip"]);
        add(file, "<|endof", &[]);
        add(file, "the,", &["special", "normalized", "lstrip"]);
    };
    let llama3 = |file: &mut Value| {
        split_by(file, LLAMA3);
        file["model"]["ignore_merges"] = json!(true);
        file["model"]["merges"].as_array_mut().unwrap().truncate(300);
    };
    let shuffled_lines = |file: &mut Value| {
        let merges = file["model"]["merges"].as_array_mut().unwrap();
        merges.reverse();
        for merge in merges {
            *merge =
                json!(format!("{} {}", merge[0].as_str().unwrap(), merge[1].as_str().unwrap()));
        }
    };
    cases(
        true,
        vec![
            ("GPT-2", variant(|_| ())),
            ("NFC and added whitespace", variant(neox)),
            ("added tokens that strip", variant(stripping)),
            ("Llama 3, with ignore_merges", variant(llama3)),
            ("Qwen", variant(|file| split_by(file, &LLAMA3.replace("{1,3}", "")))),
            ("o200k", variant(|file| split_by(file, tiktoken_rs::O200K_BASE_PAT_STR))),
            ("merges as lines, in reverse", variant(shuffled_lines)),
        ],
    )
});

static SLOW: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let byte_fallback = |file: &mut Value| {
        let bytes = (0..256).map(|byte| format!("<0x{byte:02X}>"));
        let tokens = bytes.chain(["a", "é", "中", "aa"].map(String::from));
        let vocabulary: serde_json::Map<_, _> =
            tokens.zip(0..).map(|(token, id)| (token, json!(id))).collect();
        *file = json!({"added_tokens": [], "model": {"type": "BPE", "byte_fallback": true, "vocab": vocabulary, "merges": ["a a"]}});
    };
    cases(
        false,
        vec![
            ("an unknown pattern", variant(|file| split_by(file, r"\w+|\W"))),
            (
                "a prefix space",
                variant(|file| file["pre_tokenizer"]["add_prefix_space"] = json!(true)),
            ),
            ("lower case", variant(|file| file["normalizer"] = json!({"type": "Lowercase"}))),
            ("a whole-word token", variant(|file| add(file, "Word", &["single_word"]))),
            ("a misnumbered token", variant(|file| file["added_tokens"][0]["id"] = json!(9000))),
            ("byte fallback beside the same characters", variant(byte_fallback)),
        ],
    )
});

proptest! {
    #![proptest_config(awkward::seeded(300))]

    #[test]
    fn ids_are_the_references(text in awkward::text()) {
        for Case { name, ours, reference } in FAST.iter().chain(&*SLOW) {
            let expected = reference.encode_fast(&*text, false).unwrap();
            prop_assert_eq!(encode(ours, &text), expected.get_ids(), "{}", name);
        }
    }

    #[test]
    fn the_parts_of_a_text_encode_as_the_whole(text in awkward::text(), part_bytes in 0..40usize) {
        for case in &*FAST {
            common::assert_parts_join(&case.ours, &text, part_bytes);
        }
    }
}

#[test]
fn both_engines_list_the_same_tokens() {
    let [fast, slow] = [&FAST[0], &SLOW[0]].map(|case| {
        let mut tokens = Vec::new();
        case.ours.for_each_token(|id, token| tokens.push((id, token.to_owned())));
        (tokens, case.ours.token_id("\n"), case.ours.token_id("Ċ"), case.ours.max_id())
    });
    assert_eq!(fast, slow);
    assert!(fast.1.is_some() && fast.1 == fast.2);
}

#[test]
fn saved_truncation_padding_and_dropout_are_switched_off() {
    let text = "the Word the CAPS camelCase 2026";
    for prefix_space in [false, true] {
        let load = |is_set: bool| {
            let json = variant(|file| {
                file["pre_tokenizer"]["add_prefix_space"] = json!(prefix_space);
                if is_set {
                    file["model"]["dropout"] = json!(0.9);
                    file["truncation"] =
                        json!({"max_length": 2, "strategy": "LongestFirst", "stride": 0});
                    file["padding"] = json!({"strategy": {"Fixed": 99}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "!"});
                }
            });
            Tokenizer::from_json(&json, SpecialText::Text).unwrap()
        };
        assert_eq!(load(true).ignored_settings(), ["truncation", "padding", "dropout"]);
        assert_eq!(encode(&load(true), text), encode(&load(false), text));
    }
}

#[test]
fn the_template_is_reported_and_never_applied() {
    let json = variant(|file| {
        file["post_processor"] =
            json!({"type": "BertProcessing", "cls": ["a", 5], "sep": ["b", 6]});
    });
    let tokenizer = Tokenizer::from_json(&json, SpecialText::Text).unwrap();
    assert_eq!(tokenizer.template(), &Template { before: vec![5], after: vec![6] });
    assert_eq!(encode(&tokenizer, "a"), encode(&FAST[0].ours, "a"));
}

#[test]
fn a_broken_file_is_an_error() {
    let unknown_merge = variant(|file| file["model"]["merges"][0] = json!(["nowhere-at-all", "x"]));
    let bad_template = variant(|file| {
        file["post_processor"] =
            json!({"type": "BertProcessing", "cls": ["a", 70000], "sep": ["b", 6]});
    });
    for (json, reason) in [
        ("{}", "missing field `model`"),
        (&BASE.to_string()[..2000], "EOF"),
        (&unknown_merge, "not in its vocabulary"),
        (&bad_template, "id 70000"),
        (r#"{"model": {"type": "BPE", "vocab": {}, "merges": []}}"#, "empty"),
    ] {
        let error = Tokenizer::from_json(json, SpecialText::Text).err().expect(reason).to_string();
        assert!(error.contains(reason), "{error}");
    }
}
