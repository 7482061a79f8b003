//! `--filter`. The `filters` suite compares its verdicts with datatrove's.

use serde_json::json;

use crate::support::*;

/// Lines of plain sentences, in which no run of words repeats.
fn prose(lines: usize) -> String {
    let word = |number: usize| String::from_iter([number, number / 26, 7, 4].map(letter));
    let sentence = |line: usize| {
        let [a, b, c, d, e, f] = std::array::from_fn(|at| word(6 * line + at));
        format!("Then {a} and {b} {c} with {d} {e} {f}.")
    };
    Vec::from_iter((0..lines).map(sentence)).join("\n")
}

fn letter(number: usize) -> char {
    char::from(b'a' + (number % 26) as u8)
}

#[test]
fn each_drop_is_counted_under_the_first_rule_that_it_breaks() {
    let good = prose(20);
    let cases = [
        ("gopher-quality", "gopher_few_words", prose(5)),
        ("gopher-quality", "gopher_short_words", good.clone() + &" a".repeat(200)),
        ("gopher-quality", "gopher_hashes", good.clone() + &" #tag".repeat(30)),
        ("gopher-quality", "gopher_bullet_lines", good.replace('\n', "\n• ")),
        ("gopher-quality", "gopher_ellipsis_lines", good.replacen(".\n", "…\n", 7)),
        ("gopher-quality", "gopher_few_letters", good.clone() + &" 1984".repeat(30)),
        ("gopher-quality", "gopher_few_stop_words", good.replace("with", "With")),
        ("gopher-repetition", "gopher_repeated_paragraphs", good.clone() + &"\n\nMore".repeat(3)),
        ("gopher-repetition", "gopher_repeated_lines", good.clone() + &"\nMore".repeat(12)),
        ("gopher-repetition", "gopher_top_2_gram", good.clone() + &" click here".repeat(30)),
        (
            "gopher-repetition",
            "gopher_repeated_5_grams",
            good.clone() + &prose(9).replace('\n', " "),
        ),
        ("c4", "c4_lorem_ipsum", good.clone() + "\nLorem Ipsum dolor sit."),
        ("c4", "c4_curly_bracket", good.clone() + "\nIt has { in it."),
        ("c4", "c4_few_sentences", prose(4)),
        ("fineweb", "fineweb_unfinished_lines", good.replace('.', "")),
        ("fineweb", "fineweb_short_lines", good.replace(' ', ".\n")),
        ("fineweb", "fineweb_repeated_lines", format!("{good}\n{}", prose(1))),
        ("fineweb", "fineweb_list", good.replace('\n', "\n\n\n\n")),
    ];
    for (filter, key, bad) in cases {
        let sandbox = Sandbox::with(&[&bad, &good]);
        assert_eq!(sandbox.built(&format!("in.jsonl --filter {filter}")), [good.as_str()], "{key}");
        assert_eq!(sandbox.manifest()["documents"]["dropped"], json!({key: 1}));
    }
}

#[test]
fn c4_removes_lines_and_later_steps_see_what_is_left() {
    let good = prose(5);
    let page = format!(
        "Home | About | Contact\r\n{}\nPlease enable JavaScript now.\nWe use cookies here.\nToo short.",
        good.replace('.', ".[12][edit]")
    );
    let sandbox = Sandbox::with(&[&page, &good]);
    assert_eq!(sandbox.built("in.jsonl --filter c4 --dedup exact --max-words 45"), [good.as_str()]);
    assert_eq!(sandbox.manifest()["documents"]["dropped"], json!({"duplicate": 1}));
    let kept = sandbox.built("in.jsonl --filter C4-FineWeb --max-documents 1");
    assert_eq!(kept, [format!("Home | About | Contact\n{good}")]);
    sandbox.run("verify out --source");
    sandbox.build_fails("in.jsonl --filter c4 --loss-mask", 2, &["--filter c4 would move"]);
    sandbox.build_fails("in.jsonl --filter c4 --clean whitespace", 2, &["would join the lines"]);
    sandbox.write("notes.jsonl", jsonl(&["[1] [2] [3]\n".repeat(5), good.clone()]));
    assert_eq!(sandbox.built("notes.jsonl --filter c4-fineweb"), [good.as_str()]);
    sandbox.build_fails("in.jsonl --filter c4 --chat", 2, &["--filter c4 removes lines"]);
}

#[test]
fn a_long_run_of_any_mark_is_judged_like_other_text() {
    let units = ["!", ".", "(", "a-", "a.B", "@", "[1", "'s", "1m", "★", ":)", "\n", "a ", "x. "];
    let texts = units.map(|unit| format!("It is so {}.", unit.repeat(200_000)));
    let sandbox = Sandbox::with(&[&texts[..], &[prose(20)]].concat());
    for filter in ["gopher-quality", "gopher-repetition", "c4-fineweb", "fineweb"] {
        sandbox.run(&format!("build in.jsonl -o out --overwrite -f jsonl --filter {filter}"));
        let kept = String::from_utf8(sandbox.read("out/train.jsonl")).unwrap();
        assert!(kept.contains("Then aahe"), "{filter}");
    }
}
