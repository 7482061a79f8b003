//! Searches in a cache line or a few, which merging makes at every step.

/// The plain way, which each instruction set replaces where it has a faster one.
pub(crate) trait Search: Copy {
    /// The least of `values`, which are not empty.
    #[inline(always)]
    fn min(self, values: &[[u32; 16]]) -> u32 {
        values.as_flattened().iter().fold(u32::MAX, |least, &next| least.min(next))
    }

    /// The slot that has `key` above its lowest `value_bits`, or else zero. Keys are unique, except
    /// that empty slots are zero and come last.
    #[inline(always)]
    fn find(self, slots: &[u64; 8], key: u64, value_bits: u32) -> u64 {
        let mut found = 0;
        for &slot in slots {
            found |= if slot >> value_bits == key { slot } else { 0 };
        }
        found
    }
}

impl Search for super::Plain {}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::cpu::{Cpu, Job, Plain, Simd};

    struct Find([u64; 8], u64);

    impl Job for Find {
        type Output = u64;

        fn with_simd(self, simd: impl Simd) -> u64 {
            simd.find(&self.0, self.1, 22)
        }

        fn plain(self) -> u64 {
            Plain.find(&self.0, self.1, 22)
        }
    }

    proptest! {
        #![proptest_config(crate::awkward::seeded(300))]

        #[test]
        fn every_instruction_set_finds_the_slot(
            keys in Just(Vec::from_iter((0..6).flat_map(|low: u64| [low, 1 << 41 | low]))).prop_shuffle(),
            values in any::<[u32; 8]>(),
            used in 0..=8_usize,
        ) {
            let slot = |at: usize| if at < used { keys[at] << 22 | u64::from(values[at] >> 10) } else { 0 };
            for (cpu, at) in Cpu::available().flat_map(|cpu| (0..12).map(move |at| (cpu, at))) {
                prop_assert_eq!(cpu.run(Find(std::array::from_fn(slot), keys[at])), slot(at));
            }
        }
    }
}
