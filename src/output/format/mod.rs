//! The layouts of data files. A format is one file here, with a writer and a reader, and one line
//! in [`Format::kind`]. It knows nothing of tokenizing, splitting, shuffling or packing.

mod arrayrecord;
mod bin;
mod datatrove;
mod jsonl;
mod litdata;
mod litpkds;
mod llmc;
mod mds;
mod megatron;
mod npy;
mod olmo;
mod parquet;
mod parquet_columns;
mod shared;
#[cfg(test)]
mod tests;
mod text;
mod text_parquet;
mod tfrecord;

use std::io;
use std::ops::Range;
use std::path::Path;

pub(crate) use shared::allowance::Allowance;
pub(crate) use shared::read::{Hint, IdType, Numbers, Opened, Start, Visit};
pub(crate) use shared::records::{Records, Run};
pub(crate) use shared::shard::{Place, Shard, Stream};
pub(crate) use shared::write::Files;

use crate::base::choice::Choice;
use crate::base::words::grouped;
use crate::job::manifest::{FileInfo, TokenizerInfo};
use crate::job::{Dtype, Format, Settings};
use crate::{Error, Result, Split};

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Tokens(&'static dyn TokenFormat),
    Text(&'static dyn TextFormat),
}

pub(crate) trait TextFormat: Sync {
    /// Appends the bytes that stand for a document. Returns whether line breaks had to become spaces.
    fn append(&self, text: &str, out: &mut Vec<u8>) -> bool;

    /// About how many bytes of documents a file has; `None` where a split is one file.
    fn shard_bytes(&self, _: &Settings, _: Split) -> Option<u64> {
        None
    }

    fn path(&self, settings: &Settings, place: Place) -> String;

    fn write(&self, shard: &Shard, path: &str, files: &mut Files) -> Result<()> {
        // Text passes through whatever the type.
        files.add_array(path, &[], shard, Dtype::Uint16)
    }

    /// The documents of a file from the record `first` on. If it is not compressed, each has one of
    /// these ranges of its bytes. `None` if the file has no such documents.
    fn read(
        &self,
        path: &Path,
        first: u64,
        places: &[Range<u64>],
    ) -> io::Result<Option<Vec<String>>>;
}

/// Where one shard ends and the next begins.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cut {
    /// After so many tokens, also within a document; but never within a row.
    Tokens,
    /// Between records. A record is a row if there are rows, and else a document.
    Records,
}

/// What a format is asked to write.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub settings: &'a Settings,
    pub tokenizer: &'a TokenizerInfo,
    pub dtype: Dtype,
}

/// A line of Python that reads a dataset, and the library that it needs.
pub(crate) struct Usage {
    pub library: &'static str,
    pub line: String,
    /// Whether the line reads the whole folder, and not only one file.
    pub reads_folder: bool,
}

impl Usage {
    fn of_file(library: &'static str, line: String) -> Self {
        Self { library, line, reads_folder: false }
    }

    fn of_folder(library: &'static str, line: String) -> Self {
        Self { library, line, reads_folder: true }
    }
}

pub(crate) trait TokenFormat: Sync {
    /// The types that its loaders read. The first that holds the highest id is the default.
    fn dtypes(&self) -> &[Dtype];

    /// The default type, if the format's loaders choose one by a rule of their own.
    fn default_dtype(&self, _vocab_size: u64) -> Option<Dtype> {
        None
    }

    /// Where a shard may end. Most formats keep records whole.
    fn cut(&self) -> Cut {
        Cut::Records
    }

    /// The tokens in a shard unless `--shard-tokens` is given; `None` where a split is one file.
    fn default_shard_tokens(&self, _: &Target) -> Option<u64> {
        None
    }

    /// Refuses what its loaders would misread.
    fn check(&self, _: &Target) -> Result<()> {
        Ok(())
    }

    /// What its loaders would partly ignore of a split whose shards have so many tokens.
    fn warning(&self, _: &Target, _shards: &[u64]) -> Option<String> {
        None
    }

    fn path(&self, target: &Target, place: Place) -> String;

    /// Where the loss mask of the data file at `path` goes, a byte a token; `None` if it is inside.
    fn mask_path(&self, path: &str) -> Option<String> {
        // In a folder of its own, since some loaders open every file that is named for a split.
        Some(format!("masks/{}.mask", path.rsplit_once('.').map_or(path, |(stem, _)| stem)))
    }

    /// Writes the data file at `path`, and then any index of its own.
    fn write(&self, target: &Target, shard: &Shard, path: &str, files: &mut Files) -> Result<()>;

    /// Whether it writes the name of each document's input file.
    fn names_origins(&self) -> bool {
        false
    }

    /// Writes any file that lists a split's data files.
    fn write_list(&self, _: &Target, _shards: &[&FileInfo], _: &mut Files) -> Result<()> {
        Ok(())
    }

    /// The Python that reads the dataset. `file` and `folder` are Python string literals.
    fn usage(&self, target: &Target, file: &str, folder: &str) -> Usage;

    /// Whether a file that begins with `head` is one of its data files.
    fn recognizes(&self, path: &Path, head: &[u8]) -> bool;

    /// How many data files the folder's own list names, if it has one.
    fn listed_files(&self, _folder: &Path) -> io::Result<Option<usize>> {
        Ok(None)
    }

    /// The type of ids that the folder's own list gives. It is asked once, since the list grows
    /// with the files.
    fn listed_type(&self, _folder: &Path) -> io::Result<Option<IdType>> {
        Ok(None)
    }

    fn open(&self, path: &Path, hint: Hint) -> io::Result<Opened>;

    /// Where each record begins, if finding one takes a walk through the file.
    fn record_offsets(&self, _: &Path) -> io::Result<Option<Vec<u64>>> {
        Ok(None)
    }

    /// Where each document of an array of so many tokens ends, if the format records that.
    fn document_ends(&self, _: &Path, _tokens: u64) -> io::Result<Option<Numbers>> {
        Ok(None)
    }

    /// Whether its usual writer puts a separator before each document, and none after.
    fn has_separators_first(&self) -> bool {
        false
    }

    /// The tokenizer that is recorded for a data file.
    fn tokenizer_name(&self, _: &Path) -> Option<String> {
        None
    }
}

impl Format {
    pub(crate) fn kind(self) -> Kind {
        match self {
            Self::Bin => Kind::Tokens(&bin::Bin),
            Self::Npy => Kind::Tokens(&npy::Npy),
            Self::Llmc => Kind::Tokens(&llmc::Llmc),
            Self::Olmo => Kind::Tokens(&olmo::Olmo),
            Self::Megatron => Kind::Tokens(&megatron::Megatron),
            Self::Datatrove => Kind::Tokens(&datatrove::Datatrove),
            Self::Litpkds => Kind::Tokens(&litpkds::Litpkds),
            Self::Litdata => Kind::Tokens(&litdata::Litdata),
            Self::ArrayRecord => Kind::Tokens(&arrayrecord::ArrayRecord),
            Self::TfRecord => Kind::Tokens(&tfrecord::TfRecord),
            Self::Mds => Kind::Tokens(&mds::Mds),
            Self::Parquet => Kind::Tokens(&parquet::Parquet),
            Self::Text => Kind::Text(&text::Text),
            Self::Jsonl => Kind::Text(&jsonl::Jsonl),
            Self::TextParquet => Kind::Text(&text_parquet::TextParquet),
        }
    }

    pub(crate) fn tokens(self) -> Option<&'static dyn TokenFormat> {
        if let Kind::Tokens(format) = self.kind() { Some(format) } else { None }
    }

    /// The type that was asked for, or else the format's own; `None` for text.
    pub(crate) fn dtype(self, asked: Option<Dtype>, vocab_size: u64) -> Result<Option<Dtype>> {
        let Some(format) = self.tokens() else {
            return Ok(None);
        };
        let (dtypes, hint) = (format.dtypes(), "leave out --dtype to get the format's own type");
        if let Some(dtype) = asked.filter(|dtype| !dtypes.contains(dtype)) {
            return Err(Error::usage(
                format!("the loaders of format {self} do not read {dtype}"),
                hint,
            ));
        }
        let wanted = asked.or(format.default_dtype(vocab_size));
        let fits = |dtype: &&Dtype| {
            vocab_size - 1 <= dtype.max_id().into() && wanted.is_none_or(|wanted| wanted == **dtype)
        };
        dtypes.iter().find(fits).map(|&dtype| Some(dtype)).ok_or_else(|| {
            let subject =
                asked.map_or(format!("format {self}"), |dtype| format!("--dtype {dtype}"));
            Error::usage(
                format!("{subject} cannot hold this tokenizer's highest id, {}", vocab_size - 1),
                hint,
            )
        })
    }

    /// The format of a data file. `bin` has no mark, so it is what no other claims.
    pub(crate) fn of_file(path: &Path, head: &[u8]) -> Option<Self> {
        let mut formats = Self::WORDS.iter().rev().map(|&(_, format)| format);
        formats.find(|format| format.tokens().is_some_and(|format| format.recognizes(path, head)))
    }
}

impl<'a> Target<'a> {
    /// Refuses what the format cannot write. There is no target for a format of text.
    pub fn new(settings: &'a Settings, tokenizer: &'a TokenizerInfo) -> Result<Option<Self>> {
        let Some(dtype) = settings.format.dtype(settings.dtype, tokenizer.vocab_size)? else {
            return Ok(None);
        };
        if tokenizer.pad.is_none() && settings.pads() {
            let message =
                format!("{} declares neither a pad token nor an EOS to pad with", tokenizer.name);
            return Err(Error::usage(message, "give --pad the text of a token"));
        }
        let target = Self { settings, tokenizer, dtype };
        target.format().check(&target).map(|()| Some(target))
    }

    pub fn format(&self) -> &'static dyn TokenFormat {
        self.settings.format.tokens().expect("a target holds tokens")
    }

    pub fn shard_tokens(&self) -> Option<u64> {
        self.settings.shard_tokens.or(self.format().default_shard_tokens(self))
    }

    fn id_bytes(&self) -> u64 {
        self.dtype.width().bytes() as u64
    }

    /// The split's name after any `--name`, and then the shard's number if there are shards.
    fn numbered_stem(&self, place: Place) -> String {
        let number = self.shard_tokens().map(|_| format!("_{:06}", place.number));
        self.settings.prefixed(place.word("val")) + &number.unwrap_or_default()
    }

    /// The `--name`, or a default for formats whose file names cannot do without one.
    fn name(&self) -> &str {
        self.settings.name.as_deref().unwrap_or("data")
    }

    fn check_shard_bytes(&self, limit: u64) -> Result<()> {
        let most = limit
            / (self.id_bytes()
                + u64::from(self.settings.has_mask() && self.format().mask_path("").is_none()));
        if self.shard_tokens().is_some_and(|tokens| tokens <= most) {
            return Ok(());
        }
        let message = format!(
            "a file of format {} can have at most {} tokens",
            self.settings.format,
            grouped(most)
        );
        Err(Error::usage(message, "lower --shard-tokens, or leave it out"))
    }
}
