//! The flags. Help, the manual page and completions all come from here.

use std::num::NonZeroU16;
use std::ops::Range;
use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::cluster::args::TaskArgs;
use super::request::{BuildArgs, ConvertArgs};
use super::train::TrainArgs;
use crate::Split;
use crate::base::options::values::{choice, count};
use crate::job::Dtype;

const EXAMPLES: &str = "Examples:
  tokmill build corpus/ -o data --val 0.005
  tokmill build 'web/*.jsonl.zst' -o data -t EleutherAI/pythia-70m --shard-tokens 100M
  tokmill build hf://datasets/Skylion007/openwebtext -o data --max-tokens 1B
  tokmill build repo/ -o data --include '*.py' --exclude tests
  tokmill build book.txt -o data --val 0.1 --split-by tail
  tokmill build chats.jsonl -o data --chat -t HuggingFaceTB/SmolLM2-135M-Instruct --preset trl --context 2048
  tokmill build crawl/ -o data --filter gopher-quality --dedup near --decontaminate test.jsonl
  tokmill build --recipe mix.toml
  tokmill build 'web/*.zst' -o data --shard-tokens 1B --engine slurm -j 8 --time 4:00:00
  tokmill convert data -o data-mds -f mds --seq-len 2048
  tokmill train-tokenizer corpus/ -o vocabulary --vocab-size 32768
  tokmill inspect data --document 0
  tokmill inspect data --dropped near_duplicate
  tokmill search data 'to be or not'
  tokmill verify data
  tokmill report data -o report.html";

const BUILD_EXAMPLES: &str = "Examples:
  tokmill build corpus/ -o data --val 0.005
  tokmill build chats.jsonl -o data --chat -t MODEL --preset trl --context 2048

--help shows all flags, such as those for filters, shards and clusters.";

/// The flags that `build -h` shows.
const USUAL_FLAGS: [&str; 15] = [
    "inputs",
    "output",
    "preset",
    "recipe",
    "text_field",
    "chat",
    "tokenizer",
    "val",
    "context",
    "format",
    "threads",
    "memory",
    "dry_run",
    "overwrite",
    "help",
];

/// A flag of `build` or `plan`, whose recipe can name the output.
fn for_build(arg: clap::Arg) -> clap::Arg {
    let id = arg.get_id().as_str();
    let (is_usual, is_output) = (USUAL_FLAGS.contains(&id), id == "output");
    let arg = arg.hide_short_help(!is_usual);
    if is_output { arg.required(false).required_unless_present("recipe") } else { arg }
}

/// Turns raw text corpora into token files that language-model trainers load directly
#[derive(Parser)]
#[command(name = "tokmill", version, after_help = EXAMPLES, max_term_width = 100)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Tokenize, split and shuffle text into a dataset
    #[command(after_help = BUILD_EXAMPLES, after_long_help = EXAMPLES)]
    #[command(args_override_self = true, mut_args = for_build)]
    Build(Box<BuildArgs>),
    /// Write tokenized datasets in another format, split, order or packing; several are merged
    #[command(args_override_self = true)]
    Convert(Box<ConvertArgs>),
    /// Train a vocabulary of byte-level BPE on text
    #[command(args_override_self = true)]
    TrainTokenizer(Box<TrainArgs>),
    /// Show what a dataset holds, a document or token of it, or what was dropped
    Inspect(InspectArgs),
    /// Find the documents of a dataset that have a text
    Search(SearchArgs),
    /// Check every file of a dataset against its manifest
    Verify(VerifyArgs),
    /// Write an HTML page that shows what a dataset holds
    Report(ReportArgs),
    /// Save the plan of a build for a scheduler of your own, or show how far its tasks have got
    #[command(args_override_self = true, mut_args = for_build)]
    Plan(Box<BuildArgs>),
    /// Run one task of a plan
    Task(TaskArgs),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the manual page, as roff
    Man,
}

#[derive(clap::Args)]
pub(crate) struct DatasetArgs {
    /// A folder that tokmill wrote; or a folder, file or glob of token files from another program
    #[arg(value_name = "DATASET")]
    pub path: PathBuf,
    /// The tokenizer, if there is no manifest
    #[arg(short, long, value_name = "NAME")]
    pub tokenizer: Option<String>,
    /// Its split pattern, if it is a rank file that tokmill does not know
    #[arg(long, value_name = "REGEX", requires = "tokenizer")]
    pub pattern: Option<String>,
    /// A special token of that rank file, as TEXT or TEXT=ID; repeatable
    #[arg(long, value_name = "TEXT[=ID]", requires = "tokenizer")]
    pub special_token: Vec<crate::job::SpecialToken>,
    /// The type of the ids, if nothing records it
    #[arg(long, value_name = "TYPE", value_parser = choice::<Dtype>(), ignore_case = true)]
    pub dtype: Option<Dtype>,
}

#[derive(clap::Args)]
pub(crate) struct InspectArgs {
    #[command(flatten)]
    pub dataset: DatasetArgs,
    /// The split to look in [default: train]
    #[arg(long, value_parser = choice::<Split>(), ignore_case = true)]
    pub split: Option<Split>,
    /// Decode the document at this place, from 0, and show where it came from
    #[arg(long, value_name = "N", value_parser = count, group = "shown")]
    pub document: Option<u64>,
    /// Decode the token at this position, from 0, with its surroundings and source
    #[arg(long, value_name = "N", value_parser = count, group = "shown")]
    pub token: Option<u64>,
    /// Decode the documents in the row at this place, from 0, and show where each came from
    #[arg(long, value_name = "N", value_parser = count, group = "shown")]
    pub row: Option<u64>,
    /// The same for the tokens from position A up to B, without B
    #[arg(long, value_name = "A..B", value_parser = super::span::parse, group = "shown")]
    pub tokens: Option<Range<u64>>,
    /// List the dropped records, or those of one reason, with file, line and what each matched
    #[arg(long, value_name = "REASON", group = "shown", conflicts_with = "split")]
    pub dropped: Option<Option<String>>,
    /// Whether --document shows its tokens and masked spans in colour
    #[arg(long, value_name = "WHEN", default_value = "auto", ignore_case = true)]
    pub color: clap::ColorChoice,
    /// Print JSON, with the exact text; for --dropped, JSON Lines
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub(crate) struct SearchArgs {
    #[command(flatten)]
    pub dataset: DatasetArgs,
    /// The exact text, which may begin and end inside tokens. Put -- before one that begins with a dash
    #[arg(value_name = "TEXT")]
    pub text: String,
    /// The split to look in [default: all]
    #[arg(long, value_parser = choice::<Split>(), ignore_case = true)]
    pub split: Option<Split>,
    /// How many threads search [default: all cores]
    #[arg(short = 'j', long, value_name = "N")]
    pub threads: Option<NonZeroU16>,
    /// Print JSON Lines
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub(crate) struct VerifyArgs {
    #[command(flatten)]
    pub dataset: DatasetArgs,
    /// Also read a sample of the documents from the inputs again, and compare their ids
    #[arg(long)]
    pub source: bool,
    /// Show no progress
    #[arg(short, long)]
    pub quiet: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub(crate) struct ReportArgs {
    #[command(flatten)]
    pub dataset: DatasetArgs,
    /// The page to write. It replaces an earlier report, and no other file
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    pub output: PathBuf,
}
