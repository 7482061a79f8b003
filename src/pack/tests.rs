use proptest::prelude::*;

use super::*;
use crate::segment::{Record, Segment};
use crate::testing::seeded;

const PACKER: Packer = Packer { token_bytes: 1, padding: b"..." };

/// Rows of text, from documents that are each one letter repeated.
fn packed(lengths: &[usize], row: usize, how: Pack, tail: Tail) -> Vec<String> {
    let mut segment = Segment::default();
    for (&payload_bytes, letter) in lengths.iter().zip(b'a'..) {
        segment.payload.extend(vec![letter; payload_bytes]);
        segment.records.push(Record { payload_bytes, ..Record::default() });
    }
    let mut items = PACKER.pack(segment.items().collect(), row, how);
    PACKER.end(&mut items, row, tail);
    let (parts, bounds) = PACKER.rows(items, row);
    let text = |bounds: &[usize]| {
        parts[bounds[0]..bounds[1]]
            .iter()
            .map(|part| str::from_utf8(part.payload).unwrap())
            .collect()
    };
    bounds.windows(2).map(text).collect()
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
