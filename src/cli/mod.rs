//! The `tokmill` command. Results go to standard output; progress, notices and errors to standard
//! error.

mod args;
mod inspect;
mod meter;
mod report;
mod terminal;
mod values;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use clap::{CommandFactory, Parser};
use serde_json::json;

use crate::error::IoContext;
use crate::progress::Progress;
use crate::words::counted;
use crate::{Dataset, Error, Result, run};
use args::{Args, BuildArgs, Command};

/// Runs a command line, and returns its exit status: 0 done, 1 failed, 2 wrong usage.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let args = match Args::try_parse_from(arguments) {
        Ok(args) => args,
        Err(error) => {
            let _ = error.print();
            return error.exit_code() as u8;
        }
    };
    crate::guard::silence();
    match execute(args.command).and_then(|output| print(&output)) {
        Ok(()) => 0,
        Err(error) => {
            terminal::tell("error", &error.to_string());
            terminal::tell("hint", error.hint());
            if matches!(error, Error::Usage { .. }) { 2 } else { 1 }
        }
    }
}

fn execute(command: Command) -> Result<String> {
    match command {
        Command::Build(args) => build(*args),
        Command::Inspect(args) => inspect::inspect(&args),
        Command::Verify { folder, json } => verify(&folder, json),
        Command::Completions { shell } => Ok(rendered(|out| {
            clap_complete::generate(shell, &mut Args::command(), "tokmill", out);
            Ok(())
        })),
        Command::Man => Ok(rendered(manual)),
    }
}

fn build(args: BuildArgs) -> Result<String> {
    let (quiet, as_json) = (args.quiet, args.json);
    let (config, progress) = (args.into_config(), Progress::default());
    let summary = meter::watch(&progress, quiet, || run::build_with_progress(&config, &progress))?;
    if !as_json {
        return Ok(report::after_build(&summary, &config.output));
    }
    let mut fields = json!(summary.manifest);
    fields["run"] = json!({
        "already_built": summary.already_built,
        "slow_engine_reason": summary.slow_engine_reason,
        "notices": summary.notices,
        "seconds": summary.elapsed.as_secs_f64(),
    });
    Ok(terminal::json(&fields))
}

fn verify(folder: &Path, as_json: bool) -> Result<String> {
    let dataset = Dataset::open(folder)?;
    dataset.verify()?;
    let manifest = dataset.manifest();
    let (files, documents, tokens) =
        (manifest.files().count() as u64, manifest.documents.written, manifest.tokens.written);
    if as_json {
        return Ok(terminal::json(
            &json!({"files": files, "documents": documents, "tokens": tokens}),
        ));
    }
    let mut counts = vec![counted(files, "file"), counted(documents, "document")];
    counts.extend(manifest.dtype.map(|_| counted(tokens, "token")));
    Ok(format!("{} is whole: {}\n", terminal::line(&folder.to_string_lossy()), counts.join(", ")))
}

/// One page, with the options of each subcommand under its own heading.
fn manual(out: &mut Vec<u8>) -> io::Result<()> {
    let mut command = Args::command().disable_help_subcommand(true);
    command.build();
    let page = clap_mangen::Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_description_section(out)?;
    for subcommand in command.get_subcommands() {
        let page = clap_mangen::Man::new(subcommand.clone());
        let sections = rendered(|out| {
            page.render_synopsis_section(out)?;
            page.render_description_section(out)?;
            page.render_options_section(out)
        });
        writeln!(out, ".SH \"TOKMILL {}\"", subcommand.get_name().to_uppercase())?;
        out.extend(sections.replace("\n.SH ", "\n.SS ").as_bytes());
    }
    Ok(())
}

fn rendered(render: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> String {
    let mut bytes = Vec::new();
    render(&mut bytes).expect("writing to memory cannot fail");
    String::from_utf8_lossy(&bytes).into_owned()
}

fn print(output: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(output.as_bytes()).and_then(|()| stdout.flush()) {
        // The reader has seen enough, as `head` does.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("write to it", "standard output"),
    }
}
