//! `--max-documents` and `--max-tokens`.

use std::io::Write;
use std::process::{Command, Stdio};

use parquet::basic::Compression::SNAPPY;
use serde_json::json;

use crate::support::*;
use crate::writers::{compress, parquet, tar};

#[test]
fn limits_are_exact_and_the_same_on_any_number_of_threads() {
    let (sandbox, texts) = (Sandbox::new(), numbered(30_000));
    let inner = texts[10_000..20_000]
        .chunks(1000)
        .map(|texts| ("a.jsonl.gz", compress("gz", jsonl(texts).as_bytes())));
    sandbox.write("c/0.jsonl", jsonl(&texts[..10_000]));
    sandbox.write("c/1.tar", tar(&Vec::from_iter(inner)));
    sandbox.write("c/2.parquet", parquet(&texts[20_000..], 900, SNAPPY));
    sandbox.write("c/3.jsonl", "never reached");
    let long: Vec<_> = texts.iter().filter(|text| text.split(' ').count() >= 4).cloned().collect();
    for documents in [1, 8000, 12_345, 20_001, long.len()] {
        let (expected, mut manifests) = (gpt2(&long[..documents]), Vec::new());
        let one_short = (documents < long.len()).then(|| gpt2(&long[..=documents]).len() - 1);
        let limits = [Some(documents), Some(expected.len()), one_short];
        for (flag, limit) in ["documents", "tokens", "tokens"].into_iter().zip(limits) {
            for (limit, threads) in limit.into_iter().flat_map(|limit| [(limit, 1), (limit, 7)]) {
                sandbox.build(&format!("c --min-words 4 --max-{flag} {limit} -j {threads}"));
                assert!(sandbox.ids16("out/train.bin") == expected, "{flag} {limit} {threads}");
                manifests.push(sandbox.read("out/manifest.json"));
            }
        }
        assert!(manifests.chunks(2).all(|pair| pair[0] == pair[1]));
    }
}

#[test]
fn records_after_the_limit_and_their_errors_do_not_count() {
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl", jsonl(&["", "one", "two", ""]) + "broken\n" + &jsonl(&["three"]));
    sandbox.write("held.jsonl", jsonl(&["x", "y", "z"]));
    assert_eq!(sandbox.built("a.jsonl --max-documents 2 --val-input held.jsonl"), ["one", "two"]);
    assert_eq!(sandbox.texts("out/val.bin"), ["x", "y", "z"]);
    let counts = &sandbox.manifest()["documents"];
    assert_eq!([&counts["read"], &counts["dropped"]], [&json!(6), &json!({"empty": 1})]);
    sandbox.build_fails("a.jsonl --max-documents 3", 1, &["a.jsonl:5: "]);
    sandbox.build_fails("a.jsonl --max-tokens 1", 1, &["raise --max-tokens"]);
}

#[test]
fn an_endless_input_is_read_only_up_to_the_limit() {
    let sandbox = Sandbox::new();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tokmill"));
    command
        .args(["build", "-", "-o", "out", "--max-documents", "50K"])
        .current_dir(sandbox.path(""));
    let mut run = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let (mut pipe, lines) = (run.stdin.take().unwrap(), jsonl(&["again"; 1000]));
    let written = (0..5000).take_while(|_| pipe.write_all(lines.as_bytes()).is_ok()).count();
    drop(pipe);
    assert!(run.wait().unwrap().success() && written < 5000);
    assert_eq!(sandbox.manifest()["documents"]["read"], 50_000);
}
