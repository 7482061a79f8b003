//! Keeps users' text from acting on a terminal: control characters are shown as escapes.

use std::io::Write;

/// Controls, and the characters that reorder what is shown around them.
fn acts(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, kept: &[char], escaped: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match acts(character) && !kept.contains(&character) {
            true => safe.push_str(&escaped(character)),
            false => safe.push(character),
        }
    }
    safe
}

/// `text` on one line.
pub fn line(text: &str) -> String {
    escape(text, &[], |character| character.escape_default().to_string())
}

/// `text` with its line breaks and tabs.
pub(crate) fn block(text: &str) -> String {
    escape(text, &['\n', '\t'], |character| character.escape_default().to_string())
}

/// `value` as JSON, and a line break.
pub(crate) fn json(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_string_pretty(value).expect("our values are valid JSON");
    harmless_json(&json) + "\n"
}

/// `value` as JSON on one line, with no line break.
pub(crate) fn json_line(value: &impl serde::Serialize) -> String {
    harmless_json(&serde_json::to_string(value).expect("our values are valid JSON"))
}

fn harmless_json(json: &str) -> String {
    escape(json, &['\n'], |character| format!("\\u{:04x}", u32::from(character)))
}

/// A line on standard error. If that is closed, there is nobody to tell.
pub(crate) fn tell(label: &str, message: &str) {
    let _ = writeln!(std::io::stderr(), "{label}: {}", line(message));
}

pub(crate) fn tell_error(error: &crate::Error) {
    tell("error", &error.to_string());
    tell("hint", error.hint());
}
