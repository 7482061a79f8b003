//! Copies of a text are found whether they come as text, in another program's files, or as ids.

use tokmill::bindings::{Call, Event, Fed, IdArray, Input, Value};

use crate::support::*;

/// As `tokmill.convert(arrays, …)` does in Python.
fn convert_arrays(sandbox: &Sandbox, output: &str, arrays: &[Vec<u32>]) {
    let path = sandbox.path(output).display().to_string();
    let keywords = [("output", path), ("tokenizer", "gpt2".into())];
    let keywords = keywords.map(|(key, word)| (key.into(), Value::Word(word))).into();
    let inputs = [Input::Fed, Input::Named(Vec::new())];
    let mut call = Call::write("convert", inputs, keywords, false).unwrap();
    let array = |ids: &Vec<u32>| IdArray {
        ids: ids.iter().flat_map(|&id| i64::from(id).to_le_bytes()).collect(),
        mask: None,
    };
    let mut batch = Some(Fed::Arrays(arrays.iter().map(array).collect()));
    loop {
        match call.wait() {
            Event::Wants(input) => call.answer(input, batch.take().unwrap_or(Fed::End)),
            Event::Tick => {}
            Event::Done(outcome) => return drop(outcome.unwrap()),
        }
    }
}

/// Texts 0 to 39 are in `in.jsonl` and in `built`. Texts 30 to 59 are in `theirs`, which has no
/// manifest, and in `arrays`.
fn overlapping() -> (Sandbox, Vec<String>) {
    let texts = numbered(60);
    let sandbox = Sandbox::with(&texts[..40]);
    sandbox.run("build in.jsonl -o built --shuffle none");
    sandbox.write("theirs/train.bin", bytes16(&gpt2(&texts[30..])));
    let arrays = Vec::from_iter(texts[30..].iter().map(|text| gpt2(&[text])));
    convert_arrays(&sandbox, "arrays", &arrays);
    (sandbox, texts)
}

fn mix(sandbox: &Sandbox, text: &str, dataset: &str) {
    let sources = [text, dataset].map(|input| format!("[[source]]\ninputs = [{input:?}]\n"));
    sandbox.write("mix.toml", sources.concat());
}

#[test]
fn dedup_finds_copies_between_text_and_ids() {
    let (sandbox, texts) = overlapping();
    for other in ["theirs", "arrays"] {
        let flags = "-t gpt2 --dtype uint16 --overwrite";
        sandbox.run(&format!("convert built {other} -o out --dedup exact {flags}"));
        assert_eq!(sandbox.texts("out/train.bin"), texts, "{other}");

        sandbox.run(&format!("convert {other} -o ours {flags}"));
        mix(&sandbox, "in.jsonl", "ours");
        assert_eq!(sandbox.built("--recipe mix.toml --dedup exact"), texts, "{other}");
        assert_eq!(sandbox.manifest()["documents"]["dropped"]["duplicate"], 10);
    }
}

#[test]
fn ids_are_held_out_where_their_text_is() {
    let (sandbox, texts) = overlapping();
    sandbox.write("same.jsonl", jsonl(&texts[30..]));
    sandbox.build("same.jsonl --val 0.4");
    for other in ["theirs", "arrays"] {
        sandbox
            .run(&format!("convert {other} -t gpt2 --dtype uint16 --val 0.4 -o ids --overwrite"));
        assert_eq!(sandbox.texts("ids/val.bin"), sandbox.texts("out/val.bin"), "{other}");
    }
}

#[test]
fn training_has_no_text_that_came_as_validation_in_any_form() {
    let (sandbox, texts) = overlapping();
    for other in ["theirs", "arrays"] {
        sandbox.run(&format!(
            "convert built --val-input {other} -t gpt2 --dtype uint16 -o out --overwrite"
        ));
        assert_eq!(sandbox.texts("out/train.bin"), texts[..30], "{other}");
        assert_eq!(sandbox.texts("out/val.bin"), texts[30..]);
        assert_eq!(sandbox.manifest()["documents"]["dropped"]["in_validation"], 10);
    }
}

#[test]
fn rows_that_hold_a_validation_text_are_packed_anew_or_refused() {
    let sandbox = Sandbox::with(&numbered(20));
    sandbox.write("held.jsonl", jsonl(&numbered(3)));
    for name in ["in", "held"] {
        sandbox.run(&format!("build {name}.jsonl -o {name} --seq-len 200 --pack pad"));
    }
    let job = "convert in --val-input held -o out";
    sandbox.fails(job, 2, &["the text of 3 training documents", "--shuffle documents"]);
    assert_eq!(sandbox.json(&format!("{job} --shuffle documents"))["splits"]["train"]["rows"], 17);
}

#[test]
fn copies_are_found_with_a_tokenizer_that_does_not_give_the_text_back() {
    let sandbox = Sandbox::with(&["a   b", "b\na"]);
    sandbox.write("words.json", word_tokenizer(&["A", "</s>"]).to_string());
    sandbox.write("theirs/train.bin", bytes16(&[3, 4, 1, 3, 3, 1]));
    sandbox.run("convert theirs -t words.json --dtype uint16 -o ours");
    mix(&sandbox, "in.jsonl", "ours");
    sandbox.build("--recipe mix.toml -t words.json --dedup exact");
    assert_eq!(sandbox.ids16("out/train.bin"), [3, 4, 1, 4, 3, 1, 3, 3, 1]);
}
