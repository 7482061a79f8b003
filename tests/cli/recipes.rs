//! How a recipe is read.

use serde_json::json;

use crate::support::*;

#[test]
fn a_recipe_is_its_flags_with_paths_from_its_own_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("job/in.jsonl", jsonl(&numbered(50)));
    sandbox.run("build job/in.jsonl -o flags --val 0.2 --clean trim,lowercase -f npy");
    let clean = "inputs = ['in.jsonl']\noutput = 'out'\nval = 0.2\nclean = ['trim', 'lowercase']\nformat = 'npy'\nloss-mask = false\n";
    let typed = "\u{feff}# Mine\r\n\r\nInputs = 'in.jsonl'\r\nOUTPUT = 'out'\r\nval = '20%'\r\nclean = 'trim,lowercase'\r\nformat = 'NPY'\r\nloss_mask = false";
    for recipe in [clean.as_bytes().to_vec(), typed.into(), utf16(typed, u16::to_le_bytes)] {
        sandbox.write("job/r.toml", recipe);
        sandbox.run("build --recipe job/r.toml --overwrite");
        assert!(sandbox.files("job/out") == sandbox.files("flags"));
    }
}

#[test]
fn a_flag_overrides_a_source_which_overrides_the_recipe_and_its_preset() {
    let sandbox = Sandbox::with(&["A  b"]);
    sandbox.write("other.jsonl", r#"{"body": " C  d"}"#);
    let sources = "[[source]]\ninputs = 'in.jsonl'\n[[source]]\ninputs = 'other.jsonl'\ntext-field = 'body'\nclean = 'trim'";
    sandbox.write("r.toml", format!("preset = 'declutr'\nformat = 'bin'\nseed = 1\n{sources}"));
    assert_eq!(sandbox.built("--recipe r.toml"), ["a b", "C  d"]);
    assert_eq!(sandbox.built("--recipe r.toml --clean lowercase --seed 2"), ["a  b", " c  d"]);
    let manifest = sandbox.manifest();
    assert_eq!(
        [&manifest["settings"]["seed"], &manifest["sources"][1]["name"]],
        [&json!(2), &json!("2")]
    );
}

#[test]
fn a_wrong_recipe_is_named_with_what_to_write() {
    let sandbox = Sandbox::with(&["a"]);
    for (recipe, words) in [
        (
            "total-token = 5",
            "r.toml: there is no key \"total-token\"\nhint: did you mean total-tokens?",
        ),
        ("[[sources]]", "did you mean source?"),
        (
            "[[source]]\nname = 'a'\nwieght = 1",
            "source \"a\": there is no key \"wieght\"\nhint: did you mean weight?",
        ),
        ("[[source]]\nseed = 1", "above the first [[source]]"),
        ("weight = 1", "under a [[source]]"),
        ("[[source]]\nname = 'a'", "source \"a\": there are no inputs"),
        ("source = 'in.jsonl'", "begin each with [[source]]"),
        ("\ntotal-tokens = 10B", "r.toml:2: "),
        ("seq-len = 'long'", "r.toml: invalid value 'long' for '--seq-len"),
        ("seq-len = 1\nseq_len = 2", "given twice"),
        ("overwrite = 'yes'", "overwrite is on or off"),
        ("[val]", "val cannot be of type table"),
        ("", "there are no inputs"),
    ] {
        sandbox.write("r.toml", recipe);
        sandbox.build_fails("--recipe r.toml", 2, &[words]);
    }
    sandbox.fails("build --recipe r.toml in.jsonl", 2, &["no output folder"]);
    sandbox.build_fails("--recipe none.toml", 2, &["none.toml: no such file"]);
}

#[test]
fn the_name_of_a_recipes_folder_is_no_pattern() {
    let sandbox = Sandbox::new();
    sandbox.write("x[1]/a.txt", "a");
    sandbox.write("x[1]/r.toml", "inputs = '*.txt'");
    assert_eq!(sandbox.built("--recipe x[1]/r.toml"), ["a"]);
}
