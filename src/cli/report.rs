//! The summary of a dataset, for people.

use std::path::Path;

use indicatif::DecimalBytes;

use super::terminal;
use crate::config::{Shuffle, SpecialText};
use crate::manifest::SplitInfo;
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
    let Manifest { tokenizer, tokens, settings, format, dtype, .. } = manifest;
    let mut rows = document_rows(manifest);
    let (text, frame) = (grouped(tokens.text), grouped(tokens.frame));
    rows.push((
        "tokens".into(),
        format!("{}: {text} text, {frame} frame", grouped(tokens.written)),
    ));
    rows.extend(
        manifest.splits.iter().map(|(split, info)| (split.to_string(), describe_split(info))),
    );
    let ids = counted(tokenizer.vocab_size, "id");
    rows.push(("tokenizer".into(), format!("{}, {ids}", tokenizer.name)));
    rows.extend(engine.map(|engine| ("engine".into(), engine)));
    let [bos, eos] = [&tokenizer.before, &tokenizer.after].map(|tokens| {
        let shown = tokens.iter().map(|token| format!("{} ({})", quoted(&token.text), token.id));
        Some(shown.collect::<Vec<_>>().join(" "))
            .filter(|shown| !shown.is_empty())
            .unwrap_or("none".into())
    });
    rows.push(("frame".into(), format!("BOS {bos}, EOS {eos}")));
    let order = match settings.shuffle {
        Shuffle::Documents => format!("documents shuffled with seed {}", settings.seed),
        Shuffle::None => "in input order".into(),
    };
    rows.push(("format".into(), format!("{format}, {dtype}, {order}")));
    format!("{title}\n{}{}", table(&rows), numpy_line(manifest, folder))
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
        (counts.divided, "cut in two by the split"),
    ];
    let remarks = remarks.into_iter().filter(|&(count, _)| count > 0);
    let remarks =
        remarks.map(|(count, remark)| (String::new(), format!("{} {remark}", grouped(count))));
    std::iter::once(("documents".into(), ledger)).chain(remarks).collect()
}

fn describe_split(info: &SplitInfo) -> String {
    let files = match &info.files[..] {
        [first, .., last] => format!("{} to {}", first.path, last.path),
        files => files.iter().map(|file| file.path.as_str()).collect(),
    };
    let bytes = DecimalBytes(info.files.iter().fold(0, |sum, file| file.bytes.saturating_add(sum)));
    format!(
        "{}, {} in {files} ({bytes})",
        counted(info.documents, "document"),
        counted(info.tokens, "token")
    )
}

pub(super) fn table(rows: &[(impl AsRef<str>, String)]) -> String {
    rows.iter()
        .map(|(label, value)| format!("  {:<10} {}\n", label.as_ref(), terminal::line(value)))
        .collect()
}

fn numpy_line(manifest: &Manifest, folder: &Path) -> String {
    let Some(file) = manifest.splits.values().flat_map(|split| &split.files).next() else {
        return String::new();
    };
    // A JSON string is a Python string too.
    let path = terminal::json(&folder.join(&file.path).to_string_lossy());
    let (path, dtype) = (path.trim_end(), manifest.dtype);
    format!("Read it with NumPy:\n  tokens = np.memmap({path}, dtype=np.{dtype}, mode=\"r\")\n")
}
