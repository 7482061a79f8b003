//! Streams JSON whose records are not lines: an array of them, or objects laid out over lines.

use super::scanner::{MAX_DEPTH, Scanner, Syntax};
use crate::input::batch::Content;
use crate::input::fault::Problem;
use crate::input::stream::{Buffer, Frame, Framing, Span, Stream};
use crate::input::{Emit, Fault, Label, Reader, Stop};
use crate::job::InputFormat;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// The longest word or escape that can look wrong only because its end is not read yet.
const LONGEST_TOKEN_BYTES: usize = "-Infinity".len();

/// Whether a text that begins with `head` is JSON Lines, which its first lines tell. Where they
/// do not, the format does.
pub(in crate::input) fn has_a_record_a_line(head: &[u8], format: InputFormat) -> bool {
    let head = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head);
    let lines = head.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii_end);
    let mut lines = lines.filter(|line| !line.is_empty());
    let (first, second) = (lines.next().unwrap_or_default().trim_ascii_start(), lines.next());
    let is_record = |line: &[u8]| matches!(line, [b'{', .., b'}']);
    match (first, second) {
        // The first line may be the bad one.
        (_, Some(second))
            if first != b"[" && is_record(second) && lines.next().is_none_or(is_record) =>
        {
            true
        }
        ([b'[', ..], _) => false,
        ([b'{', ..], None) => format == InputFormat::Jsonl,
        ([b'{', .., b'['] | [b'{', .., b'}', b','], _) => false,
        (_, Some([b'{', ..])) => true,
        ([b'{'] | [b'{', .., b'{' | b',' | b':'], _) => false,
        _ => true,
    }
}

/// Where a value stands in its file, which tells what it can be.
#[derive(Clone, Copy, Default, PartialEq)]
pub(in crate::input) enum Placement {
    /// It is a record.
    InArray,
    /// It is a record, or an object that wraps records.
    #[default]
    AmongOthers,
    /// It is all of a `.json` file, and may also be a table that is stored by columns.
    Alone,
}

#[derive(Default)]
struct Values {
    placement: Placement,
    /// Whether the next value may turn out to be alone.
    is_at_start: bool,
    is_in_array: bool,
    /// Whether the last value was a line of its own, as in JSON Lines with a very long first line.
    is_by_line: bool,
}

impl Framing for Values {
    fn next(&mut self, bytes: &[u8], at_end: bool) -> Frame {
        // Values end by themselves, so a comma too many or too few changes no record.
        match bytes.iter().take_while(|byte| b" \t\r\n,".contains(byte)).count() {
            0 if bytes.starts_with(BYTE_ORDER_MARK) => return Frame::Gap(BYTE_ORDER_MARK.len()),
            0 => {}
            gap => return Frame::Gap(gap),
        }
        if bytes[0] == if self.is_in_array { b']' } else { b'[' } {
            self.is_in_array = !self.is_in_array;
            (self.placement, self.is_at_start) = (Placement::InArray, false);
            return Frame::Gap(1);
        }
        let (at, message) = match Scanner::new(bytes).span() {
            Ok(value) if self.is_at_start && bytes[value.end..].trim_ascii().is_empty() => {
                if !at_end {
                    return Frame::NeedsMore;
                }
                self.placement = Placement::Alone;
                return Frame::Record(value.end);
            }
            Ok(value) if value.end < bytes.len() || at_end => {
                self.is_at_start = false;
                self.is_by_line = self.placement != Placement::InArray
                    && bytes.get(value.end) == Some(&b'\n')
                    && memchr::memchr(b'\n', bytes) == Some(value.end);
                return Frame::Record(value.end);
            }
            Ok(_) => return Frame::NeedsMore,
            Err(Syntax::Expected { at, .. })
                if !at_end && at + LONGEST_TOKEN_BYTES > bytes.len() =>
            {
                return Frame::NeedsMore;
            }
            // Then the line is one bad record.
            Err(_) if self.is_by_line && !self.is_in_array => {
                let end = memchr::memchr(b'\n', bytes).or(at_end.then_some(bytes.len()));
                return end.map_or(Frame::NeedsMore, Frame::Record);
            }
            Err(Syntax::Expected { what, at }) if at == bytes.len() => {
                (0, format!("the JSON is cut short: it ends where {what} should follow"))
            }
            Err(Syntax::Expected { what, at }) => (at, format!("invalid JSON: expected {what}")),
            Err(Syntax::TooDeep) => {
                (0, format!("JSON is nested deeper than the limit of {MAX_DEPTH}"))
            }
        };
        let hint = "mend the file; --on-error skip keeps only the records before this point";
        Frame::Broken(at, Problem::new(message, hint))
    }

    fn content(&self, buffer: Buffer, spans: Vec<Span>) -> Content {
        Content::JsonValues { buffer, spans, placement: self.placement }
    }
}

impl Reader<'_> {
    pub(in crate::input) fn read_json_values(
        &self,
        label: &Label,
        text: Stream,
        format: InputFormat,
        emit: Emit,
    ) -> Result<(), Stop> {
        let mut values = Values { is_at_start: format == InputFormat::Json, ..Values::default() };
        let last_line = self.read_framed(label, text, &mut values, 1, emit)?;
        if values.is_in_array {
            return Err(Fault::cut_short(&label.name, "the JSON array").on_line(last_line).into());
        }
        Ok(())
    }
}
