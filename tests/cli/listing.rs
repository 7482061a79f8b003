//! Which files are read, and in what order.

use crate::support::*;
use crate::writers::compress;

fn with_files(names: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    for name in names {
        sandbox.write(name, if name.contains(".json") { jsonl(&[name]) } else { name.to_string() });
    }
    sandbox
}

#[test]
fn inputs_keep_their_given_order_and_a_folder_is_in_byte_order() {
    let sorted =
        ["c/10.txt", "c/9.txt", "c/Z.md", "c/a-b.txt", "c/a.jsonl", "c/a/b.txt", "c/é.txt"];
    let sandbox = with_files(&[&sorted[..], &["z.txt"]].concat());
    assert_eq!(sandbox.built("z.txt c z.txt"), [&["z.txt"], &sorted[..], &["z.txt"]].concat());
}

#[test]
fn globs_are_expanded_as_a_shell_would() {
    let sandbox = with_files(&["a.txt", "c/.h.txt", "c/b.txt", "c/d/e.txt", "c/f.md", "c/[x].txt"]);
    assert_eq!(sandbox.built("*.txt"), ["a.txt"]);
    assert_eq!(sandbox.built("c/?.{txt,md}"), ["c/b.txt", "c/f.md"]);
    assert_eq!(sandbox.built("**/[a-e].txt"), ["a.txt", "c/b.txt", "c/d/e.txt"]);
    assert_eq!(sandbox.built("c/d*"), ["c/d/e.txt"]);
    assert_eq!(sandbox.built("c/.*.txt c/[x].txt"), ["c/.h.txt", "c/[x].txt"]);
    sandbox.build_fails("c/*.jsonl", 1, &["c/*.jsonl: matches no file"]);
    sandbox.build_fails("nowhere/*.txt", 1, &["matches no file"]);
}

#[test]
fn a_datasets_own_files_are_passed_over_and_reported() {
    let others = ["c/README.md", "c/.gitattributes", "c/dataset_info.json", "c/prepare.py"];
    let sandbox = with_files(&[&others[..], &["c/a.jsonl", "c/.git/x.txt"]].concat());
    let notes = sandbox.build("c").stderr;
    assert_eq!(sandbox.texts("out/train.bin"), ["c/a.jsonl"]);
    assert!(others.iter().all(|name| notes.contains(name)), "{notes}");
    assert_eq!(sandbox.built("c/README.md"), ["c/README.md"]);

    with_files(&["c/a.py"]).build_fails(
        "c",
        1,
        &["holds no file to read", "c/a.py", "--input-format"],
    );
}

#[test]
fn a_folder_of_several_splits_is_refused_with_the_command_that_reads_them_apart() {
    let sandbox = Sandbox::new();
    for split in ["train", "validation"] {
        sandbox
            .write(&format!("c/x-{split}.0.json.gz"), compress("gz", jsonl(&[split]).as_bytes()));
    }
    sandbox.build_fails("c", 1, &["tokmill build 'c/*train*' --val-input 'c/*validation*'"]);
    for arguments in
        ["c/*train* --val-input c/*validation*", "c --val-input c/x-validation.0.json.gz"]
    {
        assert_eq!(sandbox.built(arguments), ["train"]);
        assert_eq!(sandbox.texts("out/val.bin"), ["validation"]);
    }
    assert_eq!(sandbox.built("c/*.gz"), ["train", "validation"]);

    with_files(&["c/Train/a.jsonl", "c/Test/a.jsonl"]).build_fails(
        "c",
        1,
        &["'c/Train*' --val-input 'c/Test*'"],
    );
    assert_eq!(
        with_files(&["c/train to Kew.txt", "c/test.txt", "c/contest.jsonl", "c/train.jsonl"])
            .built("c")
            .len(),
        4
    );
}

#[test]
fn an_output_folder_among_the_inputs_is_never_read() {
    let sandbox = with_files(&["c/a.txt"]);
    for (input, output) in [("c", "c/out"), ("c/**", "c/out"), ("c --input-format text", "c/out")] {
        let build = format!("build {input} -o {output}");
        sandbox.run(&format!("{build} --overwrite"));
        assert_eq!(sandbox.texts("c/out/train.bin"), ["c/a.txt"]);
        assert!(sandbox.run(&build).stdout.contains("already built"));
    }
    let sandbox = with_files(&["a.txt"]);
    sandbox.run("build . -o .");
    assert!(sandbox.run("build . -o .").stdout.contains("already built"));
}

#[cfg(unix)]
#[test]
fn links_are_followed_and_a_broken_one_is_an_error() {
    let sandbox = with_files(&["blobs/1", "c/a.txt"]);
    std::os::unix::fs::symlink("../blobs/1", sandbox.path("c/b.txt")).unwrap();
    assert_eq!(sandbox.built("c"), ["c/a.txt", "blobs/1"]);
    std::os::unix::fs::symlink("gone", sandbox.path("c/d.txt")).unwrap();
    sandbox.build_fails("c", 1, &["c/d.txt"]);
    sandbox.build_fails("c/*.txt", 1, &["c/d.txt"]);
}

#[test]
fn include_and_exclude_make_a_checkout_a_corpus() {
    let files =
        ["r/.ci/a.py", "r/README.md", "r/data.jsonl", "r/src/A.PY", "r/src/tests/t.py", "r/z.py"];
    let sandbox = with_files(&files);
    assert_eq!(
        sandbox.built("r --include *.py --include *.md"),
        [files[1], files[3], files[4], files[5]]
    );
    for exclude in ["tests", "src/tests/", "tests/*.py", "r/src/tests", "t.*"] {
        assert_eq!(
            sandbox.built(&format!("r --include *.py --exclude {exclude}")),
            [files[3], files[5]]
        );
    }
    assert_eq!(sandbox.built("r --include .ci --include /*.py"), [files[0], files[5]]);
    assert_eq!(
        sandbox.built("r/z.py r --include *.jsonl --exclude *.py --input-format lines")[0],
        files[5]
    );
    sandbox.build_fails("r --include *.rs", 1, &["holds no file to read", "--include"]);
}

#[test]
fn a_list_of_inputs_reads_the_same_however_it_was_saved() {
    let sandbox = with_files(&["b c.txt", "a.txt", "d/e.txt"]);
    let typed = "\u{feff}# mine\r\n\"b c.txt\"\r\n\r\n  d  \r\n?.txt";
    for list in ["b c.txt\nd\na.txt\n".into(), typed.into(), utf16(typed, u16::to_le_bytes)] {
        sandbox.write("list", list);
        assert_eq!(sandbox.built("@list"), ["b c.txt", "d/e.txt", "a.txt"]);
    }
    sandbox.write("list", "a.txt\ngone.txt");
    sandbox.build_fails("@list", 1, &["gone.txt: no such file or folder (listed at list:2)"]);
}

#[test]
fn a_folder_of_several_configurations_says_which_exist() {
    let sandbox = with_files(&["c/de/train-0.jsonl", "c/en/train-0.jsonl"]);
    sandbox.build_fails("c", 1, &["several configurations: de, en", "as in c/de;", "c/de c/en"]);
    assert_eq!(sandbox.built("c/*").len(), 2);
    sandbox.build_fails("c --include *.jsonl", 1, &["several configurations"]);
    assert!(sandbox.build("c --include *").stderr.contains("all are read together"));

    let sandbox =
        with_files(&["c/big/0.jsonl", "c/small/0.jsonl", "c/small/x.jsonl", "c/raw.jsonl"]);
    let big = "- config_name: large\n  data_files: big/*\n";
    let small = "- config_name: 2024\n  data_files:\n  - split: train\n    path: [small/0*]\n  - split: test\n    path: small/x*\n";
    let declare = |configurations: &str| {
        sandbox.write("c/README.md", format!("---\nconfigs:\n{configurations}---\n# C"))
    };
    declare(&format!("{big}{small}"));
    sandbox.build_fails("c", 1, &["large (big/*), 2024 (small/0*)", "tokmill build 'c/big/*'"]);
    declare(small);
    sandbox.build_fails(
        "c",
        1,
        &["several splits: train, test", "'c/small/0*' --val-input 'c/small/x*'"],
    );
    declare(big);
    assert!(sandbox.build("c").stderr.contains("3 files as in no configuration"));
    assert_eq!(sandbox.texts("out/train.bin"), ["c/big/0.jsonl"]);
}

#[test]
fn splits_are_known_whatever_else_their_names_hold() {
    for [train, test] in [
        ["c/training_data/train.jsonl", "c/training_data/test.jsonl"],
        ["c/sft_training_train.jsonl", "c/sft_training_test.jsonl"],
        ["c/trainSet.jsonl", "c/testSet.jsonl"],
        ["c/train/dev_notes.jsonl", "c/test/dev_notes.jsonl"],
    ] {
        let sandbox = with_files(&[train, test]);
        let refusal = finish(&mut sandbox.command("build c -o out"), 1).stderr.replace('\'', "");
        assert_eq!(sandbox.built(refusal.split_once("tokmill build ").unwrap().1.trim()), [train]);
        assert_eq!(sandbox.texts("out/val.bin"), [test]);
        let exclude = refusal.split_once("--exclude ").unwrap().1.split(',').next().unwrap();
        assert_eq!(sandbox.built(&format!("c --exclude {exclude}")), [train]);
    }
    with_files(&["c/train.tgz", "c/test.zip"]).build_fails("c", 1, &["several splits"]);
}

#[test]
fn what_may_be_a_mistake_is_pointed_out() {
    for files in [
        ["c/00.jsonl", "c/blood_test_results.jsonl"],
        ["c/train_text.txt", "c/val_data.txt"],
        ["c/corpus.txt", "c/valid.txt"],
    ] {
        let notes = with_files(&files).build("c").stderr;
        assert!(notes.contains("splits may be mixed in c"), "{notes}");
    }
    assert_eq!(
        with_files(&["c/a.py", "c/a.md", "c/test_a.py"]).build("c --include *.*").stderr,
        ""
    );
    with_files(&["c/a-0-of-1.jsonl", "c/a-0-of-2.jsonl"]).build_fails(
        "c",
        1,
        &["several saves", "--exclude"],
    );
}

#[test]
fn a_reading_flag_that_has_no_effect_is_refused() {
    let sandbox = with_files(&["c/a.txt", "d/a.txt", "d/b.txt"]);
    for (flags, expected) in [
        ("--exclude a,b", "--exclude \"a,b\" matched nothing"),
        ("--text-field body", "--text-field had no effect"),
        ("--text-field body --dry-run", "--text-field had no effect"),
    ] {
        sandbox.build_fails(&format!("c {flags}"), 2, &[expected]);
    }
    // A flag holds for every source, and is meant for some.
    sandbox.write("mix.toml", "[[source]]\ninputs = ['c']\n[[source]]\ninputs = ['d']");
    assert_eq!(sandbox.built("--recipe mix.toml --exclude b.txt"), ["c/a.txt", "d/a.txt"]);
}

#[test]
fn a_dataset_built_earlier_is_an_input_only_when_named() {
    let sandbox = with_files(&["c/a.txt"]);
    sandbox.run("build c -o c/clean -f jsonl");
    assert_eq!([sandbox.built("c"), sandbox.built("c/clean")], [["c/a.txt"]; 2]);
}

#[test]
fn a_readme_that_would_take_forever_to_load_declares_nothing() {
    let sandbox = with_files(&["c/a.txt"]);
    let doubling: String = (1..60).map(|n| format!("- &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    for yaml in [format!("- &a0 x\n{doubling}"), "- ".repeat(100_000)] {
        sandbox.write("c/README.md", format!("---\nconfigs:\n{yaml}\n---\n"));
        assert_eq!(sandbox.built("c"), ["c/a.txt"]);
    }
}

#[test]
fn what_would_leak_repeat_or_lose_documents_is_refused_unless_it_is_named() {
    for (files, expected) in [
        (&["c/x-train.txt", "c/x-valid.txt"][..], "several splits"),
        (&["c/00.jsonl", "c/test.jsonl"], "holds test.jsonl among other files"),
        (&["c/a.json", "c/a.jsonl"], "may be the same documents"),
        (&["c/a-0-of-2.jsonl"], "only 1 of the shards"),
        (&["c/a-007-of-2000.jsonl"], "only 1 of the shards"),
        (&["c/a-1-of-2000.jsonl", "c/a-7-of-2000.jsonl"], "only 2 of the shards"),
    ] {
        let sandbox = with_files(files);
        sandbox.build_fails("c", 1, &[expected]);
        assert_eq!(sandbox.built("c/*"), files);
    }
    let sandbox = with_files(&[
        "c/train-0-of-3.jsonl",
        "c/train-1-of-3.jsonl",
        "c/val-0-of-1.jsonl",
        "c/x.jsonl",
    ]);
    for flags in ["", "--include *.jsonl", "--exclude x.jsonl --val-input c/val-0-of-1.jsonl"] {
        sandbox.build_fails(&format!("c {flags}"), 1, &["only 2 of the shards"]);
    }
    let years = ["c/best-10-of-2020.txt", "c/best-10-of-2021.txt"];
    assert_eq!(with_files(&years).built("c"), years);
    let sandbox = with_files(&["c/a-0-of-2.jsonl", "c/a-1-of-2.jsonl"]);
    for flags in ["--exclude a-1*", "--val-input c/a-1-of-2.jsonl"] {
        assert_eq!(sandbox.built(&format!("c {flags}")), ["c/a-0-of-2.jsonl"]);
    }
    let sandbox = with_files(&["c/train.jsonl", "c/test.jsonl"]);
    sandbox.build_fails("c --include *.jsonl", 1, &["several splits"]);
}

#[test]
fn a_glob_that_matches_nothing_is_refused_before_anything_is_read() {
    let sandbox = Sandbox::new();
    sandbox.write("c/a.jsonl", "broken");
    sandbox.build_fails("c --exclude tset*", 2, &["matched nothing"]);
}

#[test]
fn the_hint_for_declared_splits_keeps_each_on_its_side() {
    let splits = ["test_gen", "test_sft", "train_sft", "train_gen"];
    let files = splits.map(|split| format!("c/data/{split}-0.jsonl"));
    let sandbox = with_files(&files.each_ref().map(String::as_str));
    let entries = splits.map(|split| format!("  - split: {split}\n    path: data/{split}-*\n"));
    let card =
        format!("---\nconfigs:\n- config_name: default\n  data_files:\n{}---\n", entries.concat());
    sandbox.write("c/README.md", card);
    let refusal = finish(&mut sandbox.command("build c -o out"), 1).stderr.replace('\'', "");
    assert_eq!(sandbox.built(refusal.split_once("tokmill build ").unwrap().1.trim()), [&*files[2]]);
    assert_eq!(sandbox.texts("out/val.bin"), [&*files[1]]);
}

#[test]
fn json_lines_with_no_extension_are_not_read_as_plain_text() {
    let sandbox = Sandbox::new();
    sandbox.write("c/AA/wiki_00", jsonl(&["one", "two"]));
    sandbox.build_fails("c", 1, &["holds no file to read", "--input-format"]);
    sandbox.build_fails("c --include wiki_*", 1, &["c/AA/wiki_00", "--input-format jsonl"]);
    for json in ["\n{ \"text\": \"a\" }\n", "[{\"text\": \"a\"}]"] {
        sandbox.write("d/data", json);
        sandbox.build_fails("d --include data", 1, &["--input-format jsonl"]);
    }
    assert_eq!(sandbox.built("c --input-format jsonl"), ["one", "two"]);
    assert_eq!(sandbox.built("c --input-format text"), [jsonl(&["one", "two"])]);
}
