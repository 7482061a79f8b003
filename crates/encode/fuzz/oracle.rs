//! Compares the fast path with the oracle. The first byte picks a tokenizer, and the rest is text.

#![no_main]

#[path = "../tests/common/mod.rs"]
mod common;

use std::sync::LazyLock;

use tokmill_encode::{BUILT_IN, Source, SpecialText, Tokenizer};

static PAIRS: LazyLock<Vec<(&str, Tokenizer, Tokenizer)>> = LazyLock::new(|| {
    let files = common::files::all().into_iter().map(|(name, json)| (name, Source::Json(json)));
    let sources = files.chain(BUILT_IN.map(|name| (name, Source::BuiltIn(name.into()))));
    let pairs = sources.flat_map(|(name, source)| {
        [SpecialText::Text, SpecialText::Token].map(|special_text| {
            let fast = Tokenizer::load(source.clone(), special_text).unwrap();
            (name, fast.oracle().unwrap(), fast)
        })
    });
    pairs.collect()
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&pick, text)) = data.split_first() else { return };
    let (name, oracle, fast) = &PAIRS[usize::from(pick) % PAIRS.len()];
    let text: String = text.utf8_chunks().map(|chunk| chunk.valid()).collect();
    assert_eq!(common::encode(fast, &text), common::encode(oracle, &text), "{name}: {text:?}");
    common::assert_parts_join(fast, &text, text.len() / 2);
});
