//! The subcommands that the Python package has too.

use std::path::Path;

use serde_json::{Value, json};

use super::args::{DatasetArgs, ReportArgs, VerifyArgs};
use super::cluster::args::Engine;
use super::request::Request;
use super::{cluster, summary};
use crate::base::progress::Progress;
use crate::base::words::counted;
use crate::base::{parallel, terminal};
use crate::dataset::Unrecorded;
use crate::encode::recheck::against_source;
use crate::engine::Work;
use crate::engine::estimate::estimate;
use crate::io::memory::Budget;
use crate::job::Val;
use crate::{Config, Dataset, Error, Result, Summary, Tokenizer, engine};

/// What a job has done.
pub struct Report {
    /// For people.
    pub text: String,
    /// What `--json` prints.
    pub fields: Value,
}

pub(crate) fn write(work: Work, request: &Request, progress: &Progress) -> Result<Report> {
    let Request { config, engine: cluster, .. } = request;
    check_output(config)?;
    cluster.check()?;
    check_val(config)?;
    match cluster.engine {
        _ if request.dry_run => Ok(summary::of_estimate(&estimate(work, config, progress)?)),
        Some(Engine::Ray | Engine::Slurm) => cluster::run(cluster.engine, request, progress),
        _ => Ok(of_summary(work, &engine::run(work, config, progress)?, &config.output)),
    }
}

pub(crate) fn plan(request: &Request, progress: &Progress) -> Result<Report> {
    check_output(&request.config)?;
    check_val(&request.config)?;
    let flags = [("--dry-run", request.dry_run), ("--print-scripts", request.engine.print_scripts)];
    if let Some((flag, _)) = flags.into_iter().find(|&(_, is_given)| is_given) {
        return Err(Error::usage(format!("{flag} is not for a plan"), "pass it to tokmill build"));
    }
    cluster::run(None, request, progress)
}

fn check_output(config: &Config) -> Result<()> {
    match config.output.as_os_str().is_empty() {
        true => Err(Error::usage("there is no output folder", "give -o, or output in the recipe")),
        false => Ok(()),
    }
}

fn check_val(config: &Config) -> Result<()> {
    match config.settings.val {
        Val::Tokens(count @ 1..100) => Err(Error::usage(
            format!("--val {count} could be a percentage or a count of tokens"),
            format!("write {count}% for a share; a count must be at least 100"),
        )),
        _ => Ok(()),
    }
}

pub(super) fn of_summary(work: Work, summary: &Summary, output: &Path) -> Report {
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
    Report { text: summary::after_run(work, summary, output), fields }
}

pub(crate) fn open(args: &DatasetArgs, progress: &Progress) -> Result<Dataset> {
    let DatasetArgs { path, tokenizer, pattern, special_token, dtype } = args;
    let load = |name| {
        Tokenizer::for_dataset(name, pattern.as_deref(), path)?.with_special_tokens(special_token)
    };
    let tokenizer = tokenizer.as_deref().map(load).transpose()?;
    let unrecorded = Unrecorded { tokenizer: tokenizer.as_ref(), dtype: *dtype };
    Dataset::open_any(&[path], unrecorded, &Budget::unlimited(), progress)
}

pub(crate) fn report(args: &ReportArgs, progress: &Progress) -> Result<Report> {
    let dataset = open(&args.dataset, progress)?;
    parallel::in_pool(0, || {
        crate::dataset::report::write(&dataset, &args.output, &progress.interrupt)
    })?;
    let text = format!("Wrote {}\n", terminal::line(&args.output.to_string_lossy()));
    Ok(Report { text, fields: json!({}) })
}

pub(crate) fn verify(args: &VerifyArgs, progress: &Progress) -> Result<Report> {
    let dataset = &open(&args.dataset, progress)?;
    let compared = parallel::in_pool(0, || {
        dataset.verify_with(progress)?;
        // The build has given its notices about the inputs.
        let silent = Progress::stopped_by(&progress.interrupt);
        args.source.then(|| against_source(dataset, &silent)).transpose()
    })?;
    let manifest = dataset.manifest();
    let (files, documents, tokens) =
        (manifest.files().count() as u64, manifest.documents.written, manifest.tokens.written);
    let mut fields = json!({"files": files, "documents": documents, "tokens": tokens});
    let mut counts = vec![counted(files, "file"), counted(documents, "document")];
    counts.extend(manifest.dtype.map(|_| counted(tokens, "token")));
    let verdict = if dataset.is_foreign() {
        "is well-formed, though no manifest has its checksums"
    } else {
        "is whole"
    };
    let mut text =
        format!("{} {verdict}: {}\n", terminal::line(&dataset.name()), counts.join(", "));
    if let Some(count) = compared {
        fields["compared_with_source"] = count.into();
        text +=
            &format!("The ids match the inputs in a sample of {}\n", counted(count, "document"));
    }
    Ok(Report { text, fields })
}
