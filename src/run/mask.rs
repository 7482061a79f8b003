//! From `no_loss_ranges`, a prompt or replies to a byte for each token.

use std::ops::Range;

/// For each byte of `text` and its end, how many before it are in the prompt, or in a range of the
/// code points after that. The error says which range is wrong.
pub(super) fn masked_before(
    text: &str,
    prompt_bytes: usize,
    ranges: &[[i64; 2]],
) -> Result<Vec<u32>, String> {
    let text = &text[prompt_bytes..];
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
    let (mut counts, mut open, mut masked) =
        (Vec::from_iter(0..=prompt_bytes as u32), 0, prompt_bytes as u32);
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

/// 1 for each token that begins in a reply, and for the tokens of the frame after the text.
pub(super) fn of_replies(
    spans: Vec<Range<usize>>,
    replies: &[Range<usize>],
    [before, after]: [usize; 2],
) -> Vec<u8> {
    let is_trained = |span: Range<usize>| {
        let next = replies.partition_point(|reply| reply.end <= span.start);
        replies.get(next).is_some_and(|reply| reply.start <= span.start)
    };
    let mut mask = vec![0; before];
    mask.extend(spans.into_iter().map(|span| u8::from(is_trained(span))));
    mask.resize(mask.len() + after, 1);
    mask
}
