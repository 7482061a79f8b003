//! SentencePiece's compiled normalization rules: a trie in the layout of darts-clone.
//!
//! ```text
//! | bytes of the trie: u32 | units: u32… | replacements, each ended by NUL |
//! unit: | offset: 22 bits | offset is shifted by 8: 1 | a rule ends here: 1 | label: 8 |
//! ```

use unicode_segmentation::UnicodeSegmentation;

use super::unusual_stretches;

pub(crate) struct CharMap {
    units: Box<[u32]>,
    replacements: Box<str>,
    /// Whether a rule changes a text of printable ASCII.
    changes_ascii: bool,
}

impl CharMap {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (size, rest) = bytes.split_first_chunk()?;
        let (trie, replacements) =
            rest.split_at_checked(u32::from_le_bytes(*size) as usize & !3)?;
        let mut map = Self {
            units: trie.as_chunks().0.iter().map(|unit| u32::from_le_bytes(*unit)).collect(),
            replacements: str::from_utf8(replacements).ok()?.into(),
            changes_ascii: false,
        };
        let root = map.root()?;
        let mut firsts = (b' '..=b'~').filter_map(|byte| map.child(root, byte));
        map.changes_ascii = firsts.any(|(node, ends_rule)| {
            ends_rule || (b' '..=b'~').any(|byte| map.child(node, byte).is_some())
        });
        Some(map)
    }

    pub(super) fn changes_ascii(&self) -> bool {
        self.changes_ascii
    }

    fn root(&self) -> Option<usize> {
        self.units.first().map(|&unit| offset(unit))
    }

    /// The node after `byte`, and whether a rule ends there.
    #[inline]
    fn child(&self, node: usize, byte: u8) -> Option<(usize, bool)> {
        let at = node ^ usize::from(byte);
        let &unit = self.units.get(at)?;
        (byte != 0 && unit & 0x8000_00ff == u32::from(byte))
            .then(|| (at ^ offset(unit), unit & 0x100 != 0))
    }

    /// Each rule that `text` begins with, shortest first: its length and its replacement.
    pub(super) fn rules<'a>(&'a self, text: &str) -> impl Iterator<Item = (usize, &'a str)> {
        let nodes = text.bytes().scan(self.root().unwrap_or(0), |node, byte| {
            self.child(*node, byte).inspect(|&(child, _)| *node = child)
        });
        nodes.zip(1..).filter(|&((_, ends_rule), _)| ends_rule).filter_map(|((node, _), bytes)| {
            let start = (self.units.get(node)? & 0x7fff_ffff) as usize;
            let replacement = self.replacements.get(start..)?.split('\0').next()?;
            text.is_char_boundary(bytes).then_some((bytes, replacement))
        })
    }

    /// As the `tokenizers` library does it: the shortest rule that begins a short grapheme replaces
    /// all of it, and other graphemes go a character at a time.
    pub(super) fn rewrite_graphemes(&self, text: &str, out: &mut String) {
        if self.changes_ascii {
            return self.rewrite_stretch(text, out);
        }
        let mut done = 0;
        for range in unusual_stretches(text) {
            out.push_str(&text[done..range.start]);
            done = range.end;
            self.rewrite_stretch(&text[range], out);
        }
        out.push_str(&text[done..]);
    }

    fn rewrite_stretch(&self, text: &str, out: &mut String) {
        let replacement = |text| self.rules(text).next().map(|(_, replacement)| replacement);
        // Finding graphemes is the slow part, and matters only where some rule applies.
        if text.char_indices().all(|(at, _)| replacement(&text[at..]).is_none()) {
            return out.push_str(text);
        }
        for grapheme in text.graphemes(true) {
            match Some(grapheme).filter(|grapheme| grapheme.len() < 6).and_then(replacement) {
                Some(whole) => out.push_str(whole),
                None => out.extend(
                    grapheme.split_inclusive(|_| true).map(|one| replacement(one).unwrap_or(one)),
                ),
            }
        }
    }
}

fn offset(unit: u32) -> usize {
    (unit as usize >> 10) << ((unit & 0x200) >> 6)
}
