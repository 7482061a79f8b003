//! The layouts of token files. A format is one file here, with a writer and a reader; it knows
//! nothing of tokenizing, splitting or shuffling.

mod bin;

use std::fs::File;
use std::io;
use std::ops::Range;

use tokmill_encode::Width;

use crate::config::{Dtype, Format};
use crate::{Error, Result, Split};

pub(crate) trait Layout: Sync {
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
    pub(crate) fn layout(self) -> &'static dyn Layout {
        match self {
            Self::Bin => &bin::Bin,
        }
    }

    /// The type that was asked for, or else the narrowest, if it holds `max_id`.
    pub(crate) fn dtype(self, asked: Option<Dtype>, max_id: u32) -> Result<Dtype> {
        let mut fitting = self.layout().dtypes().iter().filter(|dtype| max_id <= dtype.max_id());
        let found = fitting.find(|&&dtype| asked.is_none_or(|asked| asked == dtype));
        found.copied().ok_or_else(|| {
            let subject =
                asked.map_or(format!("format {self}"), |dtype| format!("--dtype {dtype}"));
            Error::usage(
                format!("{subject} cannot hold this tokenizer's highest id, {max_id}"),
                "leave out --dtype to get the narrowest type that fits",
            )
        })
    }
}
