//! The tasks of a plan give the bytes of one process.

use std::collections::BTreeSet;
use std::fs;
use std::process::Stdio;

use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::server::{Response, Server};
use crate::support::*;

/// A plan, as `tokmill plan` last showed it.
struct Plan<'a> {
    sandbox: &'a Sandbox,
    arguments: String,
    is_tiny: bool,
    shown: Value,
}

impl<'a> Plan<'a> {
    fn new(sandbox: &'a Sandbox, arguments: &str, is_tiny: bool) -> Self {
        let arguments = format!("plan -o out {arguments}");
        let mut plan = Self { sandbox, arguments, is_tiny, shown: Value::Null };
        plan.look();
        plan
    }

    fn process(&self, arguments: &str) -> std::process::Command {
        let mut process = self.sandbox.process(arguments);
        process.envs(self.is_tiny.then_some(("TOKMILL_TINY", "ranges")));
        process
    }

    fn look(&mut self) -> String {
        let output = finish(&mut self.process(&format!("{} --json", self.arguments)).into(), 0);
        self.shown = serde_json::from_str(&output.stdout).unwrap();
        output.stderr
    }

    fn missing(&self) -> Vec<(String, u64)> {
        let steps = self.shown["steps"].as_array().into_iter().flatten();
        let tasks = steps.flat_map(|step| {
            let missing = step["missing"].as_array().unwrap().iter().rev();
            missing.map(|task| (step["name"].as_str().unwrap().into(), task.as_u64().unwrap()))
        });
        tasks.collect()
    }

    /// In another folder, as on another machine.
    fn task(&self, (step, number): &(String, u64)) -> std::process::Command {
        let mut process = self.process("task -q");
        process.args([self.shown["plan"].as_str().unwrap(), step, &number.to_string()]);
        process.current_dir(std::env::temp_dir()).stdout(Stdio::null());
        process
    }

    /// Runs the missing tasks before this step. Returns whether all have succeeded.
    fn run_up_to(&self, end: &str) -> bool {
        let missing = self.missing();
        let mut steps =
            missing.chunk_by(|one, other| one.0 == other.0).take_while(|tasks| tasks[0].0 != end);
        steps.all(|tasks| {
            let outputs =
                Vec::from_iter(tasks.iter().map(|task| self.task(task).output().unwrap()));
            let said =
                String::from_iter(outputs.iter().map(|one| String::from_utf8_lossy(&one.stderr)));
            assert!(!said.contains("panicked"), "{}: {said}", self.arguments);
            outputs.iter().all(|output| output.status.success())
        })
    }

    /// Returns the notices.
    fn complete(mut self) -> String {
        if !self.run_up_to("") {
            panic!("{}", self.look());
        }
        let notices = self.look();
        assert!(self.shown["documents"].is_object(), "{}", self.shown);
        notices
    }
}

fn error_in(stderr: &[u8]) -> Option<String> {
    String::from_utf8_lossy(stderr).lines().find(|line| line.starts_with("error: ")).map(Into::into)
}

/// Both give the same files, or the same error. Returns whether it is files.
#[track_caller]
fn agree(sandbox: &Sandbox, arguments: &str, tasks: usize, is_tiny: bool) -> bool {
    ["one", "out"].iter().for_each(|folder| drop(fs::remove_dir_all(sandbox.path(folder))));
    let alone = sandbox.process(&format!("build -o one {arguments}")).output().unwrap();
    if alone.status.code() == Some(2) {
        return false;
    }
    let mut plan = Plan::new(sandbox, &format!("{arguments} --tasks {tasks}"), is_tiny);
    if !plan.run_up_to("") {
        let together = plan.process(&plan.arguments).output().unwrap();
        assert_eq!(error_in(&together.stderr), error_in(&alone.stderr), "{arguments}");
        assert!(
            !alone.status.success() && !sandbox.path("out/manifest.json").exists(),
            "{arguments}"
        );
        return false;
    }
    plan.look();
    assert_same(sandbox, &format!("{arguments} in {tasks}"));
    true
}

#[track_caller]
fn assert_same(sandbox: &Sandbox, case: &str) {
    let [one, out] = ["one", "out"].map(|folder| sandbox.files(folder));
    assert_eq!(Vec::from_iter(out.keys()), Vec::from_iter(one.keys()), "{case}");
    let manifests = [&one, &out]
        .map(|files| String::from_utf8_lossy(&files[std::path::Path::new("manifest.json")]));
    assert_eq!(manifests[1], manifests[0], "{case}");
    assert!(one == out, "{case}");
}

#[test]
fn a_task_starts_the_self_check_at_its_share_of_a_large_job() {
    // One task reads all of a compressed file, and this one holds over a sixteenth of a gigabyte.
    let (sandbox, line) = (Sandbox::new(), jsonl(&["Some common words. ".repeat(1000)]));
    sandbox.write("in.jsonl.zst", zstd::encode_all(line.repeat(3500).as_bytes(), 1).unwrap());
    let mut plan = Plan::new(&sandbox, "in.jsonl.zst --tasks 16 --shard-tokens 2M", false);
    assert!(plan.run_up_to(""));
    plan.look();
    assert!(plan.shown["run"]["checked_samples"].as_u64().unwrap() > 0, "{}", plan.shown["run"]);
}

/// Files of very different sizes, with copies, empty texts, a long text and a bad record.
fn corpus() -> Sandbox {
    let (sandbox, mut texts) = (Sandbox::new(), numbered(1500));
    for at in (0..1500).step_by(17) {
        texts[at] = if at % 3 == 0 { String::new() } else { texts[at / 2].clone() };
    }
    texts[700] = "A long one. ".repeat(1500);
    sandbox.write("in/a.jsonl", jsonl(&texts[..1200]));
    sandbox.write("in/b.jsonl", "");
    sandbox.write("in/c.jsonl.zst", zstd::encode_all(jsonl(&texts[1200..]).as_bytes(), 1).unwrap());
    for at in 0..30 {
        sandbox.write(&format!("notes/{at:02}.txt"), texts[at * 40 + 1].repeat(1 + at % 3));
    }
    sandbox.write("held.jsonl", jsonl(&texts[1000..1100]));
    sandbox.write("bad.jsonl", jsonl(&texts[..900]) + "{oops\n" + &jsonl(&texts[900..]) + "[\n");
    sandbox
}

fn write_mix(sandbox: &Sandbox) {
    sandbox.run("build held.jsonl notes -o tokens --val 0.2 --clean lowercase");
    let source = |name: &str, keys: &str| {
        format!("[[source]]\nname = '{name}'\ninputs = ['{name}']\n{keys}\n")
    };
    let sources = [
        source("in", "weight = 0.7"),
        source("notes", "epochs = 2.4"),
        source("tokens", "weight = 0.1"),
    ];
    sandbox.write("mix.toml", format!("total-tokens = 30000\n{}", sources.concat()));
    sandbox.write("all.toml", source("in", "max-documents = 1000") + &source("notes", ""));
}

#[test]
fn any_settings_and_any_count_of_tasks_give_the_bytes_of_one_process() {
    let sandbox = corpus();
    write_mix(&sandbox);
    let choices: [&[&str]; 9] = [
        &[
            "in notes",
            "in in/a.jsonl",
            "bad.jsonl --on-error skip",
            "in --max-tokens 20000",
            "--recipe mix.toml",
            "--recipe mix.toml",
            "--recipe all.toml",
            "--recipe mix.toml --val-per-source",
        ],
        &[
            "",
            "",
            "--keep-empty --eos none --pad a",
            "-t char --pad z",
            "-t cl100k_base",
            "-t cl100k_base --loss-mask",
        ],
        &["", "--dedup exact", "--dedup near --similarity 0.6"],
        &["", "--val 0.1", "--val 3000", "--val-input held.jsonl"],
        &["", "", "", "--split-by tail", "--split-by numpy", "--split-by sequence"],
        &["", "--shuffle none", "--shuffle both", "--shuffle sequences"],
        &["", "", "--seq-len 64", "--seq-len 100 --pack best-fit", "--seq-len 48 --pack pad"],
        &["", "--tail pad"],
        &["--shard-tokens 1000", "--shard-tokens 4800", "--shard-tokens 1M"],
    ];
    let cases = std::env::var("PROPTEST_CASES").map_or(150, |cases| cases.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(9),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..Config::default()
    };
    let (built, strategy) =
        (std::cell::Cell::new(0), (choices.map(select), select(&FORMATS[..]), 1..8_usize));
    let outcome =
        proptest::test_runner::TestRunner::new(config).run(&strategy, |(flags, format, tasks)| {
            let arguments = format!("{} -f {format}", flags.join(" "));
            built.set(built.get() + u32::from(agree(&sandbox, &arguments, tasks, true)));
            Ok(())
        });
    outcome.unwrap();
    assert!(built.get() > cases / 6, "{}", built.get());
}

#[test]
fn a_mix_with_dedup_and_a_count_held_out_is_the_same_through_relays() {
    let sandbox = corpus();
    write_mix(&sandbox);
    assert!(agree(
        &sandbox,
        "--recipe mix.toml --dedup exact --val 2000 --shard-tokens 999",
        17,
        false
    ));
}

#[test]
fn validation_for_each_source_is_the_same_on_any_count_of_tasks() {
    let sandbox = corpus();
    write_mix(&sandbox);
    for (flags, tasks) in [
        ("-f llmc --shard-tokens 300", 2),
        ("-f mds --shard-tokens 300 --seq-len 64 --pack best-fit --shuffle both", 7),
        ("-f litpkds --shard-tokens 640 --seq-len 64 --tail pad", 3),
        ("-f parquet --shard-tokens 300 --shuffle none", 5),
    ] {
        let arguments = format!("--recipe mix.toml --val 0.2 --val-per-source {flags}");
        assert!(agree(&sandbox, &arguments, tasks, true), "{flags}");
    }
}

#[test]
fn curation_needs_neither_the_classifier_nor_the_benchmark_on_a_worker() {
    let sandbox = Sandbox::new();
    let texts = Vec::from_iter((0..40).flat_map(|seed| versions(seed % 30, 30)));
    for (number, texts) in texts.chunks(100).enumerate() {
        let tagged = texts.iter().zip(["yes", "yes", "ja", "yes {"].iter().cycle());
        let tagged = Vec::from_iter(tagged.map(|(text, tag)| format!("{text} {tag}")));
        sandbox.write(&format!("in/{number}.jsonl"), jsonl(&tagged));
    }
    sandbox.write("held.jsonl", jsonl(&[texts[400].clone() + " yes"]));
    let arguments = "in --val-input held.jsonl --shard-tokens 9000 --dedup near --drop-matching \\{ \
                     --classifier model.bin --keep-label en --decontaminate test.txt";
    for (tasks, is_tiny) in [(3, false), (7, true)] {
        sandbox.write("model.bin", fasttext_model());
        sandbox.write("test.txt", [&*texts[70], &texts[1000]].join("\n"));
        sandbox.run(&format!("build -o one {arguments}"));
        let _ = fs::remove_dir_all(sandbox.path("out"));
        let plan = Plan::new(&sandbox, &format!("{arguments} --tasks {tasks}"), is_tiny);
        ["model.bin", "test.txt"]
            .iter()
            .for_each(|file| fs::remove_file(sandbox.path(file)).unwrap());
        assert!(plan.run_up_to(""));
        let mut out = sandbox.files("out");
        out.retain(|path, _| !path.starts_with(".tokmill/cluster"));
        assert!(out == sandbox.files("one"), "{tasks}");
        assert_eq!(sandbox.manifest()["documents"]["dropped"].as_object().unwrap().len(), 4);
    }
}

#[test]
fn a_later_phase_is_the_same_on_any_count_of_tasks() {
    let sandbox = Sandbox::with_files(12, 60);
    sandbox.run("build in -o old --max-documents 400 --val 0.2");
    let arguments = "in --after old --val 900 --dedup near --shard-tokens 9000";
    sandbox.run(&format!("build -o one {arguments}"));
    for (tasks, is_tiny) in [(2, false), (7, true)] {
        let _ = fs::remove_dir_all(sandbox.path("out"));
        assert!(
            Plan::new(&sandbox, &format!("{arguments} --tasks {tasks}"), is_tiny).run_up_to("")
        );
        let mut out = sandbox.files("out");
        out.retain(|path, _| !path.starts_with(".tokmill/cluster"));
        assert!(out == sandbox.files("one"), "{tasks}");
        assert!(sandbox.manifest()["documents"]["dropped"]["used_before"].as_u64().unwrap() > 200);
    }
}

#[test]
fn best_fit_windows_and_files_of_the_index_are_shared_among_tasks() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "in.txt",
        String::from_iter((0..1_100_000).map(|number| format!("{}\n", number % 5000))),
    );
    let arguments = "in.txt --input-format lines --shard-tokens 1M --seq-len 16 --pack best-fit";
    assert!(agree(&sandbox, arguments, 3, false));
    assert!(sandbox.path("out/.tokmill/train.1.docs").exists());
    assert!(
        sandbox.json("inspect out --document 1099999")["text"].as_str().unwrap().ends_with("|>")
    );
    sandbox.run("verify out");
}

#[test]
fn text_parquet_has_the_bytes_of_one_process() {
    let sandbox = Sandbox::with_files(4, 200);
    let arguments = "in --preset nanochat --val 0.3 --shard-tokens 9000";
    sandbox.run(&format!("build -o one {arguments}"));
    assert!(Plan::new(&sandbox, &format!("{arguments} --tasks 3"), true).run_up_to(""));
    assert_eq!(sandbox.read("out/manifest.json"), sandbox.read("one/manifest.json"));
}

#[test]
fn conversations_need_neither_the_tokenizer_nor_the_template_on_a_worker() {
    let sandbox = Sandbox::new();
    let talk = |number: usize| json!({"messages": [{"role": "user", "content": "a ".repeat(number % 7 + 1)}, {"role": "assistant", "content": "b"}]});
    sandbox
        .write("in.jsonl", String::from_iter((0..200).map(|number| format!("{}\n", talk(number)))));
    let template = "{% for m in messages %}<s> {{ 'a' if m.role == 'user' else 'b' }} {{ m.content }} </s> {% endfor %}";
    for flag in ["--chat --loss-mask", "--chat-template chat.jinja --loss-mask"] {
        sandbox.write("model/tokenizer.json", word_tokenizer(&["A"]).to_string());
        sandbox.write(
            "model/tokenizer_config.json",
            json!({"eos_token": "</s>", "chat_template": template}).to_string(),
        );
        sandbox.write("chat.jinja", template);
        let arguments =
            format!("in.jsonl -t model {flag} --seq-len 32 --shard-tokens 500 --overwrite");
        sandbox.run(&format!("build -o one {arguments}"));
        let plan = Plan::new(&sandbox, &format!("{arguments} --tasks 2"), false);
        fs::remove_dir_all(sandbox.path("model")).unwrap();
        fs::remove_file(sandbox.path("chat.jinja")).unwrap();
        assert!(plan.run_up_to(""));
        assert_eq!(sandbox.read("out/manifest.json"), sandbox.read("one/manifest.json"));
        sandbox.run("verify out");
    }
}

#[test]
fn a_bad_record_is_named_by_its_line_and_only_its_task_is_run_again() {
    let sandbox = corpus();
    for limit in ["", "--max-documents 1000"] {
        assert!(!agree(&sandbox, &format!("bad.jsonl --shard-tokens 9000 {limit}"), 4, true));
    }
    assert!(agree(&sandbox, "bad.jsonl --shard-tokens 9000 --max-documents 500", 4, true));

    fs::remove_dir_all(sandbox.path("out")).unwrap();
    let arguments = "in/a.jsonl in/a.jsonl in/a.jsonl bad.jsonl --shard-tokens 9000 --tasks 4";
    assert!(!Plan::new(&sandbox, arguments, false).run_up_to(""));
    sandbox.fails(&format!("plan -o out {arguments}"), 1, &["bad.jsonl:901:"]);
    assert!(
        sandbox.run(&format!("plan -o out {arguments}")).stderr.contains("before: bad.jsonl:901:")
    );
    let plan = Plan::new(&sandbox, &format!("{arguments} --on-error skip"), false);
    assert_eq!(plan.shown["steps"][0]["missing"], json!([3]));
    assert!(plan.complete().contains("skipped 2 errors"));
}

#[test]
fn attempts_may_run_at_once_or_late_or_be_killed_at_any_change() {
    let (sandbox, arguments) = (corpus(), "in --val 0.1 --dedup exact -f mds --shard-tokens 20000");
    sandbox.run(&format!("build -o one {arguments}"));
    let mut plan = Plan::new(&sandbox, &format!("{arguments} --tasks 2"), false);
    let all = plan.missing();
    for task in &all {
        let attempts = [(); 3].map(|()| plan.task(task).spawn().unwrap());
        assert!(
            attempts.map(|mut attempt| attempt.wait().unwrap().success()) == [true; 3],
            "{task:?}"
        );
    }
    assert!(all.iter().all(|task| plan.task(task).status().unwrap().success()));
    plan.look();
    assert_same(&sandbox, "at once");

    fs::remove_dir_all(sandbox.path("out")).unwrap();
    plan.look();
    for task in &all {
        for change in 0.. {
            let status = plan
                .task(task)
                .env("TOKMILL_FAIL", format!("kill:{change}"))
                .env("TMPDIR", sandbox.path(""))
                .status()
                .unwrap();
            if status.code() != Some(KILLED) {
                assert!(status.success(), "{task:?} after {change} kills");
                break;
            }
        }
    }
    plan.look();
    assert_same(&sandbox, "killed");
}

#[test]
fn damaged_or_missing_work_is_noticed_and_made_again() {
    let (sandbox, arguments) = (corpus(), "in --shard-tokens 9000");
    sandbox.run(&format!("build -o one {arguments}"));
    for (before, damaged) in
        [("spread", "encoded/"), ("write", "/spread.1.data"), ("finish", "written/")]
    {
        let _ = fs::remove_dir_all(sandbox.path("out"));
        let mut plan = Plan::new(&sandbox, &format!("{arguments} --tasks 2"), false);
        assert!(plan.run_up_to(before));
        let files = sandbox.files("out").into_iter();
        let matching =
            files.filter(|(path, _)| path.to_str().unwrap().replace('\\', "/").contains(damaged));
        let (path, mut bytes) = matching.max_by_key(|(_, bytes)| bytes.len()).unwrap();
        bytes.remove(bytes.len() - 100);
        fs::write(sandbox.path("out").join(path), bytes).unwrap();
        assert!(!plan.run_up_to("") && !sandbox.path("out/manifest.json").exists());
        assert!(plan.look().contains("have changed or are gone"));
        plan.complete();
        assert_same(&sandbox, damaged);
    }
}

#[test]
fn the_old_dataset_stays_until_the_last_task() {
    let sandbox = corpus();
    sandbox.run("build held.jsonl -o out");
    sandbox.fails("plan in -o out --shard-tokens 9000", 1, &["--overwrite"]);
    let plan = Plan::new(&sandbox, "in --shard-tokens 9000 --overwrite --work-dir work", false);
    assert!(plan.run_up_to("finish"));
    assert_eq!(sandbox.json("verify out")["documents"], 98);
    plan.complete();
    sandbox.run("build -o one in --shard-tokens 9000");
    assert_same(&sandbox, "replaced");
    assert!(sandbox.list("work").is_empty());
    assert!(sandbox.run("plan in -o out --shard-tokens 9000").stdout.contains("already built"));
}

#[test]
fn a_task_that_failed_within_a_limit_is_run_again_with_all_that_it_had_told() {
    let sandbox = corpus();
    sandbox.write("long.jsonl", jsonl(&["word ".repeat(7_000_000)]));
    let arguments = "long.jsonl in --max-documents 900 --val-input held.jsonl --dedup exact -f npy";
    sandbox.run(&format!("build -o one {arguments}"));
    let mut plan = Plan::new(&sandbox, &format!("{arguments} --tasks 6"), true);
    for task in plan.missing().iter().filter(|(step, _)| step == "encode") {
        assert!(plan.task(task).args(["--memory", "100M"]).status().unwrap().success());
    }
    assert!(!plan.run_up_to("") && plan.look().contains("does not fit"));
    plan.complete();
    assert_same(&sandbox, arguments);
}

#[test]
fn a_job_with_work_done_gives_way_only_on_request_and_takes_no_other_for_its_own() {
    let (sandbox, flags) = (corpus(), "--shard-tokens 9000 --tasks 1");
    let skipping = Plan::new(&sandbox, &format!("bad.jsonl --on-error skip {flags}"), false);
    assert!(skipping.run_up_to("count"));
    sandbox.fails(&format!("plan -o out bad.jsonl {flags}"), 1, &["(on-error)", "--overwrite"]);
    sandbox.fails("inspect out", 1, &["unfinished"]);
    let late = sandbox.files("out/.tokmill/cluster/encoded");
    let strict = Plan::new(&sandbox, &format!("bad.jsonl {flags} --overwrite"), false);
    for (name, bytes) in late {
        fs::write(sandbox.path("out/.tokmill/cluster/encoded").join(name), bytes).unwrap();
    }
    assert!(!strict.run_up_to(""));

    let mut plan = Plan::new(&sandbox, &format!("in {flags} --overwrite"), false);
    assert!(plan.run_up_to(""));
    sandbox.run("build held.jsonl -o out --overwrite");
    plan.look();
    assert!(plan.missing().len() > 5);
}

#[test]
fn a_failure_that_has_healed_does_not_let_other_flags_discard_the_job() {
    let (sandbox, arguments) = (corpus(), "in --shard-tokens 9000 --tasks 2");
    let mut plan = Plan::new(&sandbox, arguments, false);
    let mut failing = plan.task(&("encode".into(), 1));
    assert!(!failing.args(["--memory", "1M"]).output().unwrap().status.success());
    sandbox.fails(&format!("plan -o out {arguments}"), 2, &["too little"]);
    assert!(plan.look().contains("has failed before"));
    assert!(plan.run_up_to("count"));
    assert!(!plan.look().contains("has failed"));
    sandbox.fails(&format!("plan -o out {arguments} -t cl100k_base"), 1, &["--overwrite"]);
}

#[test]
fn a_job_whose_last_report_is_lost_is_known_by_its_dataset() {
    let (sandbox, arguments) = (corpus(), "in --shard-tokens 9000 --tasks 2");
    let mut plan = Plan::new(&sandbox, arguments, false);
    assert!(plan.run_up_to(""));
    let report = sandbox.files("out").into_keys().find(|path| path.ends_with("finish.0"));
    fs::write(sandbox.path("out").join(report.unwrap()), "").unwrap();
    plan.look();
    sandbox.run("build -o one in --shard-tokens 9000");
    assert_same(&sandbox, arguments);
}

#[test]
fn a_tokenized_source_may_not_change_and_lost_folders_are_made_again() {
    let sandbox = corpus();
    write_mix(&sandbox);
    let arguments = "--recipe mix.toml --shard-tokens 9000 --work-dir work";
    let mut plan = Plan::new(&sandbox, &format!("{arguments} --tasks 3"), false);
    assert!(plan.run_up_to("finish"));
    fs::remove_dir_all(sandbox.path("out")).unwrap();
    plan.look();
    assert!(!plan.run_up_to("") && plan.look().contains("are gone"));
    assert!(plan.missing().len() == 4 && plan.run_up_to("finish"));

    sandbox.run("build held.jsonl -o tokens --overwrite");
    plan.shown["steps"] = json!([{"name": "finish", "missing": [0]}]);
    assert!(!plan.run_up_to("") && plan.look().contains("planning anew"));
    plan.complete();
    sandbox.run(&format!("build -o one {arguments}"));
    assert_same(&sandbox, arguments);
}

#[test]
fn the_notices_are_those_of_one_process() {
    let sandbox = corpus();
    for inputs in [
        "notes --text-field body --separator xyz --exclude none --max-documents 1000",
        "notes bad.jsonl --on-error skip --separator wheel --val-input held.jsonl",
    ] {
        let arguments = format!("{inputs} --shard-tokens 9000 --overwrite");
        let alone = sandbox.run(&format!("build -q -o one {arguments}")).stderr;
        let together = Plan::new(&sandbox, &format!("-q {arguments} --tasks 3"), false).complete();
        let [alone, together] = [&alone, &together].map(|said| BTreeSet::from_iter(said.lines()));
        assert!(!alone.is_empty());
        assert_eq!(together, alone);
    }
}

#[test]
fn a_flag_that_has_no_effect_in_any_task_is_refused() {
    let sandbox = corpus();
    let plan = Plan::new(&sandbox, "notes --separator xyz --shard-tokens 9000 --tasks 3", false);
    assert!(!plan.run_up_to(""));
    sandbox.fails(&plan.arguments, 2, &["divided no plain text"]);
}

#[test]
fn what_a_cluster_cannot_do_is_refused() {
    let sandbox = corpus();
    sandbox.fails("plan in -o out", 2, &["--shard-tokens"]);
    sandbox.fails("plan in -o out -f jsonl", 2, &["one file for each split"]);
    sandbox.fails(
        "plan - -o out -f mds --input-format jsonl",
        2,
        &["<stdin> cannot be read on a cluster"],
    );
    sandbox.build_fails("in --partition cpu", 2, &["--partition", "--engine slurm"]);
    sandbox.build_fails("in -f mds --engine ray", 2, &["tokmill[ray]"]);
    sandbox.build_fails("in --engine ray --print-scripts", 2, &["needs --engine slurm"]);
    sandbox.fails("task nowhere/job/plan.json encode 0", 1, &["no plan here"]);

    let plan = Plan::new(&sandbox, "in -f mds --tasks 2", false);
    let said = |step: &str, task| {
        error_in(&plan.task(&(step.into(), task)).output().unwrap().stderr).unwrap()
    };
    assert!(said("count", 0).contains("has not run"));
    assert!(said("encode", 2).contains("has 2 tasks"));
    assert!(said("encoding", 0).contains("no step"));
    sandbox.write("in/a.jsonl", "{}");
    assert!(said("encode", 0).contains("in/a.jsonl: has changed since the job was planned"));
}

#[test]
fn a_changed_plan_is_refused_and_planning_anew_keeps_what_is_encoded() {
    let (sandbox, arguments) = (corpus(), "in --shard-tokens 9000 --seed 7");
    let mut plan = Plan::new(&sandbox, &format!("{arguments} --tasks 2"), false);
    assert!(plan.run_up_to("count"));
    let path = plan.shown["plan"].as_str().unwrap();
    let saved = fs::read_to_string(path).unwrap();
    for (old, new) in [(r#""version":"0"#, r#""version":"9"#), (r#""seed":7"#, r#""seed":6"#)] {
        fs::write(path, saved.replace(old, new)).unwrap();
        let refused = plan.task(&("count".into(), 0)).output().unwrap();
        assert!(error_in(&refused.stderr).unwrap().contains("is damaged, or has been edited"));
        sandbox.fails(&plan.arguments, 1, &["a damaged plan", "--overwrite"]);
    }

    plan.arguments += " --overwrite";
    assert!(plan.look().contains("planning anew"));
    assert!(plan.missing().iter().all(|(step, _)| step != "encode"));
    plan.complete();
    sandbox.run(&format!("build -o one {arguments}"));
    assert_same(&sandbox, arguments);
}

#[test]
fn a_plan_keeps_no_password_or_query_and_tasks_take_them_from_their_environment() {
    let server = Server::start(|request| match request.target.split_once("&key=hush") {
        Some((target, _)) if request.header("authorization").is_some() => {
            Response::ranged(request, target.as_bytes()).with("etag", 1)
        }
        _ => Response::status(403),
    });
    let (sandbox, host) = (Sandbox::new(), server.url.replace("//", "//me:hush@"));
    let [first, second] = [1, 2].map(|part| format!("{host}/a.txt?part={part}&key=hush"));
    sandbox.write("list", &second);
    let arguments = format!("{first} @list --shuffle none --shard-tokens 1M");
    sandbox.run(&format!("build -o one {arguments}"));
    let mut plan = Plan::new(&sandbox, &format!("{arguments} --tasks 2"), false);
    sandbox.assert_no_file_has("out", "hush");

    assert!(!plan.run_up_to(""));
    let said = plan.look();
    assert!(said.contains("is not in TOKMILL_URLS") && !said.contains("hush"), "{said}");
    let urls = format!("@{}\n{first}", sandbox.path("list").display());
    for task in plan.missing() {
        sandbox.assert_no_file_has("out", "hush");
        assert!(plan.task(&task).env("TOKMILL_URLS", &urls).status().unwrap().success());
    }
    plan.look();
    assert_same(&sandbox, "with a password");
}
