//! Untokenized JSON Lines: `{"text":"..."}` for each document.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::text::read_lines;
use super::{Place, TextFormat};
use crate::job::Settings;

pub(super) struct Jsonl;

#[derive(Serialize, Deserialize)]
struct Line<'a> {
    text: Cow<'a, str>,
}

impl TextFormat for Jsonl {
    fn path(&self, settings: &Settings, place: Place) -> String {
        format!("{}.jsonl", settings.prefixed(place.word("val")))
    }

    fn append(&self, text: &str, out: &mut Vec<u8>) -> bool {
        serde_json::to_writer(&mut *out, &Line { text: text.into() })
            .expect("a string is valid JSON");
        out.push(b'\n');
        false
    }

    fn read(&self, path: &Path, _: u64, places: &[Range<u64>]) -> io::Result<Option<Vec<String>>> {
        read_lines(path, places, |line| {
            serde_json::from_slice(line).ok().map(|Line { text }| text.into())
        })
    }
}
