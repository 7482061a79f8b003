//! Finds the documents that have a text, wherever its tokens begin and end.

use memchr::memmem::Finder;

use super::Dataset;
use super::blocks::{Block, BlockDocument, Coverage};
use super::spelling::SpellingTable;
use crate::base::progress::Interrupt;
use crate::{Result, Split};

/// About so many bytes are kept on each side of a match.
const CONTEXT_BYTES: usize = 60;

/// A document that has the text.
pub(crate) struct Found {
    pub split: Split,
    pub document: u64,
    pub origin: u64,
    pub line: u64,
    /// The position in the split of the token in which the first match begins; `None` with no tokens.
    pub token: Option<u64>,
    /// How often it has the text, not counting matches that overlap.
    pub matches: u64,
    /// What stands before the first match, and after it.
    pub context: [String; 2],
}

struct Search<'a> {
    dataset: &'a Dataset,
    text: Finder<'a>,
    /// The table, and the text as that spells it.
    spelled: Option<(SpellingTable, Finder<'static>)>,
}

impl Dataset {
    /// Calls `visit` with the documents of these splits whose decoded text has `text`, some at a time and in order.
    pub(crate) fn search(
        &self,
        splits: &[Split],
        text: &str,
        interrupt: &Interrupt,
        mut visit: impl FnMut(Vec<Found>) -> Result<()>,
    ) -> Result<()> {
        let tokenizer = self.manifest.dtype.map(|_| self.tokenizer()).transpose()?;
        let spelled = tokenizer.map(SpellingTable::new).map(|table| {
            // Decoding writes U+FFFD for a part of a character, where the table has that part.
            let longest = text.split('\u{fffd}').max_by_key(|part| part.len()).unwrap_or(text);
            let finder = Finder::new(&table.kept_of(longest.as_bytes())).into_owned();
            (table, finder)
        });
        let search = Search { dataset: self, text: Finder::new(text), spelled };
        splits.iter().try_for_each(|&split| {
            let work = |block: &Block| search.in_block(split, block);
            self.each_block(split, Coverage::Whole, interrupt, work, &mut visit)
        })
    }
}

impl Search<'_> {
    fn in_block(&self, split: Split, block: &Block) -> Result<Vec<Found>> {
        let Some((table, finder)) = &self.spelled else {
            let texts = block.documents().zip(block.stored_texts(self.dataset, split)?);
            return Ok(texts
                .filter_map(|(document, text)| self.in_text(split, &document, &text))
                .collect());
        };
        let (mut found, mut buffer) = (Vec::new(), Vec::new());
        for document in block.documents() {
            // The first token may keep a mark that the table leaves out, as WordPiece's "##".
            let may_be_part = document.entry.offset > 0;
            let spelled = table.spell(document.ids, &mut buffer);
            if finder.find(spelled).is_none() && !may_be_part {
                continue;
            }
            let text = match simdutf8::basic::from_utf8(spelled) {
                Ok(text) if table.is_exact() => text.into(),
                _ => self.dataset.decode(document.ids)?,
            };
            found.extend(self.in_text(split, &document, &text));
        }
        Ok(found)
    }

    /// The place among `ids` of the first token that adds something to the text `before`.
    fn token_by_decoding(&self, ids: &[u32], before: &[u8]) -> usize {
        let passes = |last: usize| {
            let text = self.dataset.decode(&ids[..=last]).unwrap_or_default();
            text.len() > before.len() && text.as_bytes().starts_with(before)
        };
        let (mut low, mut high) = (0, ids.len().saturating_sub(1));
        while low < high {
            let middle = low + (high - low) / 2;
            if passes(middle) { high = middle } else { low = middle + 1 }
        }
        low
    }

    fn in_text(&self, split: Split, document: &BlockDocument, text: &str) -> Option<Found> {
        let mut starts = self.text.find_iter(text.as_bytes());
        let start = starts.next()?;
        let end = start + self.text.needle().len();
        let token = self.spelled.as_ref().map(|(table, _)| {
            let place = match table.is_exact() && !text[..start].contains('\u{fffd}') {
                true => table.token_at(document.ids, start),
                false => self.token_by_decoding(document.ids, &text.as_bytes()[..start]),
            };
            document.start + place as u64
        });
        let before = text.ceil_char_boundary(start.saturating_sub(CONTEXT_BYTES))..start;
        let after = end..text.floor_char_boundary(end + CONTEXT_BYTES);
        Some(Found {
            split,
            document: document.number,
            origin: document.entry.origin,
            line: document.entry.line,
            token,
            matches: 1 + starts.count() as u64,
            context: [before, after].map(|place| text[place].into()),
        })
    }
}
