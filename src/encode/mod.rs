//! From inputs to segments in the log: clean, filter, tokenize and frame each document.
//!
//! `build`, `convert` and ids from a calling program differ only in their [`SegmentSource`].

pub(crate) mod arrays;
mod benchmarks;
pub(crate) mod build;
pub(crate) mod characters;
pub(crate) mod chat;
pub(crate) mod collector;
mod compatible;
mod conversation;
pub(crate) mod convert;
pub(crate) mod count;
mod decoded;
mod decoded_text;
mod document;
mod earlier;
pub(crate) mod identity;
pub(crate) mod idle;
mod inherit;
mod load;
mod mask;
pub(crate) mod recheck;
mod retokenize;
mod schedule;
pub(crate) mod segments;
mod self_check;
pub(crate) mod source;
pub(crate) mod supplier;
mod tokenize;

use std::path::PathBuf;
use std::sync::Arc;

use tokmill_encode::Width;

use self::collector::Collector;
use self::identity::Identity;
use self::idle::IdleSettings;
use crate::base::progress::Progress;
use crate::input::Listing;
use crate::io::memory::{Budget, Process};
use crate::job::{Config, Job, Outline, Settings};
use crate::output::format::Target;
use crate::tokenizer::Vocabulary;
use crate::work::Log;
use crate::work::segment::Unit;
use crate::{Dataset, Result};

/// Where the documents of a job come from. Making one checks the settings and loads the tokenizer.
pub(crate) trait SegmentSource: Sync {
    /// Finds the inputs, and divides the memory that is left then. It comes before all else.
    fn list(&mut self, listing: Listing) -> Result<()>;

    fn setup(&self) -> &Setup<'_>;

    fn job(&self) -> Job<'_> {
        let Setup { config, settings, outline, budget, progress, .. } = self.setup();
        Job { config, settings, outline, budget, progress }
    }

    /// `None` for `-t char`, whose characters are known only once all is read.
    fn vocabulary(&self) -> Option<Vocabulary<'_>>;

    fn identity(&self) -> Identity<'_>;

    /// The paths of the input files, which the output must not replace.
    fn paths(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// The tokenized inputs whose origins are copied for an input group.
    fn datasets_of(&self, _group: usize) -> &[Dataset] {
        &[]
    }

    /// Gives `collector` each segment that it wants.
    fn fill(&self, collector: &Collector) -> Result<Remarks>;

    /// Checks the samples that [`Self::fill`] has put off. Unless they pass, `log` is spoiled.
    fn check_put_off(&self, _remarks: &Remarks, _log: &Log) -> Result<()> {
        Ok(())
    }

    /// What the format is asked to write; `None` for text, and so far for `-t char`.
    fn target(&self) -> Result<Option<Target<'_>>> {
        self.vocabulary().map_or(Ok(None), |used| Target::new(self.job().settings, used.info))
    }

    fn unit(&self) -> Unit {
        Unit::new(width_of(self.vocabulary()), self.job().settings)
    }
}

/// What a source owns of its [`Job`].
pub(crate) struct Setup<'a> {
    config: &'a Config,
    progress: &'a Progress,
    process: Process,
    budget: Arc<Budget>,
    settings: Settings,
    pub outline: Outline,
}

impl<'a> Setup<'a> {
    /// The memory that is taken from here on counts against `--memory`.
    fn new(config: &'a Config, progress: &'a Progress) -> Self {
        let (settings, outline) = (config.settings.clone(), Outline::default());
        Self {
            config,
            progress,
            process: Process::now(),
            budget: Budget::unlimited(),
            settings,
            outline,
        }
    }

    /// Divides the memory that is left by now.
    fn divide_memory(&mut self) -> Result<Arc<Budget>> {
        self.budget = self.config.budget(&mut self.process)?;
        Ok(self.budget.clone())
    }
}

/// What encoding has found besides the segments.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Remarks {
    /// How many samples the self-check compares with the reference.
    pub checked_samples: u64,
    /// Those of them that it has put off.
    #[serde(skip)]
    pub put_off: Vec<self_check::Sample>,
    pub slow_engine_reason: Option<String>,
    pub idle_settings: IdleSettings,
}

/// The width of ids in the log. With no vocabulary they are code points.
fn width_of(vocabulary: Option<Vocabulary>) -> Width {
    vocabulary.map_or(Width::Four, |used| used.tokenizer.engine.width())
}
