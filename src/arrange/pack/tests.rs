use proptest::prelude::*;

use super::*;
use crate::base::testing::seeded;
use crate::job::Tail;
use crate::work::layout::Item;

/// Rows of text, from documents that are each one letter repeated.
fn packed(lengths: &[usize], row: usize, how: Pack, tail: Tail) -> Vec<String> {
    let scratch = Scratch::of_system();
    let mut documents = Layout::new(&scratch).unwrap();
    for (&length, number) in lengths.iter().zip(0..) {
        documents.push(Item { number, length: length as u64, ..Item::default() }).unwrap();
    }
    let mut packed = pack(documents, row as u64, how, &scratch).unwrap();
    match tail {
        Tail::Pad => pad_row(&mut packed, row as u64).unwrap(),
        Tail::Drop => packed.truncate(packed.end() / row as u64 * row as u64).unwrap(),
    }
    let letters = packed.iter().map(|placed| placed.unwrap().item).flat_map(|item| {
        vec![
            if item.is_padding() { '.' } else { (b'a' + item.number as u8).into() };
            item.length as usize
        ]
    });
    Vec::from_iter(letters).chunks(row).map(String::from_iter).collect()
}

#[test]
fn each_way_of_packing_on_a_small_case() {
    let lengths = [5, 2, 3, 1];
    assert_eq!(packed(&lengths, 4, Pack::Concat, Tail::Drop), ["aaaa", "abbc"]);
    assert_eq!(packed(&lengths, 4, Pack::Concat, Tail::Pad), ["aaaa", "abbc", "ccd."]);
    assert_eq!(packed(&lengths, 4, Pack::BestFit, Tail::Drop), ["aaaa", "bbd.", "accc"]);
    assert_eq!(
        packed(&lengths, 4, Pack::Pad, Tail::Drop),
        ["aaaa", "a...", "bb..", "ccc.", "d..."]
    );
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn padded_rows_are_full_lose_nothing_and_cut_only_what_is_too_long(
        lengths in prop::collection::vec(0..30usize, 0..26),
        row in 1..20usize,
    ) {
        for how in [Pack::Concat, Pack::BestFit, Pack::Pad] {
            let rows = packed(&lengths, row, how, Tail::Pad);
            prop_assert!(rows.iter().all(|text| text.len() == row && !text.starts_with('.')));
            for (&length, letter) in lengths.iter().zip('a'..) {
                prop_assert_eq!(rows.concat().matches(letter).count(), length);
                let spread = rows.iter().filter(|text| text.contains(letter)).count();
                prop_assert!(how == Pack::Concat || spread == length.div_ceil(row));
            }
        }
    }
}

#[test]
fn best_fit_leaves_no_stretch_short_of_a_length() {
    let scratch = Scratch::of_system();
    let mut documents = Layout::new(&scratch).unwrap();
    for number in 0..6000 {
        let length = if number % 3 == 0 { 6 } else { 4 };
        documents.push(Item { number, length, ..Item::default() }).unwrap();
    }
    let packed = pack(documents, 10, Pack::BestFit, &scratch).unwrap();
    let lengths = Vec::from_iter(packed.iter().map(|placed| placed.unwrap().item.length));
    for stretch in lengths.chunks_exact(1000) {
        let short = stretch.iter().filter(|&&length| length == 4).count();
        assert!((540..600).contains(&short), "{short}");
    }
}
