//! The docs stay true to the command.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn page(name: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(name)).unwrap()
}

#[test]
fn the_readmes_first_command_prints_what_it_shows() {
    let (sandbox, readme) = (Sandbox::new(), page("README.md"));
    sandbox.write("samples/stories.jsonl", page("samples/stories.jsonl"));
    let command =
        readme.lines().find_map(|line| line.strip_prefix("cargo run --release -- ")).unwrap();
    let summary = sandbox.run(command).stdout.replace("\\\\", "/");
    // The first line has the time taken.
    assert!(summary.lines().count() > 5);
    for line in summary.lines().skip(1) {
        assert!(readme.contains(line), "{summary}");
    }
}

#[test]
fn every_flag_is_in_the_reference_the_manual_page_and_the_completions() {
    let (sandbox, reference) = (Sandbox::new(), page("docs/command.md"));
    let help = ["build", "convert", "train-tokenizer", "inspect", "verify", "report", "task"]
        .map(|command| sandbox.run(&format!("{command} --help")).stdout)
        .concat();
    let (manual, completions) =
        (sandbox.run("man").stdout.replace("\\-", "-"), sandbox.run("completions bash").stdout);
    let words = help.split(|c: char| !c.is_ascii_lowercase() && c != '-');
    let flags: Vec<_> = words.filter(|word| word.starts_with("--") && *word != "--help").collect();
    assert!(flags.len() > 25);
    for flag in flags {
        assert!(
            reference.contains(&format!("`{flag}"))
                && manual.contains(flag)
                && completions.contains(flag),
            "{flag}"
        );
    }
}

#[test]
fn the_short_help_of_build_fits_on_a_screen() {
    let help = Sandbox::new().run("build -h").stdout;
    assert!(help.lines().count() <= 50 && help.contains("--preset"), "{help}");
}

#[test]
fn every_link_between_files_leads_somewhere() {
    let docs =
        fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages: Vec<PathBuf> = docs
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain(
            ["README.md", "ARCHITECTURE.md", "CONTRIBUTING.md"]
                .map(|name| Path::new(ROOT).join(name)),
        )
        .collect();
    let mut links = 0;
    for path in pages {
        let text = page(&path);
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            assert!(path.parent().unwrap().join(target).exists(), "{}: {target}", path.display());
            links += 1;
        }
    }
    assert!(links > 10);
}
