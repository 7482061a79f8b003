//! Weights, epochs, tokenized sources and `--dedup`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::support::*;

/// So many texts that begin with `name`, each of about so many tokens.
fn texts(name: &str, count: usize, tokens: usize) -> Vec<String> {
    (0..count)
        .map(|number| format!("{name} {number}{}", " word".repeat(tokens + number % 7)))
        .collect()
}

fn mix(top: &str, [short, long]: [&str; 2]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("short.jsonl", jsonl(&texts("short", 1000, 40)));
    sandbox.write("long.jsonl", jsonl(&texts("long", 200, 400)));
    let source =
        |name, keys| format!("[[source]]\nname = '{name}'\ninputs = '{name}.jsonl'\n{keys}\n");
    let sources = source("short", short) + &source("long", long);
    sandbox.write("mix.toml", format!("output = 'out'\n{top}\n{sources}"));
    sandbox
}

fn tokens_of(name: &str, texts: &[String]) -> f64 {
    gpt2(&Vec::from_iter(texts.iter().filter(|text| text.starts_with(name)))).len() as f64
}

fn copies(texts: &[String]) -> BTreeMap<&String, usize> {
    let mut copies = BTreeMap::new();
    texts.iter().for_each(|text| *copies.entry(text).or_default() += 1);
    copies
}

#[test]
fn weights_share_out_tokens_and_not_documents() {
    for (top, total) in
        [("", 91_000.0), ("total-tokens = '120K'", 120e3), ("total-tokens = 6e5", 6e5)]
    {
        let sandbox = mix(top, ["weight = 1"; 2]);
        let warned = sandbox.run("build --recipe mix.toml").stderr.contains("beyond four");
        let (train, manifest) = (sandbox.texts("out/train.bin"), sandbox.manifest());
        let [short, long] = ["short", "long"].map(|name| tokens_of(name, &train));
        assert!(
            (short / long - 1.0).abs() < 0.01 && ((short + long) / total - 1.0).abs() < 0.03,
            "{short} {long}"
        );
        assert_eq!(
            [&manifest["sources"][0]["tokens"], &manifest["sources"][1]["tokens"]],
            [short, long]
        );
        assert_eq!(warned, total == 6e5);
        // No document is used twice before each of its source is used once.
        let epochs = manifest["sources"][1]["epochs"].as_f64().unwrap();
        let of_long = copies(&train).into_iter().filter(|(text, _)| text.starts_with("long"));
        assert!(of_long.into_iter().all(|(_, count)| (count as f64 - epochs).abs() < 1.0));
        sandbox.run("verify out --source");
    }
}

#[test]
fn copies_are_spread_through_the_output_and_never_held_out() {
    let sandbox = mix("val = 0.1", ["epochs = 2.5", "epochs = '50%'"]);
    let summary = sandbox.run("build --recipe mix.toml").stdout;
    assert!(summary.contains("2.50 epochs") && summary.contains("0.50 epochs"), "{summary}");
    let [train, val] = ["train", "val"].map(|split| sandbox.texts(&format!("out/{split}.bin")));
    assert!(copies(&val).into_iter().all(|(text, count)| count == 1 && !train.contains(text)));
    let (first, second) = train.split_at(train.len() / 2);
    let twice = Vec::from_iter(copies(&train).into_iter().filter(|&(_, count)| count == 2));
    let apart = twice.iter().filter(|(text, _)| first.contains(text) && second.contains(text));
    assert!((0.4..0.6).contains(&(apart.count() as f64 / twice.len() as f64)));
    assert!(train.chunks(train.len() / 5).take(5).all(|fifth| tokens_of("long", fifth) > 0.0));

    let documents = &sandbox.manifest()["documents"];
    let distinct = copies(&train).len();
    assert_eq!(documents["repeated"], train.len() - distinct);
    assert_eq!(documents["dropped"], json!({"unsampled": 1200 - distinct - val.len()}));
    let bytes: usize = train.iter().chain(&val).map(String::len).sum();
    assert_eq!(documents["text_bytes"], bytes);
}

#[test]
fn with_no_shuffle_each_source_comes_whole_for_each_epoch() {
    let sandbox = mix("shuffle = 'none'", ["epochs = 2", ""]);
    sandbox.run("build --recipe mix.toml");
    let (short, long) = (texts("short", 1000, 40), texts("long", 200, 400));
    assert!(sandbox.texts("out/train.bin") == [&short[..], &short, &long].concat());
}

#[test]
fn a_mix_has_the_same_bytes_for_any_threads_and_memory_and_after_a_crash() {
    let top =
        "val = 0.05\ndedup = 'exact'\ntotal-tokens = '200K'\nseq-len = 512\npack = 'best-fit'";
    let sandbox = mix(top, ["weight = 3", "weight = 1"]);
    sandbox.write("short.jsonl", jsonl(&texts("short", 1000, 40)).repeat(2));
    sandbox.run("build --recipe mix.toml -j 1");
    finish(&mut sandbox.tiny("build --recipe mix.toml -o tiny -j 3"), 0);
    finish(
        sandbox.tiny("build --recipe mix.toml -o crashed").env("TOKMILL_FAIL", "kill:150"),
        KILLED,
    );
    assert!(
        finish(&mut sandbox.tiny("build --recipe mix.toml -o crashed"), 0)
            .stderr
            .contains("resuming")
    );
    assert!(
        sandbox.files("out") == sandbox.files("tiny")
            && sandbox.files("out") == sandbox.files("crashed")
    );
    sandbox.run("verify out");
    assert!(sandbox.run("build --recipe mix.toml").stdout.contains("already built"));
}

#[test]
fn a_tokenized_source_gives_what_its_text_does_and_keeps_its_val() {
    let sandbox = mix("", ["weight = 1", "weight = 2"]);
    sandbox.run("build --recipe mix.toml");
    sandbox.run("build long.jsonl -o long -f megatron --shuffle none");
    let recipe = String::from_utf8(sandbox.read("mix.toml")).unwrap().replace("long.jsonl", "long");
    sandbox.write("mix.toml", recipe);
    sandbox.run("build --recipe mix.toml -o again");
    assert!(sandbox.read("out/train.bin") == sandbox.read("again/train.bin"));
    let source_of =
        |folder| sandbox.json(&format!("inspect {folder} --token 9000"))["source"].clone();
    assert_eq!(source_of("out"), source_of("again"));

    sandbox.run("build long.jsonl -o long --val 0.2 --loss-mask --overwrite");
    sandbox.fails("build --recipe mix.toml -o again", 1, &["--overwrite"]);
    sandbox.run("build --recipe mix.toml -o held");
    let sorted = |path| BTreeSet::from_iter(sandbox.texts(path));
    assert_eq!(sorted("held/val.bin"), sorted("long/val.bin"));
    assert!(sandbox.path("held/masks/train.mask").exists());
    sandbox.run("verify held --source");
    sandbox
        .write("plain.toml", "[[source]]\ninputs = ['long']\n[[source]]\ninputs = ['short.jsonl']");
    sandbox.fails(
        "build --recipe plain.toml -o rows --seq-len 64 --val 0.1 --split-by sequence",
        2,
        &["long has a validation split"],
    );
    sandbox.build_fails(
        "--recipe mix.toml -t cl100k_base",
        2,
        &["source \"long\"", "tokenizers differ"],
    );
    sandbox.build_fails("--recipe mix.toml --min-words 3", 2, &["cannot be cleaned"]);
    sandbox.fails("build --recipe mix.toml -o long --overwrite", 1, &["is an input"]);
}

#[test]
fn a_dry_run_allows_for_the_mix() {
    let sandbox = mix("total-tokens = '2M'\nval = 0.1", ["weight = 1", "epochs = 3"]);
    let (estimate, built) = (
        sandbox.json("build --recipe mix.toml --dry-run"),
        sandbox.json("build --recipe mix.toml"),
    );
    for (key, actual) in
        [("tokens", &built["tokens"]["written"]), ("documents", &built["documents"]["written"])]
    {
        assert!(
            (estimate[key].as_f64().unwrap() / actual.as_f64().unwrap() - 1.0).abs() < 0.03,
            "{estimate}"
        );
    }
}

#[test]
fn dedup_keeps_the_first_of_the_same_cleaned_texts_and_moves_no_other() {
    let sandbox = Sandbox::with(&["b", "a", " b ", "c", "a", "A"]);
    assert_eq!(sandbox.built("in.jsonl --dedup exact --clean trim"), ["b", "a", "c", "A"]);
    assert_eq!(sandbox.manifest()["documents"]["dropped"], json!({"duplicate": 2}));
    assert_eq!(sandbox.json("inspect out --document 1")["line"], 2);
    sandbox.write("val.jsonl", jsonl(&["c", "c"]));
    assert_eq!(
        sandbox.built("in.jsonl --dedup exact --val-input val.jsonl"),
        ["b", "a", " b ", "A"]
    );
    assert_eq!(sandbox.texts("out/val.bin"), ["c"]);

    sandbox.write("in.jsonl", jsonl(&numbered(500)));
    sandbox.run("build in.jsonl -o once");
    finish(&mut sandbox.tiny("build in.jsonl in.jsonl -o twice --dedup exact"), 0);
    assert!(sandbox.read("once/train.bin") == sandbox.read("twice/train.bin"));
    sandbox.run("convert once twice -o merged --dedup exact");
    assert!(sandbox.read("once/train.bin") == sandbox.read("merged/train.bin"));
}

#[test]
fn dedup_holds_across_sources() {
    let sandbox = mix("dedup = 'exact'", ["", ""]);
    sandbox.write("long.jsonl", jsonl(&[texts("short", 30, 40), texts("long", 5, 9)].concat()));
    let sources = &sandbox.json("build --recipe mix.toml")["sources"];
    assert_eq!(
        [&sources[0]["dropped"], &sources[1]["dropped"]],
        [&json!({}), &json!({"duplicate": 30})]
    );
}

#[test]
fn a_mix_that_cannot_be_made_says_why() {
    for (top, keys, status, words) in [
        ("", ["weight = 1", ""], 2, "source \"long\": has no weight"),
        ("", ["weight = 1\nepochs = 2", ""], 2, "both a weight and epochs"),
        ("", ["weight = 0", "weight = 1"], 2, "above 0"),
        ("", ["epochs = nan", ""], 2, "above 0"),
        ("total-tokens = 5", ["", ""], 2, "there are none"),
        ("total-tokens = 5", ["weight = 1", "epochs = 1"], 2, "leaves none"),
        ("total-tokens = '1T'", ["weight = 1"; 2], 2, "the limit is 1000"),
        ("total-tokens = 200", ["weight = 1"; 2], 1, "each of its documents is longer"),
        ("", ["", "min-words = 1000"], 1, "source \"long\" has nothing to train on"),
        ("val = 0.1\nseq-len = 8\nsplit-by = 'sequence'", ["epochs = 2", ""], 2, "both splits"),
        ("format = 'text'", ["weight = 1"; 2], 2, "holds text"),
        ("inputs = 'short.jsonl'", ["", ""], 2, "both sources and other inputs"),
    ] {
        mix(top, keys).build_fails("--recipe mix.toml", status, &[words]);
    }
}

#[test]
fn dedup_keeps_or_drops_the_parts_of_a_document_together() {
    let sandbox = Sandbox::with(&numbered(100));
    let whole = sandbox.json("build in.jsonl -o whole")["tokens"]["written"].clone();
    sandbox.run("build in.jsonl -o cut --seq-len 16 --pack best-fit");
    for inputs in ["whole cut", "cut whole", "cut cut"] {
        let merged =
            sandbox.json(&format!("convert {inputs} -o out --seq-len 0 --dedup exact --overwrite"));
        assert_eq!(merged["tokens"]["written"], whole, "{inputs}");
    }
}

#[test]
fn repeated_documents_are_not_divided_between_the_splits() {
    let sandbox = Sandbox::with(&numbered(50));
    sandbox.write("mix.toml", "[[source]]\ninputs = ['in.jsonl']\nepochs = 2");
    sandbox.run("build --recipe mix.toml -o mixed");
    let job = "convert mixed -o out --val 0.2 --split-by numpy";
    sandbox.fails(job, 2, &["copies in both splits", "--dedup exact"]);
    assert_eq!(sandbox.json(&format!("{job} --dedup exact"))["documents"]["written"], 50);
}
