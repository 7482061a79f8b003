//! Runs a job from its inputs to a published dataset, and takes up what an earlier run has left.
//!
//! [`run`] does so on this machine's threads. A [cluster] runs the same steps as separate tasks.

pub(crate) mod cluster;
mod destination;
mod dropped;
pub(crate) mod estimate;
mod finish;
mod forecast;
mod local;
mod resume;
pub(crate) mod train;

use std::time::{Duration, Instant};

pub use self::train::{TrainedTokenizer, train_tokenizer};

use self::destination::Destination;
use self::forecast::Forecast;
use crate::base::progress::Progress;
use crate::encode::arrays::Arrays;
use crate::encode::build::Build;
use crate::encode::convert::Convert;
use crate::encode::{Remarks, SegmentSource};
use crate::{Config, Manifest, Result};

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
        Self::with_remarks(manifest, &Remarks::default())
    }

    fn with_remarks(manifest: Manifest, remarks: &Remarks) -> Self {
        Self {
            manifest,
            already_built: false,
            resumed_documents: 0,
            slow_engine_reason: remarks.slow_engine_reason.clone(),
            checked_samples: remarks.checked_samples,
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
    let mut source: Box<dyn SegmentSource> = match work {
        Work::Build => Box::new(Build::new(config, progress)?),
        Work::Convert if config.feeds.is_empty() => Box::new(Convert::new(config, progress)?),
        Work::Convert => Box::new(Arrays::new(config, progress)?),
    };
    let destination = Destination::open(config)?;
    source.list(destination.listing(destination.unfinished()))?;
    let (source, job) = (&*source, &source.job());

    let summary = resume::publish(source, destination, |log, folder, identity| {
        let forecast = Forecast::new(source, identity, log, folder.root())?;
        let encoded =
            local::encode(source, job, log, &|so_far, limit| forecast.check(so_far, limit))?;
        local::arrange_and_write(source, job, log, encoded, Some(folder))
    })?;
    Ok(Summary { notices: progress.notices(), elapsed: started.elapsed(), ..summary })
}
