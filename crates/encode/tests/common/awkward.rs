//! Text that is hard to split: every class of character, in every order, at every offset.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    " ", " ", " ", "  ", "\n", "\n\n", "\r\n", "\r", "\t", "\u{b}", "\u{1c}", "\u{85}", "\u{a0}",
    "\u{2028}", "\u{3000}", "\n  ", "a", "the", "Word", "CAPS", "camelCase", "é", "É", "ǅ", "ſ", "я", "Я",
    "中文", "ʰ", "ก", "𐐀", "𐐨", "\u{301}", "e\u{301}", "\u{93e}", "\u{fe0f}", "\u{200d}", "'", "'", "'s",
    "'S", "'t", "'re", "'Re", "'ve", "'m", "'ll", "'lL", "'l", "'d", "'ſ", "’s", "0", "12", "2026",
    "1234567", "٣", "²", "Ⅷ", "𝟘", ".", ",", "!?", "/", "//", ".\n", "\n/", "—", "。", "😀", "\0", "\u{7f}",
    "\u{feff}", "\u{10ffff}", "@", "[", "`", "{", ":", "<|endoftext|>", "<|endof",
    "▁", "▁a", "かな", "・", "\u{3099}", "\u{3040}", "\u{11de0}", "\u{fffd}", "\u{ad}", "\u{200b}", "ﬁ", "Ａ", "½", "İ",
    "한", "\u{1112}\u{1161}", "##", "<unk>", "</s>", "<0x41>", "€", "-", "(",
];

pub fn text() -> impl Strategy<Value = String> {
    let fragment = prop::sample::select(FRAGMENTS);
    let run = prop_oneof![
        30 => fragment.clone().prop_map(String::from),
        2 => (fragment, 2..70usize).prop_map(|(fragment, times)| fragment.repeat(times)),
        1 => any::<char>().prop_map(String::from),
    ];
    // Few kinds of fragment at a time, so that rare neighbours meet, and whole windows stay ASCII.
    let picks = prop::collection::vec(any::<prop::sample::Index>(), 0..90);
    (prop::collection::vec(run, 1..14), picks)
        .prop_map(|(runs, picks)| picks.iter().map(|pick| pick.get(&runs).as_str()).collect())
}

/// `PROPTEST_CASES` overrides `cases`, for a longer search.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(2026),
        failure_persistence: None,
        ..Default::default()
    }
}
