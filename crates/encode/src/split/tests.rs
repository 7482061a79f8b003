use std::sync::LazyLock;

use fancy_regex::Regex;
use proptest::prelude::*;

use super::*;
use crate::awkward;

const ALL: [Pattern; 8] = {
    use Pattern::*;
    [Gpt2, Gpt2Digits, Cl100k, Llama3, Qwen, O200k, Tekken, DeepSeek]
};

fn ends(cpu: Cpu, pattern: impl Split, text: &str) -> Vec<usize> {
    let (mut all, mut batch) = (Vec::new(), [0; BATCH_CAPACITY]);
    loop {
        match next_batch(cpu, pattern, text, all.last().copied().unwrap_or(0), &mut batch) {
            0 => return all,
            count => all.extend(&batch[..count]),
        }
    }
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
    let single = pattern::REGEXES.map(|(_, pattern, regex)| (pattern, vec![regex]));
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
        for (pattern, cpu) in ALL.into_iter().flat_map(|p| Cpu::available().map(move |c| (p, c))) {
            prop_assert_eq!(ends(cpu, pattern, &text), ends(Cpu::Plain, pattern, &text), "{:?} {:?}", pattern, cpu);
        }
    }

    #[test]
    fn a_text_cut_where_all_patterns_split_gives_the_same_pretokens(text in awkward::text()) {
        let neighbours = text.chars().zip(text.char_indices().skip(1));
        let cuts = neighbours.filter(|&(before, (_, after))| always_splits(before, after));
        for (_, (cut, _)) in cuts.take(8) {
            for pattern in ALL {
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
    fn awkward_text_slides_across_window_and_batch_edges(text in awkward::text()) {
        // One long word moves the window's edge a byte at a time; short words, the batch's edge.
        let window_edges = (0..70).map(|bytes| "x".repeat(bytes));
        let batch_edges = (BATCH_TARGET - 20..BATCH_TARGET + 4).map(|words| " x".repeat(words));
        for lead in window_edges.chain(batch_edges) {
            let text = lead + &text;
            for pattern in ALL {
                let expected = ends(Cpu::Plain, pattern, &text);
                for cpu in Cpu::available().skip(1) {
                    prop_assert_eq!(&ends(cpu, pattern, &text), &expected, "{:?} {:?} {:?}", pattern, cpu, text);
                }
            }
        }
    }
}

#[test]
fn a_batch_has_room_for_a_pretoken_on_every_byte() {
    let text = "a1".repeat(1000);
    for cpu in Cpu::available() {
        assert_eq!(ends(cpu, Pattern::Gpt2, &text), (1..=2000).collect::<Vec<_>>());
    }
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
