use proptest::prelude::*;

use super::*;
use crate::base::testing::seeded;
use crate::input::tests::records;
use crate::job::{InputFormat, Reading};

/// Gives at most `step` bytes a read, as a pipe may.
struct Trickle<'a> {
    bytes: &'a [u8],
    step: usize,
}

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let step = self.step.min(buffer.len());
        self.bytes.read(&mut buffer[..step])
    }
}

fn all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn line_breaks_are_unified_wherever_reads_end(text in "[a\r\n]{0,30}", step in 1..8usize) {
        let unified = all(UnifiedNewlines::new(Trickle { bytes: text.as_bytes(), step }));
        prop_assert_eq!(unified, text.replace("\r\n", "\n").replace('\r', "\n").into_bytes());
    }

    #[test]
    fn ranges_of_any_size_give_each_line_once(text in "[ab\n]{0,40}", size in 1..12u64) {
        let (mut joined, length) = (Vec::new(), text.len() as u64);
        for start in (0..length).step_by(size as usize) {
            prop_assert!(joined.is_empty() || joined.ends_with(b"\n") || joined.len() == text.len());
            let range = start..length.min(start + size);
            joined.extend(all(range::lines_beginning_in(Cursor::new(&text), range).unwrap()));
        }
        prop_assert_eq!(joined, text.into_bytes());
    }

    #[test]
    fn utf16_decodes_wherever_reads_end(text in "(?s).{0,30}", step in 1..8usize) {
        let bytes: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let decoded = all(Transcoded::new(Trickle { bytes: &bytes, step }, encoding_rs::UTF_16LE));
        prop_assert_eq!(decoded, text.into_bytes());
    }
}

#[test]
fn bytes_that_do_not_decode_stay_invalid() {
    let lone_surrogate_then_half_a_unit = [b'a', 0, 0, 0xd8, b'b', 0, b'c'];
    assert_eq!(
        all(Transcoded::new(&lone_surrogate_then_half_a_unit[..], encoding_rs::UTF_16LE)),
        b"a\xffb\xff"
    );
}

#[test]
fn dividers_and_characters_slide_across_the_edge_of_a_batch() {
    let awkward = "é😀\r\n\r\n\n中<|x|>\n\n\n\n<|x|<|x|>ababa z";
    for lead in BATCH_BYTES - awkward.len() - 2..BATCH_BYTES + 2 {
        let text = "x".repeat(lead) + awkward;
        let unified = text.replace("\r\n", "\n");
        for separator in [None, Some("\n\n"), Some("<|x|>"), Some("aba")] {
            let (format, divider) =
                separator.map_or((InputFormat::Lines, "\n"), |text| (InputFormat::Text, text));
            let mut line = 1;
            let expected = unified.split(divider).map(|text| {
                let first_line = line;
                line += line_breaks(text.as_bytes()) + line_breaks(divider.as_bytes());
                (first_line, text.to_owned())
            });
            let reading = Reading {
                input_format: Some(format),
                separator: separator.map(Into::into),
                ..Reading::default()
            };
            assert!(
                records("x", text.as_bytes(), &reading) == expected.map(Ok).collect::<Vec<_>>(),
                "{lead} {separator:?}"
            );
        }
    }
}
