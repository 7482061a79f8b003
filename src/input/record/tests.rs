use serde_json::{Value, json};

use crate::input::tests::records;
use crate::job::Reading;

fn with_fields(names: &[&str]) -> Reading {
    let names = Vec::from_iter(names.iter().map(ToString::to_string));
    Reading { text_field: names.into(), ..Reading::default() }
}

fn with_template(source: &str) -> Reading {
    Reading { text_template: Some(source.into()), ..Reading::default() }
}

fn read(record: &Value, reading: &Reading) -> Result<Vec<String>, String> {
    let found = records("x.jsonl", format!("{record}\n").as_bytes(), reading);
    found.into_iter().map(|record| record.map(|(_, text)| text)).collect()
}

#[test]
fn fields_and_lists_are_joined_by_line_breaks() {
    let record = json!({"title": "T", "none": null, "blank": "", "year": 1999, "body": ["a", null, ["b", "c"]]});
    for (names, text) in [
        (&["body"][..], "a\nb\nc"),
        (&["title", "none", "blank", "year", "body"], "T\n1999\na\nb\nc"),
        (&["blank", "TITLE"], "T"),
    ] {
        assert_eq!(read(&record, &with_fields(names)).unwrap(), [text]);
    }
}

#[test]
fn a_dot_through_a_list_gives_a_document_for_each_element() {
    let record = json!({"title": "T", "parts": [
        {"text": "a", "asks": [{"q": "1"}, {"q": "2"}]},
        {"text": "b", "asks": [{"q": "3"}]},
    ]});
    for (names, texts) in [
        (&["parts.text"][..], &["a", "b"][..]),
        (&["title", "parts.text"], &["T\na", "T\nb"]),
        (&["parts.text", "parts.asks.q"], &["a\n1", "a\n2", "b\n3"]),
    ] {
        assert_eq!(read(&record, &with_fields(names)).unwrap(), texts);
    }
}

#[test]
fn what_is_no_text_is_an_error() {
    let record = json!({"ids": [1, 2], "a": [{"x": "1"}], "b": [{"x": "2"}], "map": {"x": "3"}});
    for (names, words) in [
        (&["ids"][..], "a list of numbers"),
        (&["a"], "a list of records"),
        (&["map.x", "map"], "a record"),
        (&["a.x", "b.x"], "two lists"),
        (&["map.x", "titel"], "no field \"titel\""),
    ] {
        let error = read(&record, &with_fields(names)).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_template_makes_the_text_from_fields() {
    let record = json!({"title": "<T>", "Its body": "B", "tags": ["x", "y"], "note": null});
    for (source, text) in [
        (r#"{{title}}\n\n{{record["Its body"]}}\n"#, "<T>\n\nB\n"),
        (r#"{{ tags | join("\t") }}{{note}}"#, "x\ty"),
        ("{% if absent %}{{absent}}{% endif %}{{tags}}", "x\ny"),
    ] {
        assert_eq!(read(&record, &with_template(source)).unwrap(), [text]);
    }
    let error = read(&record, &with_template("{{title}} {{bdoy}}")).unwrap_err();
    assert!(error.contains("no field \"bdoy\""), "{error}");
}

#[test]
fn an_empty_list_holds_no_value() {
    let keeps = |condition: &str| {
        let reading = Reading { r#where: vec![condition.into()], ..Reading::default() };
        read(&json!({"text": "a", "flags": []}), &reading).unwrap().len()
    };
    assert_eq!([keeps("flags!=nsfw"), keeps("flags==nsfw")], [1, 0]);
}

#[test]
fn a_template_that_would_not_end_is_stopped() {
    let endless =
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}{{t}}";
    let error = read(&json!({"t": "a"}), &with_template(endless)).unwrap_err();
    assert!(error.contains("more than the limit"), "{error}");
}
