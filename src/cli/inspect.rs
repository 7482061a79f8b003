//! `tokmill inspect`.

use std::ops::Range;

use clap::ColorChoice;
use serde_json::json;

use super::args::InspectArgs;
use super::{span, summary};
use crate::base::terminal;
use crate::base::words::{grouped, quoted, some_of};
use crate::dataset::TokenText;
use crate::{Dataset, Document, Result, Split};

/// Tokens shown on each side of the one that was asked for.
const CONTEXT_TOKENS: u64 = 24;

pub(super) fn inspect(dataset: &Dataset, args: &InspectArgs) -> Result<String> {
    let split = args.split.or(dataset.splits().next()).unwrap_or(Split::Train);
    dataset.split(split)?;
    if let Some(number) = args.row {
        return span::row(dataset, split, number, args.json);
    } else if let Some(tokens) = args.tokens.clone() {
        return span::tokens(dataset, split, tokens, args.json);
    }
    match (args.document, args.token) {
        (Some(number), _) => document(dataset, split, number, args),
        (None, Some(position)) => token(dataset, split, position, args.json),
        (None, None) if args.json => Ok(terminal::json(dataset.manifest())),
        (None, None) => Ok(summary::of_dataset(dataset)),
    }
}

fn document(dataset: &Dataset, split: Split, number: u64, args: &InspectArgs) -> Result<String> {
    let Document { tokens, source, line, offset, .. } = dataset.document(split, number)?;
    let text = dataset.text(split, number)?;
    let mut fields =
        json!({"split": split, "document": number, "source": source, "line": line, "text": text});
    let mut rows = vec![("source", format!("{source}:{line}"))];
    if dataset.manifest().dtype.is_some() {
        let Range { start, end } = tokens;
        (fields["start"], fields["end"], fields["ids"]) =
            (start.into(), end.into(), dataset.ids(split, tokens.clone())?.into());
        rows.push(("tokens", format!("{}, from position {start}", grouped(end - start))));
        fields["offset"] = offset.into();
        if offset > 0 {
            rows.push(("part", format!("from token {} of its document", grouped(offset))));
        }
        if let Some(mask) = dataset.loss_mask(split, tokens.clone())? {
            rows.push(("masked", masked_spans(&mask)));
            fields["loss_mask"] = mask.into_iter().map(u8::from).collect();
        }
    }
    if args.json {
        return Ok(terminal::json(&fields));
    }
    let has_colour = match args.color {
        ColorChoice::Auto => console::colors_enabled(),
        chosen => chosen == ColorChoice::Always,
    };
    let shown = if has_colour && !tokens.is_empty() {
        rows.push(("colours", "tokens are blue and green in turn, or grey if masked".into()));
        coloured(&dataset.pieces(split, tokens)?)
    } else {
        terminal::block(&text)
    };
    Ok(format!("Document {number} of {split}\n{}\n{shown}\n", summary::table(&rows)))
}

/// The count of masked tokens, and where they are in the document.
fn masked_spans(mask: &[bool]) -> String {
    let (mut end, mut spans) = (0, Vec::new());
    for run in mask.chunk_by(|a, b| a == b) {
        end += run.len();
        spans.extend((!run[0]).then(|| format!("{}-{}", end - run.len(), end - 1)));
    }
    let count = grouped(mask.iter().filter(|&&is_trained| !is_trained).count() as u64);
    if spans.is_empty() { count } else { format!("{count}: tokens {}", some_of(&spans, 8)) }
}

/// Colours both text and background, so that tokens read on a light terminal and on a dark one.
fn coloured(pieces: &[TokenText]) -> String {
    let coloured = |(piece, number): (&TokenText, usize)| {
        let (front, back) = if piece.is_masked { (250, [236, 239]) } else { (16, [153, 157]) };
        let on = format!("\x1b[38;5;{front};48;5;{}m", back[number % 2]);
        // A colour that is on at a line's end would fill the line.
        let text = terminal::block(&piece.text).replace('\n', &format!("↵\x1b[0m\n{on}"));
        format!("{on}{text}\x1b[0m")
    };
    pieces.iter().zip(0..).map(coloured).collect()
}

fn token(dataset: &Dataset, split: Split, position: u64, as_json: bool) -> Result<String> {
    let Some(Document { number, tokens, source, line, .. }) =
        dataset.document_at(split, position)?
    else {
        let id = dataset.ids(split, position..position + 1)?[0];
        return Ok(match as_json {
            true => terminal::json(
                &json!({"split": split, "token": position, "id": id, "document": null}),
            ),
            false => format!("Token {position} of {split} is padding, id {id}\n"),
        });
    };
    let start = tokens.start.max(position.saturating_sub(CONTEXT_TOKENS));
    let ids = dataset.ids(split, start..tokens.end.min(position + 1 + CONTEXT_TOKENS))?;
    let at = (position - start) as usize;
    let [before, text, after] =
        [&ids[..at], &ids[at..=at], &ids[at + 1..]].map(|ids| dataset.decode(ids));
    let (id, offset, before, text, after) =
        (ids[at], position - tokens.start, before?, text?, after?);
    if as_json {
        return Ok(terminal::json(&json!({
            "split": split, "token": position, "id": id, "text": text, "before": before, "after": after,
            "document": number, "offset": offset, "source": source, "line": line,
        })));
    }
    let rows = [
        ("id", format!("{id}, {}", quoted(&text))),
        (
            "document",
            format!("{number}, at token {offset} of its {}", grouped(tokens.end - tokens.start)),
        ),
        ("source", format!("{source}:{line}")),
    ];
    let context = terminal::block(&format!("{before}«{text}»{after}"));
    Ok(format!("Token {position} of {split}\n{}\n{context}\n", summary::table(&rows)))
}
