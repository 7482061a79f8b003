//! What to build, and how. Fields have the names of the command's flags.

mod check;
mod choices;
mod field_names;
pub(crate) mod files;
mod format;
pub mod manifest;
mod outline;
mod preset;
mod source;
mod trainer;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use choices::{
    Clean, Dedup, Dtype, InputFormat, LongChats, OnError, Pack, Quoting, Shuffle, SpecialText,
    SplitBy, Tail, TrainOn,
};
pub use field_names::FieldNames;
pub use format::Format;
pub(crate) use outline::{Amount, InputGroup, Job, Outline};
pub use preset::Preset;
pub use source::Source;
pub use trainer::Trainer;

use crate::io::feed::Feed;
use crate::io::memory::{Budget, Process};

/// The field that holds a record's text, unless another is named.
pub(crate) const TEXT_FIELD: &str = "text";

/// The name of the tokenizer that has a token for each character of the input.
pub(crate) const CHAR_NAME: &str = "char";

/// A whole job. Only `settings` decides the bytes that are written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// What the dataset holds.
    pub settings: Settings,
    /// The folder to write to, or a URL that begins with `s3://`, `gs://`, `az://` or `abfss://`.
    pub output: PathBuf,
    /// How many threads to use; all cores if `None`.
    pub threads: Option<NonZeroUsize>,
    /// The most memory that the run takes, in bytes; if `None`, half of what the machine or its
    /// control group allows. What the calling program holds already does not count.
    pub memory: Option<u64>,
    /// Where unfinished work is kept; if `None`, in the output folder, or for a URL in the current
    /// folder.
    pub work_dir: Option<PathBuf>,
    /// Whether to replace a dataset that is already in the folder.
    pub overwrite: bool,
    pub(crate) feeds: Vec<Arc<Feed>>,
}

impl Config {
    /// A job with the default settings.
    pub fn new(
        inputs: impl IntoIterator<Item = impl Into<String>>,
        output: impl Into<PathBuf>,
    ) -> Self {
        let inputs = inputs.into_iter().map(Into::into).collect();
        let settings = Settings { inputs, ..Settings::default() };
        let (threads, memory, work_dir, overwrite, feeds) = Default::default();
        Self { settings, output: output.into(), threads, memory, work_dir, overwrite, feeds }
    }

    /// Divides the memory that is left, once `process` has taken what it has.
    pub(crate) fn budget(&self, process: &mut Process) -> crate::Result<Arc<Budget>> {
        Budget::new(self.memory, self.threads, process)
    }

    /// A job for [`convert`](crate::convert) that keeps the inputs' order, splits and rows. The
    /// tokenizer is empty, and needs a name only for inputs with no manifest.
    pub fn for_convert(
        inputs: impl IntoIterator<Item = impl Into<String>>,
        output: impl Into<PathBuf>,
    ) -> Self {
        let mut config = Self::new(inputs, output);
        (config.settings.tokenizer, config.settings.shuffle) = (String::new(), Shuffle::None);
        config
    }
}

/// All that decides a dataset's bytes. The manifest records it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Settings {
    /// Files, folders, globs, URLs, `@FILE` for a list of them, or `-` for standard input.
    pub inputs: Vec<String>,
    /// How the inputs are read.
    #[serde(flatten)]
    pub reading: Reading,
    /// How texts are changed, and which are kept.
    #[serde(flatten)]
    pub cleaning: Cleaning,
    /// The parts of a mix, in place of `inputs`. `reading` and `cleaning` are then for `val_input`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
    /// The training tokens that the sources' weights share out; if `None`, the most that repeats
    /// nothing.
    pub total_tokens: Option<u64>,
    /// Which copies of a text are left out.
    pub dedup: Dedup,
    /// A built-in name, `char`, a tokenizer's file or folder, or a Hugging Face Hub id.
    pub tokenizer: String,
    /// How a tiktoken rank file splits text: a regular expression, or `gpt2`, `cl100k`, `o200k`,
    /// `llama3`, `qwen` or `tekken`. A file that tokmill knows needs none.
    pub pattern: Option<String>,
    /// What goes before each document.
    pub bos: FrameToken,
    /// What goes after each document.
    pub eos: FrameToken,
    /// The text of the token to pad with; if `None`, the declared one, or else EOS.
    pub pad: Option<String>,
    /// What a quoted special token becomes.
    pub special_text: SpecialText,
    /// How much is held out for validation.
    pub val: Val,
    /// A corpus's own validation inputs, in place of `val`.
    pub val_input: Vec<String>,
    /// How `val` is chosen.
    pub split_by: SplitBy,
    /// What is shuffled.
    pub shuffle: Shuffle,
    /// Decides the order.
    pub seed: u64,
    /// The trainer that the dataset is for. Set it with [`Trainer::apply`].
    pub trainer: Option<Trainer>,
    /// The model's context length, from which `seq_len` follows for the format and the trainer.
    pub context: Option<u64>,
    /// Tokens in each row; if `None`, there are no rows. `convert` then keeps those of its inputs,
    /// unless this is 0.
    pub seq_len: Option<u64>,
    /// How documents are put into rows; if `None`, by `Concat`, or as `convert`'s inputs are.
    pub pack: Option<Pack>,
    /// What becomes of conversations that are longer than a row; if `None`, they are dropped, but
    /// the run stops if that is over 5% of them.
    pub long_chats: Option<LongChats>,
    /// What becomes of a last, short row or chunk.
    pub tail: Tail,
    /// The layout of the data files.
    pub format: Format,
    /// The type of ids; if `None`, the format's own.
    pub dtype: Option<Dtype>,
    /// Tokens in each file; if `None`, the format's own size.
    pub shard_tokens: Option<u64>,
    /// A prefix for the names of the data files.
    pub name: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            inputs: Vec::new(),
            reading: Reading::default(),
            cleaning: Cleaning::default(),
            sources: Vec::new(),
            total_tokens: None,
            dedup: Dedup::default(),
            tokenizer: "gpt2".into(),
            pattern: None,
            bos: FrameToken::Auto,
            eos: FrameToken::Auto,
            pad: None,
            special_text: SpecialText::default(),
            val: Val::Fraction(0.0),
            val_input: Vec::new(),
            split_by: SplitBy::default(),
            shuffle: Shuffle::default(),
            seed: 0,
            trainer: None,
            context: None,
            seq_len: None,
            pack: None,
            long_chats: None,
            tail: Tail::default(),
            format: Format::default(),
            dtype: None,
            shard_tokens: None,
            name: None,
        }
    }
}

/// How inputs become documents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Reading {
    /// Globs for the files to read within folders and archives; if empty, all data files.
    pub include: Vec<String>,
    /// Globs for the files to leave out within folders and archives.
    pub exclude: Vec<String>,
    /// If `None`, each file's extension tells.
    pub input_format: Option<InputFormat>,
    /// The fields of a record that hold its text; dots reach into nested records.
    pub text_field: FieldNames,
    /// A Jinja template that makes the text from a record's fields, in place of `text_field`.
    pub text_template: Option<String>,
    /// Whether quotes in CSV and TSV enclose cells, or are part of the text.
    pub quoting: Quoting,
    /// Conditions such as `score>=3`, all of which a record must meet.
    pub r#where: Vec<String>,
    /// Divides plain text into documents.
    pub separator: Option<String>,
    /// Keeps carriage returns in plain text, which otherwise read as line feeds.
    pub keep_cr: bool,
    /// A label such as `windows-1252`; UTF-8 if `None`. A byte-order mark overrides it.
    pub encoding: Option<String>,
    /// What a bad record or a damaged file does.
    pub on_error: OnError,
    /// Keeps empty and null texts, which are otherwise dropped and counted.
    pub keep_empty: bool,
    /// Writes a loss mask, which is 0 for padding and for each record's `no_loss_ranges`.
    pub loss_mask: bool,
    /// Fields whose text is masked, and goes before the text; with `chat`, the user's turn.
    pub prompt_field: Option<FieldNames>,
    /// A Jinja template that makes the prompt, in place of `prompt_field`.
    pub prompt_template: Option<String>,
    /// Renders conversations with the tokenizer's chat template, and masks all but the replies.
    pub chat: bool,
    /// The same with the template in this file, or with the tokenizer's template of this name.
    pub chat_template: Option<PathBuf>,
    /// Variables for the chat template, each as `NAME=VALUE`.
    pub template_arg: Vec<String>,
    /// Which tokens of conversations and of prompts are trained on.
    pub train_on: TrainOn,
    /// A longer record stops the run.
    pub max_document_bytes: u64,
}

impl Default for Reading {
    fn default() -> Self {
        Self {
            include: Vec::new(),
            exclude: Vec::new(),
            input_format: None,
            text_field: TEXT_FIELD.into(),
            text_template: None,
            quoting: Quoting::default(),
            r#where: Vec::new(),
            separator: None,
            keep_cr: false,
            encoding: None,
            on_error: OnError::default(),
            keep_empty: false,
            loss_mask: false,
            prompt_field: None,
            prompt_template: None,
            chat: false,
            chat_template: None,
            template_arg: Vec::new(),
            train_on: TrainOn::default(),
            max_document_bytes: 1 << 30,
        }
    }
}

/// How texts are changed, and which are kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Cleaning {
    /// Applied in this order.
    pub clean: Vec<Clean>,
    /// Drops a document that has fewer words after cleaning.
    pub min_words: u64,
    /// Drops a document that has fewer tokens after cleaning, not counting its frame.
    pub min_tokens: u64,
    /// Stops reading `inputs` after so many documents.
    pub max_documents: Option<u64>,
    /// Stops reading `inputs` before the document that would pass so many tokens, frames included.
    pub max_tokens: Option<u64>,
}

/// How much is held out for validation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Val {
    /// At least so many tokens, in whole documents or rows.
    Tokens(u64),
    /// A share from 0, which holds nothing out, to below 1.
    Fraction(f64),
}

/// Which token goes before or after each document.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FrameToken {
    /// What the model's makers put there in plain text.
    Auto,
    /// No token.
    None,
    /// The token that the tokenizer's files declare for this end.
    Declared,
    /// The token with this text.
    Token(String),
}

impl From<&str> for FrameToken {
    /// Reads `auto`, `none` and `declared` as those choices, and all else as a token.
    fn from(word: &str) -> Self {
        match word.to_ascii_lowercase().as_str() {
            "auto" => Self::Auto,
            "none" => Self::None,
            "declared" => Self::Declared,
            _ => Self::Token(word.into()),
        }
    }
}
