//! Untokenized UTF-8, a document a line. A line break within a document becomes a space.

use super::TextFormat;

pub(super) struct Text;

impl TextFormat for Text {
    fn extension(&self) -> &str {
        "txt"
    }

    fn write(&self, text: &str, out: &mut Vec<u8>) -> bool {
        let has_line_breaks = memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some();
        match has_line_breaks {
            true => out.extend(text.replace("\r\n", " ").replace(['\n', '\r'], " ").as_bytes()),
            false => out.extend(text.as_bytes()),
        }
        out.push(b'\n');
        has_line_breaks
    }

    fn read(&self, line: &[u8]) -> Option<String> {
        String::from_utf8(line.strip_suffix(b"\n")?.into()).ok()
    }
}
