//! `numpy.random.default_rng(seed).permutation(n)`, which decides `datasets.train_test_split`.
//!
//! NumPy spreads the seed with its `SeedSequence`, draws from PCG64, and shuffles from the end.

use crate::Result;
use crate::io::memory::Slab;
use crate::io::spill::{Scratch, SpillVec};

const PCG_MULTIPLIER: u128 = 0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645;

/// The shuffle jumps all over its array, so that cannot spill.
pub(super) fn bytes_for(count: u64) -> u64 {
    count * size_of::<u64>() as u64
}

/// The place of each number in the permutation.
pub(super) fn ranks(seed: u64, count: u64, scratch: &Scratch) -> Result<SpillVec<u64>> {
    let (mut random, mut order) = (Pcg64::new(seed), Slab::new(count as usize)?);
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

/// The generator's first state and its increment.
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

struct Pcg64 {
    state: u128,
    increment: u128,
    /// The half of the last output that a 32-bit draw has left.
    spare: Option<u64>,
}

impl Pcg64 {
    fn new(seed: u64) -> Self {
        let [state, sequence] = spread(seed);
        let increment = sequence << 1 | 1;
        let mut random = Self { state: increment.wrapping_add(state), increment, spare: None };
        random.next();
        random
    }

    fn next(&mut self) -> u64 {
        self.state = self.state.wrapping_mul(PCG_MULTIPLIER).wrapping_add(self.increment);
        ((self.state >> 64) as u64 ^ self.state as u64).rotate_right((self.state >> 122) as u32)
    }

    fn next_half(&mut self) -> u64 {
        self.spare.take().unwrap_or_else(|| {
            let whole = self.next();
            self.spare = Some(whole >> 32);
            whole & 0xffff_ffff
        })
    }

    /// From 0 to `most`, which is not 0.
    fn up_to(&mut self, most: u64) -> u64 {
        loop {
            let drawn = if most >> 32 == 0 { self.next_half() } else { self.next() };
            let value = drawn & u64::MAX >> most.leading_zeros();
            if value <= most {
                return value;
            }
        }
    }
}
