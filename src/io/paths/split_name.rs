//! Tells from a path which split a file is of.

use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NamedSplit {
    Train,
    Val,
    Test,
}

const WORDS: [(NamedSplit, &[&str]); 3] = [
    (NamedSplit::Train, &["train", "training"]),
    (NamedSplit::Val, &["validation", "valid", "val", "dev", "eval", "evaluation"]),
    (NamedSplit::Test, &["test", "testing"]),
];

/// A path that is named for a split.
#[derive(Clone)]
pub(crate) struct SplitName {
    pub path: String,
    pub split: NamedSplit,
    /// Where in the path the split's word is.
    word: Range<usize>,
}

impl SplitName {
    /// Finds the split's word in a path. A folder that is just such a word decides. Else the last
    /// word does, since one that comes earlier, as in `training_data/test.jsonl`, is usually in
    /// every name.
    pub fn of(path: &str) -> Option<Self> {
        let named = words(path).filter_map(|word| {
            let is_word = |known: &&str| known.eq_ignore_ascii_case(&path[word.clone()]);
            let &(split, _) = WORDS.iter().find(|(_, known)| known.iter().any(is_word))?;
            Some(Self { path: path.into(), split, word })
        });
        named.max_by_key(|name| name.begins_part() && path[name.word.end..].starts_with('/'))
    }

    /// The folders above the part of the path that has the word, with their final slash.
    pub fn folder(&self) -> &str {
        &self.path[..self.path[..self.word.start].rfind('/').map_or(0, |slash| slash + 1)]
    }

    pub fn is_whole_path(&self) -> bool {
        self.word.len() == self.path.len()
    }

    pub fn begins_part(&self) -> bool {
        self.folder().len() == self.word.start
    }

    /// The path up to the end of the file or folder whose name has the word.
    pub fn through_part(&self) -> &str {
        let end =
            self.path[self.word.end..].find('/').map_or(self.path.len(), |at| self.word.end + at);
        &self.path[..end]
    }

    /// [`Self::through_part`] without the word, which is the same for all splits of a corpus.
    pub fn without_word(&self) -> String {
        [&self.path[..self.word.start], &self.through_part()[self.word.end..]].concat()
    }

    /// Whether the word is all of a name, but for an extension or the number of a shard.
    pub fn is_whole_part(&self) -> bool {
        let rest = self.through_part()[self.word.end..].trim_start_matches(['-', '_']);
        self.begins_part() && !rest.starts_with(char::is_alphabetic)
    }

    /// A glob for the paths that are named as this one is, but not for `other`.
    pub fn glob(&self, other: &Self) -> String {
        let word = &self.path[self.word.clone()];
        if other.path.contains(word) {
            return format!("{}*", &self.path[..self.word.end]);
        }
        let folders = "*/".repeat(self.folder().matches('/').count());
        format!("{folders}{}{word}*", if self.begins_part() { "" } else { "*" })
    }
}

/// The runs of letters, also within `camelCase`.
fn words(path: &str) -> impl Iterator<Item = Range<usize>> {
    let joins = |before: &u8, after: &u8| {
        before.is_ascii_alphabetic()
            && after.is_ascii_alphabetic()
            && (before.is_ascii_uppercase() || after.is_ascii_lowercase())
    };
    path.as_bytes()
        .chunk_by(joins)
        .scan(0, |end, run| {
            *end += run.len();
            Some(*end - run.len()..*end)
        })
        .filter(|word| word.len() > 1)
}
