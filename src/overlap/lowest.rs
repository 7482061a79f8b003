//! Keeps the lowest of many hashes, each of them once.

use tokmill_encode::vectorized;

/// Sorting goes by two digits of so many bits.
const DIGIT_BITS: u32 = 7;

pub(super) struct Lowest {
    wanted: usize,
    /// Those so far that may be among the lowest.
    hashes: Vec<u32>,
    highest: u32,
}

impl Lowest {
    pub fn new(wanted: usize) -> Self {
        Self { wanted, hashes: Vec::new(), highest: u32::MAX }
    }

    #[inline(always)]
    pub fn add(&mut self, hashes: impl ExactSizeIterator<Item = u32>) {
        let start = self.hashes.len();
        self.hashes.resize(start + hashes.len(), 0);
        let added = &mut self.hashes[start..];
        vectorized(
            #[inline(always)]
            || added.iter_mut().zip(hashes).for_each(|(place, hash)| *place = hash),
        );
        if self.highest < u32::MAX {
            let kept = move_low_to_front(&mut self.hashes[start..], self.highest);
            self.hashes.truncate(start + kept);
        }
        if self.hashes.len() > 8 * self.wanted {
            self.narrow();
        }
    }

    /// In ascending order.
    pub fn into_sorted(mut self) -> Vec<u32> {
        self.narrow();
        self.hashes
    }

    fn narrow(&mut self) {
        // Hashes are spread evenly, so only those below a bound need sorting, unless many are equal.
        let (mut tried, count) = (self.wanted + self.wanted / 5, self.hashes.len());
        loop {
            let bound =
                (u64::from(self.highest) * tried.min(count) as u64 / count.max(1) as u64) as u32;
            let mut low = self.hashes.clone();
            if tried < count {
                let kept = move_low_to_front(&mut low, bound);
                low.truncate(kept);
            }
            sort_up_to(bound, &mut low);
            low.dedup();
            if low.len() >= self.wanted || tried >= count {
                low.truncate(self.wanted);
                self.highest = low.get(self.wanted - 1).copied().unwrap_or(u32::MAX);
                self.hashes = low;
                return;
            }
            tried *= 2;
        }
    }
}

/// Returns how many are at most `highest`. It moves every hash and counts only the low ones, since
/// a branch would be a coin toss.
fn move_low_to_front(hashes: &mut [u32], highest: u32) -> usize {
    let mut kept = 0;
    for at in 0..hashes.len() {
        let hash = hashes[at];
        hashes[kept] = hash;
        kept += usize::from(hash <= highest);
    }
    kept
}

/// Sorts hashes that are at most `highest`. Few of them have the same first bits, so a radix sort
/// of those bits leaves little to compare.
fn sort_up_to(highest: u32, hashes: &mut [u32]) {
    if hashes.len() <= 32 {
        return hashes.sort_unstable();
    }
    let shift = (u32::BITS - highest.leading_zeros()).saturating_sub(2 * DIGIT_BITS);
    let digits = |hash: u32| {
        [shift, shift + DIGIT_BITS].map(|shift| (hash >> shift) as usize % (1 << DIGIT_BITS))
    };
    let mut places = [[0_u32; 2]; 1 << DIGIT_BITS];
    for [low, high] in hashes.iter().copied().map(digits) {
        places[low][0] += 1;
        places[high][1] += 1;
    }
    let mut before = [0; 2];
    for counts in &mut places {
        (*counts, before) = (before, [before[0] + counts[0], before[1] + counts[1]]);
    }
    let mut by_digit = |digit: usize, from: &[u32], to: &mut [u32]| {
        for &hash in from {
            let place = &mut places[digits(hash)[digit]][digit];
            to[*place as usize] = hash;
            *place += 1;
        }
    };
    let mut by_low_digit = vec![0; hashes.len()];
    by_digit(0, hashes, &mut by_low_digit);
    by_digit(1, &by_low_digit, hashes);
    let mut at = 0;
    while let Some(ordered) = hashes[at..].array_windows().position(|[one, next]| one > next) {
        let first_bits = hashes[at + ordered] >> shift;
        let is_alike = |hash: &&u32| **hash >> shift == first_bits;
        let start = at + ordered - hashes[..at + ordered].iter().rev().take_while(is_alike).count();
        at = start + hashes[start..].iter().take_while(is_alike).count();
        hashes[start..at].sort_unstable();
    }
}
