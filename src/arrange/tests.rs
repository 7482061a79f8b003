use std::cell::RefCell;
use std::ops::Range;

use super::partition::{Exchange, Partition, State};
use super::ranking::RankedItem;
use super::report::{Overview, Report};
use super::steps::steps;
use super::survey::{ReadPosition, Survey};
use crate::base::hash;
use crate::base::progress::Progress;
use crate::io::memory::Budget;
use crate::io::spill::{Mail, Scratch};
use crate::job::{Amount, InputGroup, Job, Outline, Settings, Shuffle, SplitBy, Val};
use crate::work::LoggedSegment;
use crate::work::layout::Item;
use crate::work::segment::{Record, Segment};
use crate::{Config, Result, Split};

/// The items of the train and val split, for documents of these lengths.
fn arranged(lengths: impl IntoIterator<Item = u64>, settings: &Settings) -> [Vec<Item>; 2] {
    let records = lengths.into_iter().zip(0..).map(|(length, number)| Record {
        hash: hash::of_text(&format!("text {number}")),
        length,
        ..Record::default()
    });
    let records = Vec::from_iter(records);
    let (config, budget, progress) =
        (Config::new([""; 0], ""), Budget::unlimited(), Progress::default());
    let outline =
        Outline { groups: vec![InputGroup::new(Split::Train, 0..1)], ..Outline::default() };
    let job =
        Job { config: &config, settings, outline: &outline, budget: &budget, progress: &progress };
    let (scratch, exchange) =
        (Scratch::of_system(), OnePartition { records, mail: RefCell::default() });
    let position = ReadPosition::new(Amount::UNLIMITED);
    let survey = Survey::new(0, false, position, |visit| exchange.each_segment(0, visit)).unwrap();
    let (mut state, mut report) = (State::new(&scratch).unwrap(), Report::default());
    report.surveys.push(survey);
    for step in steps(settings, &outline) {
        let mut overview = Overview::default();
        overview.update(&job, vec![report]);
        let mut partition = Partition::begin(&job, &scratch, &overview, &exchange, 0, state);
        step.run(&mut partition).unwrap();
        let outgoing;
        (state, report, outgoing) = partition.end().unwrap();
        exchange.mail.replace(outgoing.mail);
    }
    state.splits.map(|split| split.iter().map(|placed| placed.unwrap().item).collect())
}

/// Has one segment, whose tokens have their positions for addresses.
struct OnePartition {
    records: Vec<Record>,
    mail: RefCell<Option<Mail>>,
}

impl Exchange for OnePartition {
    fn each_segment(
        &self,
        _: usize,
        visit: &mut dyn FnMut(LoggedSegment) -> Result<bool>,
    ) -> Result<()> {
        let segment = Segment { records: self.records.clone(), ..Segment::default() };
        visit(LoggedSegment {
            segment,
            sketch_bytes: &[],
            input: 0,
            address: 0,
            is_from_earlier_run: false,
        })
        .map(drop)
    }

    fn mail_bytes(&self) -> u64 {
        self.mail.borrow().iter().map(|mail| mail.bytes_for(0)).sum()
    }

    fn read_mail(&self, _: usize, visit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.mail.borrow().iter().try_for_each(|mail| mail.each_block(0, visit))
    }

    fn each_ranked(&self, _: usize, _: Range<u64>, _: &mut dyn FnMut(RankedItem)) -> Result<()> {
        unreachable!("no test here holds out a count of tokens")
    }
}

fn numbers(items: &[Item]) -> Vec<usize> {
    items.iter().map(|item| item.number as usize).collect()
}

fn shuffled(documents: usize, seed: u64) -> Vec<usize> {
    numbers(&arranged(vec![1; documents], &Settings { seed, ..Settings::default() })[0])
}

/// Whether the counts are as even as chance makes them: within five deviations of chi-square.
fn is_even(counts: &[usize]) -> bool {
    let (mean, freedom) =
        (counts.iter().sum::<usize>() as f64 / counts.len() as f64, counts.len() as f64 - 1.0);
    let chi_square: f64 = counts.iter().map(|&count| (count as f64 - mean).powi(2) / mean).sum();
    (chi_square - freedom).abs() < 5.0 * (2.0 * freedom).sqrt()
}

/// Counts pairs of numbers below `limit` on a 20 by 20 grid.
fn grid(pairs: impl Iterator<Item = (usize, usize)>, limit: usize) -> Vec<usize> {
    let mut counts = vec![0; 400];
    pairs.for_each(|(x, y)| counts[x * 20 / limit * 20 + y * 20 / limit] += 1);
    counts
}

fn travels_anywhere(order: &[usize]) -> bool {
    is_even(&grid(order.iter().copied().enumerate(), order.len()))
}

fn has_unrelated_neighbours(order: &[usize]) -> bool {
    is_even(&grid(order.chunks_exact(2).map(|pair| (pair[0], pair[1])), order.len()))
}

#[test]
fn the_shuffle_passes_tests_that_windowed_and_linear_ones_fail() {
    const DOCUMENTS: usize = 40_000;
    for seed in [0, 1, 2, u64::MAX] {
        let order = shuffled(DOCUMENTS, seed);
        assert!(travels_anywhere(&order) && has_unrelated_neighbours(&order), "seed {seed}");
    }
    let mut windowed = shuffled(DOCUMENTS, 0);
    windowed.sort_by_key(|number| number / (DOCUMENTS / 2));
    assert!(!travels_anywhere(&windowed));
    let linear: Vec<_> = (0..DOCUMENTS).map(|at| (at * 24_721 + 99) % DOCUMENTS).collect();
    assert!(!has_unrelated_neighbours(&linear));
}

#[test]
fn every_order_of_five_documents_is_equally_likely() {
    let mut counts = std::collections::BTreeMap::new();
    (0..24_000).for_each(|seed| *counts.entry(shuffled(5, seed)).or_default() += 1);
    assert_eq!(counts.len(), 120);
    assert!(is_even(&counts.into_values().collect::<Vec<_>>()));
}

/// The expected values come from Python's `xxhash`, following docs/dataset.md. Never change them.
#[test]
fn the_order_and_the_split_are_pinned() {
    assert_eq!(shuffled(12, 0), [5, 2, 1, 4, 7, 9, 6, 3, 0, 11, 8, 10]);
    assert_eq!(shuffled(12, 2357), [6, 0, 11, 9, 3, 1, 10, 2, 5, 8, 4, 7]);
    let settings = Settings { val: Val::Fraction(0.25), seed: 5, ..Settings::default() };
    assert_eq!(numbers(&arranged([1; 24], &settings)[1]), [7, 19, 13, 6, 11, 22, 21, 2]);
}

#[test]
fn the_split_holds_for_any_seed_and_as_the_corpus_grows() {
    let held_out = |documents, seed| {
        let settings = Settings { val: Val::Fraction(0.1), seed, ..Settings::default() };
        let mut val = numbers(&arranged(vec![1; documents], &settings)[1]);
        val.sort_unstable();
        val
    };
    let (small, large) = (held_out(5000, 0), held_out(20_000, 9));
    assert!(large.starts_with(&small) && large[small.len()] >= 5000);
    assert!((1850..2150).contains(&large.len()), "{}", large.len());
}

#[test]
fn a_tail_split_holds_out_exactly_the_last_tokens() {
    let lengths = [10, 30, 20, 40];
    for (fraction, val_tokens, divided) in
        [(0.1, 10, true), (0.4, 40, false), (0.65, 65, true), (0.001, 1, true)]
    {
        let mut settings = Settings {
            val: Val::Fraction(fraction),
            split_by: SplitBy::Tail,
            ..Settings::default()
        };
        let shuffled = arranged(lengths, &settings);
        settings.shuffle = Shuffle::None;
        let [train, val] = arranged(lengths, &settings);
        let tokens = |items: &[Item]| {
            Vec::from_iter(items.iter().flat_map(|item| item.address..item.address + item.length))
        };
        assert_eq!(tokens(&train), Vec::from_iter(0..100 - val_tokens));
        assert_eq!(tokens(&val), Vec::from_iter(100 - val_tokens..100));
        assert_eq!(val[0].offset > 0, divided);
        if divided {
            assert_eq!(
                numbers(&shuffled[0]).last(),
                numbers(&shuffled[1]).first(),
                "the cut stays at the seam"
            );
        }
    }
}
