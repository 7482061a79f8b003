//! `--classifier`. The `curation` suite compares its scores with fastText's.

use serde_json::json;

use crate::server::{Response, Server};
use crate::support::*;

/// Their scores for `en` are the logistic function of 2, 1, -2 and 0.
const TEXTS: [&str; 4] = ["yes", "yes\nyes ja", "ja", "other"];

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with(&TEXTS);
    sandbox.write("model.bin", fasttext_model());
    sandbox
}

#[test]
fn a_text_is_kept_if_any_rule_holds() {
    let sandbox = sandbox();
    for (rules, kept) in [
        ("en>=0.8", &[0][..]),
        ("__label__en>0.7", &[0, 1]),
        ("EN<0.6", &[2, 3]),
        ("en>=0.8 --keep-label de>=0.8", &[0, 2]),
        ("de --keep-label en<=0", &[2, 3]),
    ] {
        let texts = sandbox.built(&format!("in.jsonl --classifier model.bin --keep-label {rules}"));
        assert_eq!(texts, Vec::from_iter(kept.iter().map(|&at| TEXTS[at])), "{rules}");
    }
    sandbox.build("in.jsonl --classifier model.bin --keep-label en>=0.8");
    let dropped = sandbox.dropped("classifier");
    assert_eq!(dropped[0]["matched"], json!([{"label": "en", "score": 0.7311}]));
    let both = json!([{"label": "de", "score": 0.8808}, {"label": "en", "score": 0.1192}]);
    assert_eq!(dropped[1]["matched"], both);
}

#[test]
fn the_sources_of_a_recipe_share_its_model_and_have_their_own_rules() {
    let sandbox = sandbox();
    let source = |rule: &str| format!("[[source]]\ninputs = 'in.jsonl'\n{rule}\n");
    let recipe = |last| {
        ["classifier = 'model.bin'\n", &source("keep-label = 'de>0.8'"), &source(last)].concat()
    };
    sandbox.write("mix.toml", recipe("keep-label = 'en>0.8'"));
    assert_eq!(sandbox.built("--recipe mix.toml"), ["ja", "yes"]);
    assert_eq!(sandbox.manifest()["classifiers"]["model.bin"].as_str().unwrap().len(), 32);
    sandbox.write("mix.toml", recipe(""));
    sandbox.build_fails("--recipe mix.toml", 2, &["nothing says which to keep"]);
}

#[test]
fn a_rule_must_fit_the_model() {
    let sandbox = sandbox();
    let job = "in.jsonl --classifier model.bin";
    sandbox.build_fails(job, 2, &["--keep-label 'en>=0.65'"]);
    sandbox.build_fails("in.jsonl --keep-label en", 2, &["--classifier"]);
    sandbox.build_fails(
        &format!("{job} --keep-label d>0.5"),
        2,
        &["no label", "labels are de, en"],
    );
    for rule in ["en>=65", "en=0.5", "en>=", "en,de", "en>=0,5"] {
        sandbox.build_fails(&format!("{job} --keep-label {rule}"), 2, &["no label with a bound"]);
    }
    sandbox.build_fails(&format!("{job} --keep-label en>1"), 1, &["4 classifier"]);
}

#[test]
fn a_damaged_model_is_refused_or_read_and_never_panics() {
    let (sandbox, whole) = (sandbox(), fasttext_model());
    let job = "in.jsonl --classifier model.bin --keep-label en";
    let not_a_number = [&whole[..whole.len() - 4], &f32::NAN.to_le_bytes()].concat();
    for (file, expected) in [
        (&b""[..], "is no fastText model"),
        (b"version https://git-lfs", "is no fastText model"),
        (&whole[..100], "is cut short"),
        (&whole[..whole.len() - 1], "is cut short"),
        (&[&whole[..], &[0]].concat(), "is damaged"),
        (&not_a_number, "no numbers"),
    ] {
        sandbox.write("model.bin", file);
        sandbox.build_fails(job, 1, &["model.bin: ", expected]);
    }
    for at in (3..whole.len()).step_by(2) {
        let mut changed = whole.clone();
        changed[at] ^= 0x7f;
        sandbox.write("model.bin", changed);
        let output = sandbox.command(&format!("build {job} -o out --overwrite")).output().unwrap();
        assert!(matches!(output.status.code(), Some(0..=2)), "{at}: {output:?}");
    }
    sandbox.build_fails("in.jsonl --classifier lid.ftz --keep-label en", 1, &["no such file"]);
}

#[test]
fn a_model_comes_from_the_hub_by_its_id_or_its_file() {
    let hub = Server::start(|request| match request.target.rsplit('/').next().unwrap() {
        "model.ftz" | "other.bin" if request.target.starts_with("/owner/lid/") => {
            Response::ok(fasttext_model()).with("x-repo-commit", "a".repeat(40))
        }
        _ => Response::status(404),
    });
    let sandbox = sandbox();
    for (name, status) in [("owner/lid", 0), ("owner/lid@v1/other.bin", 0), ("owner/none", 1)] {
        let job =
            format!("build in.jsonl -o out --overwrite --classifier {name} --keep-label en>0.8");
        let mut command = sandbox.command(&job);
        let said =
            finish(command.env_remove("HF_HUB_OFFLINE").env("HF_ENDPOINT", &hub.url), status);
        assert_eq!(said.stderr.contains("gives no fastText model"), status == 1, "{}", said.stderr);
        assert_eq!(sandbox.texts("out/train.bin"), ["yes"]);
    }
}
