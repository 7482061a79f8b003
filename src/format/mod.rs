//! The layouts of data files. A format is one file here, with a writer and a reader; it knows
//! nothing of tokenizing, splitting or shuffling.

mod bin;
mod jsonl;
mod text;

use std::fs::File;
use std::io;
use std::ops::Range;

use tokmill_encode::Width;

use crate::config::{Dtype, Format};
use crate::{Error, Result, Split};

/// A format, with all that is needed to write and read it.
#[derive(Clone, Copy)]
pub(crate) enum Layout {
    Tokens(&'static dyn TokenLayout, Dtype),
    Text(&'static dyn TextLayout),
}

pub(crate) trait TextLayout: Sync {
    fn extension(&self) -> &str;

    /// Appends a document's line. Returns whether line breaks had to become spaces.
    fn write(&self, text: &str, out: &mut Vec<u8>) -> bool;

    /// `None` if it is no such line.
    fn read(&self, line: &[u8]) -> Option<String>;
}

pub(crate) trait TokenLayout: Sync {
    /// The types that its loaders read, narrowest first.
    fn dtypes(&self) -> &[Dtype];

    /// `shard` is `None` where a split is one file.
    fn file_name(&self, prefix: Option<&str>, split: Split, shard: Option<u64>) -> String;

    /// Appends the bytes of a file that stand for `ids`.
    fn write(&self, ids: &[u8], width: Width, dtype: Dtype, out: &mut Vec<u8>);

    /// Appends the ids at these positions of `file`.
    fn read(&self, file: &File, dtype: Dtype, at: Range<u64>, ids: &mut Vec<u32>)
    -> io::Result<()>;
}

impl Format {
    /// With the type that was asked for, or else the narrowest, if it holds `max_id`.
    pub(crate) fn layout(self, asked: Option<Dtype>, max_id: u32) -> Result<Layout> {
        let tokens: &dyn TokenLayout = match self {
            Self::Bin => &bin::Bin,
            Self::Text => return Ok(Layout::Text(&text::Text)),
            Self::Jsonl => return Ok(Layout::Text(&jsonl::Jsonl)),
        };
        let mut fitting = tokens.dtypes().iter().filter(|dtype| max_id <= dtype.max_id());
        let found = fitting.find(|&&dtype| asked.is_none_or(|asked| asked == dtype));
        found.map(|&dtype| Layout::Tokens(tokens, dtype)).ok_or_else(|| {
            let subject =
                asked.map_or(format!("format {self}"), |dtype| format!("--dtype {dtype}"));
            Error::usage(
                format!("{subject} cannot hold this tokenizer's highest id, {max_id}"),
                "leave out --dtype to get the narrowest type that fits",
            )
        })
    }

    pub(crate) fn is_tokenized(self) -> bool {
        !matches!(self.layout(None, 0), Ok(Layout::Text(_)))
    }
}

impl Layout {
    pub fn dtype(self) -> Option<Dtype> {
        if let Self::Tokens(_, dtype) = self { Some(dtype) } else { None }
    }

    pub fn file_name(self, prefix: Option<&str>, split: Split, shard: Option<u64>) -> String {
        match self {
            Self::Tokens(layout, _) => layout.file_name(prefix, split, shard),
            Self::Text(layout) => format!("{}.{}", stem(prefix, split), layout.extension()),
        }
    }
}

fn stem(prefix: Option<&str>, split: Split) -> String {
    prefix.map_or(split.to_string(), |prefix| format!("{prefix}_{split}"))
}
