//! The table of all settings that decide a dataset's bytes.

use serde::{Deserialize, Serialize};

use super::{
    Cleaning, Dedup, Dtype, Format, LongChats, Pack, Reading, Shuffle, Source, SpecialText,
    SpecialToken, SplitBy, Tail, Trainer,
};
use crate::base::options::options;
#[cfg(feature = "cli")]
use crate::base::options::{flags::flag_value, values};

options! {
    /// All that decides a dataset's bytes. The manifest records it, in the order of these fields.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(default, rename_all = "kebab-case")]
    #[non_exhaustive]
    pub struct Settings {
        /// Files, folders, globs, URLs, @FILE for a list of them, or - for standard input
        ///
        /// JSON Lines, JSON, Parquet, Arrow, CSV, TSV, WET or plain text; plain, gzip, zstd, xz or bzip2; also
        /// in tar and zip archives. A URL begins with https://, s3://, gs://, az:// or hf://datasets/.
        /// Inputs are read in the given order, and in byte order of their paths within a folder or glob.
        pub inputs: Vec<String> => [None, "INPUT", long(None), required_unless_present("recipe")],
        /// How the inputs are read.
        #[serde(flatten)]
        pub reading: Reading => nested,
        /// How texts are changed, and which are kept.
        #[serde(flatten)]
        pub cleaning: Cleaning => nested,
        /// The parts of a mix, in place of `inputs`. `reading` and `cleaning` are then for `val_input`.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub sources: Vec<Source>,
        /// The training tokens that a recipe's weights share out [default: the most that repeats nothing]
        pub total_tokens: Option<u64> => [Mixing, "COUNT"],
        /// Keep only the first of documents that are the same (exact) or similar (near) [default: none]
        ///
        /// It holds across all sources. A text that came as validation is left out of training.
        pub dedup: Dedup => [Mixing, "HOW"],
        /// How similar a near copy is: the Jaccard similarity of word 5-grams, from 0.5 [default: 0.8]
        #[serde(skip_serializing_if = "Option::is_none")]
        pub similarity: Option<f64> => [Mixing, "SHARE"],
        /// Drop the documents that have an item of this benchmark, which is any input; repeatable
        ///
        /// It holds across all sources, but leaves --val-input whole. Each record is an item, and so is
        /// each line of plain text. Case, punctuation and line breaks do not matter.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub decontaminate: Vec<String> => [Mixing, "INPUT"],
        /// A field of the benchmarks to search for; repeatable [default: every text in a record]
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub benchmark_field: Vec<String> => [Mixing, "FIELD"],
        /// Leave out the texts that this earlier dataset trained on; repeatable
        ///
        /// Its validation texts never become training. The datasets that it was built after count too.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub after: Vec<String> => [Mixing, "DATASET"],
        /// A built-in name, a tokenizer's file or folder, or a hub id [default: gpt2]
        ///
        /// gpt2, cl100k_base, o200k_base and o200k_harmony are built in, and char has a token for each character of the input. A file is a
        /// tokenizer.json, a tiktoken rank file, a SentencePiece model, a tekken.json, a vocab.txt, or a
        /// vocab.json beside its merges.txt. A hub id such as EleutherAI/pythia-70m may end in @REVISION.
        pub tokenizer: String = "gpt2".into() => [Tokenizing, "NAME", short('t')],
        /// How a rank file that tokmill does not know splits text
        ///
        /// A regular expression, or one of gpt2, cl100k, o200k, llama3, qwen, tekken and nanochat.
        pub pattern: Option<String> => [Tokenizing, "REGEX"],
        /// A special token of a rank file, as TEXT or TEXT=ID; repeatable
        ///
        /// With no id, a token gets the id after that of the token before it. The first gets the id after the
        /// vocabulary's highest.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub special_token: Vec<SpecialToken> => [Tokenizing, "TEXT[=ID]"],
        /// For `convert`: the tokenizer that each document is encoded with anew. `pattern`,
        /// `special_token`, `bos` and `eos` are then for this one.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub retokenize: Option<String>,
        /// What goes before each document: auto, none, declared, or a token's text [default: auto]
        ///
        /// auto adds what the model's makers put there.
        pub bos: FrameToken = FrameToken::Auto => [Tokenizing, "TOKEN"],
        /// What goes after each document: auto, none, declared, or a token's text [default: auto]
        ///
        /// auto adds what the model's makers put between documents. For a chat model, that is not the
        /// declared EOS, which ends a turn.
        pub eos: FrameToken = FrameToken::Auto => [Tokenizing, "TOKEN"],
        /// The text of the token to pad with [default: the declared pad token, or else EOS]
        pub pad: Option<String> => [Rows, "TOKEN"],
        /// What a special token that a document quotes becomes [default: text]
        pub special_text: SpecialText => [Tokenizing, "AS"],
        /// What to hold out for validation: a share such as 0.5%, or tokens such as 100M
        pub val: Val = Val::Fraction(0.0) => [Splitting, "AMOUNT"],
        /// A corpus's own validation input, in place of --val; repeatable
        pub val_input: Vec<String> => [Splitting, "INPUT"],
        /// Give each source of a mix validation files of its own, named for it
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        pub val_per_source: bool => [Splitting],
        /// How --val is chosen [default: document]
        ///
        /// document goes by a hash of each text, so copies stay together, the seed has no part, and a
        /// fraction keeps its texts as the corpus grows. tail takes the last tokens, for one long text.
        /// sequence takes whole rows. numpy gives the split and order of datasets.train_test_split for
        /// the seed.
        pub split_by: SplitBy => [Splitting, "RULE"],
        /// What is shuffled, uniformly over the whole corpus [default: documents; none for convert]
        pub shuffle: Shuffle => [Splitting, "WHAT"],
        /// Decides the order [default: 0]
        pub seed: u64 => [Splitting, "N", value_parser(clap::value_parser!(u64))],
        /// The trainer that the dataset is for. Set it with [`Trainer::apply`].
        pub trainer: Option<Trainer>,
        /// The model's context length, from which the length of rows follows
        ///
        /// A row has one token more in the formats whose trainers take the last label from it.
        pub context: Option<u64> => [Rows, "N"],
        /// Pack documents into rows of exactly so many tokens
        ///
        /// convert keeps the rows of its inputs, unless this is another length, or 0 for none.
        pub seq_len: Option<u64> => [Rows, "N"],
        /// How documents are put into rows [default: concat]
        ///
        /// concat cuts them wherever a row ends. best-fit keeps them whole, several to a row, and pad
        /// one to a row; both cut only those that are longer than a row.
        pub pack: Option<Pack> => [Rows, "HOW"],
        /// What becomes of conversations that are longer than a row [default: drop, up to 5% of them]
        ///
        /// trim ends each with the last whole reply that fits. With neither, the run stops if over 5% of
        /// the conversations are too long.
        pub long_chats: Option<LongChats> => [Rows, "ACTION"],
        /// What becomes of a last, short row or chunk [default: drop]
        pub tail: Tail => [Rows, "ACTION"],
        /// The layout of the data files; text, jsonl and text-parquet are untokenized [default: bin]
        pub format: Format => [Writing, "FORMAT", short('f')],
        /// The integer type of ids [default: the format's own]
        ///
        /// For convert, also the type of inputs that do not record theirs.
        pub dtype: Option<Dtype> => [Writing, "TYPE"],
        /// Tokens in each file, such as 100M [default: the format's own size]
        pub shard_tokens: Option<u64> => [Writing, "COUNT"],
        /// A name to put into the names of the data files
        pub name: Option<String> => [Writing, "PREFIX"],
    }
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

#[cfg(feature = "cli")]
flag_value!(FrameToken, [String], |arg| arg, |words| words[0].as_str().into());
#[cfg(feature = "cli")]
flag_value!(Val, |arg| arg.value_parser(parse_val).allow_negative_numbers(true));

/// A fraction, or a count of tokens. 1 and 5.0 are meant as fractions, if wrong ones.
#[cfg(feature = "cli")]
fn parse_val(text: &str) -> Result<Val, String> {
    match values::count(text) {
        Ok(tokens @ 2..) if !text.contains('.') || text.contains(char::is_alphabetic) => {
            Ok(Val::Tokens(tokens))
        }
        _ => values::fraction(text).map(Val::Fraction),
    }
}
