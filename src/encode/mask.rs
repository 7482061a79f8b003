//! From `no_loss_ranges`, a prompt or replies to a byte for each token.

use std::ops::Range;

/// For each byte of `text` and its end, how many before it are among the first `masked_bytes`, or in
/// a range of the code points after the prompt. The error says which range is wrong.
pub(crate) fn masked_before(
    text: &str,
    prompt_bytes: usize,
    masked_bytes: usize,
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
    let mut counts = Vec::from_iter((0..=prompt_bytes).map(|at| at.min(masked_bytes) as u32));
    let (mut open, mut masked) = (0, masked_bytes as u32);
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
pub(crate) fn of_tokens(
    spans: Vec<Range<usize>>,
    masked_before: &[u32],
) -> impl Iterator<Item = u8> {
    spans
        .into_iter()
        .map(|span| u8::from(masked_before.get(span.start) == masked_before.get(span.end)))
}

/// Where training begins, for a reply that begins at `start`.
///
/// A token can hold both the end of a prompt and the start of its reply, as ` Me` does in `Who? Me`.
/// It is trained on unless all that it has of the reply is whitespace.
pub(crate) fn start_of_reply(text: &str, start: usize, spans: &[Range<usize>]) -> usize {
    let visible = text.len() - text[start..].trim_start().len();
    let token = spans.get(spans.partition_point(|span| span.end <= visible));
    token.map_or(start, |span| span.start.min(start))
}

/// 1 for each token of a reply, and for the tokens of the frame after the text.
pub(crate) fn of_replies(
    text: &str,
    spans: &[Range<usize>],
    replies: &[Range<usize>],
    [before, after]: [usize; 2],
) -> Vec<u8> {
    let mut mask = vec![0; before + spans.len()];
    for reply in replies {
        let bytes = [start_of_reply(text, reply.start, spans), reply.end];
        let [first, end] = bytes.map(|byte| spans.partition_point(|span| span.start < byte));
        mask[before + first..before + end.max(first)].fill(1);
    }
    mask.resize(mask.len() + after, 1);
    mask
}
