//! Datasets that earlier versions wrote stay readable, and the same job gives the same tokens.
//!
//! Each folder in `tests/fixtures/v1` was built from `tests/fixtures/stories.jsonl`, with the settings
//! in its manifest. `v1-additions` has what later releases store within that format version. They are
//! never written again: a new format version gets a new folder.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;
use tokmill::config::Format;
use tokmill::{Config, Dataset, Split};

use crate::support::*;

fn fixtures() -> Vec<(String, Dataset)> {
    let lists =
        ["v1", "v1-additions"].map(|set| fs::read_dir(format!("tests/fixtures/{set}")).unwrap());
    let folders = lists.into_iter().flatten().map(|entry| entry.unwrap().path());
    folders.map(|folder| (folder.display().to_string(), Dataset::open(&folder).unwrap())).collect()
}

/// Each document or part of one: its line, its text and its mask.
fn documents(dataset: &Dataset) -> Vec<(Split, u64, String, Option<Vec<bool>>)> {
    let splits = dataset.manifest().splits.iter();
    let numbers = splits.flat_map(|(&split, info)| (0..info.documents).map(move |at| (split, at)));
    let document = |(split, number)| {
        let document = dataset.document(split, number).unwrap();
        assert_eq!(document.source, "tests/fixtures/stories.jsonl");
        let mask = dataset
            .manifest()
            .dtype
            .and_then(|_| dataset.loss_mask(split, document.tokens).unwrap());
        (split, document.line, dataset.text(split, number).unwrap(), mask)
    };
    numbers.map(document).collect()
}

#[test]
fn every_format_has_a_fixture_that_is_whole_and_holds_its_texts() {
    let lines = fs::read_to_string("tests/fixtures/stories.jsonl").unwrap();
    let records =
        Vec::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let mut formats = BTreeSet::new();
    for (name, dataset) in fixtures() {
        dataset.verify().unwrap();
        formats.insert(dataset.manifest().format);
        let (found, is_cut) = (documents(&dataset), dataset.manifest().documents.divided > 0);
        let dropped: u64 = dataset.manifest().documents.dropped.values().sum();
        assert!(!found.is_empty() && found.len() + dropped as usize >= records.len(), "{name}");
        for (_, line, text, _) in found {
            let expected = records[line as usize - 1]["text"].as_str().unwrap();
            let text = text.trim_end_matches("<|endoftext|>");
            assert!(text == expected || is_cut && expected.contains(text), "{name}: {text}");
        }
    }
    let known = FORMATS.into_iter().chain(["text", "jsonl", "text-parquet"]);
    assert_eq!(formats, known.map(|name| name.parse::<Format>().unwrap()).collect());
}

#[test]
fn the_settings_of_a_fixture_give_its_documents_again() {
    let sandbox = Sandbox::new();
    for (name, dataset) in fixtures() {
        let mut config = Config::new([""; 0], sandbox.path("again"));
        (config.settings, config.overwrite) = (dataset.manifest().settings.clone(), true);
        let manifest = match config.settings.retokenize {
            Some(_) => {
                // The manifest names the new tokenizer, and the input has its own.
                config.settings.tokenizer.clear();
                tokmill::convert(&config)
            }
            None => tokmill::build(&config),
        };
        let manifest = manifest.unwrap().manifest;
        assert_eq!(manifest.tokens, dataset.manifest().tokens, "{name}");
        assert_eq!(
            documents(&Dataset::open(&config.output).unwrap()),
            documents(&dataset),
            "{name}"
        );
    }
}

#[test]
fn a_stored_list_of_drops_and_a_stored_phase_are_still_read() {
    let sandbox = Sandbox::new();
    let run = |arguments: &str| {
        finish(sandbox.command(arguments).current_dir(env!("CARGO_MANIFEST_DIR")), 0).stdout
    };
    let listed = run("inspect tests/fixtures/v1-additions/dropped --dropped");
    for reason in ["near_duplicate", "drop_matching", "contaminated"] {
        assert!(listed.contains(&format!("\t{reason}")), "{listed}");
    }
    let after = run("inspect tests/fixtures/v1-additions/after --dropped used_before");
    assert!(after.starts_with("tests/fixtures/stories.jsonl:"), "{after}");
}
