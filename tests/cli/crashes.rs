//! Stops a run at each write, sync, rename and removal, and then runs it again.
//!
//! These take every eleventh such point. `tests/interop/run crashes` sets `SWEEP_STEP=1`.

use std::fs;

use crate::support::*;

/// `fault` is `kill` or `full`. Each run finds the dataset of `old` in its folder, if that is given.
fn sweep(job: &str, old: Option<&str>, fault: &str) {
    let step = std::env::var("SWEEP_STEP").map_or(11, |step| step.parse().unwrap());
    let sandbox = Sandbox::with_files(5, 40);
    sandbox.write("test.txt", numbered(5)[2].split('é').next().unwrap());
    sandbox.run("build in -o source --val 0.2 --seq-len 64 --pack best-fit --loss-mask");
    sandbox.run(&format!("{job} -o whole"));
    let whole = sandbox.files("whole");
    let job = format!("{job} -o out {}", old.map_or("", |_| "--overwrite"));
    let (mut stops, mut resumes) = (0, 0);
    for point in (0..).step_by(step) {
        let _ = fs::remove_dir_all(sandbox.path("out"));
        let old_manifest = old.map(|old| {
            sandbox.run(&format!("{old} -o out"));
            sandbox.read("out/manifest.json")
        });
        let mut stopped = sandbox.tiny(&format!("{job} -j {}", 1 + point % 2));
        let stopped = stopped.env("TOKMILL_FAIL", format!("{fault}:{point}")).output().unwrap();
        let said = String::from_utf8_lossy(&stopped.stderr);
        match (stopped.status.code(), fault) {
            (Some(0), _) => break,
            (Some(KILLED), "kill") => {}
            (Some(1), "full") if said.contains("make room on that disk") => {}
            (status, _) => panic!("at {point}, {status:?}: {said}"),
        }
        match fs::read(sandbox.path("out/manifest.json")) {
            Ok(manifest) => {
                assert!(
                    Some(&manifest) == old_manifest.as_ref()
                        || manifest == sandbox.read("whole/manifest.json")
                );
                sandbox.run("verify out");
            }
            // Only the swap takes a manifest away, and gives files their names.
            Err(_) if sandbox.path("out/.tokmill/staging/plan").exists() => {}
            Err(_) => assert!(
                old.is_none()
                    && (!sandbox.path("out").exists() || sandbox.list("out") == [".tokmill"])
            ),
        }

        let again = format!("{job} --json -j {}", 1 + point % 3);
        let mut again = if point % 5 < 3 { sandbox.tiny(&again) } else { sandbox.command(&again) };
        let Output { stdout, stderr } = finish(&mut again, 0);
        assert!(sandbox.files("out") == whole, "at {point}: {:?}", sandbox.files("out").keys());
        assert!(!stderr.contains("starting over"), "at {point}: {stderr}");
        stops += 1;
        resumes += usize::from(!stdout.contains("\"resumed_documents\": 0"));
    }
    println!("{stops} stops, {resumes} resumed");
    assert!(stops * step > 100 && resumes > stops / 2, "{stops} {resumes}");
}

const ONE_FILE: &str = "build in --val 0.2";
const SHARDS: &str = "build in -f datatrove --shard-tokens 3000 --seq-len 50 --pack best-fit --shuffle both --loss-mask";
const CURATION: &str =
    "build in --dedup near --similarity 0.5 --min-words 4 --decontaminate test.txt";
const CONVERSION: &str =
    "convert source -f mds --shard-tokens 4000 --shuffle sequences --work-dir work";

#[test]
fn killed_while_it_builds_one_file() {
    sweep(ONE_FILE, None, "kill");
}

#[test]
fn killed_while_it_replaces_a_dataset_with_shards() {
    sweep(SHARDS, Some("build in/0.jsonl -f olmo"), "kill");
}

#[test]
fn killed_while_it_curates() {
    sweep(CURATION, None, "kill");
}

#[test]
fn killed_while_it_converts() {
    sweep(CONVERSION, None, "kill");
}

#[test]
fn the_disk_fills_while_it_builds_one_file() {
    sweep(ONE_FILE, None, "full");
}

#[test]
fn the_disk_fills_while_it_replaces_a_dataset_with_shards() {
    sweep(SHARDS, Some("build in/0.jsonl"), "full");
}
