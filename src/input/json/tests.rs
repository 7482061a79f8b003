use proptest::prelude::*;
use serde_json::{Value, json};

use crate::base::testing::seeded;
use crate::input::stream::BATCH_BYTES;
use crate::input::tests::{errors, records, texts};
use crate::job::Reading;

fn read(record: &str, field: &str) -> Result<String, String> {
    let reading = Reading { text_field: field.into(), ..Reading::default() };
    let mut found = records("x.jsonl", record.as_bytes(), &reading);
    match found.iter().position(Result::is_err) {
        None if found.len() != 1 => Err(format!("{} records", found.len())),
        first_error => found.swap_remove(first_error.unwrap_or(0)).map(|(_, text)| text),
    }
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f32>().prop_map(Value::from),
        "(?s).{0,12}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 20, 4, |inner| {
        let object = prop::collection::btree_map("text|(?s).{0,3}", inner.clone(), 0..4);
        prop_oneof![
            prop::collection::vec(inner, 0..4).prop_map(Value::from),
            object.prop_map(|map| json!(map))
        ]
    })
}

/// As Python writes by default.
fn ascii_only(json: &str) -> String {
    let escape = |unit| {
        if unit < 128 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") }
    };
    json.encode_utf16().map(escape).collect()
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn the_text_comes_out_as_it_went_in(text in "(?s).{0,80}", before in value(), after in value()) {
        let record = json!({"a": before, "doc": {"text": text}, "z": after});
        for json in [record.to_string(), format!("{record:#}"), ascii_only(&record.to_string())] {
            prop_assert_eq!(read(&json, "doc.text"), Ok(text.clone()));
        }
    }

    #[test]
    fn a_damaged_record_is_judged_as_serde_json_judges_it(
        other in value(),
        at in any::<prop::sample::Index>(),
        removed in 0..3usize,
        inserted in r#"[\]\[{}",:\\0-9.eu+ -]{0,2}"#,
    ) {
        let mut characters: Vec<_> = json!({"a": other, "text": "x\n\"é"}).to_string().chars().collect();
        let at = at.index(characters.len());
        characters.splice(at..characters.len().min(at + removed), inserted.chars());
        let json: String = characters.into_iter().collect();
        match serde_json::from_str::<Value>(&json) {
            Ok(record) => prop_assert_eq!(read(&json, "text").ok(), record["text"].as_str().map(String::from).or_else(|| {
                let loose = record.as_object()?.iter().find(|(key, _)| key.trim() == "text")?;
                Some(loose.1.as_str()?.into())
            })),
            // These two are JSON that serde_json cannot hold.
            Err(error) if ["out of range", "surrogate"].iter().any(|why| error.to_string().contains(why)) => {}
            Err(_) => prop_assert!(read(&json, "text").is_err(), "{}", json),
        }
    }
}

#[test]
fn what_python_writes_is_read() {
    assert_eq!(
        read(r#"{"score": NaN, "a": [Infinity, -Infinity], "text": "x"}"#, "text").unwrap(),
        "x"
    );
    assert_eq!(read(r#"{"text": "first", "t\u0065xt": "last"}"#, "text").unwrap(), "last");
    for (escaped, text) in
        [(r"a\ud800b", "a\u{fffd}b"), (r"\udc00\ud83d\ud83d\ude00", "\u{fffd}\u{fffd}😀")]
    {
        let record = format!(r#"{{"text": "{escaped}"}}"#);
        assert_eq!(read(&record, "text").unwrap(), text);
    }
}

#[test]
fn a_field_is_found_by_a_dotted_key_or_in_another_case() {
    assert_eq!(read(r#"{"a.b": {"c": "x"}}"#, "a.b.c").unwrap(), "x");
    assert_eq!(read(r#"{"Text": "x"}"#, "text").unwrap(), "x");
    assert_eq!(read(r#"{"Text": "x", "text": "y"}"#, "text").unwrap(), "y");
    assert!(
        read(r#"{"Text": "x", "TEXT": "y"}"#, "text")
            .unwrap_err()
            .contains(r#"found "Text", "TEXT""#)
    );
}

#[test]
fn problems_say_what_is_wrong() {
    let deep = format!(r#"{{"a": {}{}, "text": "x"}}"#, "[".repeat(128), "]".repeat(128));
    assert_eq!(read(&deep.replacen("[]", "0", 1), "text").unwrap(), "x");
    for (record, expected) in [
        (r#"{"id": "7", "doc": {"body": "a long text"}}"#, r#"(found "id", "doc.body")"#),
        (r#"{"text": 7}"#, "holds 7, not text"),
        (r#"{"text": [1]}"#, "holds a list of numbers, not text"),
        (r#"{"é": 1 "text": "x"}"#, "expected a comma or } at column 9"),
        (r#"{"text": "x"}{"text": "y"}"#, "expected the end of the record"),
        (r#"{"text": "cut"#, "the line ends where a closing quote"),
        ("{'text': 'x'}", "a key in double quotes"),
        (&deep, "the limit of 128"),
    ] {
        let problem = read(record, "text").unwrap_err();
        assert!(problem.contains(expected), "{problem}");
    }
}

#[test]
fn records_are_found_in_each_shape_that_programs_save() {
    let list = json!([{"id": 1, "text": "a"}, {"id": 2, "text": "b\n"}]);
    for json in [
        list.to_string(),
        format!("\u{feff}{list:#}\n").replace('\n', "\r\n"),
        format!("{:#}\n{:#}\n", list[0], list[1]),
        format!("{}\n{}", list[0], list[1]),
        format!("{},\n{},\n", list[0], list[1]),
        format!("[{}]\n[\n{},\n]", list[0], list[1]),
        format!("{:#}", json!({"version": 1, "tags": ["x"], "data": list})),
        r#"["a", "b\n"]"#.into(),
        r#"{"id": [1, 2], "Text": ["a", "b\n"]}"#.into(),
        r#"{"id": {"0": 1, "7": 2}, "text": {"0": "a", "7": "b\n"}}"#.into(),
        r#"{"columns": ["id", "text"], "index": [0, 1], "data": [[1, "a"], [2, "b\n"]]}"#.into(),
        r#"{"x": {"text": "a"}, "y": {"text": "b\n"}}"#.into(),
    ] {
        assert_eq!(texts("x.json", &json), ["a", "b\n"], "{json}");
    }
    assert_eq!(texts("x.jsonl", format!("{list:#}")), ["a", "b\n"]);
    assert_eq!(texts("x.json", r#"{"text": "a", "replies": [{"text": "b"}]}"#), ["a"]);
    assert!(texts("x.json", " [ ] ").is_empty());
}

#[test]
fn what_may_be_one_record_is_not_taken_apart() {
    assert_eq!(texts("x.json", r#"{"id": 1, "text": ["a", "b"]}"#), ["a\nb"]);
    for (json, expected) in [
        (r#"{"text": {"en": "a", "fr": "b"}}"#, "holds a record"),
        (r#"{"train": [{"text": "a"}], "test": [{"text": "b"}]}"#, r#"found "train", "test""#),
        (r#"[{"title": "a", "replies": [{"text": "b"}]}]"#, r#"found "title", "replies""#),
    ] {
        assert!(matches!(&errors("x.json", json)[..], [only] if only.contains(expected)), "{json}");
    }
}

#[test]
fn a_broken_array_names_its_line_and_gives_nothing_after_it() {
    let read = |json: &str| records("x.json", json.as_bytes(), &Reading::default());
    let [Ok((2, first)), Err(error)] =
        &read("[\n{\"text\": \"a\"},\n{\"text\": \"b},\n{\"text\": \"c\"}]")[..]
    else {
        panic!("other records")
    };
    assert!(first == "a" && error.starts_with("x.json:4: invalid JSON"), "{error}");
    let whole = r#"[{"text": "a", "n": -Infinity}, "b\u00e9", null]"#;
    for length in 1..whole.len() {
        assert!(read(&whole[..length]).last().unwrap().is_err(), "{length}");
    }
}

#[test]
fn values_slide_across_the_edge_of_a_batch() {
    let awkward = "\"},\n{\"n\":-Infinity,\"text\":\"\\ud83d\\ude00é\\\\\"} ,\u{feff}null,\"]\"]";
    for lead in BATCH_BYTES - awkward.len() - 12..BATCH_BYTES {
        let first = "x".repeat(lead);
        let found = texts("x.json", format!("[{{\"text\":\"{first}{awkward}"));
        assert!(found == [&first, "😀é\\", "", "]"], "{lead}");
    }
}

#[test]
fn json_lines_lose_only_the_bad_line_whatever_the_first_one_is() {
    let long = format!("{}\n{{\"text\": \"cut", json!({"text": "x".repeat(70_000)}));
    for first in ["[INFO] started", "[1]", r#"{"text": "x", "tags": ["#, r#"{"text": "x","#, &long]
    {
        for name in ["x.json", "x.jsonl"] {
            let json = format!("{first}\n{{\"text\": \"a\"}}\n{{\"text\": \"b\"}}\n");
            let found = records(name, json.as_bytes(), &Reading::default());
            assert!(
                matches!(&found[..], [.., Err(_), Ok((_, a)), Ok((_, b))] if a == "a" && b == "b"),
                "{name}"
            );
        }
    }
}
