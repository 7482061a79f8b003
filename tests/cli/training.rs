//! `train-tokenizer`.

use std::fs;

use serde_json::{Value, json};
use tokenizers::models::TrainerWrapper;
use tokenizers::models::bpe::{BPE, BpeTrainer};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

use crate::support::*;

const TRAIN: &str = "train-tokenizer --vocab-size 400";

/// Texts of so many words each, of which some are in several.
fn texts(count: usize, length: usize) -> Vec<String> {
    let text = |seed| [words(seed, length), words(seed % 7, 5)].concat().join(" ") + " é中.\n";
    (0..count).map(text).collect()
}

fn sandbox_with(texts: &[String]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl", jsonl(texts));
    sandbox
}

/// Trains `out` anew, and returns its tokenizer.json.
fn trained(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run(&format!("{TRAIN} -o out --overwrite {arguments}"));
    serde_json::from_slice(&sandbox.read("out/tokenizer.json")).unwrap()
}

fn trained_on(texts: &[String]) -> Value {
    trained(&sandbox_with(texts), "a.jsonl")
}

#[test]
fn the_merges_are_the_references_and_a_build_takes_the_fast_path() {
    let texts = texts(50, 20);
    let (sandbox, mut reference) =
        (sandbox_with(&texts), tokenizers::Tokenizer::new(BPE::default()));
    reference.with_pre_tokenizer(Some(ByteLevel::new(false, true, true)));
    let trainer = BpeTrainer::builder().vocab_size(399).show_progress(false);
    let trainer = trainer.initial_alphabet(ByteLevel::alphabet().into_iter().collect()).build();
    reference.train(&mut TrainerWrapper::from(trainer), texts.iter()).unwrap();
    let expected: Value = serde_json::from_str(&reference.to_string(false).unwrap()).unwrap();
    assert_eq!(trained(&sandbox, "a.jsonl")["model"]["merges"], expected["model"]["merges"]);
    assert_eq!(sandbox.list("out"), ["tokenizer.json", "tokenizer_config.json"]);

    let built = sandbox.run("build a.jsonl -o data -t out --shuffle none").stdout;
    assert!(built.contains("fast path"), "{built}");
    let ids =
        |text: &String| [reference.encode(&**text, false).unwrap().get_ids(), &[399]].concat();
    let expected = Vec::from_iter(texts.iter().flat_map(ids));
    assert_eq!(sandbox.ids16("data/train.bin"), expected);

    let summary = sandbox.json(&format!("{TRAIN} a.jsonl -o again"));
    let (bytes, ends) = (texts.concat().len() as f64, texts.len());
    for (key, tokens) in [("bytes_per_token", expected), ("gpt2_bytes_per_token", gpt2(&texts))] {
        let expected = bytes / (tokens.len() - ends) as f64;
        assert!((summary[key].as_f64().unwrap() - expected).abs() < 1e-9, "{key}");
    }
}

#[test]
fn threads_memory_and_the_division_into_files_change_nothing() {
    let (texts, mut outcomes) = (texts(3000, 100), Vec::new());
    let sandbox = sandbox_with(&texts);
    for (number, part) in texts.chunks(700).enumerate() {
        sandbox.write(&format!("in/{number}.jsonl"), jsonl(part));
    }
    for flags in ["a.jsonl -j 1", "in -j 3 --memory 200M", "in -j 8 --max-bytes 1G --work-dir work"]
    {
        let mut summary = sandbox.json(&format!("{TRAIN} -o out --overwrite {flags}"));
        summary["seconds"].take();
        outcomes.push((summary, sandbox.read("out/tokenizer.json")));
    }
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]));
    assert!(outcomes[0].0["sample_bytes"].as_u64() < outcomes[0].0["text_bytes"].as_u64());
    assert!(sandbox.list("work").is_empty());
}

#[test]
fn a_limit_takes_exactly_the_first_documents() {
    let (texts, sandbox) = (texts(2000, 100), Sandbox::new());
    sandbox.write("in/0.jsonl", jsonl(&texts[..900]));
    sandbox.write("in/1.jsonl", jsonl(&texts[900..]) + "broken\n");
    let (expected, bytes) = (trained_on(&texts[..1000]), texts[..1000].concat().len());
    for limit in ["--max-documents 1000".into(), format!("--max-bytes {}", bytes)] {
        assert!(trained(&sandbox, &format!("in -j 4 {limit}")) == expected, "{limit}");
        finish(&mut sandbox.tiny(&format!("{TRAIN} in -o tiny --overwrite {limit}")), 0);
        assert!(sandbox.read("tiny/tokenizer.json") == sandbox.read("out/tokenizer.json"));
    }
    sandbox.fails(&format!("{TRAIN} in -o failed"), 1, &["1.jsonl:1101"]);
    sandbox.fails(&format!("{TRAIN} in -o failed --max-bytes 5"), 1, &["raise --max-bytes"]);
    sandbox.fails(
        &format!("{TRAIN} in/0.jsonl -o failed --crop 1"),
        1,
        &["900 bytes", "raise --crop"],
    );
}

#[test]
fn a_limit_on_bytes_takes_the_beginning_of_a_long_document() {
    let long = texts(300, 20).concat();
    let end = long.match_indices('中').nth(200).unwrap().0;
    let sandbox = sandbox_with(&["Short.".into(), long.clone(), "Never read.".into()]);
    // The limit falls within a character.
    let job = format!("a.jsonl --max-bytes {}", "Short.".len() + end + 1);
    assert!(trained(&sandbox, &job) == trained_on(&["Short.".into(), long[..end].into()]));
    let summary = sandbox.json(&format!("{TRAIN} -o again {job}"));
    assert_eq!([&summary["documents"], &summary["cropped"]], [2, 1]);
}

#[test]
fn texts_are_cleaned_filtered_and_cropped_and_every_record_is_counted() {
    let kept = Vec::from_iter(texts(40, 30).iter().map(|text| format!("É中 {text}")));
    let others = ["", "too short", "this has a FORBIDDEN word <|endoftext|>"];
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl", jsonl(&kept) + &jsonl(&others) + "broken\n");
    let flags = "a.jsonl --clean lowercase --min-words 3 --drop-matching forbidden --crop 100 --on-error skip";
    let cropped = |text: &String| text.to_lowercase().chars().take(100).collect();
    assert!(trained(&sandbox, flags) == trained_on(&Vec::from_iter(kept.iter().map(cropped))));
    let skipped: Value =
        serde_json::from_slice(&sandbox.read("out/.tokmill/skipped.jsonl")).unwrap();
    assert_eq!(skipped["line"], 44);

    let summary = sandbox.json(&format!("{TRAIN} -o again {flags}"));
    assert_eq!((&summary["documents"], &summary["text_bytes"]), (&json!(40), &json!(40 * 103)));
    assert_eq!(Vec::from_iter(summary["dropped"].as_object().unwrap().values()), [&json!(1); 4]);
    let shown = sandbox.run(&format!("{TRAIN} -o third a.jsonl --on-error skip"));
    assert!(shown.stdout.contains("44 read, 42 trained on") && shown.stdout.contains("GPT-2 has"));
    assert!(shown.stderr.contains("in 1 document, a special token's text"), "{}", shown.stderr);
}

#[test]
fn conversations_give_what_their_messages_say() {
    let (texts, sandbox) = (texts(20, 30), Sandbox::new());
    let line = |pair: &[String]| {
        let [user, reply] = [("user", &pair[0]), ("assistant", &pair[1])]
            .map(|(role, content)| json!({"role": role, "content": content}));
        format!("{}\n", json!({"messages": [user, reply]}))
    };
    sandbox.write("chats.jsonl", String::from_iter(texts.chunks(2).map(line)));
    let joined = Vec::from_iter(texts.chunks(2).map(|pair| pair.join("\n")));
    assert!(trained(&sandbox, "chats.jsonl --chat") == trained_on(&joined));
}

#[test]
fn special_tokens_take_their_ids_or_else_the_last_ones() {
    let sandbox = sandbox_with(&texts(50, 20));
    let merges = trained(&sandbox, "a.jsonl --vocab-size 397")["model"]["merges"].take();
    let flags = "--special-token <a> --special-token <b>=398 --special-token <c>=0 --pad <c>";
    let summary = sandbox.json(&format!("{TRAIN} a.jsonl -o other {flags}"));
    assert_eq!(
        summary["special_tokens"],
        json!({"<c>": 0, "<|endoftext|>": 397, "<b>": 398, "<a>": 399})
    );
    let file = trained(&sandbox, &format!("a.jsonl {flags}"));
    assert_eq!((&file["model"]["merges"], &file["model"]["vocab"]["!"]), (&merges, &json!(1)));

    let file = trained(&sandbox, "a.jsonl --preset nanochat");
    assert_eq!(["<|bos|>", "<|output_end|>"].map(|text| &file["model"]["vocab"][text]), [391, 399]);
    let built = sandbox.run("build a.jsonl -o data -t out").stdout;
    assert!(
        built.contains("BOS \"<|bos|>\" (391), EOS none") && built.contains("fast path"),
        "{built}"
    );
}

#[test]
fn wrong_settings_and_too_little_text_are_refused_and_leave_nothing() {
    let sandbox = sandbox_with(&["abab abab".into()]);
    for (flags, status, words) in [
        ("", 1, "pass --vocab-size 260 or less"),
        ("--min-words 9", 1, "no text to train on"),
        ("--separator x", 2, "--separator"),
        ("--vocab-size 256", 2, "from 257 to"),
        ("--vocab-size 1B", 2, "from 257 to"),
        ("--vocab-size 2M --memory 300M", 1, "a vocabulary of this size does not fit"),
        ("--pattern gpt5", 2, "is not a known name"),
        ("--pattern meta-llama/Llama-3.1-8B", 2, "is not a known name"),
        ("--special-token <é>", 2, "would decode as other text"),
        ("--pattern (", 2, "no regular expression"),
        ("--special-token a", 2, "the token of a byte"),
        ("--special-token <a> --special-token <a>=3", 2, "named twice"),
        ("--special-token <a>=3 --special-token <b>=3", 2, "has the id of \"<a>\""),
        ("--special-token <a>=400", 2, "not below --vocab-size"),
        ("--eos auto", 2, "declares nothing"),
        ("--pad <a>=0", 2, "with no id"),
        ("--crop 0", 2, "a limit of 0"),
        ("--max-token-bytes 1", 2, "nothing to merge"),
        ("-o s3://bucket/vocabulary", 2, "local folder"),
    ] {
        sandbox.fails(&format!("{TRAIN} a.jsonl -o failed {flags}"), status, &[words]);
        assert!(!sandbox.path("failed").exists(), "{flags}");
    }
    let file = trained(&sandbox, "a.jsonl --vocab-size 260");
    assert_eq!(file["model"]["merges"], json!([["a", "b"], ["ab", "ab"], ["Ġ", "abab"]]));
}

#[test]
fn nothing_in_the_folder_is_replaced_unasked_or_read_as_input() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.jsonl", jsonl(&texts(50, 20)));
    sandbox.run(&format!("{TRAIN} in -o in/vocabulary"));
    let old = sandbox.read("in/vocabulary/tokenizer.json");
    sandbox.fails(&format!("{TRAIN} in -o in/vocabulary"), 1, &["exists already", "--overwrite"]);
    sandbox.fails(
        &format!("{TRAIN} in -o in/vocabulary --overwrite --vocab-size 90K"),
        1,
        &["too little"],
    );
    assert!(sandbox.read("in/vocabulary/tokenizer.json") == old);
    sandbox.run(&format!("{TRAIN} in -o in/vocabulary --overwrite"));
    assert!(sandbox.read("in/vocabulary/tokenizer.json") == old);

    assert!(
        sandbox.run("build in -o tokens -t in/vocabulary").stderr.contains("a tokenizer's file")
    );
    sandbox.write("chat/chat_template.jinja", "{{ messages }}");
    sandbox.fails(&format!("{TRAIN} in/a.jsonl -o chat"), 1, &["belongs to another"]);

    sandbox.write("model/special_tokens_map.json", "{}");
    sandbox.fails(&format!("{TRAIN} in/a.jsonl -o model --overwrite"), 1, &["belongs to another"]);
    sandbox.run("build in/a.jsonl -o data");
    sandbox.fails(&format!("{TRAIN} in/a.jsonl -o data --overwrite"), 1, &["holds a dataset"]);
    sandbox.run("verify data");
}

#[test]
fn a_run_that_is_stopped_at_any_write_leaves_one_whole_tokenizer_or_none() {
    let sandbox = sandbox_with(&texts(50, 20));
    let files = |folder: &str| {
        ["tokenizer.json", "tokenizer_config.json"]
            .map(|name| fs::read(sandbox.path(folder).join(name)).ok())
    };
    let (old, new) =
        (format!("{TRAIN} a.jsonl --eos <old>"), format!("{TRAIN} a.jsonl --max-bytes 1G"));
    sandbox.run(&format!("{old} -o old"));
    sandbox.run(&format!("{new} -o new"));
    for fault in ["kill", "full"] {
        let stops = (0..).take_while(|point| {
            sandbox.run(&format!("{old} -o out --overwrite"));
            assert!(files("out") == files("old"));
            let mut run = sandbox.tiny(&format!("{new} -o out --overwrite"));
            let status =
                run.env("TOKMILL_FAIL", format!("{fault}:{point}")).output().unwrap().status;
            let left = files("out");
            assert!(left[0].is_none() || left == files("old") || left == files("new"), "{point}");
            !status.success()
        });
        assert!(stops.count() > 8 && files("out") == files("new"));
    }
}
