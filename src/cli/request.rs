//! The flags of `build`, `plan` and `convert`, and how they override a preset and a recipe.

use std::path::PathBuf;

use clap::{ArgMatches, Command, FromArgMatches};

use super::cluster::args::EngineArgs;
use super::recipe;
use crate::base::options::flags::{Flag, Heading, Options, is_given};
use crate::base::options::options;
use crate::base::options::values::choice;
use crate::job::{Preset, TEXT_FIELD, Trainer, Val};
use crate::{Config, Result};

/// The flags of `convert` that stand under the headings for text.
const ALSO_FOR_CONVERT: [&str; 7] =
    ["output", "dedup", "similarity", "pattern", "special_token", "bos", "eos"];

options! {
    /// A job, and how to run and show it.
    pub(crate) struct Request {
        pub config: Config => nested,
        pub engine: EngineArgs => nested,
        /// Estimate the tokens, disk and time from a sample, and write nothing
        pub dry_run: bool => [Running],
        /// Show no progress
        pub quiet: bool => [Running, short('q')],
        /// Print the summary as JSON
        pub json: bool => [Running],
    }
}

impl Request {
    /// Overrides each option whose flag is among these.
    fn override_by(&mut self, flags: &ArgMatches) {
        // A flag also takes the place of a preset's or a recipe's rival to it.
        let (settings, has_any) =
            (&mut self.config.settings, |ids: &[&str]| ids.iter().any(|id| is_given(id, flags)));
        let reading = &mut settings.reading;
        if has_any(&["text_field", "text_template"]) {
            (reading.text_field, reading.text_template) = (TEXT_FIELD.into(), None);
        }
        if has_any(&["prompt_field", "prompt_template"]) {
            (reading.prompt_field, reading.prompt_template) = (None, None);
        }
        if has_any(&["context", "seq_len"]) {
            (settings.context, settings.seq_len) = (None, None);
        }
        if has_any(&["val_input"]) {
            settings.val = Val::Fraction(0.0);
        }
        self.apply(flags);
    }
}

/// The flags of a [`Request`] as they were given. `convert` has none of those for text.
#[derive(Clone)]
pub(crate) struct Flags<const READS_TEXT: bool>(ArgMatches);

impl<const READS_TEXT: bool> clap::Args for Flags<READS_TEXT> {
    fn augment_args(command: Command) -> Command {
        let is_for_tokens = |Flag { heading, arg }: &Flag| {
            ((Heading::Splitting..=Heading::Running).contains(heading)
                && arg.get_id() != "val_per_source")
                || ALSO_FOR_CONVERT.contains(&arg.get_id().as_str())
        };
        let mut flags = Vec::from_iter(
            Request::flags().into_iter().filter(|flag| READS_TEXT || is_for_tokens(flag)),
        );
        flags.sort_by_key(|flag| flag.heading);
        command.args(flags.into_iter().map(|flag| flag.arg))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const READS_TEXT: bool> FromArgMatches for Flags<READS_TEXT> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

#[derive(Clone, clap::Args)]
pub(crate) struct BuildArgs {
    /// A TOML file with flags as its keys, and any sources to mix
    ///
    /// Flags here override it. Each [[source]] has inputs, its own keys for reading and cleaning, and a weight or epochs.
    /// Paths are relative to the file. See docs/mixes.md.
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
    /// The trainer to write for, or a well-known script whose job to do
    ///
    /// A trainer's preset picks the format, columns and rows that it needs, and the summary shows how
    /// to load the result there; see docs/trainers.md. A script's preset is a set of ordinary flags,
    /// which docs/presets.md lists.
    #[arg(long, value_name = "NAME", value_parser = choice::<Preset>(), ignore_case = true)]
    preset: Option<Preset>,
    #[command(flatten)]
    flags: Flags<true>,
    /// The flags that keywords have set to false or to an empty list, which a recipe cannot set again.
    #[arg(skip)]
    pub(super) turned_off: Vec<String>,
}

impl BuildArgs {
    pub fn into_request(self) -> Result<Request> {
        match &self.recipe {
            Some(path) => recipe::read(path, &self.turned_off, |keys| self.over(Some(keys))),
            None => Ok(self.over(None)),
        }
    }

    /// The defaults, overridden by any preset, then by a recipe's keys, and then by these flags.
    fn over(&self, keys: Option<Self>) -> Request {
        let mut request = Request::default();
        if let Some(preset) = self.preset.or(keys.as_ref().and_then(|keys| keys.preset)) {
            preset.apply(&mut request.config.settings);
        }
        keys.iter().chain([self]).for_each(|layer| request.override_by(&layer.flags.0));
        request
    }
}

#[derive(clap::Args)]
pub(crate) struct ConvertArgs {
    /// Folders that tokmill wrote; or folders, files or globs of token files from other programs
    #[arg(required = true, value_name = "DATASET")]
    inputs: Vec<String>,
    /// The trainer to write for
    #[arg(long, value_name = "NAME", value_parser = choice::<Trainer>(), ignore_case = true)]
    preset: Option<Trainer>,
    /// The tokenizer of inputs that have no manifest
    #[arg(short, long, value_name = "NAME")]
    tokenizer: Option<String>,
    /// Decode each document, and encode its text with this tokenizer
    ///
    /// It refuses where decoding would lose text or a loss mask.
    #[arg(long, value_name = "NAME")]
    retokenize: Option<String>,
    #[command(flatten)]
    flags: Flags<false>,
}

impl ConvertArgs {
    pub fn into_request(self) -> Request {
        let mut config = Config::for_convert(self.inputs, "");
        if let Some(trainer) = self.preset {
            // The inputs keep their own splits, so a preset's share for validation does not apply.
            let val = config.settings.val;
            trainer.apply(&mut config.settings);
            config.settings.val = val;
        }
        config.settings.tokenizer = self.tokenizer.unwrap_or_default();
        config.settings.retokenize = self.retokenize;
        let mut request = Request { config, ..Request::default() };
        request.override_by(&self.flags.0);
        request
    }
}
