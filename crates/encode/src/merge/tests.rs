use proptest::prelude::*;
use proptest::sample::Index;

use super::*;
use crate::cpu::Cpu;
use crate::{Width, awkward};

/// Merges over the bytes of `alphabet`, in any order of rank, and with several ways to some tokens.
fn vocabulary(alphabet: &str, picks: &[(Index, Index, u16)]) -> (Vocabulary, Vec<Merge>) {
    let mut tokens: Vec<Vec<u8>> = (0..=255).map(|byte| vec![byte]).collect();
    let mut usable: Vec<usize> = alphabet.bytes().map(usize::from).collect();
    let mut ranked = Vec::new();
    for (left, right, rank) in picks {
        let (left, right) = (*left.get(&usable), *right.get(&usable));
        let joined = [&tokens[left][..], &tokens[right]].concat();
        let merged = tokens.iter().position(|token| *token == joined).unwrap_or_else(|| {
            usable.extend((joined.len() < 6).then_some(tokens.len()));
            tokens.push(joined);
            tokens.len() - 1
        });
        ranked
            .push((rank, Merge { left: left as u32, right: right as u32, merged: merged as u32 }));
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    let mut vocabulary = Vocabulary::default();
    tokens.iter().zip(0..).for_each(|(token, id)| vocabulary.set(id, token));
    (vocabulary, ranked.into_iter().map(|(_, merge)| merge).collect())
}

fn merge_naively(merges: &[Merge], bytes: &[u8]) -> Vec<u32> {
    let mut ids: Vec<u32> = bytes.iter().map(|&byte| byte.into()).collect();
    let rank = |pair: &[u32]| merges.iter().rposition(|merge| [merge.left, merge.right] == pair);
    while let Some((rank, at)) =
        ids.windows(2).zip(0..).filter_map(|(pair, at)| Some((rank(pair)?, at))).min()
    {
        ids.splice(at..at + 2, [merges[rank].merged]);
    }
    ids
}

proptest! {
    #![proptest_config(awkward::seeded(1500))]

    #[test]
    fn every_way_of_merging_equals_the_naive_one(
        picks in prop::collection::vec(any::<(Index, Index, u16)>(), 0..40),
        text in "[abc]{1,16}|[abc]{17,64}|[abc]{65,150}|[abc]{250,260}|([abc]{1,90}d){3,9}|(a{1,30}[bcd]){1,6}",
        stretch_bytes in 1..20usize,
    ) {
        let (vocabulary, list) = vocabulary("abc", &picks);
        let merges = Merges::from_list(list.iter().copied(), &vocabulary);
        let byte_ids = std::array::from_fn(|byte| byte as u32);
        let expected = merge_naively(&list, text.as_bytes());
        for cpu in Cpu::available() {
            let mut out = crate::model::Encoded::default();
            merges.merge(cpu, &mut Queue::default(), Width::Two, &mut out, |batch| {
                batch.add_bytes(text.as_bytes(), &byte_ids);
                batch.add_ids(&text.bytes().map(u32::from).collect::<Vec<_>>());
            });
            let out = out.bytes;
            prop_assert_eq!(&Width::Two.ids(&out).collect::<Vec<_>>(), &expected.repeat(2), "{:?}", cpu);
        }
        let mut stitched = Vec::new();
        long::merge_in_stretches(&merges, text.as_bytes(), u32::from, stretch_bytes, |id| stitched.push(id));
        prop_assert_eq!(stitched, expected);
    }

    #[test]
    fn a_start_from_whole_characters_changes_no_id(
        picks in prop::collection::vec(any::<(Index, Index, u16)>(), 0..160),
        texts in prop::collection::vec("[a¨丸]{1,8}", 20),
    ) {
        let (vocabulary, list) = vocabulary("a¨丸", &picks);
        let merges = Merges::from_list(list.iter().copied(), &vocabulary);
        for text in texts {
            let (mut ids, mut out) = (Vec::new(), crate::model::Encoded::default());
            merges.start_from_characters(&text, &std::array::from_fn(|byte| byte as u32), &mut ids);
            merges.merge(Cpu::Plain, &mut Queue::default(), Width::Two, &mut out, |batch| batch.add_ids(&ids));
            let merged: Vec<_> = Width::Two.ids(&out.bytes).collect();
            prop_assert_eq!(merged, merge_naively(&list, text.as_bytes()), "{}", text);
        }
    }
}
