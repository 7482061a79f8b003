//! `inspect --dropped`, and what the report and `--dry-run` tell of dropped records.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn each_drop_is_listed_with_its_place_and_what_it_matched() {
    let sandbox = Sandbox::new();
    let record = |text: &str, score: u32| json!({"text": text, "score": score}).to_string();
    let lines = [
        record("The first text.", 5),
        record("A poor text.", 1),
        String::new(),
        record("", 5),
        "{oops".into(),
        record("Short.", 5),
        record("Our \u{1b}[2J password is hunter2.", 5),
        record("The first text.", 5),
    ];
    sandbox.write("in/a.jsonl", lines.join("\n"));
    sandbox.write("in/b.jsonl", record("Another poor one.", 2));
    sandbox.build(
        "in --where score>=3 --min-words 2 --drop-matching pass\\w+ --dedup exact --on-error skip",
    );
    let listed = sandbox.run("inspect out --dropped").stdout.replace('\\', "/");
    let expected = [
        "in/a.jsonl:2\twhere\tscore>=3",
        "in/a.jsonl:4\tempty",
        "in/a.jsonl:5\tbad_record\tinvalid JSON",
        "in/a.jsonl:6\tmin_words",
        "in/a.jsonl:7\tdrop_matching\tpass/w+ at character 10",
        "in/b.jsonl:1\twhere\tscore>=3",
        "in/a.jsonl:8\tduplicate\tcopy of in/a.jsonl:1, similarity 1.00",
    ];
    assert_eq!(listed.lines().count(), expected.len(), "{listed}");
    assert!(listed.lines().zip(expected).all(|(line, start)| line.starts_with(start)), "{listed}");
    assert_eq!(sandbox.dropped("Min-Words")[0]["text"], "Short.");
    assert!(!sandbox.run("inspect out --dropped --json").stdout.contains('\u{1b}'));
    assert!(sandbox.dropped("contaminated").is_empty() && sandbox.dropped("gopher").is_empty());
    sandbox.fails("inspect out --dropped dupes", 2, &["\"dupes\"", "duplicate, empty"]);

    sandbox.run("report out");
    let page = String::from_utf8(sandbox.read("report.html")).unwrap();
    let (_, section) = page.split_once("What was dropped").unwrap();
    assert!(
        section.contains("Short.")
            && section.contains("The first text.")
            && !page.contains("hunter2")
    );
    sandbox.assert_no_file_has("out", "hunter2");
    sandbox.assert_no_file_has("out", "A poor text");
}

#[test]
fn no_sample_shows_what_an_expression_has_matched_in_an_answer_or_a_rewritten_text() {
    let sandbox = Sandbox::new();
    let rest = "\nThis is a line of the page.".repeat(6);
    let records = ["hunter2 is the word.", "Menu\nhunter2 is the word.", "It is not here."];
    let line =
        |start: &str| format!("{}\n", json!({"q": "What? ", "text": start.to_owned() + &rest}));
    sandbox.write("in.jsonl", records.map(line).concat());
    sandbox.build("in.jsonl --prompt-field q --loss-mask --filter c4 --drop-matching ^hunter");
    assert_eq!(sandbox.dropped("drop_matching").len(), 2);
    sandbox.assert_no_file_has("out", "hunter2");
}

#[test]
fn the_name_of_a_filter_stands_for_its_rules() {
    let page = format!("It is the end of {}.", words(1, 80).join(" "));
    let sandbox = Sandbox::with(&[page, "again\n".repeat(9), words(2, 30).join(" ")]);
    sandbox.build("in.jsonl --filter gopher-repetition,gopher-quality");
    let counts = ["gopher-repetition", "gopher-quality", "gopher", "c4"]
        .map(|name| sandbox.dropped(name).len());
    assert_eq!(counts, [1, 1, 2, 0]);
}

#[test]
fn the_list_has_what_the_manifest_counts_in_long_files_and_under_limits() {
    let text = |number: usize| {
        if number.is_multiple_of(3) { "short".into() } else { format!("text {}", number % 5000) }
    };
    let sandbox = Sandbox::with(&Vec::from_iter((0..60_000).map(text)));
    sandbox.write("mix.toml", "[[source]]\ninputs = 'in.jsonl'\nepochs = 0.5");
    for job in ["in.jsonl --dedup near", "in.jsonl --max-documents 30001", "--recipe mix.toml"] {
        sandbox.build(&format!("{job} --min-words 2"));
        let mut counts = BTreeMap::<String, u64>::new();
        for record in sandbox.dropped("") {
            let (reason, line) =
                (record["reason"].as_str().unwrap(), record["line"].as_u64().unwrap());
            let count = counts.entry(reason.into()).or_default();
            assert_eq!(reason == "min_words", line % 3 == 1, "{record}");
            assert_eq!(record["text"].is_string(), *count < 5 && reason != "unsampled", "{record}");
            *count += 1;
        }
        assert_eq!(json!(counts), sandbox.manifest()["documents"]["dropped"], "{job}");
    }
    let mut list = sandbox.read("out/.tokmill/dropped");
    list[1000] ^= 1;
    sandbox.write("out/.tokmill/dropped", list);
    sandbox.fails("inspect out --dropped", 1, &["has changed"]);
}

#[test]
fn the_report_marks_where_a_near_copy_differs() {
    let text = words(1, 60).join(" ");
    let sandbox = Sandbox::with(&[format!("Monday {text}"), format!("<b>Friday {text}")]);
    sandbox.build("in.jsonl --dedup near");
    sandbox.run("report out");
    let page = String::from_utf8(sandbox.read("report.html")).unwrap();
    assert!(page.contains("<mark>Friday </mark>") && page.contains("<mark>Monday </mark>"));
    assert!(page.contains("similarity 0.95") && !page.contains("<b>Friday"));
}

#[test]
fn a_dry_run_estimates_what_the_filters_drop() {
    let sandbox = Sandbox::new();
    let text = |number: usize| format!("{number} {}", "word ".repeat(number * 7919 % 400));
    sandbox.write("in/a.jsonl", jsonl(&Vec::from_iter((0..120_000).map(text))));
    sandbox.write("in/b.jsonl", jsonl(&numbered(3000)));
    for (input, is_whole) in [("in/b.jsonl", true), ("in", false)] {
        let job = format!("build {input} -o out --overwrite --min-words 10 --max-words 300");
        let [estimate, built] = [" --dry-run", ""].map(|flag| sandbox.json(&(job.clone() + flag)));
        assert_eq!(estimate["sampled"] == 1.0, is_whole);
        for (reason, count) in built["documents"]["dropped"].as_object().unwrap() {
            let [estimated, count] = [&estimate["dropped"][reason], count].map(Value::as_f64);
            let ratio = estimated.unwrap() / count.unwrap();
            assert!((ratio - 1.0).abs() <= if is_whole { 0.0 } else { 0.05 }, "{reason}: {ratio}");
        }
    }
    assert!(
        sandbox
            .run("build in/b.jsonl -o dry --min-words 10 --dry-run")
            .stdout
            .contains("(min words)")
    );
}
