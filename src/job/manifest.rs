//! `manifest.json`: what a dataset holds, and how it was made.
//!
//! It is written last, so a dataset that has one is whole. It holds nothing that varies between
//! runs of the same job.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Dtype, Format, FrameToken, Settings};
use crate::base::choice::choice;

pub(crate) const FORMAT_VERSION: u32 = 1;

choice! {
    /// A part of a dataset.
    Split {
        /// For training.
        Train = "train",
        /// Held out for validation.
        Val = "val",
    }
}

/// The content of `manifest.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// The version of this layout and of the side files.
    pub format_version: u32,
    /// The layout of the data files.
    pub format: Format,
    /// The type of their ids; `None` if they hold text.
    pub dtype: Option<Dtype>,
    /// What made the ids or measured the texts; `None` if nothing needed tokens.
    pub tokenizer: Option<TokenizerInfo>,
    /// What became of each record.
    pub documents: DocumentCounts,
    /// What the tokens are.
    pub tokens: TokenCounts,
    /// The splits; `val` only if one was asked for.
    pub splits: BTreeMap<Split, SplitInfo>,
    /// What each of the settings' sources gave.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<SourceInfo>,
    /// The datasets of `--after`, and those that they or its tokenized inputs were built after.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<EarlierInfo>,
    /// How its texts were made, if it has a chat template, or tokenized inputs whose settings changed their texts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) rewritings: Vec<super::Rewriting>,
    /// What was found of each file of `--decontaminate`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub benchmarks: Vec<BenchmarkInfo>,
    /// The XXH3-128 of each classifier's file, by its name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub classifiers: BTreeMap<String, String>,
    /// The stretches of `.tokmill/origins` that name files of conversations or of prompts, which no row may cut.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conversations: Vec<[u64; 2]>,
    /// Whether some documents came as ids with no text. The hashes in the index are then of the
    /// text that each document's ids decode to.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_bare_ids: bool,
    /// The dataset's other files: those under `.tokmill/`, and any meta.pkl.
    pub side_files: Vec<FileInfo>,
    /// The settings, with the inputs as they were typed but for any credentials.
    pub settings: Settings,
    /// The commit that was read for each `hf://datasets/OWNER/NAME@REVISION`.
    pub revisions: BTreeMap<String, String>,
}

/// A tokenizer, and the frame that was put around each document.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TokenizerInfo {
    /// As it was given.
    pub name: String,
    /// The hub commit that it came from.
    pub revision: Option<String>,
    /// The split pattern that was given with a rank file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// A hash of every token and its id.
    pub fingerprint: String,
    /// The highest id, plus one.
    pub vocab_size: u64,
    /// The first id of each document's frame.
    pub bos: Option<u32>,
    /// The last id of each document's frame.
    pub eos: Option<u32>,
    /// The id of any padding.
    pub pad: Option<u32>,
    /// All tokens before each document's text; a few templates have several.
    pub before: Vec<TokenInfo>,
    /// All tokens after each document's text.
    pub after: Vec<TokenInfo>,
}

impl TokenizerInfo {
    /// As transformers can load it: a hub id or a folder.
    pub(crate) fn loadable_name(&self) -> &str {
        let name = self.name.as_str();
        match name
            .strip_suffix("tokenizer.json")
            .filter(|folder| folder.is_empty() || folder.ends_with(['/', '\\']))
            .map(|folder| folder.trim_end_matches(['/', '\\']))
        {
            Some("") => ".",
            Some(folder) => folder,
            None if self.revision.is_some() => name.split('@').next().unwrap_or(name),
            None => name,
        }
    }
}

/// One token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TokenInfo {
    /// Its id.
    pub id: u32,
    /// What it decodes to.
    pub text: String,
}

/// `read` + `repeated` = `written` + all of `dropped`, and `written` + `divided` = the documents of all splits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DocumentCounts {
    /// Records found in the inputs.
    pub read: u64,
    /// Further copies of those, which a mix adds.
    #[serde(default)]
    pub repeated: u64,
    /// Documents in the dataset, each copy counted.
    pub written: u64,
    /// Records left out, by reason.
    pub dropped: BTreeMap<String, u64>,
    /// How many more parts than documents there are, since splits and rows cut some apart.
    pub divided: u64,
    /// Written conversations that `--long-chats trim` has shortened.
    #[serde(default)]
    pub trimmed: u64,
    /// Written conversations whose last reply has reasoning that the chat template does not show.
    #[serde(default)]
    pub with_reasoning_left_out: u64,
    /// Written documents that quote a special token.
    pub with_special_text: u64,
    /// Written documents in which half of a surrogate pair became U+FFFD.
    pub with_lone_surrogates: u64,
    /// Written documents whose line breaks became spaces, to fit on a line of format `text`.
    pub with_line_breaks_replaced: u64,
    /// Written documents that have bytes which the vocabulary has no token for.
    #[serde(default)]
    pub with_dropped_bytes: u64,
    /// How many such bytes they have. The ids leave those out, as the reference's do.
    #[serde(default)]
    pub dropped_bytes: u64,
    /// The UTF-8 bytes of all written documents, after cleaning.
    pub text_bytes: u64,
}

/// `written` = `text` + `frame` + `padding` − `cut` = the tokens of all splits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TokenCounts {
    /// Tokens in the dataset.
    pub written: u64,
    /// Those that encode text.
    pub text: u64,
    /// Those put around documents, such as EOS.
    pub frame: u64,
    /// Those that fill rows and chunks.
    pub padding: u64,
    /// Those of `text` and `frame` that were left out with a last, short row or chunk.
    pub cut: u64,
    /// Written tokens that the loss mask leaves out, padding included.
    pub masked: u64,
}

/// One source of a mix.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SourceInfo {
    /// As the settings have it.
    pub name: String,
    /// Records found in its inputs.
    pub read: u64,
    /// Those that were left out before packing, by reason.
    pub dropped: BTreeMap<String, u64>,
    /// The tokens that it has for training, each counted once. Here and below, a format of text
    /// counts bytes.
    pub available_tokens: u64,
    /// Its tokens in `train`.
    pub tokens: u64,
    /// Its tokens in `val`.
    pub val_tokens: u64,
    /// `tokens` over those of all sources.
    pub share: f64,
    /// `tokens` over `available_tokens`.
    pub epochs: f64,
    /// Bytes of text for each token of text, if that is known.
    pub bytes_per_token: Option<f64>,
    /// Where the names of its files begin and end in `.tokmill/origins`.
    pub origins: [u64; 2],
}

/// A dataset of an earlier phase of training.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EarlierInfo {
    /// Where it was found.
    pub path: String,
    /// A checksum of its index, by which it is known wherever it is now.
    pub index: String,
}

/// One file of a benchmark.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BenchmarkInfo {
    /// Its name.
    pub file: String,
    /// Its records that have text.
    pub items: u64,
    /// Those of them that are too short to be searched for, or are all boilerplate.
    pub unsearchable: u64,
    /// Those that were found in some document.
    pub found: u64,
    /// The documents that have any of them, and were dropped.
    pub documents: u64,
}

/// One split.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SplitInfo {
    /// Its documents, and parts of documents.
    pub documents: u64,
    /// Its tokens, frames included; 0 if it holds text.
    pub tokens: u64,
    /// Its rows, if it has any.
    pub rows: Option<u64>,
    /// Its data files in reading order, each followed by its index or mask.
    pub files: Vec<FileInfo>,
}

/// One file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileInfo {
    /// Relative to the dataset's folder, with `/` between its parts.
    pub path: String,
    /// Its size.
    pub bytes: u64,
    /// The tokens that it holds; `None` for any but a data file of ids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    /// The rows or documents that it holds, in a format whose files end between those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub records: Option<u64>,
    /// For a data file of `--val-per-source`, the name of its source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Its XXH3-128 checksum, as `xxhsum -H2` prints it.
    pub xxh128: String,
}

impl Manifest {
    /// The data files, then the side files.
    pub(crate) fn files(&self) -> impl Iterator<Item = &FileInfo> {
        self.splits.values().flat_map(|split| &split.files).chain(&self.side_files)
    }

    /// Whether the documents that have this origin are conversations.
    pub(crate) fn is_conversation(&self, origin: u64) -> bool {
        self.conversations.iter().any(|&[start, end]| (start..end).contains(&origin))
    }

    /// Whether its loss mask leaves out the prompts of conversations or of answers.
    pub(crate) fn masks_prompts(&self) -> bool {
        let has_prompts = !self.conversations.is_empty()
            || self.settings.readings().any(|one| one.masks_prompts());
        has_prompts && self.tokens.masked > self.tokens.padding
    }

    /// Whether it has conversations with no EOS after them.
    pub(crate) fn has_unseparated_conversations(&self) -> bool {
        let is_unframed = self.tokenizer.as_ref().is_none_or(|info| info.after.is_empty());
        let is_mix_with_chat = self.settings.has_chat()
            && self.settings.eos == FrameToken::Auto
            && !self.settings.separates_conversations();
        !self.conversations.is_empty() && (is_unframed || is_mix_with_chat)
    }

    /// Whether all its documents are conversations.
    pub(crate) fn has_only_conversations(&self) -> bool {
        let covered: u64 =
            self.conversations.iter().map(|[start, end]| end.saturating_sub(*start)).sum();
        self.origins_bytes().is_some_and(|bytes| covered >= bytes.max(1))
    }

    /// The size of `.tokmill/origins`, which a dataset of another program lacks.
    pub(crate) fn origins_bytes(&self) -> Option<u64> {
        Some(self.side_files.iter().find(|file| file.path == super::files::ORIGINS_PATH)?.bytes)
    }

    pub(crate) fn source_of(&self, origin: u64) -> Option<usize> {
        let has = |SourceInfo { origins: [start, end], .. }: &_| (*start..*end).contains(&origin);
        self.sources.iter().position(has)
    }

    pub(crate) fn source_name(&self, origin: u64) -> Option<&str> {
        self.source_of(origin).map(|number| self.sources[number].name.as_str())
    }
}

impl Split {
    /// Arrays with a value for each split are in this order.
    pub(crate) const ALL: [Self; 2] = [Self::Train, Self::Val];
}
