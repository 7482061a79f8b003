//! `numpy.random.default_rng(seed).permutation(n)`, which decides `datasets.train_test_split`.
//!
//! NumPy spreads the seed with its `SeedSequence`, draws from PCG64, and shuffles from the end.

use rand_pcg::Pcg64;
use rand_pcg::rand_core::RngCore;

use crate::Result;
use crate::io::memory::Slab;
use crate::io::spill::{Scratch, SpillVec};

/// The shuffle jumps all over its array, so that cannot spill.
pub(super) fn bytes_for(count: u64) -> u64 {
    count * size_of::<u64>() as u64
}

/// The place of each number in the permutation.
pub(super) fn ranks(seed: u64, count: u64, scratch: &Scratch) -> Result<SpillVec<u64>> {
    let [state, stream] = spread(seed);
    let mut random = Generator { pcg: Pcg64::new(state, stream), spare: None };
    let mut order = Slab::new(count as usize)?;
    order.set_len(count as usize);
    order.iter_mut().skip(1).zip(1..).for_each(|(slot, last)| *slot = last);
    // Each slot first holds the place that it is swapped with. The same swaps in the other
    // direction make the inverse, and touch no slot before its turn.
    order.iter_mut().skip(1).rev().for_each(|slot| *slot = random.up_to(*slot));
    for last in 0..order.len() {
        let other = std::mem::replace(&mut order[last], last as u64);
        order.swap(last, other as usize);
    }
    let mut ranks = SpillVec::new(scratch)?;
    ranks.extend(&order).map(|()| ranks)
}

/// A hash whose constant moves on with each use.
fn hasher(mut constant: u32, multiplier: u32) -> impl FnMut(u32) -> u32 {
    move |value| {
        let value = value ^ constant;
        constant = constant.wrapping_mul(multiplier);
        fold(value.wrapping_mul(constant))
    }
}

fn fold(value: u32) -> u32 {
    value ^ value >> 16
}

/// NumPy's `SeedSequence`: the generator's first state and its stream for a seed.
fn spread(seed: u64) -> [u128; 2] {
    let mut hash = hasher(0x43b0_d7e5, 0x931e_8875);
    let mut pool = [seed as u32, (seed >> 32) as u32, 0, 0].map(&mut hash);
    for from in 0..4 {
        for to in (0..4).filter(|&to| to != from) {
            let (kept, added) =
                (pool[to].wrapping_mul(0xca01_f9dd), hash(pool[from]).wrapping_mul(0x4973_f715));
            pool[to] = fold(kept.wrapping_sub(added));
        }
    }
    let mut hash = hasher(0x8b51_f9dd, 0x58f3_8ded);
    [(); 2].map(|()| {
        let [a, b, c, d] = pool.map(|word| u128::from(hash(word)));
        b << 96 | a << 64 | d << 32 | c
    })
}

struct Generator {
    pcg: Pcg64,
    /// The half of the last output that a 32-bit draw has left.
    spare: Option<u64>,
}

impl Generator {
    fn next_half(&mut self) -> u64 {
        self.spare.take().unwrap_or_else(|| {
            let whole = self.pcg.next_u64();
            self.spare = Some(whole >> 32);
            whole & 0xffff_ffff
        })
    }

    /// Draws a number from 0 to `most`, which is not 0.
    fn up_to(&mut self, most: u64) -> u64 {
        loop {
            let drawn = if most >> 32 == 0 { self.next_half() } else { self.pcg.next_u64() };
            let value = drawn & u64::MAX >> most.leading_zeros();
            if value <= most {
                return value;
            }
        }
    }
}
