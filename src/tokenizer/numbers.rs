//! `ids:N` stands in for a tokenizer that tokmill does not have. Each token is its id, in digits.

use serde_json::{Map, json};
use tokmill_encode::Source;

use crate::base::words::grouped;
use crate::{Error, Result};

pub(crate) const PREFIX: &str = "ids:";
const MAX_IDS: u32 = 1 << 21;

pub(super) fn source(name: &str) -> Result<Source> {
    let count = name[PREFIX.len()..].parse().ok().filter(|count| (1..=MAX_IDS).contains(count));
    let count = count.ok_or_else(|| {
        let hint = format!("give one from 1 to {}, as in ids:32000", grouped(MAX_IDS.into()));
        Error::usage(format!("{name} has no usable vocabulary size"), hint)
    })?;
    let vocab: Map<_, _> = (0..count).map(|id| (id.to_string(), id.into())).collect();
    let file = json!({
        "version": "1.0",
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocab, "unk_token": "<unknown>"},
    });
    Ok(Source::Json(file.to_string()))
}
