use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn converting_gives_the_files_that_building_would() {
    let sandbox = Sandbox::with(&numbered(600));
    sandbox.run("build in.jsonl -o source -f parquet --shuffle none");
    for flags in [
        "--shuffle documents --seed 3 --val 0.1 -f megatron --shard-tokens 5K",
        "--shuffle both --seq-len 128 --pack best-fit -f mds --loss-mask",
        "--shuffle sequences --seq-len 100 --split-by sequence --val 0.2 -f arrayrecord",
        "--shuffle documents --split-by numpy --val 0.1 -f jsonl",
    ] {
        let built = sandbox.json(&format!("build in.jsonl -o built --overwrite {flags}"));
        let converted = sandbox.json(&format!("convert source -o out --overwrite {flags}"));
        for key in ["splits", "side_files", "tokens", "documents", "tokenizer"] {
            assert_eq!(converted[key], built[key], "{flags}");
        }
        assert!(
            sandbox.run(&format!("convert source -o out {flags}")).stdout.contains("already built")
        );
    }
}

#[test]
fn a_split_that_is_loaded_in_many_parts_gives_the_same_files() {
    let sandbox =
        Sandbox::with(&[numbered(300), vec!["long ".repeat(1700)], numbered(100)].concat());
    for source in [
        "--val 0.2",
        "-f megatron --shard-tokens 900 --loss-mask",
        "-f tfrecord --shard-tokens 300",
        "-f npy --seq-len 64 --shard-tokens 1024 --shuffle both",
        "-f mds --seq-len 100 --pack best-fit --loss-mask --shard-tokens 400",
    ] {
        sandbox.run(&format!("build in.jsonl -o source --overwrite {source}"));
        for flags in ["", "--seq-len 0 --shuffle documents"] {
            let job = format!("convert source source --overwrite {flags}");
            sandbox.run(&format!("{job} -o whole"));
            finish(&mut sandbox.tiny(&format!("{job} -o parts -j 3")), 0);
            assert!(sandbox.files("parts") == sandbox.files("whole"), "{source} {flags}");
        }
    }
}

#[test]
fn merging_keeps_splits_order_and_sources_unless_told_otherwise() {
    let (sandbox, texts) = (Sandbox::new(), numbered(90));
    for (name, texts) in [("a", &texts[..30]), ("held", &texts[30..40]), ("b", &texts[40..])] {
        sandbox.write(&format!("{name}.jsonl"), jsonl(texts));
    }
    sandbox.run("build a.jsonl --val-input held.jsonl -o a -f datatrove --shuffle none");
    sandbox.run("build b.jsonl -o b -f tfrecord --shuffle none");
    sandbox.run("convert a b -o out");
    assert_eq!(sandbox.texts("out/train.bin"), [&texts[..30], &texts[40..]].concat());
    assert_eq!(sandbox.texts("out/val.bin"), texts[30..40]);
    assert_eq!(sandbox.json("inspect out --document 31")["source"], "b.jsonl");

    sandbox.run("convert a b -o out --overwrite --val 0.5 --split-by tail");
    assert_eq!(
        [sandbox.ids16("out/train.bin"), sandbox.ids16("out/val.bin")].concat(),
        gpt2(&texts)
    );
    sandbox.run("convert b --val-input a -o out --overwrite");
    assert_eq!(sandbox.texts("out/val.bin"), texts[..40]);
    sandbox.fails("convert a -o a --overwrite", 1, &["is an input"]);
}

#[test]
fn rows_are_kept_with_their_padding_or_packed_anew() {
    let texts = numbered(50);
    let sandbox = Sandbox::with(&texts);
    sandbox.run("build in.jsonl -o rows --shuffle none --seq-len 200 --pack pad --pad !");
    sandbox.run("convert rows rows -o out");
    assert!(sandbox.read("out/train.bin") == sandbox.read("rows/train.bin").repeat(2));
    sandbox.run("convert rows -o out --overwrite --seq-len 0");
    assert_eq!(sandbox.texts("out/train.bin"), texts);
    sandbox.run("convert rows -o out --overwrite --seq-len 7");
    assert_eq!(
        sandbox.ids16("out/train.bin"),
        gpt2(&texts).chunks_exact(7).collect::<Vec<_>>().concat()
    );
}

#[test]
fn different_tokenizers_and_damaged_inputs_are_refused() {
    let sandbox = Sandbox::with(&["one", "two"]);
    for (name, flags) in [("a", ""), ("b", "-t cl100k_base"), ("c", ""), ("text", "-f text")] {
        sandbox.run(&format!("build in.jsonl -o {name} -f datatrove --shuffle none {flags}"));
    }
    sandbox.fails("convert a b -o out", 2, &["a has gpt2, but b has cl100k_base"]);
    sandbox.fails("convert a -t cl100k_base -o out", 2, &["-t is cl100k_base"]);
    sandbox.fails("convert text -o out", 2, &["holds no tokens", "tokmill build"]);
    sandbox.write("c/train/00000_unshuffled.ds.metadata", "EleutherAI/pythia-70m|2\n4\n4.00 T");
    sandbox.fails(
        "convert a/train c/train -t gpt2 -o out",
        2,
        &["c/train has EleutherAI/pythia-70m"],
    );
    sandbox.fails("convert c -o out", 1, &["unshuffled.ds.metadata: has"]);
    assert!(!sandbox.path("out").exists());
}

#[test]
fn separators_that_come_first_begin_documents_also_across_files() {
    let texts = numbered(40);
    let sandbox = Sandbox::with(&texts);
    sandbox.run("build in.jsonl -o shards --preset llmc --shard-tokens 100");
    fs::remove_file(sandbox.path("shards/manifest.json")).unwrap();
    let names: Vec<_> =
        sandbox.list("shards")[1..].iter().map(|name| format!("shards/{name}")).collect();
    for inputs in ["shards/*.bin".into(), names.join(" ")] {
        sandbox.run(&format!("convert {inputs} -t gpt2 -o out -f jsonl --overwrite"));
        assert_eq!(sandbox.read("out/train.jsonl"), jsonl(&texts).as_bytes());
    }
    // As llm.c leaves them, the training shards begin within a document.
    fs::rename(sandbox.path(&names[0]), sandbox.path("shards/data_val_000000.bin")).unwrap();
    for input in ["shards", "shards/*train*"] {
        let frame = &sandbox.json(&format!("inspect {input} -t gpt2"))["tokenizer"];
        assert_eq!([&frame["bos"], &frame["eos"]], [&json!(EOS), &json!(null)]);
    }
}

#[test]
fn bare_files_keep_their_splits_masks_and_frames_however_they_are_named() {
    let (sandbox, texts) = (Sandbox::with(&numbered(40)), numbered(40));
    let build = "build in.jsonl --shuffle none --val 0.3 --loss-mask --seq-len 64 --pack pad";
    let expected = sandbox.json(&format!("{build} -o expected"))["splits"].clone();
    for (format, inputs) in [
        ("megatron", "megatron/*.bin"),
        ("litdata", "litdata/train litdata/val"),
        ("olmo", "olmo/train olmo/val --dtype uint16"),
        ("parquet --name test", "parquet/data"),
    ] {
        sandbox.run(&format!("{build} -f {format} -o {}", inputs.split('/').next().unwrap()));
        let splits =
            &sandbox.json(&format!("convert {inputs} -t gpt2 -o out --overwrite"))["splits"];
        assert!(
            ["train", "val"].iter().all(|split| splits[split]["files"] == expected[split]["files"]),
            "{format}"
        );
    }
    sandbox.run("convert olmo/train -t gpt2 -o out --overwrite -f mds --dtype int32");
    assert!(
        sandbox
            .run("convert olmo/val -t gpt2 -o out --overwrite")
            .stderr
            .contains("written as train")
    );

    sandbox.run("build in.jsonl -o both --shuffle none --bos declared --dtype uint32");
    fs::remove_dir_all(sandbox.path("both/.tokmill")).unwrap();
    sandbox.fails("convert both -o failed", 1, &["-t reads the bare files"]);
    sandbox.run("convert both -t gpt2 --dtype uint32 -o out --overwrite -f jsonl");
    assert_eq!(sandbox.read("out/train.jsonl"), jsonl(&texts).as_bytes());
    sandbox.fails("verify both -t gpt2 --dtype uint16", 1, &["every second id"]);
    sandbox.fails("verify both -t cl100k_base --dtype uint16", 1, &["uint16 cannot hold"]);
    assert!(
        sandbox.run("verify both -t cl100k_base --dtype uint32").stderr.contains("no separator")
    );
}

#[test]
fn a_packing_that_is_asked_for_applies_to_every_input() {
    let sandbox = Sandbox::with(&numbered(30));
    sandbox.run("build in.jsonl -o padded --shuffle none --seq-len 200 --pack pad");
    sandbox.run("build in.jsonl -o joined --shuffle none --seq-len 200");
    sandbox.run("convert padded -o out --pack concat");
    assert_eq!(sandbox.read("out/train.bin"), sandbox.read("joined/train.bin"));
    let [one, other] = ["padded joined", "joined padded"]
        .map(|inputs| sandbox.json(&format!("convert {inputs} -o out --overwrite --pack pad")));
    assert!(
        one["tokens"] == other["tokens"]
            && one["splits"]["train"]["rows"] == one["documents"]["written"]
    );
    assert!(one["run"]["notices"].to_string().contains("joined has documents that were cut"));
}

#[test]
fn the_text_of_dropped_documents_is_not_counted() {
    let sandbox = Sandbox::with(&numbered(50));
    let bytes = sandbox.json("build in.jsonl -o old")["documents"]["text_bytes"].clone();
    sandbox.run("convert old old -o out --dedup exact");
    assert_eq!(sandbox.manifest()["documents"]["text_bytes"], bytes);
}
