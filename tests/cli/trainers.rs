//! Trainers' presets, `--context`, and conversations in rows. Real trainers are in tests/interop.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, UInt8Type};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::conversations::*;
use crate::support::*;

const CHAT: &str = "in.jsonl --chat-template t.jinja";

fn parquet_file(sandbox: &Sandbox, path: &str) -> ParquetRecordBatchReaderBuilder<std::fs::File> {
    ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(sandbox.path(path)).unwrap())
        .unwrap()
}

/// The rows of each column of the training file.
fn columns(sandbox: &Sandbox) -> BTreeMap<String, Vec<Vec<i32>>> {
    let batch = parquet_file(sandbox, "out/data/train-00000-of-00001.parquet")
        .build()
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    let numbers = |row: Option<arrow_array::ArrayRef>| match row
        .as_ref()
        .unwrap()
        .as_primitive_opt::<UInt8Type>()
    {
        Some(bytes) => bytes.values().iter().map(|&byte| byte.into()).collect(),
        None => row.unwrap().as_primitive::<Int32Type>().values().to_vec(),
    };
    let named = batch.schema_ref().fields().iter().zip(batch.columns());
    named
        .map(|(field, column)| {
            (field.name().clone(), column.as_list::<i32>().iter().map(numbers).collect())
        })
        .collect()
}

#[test]
fn each_trainer_gets_its_format_and_its_rows() {
    let sandbox = Sandbox::with(&numbered(400));
    for (flags, format, row, line) in [
        ("--preset trl", "parquet", json!(64), "max_length=None"),
        ("--preset hf-trainer", "parquet", json!(64), "use_cache=False"),
        ("--preset axolotl", "parquet", json!(64), "sequence_len: 64"),
        ("--preset megatron", "megatron", Value::Null, "--seq-length 64"),
        ("--preset olmo", "olmo", json!(64), "sequence_length=64"),
        ("--preset nanotron", "datatrove", json!(65), "sequence_length: 64"),
        ("--preset litgpt", "litdata", json!(65), "--train.max_seq_length 64"),
        ("--preset llm-foundry", "mds", json!(64), "max_seq_len: 64"),
        ("--preset maxtext", "arrayrecord", Value::Null, "max_target_length=64"),
        ("--preset nanochat", "text-parquet", Value::Null, "--max-seq-len=64"),
        ("-f bin", "bin", json!(65), "reshape(-1, 65)"),
        ("-f megatron", "megatron", json!(64), "IndexedDataset"),
    ] {
        let summary = sandbox.build(&format!("in.jsonl {flags} --context 64 --val 0.1")).stdout;
        let settings = &sandbox.manifest()["settings"];
        assert_eq!((&settings["format"], &settings["seq-len"]), (&json!(format), &row), "{flags}");
        assert!(
            summary.contains(line) && sandbox.run("inspect out").stdout.contains(line),
            "{summary}"
        );
        sandbox.run("verify out");
    }
    for (flags, words) in [
        ("--preset trl", "--context 2048"),
        ("--preset trl --context 64 -f bin", "writes format parquet"),
        ("--context 64 --seq-len 64", "rows of 65 tokens"),
        ("--preset nanochat --val 0", "no validation split"),
    ] {
        sandbox.build_fails(&format!("in.jsonl {flags}"), 2, &[words]);
    }
}

#[test]
fn packed_parquet_has_the_lengths_of_its_documents_and_no_label_for_padding() {
    let (sandbox, [a, eos]) = (Sandbox::with(&[" a a a", " a", " a a"]), [257, EOS as i32]);
    sandbox.build("in.jsonl -f parquet --seq-len 6 --tail pad");
    let found = columns(&sandbox);
    assert_eq!(found["seq_lengths"], [vec![4, 2], vec![3, 3]]);
    assert_eq!(found["labels"], [[a, a, a, eos, a, eos], [a, a, eos, -100, -100, -100]]);
    sandbox.run("verify out");

    sandbox.build("in.jsonl -f parquet --seq-len 3");
    let found = columns(&sandbox);
    assert_eq!(Vec::from_iter(found.keys()), ["input_ids", "seq_lengths"]);
    assert_eq!(found["seq_lengths"], [vec![3], vec![1, 2], vec![3]]);
}

#[test]
fn olmo_gets_a_mask_for_any_padding() {
    let sandbox = Sandbox::with(&[" a a a", " a"]);
    let summary =
        sandbox.build("in.jsonl --preset olmo --context 5 --pack pad --clean trim").stdout;
    assert!(summary.contains("label_mask_paths"), "{summary}");
    assert_eq!(sandbox.read("out/masks/train/part-0-00000.mask"), [1, 1, 1, 1, 0, 1, 1, 0, 0, 0]);
    sandbox.run("verify out");
}

#[test]
fn axolotl_gets_a_record_for_each_conversation_with_the_columns_that_it_needs() {
    let sandbox = with(PLAIN, &[turns(&["a", "b"]), turns(&["a", &" b".repeat(40)])]);
    sandbox.build(&format!("{CHAT} --preset axolotl --context 30 --long-chats drop"));
    let found = columns(&sandbox);
    assert_eq!(Vec::from_iter(found.keys()), ["attention_mask", "input_ids", "labels"]);
    assert_eq!(found["attention_mask"], [[1; 12]]);
    assert_eq!(marked(&sandbox), ["### user\na$\n### assistant\n«b$»\n"]);
    sandbox.run("verify out");
}

#[test]
fn prompts_are_not_masked_for_a_trainer_that_reads_no_mask() {
    let sandbox = with(PLAIN, &[turns(&["a", "b"])]);
    sandbox.write("qa.csv", "q,text\nWhy?,So.\n");
    sandbox.run(&format!("build {CHAT} -f parquet -o masked"));
    sandbox.write("mix.toml", "[[source]]\ninputs = 'masked'");
    for job in [
        &format!("build {CHAT}"),
        "build qa.csv --prompt-field q",
        "convert masked",
        "build --recipe mix.toml",
    ] {
        let job = format!("{job} -o out --overwrite");
        for flags in ["", "--preset megatron", "-f mds"] {
            sandbox.fails(&format!("{job} {flags}"), 2, &["no loss mask", "--train-on all"]);
        }
        for (flags, has_mask) in
            [("--train-on all", false), ("--loss-mask", true), ("-f olmo", true)]
        {
            let masked = sandbox.json(&format!("{job} {flags}"))["tokens"]["masked"].clone();
            assert_eq!(masked != 0, has_mask, "{job} {flags}");
        }
    }
}

#[test]
fn a_trainer_that_finds_documents_by_eos_gets_one_after_each_conversation_only() {
    let sandbox = with(PLAIN, &[turns(&["a", "b", "c", "d"])]);
    sandbox.build_fails(&format!("{CHAT} --preset olmo"), 2, &["--context"]);
    sandbox.run(&format!("build {CHAT} -f parquet -o plain"));
    sandbox.fails(
        "convert plain -o out --preset olmo --context 64",
        2,
        &["conversations have none"],
    );
    sandbox.build_fails(
        &format!("{CHAT} --preset olmo --context 64"),
        2,
        &["ends each reply with that", "--eos"],
    );
    sandbox.write("t.jinja", PLAIN.replace("{{ eos_token }}", "<end>"));
    sandbox.build(&format!("{CHAT} --preset olmo --context 64"));
    assert!(marked(&sandbox)[0].ends_with("«d<end>»\n«$»"));
}

#[test]
fn long_conversations_stop_the_run_or_are_dropped_or_trimmed() {
    let (short, long) = (turns(&["a", "b"]), turns(&["a", "b", "c", "d", "e", &" f".repeat(40)]));
    let mut records = vec![short; 19];
    records.push(long.clone());
    let job = format!("{CHAT} --preset trl --context 30");
    with(PLAIN, &records).build(&job);

    records[0] = long;
    let sandbox = with(PLAIN, &records);
    sandbox.run(&format!("build {CHAT} -f parquet -o whole"));
    for job in [&format!("build {job}"), "convert whole --preset trl --context 30"] {
        let job = format!("{job} -o out --overwrite");
        sandbox.fails(&job, 2, &["2 of 20 conversations", "--long-chats trim", "--context"]);
        let dropped = sandbox.json(&format!("{job} --long-chats drop"));
        assert_eq!(dropped["documents"]["dropped"], json!({"longer_than_row": 2}));
        assert_eq!(sandbox.json(&format!("{job} --long-chats trim"))["documents"]["trimmed"], 2);
        let is_trimmed =
            |text: &&String| text.trim_end().ends_with("«b$»\n### user\nc$\n### assistant\n«d$»");
        assert_eq!(marked(&sandbox).iter().filter(is_trimmed).count(), 2);
    }
}

#[test]
fn no_row_cuts_a_prompt_from_its_answer() {
    let sandbox = Sandbox::new();
    sandbox.write("qa.csv", format!("q,text\nWhy?, So\n{}?, No\n", " why".repeat(40)));
    let job = "qa.csv --prompt-field q --preset trl --context 30";
    sandbox.build_fails(job, 2, &["1 of 2 conversations"]);
    sandbox.build(&format!("{job} --long-chats drop"));
    assert_eq!(marked(&sandbox), ["Why?« So$»"]);
}

#[test]
fn converting_for_nanochat_keeps_the_splits() {
    let sandbox = Sandbox::with(&numbered(100));
    let before = sandbox.json("build in.jsonl -o tokens --val 0.3");
    let after = sandbox.json("convert tokens -o out --preset nanochat");
    assert_eq!(after["splits"]["val"]["documents"], before["splits"]["val"]["documents"]);
}

#[test]
fn text_parquet_holds_the_texts_and_nanochat_finds_its_validation_last() {
    let mut texts = numbered(900);
    texts[3] = "two\r\nlines\n".into();
    let sandbox = Sandbox::with(&texts);
    sandbox.build("in.jsonl -f text-parquet --shard-tokens 9000");
    assert!(sandbox.list("out/data").len() > 5);
    for number in [0, 3, 450, 899] {
        assert_eq!(
            sandbox.json(&format!("inspect out --document {number}"))["text"],
            texts[number]
        );
    }
    sandbox.run("verify out");
    sandbox.run("build out -o again --shuffle none");
    assert_eq!(sandbox.texts("again/train.bin"), texts);

    sandbox.build("in.jsonl --preset nanochat --val 0.3 --shard-tokens 9000");
    let names = sandbox.list("out/base_data");
    let (last, others) = names.split_last().unwrap();
    assert!(
        last.starts_with("validation-") && others.iter().all(|name| name.starts_with("train-"))
    );
    assert!(
        parquet_file(&sandbox, &format!("out/base_data/{last}")).metadata().num_row_groups() >= 60
    );
}

#[test]
fn paths_in_the_current_folder_stay_relative() {
    let summary = Sandbox::with(&["a"]).run("build in.jsonl -o ./ --preset megatron").stdout;
    assert!(summary.contains("--train-data-path ./train_text_document"), "{summary}");
}

#[test]
fn a_tokenizers_file_under_another_name_is_not_taken_for_a_folder() {
    let sandbox = Sandbox::with(&["a b"]);
    sandbox.write("my_tokenizer.json", word_tokenizer(&["A"]).to_string());
    let said =
        sandbox.run("build in.jsonl -o out -t my_tokenizer.json --eos </s> -f datatrove").stderr;
    assert!(said.contains("cannot load the tokenizer my_tokenizer.json"), "{said}");
}
