//! `tokmill inspect --row` and `--tokens`: the documents in some tokens, with their sources.

use std::ops::Range;

use serde::Serialize;
use serde_json::json;

use crate::base::options::values::count;
use crate::base::terminal;
use crate::base::words::{counted, grouped};
use crate::dataset::check_position;
use crate::{Dataset, Error, Result, Split};

/// No batch has more tokens, and all of them are held in memory.
const MAX_TOKENS: u64 = 1 << 26;

/// What one document has of the tokens.
#[derive(Serialize)]
struct Part<'a> {
    document: u64,
    start: u64,
    end: u64,
    /// How many of the document's tokens come before the part.
    offset: u64,
    file: String,
    line: u64,
    /// The source of a mix.
    source: Option<&'a str>,
    text: String,
}

/// Reads `A..B`.
pub(super) fn parse(text: &str) -> Result<Range<u64>, String> {
    let wanted = || "write it as in 1024..2048, which leaves out the second number".to_owned();
    let (start, end) = text.split_once("..").ok_or_else(wanted)?;
    Some(count(start.trim())?..count(end.trim())?)
        .filter(|tokens| !tokens.is_empty())
        .ok_or_else(wanted)
}

pub(super) fn row(dataset: &Dataset, split: Split, number: u64, as_json: bool) -> Result<String> {
    let Some((length, rows)) = dataset.manifest().settings.seq_len.zip(dataset.split(split)?.rows)
    else {
        let hint =
            "give --tokens A..B; window N of length L has the tokens from N × L up to (N + 1) × L";
        return Err(Error::usage(format!("{} has no rows", dataset.name()), hint));
    };
    check_position(split, "row", number, rows)?;
    show(dataset, split, number * length..(number + 1) * length, Some(number), as_json)
}

pub(super) fn tokens(
    dataset: &Dataset,
    split: Split,
    tokens: Range<u64>,
    as_json: bool,
) -> Result<String> {
    dataset.tokenizer_info()?;
    check_position(split, "token", tokens.end - 1, dataset.split(split)?.tokens)?;
    if tokens.end - tokens.start > MAX_TOKENS {
        let message = format!("--tokens passes the limit of {}", counted(MAX_TOKENS, "token"));
        return Err(Error::usage(message, "ask for fewer, or use tokmill convert with -f jsonl"));
    }
    show(dataset, split, tokens, None, as_json)
}

fn show(
    dataset: &Dataset,
    split: Split,
    tokens: Range<u64>,
    row: Option<u64>,
    as_json: bool,
) -> Result<String> {
    let (ids, mask) = dataset.ids_and_mask(split, tokens.clone())?;
    let part = |found: Result<(u64, Range<u64>)>| {
        let (document, place) = found?;
        let (_, entry) = dataset.place(split, document)?;
        let (start, end) = (place.start.max(tokens.start), place.end.min(tokens.end));
        Ok(Part {
            document,
            start,
            end,
            offset: u64::from(entry.offset) + start - place.start,
            file: dataset.origin(entry.origin)?,
            line: entry.line,
            source: dataset.manifest().source_name(entry.origin),
            text: dataset
                .decode(&ids[(start - tokens.start) as usize..(end - tokens.start) as usize])?,
        })
    };
    let parts = dataset.places_in(split, tokens.clone())?.map(part).collect::<Result<Vec<_>>>()?;
    let padding = ids.len() as u64 - parts.iter().map(|part| part.end - part.start).sum::<u64>();
    let Range { start, end } = tokens;
    if as_json {
        return Ok(terminal::json(&json!({
            "split": split, "row": row, "start": start, "end": end, "padding": padding,
            "documents": parts, "ids": ids, "loss_mask": mask,
        })));
    }
    let mut shown = match row {
        Some(row) => format!("Row {row} of {split}, tokens {start}..{end}"),
        None => format!("Tokens {start}..{end} of {split}"),
    };
    shown += &format!(": {}", counted(parts.len() as u64, "document"));
    if padding > 0 {
        shown += &format!(", and {} of padding", counted(padding, "token"));
    }
    for Part { document, start, end, offset, file, line, source, text } in parts {
        let source = source.map(|name| format!("source {name}, ")).unwrap_or_default();
        let from = if offset > 0 {
            format!(", from its token {}", grouped(offset))
        } else {
            String::new()
        };
        let heading =
            format!("── Document {document}{from}, at {start}..{end}: {source}{file}:{line}");
        shown += &format!("\n\n{}\n{}", terminal::line(&heading), terminal::block(&text));
    }
    Ok(shown + "\n")
}
