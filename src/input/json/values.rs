//! Streams JSON whose records are not lines: an array of them, or objects laid out over lines.

use super::scanner::{MAX_DEPTH, Scanner, Syntax};
use super::{record, tables, tree, visit_line};
use crate::Result;
use crate::filter::Reason;
use crate::input::batch::{Records, Visitor};
use crate::input::fault::Problem;
use crate::input::record::ValueTracker;
use crate::input::stream::framed::{self, Frame, Framed, Framing};
use crate::input::stream::{Stream, UnifiedNewlines};
use crate::input::{Fault, FileReader, Outcome, Stop, Text};
use crate::job::InputFormat;
use crate::overlap::BenchmarkItem;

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
pub(super) enum Placement {
    /// The value is a record.
    InArray,
    /// The value is a record, or an object that wraps records.
    #[default]
    AmongOthers,
    /// The value is all of a `.json` file, and may also be a table that is stored by columns.
    Alone,
}

#[derive(Default)]
struct ValueFraming {
    placement: Placement,
    /// Whether the next value may turn out to be alone.
    is_at_start: bool,
    is_in_array: bool,
    /// Whether the last value was a line of its own, as in JSON Lines with a very long first line.
    is_by_line: bool,
}

impl Framing for ValueFraming {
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
            // Where each value has been a line, a broken line is one bad record.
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

    fn records(&self, framed: Framed) -> Box<dyn Records> {
        Box::new(JsonValues { framed, placement: self.placement })
    }
}

pub(super) fn read(file: &mut FileReader, text: Stream, format: InputFormat) -> Result<(), Stop> {
    let is_at_start = format == InputFormat::Json;
    let mut framing = ValueFraming { is_at_start, ..ValueFraming::default() };
    let last_line = framed::read(file, Box::new(UnifiedNewlines::new(text)), &mut framing, 1)?;
    if framing.is_in_array {
        return Err(Fault::cut_short(file.name(), "the JSON array").on_line(last_line).into());
    }
    Ok(())
}

struct JsonValues {
    framed: Framed,
    placement: Placement,
}

impl Records for JsonValues {
    fn bytes(&self) -> usize {
        self.framed.bytes()
    }

    fn visit(self: Box<Self>, visitor: &mut Visitor) -> Result<()> {
        let (Self { framed, placement }, mapping) = (*self, &visitor.reader.mapping);
        framed.visit_each(visitor, |json, line, visitor| {
            if placement == Placement::InArray || !tables::may_be_one(json, mapping) {
                return visit_element(json, line, visitor);
            }
            let mut claim = visitor.reader.budget.claim(visitor.sink.origin, "a table of JSON");
            claim
                .set(json.len() as u64 + ValueTracker::ELEMENT_BYTES * tree::most_elements(json))?;
            let rows = tables::rows(json, mapping, placement).unwrap_or(vec![(0, json.into())]);
            for (lines_before, row) in rows {
                visit_element(&row, line + lines_before, visitor)?;
            }
            Ok(())
        })
    }
}

/// Visits an element of a list, where a bare string is a text too.
fn visit_element(json: &str, line: u64, visitor: &mut Visitor) -> Result<()> {
    let is_bare = json.starts_with('"') || json == "null";
    let mapping = &visitor.reader.mapping;
    if !is_bare || (mapping.lone_field().is_none() && !mapping.takes_all_fields()) {
        return visit_line(json, line, visitor);
    }
    if !visitor.reader.conditions.is_empty() {
        return visitor.sink.record(line, Ok(Outcome::Dropped(Reason::WhereNull, 0)));
    }
    let text = &mut visitor.buffers.unescaped;
    text.clear();
    let read = if json == "null" { Ok(false) } else { Scanner::new(json).string(text) };
    let outcome =
        read.map_err(|syntax| record::invalid(json, syntax)).map(
            |has_lone_surrogates| match mapping.takes_all_fields() {
                true => Outcome::Items(vec![BenchmarkItem::from(&**text)]),
                false => Outcome::Text(Text { text, has_lone_surrogates, ..Text::default() }),
            },
        );
    visitor.sink.record(line, outcome)
}
