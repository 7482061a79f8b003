//! From `no_loss_ranges` to a byte for each token.

use std::ops::Range;

/// For each byte of `text` and its end, how many before it are in a range of code points. The error
/// says which range is wrong.
pub(super) fn masked_before(text: &str, ranges: &[[i64; 2]]) -> Result<Vec<u32>, String> {
    let characters = text.chars().count();
    let mut changes = vec![0_i32; characters + 1];
    for &[start, end] in ranges {
        if !(0 <= start && start <= end && end <= characters as i64) {
            return Err(format!(
                "no_loss_ranges has [{start}, {end}], which is no range of the text's {characters} characters"
            ));
        }
        changes[start as usize] += 1;
        changes[end as usize] -= 1;
    }
    let (mut counts, mut open, mut masked) = (vec![0], 0, 0);
    for (character, change) in text.chars().zip(changes) {
        open += change;
        counts.extend((0..character.len_utf8()).map(|_| {
            masked += u32::from(open > 0);
            masked
        }));
    }
    Ok(counts)
}

/// 0 for each token whose span of bytes overlaps a range, and 1 for the others.
pub(super) fn of_tokens(
    spans: Vec<Range<usize>>,
    masked_before: &[u32],
) -> impl Iterator<Item = u8> {
    spans
        .into_iter()
        .map(|span| u8::from(masked_before.get(span.start) == masked_before.get(span.end)))
}
