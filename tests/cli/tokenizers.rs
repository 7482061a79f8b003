//! Choosing a tokenizer, and the frame around each document.

use serde_json::{Value, json};

use crate::support::*;

/// With the text `a b`, and a tokenizer in `tok` that declares `<s>` and `</s>`.
fn with_tokenizer(file: &Value) -> Sandbox {
    let sandbox = Sandbox::with(&["a b"]);
    sandbox.write("tok/tokenizer.json", file.to_string());
    sandbox.write(
        "tok/tokenizer_config.json",
        r#"{"bos_token": {"content": "<s>"}, "eos_token": "</s>"}"#,
    );
    sandbox
}

fn ids(sandbox: &Sandbox, flags: &str) -> Vec<u32> {
    sandbox.build(&format!("in.jsonl {flags}"));
    sandbox.ids16("out/train.bin")
}

#[test]
fn the_large_built_in_vocabularies_are_written_in_32_bits() {
    let text = "Hello, 世界! It's 2026.\n\n";
    let sandbox = Sandbox::with(&[text]);
    for (name, reference, eos) in [
        ("cl100k_base", tiktoken_rs::cl100k_base_singleton(), 100_257),
        ("o200k_base", tiktoken_rs::o200k_base_singleton(), 199_999),
    ] {
        sandbox.build(&format!("in.jsonl -t {name}"));
        assert_eq!(
            sandbox.ids32("out/train.bin"),
            [reference.encode_ordinary(text), vec![eos]].concat()
        );
        assert_eq!(
            sandbox.json("inspect out --document 0")["text"],
            format!("{text}<|endoftext|>")
        );
    }
}

#[test]
fn quoted_special_text_stays_text_unless_asked_and_is_counted() {
    let sandbox = Sandbox::with(&["a<|endoftext|>b"]);
    assert_eq!(sandbox.built("in.jsonl"), ["a<|endoftext|>b"]);
    assert_eq!(sandbox.manifest()["documents"]["with_special_text"], 1);
    assert_eq!(ids(&sandbox, "--special-text token"), [64, EOS, 65, EOS]);
}

#[test]
fn the_frame_can_be_moved_removed_or_any_token() {
    let sandbox = Sandbox::with(&["a"]);
    assert_eq!(ids(&sandbox, "--bos declared --eos none"), [EOS, 64]);
    assert_eq!(ids(&sandbox, "--bos <|endoftext|> --eos \n"), [EOS, 64, 198]);
    assert_eq!(ids(&sandbox, "--eos NONE"), [64]);
}

#[test]
fn auto_keeps_the_template_and_closes_the_text_once() {
    for (template, expected) in [
        (&["A"][..], &[3, 4, 1][..]),
        (&["<s>", "A"], &[0, 3, 4, 1]),
        (&["A", "</s>"], &[3, 4, 1]),
        (&["<s>", "<s>", "A", "<|endoftext|>"], &[0, 0, 3, 4, 2]),
    ] {
        let sandbox = with_tokenizer(&word_tokenizer(template));
        assert_eq!(ids(&sandbox, "-t tok"), expected);
        assert_eq!(ids(&sandbox, "-t tok/tokenizer.json --bos none --eos declared"), [3, 4, 1]);
        assert_eq!(ids(&sandbox, "-t tok --bos declared --eos <|endoftext|>"), [0, 3, 4, 2]);
    }
}

#[test]
fn eos_comes_from_the_models_config_or_its_absence_is_pointed_out() {
    let sandbox = with_tokenizer(&word_tokenizer(&["A"]));
    sandbox.write("tok/tokenizer_config.json", "{\"eos_token\": null}");
    assert!(sandbox.build("in.jsonl -t tok").stderr.contains("declares no EOS"));
    sandbox.build_fails("in.jsonl -t tok --eos declared", 2, &["declares no token", "\"</s>\""]);
    sandbox.write("tok/config.json", "{\"eos_token_id\": [2, 1]}");
    assert_eq!(ids(&sandbox, "-t tok"), [3, 4, 2]);
    sandbox.write("tok/special_tokens_map.json", "{\"eos_token\": \"<eos>\"}");
    sandbox.build_fails("in.jsonl -t tok", 2, &["declares \"<eos>\"", "no such token"]);
}

#[test]
fn the_highest_id_decides_the_type_and_not_the_number_of_tokens() {
    let mut file = word_tokenizer(&["A"]);
    file["model"]["vocab"]["b"] = json!(65535);
    assert_eq!(ids(&with_tokenizer(&file), "-t tok"), [3, 65535, 1]);
    file["model"]["vocab"]["b"] = json!(65536);
    let sandbox = with_tokenizer(&file);
    sandbox.build("in.jsonl -t tok");
    assert_eq!(sandbox.ids32("out/train.bin"), [3, 65536, 1]);
    sandbox.build_fails("in.jsonl -t tok --dtype uint16", 2, &["65536"]);
}

#[test]
fn saved_truncation_is_ignored_with_a_notice_and_the_slow_engine_is_named() {
    let mut file = word_tokenizer(&["A"]);
    file["truncation"] = json!({"max_length": 1, "strategy": "LongestFirst", "stride": 0});
    let sandbox = with_tokenizer(&file);
    let output = sandbox.build("in.jsonl -t tok");
    assert!(
        output.stderr.contains("ignoring the truncation")
            && output.stdout.contains("its model is not BPE")
    );
    assert_eq!(sandbox.ids16("out/train.bin"), [3, 4, 1]);
}

#[test]
fn a_dataset_decodes_without_its_tokenizer_and_notices_a_changed_one() {
    let mut file = word_tokenizer(&["A"]);
    let sandbox = with_tokenizer(&file);
    sandbox.run("build in.jsonl -t tok -o out");
    file["normalizer"] = json!({"type": "Lowercase"});
    sandbox.write("tok/tokenizer.json", file.to_string());
    sandbox.fails("build in.jsonl -t tok -o out", 1, &["tokenizer", "--overwrite"]);
    std::fs::remove_dir_all(sandbox.path("tok")).unwrap();
    assert_eq!(sandbox.json("inspect out --document 0")["text"], "a b </s>");
}

#[test]
fn a_text_that_the_tokenizer_refuses_is_a_bad_record() {
    let sandbox = with_tokenizer(&word_tokenizer(&["<s>", "A"]));
    sandbox.write("in.jsonl", jsonl(&["a", "a zebra", "b"]));
    sandbox.build_fails("in.jsonl -t tok", 1, &["in.jsonl:2: the tokenizer cannot encode"]);
    assert_eq!(ids(&sandbox, "-t tok --on-error skip"), [0, 3, 1, 0, 4, 1]);
}

#[test]
fn a_file_that_is_no_tokenizer_says_so() {
    let sandbox = Sandbox::with(&["a"]);
    sandbox.write("ranks.tiktoken", "IQ== 0\nIg== 1\n");
    sandbox.write("lfs/tokenizer.json", "version https://git-lfs.github.com/spec/v1\n");
    sandbox.write("old/vocab.json", "{}");
    for (name, what) in [
        ("ranks.tiktoken", "not a JSON object"),
        ("lfs", "git lfs pull"),
        ("old", "has no tokenizer.json"),
        ("old/vocab.json", "cannot be loaded"),
    ] {
        sandbox.build_fails(&format!("in.jsonl -t {name}"), 1, &[name, what]);
    }
}
