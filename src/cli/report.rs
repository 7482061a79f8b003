//! The summary of a dataset, for people.

use std::path::Path;

use indicatif::DecimalBytes;

use super::terminal;
use crate::config::{Shuffle, SpecialText};
use crate::manifest::{SplitInfo, TokenInfo};
use crate::words::{counted, grouped, quoted};
use crate::{Manifest, Summary};

pub(super) fn after_build(summary: &Summary, folder: &Path) -> String {
    let Summary { manifest, already_built, slow_engine_reason, elapsed, .. } = summary;
    let (name, seconds) = (terminal::line(&folder.to_string_lossy()), elapsed.as_secs_f64());
    let text_bytes = manifest.documents.text_bytes;
    let title = match already_built {
        true => format!("{name} is already built from these inputs and settings; nothing to do"),
        false => {
            let (text, rate) =
                (DecimalBytes(text_bytes), DecimalBytes((text_bytes as f64 / seconds) as u64));
            format!("Built {name} in {seconds:.2} s: {text} of text, at {rate}/s")
        }
    };
    let engine = match slow_engine_reason {
        Some(reason) => format!("tokenizers library, which is slower, because {reason}"),
        None => "fast path".into(),
    };
    render(&title, manifest, folder, Some(engine))
}

pub(super) fn of_dataset(manifest: &Manifest, folder: &Path) -> String {
    let (name, text) =
        (terminal::line(&folder.to_string_lossy()), DecimalBytes(manifest.documents.text_bytes));
    render(&format!("{name}: {text} of text"), manifest, folder, None)
}

fn render(title: &str, manifest: &Manifest, folder: &Path, engine: Option<String>) -> String {
    let Manifest { tokenizer, tokens, settings, format, dtype, revisions, .. } = manifest;
    let mut rows = document_rows(manifest);
    let mut add = |label: &str, value: String| rows.push((label.into(), value));
    if dtype.is_some() {
        let (text, frame) = (grouped(tokens.text), grouped(tokens.frame));
        add("tokens", format!("{}: {text} text, {frame} frame", grouped(tokens.written)));
    }
    for (split, info) in &manifest.splits {
        add(&split.to_string(), describe_split(info, dtype.is_some()));
    }
    for (dataset, commit) in revisions {
        add("revision", format!("{dataset} is {commit}"));
    }
    if let Some(tokenizer) = tokenizer {
        add("tokenizer", format!("{}, {}", tokenizer.name, counted(tokenizer.vocab_size, "id")));
        engine.into_iter().for_each(|engine| add("engine", engine));
        if dtype.is_some() {
            add(
                "frame",
                format!(
                    "BOS {}, EOS {}",
                    describe_tokens(&tokenizer.before),
                    describe_tokens(&tokenizer.after)
                ),
            );
        }
    }
    let order = match settings.shuffle {
        Shuffle::Documents => format!("documents shuffled with seed {}", settings.seed),
        Shuffle::None => "in input order".into(),
    };
    let content = dtype.map_or("untokenized".into(), |dtype| dtype.to_string());
    add("format", format!("{format}, {content}, {order}"));
    format!("{title}\n{}{}", table(&rows), numpy_line(manifest, folder))
}

fn describe_tokens(tokens: &[TokenInfo]) -> String {
    let shown: Vec<_> =
        tokens.iter().map(|token| format!("{} ({})", quoted(&token.text), token.id)).collect();
    if shown.is_empty() { "none".into() } else { shown.join(" ") }
}

fn document_rows(manifest: &Manifest) -> Vec<(String, String)> {
    let counts = &manifest.documents;
    let mut ledger = format!("{} read, {} written", grouped(counts.read), grouped(counts.written));
    for (reason, &count) in &counts.dropped {
        ledger += &format!(", {} dropped ({})", grouped(count), reason.replace('_', " "));
    }
    let special = match manifest.settings.special_text {
        SpecialText::Text => "with a special token's text, which stays text (see --special-text)",
        SpecialText::Token => "with a special token's text, which became that token",
    };
    let remarks = [
        (counts.with_special_text, special),
        (counts.with_lone_surrogates, "with half a surrogate pair, which became U+FFFD"),
        (
            counts.with_line_breaks_replaced,
            "with line breaks, which became spaces (-f jsonl keeps them)",
        ),
        (counts.divided, "cut in two by the split"),
    ];
    let remarks = remarks.into_iter().filter(|&(count, _)| count > 0);
    let remarks =
        remarks.map(|(count, remark)| (String::new(), format!("{} {remark}", grouped(count))));
    std::iter::once(("documents".into(), ledger)).chain(remarks).collect()
}

fn describe_split(info: &SplitInfo, is_tokenized: bool) -> String {
    let files = match &info.files[..] {
        [first, .., last] => format!("{} to {}", first.path, last.path),
        files => files.iter().map(|file| file.path.as_str()).collect(),
    };
    let bytes = DecimalBytes(info.files.iter().fold(0, |sum, file| file.bytes.saturating_add(sum)));
    let tokens =
        if is_tokenized { format!(", {}", counted(info.tokens, "token")) } else { String::new() };
    format!("{}{tokens} in {files} ({bytes})", counted(info.documents, "document"))
}

pub(super) fn table(rows: &[(impl AsRef<str>, String)]) -> String {
    rows.iter()
        .map(|(label, value)| format!("  {:<10} {}\n", label.as_ref(), terminal::line(value)))
        .collect()
}

fn numpy_line(manifest: &Manifest, folder: &Path) -> String {
    let (Some(file), Some(dtype)) = (manifest.files().next(), manifest.dtype) else {
        return String::new();
    };
    // A JSON string is a Python string too.
    let path = terminal::json(&folder.join(&file.path).to_string_lossy());
    let path = path.trim_end();
    format!("Read it with NumPy:\n  tokens = np.memmap({path}, dtype=np.{dtype}, mode=\"r\")\n")
}
