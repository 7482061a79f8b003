use proptest::prelude::*;

use crate::base::testing::seeded;
use crate::input::stream::BATCH_BYTES;
use crate::input::tests::{errors, records, texts};
use crate::job::Reading;

fn quoted(cell: &str) -> String {
    format!("\"{}\"", cell.replace('"', "\"\""))
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn cells_come_out_as_they_went_in(
        cells in prop::collection::vec("[a,;\t|\"\n\r é]{0,6}x", 1..6),
        delimiter in "[,;\t|]",
        quotes_all in any::<bool>(),
    ) {
        let written = |cell: &String| match quotes_all || cell.contains(['"', '\n', '\r']) || cell.contains(&delimiter) {
            true => quoted(cell),
            false => cell.clone(),
        };
        let rows: String = cells.iter().map(written).map(|cell| format!("{cell}{delimiter}{cell}{delimiter}1\n")).collect();
        let text = written(&"text".into());
        prop_assert_eq!(texts("x.csv", format!("a{delimiter}{text}{delimiter}b\n{rows}")), cells);
    }
}

#[test]
fn tables_read_the_same_however_they_were_saved() {
    let clean = "id,text\n1,\"a, \"\"b\"\"\nc\"\n2,d\n";
    for table in [
        clean.into(),
        clean.trim_end().into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        clean.replace("id,text", "ID, Text "),
        clean.replace("\n2,d", "\n\n,\n , \nid,text\n2,d,,"),
        format!("Stories, as of 2026\n\n,\n{clean}"),
        "\"text\"\t\"n\"\n\"1\"\t\"a, \"\"b\"\"\nc\"\t5\n\"2\"\t\"d\"\t6\n".into(),
        format!("Author:,Me\n\n{clean}"),
        "sep=;\r\nid;text\r\n1;\"a, \"\"b\"\"\nc\"\r\n2;d\r\n".into(),
        "Stories;;\nid;text;\n1;\"a, \"\"b\"\"\nc\";\n2;d;\n".into(),
        "id, text, n\n1, \"a, \"\"b\"\"\nc\" , 3\n2, d\n".into(),
        "\"text\"\n\"a, \"\"b\"\"\nc\"\n\nd\n".into(),
    ] {
        assert_eq!(texts("x.csv", &table), ["a, \"b\"\nc", "d"], "{table:?}");
    }
    assert_eq!(texts("x.csv", "text\na, b; c\n\"\"\ntext\n"), ["a, b; c", "", "text"]);
    assert!(texts("x.csv", "").is_empty() && texts("x.csv", "id,text").is_empty());
}

#[test]
fn quotes_in_a_tsv_that_has_no_quoting_are_text() {
    let lines = ["\"Hi,\" she said", "\"open", "5\" disk", "a \"b\""];
    let rows: String = lines.iter().map(|line| format!("{line}\t1\n")).collect();
    assert_eq!(texts("x.tsv", format!("text\tid\n{rows}")), lines);
}

#[test]
fn a_bad_row_names_its_line_and_is_the_only_one_lost() {
    for (row, expected) in [
        ("2,\"never closed", "opens with a quote"),
        ("2,\"Hi\" she said", "opens with a quote"),
        (r#"2,"a \"b\" c""#, "opens with a quote"),
        ("2,one, two", "has 3 cells, but the header has 2"),
        ("2", "has 1 cell, but"),
    ] {
        let table = format!("id,text\n1,\"a\nb\"\n{row}\n3,\"c\"\n");
        let found = records("x.csv", table.as_bytes(), &Reading::default());
        let [Ok((2, _)), Err(error), Ok((5, last))] = &found[..] else { panic!("{found:?}") };
        assert!(
            error.starts_with("x.csv:4: ") && error.contains(expected) && last == "c",
            "{error}"
        );
    }
}

#[test]
fn a_missing_or_repeated_column_lists_those_found() {
    for (table, expected) in [
        ("Stories\nid;body\n1;a, b, c\n", r#"no column "text" (found "id", "body")"#),
        ("id,type,body\n1,text,a\n2,image,b\n", r#"(found "id", "type", "body")"#),
        ("text,text\na,b\n", r#"more than one column "text""#),
    ] {
        assert!(
            matches!(&errors("x.csv", table)[..], [only] if only.contains(expected)),
            "{table}"
        );
    }
}

#[test]
fn rows_slide_across_the_edge_of_a_batch() {
    let awkward = "\"\"\"\r\n2,\"é\n\"\n,\n3,c\r\n4,\"\"";
    for lead in BATCH_BYTES - awkward.len() - 4..BATCH_BYTES {
        let first = "x".repeat(lead);
        let found = texts("x.csv", format!("id,text\n1,\"{first}{awkward}"));
        assert!(found == [&format!("{first}\""), "é\n", "c", ""], "{lead}");
    }
}
