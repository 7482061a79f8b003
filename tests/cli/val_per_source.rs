//! `--val-per-source`.

use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

use crate::support::*;

const NAMES: [&str; 3] = ["web", "old-books", "code"];

fn texts_of(name: &str) -> Vec<String> {
    let count = 150 * name.len();
    numbered(count).iter().map(|text| format!("{name}: {text}")).collect()
}

fn recipe(names: &[&str]) -> String {
    let source = |(at, name)| format!("[[source]]\nname = '{name}'\ninputs = '{at}.jsonl'\n");
    format!("val = 0.2\n{}", String::from_iter(names.iter().enumerate().map(source)))
}

fn mix() -> Sandbox {
    let sandbox = Sandbox::new();
    for (at, name) in NAMES.iter().enumerate() {
        sandbox.write(&format!("{at}.jsonl"), jsonl(&texts_of(name)));
    }
    sandbox.write("mix.toml", recipe(&NAMES));
    sandbox
}

/// The data files of a source's validation in `out`.
fn files_of(sandbox: &Sandbox, name: &str) -> Vec<Value> {
    let manifest = sandbox.manifest();
    let files = manifest["splits"]["val"]["files"].as_array().unwrap().iter();
    files.filter(|file| file["source"] == name).cloned().collect()
}

#[test]
fn each_file_has_its_source_of_the_usual_validation_and_training_is_the_same() {
    let sandbox = mix();
    for shuffle in ["documents", "none"] {
        let job = format!("build --recipe mix.toml --shuffle {shuffle} --overwrite");
        sandbox.run(&format!("{job} -o joined"));
        let summary = sandbox.run(&format!("{job} -o out --val-per-source")).stdout;
        assert!(sandbox.read("out/train.bin") == sandbox.read("joined/train.bin"));
        let joined = sandbox.texts("joined/val.bin");
        for name in NAMES {
            let file = format!("val_{}.bin", name.replace('-', "_"));
            let own = Vec::from_iter(joined.iter().filter(|text| text.starts_with(name)).cloned());
            assert!(own.len() > 50 && sandbox.texts(&format!("out/{file}")) == own);
            assert!(summary.contains(&format!("tokens in {file}\n")), "{summary}");
        }
        assert!(!sandbox.path("out/val.bin").exists());
        sandbox.run("verify out --source");
    }
}

#[test]
fn no_file_or_row_has_two_sources_in_any_format_or_packing() {
    let sandbox = mix();
    let choices: [&[&str]; 4] = [
        &["", "--seq-len 64", "--seq-len 64 --pack best-fit", "--seq-len 40 --shuffle both"],
        &["", "--seq-len 64 --tail pad", "--seq-len 64 --pack pad --shuffle sequences"],
        &["--shard-tokens 640", "--shard-tokens 1920"],
        &["-j 1", "-j 2", "-j 5"],
    ];
    let config = Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(3),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..Config::default()
    };
    let strategy = (choices.map(select), select(&FORMATS[..]));
    let outcome =
        TestRunner::new(config).run(&strategy, |([rows, other_rows, shards, threads], format)| {
            let rows = if rows.is_empty() { other_rows } else { rows };
            let job = format!(
                "build --recipe mix.toml --val-per-source --overwrite -f {format} {rows} {shards}"
            );
            finish(&mut sandbox.tiny(&format!("{job} -o out {threads}")), 0);
            sandbox.run(&format!("{job} -o plain"));
            assert!(sandbox.files("out") == sandbox.files("plain"), "{job}");
            sandbox.run("verify out");

            let (dataset, mut start) = (tokmill::Dataset::open(sandbox.path("out")).unwrap(), 0);
            let mut ends = Vec::new();
            for name in NAMES {
                let files = files_of(&sandbox, name);
                let has_name =
                    |file: &Value| file["path"].as_str().unwrap().contains(&name.replace('-', "_"));
                assert!(!files.is_empty() && files.iter().all(has_name), "{job}: {files:?}");
                start += files.iter().map(|file| file["tokens"].as_u64().unwrap()).sum::<u64>();
                ends.push(start);
            }
            let val = &dataset.manifest().splits[&tokmill::Split::Val];
            assert_eq!(start, val.tokens);
            for number in 0..val.documents {
                let document = dataset.document(tokmill::Split::Val, number).unwrap();
                let [first, last] = [document.tokens.start, document.tokens.end - 1]
                    .map(|token| ends.partition_point(|&end| end <= token));
                assert!(first == last && document.source == format!("{first}.jsonl"), "{job}");
            }
            Ok(())
        });
    outcome.unwrap();
}

#[test]
fn a_folder_of_shards_has_a_list_of_its_own() {
    let sandbox = mix();
    for (format, key) in [("mds", "shards"), ("litdata", "chunks")] {
        sandbox.run(&format!(
            "build --recipe mix.toml -o out --overwrite --val-per-source -f {format} --shard-tokens 999"
        ));
        for name in ["web", "code"] {
            let list: Value =
                serde_json::from_slice(&sandbox.read(&format!("out/val_{name}/index.json")))
                    .unwrap();
            let shards = list[key].as_array().unwrap().len();
            assert!(shards > 1 && shards == files_of(&sandbox, name).len());
        }
    }
}

#[test]
fn untokenized_validation_is_read_back_from_each_file() {
    let sandbox = mix();
    for format in ["text", "jsonl", "text-parquet"] {
        sandbox.run(&format!(
            "build --recipe mix.toml -o out --overwrite --val-per-source -f {format}"
        ));
        let dataset = tokmill::Dataset::open(sandbox.path("out")).unwrap();
        let mut number = 0;
        for name in NAMES {
            let texts = texts_of(name);
            for _ in 0..files_of(&sandbox, name)[0]["records"].as_u64().unwrap() {
                let line = dataset.document(tokmill::Split::Val, number).unwrap().line as usize;
                assert_eq!(dataset.text(tokmill::Split::Val, number).unwrap(), texts[line - 1]);
                number += 1;
            }
        }
        assert_eq!(number, dataset.manifest().splits[&tokmill::Split::Val].documents);
        sandbox.run("verify out");
    }
}

#[test]
fn an_empty_document_stays_in_the_file_of_its_source() {
    let sandbox = Sandbox::new();
    for (at, texts) in [["a", "", ""], ["", "b", ""]].iter().enumerate() {
        sandbox.write("held.jsonl", jsonl(texts));
        sandbox.write("in.jsonl", jsonl(&["train"]));
        sandbox.run(&format!(
            "build in.jsonl --val-input held.jsonl -o {at} --keep-empty --eos none --shuffle none"
        ));
    }
    sandbox.write("mix.toml", "[[source]]\ninputs = '0'\n[[source]]\ninputs = '1'");
    sandbox.run(
        "build --recipe mix.toml -o out --val-per-source -f parquet --shuffle none --eos none",
    );
    for name in ["1", "2"] {
        let files = files_of(&sandbox, name);
        assert!(files.len() == 1 && files[0]["records"] == 3, "{files:?}");
    }
}

#[test]
fn convert_joins_the_sources_and_keeps_no_row_of_padding_alone() {
    let sandbox = mix();
    sandbox.run(
        "build --recipe mix.toml -o chunks --val-per-source -f litpkds --seq-len 64 --tail pad --shard-tokens 6400",
    );
    assert!(sandbox.run("convert chunks -o out -f bin").stderr.contains("which convert joins"));
    let ids = sandbox.ids16("out/val.bin");
    let padded_rows = ids.chunks(64).filter(|row| row.iter().all(|&id| id == EOS)).count();
    assert!(ids.len() > 6400 && padded_rows == 0);
    sandbox.run("verify out");
}

#[test]
fn a_manifest_that_gives_a_file_to_another_source_fails_verify() {
    let sandbox = mix();
    sandbox.run("build --recipe mix.toml -o out --val-per-source --shard-tokens 999");
    let mut manifest = sandbox.manifest();
    let last = files_of(&sandbox, "web").len() - 1;
    manifest["splits"]["val"]["files"][last]["source"] = "old-books".into();
    sandbox.write("out/manifest.json", manifest.to_string());
    sandbox.fails("verify out", 1, &["contradicts the files", "old-books"]);
}

#[test]
fn what_cannot_be_kept_apart_is_refused() {
    let sandbox = mix();
    let job = "--recipe mix.toml --val-per-source";
    for (flags, problem) in [
        ("--val 0", "there is none"),
        ("--val 0 --val-input 0.jsonl", "is of no source"),
        ("--seq-len 64 --split-by sequence", "several sources"),
        ("--preset nanochat", "would train on"),
    ] {
        sandbox.build_fails(&format!("{job} {flags}"), 2, &[problem]);
    }
    sandbox.build_fails("0.jsonl --val 0.1 --val-per-source", 2, &["no sources"]);
    sandbox.fails(&format!("build -o out {job} --val 100"), 1, &["has no document for validation"]);
    sandbox.fails(
        &format!("build -o out {job} --seq-len 4000"),
        1,
        &["source \"web\" has less than 4,000 tokens", "--tail pad"],
    );
    for (names, problem) in [
        (["web", "Pretraining"], "\"train\" in its name"),
        (["my web", "My-Web"], "named as those of \"my web\""),
        (["web", &"w".repeat(101)], "over 100 bytes"),
    ] {
        sandbox.write("mix.toml", recipe(&names));
        sandbox.build_fails(job, 2, &[problem, "another name"]);
    }
}

#[test]
fn a_build_without_the_flag_names_it_as_the_difference() {
    let sandbox = mix();
    sandbox.run("build --recipe mix.toml -o out --val-per-source");
    sandbox.fails("build --recipe mix.toml -o out", 1, &["other settings (val-per-source)"]);
}
