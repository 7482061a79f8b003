//! Divides a range of numbers into smaller ranges.

use std::ops::Range;

/// Divides `whole` into ranges of `size`. The last may be shorter.
pub(crate) fn ranges(whole: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> + Clone {
    let starts = whole.clone().step_by(size.try_into().unwrap_or(usize::MAX));
    starts.map(move |start| start..whole.end.min(start.saturating_add(size)))
}

/// Cuts `tokens` at each multiple of `size`.
pub(crate) fn cut_at_multiples(tokens: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    ranges(tokens.start / size * size..tokens.end, size)
        .map(move |part| part.start.max(tokens.start)..part.end)
}

/// The end of the values that a 64-bit hash can have.
pub(crate) const HASH_END: u128 = 1 << 64;

/// Which of `count` equal ranges of the values below `end` holds `value`.
pub(crate) fn range_of(value: u64, end: u128, count: usize) -> usize {
    let product = u128::from(value) * count as u128;
    // A shift is much quicker than a division, and most values are hashes.
    let number = if end == HASH_END { product >> 64 } else { product / end.max(1) };
    (number as usize).min(count - 1)
}
