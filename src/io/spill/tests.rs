use proptest::prelude::*;

use super::*;
use crate::Result;
use crate::base::testing::seeded;

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_sort_with_any_memory_gives_what_one_in_memory_does(
        mut values in prop::collection::vec(0..500_u64, 0..2000),
        memory_bytes in 0..20_000_u64,
        expected in 0..3000_u64,
    ) {
        let mut sorter = Sorter::new(&Scratch::of_system().with_memory(memory_bytes), expected).unwrap();
        values.iter().for_each(|&value| sorter.push(value).unwrap());
        values.sort_unstable();
        let sorted = sorter.into_list().unwrap();
        prop_assert_eq!(&sorted.all().collect::<Result<Vec<_>>>().unwrap(), &values);
        let below = sorted.partition_point(|&value| value < 250).unwrap();
        prop_assert_eq!(below as usize, values.partition_point(|&value| value < 250));
    }

    #[test]
    fn a_spill_vec_with_any_memory_holds_what_a_vec_does(
        steps in prop::collection::vec((prop::collection::vec(any::<u32>(), 0..40), 0..30), 0..30),
        memory_bytes in 0..4000_u64,
    ) {
        let (mut spilling, mut list) = (SpillVec::new(&Scratch::of_system().with_memory(memory_bytes)).unwrap(), Vec::new());
        for (added, removed) in steps {
            spilling.extend(&added).unwrap();
            list.extend(added);
            for _ in 0..removed {
                prop_assert_eq!(spilling.pop().unwrap(), list.pop());
            }
            let late = spilling.values(spilling.len() / 3..spilling.len()).collect::<Result<Vec<_>>>().unwrap();
            prop_assert_eq!(&late, &list[list.len() / 3..]);
        }
    }
}
