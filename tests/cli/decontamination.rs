//! `--decontaminate`. The `curation` suite measures it on real text.

use std::collections::BTreeMap;

use parquet::basic::Compression;
use serde_json::json;

use crate::support::*;
use crate::writers::{compress, parquet, zip};

const INSTRUCTION: &str = "Read the question below with care, think step by step, and then write \
                           your final answer on a line of its own after the word Answer.";

fn question(number: usize) -> String {
    format!("What's {}, in a well-known case?", words(number, 20).join(" "))
}

/// A page of its own words around `inside`.
fn page(seed: usize, inside: &str) -> String {
    format!("{}. {inside} {}.", words(1000 + seed, 50).join(" "), words(2000 + seed, 50).join(" "))
}

fn lines(records: impl IntoIterator<Item = serde_json::Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

/// The line of each contaminated document, and the numbers of the items that it has.
fn found(sandbox: &Sandbox) -> Vec<(u64, Vec<u64>)> {
    let of_record = |record: serde_json::Value| {
        let items = record["matched"].as_array().unwrap().iter();
        (record["line"].as_u64().unwrap(), items.map(|one| one["item"].as_u64().unwrap()).collect())
    };
    sandbox.dropped("contaminated").into_iter().map(of_record).collect()
}

#[test]
fn an_item_is_found_in_any_case_and_wrapping_and_its_instruction_is_no_match() {
    let solution = |number: usize| words(500 + number, 60).join(" ");
    let planted = [
        format!("{INSTRUCTION}\n{}\n{}", question(0), solution(0)),
        question(1).to_uppercase().replace(' ', "\r\n"),
        question(2).replace(|c: char| c.is_ascii_punctuation(), ""),
        question(3).replace(&words(3, 20)[10], "changed"),
        solution(4) + " " + &question(5),
    ];
    let clean = [
        INSTRUCTION.into(),
        format!("{INSTRUCTION} {}", question(99)),
        words(6, 9).join(" "),
        "https://example.org/items/of/the/test/set/by/number/and/name/7".into(),
    ];
    let pages =
        Vec::from_iter(planted.iter().chain(&clean).zip(0..).map(|(text, n)| page(n, text)));
    let sandbox = Sandbox::with(&pages);
    let item = |number: usize| {
        let url = format!("https://example.org/items/of/the/test/set/by/number/and/name/{number}");
        json!({"url": url, "prompt": format!("{INSTRUCTION}\n{}", question(number)), "level": 3,
               "system": INSTRUCTION, "gold": {"steps": [solution(number)]}})
    };
    sandbox.write("test.jsonl", lines((0..30).map(item)));

    let summary = sandbox.build("in.jsonl --decontaminate test.jsonl").stdout;
    assert_eq!(sandbox.texts("out/train.bin"), pages[5..]);
    assert_eq!(
        found(&sandbox),
        [(1, vec![1]), (2, vec![2]), (3, vec![3]), (4, vec![4]), (5, vec![5, 6])]
    );
    assert!(summary.contains("test.jsonl: 6 of 30 items found, in 5 documents"), "{summary}");
    assert_eq!(
        sandbox.manifest()["benchmarks"],
        json!([{"file": "test.jsonl", "items": 30, "unsearchable": 0, "found": 6, "documents": 5}])
    );

    sandbox.build("in.jsonl --decontaminate test.jsonl --benchmark-field GOLD.steps");
    assert_eq!(found(&sandbox), [(1, vec![1]), (5, vec![5])]);
    // An item that is given many times is still no boilerplate.
    sandbox.build(&format!("in.jsonl{}", " --decontaminate test.jsonl".repeat(5)));
    assert_eq!(found(&sandbox).len(), 5);
}

#[test]
fn a_benchmark_gives_the_same_in_any_form() {
    let questions = Vec::from_iter((0..6).map(question));
    let sandbox =
        Sandbox::with(&[page(0, &questions[0]), page(1, "Nothing."), page(2, &questions[5])]);
    let records =
        |key: &str| Vec::from_iter(questions.iter().map(|one| json!({"id": 7, key: one})));
    let rows = |delimiter: &str| {
        String::from_iter(questions.iter().map(|one| format!("\"{one}\"{delimiter}B\r\n")))
    };
    let forms: [(&str, Vec<u8>); 13] = [
        ("a.jsonl.gz", compress("gz", lines(records("Frage")).as_bytes())),
        ("a.json", format!("{:#}", json!(records("Frage"))).into()),
        ("b.json", json!({"name": "A test", "examples": records("input")}).to_string().into()),
        ("c.json", json!(questions).to_string().into()),
        ("d.json", json!({"question": questions, "id": [1, 2, 3, 4, 5, 6]}).to_string().into()),
        ("a.csv", format!("Question,Answer\r\n{}", rows(",")).into()),
        ("b.csv", format!("\u{feff}Mein Test\r\n\r\nFrage;Antwort\r\n{}", rows(";")).into()),
        ("c.csv", rows(",").into()),
        ("a.tsv", String::from_iter(questions.iter().map(|one| format!("{one}\tB\n"))).into()),
        ("a.txt", questions.join("\r\n\r\n").into()),
        ("a.parquet", parquet(&questions, 4, Compression::SNAPPY)),
        ("a.zip", zip(&[("test.jsonl", lines(records("question")))])),
        ("folder/test.jsonl", lines(records("question")).into()),
    ];
    for (name, content) in forms {
        sandbox.write(name, content);
        sandbox.build(&format!("in.jsonl --decontaminate {}", name.split('/').next().unwrap()));
        assert_eq!(found(&sandbox), [(1, vec![1]), (3, vec![6])], "{name}");
        assert_eq!(sandbox.manifest()["benchmarks"][0]["items"], 6, "{name}");
    }
    sandbox.build("in.jsonl --decontaminate b.csv --decontaminate a.parquet --benchmark-field frage --benchmark-field text");
    assert_eq!(found(&sandbox), [(1, vec![1, 1]), (3, vec![6, 6])]);
    let matched = &sandbox.dropped("")[1]["matched"][0];
    assert_eq!(*matched, json!({"benchmark": "b.csv", "line": 9, "item": 6, "coverage": 1.0}));
}

#[test]
fn short_items_count_with_their_answers_and_a_choice_alone_is_no_match() {
    let choice = "The Fourteenth Amendment to the United States Constitution";
    let chinese = "下列哪一种气体在地球大气中的含量最高，并且不能支持燃烧？";
    let items = [
        json!({"question": "Who wrote Hamlet?", "answer": "William Shakespeare, in about 1600"}),
        json!({"question": question(1), "choices": [choice, "a king", "no one"], "answer": choice}),
        json!({"question": chinese, "answer": "氮气"}),
        json!({"question": "Why?"}),
    ];
    let inside =
        ["Who wrote Hamlet? William Shakespeare, in about 1600.", choice, "Who wrote Hamlet?"];
    let mut pages = Vec::from_iter(inside.iter().zip(0..).map(|(text, seed)| page(seed, text)));
    pages.push(format!("今天的题目是{}请大家回答。", chinese.replace('，', "\n")));
    let sandbox = Sandbox::with(&pages);
    sandbox.write("test.jsonl", lines(items));
    let said = sandbox.build("in.jsonl --decontaminate test.jsonl").stderr;
    assert_eq!(found(&sandbox), [(1, vec![1]), (4, vec![3])]);
    assert!(said.contains("1 of 4 benchmark items cannot be searched for"), "{said}");
}

#[test]
fn a_short_question_is_found_beside_its_solution_or_its_lettered_choices() {
    let (short, solution) =
        ("What is the greatest common factor of 84 and 112?", words(1, 80).join(" "));
    let inside = [
        short,
        "Which is a metal?\nA) wood\nB) iron\nC) glass\nD) paper",
        "2 2 2 2 2 2 2 2 2 2 2 2 2 2",
    ];
    let sandbox =
        Sandbox::with(&Vec::from_iter(inside.iter().zip(0..).map(|(text, n)| page(n, text))));
    let choices =
        json!({"label": ["A", "B", "C", "D"], "text": ["wood", "iron", "glass", "paper"]});
    let items = [
        json!({"question": short, "solution": solution}),
        json!({"id": "Set_17", "question": "Which is a metal?", "choices": choices, "key": "B"}),
        json!({"question": format!("What is the sum of these? {}", "2 ".repeat(500))}),
    ];
    sandbox.write("test.jsonl", lines(items));
    sandbox.write(
        "test.csv",
        format!("Which is a metal?,wood,iron,glass,paper,B\n{short},2,4,14,28,D\n"),
    );
    for (name, expected) in [("test.jsonl", [1, 2]), ("test.csv", [2, 1])] {
        sandbox.build(&format!("in.jsonl --decontaminate {name}"));
        assert_eq!(found(&sandbox), [(1, vec![expected[0]]), (2, vec![expected[1]])], "{name}");
    }
}

#[test]
fn an_item_is_found_as_a_page_would_print_it_in_each_usual_layout() {
    let asked = "How many legs do two hens and two goats have?";
    let turns =
        json!([{"role": "system", "content": INSTRUCTION}, {"role": "user", "content": asked}]);
    let choices = json!([{"text": "oil", "label": "A"}, {"text": "old trees", "label": "B"}]);
    let stem = "Which one of the following statements is not correct?";
    let cloze = "The big cup did not fit because the _ was far too small.";
    for (item, inside, elsewhere) in [
        (json!({"input": turns, "ideal": "12"}), asked, "How many legs do two hens have?"),
        (json!({"category": "a b", "turns": [asked, "Why?"]}), asked, "Why?"),
        (
            json!({"question": {"stem": "Which one can grow?", "choices": choices}}),
            "Which one can grow? (A) oil (B) old trees",
            "old trees",
        ),
        (
            json!({"input": "Which is true?", "target_scores": {"Cats can fly": 0, "Most birds can": 1}}),
            "Which is true? 1. Cats can fly 2. Most birds can",
            "Cats can fly",
        ),
        (
            json!({"question": "Where was the last game played?", "answer": "Santa Clara"}),
            "Q: Where was the last game played? Answer: Santa Clara",
            "Where was the last game played?",
        ),
        (
            json!({"question": stem, "choices": ["Ice is hot", "Snow is white"]}),
            &format!("{stem} A. Ice is hot B. Snow is white"),
            stem,
        ),
        (
            json!({"question": "下列说法正确的是", "A": "水是金属", "B": "铁是金属", "answer": "B"}),
            "下列说法正确的是 A. 水是金属 B. 铁是金属",
            "下列说法正确的是",
        ),
        (
            json!({"sentence": cloze, "option1": "cup", "option2": "box"}),
            &cloze.replace('_', "box"),
            "The big cup did not fit.",
        ),
    ] {
        let sandbox = Sandbox::with(&[page(0, inside), page(1, elsewhere)]);
        sandbox.write("test.jsonl", lines([item]));
        sandbox.build("in.jsonl --decontaminate test.jsonl");
        assert_eq!(found(&sandbox), [(1, vec![1])], "{inside}");
    }
}

#[test]
fn a_passage_with_several_questions_is_found_in_flat_and_in_nested_form() {
    let passage = |number: usize| words(300 + number, 90).join(" ");
    let sandbox =
        Sandbox::with(&[page(0, &passage(7)), page(1, &question(12)), page(2, "Nothing.")]);
    let asked = |number: usize| json!({"question": question(number), "answers": [{"text": "a b"}]});
    let flat =
        |number: usize| json!({"context": passage(number / 6), "question": question(number)});
    let paragraph = |number: usize| json!({"context": passage(number), "qas": Vec::from_iter((0..6).map(|at| asked(6 * number + at)))});
    sandbox.write("flat.jsonl", lines((0..120).map(flat)));
    let paragraphs = Vec::from_iter((0..20).map(paragraph));
    sandbox.write("nested.json", json!({"data": [{"paragraphs": paragraphs}]}).to_string());
    sandbox.build("in.jsonl --decontaminate flat.jsonl");
    assert_eq!(found(&sandbox), [(1, (43..=48).collect()), (2, vec![13])]);
    sandbox.build("in.jsonl --decontaminate nested.json");
    assert_eq!(found(&sandbox), [(1, vec![50]), (2, vec![16])]);
    sandbox.build(
        "in.jsonl --decontaminate nested.json --benchmark-field data.paragraphs.qas.question",
    );
    assert_eq!(found(&sandbox), [(2, vec![13])]);
}

#[test]
fn editions_of_a_benchmark_do_not_make_it_boilerplate_and_files_of_one_item_count_together() {
    let sandbox = Sandbox::with(&[page(0, &question(3)), page(1, INSTRUCTION)]);
    for edition in 0..5 {
        let item = |n: usize| json!({"question": question(n), "note": words(100 * edition + n + 50, 20).join(" ")});
        sandbox.write(&format!("editions/{edition}.jsonl"), lines((0..6).map(item)));
        let prompt = format!("{INSTRUCTION} {}", question(edition));
        sandbox.write(&format!("single/{edition}.json"), json!({"prompt": prompt}).to_string());
    }
    sandbox.build("in.jsonl --decontaminate editions");
    assert_eq!(found(&sandbox), [(1, vec![4; 5])]);
    sandbox.build("in.jsonl --decontaminate single");
    assert_eq!(found(&sandbox), [(1, vec![1])]);
}

#[test]
fn a_benchmark_is_never_replaced() {
    let sandbox = Sandbox::with(&[question(0)]);
    sandbox.write("new.jsonl", jsonl(&["Something else."]));
    sandbox.build("in.jsonl -f jsonl");
    sandbox.fails(
        "build new.jsonl -o out --overwrite --decontaminate out/train.jsonl",
        1,
        &["would be lost"],
    );
}

#[test]
fn tokenized_sources_are_searched_and_validation_is_not() {
    let sandbox = Sandbox::with(&[page(0, &question(0)), page(1, "Nothing.")]);
    sandbox.write("tests/held.jsonl", jsonl(&[question(0), question(1)]));
    sandbox.run("build in.jsonl -o tokens --shuffle none");
    let recipe =
        "decontaminate = 'held.jsonl'\nval-input = 'held.jsonl'\n[[source]]\ninputs = '../tokens'";
    sandbox.write("tests/mix.toml", recipe);
    assert_eq!(sandbox.built("--recipe tests/mix.toml"), [page(1, "Nothing.")]);
    assert_eq!(sandbox.texts("out/val.bin").len(), 2);
    assert_eq!(
        (found(&sandbox), &sandbox.dropped("")[0]["file"]),
        (vec![(1, vec![1])], &json!("in.jsonl"))
    );
}

#[test]
fn a_dataset_is_out_of_date_once_its_benchmark_has_changed() {
    let (sandbox, job) =
        (Sandbox::with(&[page(0, &question(1))]), "build in.jsonl -o out --decontaminate t.txt");
    sandbox.write("t.txt", question(0));
    sandbox.run(job);
    assert!(sandbox.run(job).stdout.contains("already built"));
    sandbox.write("t.txt", question(2));
    sandbox.fails(job, 1, &["older than a change"]);
}

#[test]
fn a_benchmark_that_could_find_nothing_is_refused() {
    let sandbox = Sandbox::with(&[question(0)]);
    let by_key = json!(BTreeMap::from_iter((0..1500).map(|n| (n, question(n))))).to_string();
    for (name, content, expected) in [
        ("keys.json", &*by_key, "1000 fields or more"),
        ("empty.jsonl", "", "empty.jsonl: is empty"),
        ("blank.jsonl", "{\"question\": \" \", \"id\": 3}\n", "blank.jsonl: is empty"),
        ("header.csv", "question,answer\n", "header.csv: is empty"),
        ("short.txt", "Why?\nHow so?\n", "short.txt: each of its items has under 8 words"),
        (
            "broken.jsonl",
            "{\"question\": \"a\"}\n{\"question\": \n",
            "broken.jsonl:2: invalid JSON",
        ),
    ] {
        sandbox.write(name, content);
        sandbox.build_fails(&format!("in.jsonl --decontaminate {name}"), 1, &[expected]);
    }
    sandbox.build_fails("in.jsonl --decontaminate none.jsonl", 1, &["none.jsonl"]);
    let job = "in.jsonl --decontaminate in.jsonl";
    sandbox.build_fails(
        &format!("{job} --benchmark-field q"),
        1,
        &["no field \"q\" (found \"text\")"],
    );
    sandbox.build_fails(
        &format!("{job} --benchmark-field text --benchmark-field q"),
        2,
        &["\"q\""],
    );
    sandbox.build_fails(job, 1, &["1 contaminated", "not the inputs themselves"]);
    sandbox.build_fails("in.jsonl --benchmark-field text", 2, &["no benchmark"]);
}
