use proptest::prelude::*;
use proptest::sample::Index;

use super::*;
use crate::awkward;

/// Merges over `a`, `b` and `c`, in any order of rank, and with several ways to some tokens.
fn vocabulary(picks: &[(Index, Index, u16)]) -> (Vocabulary, Vec<Merge>) {
    let mut tokens: Vec<Vec<u8>> = (0..=255).map(|byte| vec![byte]).collect();
    let mut usable: Vec<usize> = vec![97, 98, 99];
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
        text in "[abc]{1,16}|[abc]{17,64}|[abc]{65,150}|(a{1,30}[bcd]){1,6}",
        stretch_bytes in 1..20usize,
    ) {
        let (vocabulary, list) = vocabulary(&picks);
        let merges = Merges::new(&vocabulary, vocabulary.byte_ids().unwrap(), &list);
        let expected = merge_naively(&list, text.as_bytes());
        for cpu in Cpu::available() {
            let mut out = Vec::new();
            merges.encode(cpu, text.as_bytes(), Width::Two, &mut out);
            prop_assert_eq!(&Width::Two.ids(&out).collect::<Vec<_>>(), &expected, "{:?}", cpu);
        }
        let mut stitched = Vec::new();
        long::merge_in_stretches(&merges, text.as_bytes(), stretch_bytes, |id| stitched.push(id));
        prop_assert_eq!(stitched, expected);
    }
}
