//! The files that are written, and the folder that they go to.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn the_manifest_has_its_fixed_keys_and_balanced_counts() {
    let sandbox = Sandbox::with(&["Hello world", "", "a<|endoftext|>b"]);
    let summary = sandbox.build("in.jsonl").stdout;
    let manifest = sandbox.manifest();
    for (pointer, value) in [
        ("/format_version", json!(1)),
        ("/format", json!("bin")),
        ("/dtype", json!("uint16")),
        ("/tokenizer/name", json!("gpt2")),
        ("/tokenizer/vocab_size", json!(50257)),
        ("/tokenizer/bos", json!(null)),
        ("/tokenizer/eos", json!(50256)),
        ("/documents/read", json!(3)),
        ("/documents/written", json!(2)),
        ("/documents/dropped", json!({"empty": 1})),
        (
            "/tokens",
            json!({"written": 13, "text": 11, "frame": 2, "padding": 0, "cut": 0, "masked": 0}),
        ),
        ("/splits/train/documents", json!(2)),
        ("/splits/train/tokens", json!(13)),
        ("/splits/train/files/0/path", json!("train.bin")),
        ("/splits/train/files/0/bytes", json!(26)),
        ("/settings/inputs", json!(["in.jsonl"])),
    ] {
        assert_eq!(manifest.pointer(pointer), Some(&value), "{pointer}");
    }
    assert_eq!(sandbox.list("out"), [".tokmill", "manifest.json", "train.bin"]);
    for part in [
        "3 read, 2 written, 1 dropped (empty)",
        "BOS none, EOS \"<|endoftext|>\" (50256)",
        "dtype=np.uint16",
    ] {
        assert!(summary.contains(part), "{summary}");
    }
    assert_eq!(sandbox.json("build in.jsonl -o out --shuffle none")["splits"], manifest["splits"]);
}

#[test]
fn shards_join_to_the_single_file_in_any_type() {
    let mut texts = numbered(30);
    texts.push(texts.concat());
    let (sandbox, ids) = (Sandbox::with(&texts), gpt2(&texts));
    for dtype in ["uint32", "int32"] {
        sandbox.build(&format!("in.jsonl --shard-tokens 0.25K --dtype {dtype} --name web -j 3"));
        let names = &sandbox.list("out")[2..];
        assert_eq!(
            (names.len(), names[1].as_str()),
            (ids.len().div_ceil(250), "web_train_000001.bin")
        );
        for (name, expected) in names.iter().zip(ids.chunks(250)) {
            assert_eq!(sandbox.ids32(&format!("out/{name}")), expected);
        }
        assert_eq!(sandbox.json("inspect out --document 30")["ids"], json!(gpt2(&texts[30..])));
        sandbox.run("verify out");
    }
}

#[test]
fn the_same_command_again_does_nothing_and_any_change_needs_overwrite() {
    let sandbox = Sandbox::with(&["one"]);
    sandbox.run("build in.jsonl -o out");
    let written = || fs::metadata(sandbox.path("out/train.bin")).unwrap().modified().unwrap();
    let first = written();
    assert!(sandbox.run("build in.jsonl -o out -j 1").stdout.contains("already built"));
    sandbox.fails("build in.jsonl -o out --seed 1", 1, &["other settings (seed)", "--overwrite"]);
    sandbox.write("in.jsonl", jsonl(&["another"]));
    sandbox.fails("build in.jsonl -o out", 1, &["a change to the inputs", "--overwrite"]);
    assert_eq!(written(), first);

    sandbox.run("build in.jsonl -o out --overwrite");
    assert_eq!(sandbox.texts("out/train.bin"), ["another"]);
    fs::remove_file(sandbox.path("out/train.bin")).unwrap();
    sandbox.fails("build in.jsonl -o out", 1, &["train.bin: is missing", "--overwrite"]);
}

#[test]
fn overwriting_removes_the_old_dataset_and_nothing_else() {
    let sandbox = Sandbox::with(&numbered(40));
    sandbox.write("out/prepare.py", "mine");
    sandbox.run("build in.jsonl -o out --val 0.3 --shard-tokens 500");
    sandbox.write("bad.jsonl", "bad");
    sandbox.fails("build in.jsonl bad.jsonl -o out --overwrite", 1, &["bad.jsonl:1"]);
    sandbox.run("verify out");

    sandbox.build("in.jsonl");
    assert_eq!(sandbox.list("out"), [".tokmill", "manifest.json", "prepare.py", "train.bin"]);
    assert_eq!(sandbox.list("out/.tokmill"), ["lock", "origins", "stamp", "train.docs"]);
}

#[test]
fn other_peoples_files_are_not_replaced_unasked() {
    let sandbox = Sandbox::with(&["one"]);
    sandbox.write("a/train.bin", "mine");
    sandbox.fails("build in.jsonl -o a", 1, &["train.bin: exists", "--overwrite"]);
    sandbox.write("b/manifest.json", "{\"name\": \"mine\"}");
    sandbox.fails("build in.jsonl -o b --overwrite", 1, &["not written by tokmill"]);
    sandbox.fails("build in.jsonl -o in.jsonl", 1, &["is a file"]);
    assert_eq!([sandbox.list("a"), sandbox.list("b")], [["train.bin"], ["manifest.json"]]);
    assert_eq!(sandbox.read("a/train.bin"), b"mine");
}

#[test]
fn a_manifest_cannot_point_outside_its_folder() {
    let sandbox = Sandbox::with(&["one"]);
    sandbox.build("in.jsonl");
    let mut manifest = sandbox.manifest();
    manifest["splits"]["train"]["files"][0]["path"] = json!("../in.jsonl");
    sandbox.write("out/manifest.json", manifest.to_string());
    sandbox.fails("verify out", 1, &["outside its folder"]);
    assert_eq!(sandbox.built("in.jsonl"), ["one"]);
    assert!(sandbox.path("in.jsonl").exists());
}

#[test]
fn a_second_run_on_the_same_folder_is_refused() {
    let sandbox = Sandbox::with(&["one"]);
    sandbox.build("in.jsonl");
    let lock = fs::File::create(sandbox.path("out/.tokmill/lock")).unwrap();
    lock.lock().unwrap();
    sandbox.fails("build in.jsonl -o out --overwrite", 1, &["another run"]);
    lock.unlock().unwrap();
    sandbox.build("in.jsonl");
}

#[test]
fn a_swap_that_breaks_off_leaves_no_manifest_and_the_next_run_finishes_it() {
    let sandbox = Sandbox::with(&numbered(40));
    sandbox.run("build in.jsonl -o out --val 0.3");
    // A folder in place of an old file makes its removal fail, in the middle of the swap.
    fs::remove_file(sandbox.path("out/val.bin")).unwrap();
    fs::create_dir(sandbox.path("out/val.bin")).unwrap();
    sandbox.fails("build in.jsonl -o out --overwrite", 1, &["val.bin: cannot remove it"]);
    sandbox.fails("verify out", 1, &["no manifest.json"]);

    fs::remove_dir(sandbox.path("out/val.bin")).unwrap();
    assert!(
        sandbox.run("build in.jsonl -o out").stdout.contains("40 documents from an earlier run")
    );
    sandbox.run("verify out");
    assert_eq!(sandbox.texts("out/train.bin").len(), 40);
}

#[cfg(unix)]
#[test]
fn a_write_that_fails_leaves_no_file_that_looks_complete() {
    let sandbox = Sandbox::with(&numbered(60_000));
    let script = "trap '' XFSZ; ulimit -f 500; exec \"$0\" build in.jsonl -o out -j 3";
    let mut shell = assert_cmd::Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_tokmill")]).current_dir(sandbox.path(""));
    assert!(finish(&mut shell, 1).stderr.contains("out/train.bin: cannot write it"));
    assert!(!sandbox.path("out").exists());
}

#[test]
fn an_input_is_never_replaced_or_removed() {
    let sandbox = Sandbox::with(&["one"]);
    sandbox.write("a/train.txt", "Mine");
    sandbox.fails("build a -o a --preset declutr --overwrite", 1, &["train.txt: is an input"]);
    assert_eq!(sandbox.read("a/train.txt"), b"Mine");
    sandbox.build("in.jsonl -f jsonl");
    sandbox.fails("build out/train.jsonl -o out --overwrite", 1, &["train.jsonl: is an input"]);
}

#[test]
fn a_fraction_of_many_digits_is_the_same_setting_on_the_next_run() {
    let sandbox = Sandbox::with(&numbered(50));
    for val in [0.1 + 0.2, 1.0 / 3.0, 2.0 / 7.0, 0.218_913_427_349_812_34] {
        sandbox.run(&format!("build in.jsonl -o out --val {val} --overwrite"));
        assert!(
            sandbox
                .run(&format!("build in.jsonl -o out --val {val}"))
                .stdout
                .contains("already built")
        );
    }
}
