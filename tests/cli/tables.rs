//! Parquet, Arrow, CSV and JSON arrays, beside JSON Lines.

use parquet::basic::Compression::SNAPPY;
use serde_json::json;

use crate::support::*;
use crate::writers::{arrow, compress, parquet, zip};

/// The texts in every format that has fields, each with its number as `id`.
fn in_every_format(texts: &[String]) -> (Sandbox, [&'static str; 8]) {
    let sandbox = Sandbox::new();
    let records: Vec<_> =
        texts.iter().zip(0..).map(|(text, id)| json!({"id": id, "text": text})).collect();
    let rows: String =
        texts.iter().zip(0..).map(|(text, id)| format!("{id},\"{text}\"\n")).collect();
    let ([stream, file], table) = (arrow(texts), parquet(texts, 1000, SNAPPY));
    let files = [
        (
            "a.jsonl",
            records.iter().map(|record| format!("{record}\n")).collect::<String>().into_bytes(),
        ),
        ("a.json.gz", compress("gz", format!("{:#}", json!(records)).as_bytes())),
        ("a.csv", format!("id,text\n{rows}").into()),
        ("a.zip", zip(&[("a.parquet", &table)])),
        ("misnamed.jsonl", table.clone()),
        ("a.parquet", table),
        ("a.arrow", stream),
        ("a.feather", file),
    ];
    files.iter().for_each(|(name, content)| sandbox.write(name, content));
    (sandbox, files.map(|(name, _)| name))
}

#[test]
fn every_format_gives_the_same_files_and_keeps_the_same_records() {
    let texts = numbered(7000);
    let (sandbox, names) = in_every_format(&texts);
    let mut expected = None;
    for (name, threads) in names.into_iter().zip([1, 2, 7].into_iter().cycle()) {
        sandbox.run(&format!("build {name} -o out --overwrite -j {threads}"));
        let written = sandbox.read("out/train.bin");
        assert!(*expected.get_or_insert(written.clone()) == written, "{name}");

        assert_eq!(
            sandbox.built(&format!("{name} --where id>=4998 --where ID<5001.5")),
            texts[4998..5002]
        );
        assert_eq!(sandbox.manifest()["documents"]["dropped"], json!({"where": 6996}), "{name}");
    }
    for (name, line) in
        [("a.parquet", 5002), ("a.arrow", 5002), ("a.csv", 5003), ("a.json.gz", 20_006)]
    {
        sandbox.build(name);
        assert_eq!(sandbox.json("inspect out --document 5001")["line"], line, "{name}");
    }
}

#[test]
fn a_wrong_field_lists_those_that_exist() {
    let (sandbox, names) = in_every_format(&numbered(3));
    for name in names {
        sandbox.build_fails(
            &format!("{name} --text-field body"),
            1,
            &[name, "\"body\" (found \"id\", ", "--text-field"],
        );
        sandbox.build_fails(&format!("{name} --where score>1"), 1, &["--where"]);
        sandbox.build_fails(&format!("{name} --where text>1"), 1, &[name, "which is not a number"]);
    }
    sandbox.build_fails("a.parquet --text-field id", 1, &["column \"id\" holds Int64, not text"]);
    sandbox.write("a.txt", "words");
    sandbox.build_fails("a.txt --where id>1", 1, &["a.txt: is plain text"]);
}

#[test]
fn a_table_can_come_through_a_pipe() {
    let texts = numbered(20);
    let (sandbox, _) = in_every_format(&texts);
    for name in ["a.parquet", "a.arrow", "a.zip", "a.json.gz"] {
        finish(
            sandbox
                .command("build - -o out --overwrite --shuffle none")
                .write_stdin(sandbox.read(name)),
            0,
        );
        assert_eq!(sandbox.texts("out/train.bin"), texts);
    }
}

#[test]
fn a_spreadsheets_title_is_reported_and_its_decimal_comma_understood() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.csv",
        "Meine Texte;;\r\n;;\r\nText;Score;Ok\r\neins;2,5;TRUE\r\nzwei;3,5;TRUE\r\ndrei;;TRUE\r\n",
    );
    assert!(
        sandbox
            .build("a.csv --where score>3 --where ok==true")
            .stderr
            .contains("a.csv (\"Meine Texte\")")
    );
    assert_eq!(sandbox.texts("out/train.bin"), ["zwei"]);
    assert_eq!(sandbox.manifest()["documents"]["dropped"], json!({"where": 1, "where_null": 1}));
}

#[test]
fn invalid_utf8_in_parquet_costs_only_its_row() {
    let (sandbox, texts) = (Sandbox::new(), ["one", "two", "mbroken", "zfour"]);
    let mut table = parquet(&texts, 9, parquet::basic::Compression::UNCOMPRESSED);
    let at = table.windows(7).position(|bytes| bytes == b"mbroken").unwrap();
    table[at] = 0xff;
    sandbox.write("a.parquet", table);
    sandbox.build_fails("a.parquet", 1, &["a.parquet:3: the text is not valid UTF-8"]);
    assert_eq!(sandbox.built("a.parquet --on-error skip"), ["one", "two", "zfour"]);
}

#[test]
fn quotes_that_may_have_joined_the_rows_of_a_tsv_are_pointed_out() {
    let sandbox = Sandbox::new();
    sandbox.write("a.tsv", "id\ttext\n1\t\"I am going\n2\tmiddle\n3\ta 5\"\n");
    assert!(sandbox.build("a.tsv").stderr.contains("each look like a row"));
    sandbox.write("a.tsv", "id\ttext\n1\t\"def f():\n\treturn\"\n");
    assert_eq!(sandbox.build("a.tsv").stderr, "");
}
