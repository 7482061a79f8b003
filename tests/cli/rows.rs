//! Packing, and splitting and shuffling rows.

use std::collections::HashSet;

use serde_json::json;

use crate::support::*;

const A: u32 = 257;
const PAD: u32 = 0;

fn rows(sandbox: &Sandbox, name: &str, length: usize) -> Vec<Vec<u32>> {
    sandbox.ids16(name).chunks(length).map(Into::into).collect()
}

#[test]
fn every_token_is_written_or_counted_as_cut_and_padding_is_counted() {
    let sandbox = Sandbox::with(&[4, 1, 2, 0].map(|words| " a".repeat(words)));
    for (flags, expected, padding, cut) in [
        ("", vec![A, A, A, A, EOS, A, EOS, A], 0, 3),
        ("--tail pad", vec![A, A, A, A, EOS, A, EOS, A, A, EOS, EOS, PAD], 1, 0),
        ("--pack best-fit", vec![A, A, A, A, A, EOS, EOS, PAD, EOS, A, A, EOS], 1, 0),
        (
            "--pack pad",
            vec![
                A, A, A, A, EOS, PAD, PAD, PAD, A, EOS, PAD, PAD, A, A, EOS, PAD, EOS, PAD, PAD,
                PAD,
            ],
            9,
            0,
        ),
    ] {
        sandbox.build(&format!("in.jsonl --keep-empty --seq-len 4 --pad ! {flags}"));
        assert_eq!(sandbox.ids16("out/train.bin"), expected, "{flags}");
        let tokens = json!({"written": expected.len(), "text": 7, "frame": 4, "padding": padding, "cut": cut, "masked": 0});
        assert_eq!(sandbox.manifest()["tokens"], tokens);
        assert_eq!(
            sandbox.manifest()["documents"]["dropped"]["cut"],
            json!((cut > 0).then_some(1))
        );
        sandbox.run("verify out");
    }
    assert!(sandbox.run("inspect out --token 5").stdout.contains("is padding"));
    assert_eq!(sandbox.json("inspect out --token 9")["line"], 2);
    sandbox.build_fails("in.jsonl --seq-len 99", 1, &["no whole row of 99 tokens", "--tail pad"]);
}

#[test]
fn filler_comes_only_at_the_very_end_of_a_large_chunk() {
    let sandbox = Sandbox::with(&["one", "two"]);
    sandbox.build("in.jsonl -f litpkds --tail pad --pad ! -j 8");
    let ids = &sandbox.ids16("out/train/train_data_0_0000000000.bin")[12..];
    assert!(ids[..4] == gpt2(&["one", "two"]) && ids[4..] == vec![PAD; 2049 * 1024 - 4]);
    assert_eq!(sandbox.manifest()["tokens"]["padding"], ids.len() - 4);
}

#[test]
fn rows_are_shuffled_and_held_out_whole_and_still_lead_to_their_source() {
    let texts = numbered(2000);
    let (sandbox, ids) = (Sandbox::with(&texts), gpt2(&texts));
    let in_order: Vec<Vec<_>> = ids.chunks_exact(64).map(Into::into).collect();
    sandbox.run(
        "build in.jsonl -o out --seq-len 64 --shuffle sequences --split-by sequence --val 0.1",
    );
    let [train, val] = ["out/train.bin", "out/val.bin"].map(|name| rows(&sandbox, name, 64));
    assert_eq!((val.len(), train.len() + val.len()), (in_order.len() / 10, in_order.len()));
    assert_eq!(train.iter().chain(&val).collect::<HashSet<_>>(), in_order.iter().collect());
    for part in train.chunks(train.len() / 4).take(4).chain([&val[..]]) {
        let early = part.iter().filter(|row| in_order[..in_order.len() / 2].contains(row)).count();
        assert!((35..65).contains(&(100 * early / part.len())));
    }
    for number in 0..8 {
        let part = sandbox.json(&format!("inspect out --document {number}"));
        let whole = gpt2(&[&texts[part["line"].as_u64().unwrap() as usize - 1]]);
        let ids: Vec<u32> = serde_json::from_value(part["ids"].clone()).unwrap();
        assert!(whole[part["offset"].as_u64().unwrap() as usize..].starts_with(&ids));
    }
    sandbox.run("build in.jsonl -o both --seq-len 64 --shuffle both");
    sandbox.run("build in.jsonl -o documents --seq-len 64");
    let [both, documents] =
        ["both/train.bin", "documents/train.bin"].map(|name| rows(&sandbox, name, 64));
    assert!(both != documents && both.iter().collect::<HashSet<_>>() == documents.iter().collect());
}

#[test]
fn a_count_of_tokens_is_held_out_by_any_rule() {
    let sandbox = Sandbox::with(&numbered(1000));
    for (flags, range) in [
        ("", 1500..1600),
        ("--split-by numpy", 1500..1600),
        ("--split-by tail", 1500..1501),
        ("--split-by sequence --seq-len 64", 1536..1537),
    ] {
        sandbox.build(&format!("in.jsonl --val 1.5K {flags}"));
        assert!(range.contains(&sandbox.ids16("out/val.bin").len()), "{flags}");
    }
    sandbox.build_fails("in.jsonl --val 1M", 1, &["the train split would be empty"]);
}

#[test]
fn flags_about_rows_need_their_length() {
    for flags in [
        "--pack pad",
        "--shuffle both",
        "--split-by sequence",
        "--tail pad",
        "--seq-len 0",
        "--seq-len 1B",
    ] {
        Sandbox::new().build_fails(&format!("missing.jsonl {flags}"), 2, &["--seq-len"]);
    }
}
