//! Rank files and tekken.json against tiktoken.

mod common;

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use common::files::NANOCHAT;
use common::{awkward, encode};
use proptest::prelude::*;
use serde_json::json;
use tiktoken_rs::CoreBPE;
use tokmill_encode::{Declared, Error, Source, SpecialText, Tokenizer, named_regex};

fn lines(tokens: impl IntoIterator<Item = Vec<u8>>) -> String {
    tokens
        .into_iter()
        .zip(0..)
        .map(|(token, rank)| format!("{} {rank}\n", BASE64_STANDARD.encode(token)))
        .collect()
}

fn load(file: &str, pattern: Option<&str>) -> Result<Tokenizer, Error> {
    Tokenizer::load(Source::of_text(file.into(), pattern).unwrap(), SpecialText::Text)
}

fn bytes() -> impl Iterator<Item = Vec<u8>> {
    (0..=255).map(|byte| vec![byte])
}

fn tiktoken(tokens: &[Vec<u8>], pattern: &str) -> CoreBPE {
    CoreBPE::new(tokens.iter().cloned().zip(0..).collect(), Default::default(), pattern).unwrap()
}

static CL100K: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    (0..100_256)
        .map(|id| tiktoken_rs::cl100k_base_singleton().decode_bytes(&[id]).unwrap())
        .collect()
});

proptest! {
    #![proptest_config(awkward::seeded(100))]

    /// Such ranks make tokens that merging never reaches, or reaches by way of higher ones.
    #[test]
    fn tokens_in_any_order_merge_as_in_tiktoken(
        words in prop::collection::hash_set("[abc]{2,5}", 0..60).prop_map(|words| {
            words.into_iter().collect::<std::collections::BTreeSet<_>>().into_iter().collect::<Vec<_>>()
        }).prop_shuffle(),
        texts in prop::collection::vec("[abc]{1,6}|[abc]{7,150}", 30),
    ) {
        let tokens: Vec<_> = bytes().chain(words.into_iter().map(String::into_bytes)).collect();
        let (ours, reference) = (load(&lines(tokens.clone()), Some("gpt2")).unwrap(), tiktoken(&tokens, "[abc]+"));
        for text in &texts {
            prop_assert_eq!(encode(&ours, text), reference.encode_ordinary(text), "{}", text);
        }
    }
}

/// Each with the reference, and what its ids are shifted by.
static CASES: LazyLock<Vec<(Tokenizer, CoreBPE, u32)>> = LazyLock::new(|| {
    let tokens = &CL100K[..20_000];
    let (file, own, tekken) =
        (lines(tokens.to_vec()), r"\p{L}+|\s+(?!\S)|\P{L}", named_regex("tekken").unwrap());
    let listed = CL100K[..30_000].iter().zip(0..);
    let listed = listed
        .map(|(token, rank)| json!({"rank": rank, "token_bytes": BASE64_STANDARD.encode(token)}));
    let config =
        json!({"pattern": tekken, "default_vocab_size": 20_100, "default_num_special_tokens": 100});
    let json = json!({"config": config, "vocab": listed.collect::<Vec<_>>()}).to_string();
    let cases = [
        (load(&file, Some("Llama-3")), named_regex("llama3").unwrap(), 0),
        (load(&file, Some(own)), own, 0),
        (load(&json, None), tekken, 100),
        (load(&file, Some(NANOCHAT)), NANOCHAT, 0),
    ];
    let with_oracle = |(ours, pattern, shift): (Result<Tokenizer, Error>, &str, u32)| {
        let ours = ours.unwrap();
        assert_eq!(ours.slow_reason().is_some(), pattern == own);
        [ours.oracle().unwrap(), ours]
            .map(|tokenizer| (tokenizer, tiktoken(tokens, pattern), shift))
    };
    cases.into_iter().flat_map(with_oracle).collect()
});

proptest! {
    #![proptest_config(awkward::seeded(300))]

    #[test]
    fn each_kind_of_file_and_its_oracle_give_tiktokens_ids(text in awkward::text()) {
        for (ours, reference, shift) in &*CASES {
            let expected: Vec<_> = reference.encode_ordinary(&text).iter().map(|id| id + shift).collect();
            prop_assert_eq!(&ours.decode(&expected).unwrap(), &text);
            prop_assert_eq!(encode(ours, &text), expected);
        }
    }
}

#[test]
fn tekkens_special_tokens_come_first() {
    let (tekken, ..) = &CASES[5];
    assert_eq!(tekken.declared(), Declared { bos: Some(1), eos: Some(2), pad: Some(11) });
    assert_eq!(
        tekken.decode(&[3, 19, 20, 99]).unwrap(),
        "[INST][TOOL_CONTENT]<SPECIAL_20><SPECIAL_99>"
    );
    assert_eq!(tekken.max_id(), 20_099);
}

#[test]
fn a_known_file_is_known_however_it_is_saved_and_any_other_needs_a_pattern() {
    let file = lines(CL100K.clone());
    let reordered: Vec<_> = file.lines().rev().collect();
    for file in [file.clone(), format!("\n{}\n\n", reordered.join("\r\n").replace(' ', "\t"))] {
        let tokenizer = load(&file, None).unwrap();
        assert_eq!(tokenizer.declared().eos, Some(100_257));
        assert_eq!(
            encode(&tokenizer, "It's 12345  "),
            tiktoken_rs::cl100k_base_singleton().encode_ordinary("It's 12345  ")
        );
    }
    assert!(matches!(load(&lines(CL100K[..100_255].to_vec()), None), Err(Error::NeedsPattern)));
}

#[test]
fn a_pattern_may_lose_no_text() {
    let file = lines(bytes());
    for pattern in ["lama3", r"\w+", "("] {
        assert!(matches!(load(&file, Some(pattern)), Err(Error::BadPattern(_))), "{pattern}");
    }
    let tokenizer = load(&file, Some("[^~]*")).unwrap();
    let error =
        tokenizer.encode("a~b", &mut tokmill_encode::Encoder::new(0), &mut Vec::new()).unwrap_err();
    assert_eq!(error.to_string(), "its split pattern does not match '~'");
}

#[test]
fn a_pattern_that_takes_quadratic_time_is_refused() {
    let (file, run) = (lines(bytes()), "a".repeat(100_000));
    for pattern in [r"a*b|[\s\S]", r"a+(?=b)|[\s\S]", r"a++b|[\s\S]"] {
        let tokenizer = load(&file, Some(pattern)).unwrap();
        assert_eq!(encode(&tokenizer, &run[..100]).len(), 100);
        assert_eq!(encode(&tokenizer, &format!("{run}b")).len(), 100_001);
        let refused = tokenizer.encode(&run, &mut tokmill_encode::Encoder::new(0), &mut Vec::new());
        assert!(refused.unwrap_err().to_string().contains("256 steps for each byte"), "{pattern}");
    }
    for pattern in [r"a(?=a*b)|[\s\S]", r"(a+)\1|[\s\S]"] {
        let error = load(&file, Some(pattern)).err().expect(pattern).to_string();
        assert!(error.contains("quadratic time"), "{error}");
    }
}

#[test]
fn a_pattern_that_rereads_a_run_within_one_match_is_refused() {
    let run = "a".repeat(20_000);
    for pattern in [r"a*(?=a)a*b|[\s\S]", r"a*a++b|[\s\S]"] {
        let tokenizer = load(&lines(bytes()), Some(pattern)).unwrap();
        assert_eq!(encode(&tokenizer, &run[..20]).len(), 20);
        let refused = tokenizer.encode(&run, &mut tokmill_encode::Encoder::new(0), &mut Vec::new());
        assert!(refused.unwrap_err().to_string().contains("gives up"), "{pattern}");
    }
}

#[test]
fn patterns_like_the_known_ones_stay_within_the_limit_on_long_runs() {
    for name in ["gpt2", "cl100k", "o200k"] {
        let pattern = format!(r"\p{{Han}}+|{}", named_regex(name).unwrap());
        let tokenizer = load(&lines(bytes()), Some(&pattern)).unwrap();
        for unit in [" ", "\n", "A", "7", "中", " \n", "."] {
            let text = unit.repeat(20_000) + "x";
            assert_eq!(encode(&tokenizer, &text).len(), text.len(), "{name} {unit:?}");
        }
    }
}

#[test]
fn a_broken_file_is_an_error() {
    let file = lines(bytes());
    for (file, reason) in [
        (format!("{file}YWI= 256\nYW"), "line 258 is not"),
        (format!("{file}YWI= 7\n"), "line 257 repeats a rank"),
        (format!("{file}YQ== 256\n"), "token 256 is the same"),
        (format!("{file}YWI= 4000000000\n"), "line 257 has a rank above"),
        (lines(bytes().take(200)), "no token for the byte 0xc8"),
    ] {
        let error = load(&file, Some("gpt2")).err().expect(reason).to_string();
        assert!(error.contains(reason), "{error}");
    }
}
