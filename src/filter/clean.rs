//! The steps of `--clean`. Each gives what the Python that people use for it gives.

use std::borrow::Cow;

use crate::base::choice::choice;

choice! {
    /// A change to each text. Whitespace is what Python's `str.split` takes for it.
    Clean {
        /// Removes whitespace from both ends.
        Trim = "trim",
        /// Reduces three or more line feeds in a row to two.
        BlankLines = "blank-lines",
        /// Trims, and makes each run of whitespace one space.
        Whitespace = "whitespace",
        /// Puts it in lower case.
        Lowercase = "lowercase",
    }
}

/// As `str.isspace`, which also has the four separators that Unicode's own list lacks.
pub(crate) fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}

/// As `str.split()`.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_space).filter(|word| !word.is_empty())
}

/// Applies `steps` in order.
pub(crate) fn cleaned<'a>(text: &'a str, steps: &[Clean]) -> Cow<'a, str> {
    steps.iter().fold(text.into(), |text, step| match (step, text) {
        (Clean::Trim, Cow::Borrowed(text)) => text.trim_matches(is_space).into(),
        (Clean::Trim, text) => text.trim_matches(is_space).to_owned().into(),
        (Clean::BlankLines, text) => with_single_blank_lines(text),
        (Clean::Whitespace, text) => with_single_spaces(&text).into(),
        (Clean::Lowercase, text) => text.to_lowercase().into(),
    })
}

fn with_single_spaces(text: &str) -> String {
    let mut joined = String::with_capacity(text.len());
    words(text).for_each(|word| joined.extend([word, " "]));
    joined.pop();
    joined
}

fn with_single_blank_lines(text: Cow<str>) -> Cow<str> {
    let (mut kept, mut rest) = (String::new(), &*text);
    while let Some(at) = memchr::memmem::find(rest.as_bytes(), b"\n\n\n") {
        kept.push_str(&rest[..at + 2]);
        rest = rest[at..].trim_start_matches('\n');
    }
    if kept.is_empty() { text } else { (kept + rest).into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_step_does_what_python_does() {
        let text = "\u{1f} A\u{a0}\u{200b}İ\n\n\n\nΟΔΟΣ\n\nb\n \n\n\u{85}";
        for (steps, expected) in [
            (&[Clean::Trim][..], "A\u{a0}\u{200b}İ\n\n\n\nΟΔΟΣ\n\nb"),
            (&[Clean::BlankLines], "\u{1f} A\u{a0}\u{200b}İ\n\nΟΔΟΣ\n\nb\n \n\n\u{85}"),
            (&[Clean::BlankLines, Clean::Trim], "A\u{a0}\u{200b}İ\n\nΟΔΟΣ\n\nb"),
            (&[Clean::Whitespace, Clean::Lowercase], "a \u{200b}i\u{307} οδος b"),
        ] {
            assert_eq!(cleaned(text, steps), expected);
        }
        assert_eq!(('\0'..=char::MAX).filter(|&character| is_space(character)).count(), 29);
        assert_eq!(words(text).count(), 4);
    }
}
