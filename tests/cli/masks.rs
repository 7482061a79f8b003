//! `--loss-mask`. With GPT-2 the text is three tokens and EOS.

use serde_json::{Value, json};

use crate::support::*;

fn with_ranges(text: &str, ranges: &[Value]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "in.jsonl",
        ranges
            .iter()
            .map(|ranges| format!("{}\n", json!({"text": text, "no_loss_ranges": ranges})))
            .collect::<String>(),
    );
    sandbox
}

#[test]
fn every_token_that_overlaps_a_range_is_masked_and_none_is_removed() {
    let cases = [
        (json!([[0, 5]]), [0, 1, 1, 1]),
        (json!([[9, 15]]), [1, 1, 0, 1]),
        (json!([[7, 12]]), [1, 0, 0, 1]),
        (json!([[1, 3]]), [0, 1, 1, 1]),
        (json!([[0, 15]]), [0, 0, 0, 1]),
        (json!([[15, 15], [7, 7]]), [1, 1, 1, 1]),
        (json!([[10, 11], [0, 2], [1, 2]]), [0, 1, 0, 1]),
        (json!(null), [1, 1, 1, 1]),
    ];
    let sandbox = with_ranges("Hello big world", &cases.clone().map(|(ranges, _)| ranges));
    sandbox.build("in.jsonl --loss-mask");
    assert_eq!(sandbox.texts("out/train.bin"), ["Hello big world"; 8]);
    assert_eq!(sandbox.read("out/masks/train.mask"), cases.map(|(_, mask)| mask).concat());
    assert_eq!(sandbox.manifest()["tokens"]["masked"], 10);
    assert_eq!(sandbox.json("inspect out --document 2")["loss_mask"], json!([1, 0, 0, 1]));
}

#[test]
fn ranges_count_code_points_and_mask_all_bytes_of_one() {
    let sandbox = with_ranges("a水b", &[json!([[1, 2]])]);
    sandbox.build("in.jsonl --loss-mask --bos declared");
    assert_eq!(sandbox.read("out/masks/train.mask"), [1, 1, 0, 0, 1, 1]);
    sandbox.build("in.jsonl --loss-mask -t char");
    assert_eq!(sandbox.read("out/masks/train.mask"), [1, 0, 1]);
}

#[test]
fn a_range_that_begins_or_ends_where_there_is_no_token_masks_only_its_own() {
    let sandbox = with_ranges("a b  a", &[json!([[0, 1]]), json!([[1, 4]]), json!([[3, 5]])]);
    sandbox.write("words.json", word_tokenizer(&["<s>", "A", "</s>"]).to_string());
    sandbox.build("in.jsonl --loss-mask -t words.json -f datatrove");
    assert_eq!(
        sandbox.read("out/train/00000_unshuffled.ds.loss"),
        [[1, 0, 1, 1, 1], [1, 1, 0, 1, 1], [1; 5]].concat()
    );
}

#[test]
fn a_range_outside_the_text_is_a_bad_record() {
    for ranges in [
        json!([[20, 30]]),
        json!([[0, 6]]),
        json!([[3, 2]]),
        json!([[-1, 2]]),
        json!([0, 5]),
        json!([[0, 1.5]]),
    ] {
        let sandbox = with_ranges("Hello", &[json!([]), ranges, json!([[0, 1]])]);
        sandbox.build_fails("in.jsonl --loss-mask", 1, &["in.jsonl:2: no_loss_ranges"]);
        sandbox.build("in.jsonl --loss-mask --on-error skip");
        assert_eq!(sandbox.read("out/masks/train.mask"), [1, 1, 0, 1]);
    }
    Sandbox::new().build_fails("x --loss-mask --clean trim", 2, &["--clean"]);
}

#[test]
fn ranges_are_found_under_metadata_and_in_a_csv_cell() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.jsonl",
        json!({"text": "Hello big", "metadata": {"no_loss_ranges": [[0, 5]]}}).to_string(),
    );
    sandbox.write("b.csv", "text,no_loss_ranges\nHello big,\"[(6, 9)]\"\nHello,\n");
    sandbox.build("a.jsonl b.csv --loss-mask");
    assert_eq!(sandbox.read("out/masks/train.mask"), [0, 1, 1, 1, 0, 1, 1, 1]);
}

#[test]
fn masks_follow_their_tokens_through_shuffling_and_packing_and_padding_is_masked() {
    let sandbox = Sandbox::new();
    let record = |n: usize| json!({"text": " a".repeat(n % 7) + &" b".repeat(n % 23 + 1), "no_loss_ranges": [[0, 2 * (n % 7)]]});
    sandbox.write("in.json", json!(Vec::from_iter((0..500).map(record))).to_string());
    for pack in ["concat --tail pad", "best-fit", "pad"] {
        sandbox.run(&format!("build in.json -o out --overwrite --loss-mask --pad ! --seq-len 16 --shuffle both --pack {pack}"));
        // " a" is 257, and "!" is 0.
        let expected =
            sandbox.ids16("out/train.bin").into_iter().map(|id| u8::from(![257, 0].contains(&id)));
        assert_eq!(sandbox.read("out/masks/train.mask"), Vec::from_iter(expected));
    }
}
