//! The summary of a dataset, for people.

use std::path::Path;
use std::time::Duration;

use indicatif::{DecimalBytes, HumanDuration};
use serde_json::json;

use super::jobs::Report;
use super::trainers::{configuration, string_literal};
use crate::base::terminal;
use crate::base::words::{counted, grouped, quoted};
use crate::engine::Work;
use crate::engine::estimate::Estimate;
use crate::job::manifest::{BenchmarkInfo, FileInfo, SourceInfo, SplitInfo, TokenInfo};
use crate::job::{Shuffle, SpecialText};
use crate::output::format::{Target, Usage};
use crate::{Dataset, Manifest, Summary};

/// A benchmark such as MMLU has dozens of files.
const SHOWN_BENCHMARKS: usize = 8;
/// With more reasons for drops, each gets a row of its own.
const REASONS_IN_A_ROW: usize = 3;

pub(super) fn after_run(work: Work, summary: &Summary, folder: &Path) -> String {
    let Summary { manifest, already_built, resumed_documents, slow_engine_reason, elapsed, .. } =
        summary;
    let (name, seconds) = (terminal::line(&folder.to_string_lossy()), elapsed.as_secs_f64());
    let text_bytes = manifest.documents.text_bytes;
    let (text, rate) =
        (DecimalBytes(text_bytes), DecimalBytes((text_bytes as f64 / seconds) as u64));
    let title = match work {
        _ if *already_built => {
            format!("{name} is already built from these inputs and settings; nothing to do")
        }
        _ if *resumed_documents > 0 => {
            format!(
                "Finished {name} in {seconds:.2} s, with {} from an earlier run",
                counted(*resumed_documents, "document")
            )
        }
        Work::Build if !manifest.sources.is_empty() => format!("Built {name} in {seconds:.2} s"),
        Work::Build => format!("Built {name} in {seconds:.2} s: {text} of text, at {rate}/s"),
        Work::Convert => format!("Converted to {name} in {seconds:.2} s"),
    };
    let mut engine = match slow_engine_reason {
        Some(reason) => format!("the reference's, which is slower, because {reason}"),
        None => "fast path".into(),
    };
    if summary.checked_samples > 0 {
        engine +=
            &format!("; {} passed the self-check", counted(summary.checked_samples, "sample"));
    }
    let has_encoded = work == Work::Build || manifest.settings.retokenize.is_some();
    render(&title, manifest, folder, has_encoded.then_some(engine), true)
}

pub(super) fn of_estimate(estimate: &Estimate) -> Report {
    let Estimate { documents, tokens, output_bytes, work_bytes, time, sampled, is_exact, .. } =
        *estimate;
    let fields = json!({
        "documents": documents, "tokens": tokens, "output_bytes": output_bytes,
        "work_bytes": work_bytes, "seconds": time.as_secs_f64(), "sampled": sampled,
        "dropped": estimate.dropped,
    });
    let count = |count: u64| {
        let unit = 10_u64.pow(count.max(1).ilog10().saturating_sub(2));
        if is_exact {
            grouped(count)
        } else {
            format!("about {}", grouped((count + unit / 2) / unit * unit))
        }
    };
    let mut rows = vec![("documents", count(documents))];
    let reason_row = |(reason, &dropped): (&String, &u64)| {
        ("dropped", format!("{} ({})", count(dropped), reason.replace('_', " ")))
    };
    rows.extend(estimate.dropped.iter().map(reason_row));
    rows.extend((tokens > 0).then(|| ("tokens", count(tokens))));
    rows.extend([
        ("output", format!("about {}", DecimalBytes(output_bytes))),
        ("work", format!("up to {} of temporary files", DecimalBytes(work_bytes))),
        (
            "time",
            format!(
                "about {}, if the disks keep up",
                HumanDuration(time.max(Duration::from_secs(1)))
            ),
        ),
    ]);
    let basis = if sampled == 1.0 { "all".into() } else { format!("{:.2}%", 100.0 * sampled) };
    let text = format!("Nothing was written. Going by {basis} of the input:\n{}", table(&rows));
    Report { text, fields }
}

pub(super) fn of_dataset(dataset: &Dataset) -> String {
    let (name, manifest) = (terminal::line(&dataset.name()), dataset.manifest());
    let title = match manifest.documents.text_bytes {
        _ if dataset.is_foreign() => format!("{name}: no manifest, so this is what its files show"),
        0 => name,
        bytes => format!("{name}: {} of text", DecimalBytes(bytes)),
    };
    render(&title, manifest, dataset.root(), None, !dataset.is_foreign())
}

fn render(
    title: &str,
    manifest: &Manifest,
    folder: &Path,
    engine: Option<String>,
    is_ours: bool,
) -> String {
    let Manifest { tokenizer, tokens, settings, format, dtype, revisions, .. } = manifest;
    let mut rows = document_rows(manifest);
    let mut add = |label: &str, value: String| rows.push((label.into(), value));
    if dtype.is_some() {
        let (text, frame) = (grouped(tokens.text), grouped(tokens.frame));
        let others = [
            (tokens.padding, ",", "padding"),
            (tokens.cut, ", less", "cut"),
            (tokens.masked, ";", "masked"),
        ];
        let others = others.into_iter().filter(|&(count, ..)| count > 0);
        let others: String =
            others.map(|(count, link, kind)| format!("{link} {} {kind}", grouped(count))).collect();
        add("tokens", format!("{}: {text} text, {frame} frame{others}", grouped(tokens.written)));
    }
    for (split, info) in &manifest.splits {
        add(&split.to_string(), describe_split(info, dtype.is_some()));
    }
    let val_files = manifest.splits.values().flat_map(|info| &info.files);
    let val_files = Vec::from_iter(val_files.filter(|file| file.source.is_some()));
    let of_sources = val_files.chunk_by(|one, next| one.source == next.source);
    for (files, SourceInfo { name, val_tokens, .. }) in of_sources.zip(&manifest.sources) {
        let amount = counted(*val_tokens, if dtype.is_some() { "token" } else { "byte" });
        add("", format!("{name}: {amount} in {}", first_to_last(files)));
    }
    for source in &manifest.sources {
        let SourceInfo { name, tokens, share, epochs, .. } = source;
        let amount = counted(*tokens, if dtype.is_some() { "token" } else { "byte" });
        add(
            "source",
            format!("{name}: {amount}, {:.2}% of train, {epochs:.2} epochs", 100.0 * share),
        );
    }
    let mut benchmarks = Vec::from_iter(&manifest.benchmarks);
    benchmarks.sort_by_key(|info| info.found == 0);
    let (shown, others) = benchmarks.split_at(SHOWN_BENCHMARKS.min(benchmarks.len()));
    for BenchmarkInfo { file, items, found, documents, .. } in shown {
        let (items, documents) = (counted(*items, "item"), counted(*documents, "document"));
        add("benchmark", format!("{file}: {} of {items} found, in {documents}", grouped(*found)));
    }
    if !others.is_empty() {
        let (files, found) = (others.len() as u64, others.iter().map(|info| info.found).sum());
        let (files, found) = (counted(files, "more file"), counted(found, "item"));
        add("benchmark", format!("{files}, which the manifest lists: {found} found"));
    }
    for (dataset, commit) in revisions {
        add("revision", format!("{dataset} is {commit}"));
    }
    if let Some(tokenizer) = tokenizer {
        add("tokenizer", format!("{}, {}", tokenizer.name, counted(tokenizer.vocab_size, "id")));
        if let Some(engine) = engine {
            add("engine", engine);
        }
        let is_unframed = tokenizer.before.is_empty() && tokenizer.after.is_empty();
        if dtype.is_some() && is_unframed && !manifest.conversations.is_empty() {
            let trained =
                if tokens.masked > tokens.padding { "only replies are" } else { "all is" };
            add("frame", format!("the chat template's; {trained} trained on"));
        } else if dtype.is_some() {
            let [bos, eos] = [&tokenizer.before, &tokenizer.after].map(|end| describe_tokens(end));
            add("frame", format!("BOS {bos}, EOS {eos}"));
        }
    }
    if let Some(row) = settings.seq_len {
        let packed = settings.pack.map(|pack| format!(", packed by {pack}")).unwrap_or_default();
        add("rows", format!("{} each{packed}", counted(row, "token")));
    }
    let order = match settings.shuffle {
        Shuffle::None => "in input order".into(),
        Shuffle::Both => format!("documents and rows shuffled with seed {}", settings.seed),
        Shuffle::Sequences => format!("rows shuffled with seed {}", settings.seed),
        Shuffle::Documents => format!("documents shuffled with seed {}", settings.seed),
    };
    let content = dtype.map_or("untokenized".into(), |dtype| dtype.to_string());
    if !is_ours {
        add("format", format.to_string());
        return format!("{title}\n{}", table(&rows));
    }
    add("format", format!("{format}, {content}, {order}"));
    format!("{title}\n{}{}", table(&rows), usage(manifest, folder).unwrap_or_default())
}

fn describe_tokens(tokens: &[TokenInfo]) -> String {
    let shown: Vec<_> =
        tokens.iter().map(|token| format!("{} ({})", quoted(&token.text), token.id)).collect();
    if shown.is_empty() { "none".into() } else { shown.join(" ") }
}

fn document_rows(manifest: &Manifest) -> Vec<(String, String)> {
    let counts = &manifest.documents;
    let repeated =
        (counts.repeated > 0).then(|| format!(", {} copies added", grouped(counts.repeated)));
    let [read, written] = [counts.read, counts.written].map(grouped);
    let mut ledger = format!("{read} read{}, {written} written", repeated.unwrap_or_default());
    let mut drops = Vec::from_iter(counts.dropped.iter().map(|(reason, &count)| {
        format!("{} dropped ({})", grouped(count), reason.replace('_', " "))
    }));
    if drops.len() <= REASONS_IN_A_ROW {
        ledger.extend(drops.drain(..).map(|drop| format!(", {drop}")));
    }
    let special = match manifest.settings.special_text {
        SpecialText::Text => "with a special token's text, which stays text (see --special-text)",
        SpecialText::Token => "with a special token's text, which became that token",
    };
    let dropped = format!(
        "with bytes that the vocabulary lacks, which are left out ({} in all)",
        grouped(counts.dropped_bytes)
    );
    let remarks = [
        (counts.with_dropped_bytes, &*dropped),
        (counts.with_special_text, special),
        (counts.with_lone_surrogates, "with half a surrogate pair, which became U+FFFD"),
        (
            counts.with_line_breaks_replaced,
            "with line breaks, which became spaces (-f jsonl keeps them)",
        ),
        (
            counts.with_reasoning_left_out,
            "whose last reasoning the template leaves out (see --chat-template)",
        ),
        (counts.trimmed, "without their last turns, which did not fit in a row"),
        (counts.divided, "more in the splits, since some are cut into parts"),
    ];
    let remarks = remarks.into_iter().filter(|&(count, _)| count > 0);
    let remarks = remarks.map(|(count, remark)| format!("{} {remark}", grouped(count)));
    let further_rows = drops.into_iter().chain(remarks).map(|row| (String::new(), row));
    std::iter::once(("documents".into(), ledger)).chain(further_rows).collect()
}

fn describe_split(info: &SplitInfo, is_tokenized: bool) -> String {
    let files: Vec<_> =
        info.files.iter().filter(|file| file.tokens.is_some() || !is_tokenized).collect();
    let bytes = DecimalBytes(files.iter().map(|file| file.bytes).fold(0, u64::saturating_add));
    let files = first_to_last(&files);
    let tokens =
        if is_tokenized { format!(", {}", counted(info.tokens, "token")) } else { String::new() };
    let rows = info.rows.map(|rows| format!(", {}", counted(rows, "row"))).unwrap_or_default();
    format!("{}{rows}{tokens} in {files} ({bytes})", counted(info.documents, "document"))
}

fn first_to_last(files: &[&FileInfo]) -> String {
    match files {
        [first, .., last] => format!("{} to {}", first.path, last.path),
        files => files.iter().map(|file| file.path.as_str()).collect(),
    }
}

pub(super) fn table(rows: &[(impl AsRef<str>, String)]) -> String {
    let width = rows.iter().map(|(label, _)| label.as_ref().len()).fold(10, usize::max);
    rows.iter()
        .map(|(label, value)| format!("  {:<width$} {}\n", label.as_ref(), terminal::line(value)))
        .collect()
}

/// The trainer's configuration, or else the line of Python that reads the first file or split.
fn usage(manifest: &Manifest, folder: &Path) -> Option<String> {
    if let Some(trainer) = manifest.settings.trainer {
        return configuration(trainer, manifest, folder);
    }
    let target = Target {
        settings: &manifest.settings,
        tokenizer: manifest.tokenizer.as_ref()?,
        dtype: manifest.dtype?,
    };
    let file = folder.join(&manifest.files().next()?.path);
    let [file, folder] =
        [&file, file.parent()?].map(|path| string_literal(&path.to_string_lossy()));
    let Usage { library, line, reads_folder } = target.format().usage(&target, &file, &folder);
    let files = manifest.splits.values().next()?.token_files().count();
    let what = if reads_folder || files == 1 {
        "it".into()
    } else {
        format!("the first of its {} files", grouped(files as u64))
    };
    Some(format!("Read {what} with {library}:\n  {line}\n"))
}
