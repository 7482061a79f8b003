use serde_json::json;

use crate::support::*;

#[test]
fn text_has_the_order_and_splits_that_tokens_would_have() {
    let sandbox = Sandbox::with(&numbered(12_000));
    let flags = "--val 0.1 --seed 3 --min-tokens 10 --max-tokens 400K";
    sandbox.run(&format!("build in.jsonl -o tokens {flags}"));
    sandbox.run(&format!("build in.jsonl -o text -f text {flags}"));
    sandbox.run(&format!("build in.jsonl -o out -f jsonl --name web {flags}"));
    for split in ["train", "val"] {
        let texts = sandbox.texts(&format!("tokens/{split}.bin"));
        assert!(sandbox.read(&format!("text/{split}.txt")) == (texts.join("\n") + "\n").as_bytes());
        assert!(sandbox.read(&format!("out/web_{split}.jsonl")) == jsonl(&texts).as_bytes());
        for folder in ["text", "out"] {
            assert_eq!(
                sandbox.json(&format!("inspect {folder} --split {split} --document 7"))["text"],
                texts[7]
            );
            sandbox.run(&format!("verify {folder}"));
        }
    }
    sandbox.fails("inspect text --token 0", 2, &["holds no tokens"]);
}

#[test]
fn line_breaks_become_spaces_and_are_counted_in_text_but_stay_in_jsonl() {
    let texts = ["a\r\nb\nc\rd", "\"e\"\u{0}"];
    let sandbox = Sandbox::with(&texts);
    assert!(
        sandbox
            .build("in.jsonl -f text")
            .stdout
            .contains("1 with line breaks, which became spaces")
    );
    assert_eq!(sandbox.read("out/train.txt"), b"a b c d\n\"e\"\0\n");
    let manifest = sandbox.manifest();
    assert_eq!(
        [&manifest["dtype"], &manifest["tokenizer"], &manifest["tokens"]["written"]],
        [&json!(null), &json!(null), &json!(0)]
    );

    sandbox.run("build in.jsonl -o copy -f jsonl --shuffle none");
    assert_eq!(sandbox.built("copy/train.jsonl"), texts);
}
