//! What several quality filters measure of a text's lines. Lengths are in code points.

use foldhash::HashSet;

/// As Python's `str.splitlines`.
pub(super) fn lines(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (line, rest) = text.split_at(first_line_break(text).unwrap_or(text.len()));
        let is_past_end = text.is_empty();
        text = rest.strip_prefix("\r\n").unwrap_or(&rest[rest.ceil_char_boundary(1)..]);
        (!is_past_end).then_some(line)
    })
}

fn first_line_break(text: &str) -> Option<usize> {
    let is_line_break = |character| matches!(character, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
    let may_begin_one = |byte: u8| (byte < b' ') | (byte == 0xc2) | (byte == 0xe2);
    // With no early exit, the compiler tests a whole block at once.
    let is_suspect =
        |block: &[u8]| block.iter().fold(false, |any, &byte| any | may_begin_one(byte));
    let bytes = text.as_bytes();
    let suspects = bytes.chunks(32).zip((0..).step_by(32)).filter(|(block, _)| is_suspect(block));
    let mut offsets = suspects.flat_map(|(block, start)| start..start + block.len());
    offsets.find(|&at| may_begin_one(bytes[at]) && text[at..].starts_with(is_line_break))
}

pub(super) fn length(text: &str) -> usize {
    bytecount::num_chars(text.as_bytes())
}

/// With no `whole` it is not a number, and so neither above nor below any threshold.
pub(super) fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole as f64
}

/// How many lines or paragraphs are the same as an earlier one.
#[derive(Default)]
pub(super) struct Repeats {
    pub all: usize,
    pub repeated: usize,
    pub repeated_length: usize,
}

impl Repeats {
    /// Each line has a place in a table, which grows by doubling.
    pub fn working_bytes(text: &str) -> u64 {
        64 * bytecount::count(text.as_bytes(), b'\n') as u64
    }

    pub fn among<'a>(parts: impl Iterator<Item = &'a str>) -> Self {
        let (mut repeats, mut seen) = (Self::default(), HashSet::default());
        for part in parts {
            repeats.all += 1;
            if !seen.insert(part) {
                repeats.repeated += 1;
                repeats.repeated_length += length(part);
            }
        }
        repeats
    }
}

#[test]
fn lines_end_where_pythons_do() {
    let text = format!("a\r\n\n{}\u{2028}c\u{85}\u{1f}\t\x0b", "é—".repeat(20));
    assert_eq!(Vec::from_iter(lines(&text)), ["a", "", &"é—".repeat(20), "c", "\u{1f}\t"]);
    assert_eq!(lines("").count(), 0);
}
