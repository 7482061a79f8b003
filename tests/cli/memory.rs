//! `--memory` and spilling. `tests/interop/run scale` measures the peak on large inputs.

use crate::support::*;
use crate::writers::{compress, parquet, tar};

#[track_caller]
fn spills_to_the_same_files(sandbox: &Sandbox, job: &str) {
    sandbox.run(&format!("{job} -o kept --overwrite"));
    finish(&mut sandbox.tiny(&format!("{job} -o spilled --overwrite -j 3")), 0);
    assert!(sandbox.files("spilled") == sandbox.files("kept"), "{job}");
}

#[test]
fn every_format_has_the_same_bytes_from_disk_as_from_memory() {
    let sandbox = Sandbox::with_files(7, 150);
    for format in FORMATS.into_iter().chain(["text", "jsonl"]) {
        let flags = match format {
            "text" | "jsonl" => &[""][..],
            "litpkds" => &["--shard-tokens 3000 --tail pad"],
            _ => &["", "--shard-tokens 9000 --seq-len 100 --pack best-fit --loss-mask"],
        };
        for flags in flags {
            spills_to_the_same_files(&sandbox, &format!("build in --val 0.1 -f {format} {flags}"));
        }
    }
}

#[test]
fn every_way_to_split_shuffle_and_pack_has_the_same_bytes_from_disk() {
    let sandbox = Sandbox::with_files(7, 150);
    let long = numbered(900).concat();
    sandbox.write("in/long.txt", &long);
    sandbox.write("in/odd.jsonl", jsonl(&["", "x", ""]) + &"broken\n".repeat(80));
    for flags in [
        "--shuffle none",
        "--val 5000 --keep-empty --eos none",
        "--val 0.3 --split-by tail",
        "--val 0.1 --split-by numpy",
        "--val 0.1 --split-by sequence --seq-len 33 --shuffle both",
        "--val-input in/3.jsonl --seq-len 700 --pack pad --shuffle sequences",
        "--max-tokens 20000 -t o200k_base",
        "-t char --seq-len 90 --tail pad --pad ~ --loss-mask",
    ] {
        spills_to_the_same_files(&sandbox, &format!("build in --on-error skip {flags}"));
    }
    sandbox.run("build in -o rows --on-error skip --val 0.1 --seq-len 50 --tail pad --loss-mask");
    for flags in ["", "--shuffle sequences", "--seq-len 0 --shuffle documents", "-f jsonl"] {
        spills_to_the_same_files(&sandbox, &format!("convert rows rows {flags}"));
    }
}

#[cfg(unix)]
#[test]
fn few_files_are_open_however_many_there_are() {
    let sandbox = Sandbox::with_files(300, 30);
    let job = "build in --shard-tokens 1000 --val 0.1 -j 4 -o";
    sandbox.run(&format!("{job} kept"));
    let mut shell = assert_cmd::Command::new("sh");
    shell.args([
        "-c",
        &format!("ulimit -n 40 && exec \"$0\" {job} spilled"),
        env!("CARGO_BIN_EXE_tokmill"),
    ]);
    finish(shell.env("TOKMILL_TINY", "1").current_dir(sandbox.path("")), 0);
    assert!(sandbox.files("spilled") == sandbox.files("kept") && sandbox.list("kept").len() > 300);
}

/// Follows the hints from `--memory 1M` on, and returns the errors on the way.
fn errors_until_it_fits(sandbox: &Sandbox, job: &str) -> Vec<String> {
    let (mut errors, mut memory) = (Vec::new(), "1M".to_owned());
    loop {
        let run = sandbox
            .command(&format!("build -o out --overwrite -j 2 {job} --memory {memory}"))
            .output()
            .unwrap();
        if run.status.success() {
            return errors;
        }
        let said = String::from_utf8(run.stderr).unwrap();
        let (_, hint) = said.split_once("pass --memory ").unwrap_or_else(|| panic!("{said}"));
        memory = hint.split(' ').next().unwrap().into();
        errors.push(said);
        assert!(errors.len() < 5, "{errors:?}");
    }
}

#[test]
fn what_does_not_fit_is_refused_with_a_size_that_does() {
    let (sandbox, text) = (Sandbox::with(&["short"]), numbered(150_000).concat());
    let errors = errors_until_it_fits(&sandbox, "in.jsonl");
    assert!(errors.len() == 1 && errors[0].contains("--memory 1M is too little"), "{errors:?}");

    let lines = jsonl(&["short", &text]);
    let mut long_window = zstd::Encoder::new(Vec::new(), 1).unwrap();
    long_window.window_log(27).unwrap();
    std::io::Write::write_all(&mut long_window, jsonl(&numbered(200_000)).as_bytes()).unwrap();
    for (name, content, expected) in [
        ("a.txt", text.clone().into_bytes(), "a.txt: a document does not fit in --memory"),
        ("a.jsonl.gz", compress("gz", lines.as_bytes()), "a.jsonl.gz: a document does not fit"),
        ("a.tar", tar(&[("a.jsonl", &lines)]), "a.tar/a.jsonl: a document does not fit"),
        (
            "a.parquet",
            parquet(&[&text], 1, parquet::basic::Compression::UNCOMPRESSED),
            "a page of its rows does not fit",
        ),
        (
            "a.jsonl.zst",
            long_window.finish().unwrap(),
            "the window of its compression does not fit",
        ),
    ] {
        sandbox.write(name, content);
        let errors = errors_until_it_fits(&sandbox, &format!("{name} --on-error skip"));
        assert!(errors.get(1).is_some_and(|error| error.contains(expected)), "{name}: {errors:?}");
        assert_eq!(sandbox.manifest()["documents"]["dropped"], serde_json::json!({}));
    }
}

#[test]
fn more_threads_than_the_memory_allows_are_not_started() {
    let sandbox = Sandbox::with(&["one"]);
    assert!(sandbox.build("in.jsonl -j 64 --memory 100M").stderr.contains("using 2 threads"));
}

#[cfg(unix)]
#[test]
fn threads_give_way_to_the_limit_on_open_files() {
    let sandbox = Sandbox::with_files(100, 20);
    let script = "ulimit -n 64 && exec \"$0\" build in -o out -j 100";
    let mut shell = assert_cmd::Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_tokmill")]).current_dir(sandbox.path(""));
    assert!(finish(&mut shell, 0).stderr.contains("using 16 threads"));
}
