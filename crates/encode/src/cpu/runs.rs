//! Finds the runs of bytes that are not zero, 64 bytes at a time.

use super::{Cpu, Job, Simd};

/// Writes where each run begins and ends, in turn, and returns the count of those bounds. `blocks`
/// must end in a zero, and `bounds` must have room for 64 more than there are.
pub fn bound_nonzero_runs(blocks: &[[u8; 64]], bounds: &mut [usize]) -> usize {
    Cpu::chosen().run(Runs { blocks, bounds })
}

struct Runs<'a> {
    blocks: &'a [[u8; 64]],
    bounds: &'a mut [usize],
}

impl Job for Runs<'_> {
    type Output = usize;

    #[inline(always)]
    fn with_simd(self, simd: impl Simd) -> usize {
        let (mut count, mut last_bit) = (0, 0);
        for (block, start) in self.blocks.iter().zip((0..).step_by(64)) {
            let in_run = !simd.equal(block, 0);
            let changes = in_run ^ (in_run << 1 | last_bit);
            let out = self.bounds[count..].first_chunk_mut().expect("the caller has left room");
            simd.write_positions(changes, start, out);
            (count, last_bit) = (count + changes.count_ones() as usize, in_run >> 63);
        }
        count
    }

    fn plain(self) -> usize {
        let mut count = 0;
        for (at, &byte) in self.blocks.as_flattened().iter().enumerate() {
            self.bounds[count] = at;
            count += usize::from((byte != 0) != (count % 2 == 1));
        }
        count
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::awkward::seeded(300))]

    #[test]
    fn the_bounds_enclose_what_zeros_divide(text in "(\0|\0{60,70}|a|é{30,40}){0,100}") {
        let mut bytes = text.into_bytes();
        bytes.resize((bytes.len() + 1).next_multiple_of(64), 0);
        for cpu in Cpu::available() {
            let mut bounds = vec![0; bytes.len() + 64];
            let count = cpu.run(Runs { blocks: bytes.as_chunks().0, bounds: &mut bounds });
            let runs = bounds[..count].chunks(2).map(|run| &bytes[run[0]..run[1]]);
            assert!(runs.eq(bytes.split(|&byte| byte == 0).filter(|run| !run.is_empty())));
        }
    }
}
