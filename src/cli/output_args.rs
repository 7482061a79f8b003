//! The flags that `build` and `convert` share.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::cluster::args::EngineArgs;
use super::values::{choice, count, set, size, val};
use crate::Config;
use crate::job::{Dedup, Dtype, Format, LongChats, Pack, Shuffle, SplitBy, Tail, TrainOn, Val};

#[derive(Clone, clap::Args)]
pub(crate) struct OutputArgs {
    /// The folder to write to, or a URL that begins with s3://, gs://, az:// or abfss://
    #[arg(short, long, value_name = "FOLDER", required = true)]
    output: Option<PathBuf>,

    /// exact keeps only the first of the documents that have the same cleaned text [default: none]
    ///
    /// It holds across all sources. A text that came as validation is left out of training.
    #[arg(long, value_name = "HOW", value_parser = choice::<Dedup>(), ignore_case = true, help_heading = "Mixing")]
    dedup: Option<Dedup>,

    /// What to hold out for validation: a share such as 0.5%, or tokens such as 100M
    #[arg(long, value_name = "AMOUNT", value_parser = val, allow_negative_numbers = true, help_heading = "Splitting and shuffling")]
    val: Option<Val>,
    /// A corpus's own validation input, in place of --val; repeatable
    #[arg(long, value_name = "INPUT", help_heading = "Splitting and shuffling")]
    val_input: Vec<String>,
    /// How --val is chosen [default: document]
    ///
    /// document goes by a hash of each text, so copies stay together, the seed has no part, and a
    /// fraction keeps its texts as the corpus grows. tail takes the last tokens, for one long text.
    /// sequence takes whole rows. numpy gives the split and order of datasets.train_test_split for
    /// the seed.
    #[arg(long, value_name = "RULE", value_parser = choice::<SplitBy>(), ignore_case = true, help_heading = "Splitting and shuffling")]
    split_by: Option<SplitBy>,
    /// What is shuffled, uniformly over the whole corpus [default: documents; none for convert]
    #[arg(long, value_name = "WHAT", value_parser = choice::<Shuffle>(), ignore_case = true, help_heading = "Splitting and shuffling")]
    shuffle: Option<Shuffle>,
    /// Decides the order [default: 0]
    #[arg(long, value_name = "N", help_heading = "Splitting and shuffling")]
    seed: Option<u64>,

    /// The model's context length, from which the length of rows follows
    ///
    /// A row has one token more in the formats whose trainers take the last label from it.
    #[arg(long, value_name = "N", value_parser = count, help_heading = "Rows")]
    context: Option<u64>,
    /// Pack documents into rows of exactly so many tokens
    ///
    /// convert keeps the rows of its inputs, unless this is another length, or 0 for none.
    #[arg(long, value_name = "N", value_parser = count, help_heading = "Rows")]
    seq_len: Option<u64>,
    /// How documents are put into rows [default: concat]
    ///
    /// concat cuts them wherever a row ends. best-fit keeps them whole, several to a row, and pad
    /// one to a row; both cut only those that are longer than a row.
    #[arg(long, value_name = "HOW", value_parser = choice::<Pack>(), ignore_case = true, help_heading = "Rows")]
    pack: Option<Pack>,
    /// What becomes of conversations that are longer than a row [default: drop, up to 5% of them]
    ///
    /// trim ends each with the last whole reply that fits. With neither, the run stops if over 5% of
    /// the conversations are too long.
    #[arg(long, value_name = "ACTION", value_parser = choice::<LongChats>(), ignore_case = true, help_heading = "Rows")]
    long_chats: Option<LongChats>,
    /// What becomes of a last, short row or chunk [default: drop]
    #[arg(long, value_name = "ACTION", value_parser = choice::<Tail>(), ignore_case = true, help_heading = "Rows")]
    tail: Option<Tail>,
    /// The text of the token to pad with [default: the declared pad token, or else EOS]
    #[arg(long, value_name = "TOKEN", help_heading = "Rows")]
    pad: Option<String>,
    /// Write a loss mask that leaves out padding and each record's no_loss_ranges
    #[arg(long, help_heading = "Rows")]
    loss_mask: bool,
    /// Which tokens of conversations and prompts are trained on [default: replies]
    ///
    /// all needs no loss mask, and so suits trainers that read none.
    #[arg(long, value_name = "WHAT", value_parser = choice::<TrainOn>(), ignore_case = true, help_heading = "Rows")]
    train_on: Option<TrainOn>,

    /// The layout of the data files; text, jsonl and text-parquet are untokenized [default: bin]
    #[arg(short, long, value_parser = choice::<Format>(), ignore_case = true, help_heading = "Writing")]
    format: Option<Format>,
    /// The integer type of ids [default: the format's own]
    ///
    /// For convert, also the type of inputs that do not record theirs.
    #[arg(long, value_name = "TYPE", value_parser = choice::<Dtype>(), ignore_case = true, help_heading = "Writing")]
    dtype: Option<Dtype>,
    /// Tokens in each file, such as 100M [default: the format's own size]
    #[arg(long, value_name = "COUNT", value_parser = count, help_heading = "Writing")]
    shard_tokens: Option<u64>,
    /// A prefix for the names of the data files
    #[arg(long, value_name = "PREFIX", help_heading = "Writing")]
    name: Option<String>,

    /// Threads to use; the output is the same for any number [default: all cores]
    #[arg(short = 'j', long, value_name = "N", help_heading = "Running")]
    threads: Option<NonZeroUsize>,
    /// The most memory to use, such as 8G [default: half of it]
    ///
    /// The output is the same for any.
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Running")]
    memory: Option<u64>,
    /// Where unfinished work is kept [default: in the output folder; for a URL, the current one]
    #[arg(long, value_name = "FOLDER", help_heading = "Running")]
    work_dir: Option<PathBuf>,
    /// Estimate the tokens, disk and time from a sample, and write nothing
    #[arg(long, help_heading = "Running")]
    dry_run: bool,
    /// Replace a dataset that is already in the folder
    #[arg(long, help_heading = "Running")]
    overwrite: bool,
    /// Show no progress
    #[arg(short, long, help_heading = "Running")]
    quiet: bool,
    /// Print the summary as JSON
    #[arg(long, help_heading = "Running")]
    json: bool,
}

/// A job, and how to show it.
pub(crate) struct Request {
    pub config: Config,
    pub engine: EngineArgs,
    pub is_dry: bool,
    pub is_quiet: bool,
    pub as_json: bool,
}

impl Request {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            engine: EngineArgs::default(),
            is_dry: false,
            is_quiet: false,
            as_json: false,
        }
    }
}

impl OutputArgs {
    /// Overrides `request` by each flag that was given.
    pub fn apply(self, Request { config, is_dry, is_quiet, as_json, .. }: &mut Request) {
        *is_dry |= self.dry_run;
        *is_quiet |= self.quiet;
        *as_json |= self.json;
        config.overwrite |= self.overwrite;
        set(&mut config.output, self.output);
        set(&mut config.threads, self.threads);
        set(&mut config.memory, self.memory);
        set(&mut config.work_dir, self.work_dir);
        let settings = &mut config.settings;
        if !self.val_input.is_empty() {
            // In place of a preset's share.
            (settings.val, settings.val_input) = (Val::Fraction(0.0), self.val_input);
        }
        set(&mut settings.dedup, self.dedup);
        set(&mut settings.val, self.val);
        set(&mut settings.split_by, self.split_by);
        set(&mut settings.shuffle, self.shuffle);
        set(&mut settings.seed, self.seed);
        // Each takes the place of a recipe's or a preset's other.
        if self.context.is_some() || self.seq_len.is_some() {
            (settings.context, settings.seq_len) = (self.context, self.seq_len);
        }
        set(&mut settings.reading.train_on, self.train_on);
        set(&mut settings.pack, self.pack);
        set(&mut settings.long_chats, self.long_chats);
        set(&mut settings.tail, self.tail);
        set(&mut settings.pad, self.pad);
        settings.reading.loss_mask |= self.loss_mask;
        set(&mut settings.format, self.format);
        set(&mut settings.dtype, self.dtype);
        set(&mut settings.shard_tokens, self.shard_tokens);
        set(&mut settings.name, self.name);
    }
}
