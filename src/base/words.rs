//! Numbers and lists as messages write them.

/// `1234567` as `1,234,567`.
pub(crate) fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// `1 document`, `2,000 documents`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// The first few of `items`, and how many more there are.
pub(crate) fn some_of(items: &[impl AsRef<str>], shown: usize) -> String {
    let first: Vec<_> = items.iter().take(shown).map(AsRef::as_ref).collect();
    match items.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {} more", first.join(", "), grouped(more as u64)),
    }
}

/// Users' text in quotes, cut short if it is long.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// `text` as one word of a shell command.
pub(crate) fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-./:@=+,".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A size as `--memory` takes it, rounded up.
pub(crate) fn sized(bytes: u64) -> String {
    match bytes.div_ceil(1 << 20) {
        mebibytes if mebibytes > 0 && (mebibytes % 1024 == 0 || mebibytes > 10_000) => {
            format!("{}G", mebibytes.div_ceil(1024))
        }
        mebibytes => format!("{mebibytes}M"),
    }
}

/// Reads `\n`, `\r`, `\t`, `\f`, `\0` and `\\`, which are hard to type in a shell.
pub(crate) fn unescaped(text: &str) -> String {
    let escapes = [(r"\n", "\n"), (r"\r", "\r"), (r"\t", "\t"), (r"\f", "\x0c"), (r"\0", "\0")];
    let unescape = |part: &str| {
        escapes
            .iter()
            .fold(part.to_owned(), |part, (escape, meaning)| part.replace(escape, meaning))
    };
    text.split(r"\\").map(unescape).collect::<Vec<_>>().join(r"\")
}
