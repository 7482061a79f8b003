//! What a run takes up of an earlier one, and what it must not.

use std::fs;

use serde_json::Value;

use crate::support::*;
use crate::writers::{compress, parquet, tar, zip};

/// Ends a run at the first change to the disk after which a file has a path with this ending.
#[track_caller]
fn kill_once_there_is(sandbox: &Sandbox, path: &str, job: &str) {
    for point in (0..).step_by(8) {
        let _ = fs::remove_dir_all(sandbox.path("out"));
        let mut run = sandbox.tiny(&format!("{job} -o out -j 1"));
        finish(run.env("TOKMILL_FAIL", format!("kill:{point}")), KILLED);
        if sandbox
            .files("out")
            .keys()
            .any(|found| found.to_string_lossy().replace('\\', "/").ends_with(path))
        {
            return;
        }
    }
}

/// Checks that the job ends as one that was never stopped. Returns how many documents it kept, and
/// what it said.
#[track_caller]
fn finish_job(sandbox: &Sandbox, job: &str) -> (u64, String) {
    let Output { stdout, stderr } = sandbox.run(&format!("{job} -o out --json"));
    sandbox.run(&format!("{job} -o whole --overwrite"));
    assert!(sandbox.files("out") == sandbox.files("whole"), "{job}");
    let summary: Value = serde_json::from_str(&stdout).unwrap();
    (summary["run"]["resumed_documents"].as_u64().unwrap(), stderr)
}

#[test]
fn a_run_goes_on_within_one_large_file_with_other_threads_and_memory() {
    let (sandbox, texts) = (Sandbox::new(), numbered(20_000));
    let lines = jsonl(&texts);
    let members: Vec<_> = texts
        .chunks(2000)
        .zip('a'..)
        .map(|(texts, name)| (format!("{name}.jsonl.gz"), compress("gz", jsonl(texts).as_bytes())))
        .collect();
    let members: Vec<_> = members.iter().map(|(name, content)| (name.as_str(), content)).collect();
    for (name, content) in [
        ("a.jsonl", lines.clone().into_bytes()),
        ("a.jsonl.zst", compress("zst", lines.as_bytes())),
        ("a.csv", format!("text\n\"{}\"\n", texts.join("\"\n\"")).into_bytes()),
        ("a.parquet", parquet(&texts, 7000, parquet::basic::Compression::SNAPPY)),
        ("a.tar", tar(&members)),
        ("a.zip", zip(&members)),
    ] {
        sandbox.write(name, content);
        kill_once_there_is(&sandbox, "work/3.records", &format!("build {name}"));
        let (kept, said) = finish_job(&sandbox, &format!("build {name} -j 3 --memory 150M"));
        assert!((2000..18_000).contains(&kept), "{name}: {kept}");
        assert!(
            said.contains(&format!("resuming: kept {},{:03} documents", kept / 1000, kept % 1000)),
            "{said}"
        );
    }
}

#[test]
fn an_edited_input_is_read_again_even_with_its_size_and_time_restored() {
    for phase in ["work/3.records", "work/spread.json"] {
        let sandbox = Sandbox::with_files(6, 50);
        kill_once_there_is(&sandbox, phase, "build in");
        let (path, old) = (sandbox.path("in/1.jsonl"), sandbox.read("in/1.jsonl"));
        let modified = path.metadata().unwrap().modified().unwrap();
        fs::write(&path, String::from_utf8(old).unwrap().replace("wheel", "stone")).unwrap();
        if cfg!(unix) {
            fs::File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();
        }
        let (kept, said) = finish_job(&sandbox, "build in");
        assert!((50..=250).contains(&kept) && said.contains("have changed"), "{kept} {said}");
    }
}

#[test]
fn nothing_is_kept_for_an_edited_tokenizer_or_other_settings() {
    let sandbox = Sandbox::new();
    (0..6).for_each(|file| sandbox.write(&format!("in/{file}.jsonl"), jsonl(&["a b B a"; 300])));
    let mut tokenizer = word_tokenizer(&["A", "</s>"]);
    tokenizer["model"]["unk_token"] = "a".into();
    sandbox.write("t.json", tokenizer.to_string());
    kill_once_there_is(&sandbox, "work/2.records", "build in -t t.json");
    // The vocabulary stays as it is.
    tokenizer["normalizer"] = serde_json::json!({"type": "Lowercase"});
    sandbox.write("t.json", tokenizer.to_string());
    let (kept, said) = finish_job(&sandbox, "build in -t t.json");
    assert!(kept == 0 && said.contains("starting over"), "{said}");

    for flags in ["--clean lowercase", "--min-words 2", "--eos none", "-t cl100k_base"] {
        kill_once_there_is(&sandbox, "work/spread.json", "build in");
        let (kept, said) = finish_job(&sandbox, &format!("build in {flags}"));
        assert!(kept == 0 && said.contains("starting over"), "{flags}: {said}");
    }
}

#[test]
fn encoding_is_kept_when_only_the_seed_the_split_or_the_format_changes() {
    let sandbox = Sandbox::with_files(6, 50);
    for (phase, least_kept) in
        [("work/3.records", 100), ("work/spread.json", 300), (".journal", 300)]
    {
        for flags in [
            "--seed 1",
            "--shuffle none",
            "--val 0.2",
            "--format megatron",
            "--format parquet --seq-len 64 --pack best-fit",
            "--shard-tokens 2000",
        ] {
            kill_once_there_is(&sandbox, phase, "build in");
            let (kept, said) = finish_job(&sandbox, &format!("build in {flags}"));
            assert!(kept >= least_kept, "{phase} {flags}: {kept} {said}");
        }
    }
}

#[test]
fn bare_ids_that_were_read_as_another_type_are_read_again() {
    let sandbox = Sandbox::new();
    let ids = (0..6000_u32).map(|at| 1 + at % 200);
    sandbox.write("in/train.bin", Vec::from_iter(ids.flat_map(u32::to_le_bytes)));
    kill_once_there_is(&sandbox, "work/1.records", "convert in -t gpt2 --dtype uint16");
    assert_eq!(finish_job(&sandbox, "convert in -t gpt2 --dtype uint32").0, 0);
}

#[test]
fn a_source_keeps_its_work_when_its_list_of_inputs_changes() {
    let (sandbox, job) = (Sandbox::with_files(6, 50), "build --recipe mix.toml");
    let recipe = |inputs: &str| sandbox.write("mix.toml", format!("[[source]]\ninputs = {inputs}"));
    recipe("'in'");
    kill_once_there_is(&sandbox, "work/spread.json", job);
    recipe("'in/[0-4].jsonl'");
    assert_eq!(finish_job(&sandbox, job).0, 250);

    // The origins of the second dataset move when the first gets another input.
    sandbox.run("build in/0.jsonl -o a");
    sandbox.run("build in/2.jsonl in/3.jsonl -o b");
    recipe("['a', 'b']");
    kill_once_there_is(&sandbox, "work/spread.json", job);
    sandbox.run("build in/0.jsonl in/1.jsonl -o a --overwrite");
    finish_job(&sandbox, job);
}

#[test]
fn work_that_is_changed_cut_or_gone_is_done_again() {
    let (sandbox, job) = (Sandbox::with_files(6, 50), "build in --shard-tokens 3000");
    sandbox.run(&format!("{job} -o whole"));
    // The last point is within the writing of shards.
    for phase in ["work/3.records", "work/spread.json", ".journal"] {
        kill_once_there_is(&sandbox, phase, job);
        let left = sandbox.files("out");
        assert!(left.len() > 6);
        for (number, (path, content)) in left.iter().enumerate() {
            for damage in [number % 3, (number + 1) % 3] {
                fs::remove_dir_all(sandbox.path("out")).unwrap();
                left.iter().for_each(|(path, content)| {
                    sandbox.write(&format!("out/{}", path.display()), content)
                });
                let (path, mut content) = (sandbox.path("out").join(path), content.clone());
                let middle = content.len() / 2;
                match damage {
                    0 => content.iter_mut().skip(middle).take(1).for_each(|byte| *byte ^= 1),
                    _ => content.truncate(middle),
                }
                if damage == 2 { fs::remove_file(&path) } else { fs::write(&path, content) }
                    .unwrap();
                sandbox.run(&format!("{job} -o out"));
                assert!(
                    sandbox.files("out") == sandbox.files("whole"),
                    "{phase} {path:?} {damage}"
                );
            }
        }
    }
}

#[test]
fn a_run_that_failed_on_a_bad_record_goes_on_with_it_skipped_or_mended() {
    let sandbox = Sandbox::with_files(6, 50);
    let fail = || {
        let _ = fs::remove_dir_all(sandbox.path("out"));
        sandbox.write("in/4.jsonl", jsonl(&["fine"]) + "broken\n");
        let said = finish(&mut sandbox.tiny("build in -o out -j 1"), 1).stderr;
        assert!(
            said.contains("in/4.jsonl:2: ") && said.contains("kept in out/.tokmill/work"),
            "{said}"
        );
    };
    fail();
    sandbox.fails("build in -o out -j 1", 1, &["resuming: kept 200 documents", "in/4.jsonl:2: "]);
    assert_eq!(finish_job(&sandbox, "build in --on-error skip").0, 200);
    fail();
    sandbox.write("in/4.jsonl", jsonl(&["fine", "mended"]));
    assert_eq!(finish_job(&sandbox, "build in").0, 200);

    sandbox.write("in/0.jsonl", "broken\n");
    kill_once_there_is(&sandbox, "work/2.records", "build in --on-error skip");
    sandbox.fails("build in -o out", 1, &["in/0.jsonl:1: "]);
}

#[test]
fn work_that_was_half_removed_when_the_dataset_was_done_is_cleared() {
    let sandbox = Sandbox::with_files(2, 50);
    sandbox.run("build in -o out");
    sandbox.write("out/.tokmill/work/buckets/3", "left over");
    finish_job(&sandbox, "build in");
}

#[test]
fn a_run_with_nothing_to_do_leaves_the_work_of_another_job() {
    let sandbox = Sandbox::with_files(6, 50);
    sandbox.run("build in/0.jsonl -o out");
    finish(sandbox.tiny("build in -o out --overwrite -j 1").env("TOKMILL_FAIL", "kill:30"), KILLED);
    assert!(sandbox.run("build in/0.jsonl -o out").stdout.contains("already built"));
    assert!(sandbox.run("build in -o out --overwrite").stderr.contains("resuming: kept"));
}

#[test]
fn a_swap_is_not_finished_with_a_file_that_has_changed_or_gone() {
    for is_gone in [false, true] {
        let (sandbox, job) =
            (Sandbox::with(&numbered(50)), "build in.jsonl -o out --seed 1 --overwrite");
        sandbox.run("build in.jsonl -o whole --seed 1");
        for point in 0.. {
            sandbox.run("build in.jsonl -o out --overwrite");
            finish(sandbox.command(job).env("TOKMILL_FAIL", format!("kill:{point}")), KILLED);
            if sandbox.path("out/.tokmill/staging/plan").exists() {
                break;
            }
        }
        let mut staged = sandbox.files("out/.tokmill/staging").into_iter();
        let (name, mut ids) =
            staged.find(|(_, ids)| *ids == sandbox.read("whole/train.bin")).unwrap();
        let path = sandbox.path("out/.tokmill/staging").join(name);
        ids[9] ^= 1;
        if is_gone { fs::remove_file(path) } else { fs::write(path, ids) }.unwrap();
        sandbox.run(job);
        assert!(sandbox.files("out") == sandbox.files("whole"));
    }
}

#[test]
fn a_limit_that_was_met_holds_for_the_next_run() {
    let (sandbox, job) = (Sandbox::with_files(6, 50), "build in --max-documents 220");
    sandbox.write("in/4.jsonl", jsonl(&numbered(30)) + "broken\n");
    kill_once_there_is(&sandbox, "work/spread.json", job);
    assert_eq!(finish_job(&sandbox, job).0, 220);
}

#[test]
fn standard_input_is_not_resumed_and_a_run_says_so() {
    let sandbox = Sandbox::with_files(2, 50);
    let mut first = sandbox.tiny("build in - -o out -j 1 --shuffle none");
    finish(first.write_stdin(jsonl(&numbered(300))).env("TOKMILL_FAIL", "kill:30"), KILLED);
    let mut second = sandbox.tiny("build in - -o out --shuffle none");
    let said = finish(second.write_stdin(jsonl(&["other"; 300])), 0).stderr;
    assert!(
        said.contains("kept 100 documents") && said.contains("<stdin> cannot be resumed"),
        "{said}"
    );
    assert_eq!(sandbox.texts("out/train.bin")[100..], ["other"; 300]);
}

#[test]
fn a_work_folder_among_the_inputs_is_not_read_and_is_empty_afterwards() {
    let (sandbox, job) =
        (Sandbox::with_files(6, 50), "build in --input-format jsonl --work-dir in/work");
    let mut run = sandbox.tiny(&format!("{job} -o out -j 1"));
    finish(run.env("TOKMILL_FAIL", "kill:15"), KILLED);
    assert!(sandbox.files("in/work").len() > 2 && !sandbox.path("out/.tokmill/work").exists());
    assert!(finish_job(&sandbox, job).0 >= 50);
    assert!(sandbox.list("in/work").is_empty());
}

#[cfg(unix)]
#[test]
fn a_signal_ends_a_run_that_waits_and_its_lock_with_it() {
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, Stdio};

    for (name, number) in [("INT", 2), ("TERM", 15), ("KILL", 9)] {
        let sandbox = Sandbox::with_files(3, 50);
        let mut run = sandbox.process("build in - -o out -j 1");
        let mut run = run
            .env("TOKMILL_TINY", "1")
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let _open_pipe = run.stdin.take();
        while !sandbox
            .path("out/.tokmill/work/2.records")
            .metadata()
            .is_ok_and(|file| file.len() > 0)
        {
            assert!(run.try_wait().unwrap().is_none());
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        sandbox.fails("build in -o out", 1, &["another run is writing to this folder"]);
        assert!(
            Command::new("kill")
                .args(["-s", name, &run.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
        let ended = run.wait_with_output().unwrap();
        assert_eq!(ended.status.signal(), Some(number));
        assert!(name == "KILL" || String::from_utf8_lossy(&ended.stderr).contains("was stopped"));
        assert_eq!(finish_job(&sandbox, "build in").0, 150);
    }
}

#[test]
fn an_input_that_is_edited_during_a_run_stops_it_even_with_its_size_and_time_kept() {
    let sandbox = Sandbox::with(&["one"]);
    let mut build = sandbox.process("build in.jsonl - --input-format jsonl -o out");
    let piped = std::process::Stdio::piped;
    let mut run = build.stdin(piped()).stdout(piped()).stderr(piped()).spawn().unwrap();
    // This is more than a pipe holds, so the run has found its inputs by the time it is written.
    let mut stdin = run.stdin.take().unwrap();
    std::io::Write::write_all(&mut stdin, jsonl(&numbered(20_000)).as_bytes()).unwrap();

    let path = sandbox.path("in.jsonl");
    let modified = path.metadata().unwrap().modified().unwrap();
    sandbox.write("in.jsonl", jsonl(&["two"]));
    if cfg!(unix) {
        std::fs::File::options().write(true).open(path).unwrap().set_modified(modified).unwrap();
    }
    drop(stdin);
    let said = String::from_utf8(run.wait_with_output().unwrap().stderr).unwrap();
    assert!(said.contains("in.jsonl: changed while it was being read"), "{said}");
    assert!(!sandbox.path("out/manifest.json").exists());
}
