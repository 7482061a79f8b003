//! BERT's words, each spelled with the longest tokens that fit, from the left.

use unicode_categories::UnicodeCategories;

use crate::Width;
use crate::trie::{Node, Trie};

pub(crate) struct WordPiece {
    tokens: Trie,
    /// Where the tokens that continue a word begin, after `##`.
    continuations: Option<Node>,
    unknown: u32,
    max_word_chars: usize,
}

impl WordPiece {
    pub fn new(tokens: Trie, prefix: &str, unknown: u32, max_word_chars: usize) -> Self {
        let continuations =
            prefix.bytes().try_fold(Trie::ROOT, |node, byte| tokens.child(node, byte));
        Self { tokens, continuations, unknown, max_word_chars }
    }

    /// Whitespace divides `text` into words, and each punctuation mark is a word.
    pub fn encode(&self, text: &str, width: Width, out: &mut Vec<u8>) {
        let is_mark =
            |c: char| if c.is_ascii() { c.is_ascii_punctuation() } else { c.is_punctuation() };
        for run in text.split_whitespace() {
            let mut done = 0;
            for (at, mark) in run.match_indices(is_mark) {
                self.encode_word(&run[done..at], width, out);
                self.encode_word(mark, width, out);
                done = at + mark.len();
            }
            self.encode_word(&run[done..], width, out);
        }
    }

    fn encode_word(&self, word: &str, width: Width, out: &mut Vec<u8>) {
        let (first_id, mut rest) = (out.len(), word.as_bytes());
        let is_too_long =
            word.len() > self.max_word_chars && word.chars().count() > self.max_word_chars;
        let mut node = (!is_too_long).then_some(Trie::ROOT);
        while !rest.is_empty() {
            let Some((bytes, id)) =
                node.and_then(|node| self.tokens.prefixes_from(node, rest).last())
            else {
                out.truncate(first_id);
                return width.push(self.unknown, out);
            };
            width.push(id, out);
            (node, rest) = (self.continuations, &rest[bytes..]);
        }
    }
}
