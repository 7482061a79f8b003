//! Wires the phases together. `build` gets its segments by encoding text, and `convert` by loading
//! datasets. From there they are one: arrange, pack, write, publish.

pub(crate) mod cluster;
pub(crate) mod destination;
pub(crate) mod estimate;
pub(crate) mod forecast;
pub(crate) mod identity;
pub(crate) mod publish;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use crate::encode::recheck::against_source;
pub(crate) use estimate::{Estimate, estimate};

use crate::base::progress::Progress;
use crate::base::words::counted;
use crate::encode::{arrays, build, convert};
use crate::io::memory::Budget;
use crate::job::manifest::TokenizerInfo;
use crate::job::{Config, Settings};
use crate::{Error, Manifest, Result, Tokenizer};

/// What [`build`] or [`convert`] did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The dataset's manifest.
    pub manifest: Manifest,
    /// Whether the folder held this very dataset already, so that nothing was written.
    pub already_built: bool,
    /// How many documents an earlier, unfinished run had encoded already.
    pub resumed_documents: u64,
    /// Why the tokenizer did not run on the fast path, if it did not.
    pub slow_engine_reason: Option<String>,
    /// How many samples of the text were compared with the reference. A run takes some if it has
    /// over 1 GB of text.
    pub checked_samples: u64,
    /// What the user should know, such as files that were passed over.
    pub notices: Vec<String>,
    /// How long it took.
    pub elapsed: Duration,
}

impl Summary {
    fn of(manifest: Manifest) -> Self {
        Self {
            manifest,
            already_built: false,
            resumed_documents: 0,
            slow_engine_reason: None,
            checked_samples: 0,
            notices: Vec::new(),
            elapsed: Duration::ZERO,
        }
    }
}

/// Reads the inputs, tokenizes, splits and shuffles them, and writes the dataset.
///
/// On an error the output folder keeps whatever dataset it had. A call that follows one that failed
/// or was killed takes up its work.
pub fn build(config: &Config) -> Result<Summary> {
    run(Work::Build, config, &Progress::default())
}

/// Writes one or more tokenized datasets anew, with no tokenizing. Start from
/// [`Config::for_convert`].
pub fn convert(config: &Config) -> Result<Summary> {
    run(Work::Convert, config, &Progress::default())
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Work {
    Build,
    Convert,
}

pub(crate) fn run(work: Work, config: &Config, progress: &Progress) -> Result<Summary> {
    let started = Instant::now();
    config.check()?;
    let summary = match work {
        Work::Build => build::build(config, progress),
        Work::Convert if !config.feeds.is_empty() => arrays::convert(config, progress),
        Work::Convert => convert::convert(config, progress),
    }?;
    Ok(Summary { notices: progress.notices(), elapsed: started.elapsed(), ..summary })
}

/// What is to be written.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub config: &'a Config,
    /// The configuration's, with whatever `convert` takes over from its inputs.
    pub settings: &'a Settings,
    pub has_val: bool,
    /// Whether the documents bring their rows and padding along, and are not packed again.
    pub keeps_rows: bool,
    /// Whether some documents come as ids with no text, so that all are [identified](decoded) by ids.
    pub has_bare_ids: bool,
    pub budget: &'a Arc<Budget>,
    pub progress: &'a Progress,
}

impl Job<'_> {
    pub fn in_pool<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let threads = self.budget.threads();
        if self.config.threads.is_some_and(|asked| asked.get() > threads) {
            let threads = counted(threads as u64, "thread");
            self.progress.notice(format!(
                "using {threads}, since --memory or the limit on open files allows no more"
            ));
        }
        in_pool(threads, work)
    }
}

/// On threads of its own, or one for each core if 0. Rayon's global ones do not outlive a fork.
pub(crate) fn in_pool<T: Send>(
    threads: usize,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(|error| {
        Error::usage(format!("cannot start {threads} threads: {error}"), "ask for fewer with -j")
    })?;
    pool.install(work)
}

/// A tokenizer, with the frame and pad token that a dataset uses.
#[derive(Clone, Copy)]
pub(crate) struct Vocabulary<'a> {
    pub tokenizer: &'a Tokenizer,
    pub info: &'a TokenizerInfo,
}
