use std::collections::{BTreeSet, HashSet};

use proptest::prelude::*;

use super::fold::{GAP, MAX_GROWTH, OVERRUN_BYTES, fold};
use super::lowest::Lowest;
use super::ngram_index::{NGRAM_WORDS, NgramIndex, Posting};
use super::words::{each_piece, ngram};
use super::{Banding, Sketch};
use crate::base::hash;
use crate::base::testing::seeded;
use crate::io::memory::Slab;

fn folded_words(text: &str) -> Vec<String> {
    let mut out = vec![0; text.len() * MAX_GROWTH + OVERRUN_BYTES];
    let length = fold(text, &mut out);
    let words = out[..length].split(|&byte| byte == GAP).filter(|word| !word.is_empty());
    words.map(|word| String::from_utf8(word.into()).unwrap()).collect()
}

fn trigrams(text: &str) -> Vec<u64> {
    let mut all = Vec::new();
    each_piece::<false>(text, 3, |piece| all.extend(piece.words.array_windows::<3>().map(ngram)));
    all
}

fn similarity(one: &str, other: &str) -> f64 {
    let [one, other] = [one, other].map(|text| Sketch::encode(text, 0, ""));
    Sketch::new(&one).similarity(Sketch::new(&other), 0.0).map_or(0.0, |score| score.number())
}

/// Words that are all different, of which each `period`-th is of the `variant`.
fn words(seed: u64, count: u64, period: u64, variant: u64) -> Vec<String> {
    let variant_at = |at: u64| if at % period == period / 2 { variant } else { 0 };
    (0..count).map(|at| format!("w{:x}", hash::of_words([seed, at, variant_at(at), 0]))).collect()
}

fn jaccard(one: &[String], other: &[String]) -> f64 {
    let [one, other] = [one, other].map(|words| HashSet::<_>::from_iter(words.windows(5)));
    one.intersection(&other).count() as f64 / one.union(&other).count() as f64
}

#[test]
fn words_are_runs_of_letters_and_digits_in_one_case_and_form() {
    for (text, words) in [
        ("Don't  STOP,\r\n水車! 3.5%", "don t stop 水 車 3 5"),
        ("Straße STRASSE ΟΔΟΣ οδος ＡＢＣ１ ﬁn", "strasse strasse οδοσ οδοσ abc1 fin"),
        ("soft\u{ad}ly zero\u{200b}width a\u{a0}b «c»—d… ™", "softly zero width a b c d"),
        ("café cafe\u{301}", "cafe\u{301} cafe\u{301}"),
        ("ひらカナー ｶﾅ ไทย a😀b ❤️ 𠀀𠀁", "ひ ら カ ナ ー カ ナ ไ ท ย a 😀 b ❤ 𠀀 𠀁"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
    ] {
        assert_eq!(folded_words(text).join(" "), words);
    }
    let ascii = String::from_iter((0..128_u8).map(char::from));
    let letters = "abcdefghijklmnopqrstuvwxyz";
    assert_eq!(folded_words(&ascii), ["0123456789", letters, letters]);
    // Beside a character that is not ASCII, each takes the other path.
    let mixed = String::from_iter(ascii.chars().flat_map(|character| [character, '\u{ad}']));
    assert_eq!(folded_words(&mixed), folded_words(&ascii));
}

#[test]
fn no_character_outgrows_its_buffer() {
    let all = String::from_iter((0..0x20100).filter_map(char::from_u32));
    assert!(trigrams(&all).len() > 20_000);
    assert!(trigrams(&"ﷺ㌀".repeat(20_000)).len() > 30_000);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn ngrams_are_equal_where_their_words_are_wherever_a_piece_ends(
        parts in prop::collection::vec("a{1,20}|b{250,270}|c{500,530}|[é水 ,.\n]{1,3}", 0..60),
        padding in 7000..8300_usize,
    ) {
        let text = parts.concat();
        prop_assert_eq!(trigrams(&(" ".repeat(padding) + &text)), trigrams(&text));
        let words = folded_words(&text);
        let words = Vec::from_iter(words.iter().flat_map(|word| word.as_bytes().chunks(256)));
        let pairs = Vec::from_iter(words.windows(3).zip(trigrams(&text)));
        prop_assert_eq!(trigrams(&text).len(), words.len().saturating_sub(2));
        for (words, hash) in &pairs {
            prop_assert!(pairs.iter().all(|other| (other.0 == *words) == (other.1 == *hash)));
        }
    }

    #[test]
    fn the_lowest_hashes_are_those_of_a_sorted_set(
        batches in prop::collection::vec(0..3000_u64, 0..5),
        distinct in prop_oneof![1..600_u64, Just(u64::MAX)],
        dropped_bits in prop_oneof![Just(32), 32..60],
    ) {
        let (mut lowest, mut all) = (Lowest::new(256), BTreeSet::new());
        for (count, batch) in batches.into_iter().zip(0..) {
            let hash = |at| (hash::of_words([(batch * 1000 + at) % distinct, 0, 0, 0]) >> dropped_bits) as u32;
            lowest.add(Vec::from_iter((0..count).map(hash)).into_iter());
            all.extend((0..count).map(hash));
        }
        prop_assert_eq!(lowest.into_sorted(), Vec::from_iter(all.into_iter().take(256)));
    }

    #[test]
    fn the_index_finds_each_ngram_that_it_has_and_no_other(
        [indexed, text] in prop::array::uniform2(prop::collection::vec(0..2_u64, 0..500)),
    ) {
        let hashed = |words: &[u64]| Vec::from_iter(words.iter().map(|&word| hash::of_words([word; 4])));
        let ngrams = |words: &[u64]| Vec::from_iter(words.array_windows::<NGRAM_WORDS>().map(ngram));
        let (indexed, text) = (hashed(&indexed), hashed(&text));
        let posting = |hash| Posting { hash, spelling: 0, word: 0 };
        let mut postings = Vec::from_iter(ngrams(&indexed).into_iter().map(posting));
        postings.sort_unstable();
        let mut slab = Slab::for_list(postings.len()).unwrap();
        slab.extend(&postings);
        let (index, mut places) = (NgramIndex::new(slab, &indexed).unwrap(), Vec::new());
        index.find_all(&text, &mut places);
        let first_place = |hash| postings.iter().position(|one| one.hash == hash).map(|at| at as u32);
        prop_assert_eq!(places, Vec::from_iter(ngrams(&text).into_iter().filter_map(first_place)));
    }

    #[test]
    fn similarity_is_exact_for_short_texts_and_close_for_long_ones(
        seed: u64,
        count in prop_oneof![20..250_u64, 250..6000_u64],
        period in 12..200_u64,
        repeats in 1..4_usize,
    ) {
        let texts = [0, 1].map(|variant| vec![words(seed, count, period, variant); repeats].concat());
        let error = similarity(&texts[0].join(" "), &texts[1].join("\n")) - jaccard(&texts[0], &texts[1]);
        prop_assert!(error.abs() < if count < 250 { 0.0001 } else { 0.12 }, "{}", error);
    }
}

#[test]
fn the_same_letters_are_a_copy_however_they_are_divided() {
    let long =
        "It's a well-known fact, in the U.S.A., that 1,000 e-mails can't be wrong. ".repeat(3);
    assert_eq!(similarity(&long, &long.replace(|c: char| c.is_ascii_punctuation(), "")), 1.0);
    assert_eq!(similarity("Don't stop!", "dont  STOP"), 1.0);
    assert_eq!(similarity("Room 12.", "room 12"), 1.0);
    for (one, other) in [
        ("1+23", "12+3"),
        ("Is it so that 3 < 4 here?", "Is it so that 3 > 4 here?"),
        ("!!!", "???"),
        ("Fine 😀", "Fine 😡"),
        ("yes", "no"),
    ] {
        assert_eq!(similarity(one, other), 0.0, "{one}");
    }
}

#[test]
fn similar_texts_share_a_key_as_often_as_is_promised() {
    let shares_key = |least: f64, seed: u64, count: u64, period: u64| {
        let [one, other] = [0, 1].map(|variant| {
            let sketch = Sketch::encode(&words(seed, count, period, variant).join(" "), 0, "");
            Banding::new(least).keys(Sketch::new(&sketch)).unwrap()
        });
        one.iter().zip(other).any(|(one, other)| *one == other)
    };
    // One word in 95, 45, 15 and 6 gives similarities of about 0.9, 0.8, 0.5 and 0.1.
    for (least, count, period, expected) in [
        (0.8, 99, 95, 499..=500),
        (0.8, 954, 95, 499..=500),
        (0.8, 49, 45, 488..=500),
        (0.8, 904, 45, 488..=500),
        (0.5, 304, 15, 488..=500),
        (0.8, 304, 6, 0..=1),
    ] {
        let sharing = (0..500).filter(|&seed| shares_key(least, seed, count, period)).count();
        assert!(expected.contains(&sharing), "{sharing} for {count} words, one in {period}");
    }
}
