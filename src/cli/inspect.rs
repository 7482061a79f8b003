//! `tokmill inspect`.

use std::ops::Range;

use serde_json::json;

use super::args::InspectArgs;
use super::{report, terminal};
use crate::words::{grouped, quoted};
use crate::{Dataset, Document, Result, Split};

/// Tokens shown on each side of the one that was asked for.
const CONTEXT_TOKENS: u64 = 24;

pub(super) fn inspect(dataset: &Dataset, args: &InspectArgs) -> Result<String> {
    let split = args.split.or(dataset.splits().next()).unwrap_or(Split::Train);
    dataset.split(split)?;
    match (args.document, args.token) {
        (Some(number), _) => document(dataset, split, number, args.json),
        (None, Some(position)) => token(dataset, split, position, args.json),
        (None, None) if args.json => Ok(terminal::json(dataset.manifest())),
        (None, None) => Ok(report::of_dataset(dataset)),
    }
}

fn document(dataset: &Dataset, split: Split, number: u64, as_json: bool) -> Result<String> {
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
        rows.extend(
            (offset > 0)
                .then(|| ("part", format!("from token {} of its document", grouped(offset)))),
        );
        if let Some(mask) = dataset.loss_mask(split, tokens)? {
            rows.push((
                "masked",
                grouped(mask.iter().filter(|&&is_trained| !is_trained).count() as u64),
            ));
            fields["loss_mask"] = mask.into_iter().map(u8::from).collect();
        }
    }
    if as_json {
        return Ok(terminal::json(&fields));
    }
    Ok(format!(
        "Document {number} of {split}\n{}\n{}\n",
        report::table(&rows),
        terminal::block(&text)
    ))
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
    Ok(format!("Token {position} of {split}\n{}\n{context}\n", report::table(&rows)))
}
