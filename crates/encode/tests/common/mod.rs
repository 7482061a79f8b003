// Each test program uses only some of this.
#![allow(dead_code)]

pub mod awkward;
pub mod files;

use tokmill_encode::{Encoder, Tokenizer};

pub fn encode(tokenizer: &Tokenizer, text: &str) -> Vec<u32> {
    let mut out = Vec::new();
    tokenizer.encode(text, &mut Encoder::new(1 << 14), &mut out).unwrap();
    tokenizer.width().ids(&out).collect()
}

pub fn assert_parts_join(tokenizer: &Tokenizer, text: &str, part_bytes: usize) {
    let parts = tokenizer.parts(text, part_bytes);
    let joined: Vec<_> = parts.iter().flat_map(|part| encode(tokenizer, part)).collect();
    assert_eq!(joined, encode(tokenizer, text), "{parts:?}");
}
