//! The `tokmill` command. Results go to standard output; progress, notices and errors to standard
//! error.

pub(crate) mod args;
pub(crate) mod cluster;
mod dropped;
mod inspect;
pub(crate) mod jobs;
pub(crate) mod keywords;
pub(crate) mod meter;
mod recipe;
mod request;
mod search;
mod signals;
mod span;
mod summary;
pub(crate) mod train;
mod trainers;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::{CommandFactory, Parser};

use crate::base::error::IoContext;
use crate::base::progress::Progress;
use crate::base::terminal;
use crate::base::url::text_without_credentials;
use crate::engine::Work;
use crate::{Error, Result};
use args::{Args, Command};
use jobs::Report;
use request::Request;

/// Runs a command line, and returns its exit status: 0 done, 1 failed, 2 wrong usage. As with grep,
/// a search gives 1 if it finds nothing, and 2 for any error.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let args = match Args::try_parse_from(arguments) {
        Ok(args) => args,
        Err(error) => {
            print_parser_message(&error);
            return error.exit_code() as u8;
        }
    };
    crate::base::guard::silence();
    let progress = Progress::default();
    let is_search = matches!(args.command, Command::Search(_));
    execute(args.command, &progress).unwrap_or_else(|error| {
        terminal::tell_error(&error);
        signals::pass_on(&progress.interrupt);
        if is_search || matches!(error, Error::Usage { .. }) { 2 } else { 1 }
    })
}

/// Prints the help, the version, or an error. An error repeats the argument, which may be a URL.
fn print_parser_message(error: &clap::Error) {
    let message = error.to_string();
    let cleaned = text_without_credentials(&message);
    let _ = if cleaned == message || !error.use_stderr() {
        error.print()
    } else {
        io::stderr().write_all(cleaned.as_bytes())
    };
}

/// Returns the exit status.
fn execute(command: Command, progress: &Progress) -> Result<u8> {
    let output = match command {
        Command::Build(args) => write(Work::Build, args.into_request()?, progress),
        Command::Convert(args) => write(Work::Convert, args.into_request(), progress),
        Command::TrainTokenizer(args) => {
            let request = args.into_request()?;
            signals::listen(&progress.interrupt);
            let report = meter::watch(progress, request.quiet, || train::run(&request, progress))?;
            Ok(shown(report, request.json))
        }
        Command::Plan(args) => {
            let request = args.into_request()?;
            let report = meter::watch(progress, request.quiet, || jobs::plan(&request, progress))?;
            Ok(shown(report, request.json))
        }
        Command::Task(args) => {
            signals::listen(&progress.interrupt);
            Ok(meter::watch(progress, args.quiet, || cluster::task(&args, progress))?.text)
        }
        Command::Inspect(args) => {
            let dataset = meter::watch(progress, true, || jobs::open(&args.dataset, progress))?;
            match &args.dropped {
                Some(reason) => dropped::print(&dataset, reason.as_deref(), args.json, progress)
                    .map(|()| String::new()),
                None => inspect::inspect(&dataset, &args),
            }
        }
        Command::Search(args) => {
            let dataset = meter::watch(progress, true, || jobs::open(&args.dataset, progress))?;
            return search::print(&dataset, &args, progress).map(|has_found| u8::from(!has_found));
        }
        Command::Verify(args) => {
            let report = meter::watch(progress, args.quiet, || jobs::verify(&args, progress))?;
            Ok(shown(report, args.json))
        }
        Command::Report(args) => {
            Ok(meter::watch(progress, true, || jobs::report(&args, progress))?.text)
        }
        Command::Completions { shell } => Ok(rendered(|out| {
            clap_complete::generate(shell, &mut Args::command(), "tokmill", out);
            Ok(())
        })),
        Command::Man => Ok(rendered(manual)),
    };
    print(&output?).map(|()| 0)
}

fn write(work: Work, request: Request, progress: &Progress) -> Result<String> {
    signals::listen(&progress.interrupt);
    let report = meter::watch(progress, request.quiet, || jobs::write(work, &request, progress))?;
    Ok(shown(report, request.json))
}

fn shown(report: Report, as_json: bool) -> String {
    if as_json { terminal::json(&report.fields) } else { report.text }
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
    let printed = stdout.write_all(output.as_bytes()).and_then(|()| stdout.flush());
    unless_pipe_is_closed(printed.context("write to it", "standard output"))
}

/// It is no error that a reader has seen enough, as `head` has.
fn unless_pipe_is_closed(printed: Result<()>) -> Result<()> {
    match printed {
        Err(Error::Io { source, .. }) if source.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}
