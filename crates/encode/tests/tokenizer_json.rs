//! Tokenizer files against the `tokenizers` crate, on a small vocabulary trained here.

mod common;

use std::sync::LazyLock;

use common::files::{self, BASE, add, split_by, variant};
use common::{awkward, encode};
use proptest::prelude::*;
use serde_json::{Value, json};
use tokmill_encode::{Error, Source, SpecialText, Template, Tokenizer};

fn load(json: &str, special_text: SpecialText) -> Result<Tokenizer, Error> {
    Tokenizer::load(Source::Json(json.into()), special_text)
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
        let ours = load(json, mode).unwrap();
        assert_eq!(ours.slow_reason().is_none(), is_fast, "{name}: {:?}", ours.slow_reason());
        // The reference would find this special token among a Unigram model's pieces.
        let json = match mode {
            SpecialText::Text => json.replace(r#"["</s>",-"#, r#"[" </s>",-"#),
            SpecialText::Token => json.clone(),
        };
        let mut reference: tokenizers::Tokenizer = json.parse().unwrap();
        reference.set_encode_special_tokens(mode == SpecialText::Text);
        Case { name, ours, reference }
    };
    modes.map(case).collect()
}

static FAST: LazyLock<Vec<Case>> = LazyLock::new(|| cases(true, files::all()));

static SLOW: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let byte_fallback = |file: &mut Value| {
        let bytes = (0..256).map(|byte| format!("<0x{byte:02X}>"));
        let tokens = bytes.chain(["a", "é", "中", "aa"].map(String::from));
        let vocabulary: serde_json::Map<_, _> =
            tokens.zip(0..).map(|(token, id)| (token, json!(id))).collect();
        *file = json!({"added_tokens": [], "model": {"type": "BPE", "byte_fallback": true, "vocab": vocabulary, "merges": ["a a"]}});
    };
    let before_gpt2 = |file: &mut Value| {
        split_by(file, &[r"\p{N}{1,3}"]);
        file["pre_tokenizer"]["pretokenizers"][1]["use_regex"] = json!(true);
    };
    cases(
        false,
        vec![
            ("an unknown pattern", variant(|file| split_by(file, &[r"\w+|\W"]))),
            (
                "tiktoken's spelling of a pattern",
                variant(|file| split_by(file, &[tokmill_encode::named_regex("cl100k").unwrap()])),
            ),
            (
                "patterns that leave gaps, or match nothing",
                variant(|file| split_by(file, &[r"\d*", r"^a|e$|\b"])),
            ),
            ("a pattern before GPT-2's", variant(before_gpt2)),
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
            if reference.get_decoder().is_some() {
                let text = reference.decode(expected.get_ids(), false).unwrap();
                prop_assert_eq!(ours.decode(expected.get_ids()).unwrap(), text, "{}", name);
            }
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
fn a_word_is_not_cut_where_a_whole_token_or_a_missing_byte_would_change_its_ids() {
    // The bytes of "水" are spelled "æ°´", and those of "车" are spelled "è½¦".
    for (tokens, merges, ignore_merges) in [
        ("æ ° ´ è ½ ¦ æ°´", vec![], true),
        ("æ ° ´ è ½ ¦ æ°´è½¦", vec![], true),
        ("æ ° ´ ½ ¦ ´½", vec!["´ ½"], false),
        ("æ ° è ½ ¦ °è", vec!["° è"], false),
    ] {
        let ids = tokens.split(' ').zip(0..).map(|(token, id)| (token.into(), json!(id)));
        let file = variant(|file| {
            file["added_tokens"] = json!([]);
            file["model"] = json!({"type": "BPE", "vocab": serde_json::Map::from_iter(ids), "merges": merges, "ignore_merges": ignore_merges});
        });
        for Case { name, ours, reference } in cases(true, vec![(tokens, file)]) {
            let expected = reference.encode_fast("水车", false).unwrap();
            assert_eq!(encode(&ours, "水车"), expected.get_ids(), "{name}");
        }
    }
}

#[test]
fn a_pattern_that_we_do_not_know_still_gets_our_engine() {
    for Case { name, ours, .. } in SLOW.iter().filter(|case| case.name.contains("pattern")) {
        assert!(!ours.uses_library(), "{name}");
    }
}

#[test]
fn nanochats_pattern_splits_every_scalar_as_the_references_engine_does() {
    let case = FAST.iter().find(|case| case.name == "nanochat").unwrap();
    let scalars = Vec::from_iter('\0'..'\u{20000}');
    for block in scalars.chunks(4096) {
        let text: String = block.iter().map(|c| format!("a'{c}a 1{c}{c}\n")).collect();
        let expected = case.reference.encode_fast(&*text, false).unwrap();
        assert!(encode(&case.ours, &text) == expected.get_ids(), "from {:?}", block[0]);
    }
}

#[test]
fn ordinary_prose_can_be_cut_unless_the_model_needs_it_whole() {
    let text = "the Word the camelCase a 2026 ".repeat(100);
    let whole = ["Llama 2, with merges across words", "Unigram over whole texts"];
    for Case { name, ours, .. } in FAST.iter().filter(|case| !whole.contains(&case.name)) {
        assert!(ours.parts(&text, 200).len() > 10, "{name}");
        common::assert_parts_join(ours, &text, 200);
    }
}

#[test]
fn long_runs_of_one_thing_have_the_references_ids() {
    for Case { name, ours, reference } in FAST.iter().step_by(2) {
        for unit in [" ", "a", "中", "文", "\u{301}", "a\n"] {
            let text = unit.repeat(9000) + "x";
            assert!(
                encode(ours, &text) == reference.encode_fast(&*text, false).unwrap().get_ids(),
                "{name} {unit}"
            );
        }
    }
}

#[test]
fn an_added_token_can_be_swallowed_as_whitespace() {
    let file = variant(|file| add(file, "\n", &["lstrip", "rstrip"]));
    for Case { ours, reference, .. } in cases(true, vec![("a line break", file)]) {
        assert_eq!(
            encode(&ours, "a\n\nb"),
            reference.encode_fast("a\n\nb", false).unwrap().get_ids()
        );
    }
}

#[test]
fn no_model_makes_a_special_token_of_quoted_text() {
    let special = json!([{"id": 0, "content": "eos", "special": true, "normalized": false,
                          "single_word": false, "lstrip": false, "rstrip": false}]);
    let ids = json!({"eos": 0, "?": 1, "e": 2, "o": 3, "s": 4, "eo": 5, "##s": 6, "▁": 7});
    let scores = json!([
        ["eos", 0.0],
        ["?", 0.0],
        ["e", -3.0],
        ["o", -3.0],
        ["s", -3.0],
        ["eo", -3.0],
        ["▁", -3.0]
    ]);
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true});
    let spaces = json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never"});
    let words = json!({"type": "BertPreTokenizer"});
    for (pre_tokenizer, model, expected) in [
        (&bytes, json!({"type": "BPE", "vocab": ids, "merges": ["e o", "eo s"]}), &[5, 4][..]),
        (
            &bytes,
            json!({"type": "BPE", "vocab": ids, "merges": ["e o"], "ignore_merges": true}),
            &[5, 4],
        ),
        (
            &spaces,
            json!({"type": "BPE", "vocab": ids, "merges": ["e o", "eo s"], "unk_token": "?"}),
            &[5, 4],
        ),
        (&spaces, json!({"type": "Unigram", "vocab": scores, "unk_id": 1}), &[5, 4]),
        (&words, json!({"type": "WordLevel", "vocab": ids, "unk_token": "?"}), &[1]),
        (
            &words,
            json!({"type": "WordPiece", "vocab": ids, "unk_token": "?",
                   "continuing_subword_prefix": "##", "max_input_chars_per_word": 9}),
            &[5, 6],
        ),
    ] {
        let file = json!({"added_tokens": special, "pre_tokenizer": pre_tokenizer, "model": model});
        let ours = load(&file.to_string(), SpecialText::Text).unwrap();
        for tokenizer in [&ours, &ours.oracle().unwrap()] {
            assert_eq!(encode(tokenizer, "eos"), expected, "{model}");
            assert_eq!(tokenizer.token_id("eos"), Some(0), "{model}");
            assert_eq!(tokenizer.decode(&[0]).unwrap(), "eos", "{model}");
        }
        assert_eq!(encode(&load(&file.to_string(), SpecialText::Token).unwrap(), "eos"), [0]);
    }
}

#[test]
fn both_engines_count_the_bytes_that_have_no_token() {
    let smol = FAST.iter().find(|case| case.name == "SmolLM2").unwrap();
    let text = format!("\u{1c}a{}\u{1c}\u{1c}{}\u{1c}", "é ".repeat(30), "b\n".repeat(30));
    for tokenizer in [&smol.ours, &smol.ours.oracle().unwrap()] {
        assert_eq!(tokenizer.dropped_bytes(&text).unwrap(), 4);
    }
    assert_eq!(FAST[0].ours.dropped_bytes(&text).unwrap(), 0);
    let characters = json!({"model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}});
    let characters = load(&characters.to_string(), SpecialText::Text).unwrap();
    assert_eq!(characters.dropped_bytes("a中b").unwrap(), 4);
}

/// Rewrites a file in the way that `tokenizers` 1.0 saves it.
fn as_version2(file: &mut Value) {
    let split = |pattern, behavior| json!({"type": "Split", "pattern": pattern, "behavior": behavior, "invert": false});
    file["version"] = json!("2.0");
    file["model"]["byte_level"] = json!(file["pre_tokenizer"]["type"] == "ByteLevel");
    let old = file["pre_tokenizer"].take();
    if old["type"] == "ByteLevel" {
        let regex = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
        file["pre_tokenizer"] = json!({"type": "Split", "pattern": {"Regex": {"pattern": regex, "syntax": "fancy_regex"}}});
        if old["add_prefix_space"] == true {
            file["piece_normalizer"] = json!({"type": "PrefixSpace"});
        }
    } else if old["type"] == "Metaspace" {
        file["piece_normalizer"] = json!({"type": "Metaspace", "replacement": "▁", "prepend": "first", "whitespace_match": "only_space"});
    } else {
        file["piece_normalizer"] = json!({"type": "Metaspace", "replacement": "▁", "prepend": "always", "whitespace_match": "any_unicode"});
        file["pre_tokenizer"] = split(json!({"String": "▁"}), "MergedWithNext");
    }
    file["post_processor"] = json!({"type": "TemplateProcessing", "single": [{"ids": [5]}, {"seq": "A"}, {"ids": [6, 7]}]});
}

#[test]
fn a_file_of_version_2_gives_the_ids_of_its_older_form() {
    let (text, names) =
        ("the  Word's\n 2026 中文 </s>é", ["GPT-2", "a prefix space", "Mistral", "T5"]);
    for (name, json) in files::all().into_iter().filter(|(name, _)| names.contains(name)) {
        let mut file: Value = serde_json::from_str(&json).unwrap();
        let older = load(&file.to_string(), SpecialText::Text).unwrap();
        as_version2(&mut file);
        let newer = load(&file.to_string(), SpecialText::Text).unwrap();
        assert_eq!(newer.slow_reason(), None, "{name}");
        assert_eq!(newer.template(), &Template { before: vec![5], after: vec![6, 7] });
        for tokenizer in [&newer, &newer.oracle().unwrap()] {
            assert_eq!(encode(tokenizer, text), encode(&older, text), "{name}");
        }
        file["piece_normalizer"] = json!({"type": "Unheard"});
        let error = load(&file.to_string(), SpecialText::Text).err().unwrap().to_string();
        assert!(error.contains("piece normalizer"), "{error}");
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
    for normalizer in [Value::Null, json!({"type": "Lowercase"})] {
        let saved = |is_set: bool| {
            let json = variant(|file| {
                file["normalizer"] = normalizer.clone();
                if is_set {
                    file["model"]["dropout"] = json!(0.9);
                    file["truncation"] =
                        json!({"max_length": 2, "strategy": "LongestFirst", "stride": 0});
                    file["padding"] = json!({"strategy": {"Fixed": 99}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "!"});
                }
            });
            load(&json, SpecialText::Text).unwrap()
        };
        assert_eq!(saved(true).ignored_settings(), ["truncation", "padding", "dropout"]);
        assert_eq!(encode(&saved(true), text), encode(&saved(false), text));
    }
}

#[test]
fn the_template_is_reported_and_never_applied() {
    let json = variant(|file| {
        file["post_processor"] =
            json!({"type": "BertProcessing", "cls": ["a", 5], "sep": ["b", 6]});
    });
    let tokenizer = load(&json, SpecialText::Text).unwrap();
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
    let normalizing = |normalizer: Value, texts: [&str; 2]| {
        variant(|file| {
            file["normalizer"] = normalizer;
            texts.into_iter().for_each(|text| add(file, text, &["normalized"]));
        })
    };
    let emptied = normalizing(
        json!({"type": "Strip", "strip_left": true, "strip_right": true}),
        ["a.", "\n"],
    );
    let unknown_half = json!({
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true},
        "model": {"type": "BPE", "ignore_merges": true, "vocab": {"a": 0, "b": 1, "aab": 2}, "merges": ["aa b"]},
    });
    let doubled = normalizing(json!({"type": "Lowercase"}), ["CAPS.", "Caps."]);
    for (json, reason) in [
        (&*emptied, "token \"\\n\" empty"),
        (&doubled, "the same as another"),
        ("{}", "missing field `model`"),
        (&BASE.to_string()[..2000], "EOF"),
        (&unknown_merge, "not in its vocabulary"),
        (
            &unknown_merge.replace(r#""ignore_merges":false"#, r#""ignore_merges":true"#),
            "not in its vocabulary",
        ),
        (&unknown_half.to_string(), "not in its vocabulary"),
        (&bad_template, "id 70000"),
        (r#"{"model": {"type": "BPE", "vocab": {}, "merges": []}}"#, "empty"),
    ] {
        let error = load(json, SpecialText::Text).err().expect(reason).to_string();
        assert!(error.contains(reason), "{error}");
    }
}
