//! The flags. Help, the manual page and completions all come from here.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::values::{Step, choice, count, fraction, size, step, unescaped};
use crate::config::{
    Dtype, Format, InputFormat, OnError, Preset, Shuffle, SpecialText, SplitBy, Val,
};
use crate::{Config, Split};

const EXAMPLES: &str = "Examples:
  tokmill build corpus/ -o data --val 0.005
  tokmill build 'web/*.jsonl.zst' -o data -t EleutherAI/pythia-70m --shard-tokens 100M
  tokmill build hf://datasets/Skylion007/openwebtext -o data --max-tokens 1B
  tokmill build repo/ -o data --include '*.py' --exclude tests
  tokmill build book.txt -o data --val 0.1 --split-by tail
  tokmill inspect data --document 0
  tokmill verify data";

/// Turns raw text corpora into token files that language-model trainers load directly
#[derive(Parser)]
#[command(name = "tokmill", version, after_help = EXAMPLES, max_term_width = 100)]
pub(super) struct Args {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Tokenize, split and shuffle text into a dataset
    #[command(after_help = EXAMPLES, args_override_self = true)]
    Build(Box<BuildArgs>),
    /// Show what a dataset holds, or decode a document or token of it
    Inspect(InspectArgs),
    /// Check every file of a dataset against its manifest
    Verify {
        /// The dataset's folder
        folder: PathBuf,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the manual page, as roff
    Man,
}

#[derive(clap::Args)]
pub(super) struct BuildArgs {
    /// Files, folders, globs, URLs, @FILE for a list of them, or - for standard input
    ///
    /// JSON Lines, JSON, Parquet, Arrow, CSV, TSV or plain text; plain, gzip, zstd, xz or bzip2; also
    /// in tar and zip archives. A URL begins with https://, s3://, gs://, az:// or hf://datasets/.
    /// Inputs are read in the given order, and in byte order of their paths within a folder or glob.
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<String>,
    /// The folder to write to
    #[arg(short, long, value_name = "FOLDER")]
    output: PathBuf,
    /// Defaults that do the job of a well-known script; other flags override them
    ///
    /// declutr is --clean whitespace,lowercase --shuffle none -f text --on-error skip.
    #[arg(long, value_name = "NAME", value_parser = choice::<Preset>(), ignore_case = true)]
    preset: Option<Preset>,

    /// Read only these files of folders and archives, such as '*.py'; repeatable
    ///
    /// A glob matches at any depth and in any letter case. A file of unknown kind that it names is
    /// read as plain text.
    #[arg(long, value_name = "GLOB", help_heading = "Reading")]
    include: Vec<String>,
    /// Leave out these files or folders of folders and archives; repeatable
    #[arg(long, value_name = "GLOB", help_heading = "Reading")]
    exclude: Vec<String>,
    /// How inputs hold their documents [default: by extension; jsonl for a pipe]
    ///
    /// jsonl is a JSON object a line, text is a document a file, and lines is a document a line.
    #[arg(long, value_name = "FORMAT", value_parser = choice::<InputFormat>(), ignore_case = true, help_heading = "Reading")]
    input_format: Option<InputFormat>,
    /// The field or column that holds the text; dots reach into nested records [default: text]
    #[arg(long, value_name = "FIELD", help_heading = "Reading")]
    text_field: Option<String>,
    /// Divide plain text into documents at this text
    ///
    /// Write \n for a line break, \t for a tab and \\ for a backslash.
    #[arg(long, value_name = "TEXT", value_parser = unescaped, allow_hyphen_values = true, help_heading = "Reading")]
    separator: Option<String>,
    /// Keep carriage returns in plain text, where CRLF and CR otherwise read as LF
    #[arg(long, help_heading = "Reading")]
    keep_cr: bool,
    /// The encoding, such as windows-1252 [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_name = "LABEL", help_heading = "Reading")]
    encoding: Option<String>,
    /// What a bad record or damaged file does [default: fail]
    ///
    /// skip counts each one in the manifest and lists it in .tokmill/skipped.jsonl.
    #[arg(long, value_name = "ACTION", value_parser = choice::<OnError>(), ignore_case = true, help_heading = "Reading")]
    on_error: Option<OnError>,
    /// Keep empty and null texts, which are otherwise dropped and counted
    #[arg(long, help_heading = "Reading")]
    keep_empty: bool,
    /// Stop at a longer record than this [default: 1G]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Reading")]
    max_document_bytes: Option<u64>,

    /// Keep records for which this holds, such as 'score>=3' or 'language==en'; repeatable
    ///
    /// It compares a field with a number, true, false or a string by ==, !=, <, <=, > or >=. A
    /// record with no value there is dropped, and counted apart.
    #[arg(long, value_name = "CONDITION", help_heading = "Cleaning and filters")]
    r#where: Vec<String>,
    /// Change each text by these steps, in order and with commas between [default: none]
    ///
    /// trim strips both ends, blank-lines reduces three or more line feeds to two, whitespace makes
    /// each run of it one space, and lowercase is as in Python.
    #[arg(long, value_name = "STEPS", value_parser = step(), value_delimiter = ',', ignore_case = true, help_heading = "Cleaning and filters")]
    clean: Vec<Step>,
    /// Keep documents of at least so many words, after cleaning
    #[arg(long, value_name = "COUNT", value_parser = count, help_heading = "Cleaning and filters")]
    min_words: Option<u64>,
    /// Keep documents of at least so many tokens, after cleaning and without BOS and EOS
    #[arg(long, value_name = "COUNT", value_parser = count, help_heading = "Cleaning and filters")]
    min_tokens: Option<u64>,
    /// Stop reading after so many documents that pass the filters
    #[arg(long, value_name = "COUNT", value_parser = count, help_heading = "Cleaning and filters")]
    max_documents: Option<u64>,
    /// Stop reading before the document that would pass so many tokens, with BOS and EOS
    #[arg(long, value_name = "COUNT", value_parser = count, help_heading = "Cleaning and filters")]
    max_tokens: Option<u64>,

    /// gpt2, cl100k_base, o200k_base, a tokenizer.json, its folder, or a hub id [default: gpt2]
    ///
    /// The first three are built in. A hub id such as EleutherAI/pythia-70m may end in @REVISION.
    #[arg(short, long, value_name = "NAME", help_heading = "Tokenizing")]
    tokenizer: Option<String>,
    /// What goes before each document: auto, none, declared, or a token's text [default: auto]
    ///
    /// auto keeps what the tokenizer's own template puts there.
    #[arg(long, value_name = "TOKEN", help_heading = "Tokenizing")]
    bos: Option<String>,
    /// What goes after each document: auto, none, declared, or a token's text [default: auto]
    ///
    /// auto keeps what the tokenizer's own template puts there; if that is nothing, it adds the
    /// declared EOS.
    #[arg(long, value_name = "TOKEN", help_heading = "Tokenizing")]
    eos: Option<String>,
    /// What a special token that a document quotes becomes [default: text]
    #[arg(long, value_name = "AS", value_parser = choice::<SpecialText>(), ignore_case = true, help_heading = "Tokenizing")]
    special_text: Option<SpecialText>,

    /// The fraction to hold out for validation, such as 0.005 or 0.5% [default: 0]
    #[arg(long, value_name = "FRACTION", value_parser = fraction, allow_negative_numbers = true, help_heading = "Splitting and shuffling")]
    val: Option<f64>,
    /// A corpus's own validation input, in place of --val; repeatable
    #[arg(long, value_name = "INPUT", help_heading = "Splitting and shuffling")]
    val_input: Vec<String>,
    /// How --val is chosen [default: document]
    ///
    /// document goes by a hash of each text, so copies stay together and the split holds for any
    /// seed and as the corpus grows. tail takes the last tokens, for one long text.
    #[arg(long, value_name = "RULE", value_parser = choice::<SplitBy>(), ignore_case = true, help_heading = "Splitting and shuffling")]
    split_by: Option<SplitBy>,
    /// What is shuffled, uniformly over the whole corpus [default: documents]
    #[arg(long, value_name = "WHAT", value_parser = choice::<Shuffle>(), ignore_case = true, help_heading = "Splitting and shuffling")]
    shuffle: Option<Shuffle>,
    /// Decides the order [default: 0]
    #[arg(long, value_name = "N", help_heading = "Splitting and shuffling")]
    seed: Option<u64>,

    /// The layout of the data files; text and jsonl are untokenized [default: bin]
    #[arg(short, long, value_parser = choice::<Format>(), ignore_case = true, help_heading = "Writing")]
    format: Option<Format>,
    /// The integer type of ids [default: the narrowest that fits]
    #[arg(long, value_name = "TYPE", value_parser = choice::<Dtype>(), ignore_case = true, help_heading = "Writing")]
    dtype: Option<Dtype>,
    /// Tokens in each file, such as 100M [default: one file a split]
    #[arg(long, value_name = "COUNT", value_parser = count, help_heading = "Writing")]
    shard_tokens: Option<u64>,
    /// A prefix for the names of the data files
    #[arg(long, value_name = "PREFIX", help_heading = "Writing")]
    name: Option<String>,

    /// Threads to use; the output is the same for any number [default: all cores]
    #[arg(short = 'j', long, value_name = "N", help_heading = "Running")]
    threads: Option<NonZeroUsize>,
    /// Replace a dataset that is already in the folder
    #[arg(long, help_heading = "Running")]
    overwrite: bool,
    /// Show no progress
    #[arg(short, long, help_heading = "Running")]
    pub quiet: bool,
    /// Print the summary as JSON
    #[arg(long, help_heading = "Running")]
    pub json: bool,
}

impl BuildArgs {
    /// The defaults, overridden by any preset and then by each flag that was given.
    pub fn into_config(self) -> Config {
        fn set<T>(setting: &mut T, flag: Option<impl Into<T>>) {
            if let Some(value) = flag {
                *setting = value.into();
            }
        }

        let mut config = Config::new(self.inputs, self.output);
        config.threads = self.threads;
        config.overwrite = self.overwrite;

        if let Some(preset) = self.preset {
            preset.apply(&mut config.settings);
        }

        let reading = &mut config.settings.reading;
        (reading.include, reading.exclude, reading.r#where) =
            (self.include, self.exclude, self.r#where);
        set(&mut reading.input_format, self.input_format);
        set(&mut reading.text_field, self.text_field);
        set(&mut reading.separator, self.separator);
        set(&mut reading.encoding, self.encoding);
        set(&mut reading.on_error, self.on_error);
        set(&mut reading.max_document_bytes, self.max_document_bytes);
        reading.keep_cr |= self.keep_cr;
        reading.keep_empty |= self.keep_empty;

        let cleaning = &mut config.settings.cleaning;
        if !self.clean.is_empty() {
            cleaning.clean = self.clean.into_iter().flatten().collect();
        }
        set(&mut cleaning.min_words, self.min_words);
        set(&mut cleaning.min_tokens, self.min_tokens);
        set(&mut cleaning.max_documents, self.max_documents);
        set(&mut cleaning.max_tokens, self.max_tokens);

        let settings = &mut config.settings;
        set(&mut settings.tokenizer, self.tokenizer);
        set(&mut settings.bos, self.bos.as_deref());
        set(&mut settings.eos, self.eos.as_deref());
        set(&mut settings.special_text, self.special_text);
        set(&mut settings.val, self.val.map(Val::Fraction));
        set(&mut settings.split_by, self.split_by);
        set(&mut settings.shuffle, self.shuffle);
        set(&mut settings.seed, self.seed);
        set(&mut settings.format, self.format);
        set(&mut settings.dtype, self.dtype);
        set(&mut settings.shard_tokens, self.shard_tokens);
        set(&mut settings.name, self.name);
        settings.val_input = self.val_input;
        config
    }
}

#[derive(clap::Args)]
pub(super) struct InspectArgs {
    /// The dataset's folder
    pub folder: PathBuf,
    /// The split to look in [default: train]
    #[arg(long, value_parser = choice::<Split>(), ignore_case = true)]
    pub split: Option<Split>,
    /// Decode the document at this place, from 0, and show where it came from
    #[arg(long, value_name = "N", value_parser = count, conflicts_with = "token")]
    pub document: Option<u64>,
    /// Decode the token at this position, from 0, with its surroundings and source
    #[arg(long, value_name = "N", value_parser = count)]
    pub token: Option<u64>,
    /// Print JSON, with the exact text
    #[arg(long)]
    pub json: bool,
}
