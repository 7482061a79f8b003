//! A token for each character, and the meta.pkl in which nanoGPT keeps them.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, json};

use super::Tokenizer;
use crate::io::stored::read_if_present;
use crate::job::CHAR_NAME;
use crate::job::files::TOKENIZER_PATHS;
use crate::{Error, Result};

pub(crate) const META_PATH: &str = "meta.pkl";

impl Tokenizer {
    /// Makes a tokenizer.json of the alphabet, so that a dataset keeps and uses it like any other.
    pub(crate) fn of_characters(alphabet: &[char]) -> Result<Self> {
        let vocab: Map<_, _> = alphabet
            .iter()
            .zip(0..)
            .map(|(character, id)| (character.to_string(), id.into()))
            .collect();
        let file = json!({
            "version": "1.0",
            "pre_tokenizer": {"type": "Split", "pattern": {"Regex": r"[\s\S]"}, "behavior": "Isolated", "invert": false},
            "decoder": {"type": "Fuse"},
            // No character is this token, so one that is not known is an error.
            "model": {"type": "WordLevel", "vocab": vocab, "unk_token": "<unknown>"},
        });
        Self::from_copy(CHAR_NAME, file.to_string().into(), None)
    }

    /// Loads as [`Self::load`] does, but `char` is the alphabet of the dataset at `path`.
    pub(crate) fn for_dataset(name: &str, pattern: Option<&str>, path: &Path) -> Result<Self> {
        if !name.eq_ignore_ascii_case(CHAR_NAME) {
            return Self::load_with(name, pattern, Default::default());
        }
        let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
        if let Some(json) = read_if_present(&folder.join(TOKENIZER_PATHS[0]))? {
            return Self::from_copy(CHAR_NAME, json, None);
        }
        let meta = folder.join(META_PATH);
        let alphabet =
            read_if_present(&meta)?.and_then(|pickle| alphabet_in(&pickle)).ok_or_else(|| {
                let message = format!(
                    "{} is missing, or does not list the characters as nanoGPT does",
                    meta.display()
                );
                Error::tokenizer(name, message, "put it there, or give -t a tokenizer.json")
            })?;
        Self::of_characters(&alphabet)
    }

    /// Python's pickle, protocol 4, of `{"vocab_size": N, "itos": {0: "a"}, "stoi": {"a": 0}}`.
    pub(crate) fn meta_pickle(&self) -> Vec<u8> {
        const MEMOIZE: u8 = 0x94;
        let string = |text: &str| [&[0x8c, text.len() as u8], text.as_bytes(), &[MEMOIZE]].concat();
        let sized = |value: u32, [one, two, four]: [&[u8]; 3]| match value {
            ..=0xff => [one, &[value as u8]].concat(),
            0x100..=0xffff if !two.is_empty() => [two, &(value as u16).to_le_bytes()].concat(),
            _ => [four, &value.to_le_bytes()].concat(),
        };
        let integer = |value| sized(value, [b"K", b"M", b"J"]);
        let dictionary = |items: Vec<Vec<u8>>| {
            let batches =
                items.chunks(1000).map(|batch| [b"(", &batch.concat()[..], b"u"].concat());
            [vec![b'}', MEMOIZE], batches.flatten().collect()].concat()
        };
        let (mut itos, mut stoi) = (Vec::new(), Vec::new());
        self.engine.for_each_token(|id, character| {
            itos.push([integer(id), string(character)].concat());
            // The same string again, by its number among the objects so far.
            stoi.push([sized(id + 4, [b"h", b"", b"j"]), integer(id)].concat());
        });
        let body = dictionary(vec![
            [string("vocab_size"), integer(itos.len() as u32)].concat(),
            [string("itos"), dictionary(itos)].concat(),
            [string("stoi"), dictionary(stoi)].concat(),
        ]);
        [b"\x80\x04\x95", &(body.len() as u64 + 1).to_le_bytes()[..], &body, b"."].concat()
    }
}

/// The values of `itos` in a pickle of strings, whole numbers and dictionaries. Nothing is run.
fn alphabet_in(mut pickle: &[u8]) -> Option<Vec<char>> {
    #[derive(Clone, Copy)]
    enum Value<'a> {
        Number(usize),
        Text(&'a str),
        Other,
    }

    let bytes = &mut pickle;
    let number = |bytes: &mut &[u8], width: usize| {
        Some(
            bytes
                .split_off(..width)?
                .iter()
                .rev()
                .fold(0, |sum: usize, &byte| sum << 8 | usize::from(byte)),
        )
    };
    let (mut values, mut memo) = (Vec::new(), BTreeMap::new());
    loop {
        let code = *bytes.split_off_first()?;
        let width = match code {
            0x80 | b'K' | 0x8c | b'q' | b'h' => 1,
            b'M' => 2,
            b'J' | b'X' | b'r' | b'j' => 4,
            0x95 => 8,
            _ => 0,
        };
        let argument = number(bytes, width)?;
        match code {
            b'.' => break,
            0x80 | 0x95 | b'(' | b'u' | b's' => {}
            b'}' => values.push(Value::Other),
            b'K' | b'M' | b'J' => values.push(Value::Number(argument)),
            0x8c | b'X' => {
                values.push(Value::Text(str::from_utf8(bytes.split_off(..argument)?).ok()?))
            }
            0x94 => drop(memo.insert(memo.len(), *values.last()?)),
            b'q' | b'r' => drop(memo.insert(argument, *values.last()?)),
            b'h' | b'j' => values.push(*memo.get(&argument)?),
            _ => return None,
        }
    }
    let start = values.iter().position(|value| matches!(value, Value::Text("itos")))? + 2;
    let pairs = values.get(start..)?.chunks_exact(2).map_while(|pair| match *pair {
        [Value::Number(id), Value::Text(text)] => Some((id, text)),
        _ => None,
    });
    let alphabet: Vec<_> = pairs
        .zip(0..)
        .map(|((id, text), place)| text.parse().ok().filter(|_| id == place))
        .collect::<Option<_>>()?;
    Some(alphabet).filter(|alphabet| !alphabet.is_empty())
}
