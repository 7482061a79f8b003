//! The normalizer of a SentencePiece model.

use std::ops::Range;

use super::{CharMap, ESCAPED_SPACE, push_unescaped};
use crate::trie::Trie;

pub(crate) struct SentencePiece {
    pub map: Option<CharMap>,
    /// User-defined pieces, which no rule changes.
    pub protected: Trie,
    pub adds_prefix: bool,
    pub removes_extra_spaces: bool,
}

impl SentencePiece {
    pub(super) fn rewrite(&self, text: &str, out: &mut String) {
        if self.map.is_some() || self.removes_extra_spaces {
            return self.trace(text, out, |_, _| ());
        }
        if self.adds_prefix {
            out.push(' ');
        }
        push_unescaped(text, out);
    }

    /// Calls `note` with the length of `out` so far, and the bytes of `text` that it has just taken.
    pub fn trace(&self, text: &str, out: &mut String, mut note: impl FnMut(usize, Range<usize>)) {
        let (mut at, mut follows_space) = (0, self.removes_extra_spaces);
        let mut has_begun = false;
        while at < text.len() {
            let (bytes, mut part) = self.next_part(&text[at..]);
            let is_dropped = follows_space && part == " ";
            if !has_begun && !is_dropped {
                has_begun = true;
                out.extend(self.adds_prefix.then_some(' '));
            }
            if follows_space {
                part = part.trim_start_matches(' ');
            }
            match *part.as_bytes() {
                [] => {}
                [byte] => out.push(byte.into()),
                _ if part.contains(ESCAPED_SPACE) => push_unescaped(part, out),
                _ => out.push_str(part),
            }
            if !part.is_empty() {
                follows_space = self.removes_extra_spaces && part.ends_with(' ');
            }
            note(out.len(), at..at + bytes);
            at += bytes;
        }
        if self.removes_extra_spaces {
            out.truncate(out.trim_end_matches(' ').len());
        }
    }

    /// How much of the start of `text` is taken next, and what it becomes.
    #[inline]
    fn next_part<'a>(&'a self, text: &'a str) -> (usize, &'a str) {
        let kept = |bytes| (bytes, &text[..bytes]);
        if let Some((bytes, _)) = self.protected.prefixes(text.as_bytes()).last() {
            return kept(bytes);
        }
        let is_printable = matches!(text.as_bytes(), [b' '..=b'~', b' '..=b'~', ..]);
        let map = self.map.as_ref().filter(|map| !is_printable || map.changes_ascii());
        map.and_then(|map| map.rules(text).last())
            .unwrap_or_else(|| kept(text.ceil_char_boundary(1)))
    }
}
