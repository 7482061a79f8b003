use std::sync::LazyLock;

use fancy_regex::Regex;
use proptest::prelude::*;

use super::*;
use crate::awkward;
use crate::cpu::{Cpu, Job};

/// The named patterns, and those of several expressions.
static ALL: LazyLock<Vec<Pattern>> =
    LazyLock::new(|| SPELLINGS.iter().map(|(pattern, _)| *pattern).collect());

/// Collects ends, and is full after every seventh or so.
#[derive(Default)]
struct Ends {
    all: Vec<usize>,
    limit: usize,
}

impl Sink for Ends {
    fn is_full(&self) -> bool {
        self.all.len() >= self.limit
    }

    fn add(&mut self, pretoken: Range<usize>) {
        assert_eq!(pretoken.start, self.all.last().copied().unwrap_or(0));
        self.all.push(pretoken.end);
    }

    fn add_window(&mut self, simd: impl Simd, _: &[u8; 64], start: usize, ends: u64) {
        let mut positions = [0; 64];
        simd.write_positions(ends, start, &mut positions);
        self.all.extend(&positions[..ends.count_ones() as usize]);
    }
}

struct SplitAll<'a, S>(S, &'a [u8]);

impl<S> SplitAll<'_, S> {
    fn by(&self, fill: impl Fn(usize, &mut Ends) -> usize) -> Vec<usize> {
        let (mut ends, mut start) = (Ends::default(), 0);
        while start < self.1.len() {
            ends.limit = ends.all.len() + 7;
            start = fill(start, &mut ends);
        }
        ends.all
    }
}

impl<S: Split> Job for SplitAll<'_, S> {
    type Output = Vec<usize>;

    fn with_simd(self, simd: impl Simd) -> Vec<usize> {
        self.by(|start, ends| by_windows(simd, self.0, self.1, start, ends))
    }

    fn plain(self) -> Vec<usize> {
        self.by(|start, ends| plainly(self.0, self.1, start..usize::MAX, ends))
    }
}

fn ends(cpu: Cpu, pattern: impl Split, text: &str) -> Vec<usize> {
    cpu.run(SplitAll(pattern, text.as_bytes()))
}

/// An expression made of one spelling of each part, as these numbers pick them.
fn relative(picks: [usize; 6]) -> String {
    fn pick<T>(spellings: &[(&'static str, T)], number: usize) -> &'static str {
        spellings[number % spellings.len()].0
    }
    let words = match picks[0] % 3 {
        0 => pick(rules::CASED_WORDS, picks[1]).to_owned(),
        _ => [pick(rules::CONTRACTIONS, picks[0] / 3), pick(rules::WORDS, picks[1])].concat(),
    };
    let has_marks = words.ends_with(r"[\p{L}\p{M}]+|");
    let symbols = pick(rules::SYMBOLS, if has_marks { 2 } else { picks[2] % 2 });
    let (digits, tail) = (pick(rules::DIGITS, picks[3]), pick(rules::TAILS, picks[4]));
    [&words, digits, symbols, tail, pick(rules::WHITESPACE, picks[5])].concat()
}

/// Each regular expression splits the parts of the last, and what it does not match stays a part.
fn ends_by_regexes(regexes: &[Regex], text: &str) -> Vec<usize> {
    let Some((first, others)) = regexes.split_first() else {
        return vec![text.len()];
    };
    let matches = first.find_iter(text).map(Result::unwrap);
    let mut edges: Vec<_> = [0]
        .into_iter()
        .chain(matches.flat_map(|found| [found.start(), found.end()]))
        .chain([text.len()])
        .collect();
    edges.dedup();
    let parts =
        edges.windows(2).map(|part| (part[0], ends_by_regexes(others, &text[part[0]..part[1]])));
    parts.flat_map(|(start, ends)| ends.into_iter().map(move |end| start + end)).collect()
}

static SPELLINGS: LazyLock<Vec<(Pattern, Vec<Regex>)>> = LazyLock::new(|| {
    let single =
        pattern::REGEXES.map(|(_, regex)| (Pattern::recognize(&[regex]).unwrap(), vec![regex]));
    let digits = vec![r"[\p{N}\x{11de0}-\x{11de9}]", named_regex("gpt2").unwrap()];
    let chained = [(Pattern::Gpt2Digits, digits), (Pattern::DeepSeek, deepseek::PATTERNS.into())];
    let compile = |regexes: Vec<&str>| regexes.iter().map(|regex| regex.parse().unwrap()).collect();
    single
        .into_iter()
        .chain(chained)
        .map(|(pattern, regexes)| (pattern, compile(regexes)))
        .collect()
});

proptest! {
    #![proptest_config(awkward::seeded(3000))]

    #[test]
    fn the_plain_splitter_follows_the_regex(text in awkward::text()) {
        for (pattern, regexes) in &*SPELLINGS {
            prop_assert_eq!(ends(Cpu::Plain, *pattern, &text), ends_by_regexes(regexes, &text), "{:?}", pattern);
        }
    }

    #[test]
    fn every_instruction_set_makes_the_same_cuts(text in awkward::text(), joined in any::<[(u8, u8); 6]>()) {
        let cuts = Cuts::between(|before, after| !joined.contains(&(before, after)));
        let expected = ends(Cpu::Plain, &cuts, &text);
        prop_assert!(expected.iter().all(|&end| text.is_char_boundary(end)));
        for cpu in Cpu::available() {
            prop_assert_eq!(&ends(cpu, &cuts, &text), &expected, "{:?}", cpu);
        }
    }

    #[test]
    fn every_instruction_set_splits_as_the_plain_splitter(text in awkward::text()) {
        for (pattern, cpu) in ALL.iter().copied().flat_map(|p| Cpu::available().map(move |c| (p, c))) {
            prop_assert_eq!(ends(cpu, pattern, &text), ends(Cpu::Plain, pattern, &text), "{:?} {:?}", pattern, cpu);
        }
    }

    #[test]
    fn cuts_between_characters_only_add_safe_ends_within_words(text in awkward::text(), joined in any::<u64>()) {
        let is_safe = |last: u8, first: u8| joined >> (last.wrapping_add(first) % 64) & 3 != 0;
        for (pattern, cpu) in ALL.iter().copied().flat_map(|p| Cpu::available().map(move |c| (p, c))) {
            let cuts = CharacterCuts::new(pattern, is_safe);
            let mut found = ends(cpu, CutPattern { pattern, cuts: cuts.as_ref() }, &text);
            let expected = ends(Cpu::Plain, pattern, &text);
            let is_cut = |&end: &usize| {
                matches!(text.as_bytes()[end - 1..], [last @ 0x80..0xc0, first @ 0xc0..=0xff, ..] if is_safe(last, first))
            };
            found.retain(|end| expected.contains(end) || !is_cut(end));
            prop_assert_eq!(found, expected, "{:?} {:?}", pattern, cpu);
        }
    }

    #[test]
    fn a_text_cut_where_all_patterns_split_gives_the_same_pretokens(text in awkward::text()) {
        let neighbours = text.chars().zip(text.char_indices().skip(1));
        let cuts = neighbours.filter(|&(before, (_, after))| always_splits(before, after));
        for (_, (cut, _)) in cuts.take(8) {
            for &pattern in &*ALL {
                let mut joined = ends(Cpu::Plain, pattern, &text[..cut]);
                joined.extend(ends(Cpu::Plain, pattern, &text[cut..]).iter().map(|end| cut + end));
                prop_assert_eq!(joined, ends(Cpu::Plain, pattern, &text), "{:?} at {}", pattern, cut);
            }
        }
    }
}

proptest! {
    #![proptest_config(awkward::seeded(150))]

    #[test]
    fn every_relative_of_gpt4_follows_its_regex(
        picks in any::<[usize; 6]>(),
        texts in prop::collection::vec(awkward::text(), 100),
    ) {
        let spelled = relative(picks);
        let (pattern, regex) = (Pattern::recognize(&[&spelled]).unwrap(), [spelled.parse().unwrap()]);
        for (text, cpu) in texts.iter().flat_map(|text| Cpu::available().map(move |cpu| (text, cpu))) {
            let expected = ends_by_regexes(&regex, text);
            prop_assert_eq!(&ends(cpu, pattern, text), &expected, "{} {:?} {:?}", spelled, cpu, text);
            let neighbours = text.chars().zip(text.char_indices().skip(1));
            for (_, (cut, _)) in neighbours.filter(|&(before, (_, after))| always_splits(before, after)).take(2) {
                let mut joined = ends(cpu, pattern, &text[..cut]);
                joined.extend(ends(cpu, pattern, &text[cut..]).iter().map(|end| cut + end));
                prop_assert_eq!(&joined, &expected, "{} at {} of {:?}", spelled, cut, text);
            }
        }
    }

    #[test]
    fn marked_ends_come_back(lengths in prop::collection::vec(prop_oneof![1..4usize, 1..200usize], 0..99)) {
        let expected = Vec::from_iter((1..=lengths.len()).map(|count| lengths[..count].iter().sum::<usize>()));
        let text = "x".repeat(lengths.iter().sum());
        let mut marks = Marks::new(text.len());
        expected.iter().for_each(|&end| marks.add(end));
        for cpu in Cpu::available() {
            prop_assert_eq!(&ends(cpu, &marks, &text), &expected, "{:?}", cpu);
        }
    }

    #[test]
    fn awkward_text_slides_across_window_and_batch_edges(text in awkward::text()) {
        // One long word moves the window's edge a byte at a time; short words, the batch's edge.
        let window_edges = (0..70).map(|bytes| "x".repeat(bytes));
        let batch_edges = (0..40).map(|words| " x".repeat(words));
        for lead in window_edges.chain(batch_edges) {
            let text = lead + &text;
            for &pattern in &*ALL {
                let expected = ends(Cpu::Plain, pattern, &text);
                for cpu in Cpu::available().skip(1) {
                    prop_assert_eq!(&ends(cpu, pattern, &text), &expected, "{:?} {:?} {:?}", pattern, cpu, text);
                }
            }
        }
    }
}

#[test]
fn an_expression_that_differs_in_any_other_way_is_not_taken_for_a_relative() {
    let llama3 = named_regex("llama3").unwrap();
    let changes = [
        ("{1,3}", "{1,5}"),
        ("'d)", "'d|'em)"),
        (r"\p{L}+", r"[\p{L}\p{M}]+"),
        (r"|\s+(?!\S)", ""),
    ];
    for (old, new) in changes {
        assert_eq!(Pattern::recognize(&[&llama3.replace(old, new)]), None, "{new}");
    }
    assert_eq!(Pattern::recognize(&[&format!("{llama3}|x")]), None);
}

#[test]
fn byte_comparisons_match_their_plain_twins() {
    struct Compare([u8; 64], u8, u8);

    impl Job for Compare {
        type Output = [u64; 2];

        fn with_simd(self, simd: impl Simd) -> [u64; 2] {
            [simd.between(&self.0, self.1, self.2), simd.equal(&self.0, self.1)]
        }

        fn plain(self) -> [u64; 2] {
            let mask = |high| {
                self.0
                    .iter()
                    .rev()
                    .fold(0, |mask, byte| mask << 1 | u64::from((self.1..=high).contains(byte)))
            };
            [mask(self.2), mask(self.1)]
        }
    }

    for first in [0, 64, 128, 192] {
        let block = std::array::from_fn(|at| first + at as u8);
        for (low, span) in (0..=255u8).flat_map(|low| [0, 1, 25, 63].map(|span| (low, span))) {
            let job = || Compare(block, low, low.saturating_add(span));
            for cpu in Cpu::available() {
                assert_eq!(cpu.run(job()), Cpu::Plain.run(job()), "{cpu:?} {low} {span}");
            }
        }
    }
}

#[test]
fn character_classes_are_those_of_unicode_16() {
    // A Garay letter, new in 16, and a Sidetic one, new in 17.
    assert_eq!(class::of('\u{10d4a}'), class::CASELESS);
    assert_eq!(class::of('\u{10940}'), class::OTHER);
    // Lower case until 16, and caseless from 17.
    assert_eq!(class::of('ʕ'), class::LOWER);
}

#[test]
fn the_vector_minimum_finds_the_least_in_any_lane() {
    struct Least([[u32; 16]; 4]);

    impl Job for Least {
        type Output = u32;

        fn with_simd(self, simd: impl Simd) -> u32 {
            simd.min(&self.0)
        }

        fn plain(self) -> u32 {
            self.0.into_iter().flatten().min().unwrap()
        }
    }

    for (at, cpu) in (0..64).flat_map(|at| Cpu::available().map(move |cpu| (at, cpu))) {
        let mut values = [[u32::MAX - 1; 16]; 4];
        values[at / 16][at % 16] = 7;
        assert_eq!(cpu.run(Least(values)), 7, "{cpu:?} {at}");
    }
}

#[test]
fn a_word_is_cut_between_the_letters_that_may_be_parted() {
    let is_safe = |last, _| last != "车".as_bytes()[2];
    let cuts = CharacterCuts::new(Pattern::Gpt2, is_safe);
    for cpu in Cpu::available().skip(1) {
        let split = CutPattern { pattern: Pattern::Gpt2, cuts: cuts.as_ref() };
        assert_eq!(ends(cpu, split, "水车水a да"), [3, 10, 13, 15], "{cpu:?}");
    }
}
