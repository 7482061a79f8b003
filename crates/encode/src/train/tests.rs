use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use proptest::prelude::*;

use super::tokens::Pair;
use super::*;
use crate::awkward::seeded;

fn counted(texts: &[String], pattern: &str, table_bytes: usize) -> WordCounts {
    let (pattern, words) = (TrainingPattern::new(pattern).unwrap(), WordCounts::new(|_| true));
    let mut counter = Counter::new(table_bytes);
    for text in texts {
        counter.add(&pattern, text, &words, &|| true).unwrap();
    }
    counter.finish(&words).unwrap();
    words
}

fn trained(words: WordCounts, tokens: Tokens, wanted: usize, spare_pairs: usize) -> Tokens {
    let mut merger = Merger::with_spare_pairs(words, tokens, wanted, spare_pairs);
    while merger.merge_next() {}
    merger.into_tokens()
}

fn plain_counts(texts: &[String], regex: &str) -> BTreeMap<Vec<u8>, u64> {
    let (regex, mut counts) = (fancy_regex::Regex::new(regex).unwrap(), BTreeMap::new());
    for found in texts.iter().flat_map(|text| regex.find_iter(text)) {
        *counts.entry(found.unwrap().as_str().into()).or_default() += 1;
    }
    counts
}

/// Counts all pairs anew for each merge.
fn plain_merges(counts: &BTreeMap<Vec<u8>, u64>, mut tokens: Tokens, wanted: usize) -> Vec<Pair> {
    let of_bytes = tokens.of_bytes();
    let as_tokens = |word: &[u8]| Vec::from_iter(word.iter().map(|&byte| of_bytes[byte as usize]));
    let mut words = Vec::from_iter(counts.iter().map(|(word, &count)| (as_tokens(word), count)));
    while tokens.count() < wanted {
        let mut pairs = HashMap::<Pair, u64>::new();
        for (word, count) in &words {
            word.windows(2).for_each(|pair| *pairs.entry([pair[0], pair[1]]).or_default() += count);
        }
        let allowed = pairs.into_iter().filter(|&(pair, _)| tokens.may_merge(pair));
        let Some((best, _)) = allowed.max_by_key(|&(pair, count)| (count, Reverse(pair))) else {
            break;
        };
        let merged = tokens.add(best);
        for (word, _) in &mut words {
            let mut at = 0;
            while at < word.len() {
                if word[at..].starts_with(&best) {
                    word.splice(at..at + 2, [merged]);
                }
                at += 1;
            }
        }
    }
    tokens.merges
}

/// Few letters make ties, runs and overlapping pairs.
fn texts() -> impl Strategy<Value = Vec<String>> {
    let kinds = prop_oneof![
        "[ab ]{0,80}",
        "[a-h é中\n1]{0,200}",
        "(a{1,40}|(ab){1,9}| ){0,9}",
        "a{250,270}"
    ];
    prop::collection::vec(kinds, 0..12)
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_counts_are_those_of_the_regular_expression(
        texts in texts(),
        pattern in prop::sample::select(&["gpt2", "nanochat", "o200k", r"\s+|\S+"]),
        table_bytes in prop::sample::select(&[0, 256, 1 << 16]),
    ) {
        let mut found = BTreeMap::new();
        counted(&texts, pattern, table_bytes).drain(|word, count| {
            assert!(found.insert(word.to_vec(), count).is_none());
        });
        prop_assert_eq!(found, plain_counts(&texts, &TrainingPattern::new(pattern).unwrap().regex));
    }

    #[test]
    fn the_merges_are_those_of_counting_anew_each_time(
        texts in texts(),
        wanted in prop_oneof![256..270_usize, 256..600_usize],
        spare_pairs in prop::sample::select(&[1, 4096]),
        max_token_bytes in prop::sample::select(&[3, u64::MAX, u64::MAX]),
        special in prop::sample::select(&["<s>", "ab", "Ġaa"]),
    ) {
        let tokens = || Tokens::new([special].into_iter(), max_token_bytes);
        let expected = plain_merges(&plain_counts(&texts, crate::split::GPT2_REGEX), tokens(), wanted);
        let found = trained(counted(&texts, "gpt2", 256), tokens(), wanted, spare_pairs);
        prop_assert_eq!(&found.merges, &expected);
        let mut spellings = found.spellings();
        prop_assert!(found.longest_bytes() <= max_token_bytes);
        spellings.push(special.into());
        spellings.sort();
        prop_assert!(spellings.windows(2).all(|two| two[0] != two[1]));
    }
}

#[test]
fn pairs_that_were_forgotten_are_found_again() {
    // The first merge takes every occurrence of the twenty pairs that come next after it, and the
    // tokens that it makes are too long to merge further.
    let around = ('c'..='l').map(|letter| format!("{letter}ab{letter}\n").repeat(9));
    let texts = Vec::from_iter(around.chain(["xy\nxy\nyz".into()]));
    let tokens = Tokens::new([].into_iter(), 2);
    let found = trained(counted(&texts, "gpt2", 256), tokens, 259, 1);
    assert_eq!(found.spellings()[256..], ["ab", "xy", "yz"]);
}

#[test]
fn counts_too_large_for_a_cell_are_kept_in_full() {
    let counts = [("cd", 2046), ("ef", 2047), ("ab", 2048), ("ghi", 5000), ("gh", 1), ("xy", 5002)];
    let texts = counts.map(|(word, count)| format!("{word}\n").repeat(count));
    let found = trained(counted(&texts, "gpt2", 256), Tokens::new([].into_iter(), 9), 300, 1);
    assert_eq!(found.spellings()[256..], ["xy", "gh", "ghi", "ab", "ef", "cd"]);
}

#[test]
fn many_words_outgrow_the_first_tables() {
    let texts = Vec::from_iter((0..200_000).map(|number| format!("{}", number % 100_000)));
    let (words, mut seen) = (counted(&texts, "gpt2", 1 << 12), 0);
    assert_eq!(words.size(), Size { words: 100_000, bytes: 488_890 });
    words.drain(|_, count| seen += u64::from(count == 2));
    assert_eq!(seen, 100_000);
}

#[test]
fn words_beyond_the_allowed_size_are_refused() {
    let (pattern, mut counter) = (TrainingPattern::new("gpt2").unwrap(), Counter::new(256));
    let words = WordCounts::new(|size| size.words <= 2);
    counter.add(&pattern, "one two two three", &words, &|| true).unwrap();
    assert!(matches!(counter.finish(&words), Err(Full(Size { words: 3, bytes: 13 }))));
}

#[test]
fn a_pattern_is_refused_if_it_is_a_wrong_name_or_would_be_misread() {
    for pattern in ["", "gpt-4", "(", crate::named_regex("cl100k").unwrap()] {
        assert!(TrainingPattern::new(pattern).is_err(), "{pattern}");
    }
    for name in ["gpt2", "cl100k_base", "llama3", "qwen", "nanochat", "o200k", "tekken"] {
        let (pattern, tokens) =
            (TrainingPattern::new(name).unwrap(), Tokens::new([].into_iter(), 1));
        let json =
            TokenizerFile { tokens: &tokens, pattern: &pattern, special: &[], bos: None }.json();
        let loaded = crate::Tokenizer::load(crate::Source::Json(json), crate::SpecialText::Text);
        assert_eq!(loaded.unwrap().slow_reason(), None, "{name}");
    }
}
