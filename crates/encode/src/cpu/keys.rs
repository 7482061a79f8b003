//! The keys that the cache looks pre-tokens up by.

/// The first 16 bytes of a pre-token with their bits flipped, and then zeros, in little-endian
/// halves. UTF-8 has no byte of all ones, so the zeros tell the length.
pub(crate) type Key = [u64; 2];

/// For each length up to 16, the mask that keeps so many bytes of a key.
pub(super) static LENGTH_MASKS: [u128; 17] = {
    let (mut masks, mut length) = ([0; 17], 1);
    while length <= 16 {
        masks[length] = u128::MAX >> (128 - 8 * length);
        length += 1;
    }
    masks
};

/// Every instruction set makes the same keys, but each may hash them in its own way.
pub(crate) trait Keys: Copy {
    /// Whether [`Self::write_window_keys`] is faster than a call of [`Self::write_key`] for each.
    const HAS_WINDOW_KEYS: bool = false;

    /// Writes the key of the pre-token of this length that `bytes` begin with. Returns its hash.
    #[inline(always)]
    fn write_key(self, bytes: &[u8; 16], length: usize, key: &mut Key) -> u32 {
        let whole = !u128::from_le_bytes(*bytes) & LENGTH_MASKS[length.min(16)];
        *key = [whole as u64, (whole >> 64) as u64];
        let product =
            u128::from(key[0] ^ 0x243f_6a88_85a3_08d3) * u128::from(key[1] ^ 0x9e37_79b9_7f4a_7c15);
        product as u32 ^ (product >> 64) as u32
    }

    /// The same for a group of 16 of the pre-tokens that run from the start of `block` to each bit
    /// of `ends` in turn. Anything may be written after the last of them.
    fn write_window_keys(
        self,
        block: &[u8; 64],
        mut ends: u64,
        group: usize,
        keys: &mut [Key; 16],
        hashes: &mut [u32; 16],
    ) {
        let mut start = 0;
        for number in 0..(ends.count_ones() as usize).min(16 * (group + 1)) {
            let end = ends.trailing_zeros() as usize;
            let bytes = std::array::from_fn(|at| block[(start + at) % 64]);
            hashes[number % 16] = self.write_key(&bytes, end - start, &mut keys[number % 16]);
            (start, ends) = (end, ends & (ends - 1));
        }
    }
}

/// No special instructions.
#[derive(Clone, Copy)]
pub(crate) struct Plain;

impl Keys for Plain {}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::cpu::{Cpu, Job, Simd};

    struct WindowKeys([u8; 64], u64);

    impl WindowKeys {
        /// Also checks that each key and hash is that of its pre-token alone.
        fn with(self, instructions: impl Keys) -> Vec<Key> {
            let (Self(block, ends), mut all) = (self, Vec::new());
            let edges = Vec::from_iter((0..64).filter(|at| (ends | 1) >> at & 1 == 1));
            for (number, pretoken) in edges.windows(2).enumerate() {
                let (mut keys, mut hashes, mut key) = Default::default();
                instructions.write_window_keys(&block, ends, number / 16, &mut keys, &mut hashes);
                let bytes = std::array::from_fn(|at| block[(pretoken[0] + at) % 64]);
                let hash = instructions.write_key(&bytes, pretoken[1] - pretoken[0], &mut key);
                assert_eq!((keys[number % 16], hashes[number % 16]), (key, hash));
                all.push(key);
            }
            all
        }
    }

    impl Job for WindowKeys {
        type Output = Vec<Key>;

        fn with_simd(self, simd: impl Simd) -> Vec<Key> {
            self.with(simd)
        }

        fn plain(self) -> Vec<Key> {
            self.with(Plain)
        }
    }

    proptest! {
        #![proptest_config(crate::awkward::seeded(500))]

        #[test]
        fn every_instruction_set_makes_the_same_keys(
            block in any::<[u8; 64]>(),
            masks in prop::collection::vec(any::<u64>(), 0..5),
        ) {
            let ends = masks.iter().fold(!1, |ends, mask| ends & mask);
            for cpu in Cpu::available() {
                let [found, expected] = [cpu, Cpu::Plain].map(|cpu| cpu.run(WindowKeys(block, ends)));
                prop_assert_eq!(found, expected, "{:?}", cpu);
            }
        }
    }
}
