//! `search`, and `inspect --row` and `--tokens`.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};
use tokmill::{Dataset, Split};

use crate::support::*;

fn found(sandbox: &Sandbox, text: &str, status: i32) -> Vec<Value> {
    let printed = finish(sandbox.tiny("search out --json --").arg(text), status).stdout;
    printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Tokenizers that spell the letters of the property test in each usual way.
fn write_tokenizers(sandbox: &Sandbox) {
    let numbered = |tokens: Vec<String>| Value::from_iter(tokens.into_iter().zip(0..));
    let own = |tokens: &str| Vec::from_iter(tokens.split(' ').map(String::from));
    let file = |parts: Value| {
        let mut file = json!({"version": "1.0", "added_tokens": []});
        file.as_object_mut().unwrap().extend(parts.as_object().unwrap().clone());
        file.to_string()
    };
    let vocab = numbered(own("[UNK] a b c ab ##a ##b ##c ##bc é ##é . 水"));
    sandbox.write("word_piece.json", file(json!({
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {"type": "WordPiece", "vocab": vocab, "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
    })));
    let bytes = (0..=255).map(|byte| format!("<0x{byte:02X}>"));
    let vocab = numbered(own("▁ a b c ▁a ab . é").into_iter().chain(bytes).collect());
    sandbox.write("fallback.json", file(json!({
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false},
        "model": {"type": "BPE", "vocab": vocab, "merges": ["▁ a", "a b"], "byte_fallback": true},
        "decoder": {"type": "Sequence", "decoders": [
            {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
            {"type": "ByteFallback"}, {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        ]},
    })));
}

#[test]
fn it_agrees_with_a_plain_search_of_the_decoded_text() {
    const LETTERS: &str = "([abc]|ab| |\\.|\n|é|水|🦀|={20})";
    let tokenizers = [
        "gpt2",
        "o200k_base",
        "char",
        "word_piece.json --eos none --pad a",
        "fallback.json --eos none --pad a",
    ];
    let formats = [&FORMATS[..], &["jsonl", "text-parquet"]].concat();
    let layouts = ["", "--seq-len 32 --pack best-fit --pad a", "--seq-len 16 --shuffle both"];
    let texts = prop::collection::vec(
        prop::string::string_regex(&format!("{LETTERS}{{1,80}}")).unwrap(),
        40..60,
    );
    let wanted = prop::collection::vec(
        prop::string::string_regex(&format!("{LETTERS}{{1,4}}|\u{fffd}|#")).unwrap(),
        6,
    );
    let sandbox = Sandbox::new();
    write_tokenizers(&sandbox);
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(18), ..Config::default() });
    let (mut hits, mut misses) = (0, 0);
    for case in 0..30 {
        let (texts, wanted) = (&texts, &wanted).new_tree(&mut runner).unwrap().current();
        sandbox.write("in.jsonl", jsonl(&[&texts[..], &["abc. é".into()]].concat()));
        let (format, tokenizer) =
            (formats[case % formats.len()], tokenizers[case % tokenizers.len()]);
        let flags = match format {
            "jsonl" | "text-parquet" => "--val 0.3".into(),
            "litpkds" => "--val 0.3 --tail pad".into(),
            "olmo" | "datatrove" | "llmc" | "megatron" => "--val 0.3 --shard-tokens 700".into(),
            _ => format!(
                "--val 0.3 --shard-tokens 640 -t {tokenizer} {}",
                layouts[case % layouts.len()]
            ),
        };
        sandbox.run(&format!("build in.jsonl -o out --overwrite -f {format} {flags}"));
        let dataset = Dataset::open(sandbox.path("out")).unwrap();
        let documents = dataset
            .manifest()
            .splits
            .iter()
            .flat_map(|(&split, info)| (0..info.documents).map(move |number| (split, number)));
        let documents = Vec::from_iter(
            documents.map(|(split, number)| (split, number, dataset.text(split, number).unwrap())),
        );
        for text in wanted {
            let having = documents.iter().filter(|(.., own)| own.contains(&text));
            let expected =
                Vec::from_iter(having.map(|(split, number, own)| {
                    json!([split, number, own.matches(&text).count()])
                }));
            let all = found(&sandbox, &text, expected.is_empty().into());
            let places =
                all.iter().map(|one| json!([one["split"], one["document"], one["matches"]]));
            assert_eq!(Vec::from_iter(places), expected, "{text:?} in {format} {flags}");
            (hits, misses) = (hits + all.len(), misses + usize::from(all.is_empty()));

            // The match begins in the token that is given, unless it begins with a space or a part of a character.
            for one in all.iter().filter(|_| !text.starts_with([' ', '\n', '\u{fffd}', '#'])) {
                let Some(token) = one["token"].as_u64() else { continue };
                let split: Split = serde_json::from_value(one["split"].clone()).unwrap();
                let tokens =
                    dataset.document(split, one["document"].as_u64().unwrap()).unwrap().tokens;
                let decoded =
                    |tokens| dataset.decode(&dataset.ids(split, tokens).unwrap()).unwrap();
                assert!(!decoded(tokens.start..token).contains(&text), "{one} in {flags}");
                let has_parts = decoded(tokens.clone()).contains('\u{fffd}');
                assert!(
                    has_parts
                        || decoded(token.saturating_sub(3).max(tokens.start)..tokens.end)
                            .contains(&text)
                        || decoded(token..tokens.end).contains(&text),
                    "{one} in {flags}"
                );
            }
        }
    }
    assert!(hits > 500 && misses > 10, "{hits} {misses}");
}

#[test]
fn it_prints_the_place_and_the_context_and_exits_as_grep_does() {
    let sandbox =
        Sandbox::with(&["Nothing here.", "The \u{1b}[2J watermill turns,\nand the mill grinds."]);
    sandbox.build("in.jsonl");
    let token = gpt2(&["Nothing here.", "The \u{1b}[2J"]).len() - 1;
    let printed = sandbox.run("search out termil").stdout;
    assert!(
        printed.starts_with(&format!("in.jsonl:2\ttrain document 1, token {token}\tThe ")),
        "{printed}"
    );
    assert!(printed.contains(" wa«termil»l turns") && !printed.contains('\u{1b}'));
    assert_eq!(printed.lines().count(), 1);
    assert!(sandbox.run("search out mill").stdout.contains(", 2 matches\t"));
    assert_eq!(finish(&mut sandbox.command("search out Mill"), 1).stdout, "");
    sandbox.fails("search none mill", 2, &["none"]);
    sandbox.fails("search out mill --split val", 2, &["no val split"]);
    assert!(finish(sandbox.command("search out").arg(""), 2).stderr.contains("is empty"));
}

#[test]
fn a_row_or_any_tokens_show_their_documents_with_source_file_and_line() {
    let sandbox = Sandbox::with(&["One two three", "four five"]);
    sandbox.write("b.jsonl", jsonl(&["six"]));
    sandbox.write("mix.toml", "[[source]]\nname = 'web'\ninputs = 'in.jsonl'\n[[source]]\nname = 'books'\ninputs = 'b.jsonl'");
    sandbox.build("--recipe mix.toml --seq-len 5 --tail pad");
    let row = sandbox.json("inspect out --row 1");
    let expected = json!([
        {"document": 1, "start": 5, "end": 7, "offset": 1, "file": "in.jsonl", "line": 2, "source": "web", "text": " five<|endoftext|>"},
        {"document": 2, "start": 7, "end": 9, "offset": 0, "file": "b.jsonl", "line": 1, "source": "books", "text": "six<|endoftext|>"},
    ]);
    assert_eq!((&row["documents"], &row["padding"]), (&expected, &json!(1)));
    assert_eq!(sandbox.json("inspect out --tokens 5..10")["documents"], expected);
    let shown = sandbox.run("inspect out --tokens 1..5").stdout;
    assert!(
        shown.contains("Document 0, from its token 1, at 1..4: source web, in.jsonl:1\n two three"),
        "{shown}"
    );
    assert_eq!(found(&sandbox, "six", 0)[0]["row"], 1);

    sandbox.fails("inspect out --row 2", 2, &["there is no row 2"]);
    sandbox.fails("inspect out --tokens 5..11", 2, &["there is no token 10"]);
    for wrong in ["5", "5..5", "7..3"] {
        let said = finish(&mut sandbox.command(&format!("inspect out --tokens {wrong}")), 2).stderr;
        assert!(said.contains("1024..2048"), "{said}");
    }
    sandbox.build("in.jsonl");
    sandbox.fails("inspect out --row 0", 2, &["has no rows", "--tokens A..B"]);
}

#[test]
fn the_report_points_at_unusual_documents() {
    let mut texts =
        Vec::from_iter((0..20).map(|n| format!("{n} {}", "The mill is by the river. ".repeat(10))));
    texts.extend([words(1, 20).join("§"), format!("Go{} on", " ha".repeat(300))]);
    texts.extend(["Again."; 3].map(String::from));
    texts.push(" responsibilities international".repeat(30));
    let sandbox = Sandbox::with(&texts);
    sandbox.write("mix.toml", "[[source]]\ninputs = 'in.jsonl'\nepochs = 2");
    sandbox.build("--recipe mix.toml");
    sandbox.run("report out");
    let page = String::from_utf8(sandbox.read("report.html")).unwrap();
    for (id, measure, line) in [
        ("fewest-bytes", "1.", 21),
        ("most-bytes", "15.", 26),
        ("runs", "300 in a row", 22),
        ("repeated", "3 times", 23),
    ] {
        let (_, section) = page.split_once(&format!("<details id=\"{id}\">")).unwrap();
        let first = section.split("<h3>").nth(1).unwrap();
        assert!(
            first.starts_with(measure) && first.contains(&format!("in.jsonl</bdi>:{line}<")),
            "{first}"
        );
    }
}
