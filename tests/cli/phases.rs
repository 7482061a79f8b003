//! `--after`.

use std::collections::HashSet;

use serde_json::json;

use crate::support::*;

fn texts_of(sandbox: &Sandbox, folder: &str) -> [HashSet<String>; 2] {
    ["train", "val"]
        .map(|split| HashSet::from_iter(sandbox.texts(&format!("{folder}/{split}.bin"))))
}

#[test]
fn over_three_phases_no_text_is_trained_on_twice_and_validation_stays() {
    let (sandbox, all) = (Sandbox::new(), numbered(1500));
    let (mut trained, mut held_out) = (HashSet::new(), HashSet::new());
    // The corpus grows at its front, and validation is a count that would push old texts out.
    for (phase, flags) in
        [(0, "--val 3000"), (1, "--val 500 --after p0"), (2, "--val 0.01 --after p1")]
    {
        sandbox.write(&format!("web/{}.jsonl", 9 - phase), jsonl(&all[phase * 500..][..500]));
        let epochs = if phase < 2 { 0.5 } else { 1.0 };
        sandbox.write("mix.toml", format!("[[source]]\ninputs = 'web'\nepochs = {epochs:.1}"));
        sandbox.run(&format!("build --recipe mix.toml -o p{phase} {flags}"));
        sandbox.run(&format!("verify p{phase}"));
        let [train, val] = texts_of(&sandbox, &format!("p{phase}"));
        assert!(train.is_disjoint(&trained) && val.is_disjoint(&trained), "{phase}");
        assert!(train.is_disjoint(&held_out) && val.is_superset(&held_out), "{phase}");
        let dropped = &sandbox.json(&format!("inspect p{phase}"))["documents"]["dropped"];
        assert_eq!(dropped["used_before"].as_u64().unwrap_or(0), trained.len() as u64);
        trained.extend(train);
        held_out = val;

        for threads in [1, 5] {
            let job = format!("build --recipe mix.toml -o out --overwrite {flags} -j {threads}");
            finish(&mut sandbox.tiny(&job), 0);
            assert!(sandbox.files("out") == sandbox.files(&format!("p{phase}")), "{job}");
        }
    }
    assert_eq!(trained.len() + held_out.len(), all.len());
}

#[test]
fn earlier_validation_is_dropped_where_it_cannot_be_held_out() {
    let sandbox = Sandbox::with(&["trained", "held", "new", "other"]);
    sandbox.write("old.jsonl", jsonl(&["trained", "seen"]));
    sandbox.write("held.jsonl", jsonl(&["held"]));
    sandbox.write("given.jsonl", jsonl(&["seen", "given"]));
    sandbox.run("build old.jsonl --val-input held.jsonl -o old -f mds -t cl100k_base");
    assert_eq!(sandbox.built("in.jsonl --after old"), ["new", "other"]);
    assert_eq!(
        sandbox.manifest()["documents"]["dropped"],
        json!({"used_before": 1, "in_validation": 1})
    );
    assert_eq!(sandbox.dropped("used_before")[0]["line"], 1);
    assert_eq!(sandbox.built("in.jsonl --after old --val-input given.jsonl"), ["new", "other"]);
    assert_eq!(sandbox.texts("out/val.bin"), ["given"]);
    assert_eq!(sandbox.built("in.jsonl --after old --val 0.5 --split-by tail"), ["new"]);
}

#[test]
fn a_near_copy_gives_way_to_an_earlier_text_wherever_it_stands() {
    let [one, other] = [1, 2].map(|seed| versions(seed, 2));
    let sandbox = Sandbox::with(&[&one[1], &other[1], &one[0], &other[0], "new"]);
    sandbox.write("old.jsonl", jsonl(&one[..1]));
    sandbox.write("held.jsonl", jsonl(&other[..1]));
    sandbox.run("build old.jsonl --val-input held.jsonl -o old");
    assert_eq!(sandbox.built("in.jsonl --after old --dedup near --val 0.0001"), ["new"]);
    assert_eq!(sandbox.texts("out/val.bin"), other[..1]);
}

#[test]
fn a_dataset_of_the_first_release_and_one_of_bare_ids_serve() {
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
    let sandbox = Sandbox::with(&["new"]);
    sandbox.write("stories.jsonl", std::fs::read(format!("{fixtures}/stories.jsonl")).unwrap());
    let mut command = sandbox.command("build in.jsonl stories.jsonl -o out --after");
    finish(command.arg(format!("{fixtures}/v1/bin")), 0);
    assert_eq!(sandbox.texts("out/train.bin"), ["new"]);

    sandbox.write("bare/train.bin", bytes16(&gpt2(&["new", "x"])));
    sandbox.write("more.jsonl", jsonl(&["newer"]));
    sandbox.build_fails("in.jsonl --after bare", 1, &["no manifest", "tokmill convert"]);
    sandbox.run("convert bare -t gpt2 --dtype uint16 -o old");
    assert_eq!(sandbox.built("in.jsonl more.jsonl --after old"), ["newer"]);
}

#[test]
fn a_dataset_that_cannot_be_compared_is_refused() {
    let sandbox = Sandbox::with(&["One", "Two"]);
    sandbox.write("more.jsonl", jsonl(&["Three"]));
    sandbox.run("build in.jsonl -o first --clean lowercase");
    sandbox.build_fails(
        "in.jsonl --after first",
        2,
        &["--clean was [\"lowercase\"] and is now not given"],
    );
    sandbox.build_fails(
        "in.jsonl --after first --clean lowercase",
        1,
        &["2 used_before", "used up"],
    );
    sandbox.build_fails("in.jsonl --after none", 1, &["none: no such folder"]);
    let job = "in.jsonl more.jsonl --clean lowercase";
    sandbox.fails(
        &format!("build {job} -o first --after first --overwrite"),
        1,
        &["would be lost"],
    );
    let said = sandbox.run("build more.jsonl --clean lowercase -o second --after first").stderr;
    assert!(said.contains("it has left nothing out"), "{said}");

    std::fs::rename(sandbox.path("first"), sandbox.path("moved")).unwrap();
    sandbox.write("last.jsonl", jsonl(&["Four"]));
    let job = format!("{job} last.jsonl --after second");
    sandbox.build_fails(&job, 1, &["was built after first", "another --after"]);
    assert_eq!(sandbox.built(&format!("{job} --after moved")), ["four"]);

    let mut index = sandbox.read("moved/.tokmill/train.docs");
    index[40] ^= 1;
    sandbox.write("moved/.tokmill/train.docs", index);
    sandbox.fails(&format!("build {job} --after moved -o other"), 1, &["train.docs: has changed"]);
}

#[test]
fn a_conversion_remembers_the_phases_before_it_and_how_its_texts_were_cleaned() {
    let sandbox = Sandbox::with(&["One", "Two", "Three"]);
    sandbox.run("build in.jsonl --clean lowercase -o first --max-documents 1");
    sandbox.run("build in.jsonl --clean lowercase -o second --max-documents 2 --after first");
    sandbox.run("convert second -o mds -f mds");
    assert_eq!(sandbox.built("in.jsonl --clean lowercase --after mds"), ["three"]);
    sandbox.build_fails("in.jsonl --after mds", 2, &["--clean was"]);
}

#[test]
fn a_corpus_is_known_by_its_inputs_when_it_becomes_a_source() {
    let sandbox = Sandbox::new();
    sandbox.write("web/a.jsonl", jsonl(&["One", "Two"]));
    sandbox.write("books.jsonl", jsonl(&["Three"]));
    sandbox.run("build web/a.jsonl -o first --max-documents 1");
    let recipe = |[web, books]: [&str; 2]| {
        format!("[[source]]\ninputs = 'web/'\n{web}\n[[source]]\ninputs = 'books.jsonl'\n{books}")
    };
    sandbox.write("mix.toml", recipe(["", "clean = 'lowercase'"]));
    assert_eq!(sandbox.built("--recipe mix.toml --after first"), ["Two", "three"]);
    sandbox.write("mix.toml", recipe(["clean = 'lowercase'", ""]));
    sandbox.build_fails("--recipe mix.toml --after first", 2, &["--clean for source"]);
}

#[test]
fn given_validation_outlasts_its_copy_in_the_corpus() {
    let sandbox = Sandbox::with(&["held", "old", "new"]);
    sandbox.write("held.jsonl", jsonl(&["held"]));
    let job = "in.jsonl --val-input held.jsonl --dedup near";
    sandbox.run(&format!("build {job} -o first --max-documents 2"));
    assert_eq!(sandbox.built(&format!("{job} --after first")), ["new"]);
    assert_eq!(sandbox.texts("out/val.bin"), ["held"]);
}

#[test]
fn a_dataset_is_out_of_date_once_the_earlier_one_has_changed() {
    let (sandbox, job) = (Sandbox::with(&["a", "b", "c"]), "build in.jsonl -o out --after old");
    sandbox.run("build in.jsonl -o old --max-documents 1");
    sandbox.run(job);
    assert!(sandbox.run(job).stdout.contains("already built"));
    sandbox.run("build in.jsonl -o old --max-documents 2 --overwrite");
    sandbox.fails(job, 1, &["older than a change"]);
}

#[test]
fn a_chat_template_that_was_edited_under_its_name_cannot_be_compared() {
    let sandbox = Sandbox::new();
    let talk = |reply| serde_json::json!({"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": reply}]});
    sandbox.write("in.jsonl", format!("{}\n{}", talk("One"), talk("Two")));
    let template = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|endoftext|>{% endfor %}";
    sandbox.write("chat.jinja", template);
    let job = "in.jsonl --chat-template chat.jinja --train-on all";
    sandbox.run(&format!("build {job} -o first --max-documents 1"));
    sandbox.build(&format!("{job} --after first"));
    assert_eq!(sandbox.manifest()["documents"]["dropped"]["used_before"], 1);
    sandbox.write("chat.jinja", template.replace(": ", " says: "));
    sandbox.build_fails(
        &format!("{job} --after first"),
        2,
        &["the checksum of the chat template was"],
    );
}
