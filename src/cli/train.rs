//! The flags of `train-tokenizer`, and its summary.

use clap::{ArgMatches, Command, FromArgMatches};
use indicatif::DecimalBytes;
use serde_json::{Map, Value, json};

use super::jobs::Report;
use super::summary::table;
use crate::base::options::flags::{Flag, Options};
use crate::base::options::options;
use crate::base::progress::Progress;
use crate::base::terminal;
use crate::base::words::{counted, grouped, quoted, shell_word, some_of};
use crate::engine::train;
use crate::job::{FrameToken, SpecialToken};
use crate::{Error, Result, TrainedTokenizer, TrainingConfig};

/// The flags for reading and cleaning that need a tokenizer, or that are about masks.
const NOT_FOR_TRAINING: [&str; 6] =
    ["min_tokens", "max_tokens", "loss_mask", "train_on", "chat_template", "template_arg"];
/// What some of the others do here.
const OWN_HELP: [(&str, &str); 2] = [
    ("chat", "Read conversations, and train on what their messages say"),
    (
        "prompt_field",
        "A field whose text goes before the text; with --chat, the user's turn; repeatable",
    ),
];
const SHOWN_SPECIAL_TOKENS: usize = 4;

options! {
    /// A job, and how to show it.
    pub(crate) struct TrainRequest {
        pub config: TrainingConfig => nested,
        /// Show no progress
        pub quiet: bool => [Running, short('q')],
        /// Print the summary as JSON
        pub json: bool => [Running],
    }
}

/// The flags of a [`TrainRequest`] as they were given.
pub(crate) struct TrainArgs {
    matches: ArgMatches,
    /// The flags that keywords have set to an empty list, which the preset cannot set again.
    pub(super) turned_off: Vec<String>,
}

impl clap::Args for TrainArgs {
    fn augment_args(command: Command) -> Command {
        let mut flags = TrainRequest::flags();
        flags.retain(|flag| !NOT_FOR_TRAINING.contains(&flag.arg.get_id().as_str()));
        flags.sort_by_key(|flag| flag.heading);
        let with_own_help =
            |Flag { arg, .. }| match OWN_HELP.iter().find(|(id, _)| arg.get_id() == id) {
                Some((_, help)) => arg.help(help).long_help(None),
                None => arg,
            };
        let preset = clap::Arg::new("preset")
            .long("preset")
            .value_name("NAME")
            .value_parser(["nanochat"])
            .ignore_case(true)
            .help("Take the size, pattern, special tokens and amount of text from this trainer");
        command.args(flags.into_iter().map(with_own_help)).arg(preset)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for TrainArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self { matches: matches.clone(), turned_off: Vec::new() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl TrainArgs {
    /// The defaults, overridden by any preset, and then by the flags.
    pub fn into_request(self) -> Result<TrainRequest> {
        let mut request = TrainRequest::default();
        if self.matches.contains_id("preset") {
            request.config.set_for_nanochat();
        }
        if self.turned_off.iter().any(|flag| flag == "special-token") {
            request.config.special_token.clear();
        }
        request.apply(&self.matches);
        let TrainingConfig { bos, eos, pad, .. } = &mut request.config;
        for (flag, token) in [("--bos", bos), ("--eos", eos), ("--pad", pad)] {
            *token = match token.as_deref().map_or(FrameToken::None, FrameToken::from) {
                FrameToken::None => None,
                FrameToken::Token(text) if has_id(&text) => {
                    let hint = format!("pass --special-token {} too", shell_word(&text));
                    return Err(Error::usage(
                        format!("{flag} takes a token's text, with no id"),
                        hint,
                    ));
                }
                FrameToken::Token(text) => Some(text),
                FrameToken::Auto | FrameToken::Declared => {
                    let message = format!("a new tokenizer declares nothing for {flag} yet");
                    return Err(Error::usage(message, "give it a token's text, or none"));
                }
            };
        }
        Ok(request)
    }
}

fn has_id(text: &str) -> bool {
    text.parse().is_ok_and(|token: SpecialToken| token.id.is_some())
}

pub(crate) fn run(request: &TrainRequest, progress: &Progress) -> Result<Report> {
    let trained = train::run(&request.config, progress)?;
    let special = trained.special_tokens.iter().map(|token| (token.text.clone(), json!(token.id)));
    let fields = json!({
        "vocab_size": trained.vocab_size,
        "special_tokens": Map::<String, Value>::from_iter(special),
        "documents": trained.documents,
        "cropped": trained.cropped,
        "dropped": trained.dropped,
        "text_bytes": trained.text_bytes,
        "distinct_pretokens": trained.distinct_pretokens,
        "sample_bytes": trained.sample_bytes,
        "bytes_per_token": trained.bytes_per_token,
        "gpt2_bytes_per_token": trained.gpt2_bytes_per_token,
        "slow_engine_reason": trained.slow_engine_reason,
        "notices": trained.notices,
        "seconds": trained.elapsed.as_secs_f64(),
    });
    Ok(Report { text: summary(&request.config, &trained), fields })
}

fn summary(config: &TrainingConfig, trained: &TrainedTokenizer) -> String {
    let TrainedTokenizer { vocab_size, special_tokens, documents, dropped, .. } = trained;
    let read = documents + dropped.values().sum::<u64>();
    let mut rows =
        vec![("documents", format!("{} read, {} trained on", grouped(read), grouped(*documents)))];
    rows.extend(dropped.iter().map(|(reason, &count)| {
        ("", format!("{} dropped ({})", grouped(count), reason.replace('_', " ")))
    }));
    if trained.cropped > 0 {
        rows.push(("", format!("{} shortened by --crop or --max-bytes", grouped(trained.cropped))));
    }
    let (pretokens, pattern) = (grouped(trained.distinct_pretokens), &config.pattern);
    rows.push(("pre-tokens", format!("{pretokens} distinct, by the pattern {pattern}")));
    let special_count = special_tokens.len() as u64;
    let (merges, special) = (
        counted(vocab_size - 256 - special_count, "merge"),
        counted(special_count, "special token"),
    );
    rows.push((
        "vocabulary",
        format!("{}: 256 bytes, {merges}, {special}", counted(*vocab_size, "id")),
    ));
    let shown =
        Vec::from_iter(special_tokens.iter().filter_map(|SpecialToken { text, id }| {
            id.map(|id| format!("{} ({id})", quoted(text)))
        }));
    rows.extend((!shown.is_empty()).then(|| ("special", some_of(&shown, SHOWN_SPECIAL_TOKENS))));
    rows.push(match &trained.slow_engine_reason {
        Some(reason) => ("engine", format!("the reference's, which is slower, because {reason}")),
        None => ("engine", "fast path".into()),
    });
    let (own, gpt2) = (trained.bytes_per_token, trained.gpt2_bytes_per_token);
    let sample = DecimalBytes(trained.sample_bytes);
    rows.push((
        "bytes/token",
        format!("{own:.2}, where GPT-2 has {gpt2:.2}, on {sample} of this text"),
    ));
    format!(
        "Trained {} in {:.2} s, on {} of text\n{}",
        terminal::line(&config.output.to_string_lossy()),
        trained.elapsed.as_secs_f64(),
        DecimalBytes(trained.text_bytes),
        table(&rows)
    )
}
