//! `tokmill search`. Each line is printed as it is found.

use std::io::{self, BufWriter, Write};

use serde_json::json;

use super::args::SearchArgs;
use crate::base::error::IoContext;
use crate::base::progress::Progress;
use crate::base::{parallel, terminal};
use crate::dataset::dropped::Namer;
use crate::dataset::search::Found;
use crate::{Dataset, Error, Result};

/// Returns whether any document has the text.
pub(super) fn print(dataset: &Dataset, args: &SearchArgs, progress: &Progress) -> Result<bool> {
    if args.text.is_empty() {
        return Err(Error::usage("the text to search for is empty", "give one, in quotes"));
    }
    let splits = args.split.map_or_else(|| dataset.splits().collect(), |split| vec![split]);
    let (mut out, mut namer, mut has_found) =
        (BufWriter::new(io::stdout()), Namer::new(dataset), false);
    let print = |all: Vec<Found>| {
        for found in all {
            has_found = true;
            let file = namer.origin(found.origin)?;
            let line = match args.json {
                true => as_json(dataset, &found, &file),
                false => as_text(&found, &file, &args.text),
            };
            writeln!(out, "{line}").context("write to it", "standard output")?;
        }
        out.flush().context("write to it", "standard output")
    };
    let threads = args.threads.map_or(0, |threads| threads.get().into());
    let searched = parallel::in_pool(threads, || {
        dataset.search(&splits, &args.text, &progress.interrupt, print)
    });
    super::unless_pipe_is_closed(searched)?;
    Ok(has_found)
}

fn as_json(dataset: &Dataset, found: &Found, file: &str) -> String {
    let Found { split, document, origin, line, token, matches, context: [before, after] } = found;
    let row = token.zip(dataset.manifest().settings.seq_len).map(|(token, row)| token / row);
    terminal::json_line(&json!({
        "file": file, "line": line, "source": dataset.manifest().source_name(*origin),
        "split": split, "document": document, "token": token, "row": row,
        "matches": matches, "before": before, "after": after,
    }))
}

fn as_text(found: &Found, file: &str, text: &str) -> String {
    let Found { split, document, line, token, matches, context: [before, after], .. } = found;
    let token = token.map(|token| format!(", token {token}")).unwrap_or_default();
    let matches = if *matches > 1 { format!(", {matches} matches") } else { String::new() };
    let columns = [
        format!("{file}:{line}"),
        format!("{split} document {document}{token}{matches}"),
        format!("{before}«{text}»{after}"),
    ];
    columns.map(|column| terminal::line(&column)).join("\t")
}
