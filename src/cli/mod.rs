//! The `tokmill` command. Results go to standard output; progress, notices and errors to standard
//! error.

mod args;
mod build_args;
mod inspect;
mod meter;
mod output_args;
mod report;
mod signals;
mod terminal;
mod values;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::{CommandFactory, Parser};
use serde_json::json;

use crate::dataset::Unrecorded;
use crate::error::IoContext;
use crate::progress::Progress;
use crate::run::{self, Work};
use crate::words::counted;
use crate::{Dataset, Error, Result, Tokenizer};
use args::{Args, Command, DatasetArgs};
use output_args::Request;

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
    let progress = Progress::default();
    match execute(args.command, &progress).and_then(|output| print(&output)) {
        Ok(()) => 0,
        Err(error) => {
            terminal::tell_error(&error);
            signals::pass_on(&progress.interrupt);
            if matches!(error, Error::Usage { .. }) { 2 } else { 1 }
        }
    }
}

fn execute(command: Command, progress: &Progress) -> Result<String> {
    match command {
        Command::Build(args) => write(Work::Build, args.into_request(), progress),
        Command::Convert(args) => write(Work::Convert, args.into_request(), progress),
        Command::Inspect(args) => inspect::inspect(&open(&args.dataset)?, &args),
        Command::Verify { dataset, source, json } => verify(&open(&dataset)?, source, json),
        Command::Completions { shell } => Ok(rendered(|out| {
            clap_complete::generate(shell, &mut Args::command(), "tokmill", out);
            Ok(())
        })),
        Command::Man => Ok(rendered(manual)),
    }
}

fn write(
    work: Work,
    Request { config, is_dry, is_quiet, as_json }: Request,
    progress: &Progress,
) -> Result<String> {
    signals::listen(&progress.interrupt);
    if is_dry {
        let estimate = meter::watch(progress, is_quiet, || run::estimate(work, &config, progress))?;
        return Ok(report::of_estimate(&estimate, as_json));
    }
    let summary = meter::watch(progress, is_quiet, || run::run(work, &config, progress))?;
    if !as_json {
        return Ok(report::after_run(work, &summary, &config.output));
    }
    let mut fields = json!(summary.manifest);
    fields["run"] = json!({
        "already_built": summary.already_built,
        "resumed_documents": summary.resumed_documents,
        "slow_engine_reason": summary.slow_engine_reason,
        "instruction_set": tokmill_encode::instruction_set().ok(),
        "checked_samples": summary.checked_samples,
        "notices": summary.notices,
        "seconds": summary.elapsed.as_secs_f64(),
    });
    Ok(terminal::json(&fields))
}

fn open(DatasetArgs { path, tokenizer, pattern, dtype }: &DatasetArgs) -> Result<Dataset> {
    let (tokenizer, progress) = (
        tokenizer
            .as_deref()
            .map(|name| Tokenizer::for_dataset(name, pattern.as_deref(), path))
            .transpose()?,
        Progress::default(),
    );
    let unrecorded = Unrecorded { tokenizer: tokenizer.as_ref(), dtype: *dtype };
    meter::watch(&progress, true, || Dataset::open_any(&[path], unrecorded, &progress))
}

fn verify(dataset: &Dataset, with_source: bool, as_json: bool) -> Result<String> {
    dataset.verify()?;
    let compared =
        with_source.then(|| run::against_source(dataset, &Progress::default())).transpose()?;
    let manifest = dataset.manifest();
    let (files, documents, tokens) =
        (manifest.files().count() as u64, manifest.documents.written, manifest.tokens.written);
    if as_json {
        let mut fields = json!({"files": files, "documents": documents, "tokens": tokens});
        compared.inspect(|&count| fields["compared_with_source"] = count.into());
        return Ok(terminal::json(&fields));
    }
    let mut counts = vec![counted(files, "file"), counted(documents, "document")];
    counts.extend(manifest.dtype.map(|_| counted(tokens, "token")));
    let verdict = if dataset.is_foreign() {
        "is well-formed, though no manifest has its checksums"
    } else {
        "is whole"
    };
    let mut report =
        format!("{} {verdict}: {}\n", terminal::line(&dataset.name()), counts.join(", "));
    if let Some(count) = compared {
        report +=
            &format!("The ids match the inputs in a sample of {}\n", counted(count, "document"));
    }
    Ok(report)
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
