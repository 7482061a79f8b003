use serde_json::json;

use crate::support::*;
use crate::writers::{compress, tar};

#[test]
fn lengths_are_measured_after_cleaning_and_every_drop_is_counted() {
    let sandbox = Sandbox::with(&[" \n", "One", "One  two\n", "\n\n\nOne two\n\n\n\nthree "]);
    assert_eq!(
        sandbox.built("in.jsonl --clean blank-lines,trim --min-words 2"),
        ["One  two", "One two\n\nthree"]
    );
    assert_eq!(sandbox.manifest()["documents"]["dropped"], json!({"empty": 1, "min_words": 1}));
    assert_eq!(
        sandbox.built("in.jsonl --clean Whitespace --clean lowercase --min-tokens 3"),
        ["one two three"]
    );
    assert_eq!(sandbox.manifest()["documents"]["dropped"], json!({"empty": 1, "min_tokens": 2}));
    sandbox.build_fails("in.jsonl --min-words 9", 1, &["4 min_words", "loosen"]);
}

#[test]
fn a_record_that_a_condition_drops_need_not_have_a_text() {
    let sandbox = Sandbox::new();
    let records = [
        json!({"meta": {"lang": "en", "score": "4"}, "text": "kept"}),
        json!({"meta": {"lang": "de", "score": 5}}),
        json!({"meta": {"lang": "en", "score": null}, "text": 7}),
        json!({"text": "no meta"}),
    ];
    sandbox.write("a.json", json!(records).to_string());
    assert_eq!(sandbox.built("a.json --where meta.lang=en --where meta.score>3"), ["kept"]);
    assert_eq!(sandbox.manifest()["documents"]["dropped"], json!({"where": 1, "where_null": 2}));
    sandbox.build_fails("a.json --where meta==1", 1, &["a.json:1: ", "holds a record"]);
}

#[test]
fn the_declutr_preset_is_its_flags_and_each_can_be_overridden() {
    let sandbox = Sandbox::new();
    let texts = [("b.txt", " İki\u{1f}\r\n ΟΔΟΣ\u{a0}"), ("a.txt", "Two\u{200b} Words Here")];
    sandbox.write("owt/urlsf_subset00-1_data.xz", compress("xz", &tar(&texts)));
    sandbox.write("owt/urlsf_subset00-2_data.xz", "broken");
    sandbox.run("build owt -o out --preset declutr");
    assert_eq!(
        sandbox.read("out/train.txt"),
        "i\u{307}ki οδος\ntwo\u{200b} words here\n".as_bytes()
    );
    assert_eq!(sandbox.manifest()["documents"]["dropped"], json!({"unreadable_file": 1}));
    let flags = "--clean whitespace,lowercase --shuffle none -f text --on-error skip";
    assert!(sandbox.run(&format!("build owt -o out {flags}")).stdout.contains("already built"));

    sandbox.run("build owt -o out --overwrite --clean whitespace --preset declutr --min-words 3");
    assert_eq!(sandbox.read("out/train.txt"), "Two\u{200b} Words Here\n".as_bytes());
    sandbox.run("build owt -o out --overwrite --preset declutr --clean none");
    assert_eq!(sandbox.manifest()["settings"]["clean"], json!([]));
    sandbox.build_fails("owt --preset declutr --on-error fail", 1, &["subset00-2_data.xz"]);
}

#[test]
fn a_condition_may_list_its_values() {
    let sandbox = Sandbox::new();
    let records = [("en", "a"), ("fr", "b"), ("de", "c"), ("", "d")];
    let lines = records.map(|(lang, text)| format!("{lang},{text}\n"));
    sandbox.write("a.csv", format!("lang,text\n{}", lines.concat()));
    sandbox.write("in.toml", "inputs = 'a.csv'\nwhere = 'lang in en, de'");
    assert_eq!(sandbox.built("--recipe in.toml"), ["a", "c"]);
    assert_eq!(sandbox.manifest()["documents"]["dropped"], json!({"where": 1, "where_null": 1}));
    sandbox.write("in.toml", "inputs = 'a.csv'\nwhere = 'lang not in en,de'");
    assert_eq!(sandbox.built("--recipe in.toml"), ["b"]);
}

#[test]
fn long_and_matching_texts_are_dropped() {
    let sandbox = Sandbox::with(&["one two", "one two three", "Buy NOW", "x1"]);
    let kept = sandbox.built(r"in.jsonl --max-words 2 --drop-matching (?i)now$ --drop-matching \d");
    assert_eq!(kept, ["one two"]);
    let dropped = json!({"drop_matching": 2, "max_words": 1});
    assert_eq!(sandbox.manifest()["documents"]["dropped"], dropped);
    assert_eq!(sandbox.built("in.jsonl --drop-matching (?s)^.{0,9}$"), ["one two three"]);
    // These are refused before any input is looked for.
    sandbox.build_fails("absent --drop-matching (a", 2, &["\"(a\"", "unclosed group"]);
    sandbox.build_fails("absent --drop-matching spam|", 2, &["matches any text"]);
    sandbox.build_fails("absent --min-words 3 --max-words 2", 2, &["--max-words"]);
}
