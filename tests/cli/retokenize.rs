//! `convert --retokenize`, and `--special-token` for rank files.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use crate::support::*;

/// A rank file of the 256 bytes, and then `ab`.
fn write_ranks(sandbox: &Sandbox) {
    let tokens = (0..=255).map(|byte| vec![byte]).chain([b"ab".into()]);
    let line = |(rank, token)| format!("{} {rank}\n", BASE64_STANDARD.encode::<Vec<u8>>(token));
    sandbox.write("ranks", String::from_iter(tokens.enumerate().map(line)));
}

fn corpus() -> Sandbox {
    let mut texts = numbered(900);
    texts[5] = "It quotes <|endoftext|>, and has \u{fffd} and 🦀.".into();
    texts[6] = "A long one. ".repeat(60_000);
    Sandbox::with(&texts)
}

/// All that a trainer or `--after` reads of a dataset.
#[track_caller]
fn assert_same_data(sandbox: &Sandbox, case: &str) {
    let [direct, out] = ["direct", "out"].map(|folder| {
        let mut files = sandbox.files(folder);
        let manifest = files.remove(std::path::Path::new("manifest.json")).unwrap();
        (files, serde_json::from_slice::<serde_json::Value>(&manifest).unwrap())
    });
    assert!(direct.0 == out.0, "{case}");
    for key in ["tokenizer", "tokens", "documents", "splits"] {
        assert_eq!(direct.1[key], out.1[key], "{case}");
    }
}

#[test]
fn retokenizing_gives_the_bytes_of_a_direct_build() {
    let sandbox = corpus();
    write_ranks(&sandbox);
    for (old, new, both, writing) in [
        ("gpt2", "cl100k_base", "--val 0.1 --seed 3", ""),
        ("o200k_harmony -f parquet", "gpt2", "--val 0.1", "-f megatron"),
        ("cl100k_base --bos declared", "o200k_harmony --bos declared --eos none", "", ""),
        ("gpt2", "cl100k_base", "--special-text token", ""),
        ("char", "gpt2", "", "--seq-len 128 --pack best-fit"),
        ("gpt2", "ranks --pattern cl100k --special-token <|endoftext|>", "", "-f npy"),
    ] {
        sandbox.run(&format!("build in.jsonl -o old --overwrite -t {old} {both}"));
        let writing =
            if writing.contains("-f") { writing.into() } else { format!("{writing} -f bin") };
        sandbox.run(&format!("build in.jsonl -o direct --overwrite -t {new} {both} {writing}"));
        let job = format!("convert old -o out --overwrite --retokenize {new} {writing}");
        assert!(sandbox.run(&job).stdout.contains("fast path"));
        assert_same_data(&sandbox, &job);
        sandbox.run("verify out");
        std::fs::remove_dir_all(sandbox.path("out")).unwrap();
        finish(&mut sandbox.tiny(&format!("{job} -j 3")), 0);
        assert_same_data(&sandbox, &job);
    }
}

#[test]
fn bare_files_are_retokenized_and_get_the_hashes_of_their_texts() {
    let (sandbox, texts) = (Sandbox::new(), numbered(300));
    sandbox.write("bare/train.bin", bytes16(&gpt2(&texts)));
    sandbox.write("in.jsonl", jsonl(&texts));
    let job = "-t cl100k_base --val 0.2 --shuffle documents";
    sandbox.run(&format!("build in.jsonl -o direct {job}"));
    sandbox.run(&format!(
        "convert bare -o out -t gpt2 --dtype uint16 -f bin {}",
        job.replace("-t", "--retokenize")
    ));
    for file in ["train.bin", "val.bin"] {
        assert!(sandbox.read(&format!("out/{file}")) == sandbox.read(&format!("direct/{file}")));
    }
    assert!(sandbox.manifest()["has_bare_ids"].is_null());
}

#[test]
fn rows_are_packed_anew_and_a_last_document_that_was_cut_stays_so() {
    let texts = ["First one.".to_owned(), "水車 ".repeat(40)];
    let sandbox = Sandbox::with(&texts);
    // The last row ends within a character.
    sandbox.run("build in.jsonl -o old --seq-len 13 --shuffle none");
    sandbox.run("convert old -o out --retokenize cl100k_base --seq-len 0");
    let ids = sandbox.ids32("out/train.bin");
    let text = tiktoken_rs::cl100k_base_singleton().decode(&ids).unwrap();
    let (first, rest) = text.split_once("<|endoftext|>").unwrap();
    assert!(first == texts[0] && rest.len() > 200 && texts[1].starts_with(rest), "{text}");

    sandbox.run("convert old -o out --overwrite --retokenize cl100k_base");
    assert_eq!(sandbox.ids32("out/train.bin"), ids[..ids.len() / 13 * 13]);
    sandbox.run("verify out");
}

#[test]
fn what_decoding_would_lose_is_refused_with_the_reason() {
    let sandbox = corpus();
    let refused = |flags: &str, parts: &[&str]| {
        sandbox.fails(&format!("convert old -o out --retokenize cl100k_base {flags}"), 2, parts);
        assert!(!sandbox.path("out/manifest.json").exists());
    };
    sandbox.run("build in.jsonl -o old --seq-len 64 --shuffle both");
    refused("", &["old cannot be retokenized", "in.jsonl:", "cut into parts", "no rows"]);
    assert!(sandbox.run("convert old -o parts -f jsonl").stderr.contains("a text of its own"));
    refused("-f jsonl", &["holds text"]);

    sandbox.write("words/tokenizer.json", word_tokenizer(&["A", "</s>"]).to_string());
    sandbox.write("words.jsonl", jsonl(&["a b", "b  a"]));
    sandbox.run("build words.jsonl -o old --overwrite -t words");
    refused("", &["words.jsonl:2", "words has changed its text"]);

    sandbox
        .write("masked.jsonl", json!({"text": "one two", "no_loss_ranges": [[0, 3]]}).to_string());
    sandbox.run("build masked.jsonl -o old --overwrite --loss-mask");
    refused("", &["its loss mask would be lost", "--train-on all"]);
    sandbox.run("convert old -o all --retokenize cl100k_base --train-on all");
    assert_eq!(sandbox.ids32("all/train.bin"), [606, 1403, 100_257]);

    sandbox.write("asked.jsonl", json!({"prompt": "Why?", "text": "So."}).to_string());
    sandbox.run("build asked.jsonl -o old --overwrite --prompt-field prompt --loss-mask");
    refused("", &["conversations or prompts"]);

    std::fs::remove_dir_all(sandbox.path("old")).unwrap();
    sandbox.write("old/train.bin", bytes16(&[3, 4, 1, 4, 1]));
    refused("-t words --dtype uint16", &["words changes a text"]);
    refused("-t ids:9 --dtype uint16", &["have no text"]);
    let half_of_a_character = gpt2(&["水"])[0];
    sandbox.write("old/train.bin", bytes16(&[64, half_of_a_character, EOS, 64, EOS]));
    refused("-t gpt2 --dtype uint16", &["only a part of a character"]);
    let ids = [64, 200_006, 64, 199_999_u32];
    sandbox.write("old/train.bin", ids.map(u32::to_le_bytes).as_flattened());
    refused("-t o200k_harmony --dtype uint32", &["special token \"<|start|>\""]);
}

#[test]
fn a_rank_file_gets_its_special_tokens_and_a_dataset_keeps_them() {
    let sandbox = Sandbox::with(&["ab<b>"]);
    write_ranks(&sandbox);
    let job = "in.jsonl -t ranks --pattern gpt2";
    sandbox.build_fails(job, 2, &["declares no EOS", "--special-token"]);
    let tokens = "--special-token <a> --special-token <b>=300 --special-token <|endoftext|>";
    sandbox.build(&format!("{job} {tokens} --bos <a>"));
    assert_eq!(sandbox.ids16("out/train.bin"), [257, 256, 60, 98, 62, 301]);
    sandbox.build(&format!("{job} {tokens} --special-text token"));
    assert_eq!(sandbox.ids16("out/train.bin"), [256, 300, 301]);
    assert_eq!(sandbox.manifest()["tokenizer"]["vocab_size"], 302);

    sandbox.write("bare/train.bin", sandbox.read("out/train.bin"));
    let shown = sandbox.json(&format!(
        "inspect bare --dtype uint16 -t ranks --pattern gpt2 {tokens} --document 0"
    ));
    assert_eq!(shown["text"], "ab<b><|endoftext|>");
    sandbox.run(&format!("convert bare -o again --dtype uint16 -t ranks --pattern gpt2 {tokens}"));
    std::fs::remove_file(sandbox.path("ranks")).unwrap();
    for folder in ["out", "again"] {
        assert_eq!(sandbox.json(&format!("inspect {folder} --document 0"))["text"], shown["text"]);
    }
    sandbox.run("verify out --source");
}

#[test]
fn a_special_token_that_does_not_fit_is_refused() {
    let sandbox = Sandbox::with(&["ab"]);
    write_ranks(&sandbox);
    for (tokens, problem) in [
        ("<a>=256", "does not fit its vocabulary"),
        ("<a>=9999999", "above 2,097,150"),
        ("<a> --special-token <a>=400", "twice"),
        ("<a> --special-token <b>=257", "both have id 257"),
    ] {
        let job = format!("in.jsonl -t ranks --pattern gpt2 --special-token {tokens}");
        sandbox.build_fails(&job, 2, &[problem]);
    }
    for tokenizer in ["gpt2", "char"] {
        sandbox.build_fails(
            &format!("in.jsonl -t {tokenizer} --special-token <a>"),
            2,
            &["rank files"],
        );
    }
}

#[test]
fn harmony_has_tiktokens_special_tokens() {
    let text = "<|start|>user<|message|>Hi<|end|><|call|><|reserved_201087|><|endofprompt|><|reserved_200018|>";
    let sandbox = Sandbox::with(&[text]);
    sandbox.build("in.jsonl -t o200k_harmony --special-text token");
    let ids =
        [200_006, 1428, 200_008, 12_194, 200_007, 200_012, 201_087, 200_018, 200_018, 199_999];
    assert_eq!(sandbox.ids32("out/train.bin"), ids);
    assert_eq!(sandbox.manifest()["tokenizer"]["vocab_size"], 201_088);
}

#[test]
fn a_cut_document_is_known_wherever_it_stands() {
    let sandbox = Sandbox::with(&numbered(300));
    sandbox.write("other.jsonl", jsonl(&numbered(600)[300..]));
    sandbox.write(
        "mix.toml",
        "val = 0.2\n[[source]]\ninputs = 'in.jsonl'\n[[source]]\ninputs = 'other.jsonl'",
    );
    for frame in ["", "--bos declared --eos none"] {
        let job = format!("--recipe mix.toml --val-per-source --seq-len 61 {frame}");
        let written =
            sandbox.json(&format!("build {job} -o old --overwrite"))["documents"]["written"]
                .clone();
        sandbox.run("convert old -o moved --overwrite --seq-len 0 --shuffle documents");
        for (from, to) in [("old", "new"), ("moved", "new"), ("new", "out")] {
            let job =
                format!("convert {from} -o {to} --overwrite --seq-len 0 --retokenize cl100k_base");
            let manifest = sandbox.json(&job);
            assert_eq!(manifest["documents"]["written"], written);
            assert_eq!(manifest["tokenizer"]["eos"].is_null(), !frame.is_empty());
        }
    }
}

#[test]
fn a_special_token_stays_one_or_stops_the_run() {
    let sandbox = Sandbox::with(&["<|endoftext|>a<|endoftext|>b"]);
    sandbox.run("build in.jsonl -o tokens --special-text token");
    sandbox.run("build in.jsonl -o plain");
    sandbox.run("convert tokens -o moved");
    sandbox.run("convert moved -o out --retokenize cl100k_base");
    assert_eq!(sandbox.ids32("out/train.bin"), [100_257, 64, 100_257, 65, 100_257]);
    sandbox.fails(
        "convert tokens plain -o both --retokenize cl100k_base",
        2,
        &["would become text"],
    );

    let ids = [100_258, 15339, 100_257, 15339, 100_257_u32];
    sandbox.write("bare/train.bin", ids.map(u32::to_le_bytes).as_flattened());
    let job = "convert bare -o fim -t cl100k_base --dtype uint32 --retokenize gpt2";
    sandbox.fails(job, 2, &["special token \"<|fim_prefix|>\""]);
}

#[test]
fn text_that_a_tokenizer_has_normalized_does_not_pass_for_the_original() {
    let sandbox = Sandbox::with(&["one two three four five six seven"]);
    sandbox.run("train-tokenizer in.jsonl -o own --vocab-size 258");
    let mut file: serde_json::Value =
        serde_json::from_slice(&sandbox.read("own/tokenizer.json")).unwrap();
    file["normalizer"] = json!({"type": "NFC"});
    sandbox.write("own/tokenizer.json", file.to_string());
    sandbox.write("held.jsonl", jsonl(&["cafe\u{301}s"]));
    let rows = sandbox.json("build in.jsonl --val-input held.jsonl -o old -t own --seq-len 7");
    assert!(rows["tokens"]["cut"] != 0 && rows["splits"]["val"]["tokens"] == 7);
    sandbox.fails(
        "convert old -o out --retokenize gpt2",
        2,
        &["held.jsonl:1", "has changed its text"],
    );

    sandbox.write("bare/train.bin", sandbox.read("old/val.bin"));
    sandbox.run("convert bare -o new -t own --dtype uint16 --retokenize gpt2");
    sandbox.run("convert new -o moved");
    sandbox.build_fails("held.jsonl --after moved", 2, &["has normalized its texts"]);
}
