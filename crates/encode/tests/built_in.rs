//! The built-in tokenizers against tiktoken.

mod common;

use std::sync::LazyLock;

use common::{awkward, encode};
use proptest::prelude::*;
use tiktoken_rs::CoreBPE;
use tokmill_encode::{BUILT_IN, Encoder, Source, SpecialText, Tokenizer};

struct Pair {
    name: &'static str,
    as_text: Tokenizer,
    as_token: Tokenizer,
    reference: &'static CoreBPE,
}

/// Python's tiktoken has this token, and tiktoken-rs does not. The `python` suite compares it.
const NOT_IN_THE_CRATE: (&str, &str) = ("o200k_harmony", "<|endofprompt|>");

static PAIRS: LazyLock<[Pair; 4]> = LazyLock::new(|| {
    BUILT_IN.map(|name| Pair {
        name,
        as_text: Tokenizer::load(Source::BuiltIn(name.into()), SpecialText::Text).unwrap(),
        as_token: Tokenizer::load(Source::BuiltIn(name.into()), SpecialText::Token).unwrap(),
        reference: match name {
            "gpt2" => tiktoken_rs::r50k_base_singleton(),
            "cl100k_base" => tiktoken_rs::cl100k_base_singleton(),
            "o200k_base" => tiktoken_rs::o200k_base_singleton(),
            _ => tiktoken_rs::o200k_harmony_singleton(),
        },
    })
});

/// Names the first difference, and not a million ids.
fn assert_exact(pair: &Pair, text: &str) {
    let (ours, theirs) = (encode(&pair.as_text, text), pair.reference.encode_ordinary(text));
    if let Some(at) = (0..ours.len().max(theirs.len())).find(|&at| ours.get(at) != theirs.get(at)) {
        let around = &theirs[at.saturating_sub(4)..theirs.len().min(at + 8)];
        panic!("{} differs at token {at}, in {:?}", pair.name, pair.as_text.decode(around));
    }
}

proptest! {
    #![proptest_config(awkward::seeded(1000))]

    #[test]
    fn awkward_text_gives_tiktokens_ids_and_decodes_back(text in awkward::text(), lead in 0..64usize) {
        let text = "x".repeat(lead) + &text;
        for pair in &*PAIRS {
            let ids = encode(&pair.as_text, &text);
            prop_assert_eq!(&ids, &pair.reference.encode_ordinary(&text), "{}", pair.name);
            prop_assert_eq!(&pair.as_text.decode(&ids).unwrap(), &text);
            prop_assert_eq!(encode(&pair.as_token, &text), pair.reference.encode_with_special_tokens(&text));
        }
    }

    #[test]
    fn the_parts_of_a_text_encode_as_the_whole(text in awkward::text(), part_bytes in 0..40usize) {
        for tokenizer in PAIRS.iter().flat_map(|pair| [&pair.as_text, &pair.as_token]) {
            common::assert_parts_join(tokenizer, &text, part_bytes);
        }
    }
}

proptest! {
    #![proptest_config(awkward::seeded(40))]

    #[test]
    fn a_cache_that_keeps_overflowing_changes_no_id(
        texts in prop::collection::vec(awkward::text(), 20),
        cache_bytes in prop::sample::select(&[0, 256, 4096][..]),
    ) {
        for pair in &*PAIRS {
            let mut encoder = Encoder::new(cache_bytes);
            for text in texts.iter().chain(&texts) {
                let mut out = Vec::new();
                pair.as_text.encode(text, &mut encoder, &mut out).unwrap();
                let ids: Vec<_> = pair.as_text.width().ids(&out).collect();
                prop_assert_eq!(ids, pair.reference.encode_ordinary(text));
            }
        }
    }
}

#[test]
fn threads_that_share_a_cache_get_the_same_ids_while_it_fills_and_is_replaced() {
    let (pair, first) = (&PAIRS[2], Encoder::new(1 << 12));
    // These words share their first eight bytes, and many take several ids.
    let word = |number: u64| {
        format!(
            " between{}",
            char::from_u32(0x430 + number as u32 % 32)
                .unwrap()
                .to_string()
                .repeat(number as usize / 32)
        )
    };
    let texts = Vec::from_iter(
        (0..50).map(|text| String::from_iter((0..200).map(|at| word((text * 7 + at * at) % 190)))),
    );
    let expected = Vec::from_iter(texts.iter().map(|text| pair.reference.encode_ordinary(text)));
    std::thread::scope(|scope| {
        for skipped in 0..4 {
            let (mut encoder, cases) = (first.sibling(), texts.iter().zip(&expected));
            scope.spawn(move || {
                for (text, expected) in cases.cycle().skip(13 * skipped).take(1000) {
                    let mut out = Vec::new();
                    pair.as_text.encode(text, &mut encoder, &mut out).unwrap();
                    assert_eq!(&Vec::from_iter(pair.as_text.width().ids(&out)), expected);
                }
            });
        }
    });
}

#[test]
fn words_that_differ_only_in_their_length_or_in_zero_bytes_are_told_apart() {
    for (pair, unit) in PAIRS.iter().flat_map(|pair| ["\0", "a", "-"].map(|unit| (pair, unit))) {
        let words = (1..40).map(|length| format!("{} 1", unit.repeat(length)));
        assert_exact(pair, &String::from_iter(words).repeat(9));
        assert_exact(pair, &format!("{unit}1").repeat(1000));
    }
}

fn check_every_scalar(pair: &Pair) {
    // Planes 4 to 13 are unassigned, and 15 and 16 private: a sample stands for each.
    let is_uniform = |code: u32| matches!(code >> 16, 4..=13 | 15..) && !code.is_multiple_of(251);
    let scalars: Vec<_> = ('\0'..=char::MAX).filter(|&c| !is_uniform(u32::from(c))).collect();
    for block in scalars.chunks(4096) {
        let text: String = block.iter().map(|c| format!("{c}\na{c}B 1{c} {c}a'{c}\n")).collect();
        assert_exact(pair, &text);
    }
}

#[test]
fn every_scalar_in_several_contexts_with_gpt2() {
    check_every_scalar(&PAIRS[0]);
}

#[test]
fn every_scalar_in_several_contexts_with_cl100k() {
    check_every_scalar(&PAIRS[1]);
}

#[test]
fn every_scalar_in_several_contexts_with_o200k() {
    check_every_scalar(&PAIRS[2]);
}

#[test]
fn every_token_encodes_as_tiktoken_encodes_it() {
    for pair in &*PAIRS {
        let mut encoder = Encoder::new(1 << 16);
        pair.as_text.for_each_token(|id, spelling| {
            if (pair.name, spelling) == NOT_IN_THE_CRATE {
                return;
            }
            let (text, mut out) = (pair.as_text.decode(&[id]).unwrap(), Vec::new());
            pair.as_token.encode(&text, &mut encoder, &mut out).unwrap();
            let ids: Vec<_> = pair.as_token.width().ids(&out).collect();
            assert_eq!(ids, pair.reference.encode_with_special_tokens(&text), "{} {id}", pair.name);
        });
    }
}

#[test]
fn a_million_of_one_character_gives_tiktokens_ids() {
    for pair in &*PAIRS {
        // tiktoken's regex engine gives up on a million of some, so it gets just under that.
        for unit in [" ", "\n", "^", "a", "7", "A", " \n", "ab", "中"] {
            assert_exact(pair, &unit.repeat(999_000 / unit.len()));
        }
        let spaces = " ".repeat(3_000_000) + "x";
        assert!(pair.as_text.decode(&encode(&pair.as_text, &spaces)).unwrap() == spaces);
    }
}

#[test]
fn vocabulary_sizes_and_special_tokens_are_tiktokens() {
    assert_eq!(
        PAIRS.each_ref().map(|pair| pair.as_text.max_id() + 1),
        [50257, 100_277, 200_019, 201_088]
    );
    for pair in &*PAIRS {
        let ours = pair.as_text.special_tokens().iter().map(String::as_str);
        let ours = ours.filter(|&text| (pair.name, text) != NOT_IN_THE_CRATE);
        assert_eq!(ours.collect::<std::collections::HashSet<_>>(), pair.reference.special_tokens());
    }
    assert!(PAIRS[1].as_text.decode(&[100_256]).is_err(), "cl100k has no such id");
}
