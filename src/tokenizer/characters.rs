//! A token for each character, and the meta.pkl in which nanoGPT keeps them.

use serde_json::{Map, json};

use super::Tokenizer;
use crate::Result;

pub(crate) const CHAR_NAME: &str = "char";
pub(crate) const META_PATH: &str = "meta.pkl";

impl Tokenizer {
    /// As a tokenizer.json, so that the dataset keeps and decodes with it as with any other.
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
        Self::from_json(CHAR_NAME, file.to_string())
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
