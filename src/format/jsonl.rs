//! Untokenized JSON Lines: `{"text":"..."}` for each document.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::TextFormat;

pub(super) struct Jsonl;

#[derive(Serialize, Deserialize)]
struct Line<'a> {
    text: Cow<'a, str>,
}

impl TextFormat for Jsonl {
    fn extension(&self) -> &str {
        "jsonl"
    }

    fn write(&self, text: &str, out: &mut Vec<u8>) -> bool {
        serde_json::to_writer(&mut *out, &Line { text: text.into() })
            .expect("a string is valid JSON");
        out.push(b'\n');
        false
    }

    fn read(&self, line: &[u8]) -> Option<String> {
        serde_json::from_slice(line).ok().map(|Line { text }| text.into_owned())
    }
}
