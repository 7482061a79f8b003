//! `@FILE`: a list of inputs, one a line.

use crate::base::error::IoContext;
use crate::base::url::scheme;
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct Entry<'a> {
    pub input: String,
    /// The list that it is in, and its line there.
    place: Option<(&'a str, u64)>,
}

impl Entry<'_> {
    /// Adds to an error where its input was listed.
    pub fn locate(&self, mut error: Error) -> Error {
        if let (Error::Input { message, .. }, Some((list, line))) = (&mut error, self.place) {
            *message += &format!(" (listed at {list}:{line})");
        }
        error
    }
}

/// Like [`expand`], but without the place where each input is listed.
pub(crate) fn listed_inputs(typed: &str) -> Result<Vec<String>> {
    Ok(expand(typed)?.into_iter().map(|entry| entry.input).collect())
}

/// The inputs that `typed` stands for: those of its list, or else itself.
pub(crate) fn expand(typed: &str) -> Result<Vec<Entry<'_>>> {
    let Some(list) = typed.strip_prefix('@') else {
        return Ok(vec![Entry { input: typed.into(), place: None }]);
    };
    if scheme(list).is_some() {
        let (message, hint) =
            ("a list of inputs must be a local file", "download the list, and give it as @FILE");
        return Err(Error::input(list, message, hint));
    }
    let bytes = std::fs::read(list).context("read this list of inputs", list)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let refuse = |message| {
        Err(Error::input(list, message, "save it as UTF-8, with a path or URL on each line"))
    };
    if is_malformed || text.contains('\0') {
        return refuse("is not a list of inputs in UTF-8");
    }
    let text = text.replace("\r\n", "\n");
    let lines = text.split(['\n', '\r']).map(str::trim).zip(1..);
    let entries = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(
        |(line, number)| {
            // Windows puts quotes around a path that is copied.
            let input =
                line.strip_prefix('"').and_then(|line| line.strip_suffix('"')).unwrap_or(line);
            // Only the command line can name standard input.
            Entry {
                input: if input == "-" { "./-" } else { input }.into(),
                place: Some((list, number)),
            }
        },
    );
    let entries: Vec<_> = entries.collect();
    if entries.is_empty() { refuse("lists no inputs") } else { Ok(entries) }
}
